//! `gpufleet-agent probe`: prints this host's report.

use std::time::Instant;

use super::output::print_report;
use crate::probe::{ProbeArgs, Prober};

pub(super) fn run(args: ProbeArgs, as_json: bool) -> anyhow::Result<()> {
    let prober = Prober::new(args)?;
    let began = Instant::now();
    let survey = prober.survey();
    let report = prober.report(&survey, began);
    print_report(&report, as_json)
}
