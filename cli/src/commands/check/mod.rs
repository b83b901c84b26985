//! `gpufleet check`: whether built files, or a build not yet made, will load on every node.

mod args;
mod explain;
mod junit;

use anyhow::{Context, ensure};

pub(super) use self::args::CheckArgs;
use crate::exit::ExitStatus;
use crate::output;
use crate::source::FleetSource;

pub(super) fn run(args: &CheckArgs, source: &FleetSource) -> anyhow::Result<ExitStatus> {
    let prints_junit = args.junit.as_ref().is_some_and(|file| file.as_os_str() == "-");
    ensure!(!(prints_junit && args.json), "--json and --junit - both want standard output");
    let request = args.request()?;
    let check = source.check(&args.query(), &request)?;
    if let Some(file) = &args.junit
        && !prints_junit
    {
        let report = junit::report(&check)?;
        std::fs::write(file, report).with_context(|| file.display().to_string())?;
    }
    let text = if args.json {
        output::json(&check)?
    } else if prints_junit {
        junit::report(&check)?
    } else {
        explain::check(&check)?
    };
    output::print(&text)?;
    Ok(ExitStatus::yes_if(check.ok))
}
