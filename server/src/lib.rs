//! The gpufleet server: it keeps the fleet's inventory in Postgres and answers build pipelines.
//!
//! Each layer imports only from those after it: `serve`, `http`, `jobs`, `verdicts`, `database`, `snapshot`, `store`.

mod args;
mod caller;
mod database;
mod http;
mod jobs;
mod private_postgres;
mod secret;
mod serve;
mod snapshot;
mod store;
mod verdicts;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, Parser};

use crate::args::{LogFormat, ServerArgs};

/// Runs the server with the process's arguments, until it is told to stop.
pub fn main() -> ExitCode {
    match run(ServerArgs::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("gpufleet-server: {error:#}");
            ExitCode::from(2)
        }
    }
}

fn run(args: ServerArgs) -> anyhow::Result<()> {
    if args.print_openapi {
        return print(http::openapi_document().as_bytes());
    }
    if let Some(shell) = args.print_completions {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut ServerArgs::command(), "gpufleet-server", &mut script);
        return print(&script);
    }
    if let Some(folder) = &args.write_man {
        return clap_mangen::generate_to(ServerArgs::command(), folder)
            .with_context(|| format!("cannot write into {}", folder.display()));
    }
    start_log(args.log_format);
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(serve::run(args));
    // What is left is work for callers who have gone, or a name lookup that hangs.
    runtime.shutdown_background();
    result
}

fn print(bytes: &[u8]) -> anyhow::Result<()> {
    Ok(std::io::stdout().write_all(bytes)?)
}

fn start_log(format: LogFormat) {
    // A closed log pipe must not take the server down with it.
    let log =
        tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    match format {
        LogFormat::Text => log.init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
}
