//! Joins the kernel's, NVML's and CUDA's views into one list of GPUs.

use gpufleet_compat::{Device, Driver, Problem, Report, Text, Vendor};
use itertools::Itertools;

use super::nvml::NvmlView;
use super::problem;
use crate::bindings::cuda::CudaView;
use crate::child::Failure;
use crate::survey::{Survey, path_text};

pub(super) const STUB_LIBRARY: u32 = 34;
pub(super) const NO_DEVICE: u32 = 100;
const PARTIAL_VIEW: &str = "partial_view";

/// A library is `None` when the loader finds none.
pub(super) struct Views<'a> {
    pub(super) survey: &'a Survey,
    pub(super) nvml: Option<Result<NvmlView, Failure>>,
    pub(super) cuda: Option<Result<CudaView, Failure>>,
    /// What `cuInit` of the survey's other libcuda returned.
    pub(super) other_init: Option<u32>,
}

impl Views<'_> {
    pub(super) fn into_report(self) -> Report {
        let (mut report, kernel) = (Report::default(), &self.survey.kernel);
        if self.shows_nvidia() {
            let driver = self.driver();
            report.problems = self.diagnose(&driver);
            report.driver = Some(driver).filter(|driver| *driver != Driver::default());
        }
        let (is_confined, is_in_container) = (self.is_confined(), self.survey.is_in_container);
        let from_nvml = self.nvml_devices().to_vec();
        let from_cuda = self.cuda.and_then(Result::ok).map(|view| view.devices).unwrap_or_default();
        report.devices = join(from_nvml, from_cuda);
        report.devices.extend_from_slice(&kernel.amd_gpus);
        add_unlisted(&mut report, self.survey, is_confined);
        report.devices.sort_by(|a, b| a.pci_address.cmp(&b.pci_address));
        if report.devices.is_empty() && report.problems.is_empty() {
            report.problems.push(match report.driver {
                Some(_) if is_confined => {
                    partial_view(self.survey, "The agent runs in a batch job or container that sees no GPU")
                }
                None if is_in_container && kernel.hides_gpus() => {
                    partial_view(self.survey, "The agent's container cannot tell whether the host has a GPU")
                }
                _ => Problem::new(Problem::NO_GPU, "This host has no GPU, and no GPU driver is loaded."),
            });
        }
        report
    }

    pub(super) fn nvml_devices(&self) -> &[Device] {
        self.nvml.iter().flatten().next().map_or(&[], |view| &view.devices)
    }

    /// Whether GPUs that the driver does not show may just be another job's.
    pub(super) fn is_confined(&self) -> bool {
        let driver_works = self
            .cuda
            .as_ref()
            .is_none_or(|view| view.as_ref().is_ok_and(|view| matches!(view.init_result, 0 | NO_DEVICE)));
        let is_denied_some = self.nvml.iter().flatten().any(|view| view.has_hidden);
        driver_works && (self.survey.kernel.is_in_job || self.survey.is_in_container || is_denied_some)
    }

    /// Driver packages or a stub on a host without a GPU, as on many build machines, do not count.
    fn shows_nvidia(&self) -> bool {
        let kernel = &self.survey.kernel;
        let cuda_finds_none = self.cuda.as_ref().is_none_or(|view| {
            view.as_ref().is_ok_and(|view| matches!(view.init_result, STUB_LIBRARY | NO_DEVICE))
        });
        let nvml_finds_none = matches!(self.nvml, None | Some(Err(Failure::Refused(_) | Failure::Untrusted)));
        let on_bus = kernel.pci_gpus.iter().any(|gpu| gpu.vendor == Some(Vendor::Nvidia));
        on_bus || kernel.module.is_some() || !cuda_finds_none || !nvml_finds_none
    }

    fn driver(&self) -> Driver {
        let kernel = &self.survey.kernel;
        let module = kernel.module.as_ref();
        let from_nvml = || self.nvml.as_ref()?.as_ref().ok()?.driver_version.clone();
        let flavour = module.map(|module| if module.is_open { "open" } else { "proprietary" });
        let mut driver = Driver::default();
        driver.version = module.and_then(|module| module.version.clone()).or_else(from_nvml);
        driver.flavour = flavour.or(kernel.is_wsl.then_some("wsl")).map(Text::lossy);
        if let Some(libcuda) = self.survey.libcudas.first() {
            driver.libcuda_path = (!self.survey.is_in_container).then(|| path_text(&libcuda.real));
            driver.libcuda_version = libcuda.version_in_name();
        }
        if let Some(Ok(view)) = &self.cuda {
            driver.init_result = Some(view.init_result);
            // A stub or a mismatched libcuda answers with a level that says nothing of the real driver.
            let is_the_modules_own = driver.version.is_some() && driver.libcuda_version == driver.version;
            driver.cuda = view.level.filter(|_| view.init_result == 0 || is_the_modules_own);
        }
        driver
    }
}

pub(super) fn partial_view(survey: &Survey, message: &str) -> Problem {
    let fix = if survey.is_in_container {
        "Give the container the host's driver and every GPU: by NVIDIA's runtime, or else as a privileged one"
    } else {
        "Run the agent outside any job, or in one that has the whole node"
    };
    problem(PARTIAL_VIEW, message, fix, None)
}

/// NVML and CUDA number devices differently, and under MIG CUDA shows an instance where NVML shows the GPU.
fn join(mut devices: Vec<Device>, from_cuda: Vec<Device>) -> Vec<Device> {
    for cuda in from_cuda {
        let same = |a: &Option<Text>, b: &Option<Text>| a.is_some() && a == b;
        let position = (devices.iter().position(|known| same(&known.uuid, &cuda.uuid)))
            .or_else(|| devices.iter().position(|known| same(&known.pci_address, &cuda.pci_address)));
        let Some(nvml) = position.and_then(|position| devices.get_mut(position)) else {
            devices.push(cuda);
            continue;
        };
        let known = std::mem::replace(nvml, cuda);
        let joined = nvml;
        if known.mig_enabled == Some(true) {
            (joined.multiprocessors, joined.memory_mib) = (None, None);
        }
        joined.name = known.name.or(joined.name.take());
        joined.capability = joined.capability.take().or(known.capability);
        joined.uuid = known.uuid.or(joined.uuid.take());
        joined.pci_address = known.pci_address.or(joined.pci_address.take());
        joined.memory_mib = known.memory_mib.or(joined.memory_mib);
        (joined.pci_id, joined.mig_enabled, joined.mig_instances, joined.vgpu) =
            (known.pci_id, known.mig_enabled, known.mig_instances, known.vgpu);
    }
    devices
}

/// A GPU on the bus that no driver lists stays in the report, as its listed twin's model or else as unknown.
fn add_unlisted(report: &mut Report, survey: &Survey, is_confined: bool) {
    let mut unlisted = Vec::new();
    for gpu in survey.kernel.pci_gpus.iter().cloned() {
        match report.devices.iter_mut().find(|listed| listed.pci_address == gpu.pci_address) {
            Some(listed) => listed.pci_id = listed.pci_id.take().or(gpu.pci_id),
            None => unlisted.push(gpu),
        }
    }
    if unlisted.is_empty() {
        return;
    }
    let (seen, all) = (report.devices.len(), report.devices.len() + unlisted.len());
    let addresses = unlisted.iter().filter_map(|gpu| gpu.pci_address.as_ref()).join(", ");
    // In a container, `driver_missing` is the host's lack, which no setting of the container would mend.
    let is_the_reason = |problem: &Problem| match problem.code.as_str() {
        "driver_missing" => survey.is_in_container,
        code => code == PARTIAL_VIEW,
    };
    if !is_confined {
        let fix = "See dmesg for the driver's errors; a GPU that fell off the bus needs a reboot";
        let message = format!("The driver does not list the GPUs at {addresses}");
        report.problems.push(problem("gpu_not_listed", &message, fix, None));
    } else if !report.problems.iter().any(is_the_reason) {
        let message =
            format!("The agent runs in a batch job or container that sees only {seen} of the {all} GPUs");
        report.problems.push(partial_view(survey, &message));
    }
    for mut gpu in unlisted {
        if let Some(twin) =
            report.devices.iter().find(|listed| gpu.pci_id.is_some() && listed.pci_id == gpu.pci_id)
        {
            (gpu.name, gpu.capability) = (twin.name.clone(), twin.capability.clone());
        }
        report.devices.push(gpu);
    }
}
