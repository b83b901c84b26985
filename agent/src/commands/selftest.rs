//! `gpufleet-agent selftest`: exercises each GPU, and prints the report with the results.

use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use gpufleet_compat::internal::Code;

use super::output::{exit_code, note, print_report};
use crate::probe::{ProbeArgs, Prober};
use crate::problems;
use crate::selftest::{SelfTester, StepCounts};

/// It passes if no step fails, some step passes, and no GPU is lost.
pub(super) fn run(args: ProbeArgs, environment: Option<&Path>, as_json: bool) -> anyhow::Result<ExitCode> {
    let prober = Prober::new(args)?;
    let began = Instant::now();
    let survey = prober.survey();
    let environments = survey.choose_environments(environment)?;
    let mut report = prober.report(&survey, began);
    let tester = SelfTester { prober: &prober, survey: &survey, environments };
    tester.test(&mut report);
    print_report(&report, as_json)?;

    let StepCounts { passed, failed, skipped } = StepCounts::of(&report);
    let has_lost_gpu = problems::include_any(&report.problems, &[Code::GpuLost, Code::GpuNotListed]);
    let failure = if failed > 0 {
        Some("failed")
    } else if passed == 0 {
        Some("failed, as no GPU could be tested")
    } else if has_lost_gpu {
        Some("failed, as a GPU is lost")
    } else {
        None
    };
    let verdict = failure.unwrap_or("passed");
    note(&format!("self-test {verdict}: {passed} steps passed, {failed} failed, {skipped} skipped"));
    Ok(exit_code(failure.is_none()))
}
