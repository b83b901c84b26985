//! The steps that every reader takes to fill in a report.

use std::fmt::Display;

use anyhow::{bail, ensure};
use gpufleet_compat::internal::Code;
use gpufleet_compat::{CudaLevel, Device, DriverVersion, HostArch, Problem, Report, Text};

use super::device::{is_identified, is_unknown};
use super::parse::cells::MAX_COUNT;

pub(super) const GIVE_WHOLE_OUTPUT: &str = "Give the whole output, for all GPUs of the host";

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
    fn add_problem_with_fix(&mut self, code: Code, message: &str, fix: &str);
    fn has_problem(&self, code: Code) -> bool;
    fn remove_problem(&mut self, code: Code);
    /// Keeps GPUs of which the file has only a sign as unknown, so that no plan is complete without them.
    fn add_undescribed_gpus(&mut self, count: u32, message: &str, fix: &str) -> anyhow::Result<()>;
    /// For when another file or a flag may have described the GPUs of `add_undescribed_gpus`.
    fn clear_if_all_described(&mut self);
    /// As `add_problem`, for a problem of another report, whose code this release may not know.
    fn copy_problem(&mut self, problem: &Problem);
    /// Records it if nvidia-smi counted more GPUs than it described.
    fn expect_gpus(&mut self, counted: u32) -> anyhow::Result<()>;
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
            "the node is over the limit of {MAX_COUNT} identical GPUs"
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
        self.copy_problem(&Problem::new(code.as_str(), message));
    }

    fn add_problem_with_fix(&mut self, code: Code, message: &str, fix: &str) {
        let mut problem = Problem::new(code.as_str(), message);
        problem.fix = Some(Text::lossy(fix));
        self.copy_problem(&problem);
    }

    fn has_problem(&self, code: Code) -> bool {
        self.problems.iter().any(|problem| problem.code.as_str() == code.as_str())
    }

    fn remove_problem(&mut self, code: Code) {
        self.problems.retain(|problem| problem.code.as_str() != code.as_str());
    }

    fn add_undescribed_gpus(&mut self, count: u32, message: &str, fix: &str) -> anyhow::Result<()> {
        self.add_problem_with_fix(Code::GpuNotDescribed, message, fix);
        let mut device = Device::default();
        device.count = (count > 1).then_some(count.min(MAX_COUNT));
        self.add_device(device)
    }

    fn clear_if_all_described(&mut self) {
        if !self.devices.iter().any(is_unknown) {
            self.remove_problem(Code::GpuNotDescribed);
        }
    }

    fn copy_problem(&mut self, problem: &Problem) {
        if !self.problems.iter().any(|known| known.code == problem.code) {
            self.problems.push(problem.clone());
        }
    }

    fn expect_gpus(&mut self, counted: u32) -> anyhow::Result<()> {
        let listed = self.gpu_count();
        if counted <= listed {
            return Ok(());
        }
        let message = format!("nvidia-smi counts {counted} GPUs, and describes {listed}");
        self.add_undescribed_gpus(counted - listed, &message, GIVE_WHOLE_OUTPUT)
    }

    fn gpu_count(&self) -> u32 {
        self.devices.iter().map(Device::gpus).sum()
    }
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
