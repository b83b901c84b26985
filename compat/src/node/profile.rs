//! The part of a report that planning and selectors read. Like nodes have equal profiles.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{HostArch, Problem, Report, Text};
use crate::load::CudaDriver;
use crate::tables::tables;
use crate::target::{Capability, GpuCapability, Vendor};
use crate::version::{CudaLevel, DriverVersion, PtxIsa};

/// A node's platform, driver and GPU models, without anything that is particular to the one machine.
///
/// Servers store its JSON. It holds stated facts only, so that newer tables apply to stored nodes.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Profile {
    pub(crate) arch: HostArch,
    pub(crate) driver_version: Option<DriverVersion>,
    pub(crate) driver_cuda: Option<CudaLevel>,
    pub(crate) gpus: Vec<Gpus>,
    /// The codes of the problems that may have hidden GPUs from the latest report.
    pub(crate) faults: Vec<Text>,
    /// The highest ISA that the driver loaded in a self-test; of several GPUs, the lowest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) measured_isa: Option<PtxIsa>,
    /// The driver comes from a what-if, so nothing shows that it can drive these GPUs.
    #[serde(skip)]
    pub(crate) driver_assumed: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Gpus {
    pub(crate) capability: Option<GpuCapability>,
    pub(crate) vendor: Option<Vendor>,
    pub(crate) name: Option<Text>,
    pub(crate) count: u32,
}

impl From<&Report> for Profile {
    fn from(report: &Report) -> Self {
        let entries = report.devices.iter().map(|device| Gpus {
            capability: device.capability.clone(),
            vendor: device.capability.as_ref().map(GpuCapability::vendor).or(device.vendor),
            name: device.name.clone(),
            count: device.gpus(),
        });
        let mut models = entries.collect_vec();
        models.sort_unstable();
        models.dedup_by(|next, model| {
            let is_alike =
                (&next.capability, next.vendor, &next.name) == (&model.capability, model.vendor, &model.name);
            model.count += if is_alike { next.count } else { 0 };
            is_alike
        });
        // `no_gpu` is a fault only on a node that is known to have some.
        let is_fault =
            |p: &&Problem| p.may_hide_gpus() && !(p.code.as_str() == Problem::NO_GPU && models.is_empty());
        Self {
            arch: report.host_arch(),
            driver_version: report.driver.as_ref().and_then(|driver| driver.version.clone()),
            driver_cuda: report.driver.as_ref().and_then(|driver| driver.cuda),
            faults: report
                .problems
                .iter()
                .filter(is_fault)
                .map(|p| p.code.clone())
                .sorted()
                .dedup()
                .collect(),
            gpus: models,
            measured_isa: (report.devices.iter().filter(|device| !device.remembered))
                .filter_map(|device| device.selftest.as_ref()?.max_ptx_isa)
                .min(),
            driver_assumed: false,
        }
    }
}

impl Profile {
    pub(crate) fn driver(&self) -> Option<CudaDriver> {
        CudaDriver::new(self.driver_version.as_ref(), self.driver_cuda)
    }

    pub(crate) fn level_is_a_floor(&self) -> bool {
        tables().level_is_a_floor(self.driver_version.as_ref(), self.driver_cuda)
    }

    /// Ascending, each once.
    pub(crate) fn capabilities(&self) -> impl Iterator<Item = &GpuCapability> {
        self.gpus.iter().filter_map(|gpus| gpus.capability.as_ref()).dedup()
    }

    pub(crate) fn nvidia_capabilities(&self) -> Vec<Capability> {
        self.capabilities().filter_map(GpuCapability::nvidia).collect()
    }

    /// No report has ever shown whether the node has GPUs.
    pub(crate) fn is_unreadable(&self) -> bool {
        self.gpus.is_empty() && !self.faults.is_empty()
    }

    /// Whether it may have a GPU of `vendor` (of any, for `None`) whose capability is unknown.
    pub(crate) fn has_unknown_gpu(&self, vendor: Option<Vendor>) -> bool {
        self.is_unreadable() || self.gpus_of(vendor).any(|gpus| gpus.capability.is_none())
    }

    pub(crate) fn may_have_gpu(&self, vendor: Option<Vendor>) -> bool {
        self.is_unreadable() || self.gpus_of(vendor).next().is_some()
    }

    fn gpus_of(&self, vendor: Option<Vendor>) -> impl Iterator<Item = &Gpus> {
        self.gpus.iter().filter(move |gpus| gpus.vendor.zip(vendor).is_none_or(|(has, wanted)| has == wanted))
    }
}
