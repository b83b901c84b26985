//! The self-test's steps as a report holds them, and what follows from them.

use gpufleet_compat::internal::Code;
use gpufleet_compat::{Device, Problem, Report, SelfTestStep, Text};

use crate::child::{ChildFailure, StepOutcome};
use crate::problems;

const PASSED: &str = "passed";
const FAILED: &str = "failed";
const SKIPPED: &str = "skipped";
const BUSY: &str = "the GPU or its memory is in use";

pub(super) fn skipped_step(name: &str, cause: &str) -> SelfTestStep {
    step_with_detail(name, SKIPPED, cause)
}

pub(super) fn finished_step(name: &str, outcome: &Result<StepOutcome, ChildFailure>) -> SelfTestStep {
    let passed = |detail: String| step_with_detail(name, PASSED, &detail);
    match outcome {
        Ok(StepOutcome::Passed) => SelfTestStep::new(name, PASSED),
        Ok(StepOutcome::Compiled(target)) => passed(format!("ran a kernel compiled for {target}")),
        Ok(StepOutcome::LoadedIsa(isa)) => passed(format!("ran PTX of ISA {isa}, the highest that loads")),
        Ok(StepOutcome::Busy) => skipped_step(name, BUSY),
        Ok(StepOutcome::NotShown) => skipped_step(name, "the driver does not show it to this process"),
        Err(failure @ ChildFailure::Untrusted) => skipped_step(name, &failure.to_string()),
        Err(failure) => step_with_detail(name, FAILED, &failure.to_string()),
    }
}

fn step_with_detail(name: &str, outcome: &str, detail: &str) -> SelfTestStep {
    let mut step = SelfTestStep::new(name, outcome);
    step.detail = Some(Text::lossy(detail));
    step
}

/// `None` unless the step failed.
pub(super) fn problem_of(device: &Device, step: &SelfTestStep) -> Option<Problem> {
    if step.outcome.as_str() != FAILED {
        return None;
    }
    let name = &step.name;
    let cause = step.detail.as_ref().map_or("", Text::as_str);
    if let Some(library) = &step.path {
        let message = format!("{name} failed the self-test: {cause}");
        let fix = "Install a version that supports this GPU and driver";
        return Some(problems::at_path(Code::LibrarySelftestFailed, &message, fix, library.clone()));
    }
    let address = device.pci_address.as_ref().map_or("", Text::as_str);
    let message = format!("The GPU at {address} failed the self-test's {name} step: {cause}");
    let fix = "See dmesg for the driver's errors, and reset the GPU or reboot";
    Some(problems::with_fix(Code::SelftestFailed, &message, fix))
}

fn steps(report: &Report) -> impl Iterator<Item = &SelfTestStep> {
    let results = report.devices.iter().filter_map(|device| device.selftest.as_ref());
    results.flat_map(|result| &result.steps)
}

/// Whether a later run could find something else on the same host: a GPU was busy, or failed by itself.
pub(crate) fn may_change(report: &Report) -> bool {
    steps(report).any(|step| {
        let was_busy = step.detail.as_ref().is_some_and(|detail| detail.as_str() == BUSY);
        let gpu_failed = step.outcome.as_str() == FAILED && step.path.is_none();
        was_busy || gpu_failed
    })
}

/// Over all GPUs of a report.
#[derive(Default)]
pub(crate) struct StepCounts {
    pub(crate) passed: usize,
    pub(crate) failed: usize,
    pub(crate) skipped: usize,
}

impl StepCounts {
    pub(crate) fn of(report: &Report) -> Self {
        let mut counts = Self::default();
        for step in steps(report) {
            match step.outcome.as_str() {
                PASSED => counts.passed += 1,
                FAILED => counts.failed += 1,
                _ => counts.skipped += 1,
            }
        }
        counts
    }
}
