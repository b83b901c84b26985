//! The part of a report that planning and selectors read. Like nodes have equal profiles.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::kernel_module::lacks_open_module;
use super::problem::{import_gap, severity_of_problem};
use super::{Device, Problem, Report};
use crate::code::{Code, Severity};
use crate::gpu::{Capability, CudaDriver, CudaLevel, DriverVersion, GpuCapability, PtxIsa, Vendor, tables};
use crate::value::{HostArch, Text};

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
    /// The kernel module is the proprietary one, which cannot drive some of the GPUs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) lacks_open_module: bool,
    /// The driver comes from a what-if, so nothing shows that it can drive these GPUs.
    #[serde(skip)]
    pub(crate) driver_assumed: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Gpus {
    pub(crate) capability: Option<GpuCapability>,
    pub(crate) vendor: Option<Vendor>,
    pub(crate) name: Option<Text>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) brand: Option<Text>,
    pub(crate) count: u32,
}

impl Gpus {
    fn of(device: &Device) -> Self {
        // To this release, a GPU that only a newer server knows is an unknown GPU.
        let capability =
            device.capability.clone().filter(|capability| !capability.vendor().is_unrecognized());
        let stated_vendor = device.vendor.filter(|vendor| !vendor.is_unrecognized());
        let vendor = capability.as_ref().map(GpuCapability::vendor).or(stated_vendor);
        Self {
            capability,
            vendor,
            name: device.name.clone(),
            brand: device.brand.clone(),
            count: device.gpus(),
        }
    }

    fn is_same_model(&self, other: &Self) -> bool {
        (&self.capability, self.vendor, &self.name, &self.brand)
            == (&other.capability, other.vendor, &other.name, &other.brand)
    }
}

/// An entry for each model, ascending.
fn models(devices: &[Device]) -> Vec<Gpus> {
    let mut models = devices.iter().map(Gpus::of).collect_vec();
    models.sort_unstable();
    models.dedup_by(|next, model| {
        let is_same = next.is_same_model(model);
        if is_same {
            model.count += next.count;
        }
        is_same
    });
    models
}

fn faults(report: &Report) -> Vec<Text> {
    // `no_gpu` is a fault only on a node that is known to have some.
    let is_expected =
        |problem: &Problem| problem.known_code() == Some(Code::NoGpu) && report.devices.is_empty();
    let faults = report.problems.iter().filter(|problem| problem.may_hide_gpus() && !is_expected(problem));
    faults.map(|problem| problem.code.clone()).sorted().dedup().collect()
}

impl From<&Report> for Profile {
    fn from(report: &Report) -> Self {
        Self {
            arch: report.host_arch(),
            driver_version: report.driver.as_ref().and_then(|driver| driver.version.clone()),
            driver_cuda: report.driver.as_ref().and_then(|driver| driver.cuda),
            gpus: models(&report.devices),
            faults: faults(report),
            measured_isa: report.measured_isa(),
            lacks_open_module: lacks_open_module(report),
            driver_assumed: false,
        }
    }
}

impl Profile {
    /// No rule tells more GPUs of a model from this many.
    pub(crate) const MOST_GPUS_JUDGED: u32 = 2;

    /// A node with several GPUs of one capability, of which nothing else is known.
    pub(crate) fn of_nvidia_gpu(arch: &HostArch, capability: Capability, driver: DriverVersion) -> Self {
        let gpus = Gpus {
            capability: Some(GpuCapability::Nvidia(capability)),
            vendor: Some(Vendor::Nvidia),
            name: None,
            brand: None,
            count: Self::MOST_GPUS_JUDGED,
        };
        Self {
            arch: arch.clone(),
            driver_version: Some(driver),
            gpus: vec![gpus],
            ..Self::from(&Report::default())
        }
    }

    /// Without the differences that change no verdict.
    pub(crate) fn as_judged(&self) -> Self {
        let capped = |gpus: &Gpus| Gpus { count: gpus.count.min(Self::MOST_GPUS_JUDGED), ..gpus.clone() };
        Self { gpus: self.gpus.iter().map(capped).collect(), driver_assumed: false, ..self.clone() }
    }

    pub(crate) fn driver(&self) -> Option<CudaDriver> {
        let driver = CudaDriver::new(self.driver_version.as_ref(), self.driver_cuda)?;
        Some(driver.with_measured_isa(self.measured_isa))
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

    /// Those of `faults` that make the GPUs unusable.
    pub(crate) fn breaking_faults(&self) -> impl Iterator<Item = &Text> {
        self.faults.iter().filter(|code| severity_of_problem(code) == Severity::Broken)
    }

    /// No report has ever shown whether the node has GPUs.
    pub(crate) fn is_unreadable(&self) -> bool {
        self.gpus.is_empty() && !self.faults.is_empty()
    }

    /// Those of `faults` which say that an imported file leaves GPUs unknown.
    pub(crate) fn import_gaps(&self) -> impl Iterator<Item = Code> {
        self.faults.iter().filter_map(import_gap)
    }

    /// The rest of `faults`.
    pub(crate) fn faults_of_host(&self) -> impl Iterator<Item = &Text> {
        self.faults.iter().filter(|code| import_gap(code).is_none())
    }

    pub(crate) fn has_import_gap(&self) -> bool {
        self.import_gaps().next().is_some()
    }

    /// It may have GPUs, of any vendor, that no entry stands for.
    fn may_have_unlisted_gpus(&self) -> bool {
        self.is_unreadable()
            || (self.has_import_gap() && self.gpus.iter().all(|gpus| gpus.capability.is_some()))
    }

    /// Whether it may have a GPU of `vendor` (of any, for `None`) whose capability is unknown.
    pub(crate) fn has_unknown_gpu(&self, vendor: Option<Vendor>) -> bool {
        self.may_have_unlisted_gpus() || self.gpus_of(vendor).any(|gpus| gpus.capability.is_none())
    }

    pub(crate) fn may_have_gpu(&self, vendor: Option<Vendor>) -> bool {
        self.may_have_unlisted_gpus() || self.gpus_of(vendor).next().is_some()
    }

    fn gpus_of(&self, vendor: Option<Vendor>) -> impl Iterator<Item = &Gpus> {
        self.gpus.iter().filter(move |gpus| gpus.vendor.zip(vendor).is_none_or(|(has, wanted)| has == wanted))
    }
}
