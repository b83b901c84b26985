//! A fleet's nodes, by capability and by driver at once.

use std::collections::{BTreeMap, BTreeSet};

use crate::fleet::{Census, NodeGroupId, NodeGroups, NodeSet};
use crate::gpu::{CudaLevel, DriverVersion, GpuCapability, Vendor};
use crate::node::Profile;
use crate::value::Text;

/// Which GPUs are under which drivers. A node with several capabilities is in several rows, and ignored nodes count.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Matrix {
    /// NVIDIA's drivers, ascending, then the unknown ones, then AMD.
    pub columns: Vec<MatrixColumn>,
    /// Ascending, and unknown GPUs last.
    pub rows: Vec<MatrixRow>,
    /// The nodes that are in no row.
    pub without_gpu: NodeSet,
}

/// The drivers that provide one CUDA level.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct MatrixColumn {
    /// Whose GPUs they drive. A GPU of unknown vendor counts as NVIDIA's.
    pub vendor: Vendor,
    /// The level; `None` if unknown, and for AMD.
    pub cuda: Option<CudaLevel>,
    /// Whether some of them are beyond the tables, and so may provide more.
    pub may_be_newer: bool,
    /// Their known versions, ascending.
    pub versions: Vec<DriverVersion>,
}

/// The nodes with GPUs of one capability.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct MatrixRow {
    /// `None` for unknown GPUs, and for nodes whose GPUs have never been readable.
    pub capability: Option<GpuCapability>,
    /// The first ten names of these GPUs.
    pub models: Vec<Text>,
    /// The nodes under each column.
    pub cells: Vec<NodeSet>,
    /// All of them.
    pub nodes: NodeSet,
}

/// A value that sorts last when it is unknown.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct UnknownLast<T> {
    is_unknown: bool,
    value: Option<T>,
}

impl<T> From<Option<T>> for UnknownLast<T> {
    fn from(value: Option<T>) -> Self {
        Self { is_unknown: value.is_none(), value }
    }
}

type ColumnKey = (Vendor, UnknownLast<CudaLevel>);

#[derive(Default)]
struct ColumnDrivers {
    versions: BTreeSet<DriverVersion>,
    may_be_newer: bool,
}

#[derive(Default)]
struct Cells<'a> {
    columns: BTreeMap<ColumnKey, ColumnDrivers>,
    rows: BTreeMap<UnknownLast<&'a GpuCapability>, BTreeMap<ColumnKey, NodeGroups>>,
}

impl<'a> Cells<'a> {
    fn add(
        &mut self,
        id: NodeGroupId,
        profile: &Profile,
        capability: Option<&'a GpuCapability>,
        vendor: Option<Vendor>,
    ) {
        let vendor = vendor.unwrap_or(Vendor::Nvidia);
        let driver = if vendor == Vendor::Nvidia { profile.driver() } else { None };
        let column = (vendor, driver.map(|driver| driver.level).into());
        let drivers = self.columns.entry(column).or_default();
        if vendor == Vendor::Nvidia {
            drivers.versions.extend(profile.driver_version.clone());
            drivers.may_be_newer |= profile.level_is_a_floor();
        }
        let row = self.rows.entry(capability.into()).or_default();
        row.entry(column).or_default().insert(id);
    }

    fn rows(&self, census: &Census) -> Vec<MatrixRow> {
        let mut rows = Vec::new();
        for (capability, cells) in &self.rows {
            let cell = |column| cells.get(column).map(|groups| census.nodes(groups)).unwrap_or_default();
            let all = cells.values().flatten().copied().collect();
            rows.push(MatrixRow {
                capability: capability.value.cloned(),
                models: census.models(&all, |other| other == capability.value),
                cells: self.columns.keys().map(cell).collect(),
                nodes: census.nodes(&all),
            });
        }
        rows
    }

    fn into_columns(self) -> Vec<MatrixColumn> {
        let columns = self.columns.into_iter().map(|((vendor, level), drivers)| MatrixColumn {
            vendor,
            cuda: level.value,
            may_be_newer: drivers.may_be_newer,
            versions: Vec::from_iter(drivers.versions),
        });
        columns.collect()
    }
}

impl Matrix {
    pub(super) fn of(census: &Census) -> Self {
        let mut cells = Cells::default();
        let mut without_gpu = NodeGroups::new();
        for (id, group) in census.groups.iter().enumerate() {
            let profile = group.profile();
            for gpus in &profile.gpus {
                cells.add(id, profile, gpus.capability.as_ref(), gpus.vendor);
            }
            if profile.is_unreadable() {
                cells.add(id, profile, None, None);
            }
            if !profile.may_have_gpu(None) {
                without_gpu.insert(id);
            }
        }
        let rows = cells.rows(census);
        Self { columns: cells.into_columns(), rows, without_gpu: census.nodes(&without_gpu) }
    }
}
