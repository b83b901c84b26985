//! A fleet's nodes, by capability and by driver at once.

use std::collections::{BTreeMap, BTreeSet};

use crate::census::{Census, NodeSet};
use crate::node::{Profile, Text};
use crate::plan::Cohorts;
use crate::target::{GpuCapability, Vendor};
use crate::version::{CudaLevel, DriverVersion};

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

/// Sorts what is unknown last.
fn key<T>(value: Option<T>) -> (bool, Option<T>) {
    (value.is_none(), value)
}

impl Matrix {
    pub(crate) fn of(census: &Census) -> Self {
        let mut columns = BTreeMap::<_, (BTreeSet<_>, bool)>::new();
        let mut rows = BTreeMap::<_, BTreeMap<_, Cohorts>>::new();
        let mut without_gpu = Cohorts::new();
        for (id, cohort) in census.cohorts.iter().enumerate() {
            let profile = cohort.profile();
            if !profile.may_have_gpu(None) {
                without_gpu.insert(id);
            }
            let gpus = profile.gpus.iter().map(|gpus| (gpus.capability.as_ref(), gpus.vendor));
            for (capability, vendor) in gpus.chain(profile.is_unreadable().then_some((None, None))) {
                let vendor = vendor.unwrap_or(Vendor::Nvidia);
                let nvidia = (vendor == Vendor::Nvidia).then_some(profile);
                let column = (vendor, key(nvidia.and_then(|host| Some(host.driver()?.level))));
                let (versions, may_be_newer) = columns.entry(column).or_default();
                versions.extend(nvidia.and_then(|host| host.driver_version.clone()));
                *may_be_newer |= nvidia.is_some_and(Profile::level_is_a_floor);
                rows.entry(key(capability)).or_default().entry(column).or_default().insert(id);
            }
        }
        let none = Cohorts::new();
        let rows = rows.into_iter().map(|((_, capability), cells)| {
            let all = cells.values().flatten().copied().collect();
            MatrixRow {
                capability: capability.cloned(),
                models: census.models(&all, |other| other == capability),
                cells: columns
                    .keys()
                    .map(|column| census.nodes(cells.get(column).unwrap_or(&none)))
                    .collect(),
                nodes: census.nodes(&all),
            }
        });
        Self {
            rows: rows.collect(),
            columns: (columns.into_iter())
                .map(|((vendor, (_, cuda)), (versions, may_be_newer))| MatrixColumn {
                    vendor,
                    cuda,
                    may_be_newer,
                    versions: Vec::from_iter(versions),
                })
                .collect(),
            without_gpu: census.nodes(&without_gpu),
        }
    }
}
