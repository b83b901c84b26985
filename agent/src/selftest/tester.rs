//! Chooses the steps for each GPU, and runs them in order.

use std::path::PathBuf;

use gpufleet_compat::internal::ReportedLibrary;
use gpufleet_compat::{Device, GpuCapability, Report, SelfTest, Vendor};
use itertools::Itertools;

use super::results::{finished_step, problem_of, skipped_step};
use crate::bindings::gpu::handle_functions;
use crate::child::{ChildFailure, ChildTask, StepAction, StepOutcome, StepRequest};
use crate::parallel::in_parallel;
use crate::probe::{Prober, fit_limits};
use crate::survey::{HostEnvironment, HostFile, HostSurvey, InstalledLibrary};

const MAX_GPUS_AT_ONCE: usize = 16;
/// A report holds 128 steps for a GPU.
const MAX_LIBRARIES: usize = 120;

pub(crate) struct SelfTester<'a> {
    pub(crate) prober: &'a Prober,
    pub(crate) survey: &'a HostSurvey,
    /// Whose libraries to try.
    pub(crate) environments: Vec<&'a HostEnvironment>,
}

struct PlannedStep<'a> {
    name: &'static str,
    action: StepAction,
    library: Option<&'a HostFile>,
    library_path: Vec<PathBuf>,
}

impl<'a> SelfTester<'a> {
    /// Adds each GPU's results to `report`, and a problem for each failure.
    pub(crate) fn test(&self, report: &mut Report) {
        let cuda_starts = report.driver.as_ref().is_some_and(|driver| driver.init_result == Some(0));
        let results =
            in_parallel(&report.devices, MAX_GPUS_AT_ONCE, |device| self.test_device(device, cuda_starts));
        for (device, result) in report.devices.iter_mut().zip(results) {
            report.problems.extend(result.steps.iter().filter_map(|step| problem_of(device, step)));
            device.selftest = Some(result);
        }
        fit_limits(report);
    }

    fn test_device(&self, device: &Device, cuda_starts: bool) -> SelfTest {
        let mut result = SelfTest::default();
        let is_amd = matches!(device.capability, Some(GpuCapability::Amd(_)));
        let driver = self.driver(is_amd, cuda_starts);
        let (Some(driver), Some(address), Some(capability)) =
            (driver, &device.pci_address, &device.capability)
        else {
            let cause =
                if is_amd { "there is no HIP runtime that the agent may load" } else { "CUDA cannot use it" };
            result.steps.push(skipped_step("stream", cause));
            return result;
        };
        for planned in self.plan(is_amd) {
            let request = StepRequest {
                driver: driver.path.clone(),
                pci_address: address.to_string(),
                capability: capability.clone(),
                step: planned.action,
            };
            let outcome = match planned.library {
                Some(file) if !file.is_trusted => Err(ChildFailure::Untrusted),
                _ => self.prober.ask_with_full_timeout(ChildTask::SelfTest(request), &planned.library_path),
            };
            if let Ok(StepOutcome::LoadedIsa(isa)) = outcome {
                result.max_ptx_isa = Some(isa);
            }
            let is_first = result.steps.is_empty();
            let mut step = finished_step(planned.name, &outcome);
            step.path = planned.library.map(HostFile::text);
            result.steps.push(step);
            if ends_the_test(&outcome, is_first) {
                return result;
            }
        }
        // In a container, what the host has installed is not known.
        if !self.survey.is_in_container {
            add_missing_libraries(&mut result, is_amd);
        }
        result
    }

    /// libcuda, or HIP's runtime.
    fn driver(&self, is_amd: bool, cuda_starts: bool) -> Option<&HostFile> {
        let driver = if is_amd {
            self.environments.iter().find_map(|environment| environment.library_file(ReportedLibrary::Hip))
        } else {
            self.survey.libcudas.first().filter(|_| cuda_starts)
        };
        driver.filter(|driver| driver.is_trusted)
    }

    fn plan(&self, is_amd: bool) -> Vec<PlannedStep<'a>> {
        let mut steps = vec![self.driver_step("stream", StepAction::Stream)];
        if !is_amd {
            steps.push(self.driver_step("ptx", StepAction::Ptx));
        }
        let mut libraries = Vec::new();
        for environment in &self.environments {
            let tested = environment.libraries.iter().filter(|library| is_tested(library.id, is_amd));
            libraries.extend(tested.map(|library| self.library_step(library, environment)));
        }
        let distinct = libraries.into_iter().unique_by(|step| step.library.map(|file| &file.real));
        steps.extend(distinct.take(MAX_LIBRARIES));
        steps
    }

    fn driver_step(&self, name: &'static str, action: StepAction) -> PlannedStep<'a> {
        PlannedStep { name, action, library: None, library_path: self.survey.library_path.clone() }
    }

    fn library_step(&self, library: &'a InstalledLibrary, environment: &HostEnvironment) -> PlannedStep<'a> {
        PlannedStep {
            name: library.id.name(),
            action: StepAction::Library(library.id, library.own.file.path.clone()),
            library: Some(&library.own.file),
            // In a job's order, so that a library fails here if a copy on the path breaks it there.
            library_path: [&self.survey.library_path[..], &environment.library_dirs].concat(),
        }
    }
}

/// Whether the later steps would fail, or wait, for the same cause.
fn ends_the_test(outcome: &Result<StepOutcome, ChildFailure>, is_first_step: bool) -> bool {
    match outcome {
        Ok(StepOutcome::Busy | StepOutcome::NotShown) | Err(ChildFailure::Hung) => true,
        Err(_) => is_first_step,
        Ok(_) => false,
    }
}

fn is_tested(library: ReportedLibrary, is_amd: bool) -> bool {
    let is_compiler = matches!(library, ReportedLibrary::Nvrtc | ReportedLibrary::Hiprtc);
    let has_step = is_compiler || handle_functions(library).is_some();
    let is_for_amd = library.vendor() == Vendor::Amd;
    has_step && is_for_amd == is_amd
}

fn add_missing_libraries(result: &mut SelfTest, is_amd: bool) {
    for library in ReportedLibrary::ALL {
        let was_tried = result.steps.iter().any(|step| step.name.as_str() == library.name());
        if is_tested(library, is_amd) && !was_tried {
            result.steps.push(skipped_step(library.name(), "not installed"));
        }
    }
}
