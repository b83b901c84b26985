//! What the commands print, and the statuses that they exit with.

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use gpufleet_compat::Report;
use gpufleet_compat::internal::printable_json;
use serde::Serialize;

use crate::table;

/// The exit status of a command that ran: 0 if its test passed, and 1 if not.
pub(super) fn exit_code(has_passed: bool) -> ExitCode {
    if has_passed { ExitCode::SUCCESS } else { ExitCode::from(1) }
}

pub(super) fn print_report(report: &Report, as_json: bool) -> anyhow::Result<()> {
    if as_json { print_json(report) } else { print(&table::render(report)?) }
}

pub(super) fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    let json = printable_json(&serde_json::to_string_pretty(value)?);
    print(&format!("{json}\n"))
}

/// A reader that has had enough, as `head` has, is no error.
pub(super) fn print(text: &str) -> anyhow::Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result?),
    }
}

pub(super) fn note(message: &str) {
    writeln!(std::io::stderr(), "gpufleet-agent: {message}").ok();
}
