//! The steps that every reader takes to fill in a report.

use std::fmt::Display;

use anyhow::{bail, ensure};
use gpufleet_compat::internal::Code;
use gpufleet_compat::{CudaLevel, Device, DriverVersion, HostArch, Problem, Report};

use super::parse::cells::MAX_COUNT;

const MAX_DEVICES: usize = Report::MAX_DEVICES;

pub(super) trait ReportExt {
    /// Like GPUs without identifiers share an entry, and a GPU that is listed again counts once.
    fn add_device(&mut self, device: Device) -> anyhow::Result<()>;
    /// A node has one driver, so a second is refused. A sheet's `550` is not a second beside `550.54.15`.
    fn set_driver(&mut self, version: Option<DriverVersion>, cuda: Option<CudaLevel>) -> anyhow::Result<()>;
    /// Returns the architecture that the report has afterwards.
    fn set_arch_if_unknown(&mut self, arch: &HostArch) -> &HostArch;
    /// The first message of each code is kept.
    fn add_problem(&mut self, code: Code, message: &str);
    /// As `add_problem`, for a problem of another report, whose code this release may not know.
    fn copy_problem(&mut self, problem: &Problem);
    /// Records it if the tool counted more GPUs than it described.
    fn expect_gpus(&mut self, counted: u32);
    fn gpu_count(&self) -> u32;
}

impl ReportExt for Report {
    fn add_device(&mut self, mut device: Device) -> anyhow::Result<()> {
        match index_of_like_device(&self.devices, &mut device) {
            Some(_) if is_identified(&device) => {}
            Some(index) => {
                let listed = &mut self.devices[index];
                listed.count = Some(listed.gpus() + device.count.unwrap_or(1));
            }
            None => {
                // Most nodes have one entry, and a list that grows by itself starts with room for four.
                self.devices.reserve_exact(1);
                self.devices.push(device);
            }
        }
        ensure!(self.devices.len() <= MAX_DEVICES, "the node is over the limit of {MAX_DEVICES} devices");
        ensure!(
            self.devices.iter().all(|device| device.gpus() <= MAX_COUNT),
            "the node is over the limit of {MAX_COUNT} like GPUs"
        );
        Ok(())
    }

    fn set_driver(&mut self, version: Option<DriverVersion>, cuda: Option<CudaLevel>) -> anyhow::Result<()> {
        if version.is_none() && cuda.is_none() {
            return Ok(());
        }
        let driver = self.driver.get_or_insert_default();
        match (&driver.version, &version) {
            (Some(known), Some(new)) if is_abbreviation(known, new) => driver.version = version,
            (Some(known), Some(new)) if is_abbreviation(new, known) => {}
            _ => set_driver_field(&mut driver.version, version)?,
        }
        set_driver_field(&mut driver.cuda, cuda)
    }

    fn set_arch_if_unknown(&mut self, arch: &HostArch) -> &HostArch {
        let host = self.host.get_or_insert_default();
        host.arch.get_or_insert_with(|| arch.clone())
    }

    fn add_problem(&mut self, code: Code, message: &str) {
        add_first_of_code(self, code.as_str(), message);
    }

    fn copy_problem(&mut self, problem: &Problem) {
        add_first_of_code(self, problem.code.as_str(), problem.message.as_str());
    }

    fn expect_gpus(&mut self, counted: u32) {
        let listed = self.gpu_count();
        if counted > listed {
            let message = format!("the source counts {counted} GPUs, and describes {listed}");
            self.add_problem(Code::GpuNotListed, &message);
        }
    }

    fn gpu_count(&self) -> u32 {
        self.devices.iter().map(Device::gpus).sum()
    }
}

/// Whether the entry is of one certain GPU.
pub(super) fn is_identified(device: &Device) -> bool {
    device.uuid.is_some() || device.pci_address.is_some()
}

/// Finds the entry that differs from `device` in its count at most. `device` is changed meanwhile, to spare a copy.
fn index_of_like_device(devices: &[Device], device: &mut Device) -> Option<usize> {
    let count = device.count;
    let index = devices.iter().position(|listed| {
        device.count = listed.count;
        listed == device
    });
    device.count = count;
    index
}

/// Whether `full` goes on where `short` ends, as `550.54.15` does after `550`.
fn is_abbreviation(short: &DriverVersion, full: &DriverVersion) -> bool {
    short != full && full.to_string().starts_with(&format!("{short}."))
}

fn set_driver_field<T: PartialEq + Display>(field: &mut Option<T>, new: Option<T>) -> anyhow::Result<()> {
    match (&field, new) {
        (Some(known), Some(new)) if *known != new => bail!("one node has two drivers, {known} and {new}"),
        (Some(_), _) => {}
        (None, new) => *field = new,
    }
    Ok(())
}

fn add_first_of_code(report: &mut Report, code: &str, message: &str) {
    if !report.problems.iter().any(|problem| problem.code.as_str() == code) {
        report.problems.push(Problem::new(code, message));
    }
}
