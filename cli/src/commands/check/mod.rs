//! `gpufleet check`: on which nodes an environment, an image, built files or a build not yet made will run.

mod junit;

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::ArgGroup;
use gpufleet_compat::{Check, LabelKey, WhatIf};

use crate::args::{CheckSubjectArgs, SourceArgs, WhatIfArgs};
use crate::exit::ExitStatus;
use crate::source::FleetSource;
use crate::{check_text, files, output};

#[derive(clap::Args)]
#[group(skip)]
#[command(group(ArgGroup::new("subject").args(CheckSubjectArgs::SUBJECTS).required(true).multiple(true)))]
pub(super) struct CheckArgs {
    #[command(flatten)]
    subject: CheckSubjectArgs,
    /// Check even if the server has been without its database for a long time
    #[arg(long)]
    allow_stale: bool,

    #[command(flatten)]
    pub(super) what_if: WhatIfArgs,

    /// Give a row for each value of this label, such as pool
    #[arg(long, help_heading = "Output", value_name = "LABEL")]
    by: Option<LabelKey>,
    /// Also list each file of each package
    #[arg(long, short, help_heading = "Output")]
    verbose: bool,
    /// Print the answer as JSON, as the server does
    #[arg(long, help_heading = "Output")]
    json: bool,
    /// Also write JUnit XML to this file; - prints it instead
    #[arg(long, help_heading = "Output", value_name = "FILE")]
    junit: Option<PathBuf>,
}

pub(super) fn run(
    args: &CheckArgs,
    source: &SourceArgs,
    open_fleet: impl FnOnce() -> anyhow::Result<FleetSource>,
) -> anyhow::Result<ExitStatus> {
    let prints_junit = args.junit.as_deref().is_some_and(files::is_stdin);
    ensure!(!(prints_junit && args.json), "--json and --junit - cannot both write to standard output");
    let outcome = open_fleet().and_then(|fleet| check(args, source, &fleet));
    // A pipeline that finds no report, or an old one, would take an error for a pass.
    let written = args.junit.as_deref().map(|file| write_junit(file, &outcome));
    let check = outcome?;
    written.transpose()?;
    if args.json {
        output::print_json(&check)?;
    } else if !prints_junit {
        output::print(&check_text::check(&check, args.by.as_ref(), args.verbose)?)?;
    }
    Ok(ExitStatus::yes_if(check.ok))
}

fn check(args: &CheckArgs, source: &SourceArgs, fleet: &FleetSource) -> anyhow::Result<Check> {
    let mut query = args.subject.query();
    query.by = args.by.clone();
    query.allow_stale = args.allow_stale.then_some(true);
    let change = args.what_if.what_if(query.selector.as_ref(), &source.reading)?;
    let change = Some(change).filter(|change| *change != WhatIf::default());
    let checker = fleet.checker(&query, change.as_ref())?;
    checker(&args.subject.request_for(&checker, change, &source.registry_settings())?)
}

fn write_junit(file: &Path, outcome: &anyhow::Result<Check>) -> anyhow::Result<()> {
    let report = match outcome {
        Ok(check) => junit::report(check)?,
        Err(error) => junit::report_of_error(error)?,
    };
    if files::is_stdin(file) {
        return output::print(&report);
    }
    std::fs::write(file, report).with_context(|| file.display().to_string())
}
