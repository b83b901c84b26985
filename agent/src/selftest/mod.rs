//! Exercises each GPU. Every step has a child of its own, so a crash is laid at the right library's door, and only
//! one context is on a GPU at a time.

mod trial;

use std::path::PathBuf;
use std::time::Instant;

use gpufleet_compat::{Device, GpuCapability, Problem, Report, SelfTest, SelfTestStep, Text};
use itertools::Itertools;

pub(crate) use self::trial::Trial;
use self::trial::{Outcome, Step};
use crate::bindings::gpu::handle_functions;
use crate::child::{Failure, Task, in_parallel};
use crate::kind::Kind;
use crate::probe::{Prober, fit_limits, problem};
use crate::survey::{Environment, File, Survey};

pub(crate) const PASSED: &str = "passed";
pub(crate) const FAILED: &str = "failed";
const SKIPPED: &str = "skipped";
const BUSY: &str = "the GPU or its memory is taken";
/// A report holds 128 steps for a GPU.
const MAX_LIBRARIES: usize = 120;

pub(crate) struct Tester<'a> {
    pub(crate) prober: &'a Prober,
    pub(crate) survey: &'a Survey,
    /// Whose libraries to try.
    pub(crate) environments: Vec<&'a Environment>,
}

struct Planned<'a> {
    name: String,
    step: Step,
    library: Option<&'a File>,
    library_path: Vec<PathBuf>,
}

impl Tester<'_> {
    /// Adds each GPU's results to `report`, and a problem for each failure.
    pub(crate) fn test(&self, report: &mut Report) {
        let cuda_starts = report.driver.as_ref().is_some_and(|driver| driver.init_result == Some(0));
        let results = in_parallel(&report.devices, 16, |device| self.test_device(device, cuda_starts));
        for (device, result) in report.devices.iter_mut().zip(results) {
            let failures = result.steps.iter().filter(|step| step.outcome.as_str() == FAILED);
            report.problems.extend(failures.map(|step| failure(device, step)));
            device.selftest = Some(result);
        }
        fit_limits(report);
    }

    fn test_device(&self, device: &Device, cuda_starts: bool) -> SelfTest {
        let mut result = SelfTest::default();
        let is_amd = matches!(device.capability, Some(GpuCapability::Amd(_)));
        let mut libraries = self.environments.iter().flat_map(|environment| &environment.libraries);
        let driver = match is_amd {
            true => libraries.find(|library| library.kind == Kind::Hip).map(|hip| &hip.own.file),
            false => self.survey.libcudas.first().filter(|_| cuda_starts),
        };
        let driver = driver.filter(|driver| driver.is_trusted);
        let (Some(driver), Some(address), Some(capability)) =
            (driver, &device.pci_address, &device.capability)
        else {
            let cause =
                if is_amd { "there is no HIP runtime that the agent may load" } else { "CUDA cannot use it" };
            result.steps.push(step("stream", SKIPPED, None, Some(cause.into())));
            return result;
        };
        for planned in self.plan(is_amd) {
            let (pci_address, capability) = (address.to_string(), capability.clone());
            let trial = Trial { driver: driver.path.clone(), pci_address, capability, step: planned.step };
            let outcome = match planned.library {
                Some(file) if !file.is_trusted => Err(Failure::Untrusted),
                _ => {
                    let deadline = Instant::now() + self.prober.timeout();
                    self.prober.children.ask(Task::SelfTest(trial), &planned.library_path, deadline)
                }
            };
            // The steps after these would fail, or wait, for the same cause.
            let is_last = matches!(outcome, Ok(Outcome::Busy | Outcome::NotShown) | Err(Failure::Hung))
                || (outcome.is_err() && result.steps.is_empty());
            let (word, detail) = match outcome {
                Ok(Outcome::Passed) => (PASSED, None),
                Ok(Outcome::Compiled(target)) => {
                    (PASSED, Some(format!("ran a kernel compiled for {target}")))
                }
                Ok(Outcome::LoadedIsa(isa)) => {
                    result.max_ptx_isa = Some(isa);
                    (PASSED, Some(format!("ran PTX of ISA {isa}, the highest that loads")))
                }
                Ok(Outcome::Busy) => (SKIPPED, Some(BUSY.into())),
                Ok(Outcome::NotShown) => {
                    (SKIPPED, Some("the driver does not show it to this process".into()))
                }
                Err(Failure::Untrusted) => (SKIPPED, Some(Failure::Untrusted.to_string())),
                Err(failure) => (FAILED, Some(failure.to_string())),
            };
            result.steps.push(step(&planned.name, word, planned.library, detail));
            if is_last {
                return result;
            }
        }
        // What the host has installed is not known there.
        if self.survey.is_in_container {
            return result;
        }
        let untried =
            tested_kinds(is_amd).filter(|kind| !result.steps.iter().any(|s| s.name.as_str() == kind.name()));
        let untried =
            untried.map(|kind| step(&kind.name(), SKIPPED, None, Some("not installed".into()))).collect_vec();
        result.steps.extend(untried);
        result
    }

    fn plan(&self, is_amd: bool) -> Vec<Planned<'_>> {
        let of_driver = |name: &str, step| Planned {
            name: name.into(),
            step,
            library: None,
            library_path: self.survey.library_path.clone(),
        };
        let libraries = self.environments.iter().flat_map(|environment| {
            let tested = environment.libraries.iter().filter(|l| tested_kinds(is_amd).contains(&l.kind));
            tested.map(|library| Planned {
                name: library.kind.name(),
                step: Step::Library(library.kind, library.own.file.path.clone()),
                library: Some(&library.own.file),
                // In a job's order, so that a library fails here if a copy on the path breaks it there.
                library_path: [&self.survey.library_path[..], &environment.library_dirs].concat(),
            })
        });
        let libraries =
            libraries.unique_by(|planned| planned.library.map(|file| &file.real)).take(MAX_LIBRARIES);
        let ptx = (!is_amd).then(|| of_driver("ptx", Step::Ptx));
        [of_driver("stream", Step::Stream)].into_iter().chain(ptx).chain(libraries).collect()
    }
}

fn tested_kinds(is_amd: bool) -> impl Iterator<Item = Kind> {
    let has_step = |kind| matches!(kind, Kind::Nvrtc | Kind::Hiprtc) || handle_functions(kind).is_some();
    Kind::ALL.into_iter().filter(move |kind| kind.is_amd() == is_amd && has_step(*kind))
}

fn step(name: &str, outcome: &str, library: Option<&File>, detail: Option<String>) -> SelfTestStep {
    let mut step = SelfTestStep::new(name, outcome);
    (step.path, step.detail) = (library.map(File::text), detail.as_deref().map(Text::lossy));
    step
}

fn failure(device: &Device, step: &SelfTestStep) -> Problem {
    let known = |text: &Option<Text>| text.as_ref().map(Text::to_string).unwrap_or_default();
    let (name, cause) = (&step.name, known(&step.detail));
    match &step.path {
        Some(path) => problem(
            "library_selftest_failed",
            &format!("{name} failed the self-test: {cause}"),
            "Install a version that supports this GPU and driver",
            Some(path.clone()),
        ),
        None => problem(
            "selftest_failed",
            &format!("The GPU at {} failed the self-test's {name} step: {cause}", known(&device.pci_address)),
            "See dmesg for the driver's errors, and reset the GPU or reboot",
            None,
        ),
    }
}

pub(crate) fn steps(report: &Report) -> impl Iterator<Item = &SelfTestStep> {
    report.devices.iter().flat_map(|device| &device.selftest).flat_map(|result| &result.steps)
}

/// Whether a later run could find something else on the same host: a GPU was busy, or failed by itself.
pub(crate) fn is_unsettled(report: &Report) -> bool {
    steps(report).any(|step| {
        step.detail.as_ref().is_some_and(|detail| detail.as_str() == BUSY)
            || (step.outcome.as_str() == FAILED && step.path.is_none())
    })
}
