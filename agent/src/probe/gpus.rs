//! Joins the kernel's, NVML's and CUDA's views into one list of GPUs.

use gpufleet_compat::internal::Code;
use gpufleet_compat::{Device, Driver, Problem, Report, Text};
use itertools::Itertools;

use super::diagnosis::{diagnose, partial_view};
use super::views::DriverViews;
use crate::problems;

/// A report of the driver, the GPUs and their problems alone.
pub(super) fn report(views: &DriverViews) -> Report {
    let kernel = &views.survey.kernel;
    let mut report = Report::default();
    if views.shows_nvidia() {
        let driver = views.driver();
        report.problems = diagnose(views, &driver);
        if driver != Driver::default() {
            report.driver = Some(driver);
        }
    }
    report.devices = join(views.nvml_devices(), views.cuda_devices());
    report.devices.extend_from_slice(&kernel.amd_gpus);

    let unlisted = match_with_bus(&mut report.devices, &kernel.pci_gpus);
    if let Some(problem) = unlisted_problem(views, &report, &unlisted) {
        report.problems.push(problem);
    }
    add_unlisted(&mut report.devices, unlisted);

    report.devices.sort_by(|a, b| a.pci_address.cmp(&b.pci_address));
    if report.devices.is_empty() && report.problems.is_empty() {
        report.problems.push(no_gpu_problem(views, report.driver.is_some()));
    }
    report
}

/// NVML and CUDA number devices differently, so they are matched by UUID or else by address.
fn join(from_nvml: &[Device], from_cuda: &[Device]) -> Vec<Device> {
    let same = |a: &Option<Text>, b: &Option<Text>| a.is_some() && a == b;
    let mut devices = from_nvml.to_vec();
    for cuda in from_cuda {
        let by_uuid = devices.iter().position(|known| same(&known.uuid, &cuda.uuid));
        let by_address = devices.iter().position(|known| same(&known.pci_address, &cuda.pci_address));
        match by_uuid.or(by_address) {
            Some(index) => devices[index] = merge(devices[index].clone(), cuda.clone()),
            None => devices.push(cuda.clone()),
        }
    }
    devices
}

/// CUDA is preferred for the capability and the limits, and NVML for the rest.
fn merge(nvml: Device, cuda: Device) -> Device {
    let mut gpu = cuda;
    // Under MIG, CUDA shows an instance where NVML shows the GPU.
    if nvml.mig_enabled == Some(true) {
        gpu.multiprocessors = None;
        gpu.memory_mib = None;
    }
    gpu.name = nvml.name.or(gpu.name);
    gpu.capability = gpu.capability.or(nvml.capability);
    gpu.uuid = nvml.uuid.or(gpu.uuid);
    gpu.pci_address = nvml.pci_address.or(gpu.pci_address);
    gpu.memory_mib = nvml.memory_mib.or(gpu.memory_mib);
    gpu.brand = nvml.brand;
    gpu.pci_id = nvml.pci_id;
    gpu.mig_enabled = nvml.mig_enabled;
    gpu.mig_instances = nvml.mig_instances;
    gpu.vgpu = nvml.vgpu;
    gpu
}

/// Gives the listed GPUs any PCI id that they lack, and returns the GPUs on the bus that no driver lists.
fn match_with_bus(listed: &mut [Device], on_bus: &[Device]) -> Vec<Device> {
    let mut unlisted = Vec::new();
    for gpu in on_bus {
        match listed.iter_mut().find(|listed| listed.pci_address == gpu.pci_address) {
            Some(listed) if listed.pci_id.is_none() => listed.pci_id.clone_from(&gpu.pci_id),
            Some(_) => {}
            None => unlisted.push(gpu.clone()),
        }
    }
    unlisted
}

/// `None` if every GPU is listed, or if the report already says why some are not.
fn unlisted_problem(views: &DriverViews, report: &Report, unlisted: &[Device]) -> Option<Problem> {
    if unlisted.is_empty() {
        return None;
    }
    if !views.is_confined() {
        let addresses = unlisted.iter().filter_map(|gpu| gpu.pci_address.as_ref()).join(", ");
        let message = format!("The driver does not list the GPUs at {addresses}");
        let fix = "See dmesg for the driver's errors; a GPU that has \"fallen off the bus\" needs a reboot";
        return Some(problems::with_fix(Code::GpuNotListed, &message, fix));
    }
    let reports = |code| problems::include_any(&report.problems, &[code]);
    // In a container, `driver_missing` is the host's lack, which no setting of the container would fix.
    let host_lacks_driver = views.survey.is_in_container && reports(Code::DriverMissing);
    if host_lacks_driver || reports(Code::PartialView) {
        return None;
    }
    let seen = report.devices.len();
    let all = seen + unlisted.len();
    let message =
        format!("The agent runs in a batch job or container that sees only {seen} of the {all} GPUs");
    Some(partial_view(views.survey, &message))
}

/// An unlisted GPU stays in the report: as the model of a listed one with the same PCI id, or else as unknown.
fn add_unlisted(devices: &mut Vec<Device>, unlisted: Vec<Device>) {
    for mut gpu in unlisted {
        let twin = devices.iter().find(|listed| gpu.pci_id.is_some() && listed.pci_id == gpu.pci_id);
        if let Some(twin) = twin {
            gpu.name.clone_from(&twin.name);
            gpu.brand.clone_from(&twin.brand);
            gpu.capability.clone_from(&twin.capability);
        }
        devices.push(gpu);
    }
}

fn no_gpu_problem(views: &DriverViews, has_driver: bool) -> Problem {
    let survey = views.survey;
    if has_driver && views.is_confined() {
        partial_view(survey, "The agent runs in a batch job or container that sees no GPU")
    } else if !has_driver && survey.is_in_container && survey.kernel.hides_gpus() {
        partial_view(survey, "The agent's container cannot tell whether the host has a GPU")
    } else {
        problems::plain(Code::NoGpu, "This host has no GPU, and no GPU driver is loaded.")
    }
}
