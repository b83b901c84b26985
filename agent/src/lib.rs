//! The gpufleet agent: it probes one host's GPUs, driver and libraries, and reports them to a server.

mod bindings;
mod probe;
mod run;
mod table;

use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::probe::{Prober, Task};

/// Probes this host's GPUs, driver and CUDA libraries, and reports them to a gpufleet server.
#[derive(Parser)]
#[command(name = "gpufleet-agent", version)]
struct Options {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print this host's report
    Probe {
        /// Print the JSON that `run` sends
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        probe: probe::Options,
    },
    /// Report this host to a server, and keep doing so
    Run(Box<run::Options>),
    /// Internal: one probe, in the process that `probe` and `run` start for it
    #[command(hide = true, subcommand)]
    Child(Task),
}

/// Runs the agent with the process's arguments.
pub fn main() -> ExitCode {
    let outcome = match Options::parse().command {
        Command::Probe { json, probe } => print_report(json, probe),
        Command::Run(options) => run::run(*options),
        Command::Child(task) => task.perform(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("gpufleet-agent: {error:#}");
            ExitCode::from(2)
        }
    }
}

fn print_report(json: bool, probe: probe::Options) -> anyhow::Result<()> {
    let report = Prober::new(probe)?.report();
    let text = if json { serde_json::to_string_pretty(&report)? + "\n" } else { table::render(&report) };
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}
