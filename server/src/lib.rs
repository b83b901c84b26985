//! The gpufleet server: it keeps the fleet's inventory in Postgres and answers build pipelines.

mod access;
mod app;
mod batch;
mod cache;
mod changes;
mod chores;
mod claims;
mod dashboard;
mod error;
mod extract;
mod listen;
mod metrics;
mod observe;
mod openapi;
mod options;
mod postgres;
mod routes;
mod serve;
mod snapshot;
mod store;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, Parser};

use crate::options::{LogFormat, Options};

/// Runs the server with the process's arguments, until it is told to stop.
pub fn main() -> ExitCode {
    let options = Options::parse();
    let outcome = if options.print_openapi {
        std::io::stdout().write_all(openapi::document().as_bytes()).map_err(Into::into)
    } else if let Some(shell) = options.print_completions {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Options::command(), "gpufleet-server", &mut script);
        std::io::stdout().write_all(&script).map_err(Into::into)
    } else if let Some(folder) = &options.write_man {
        clap_mangen::generate_to(Options::command(), folder)
            .with_context(|| format!("cannot write into {}", folder.display()))
    } else {
        // A closed log pipe must not take the server down with it.
        let log = tracing_subscriber::fmt()
            .with_writer(std::io::stderr)
            .with_target(false)
            .log_internal_errors(false);
        match options.log_format {
            LogFormat::Text => log.init(),
            LogFormat::Json => log.json().flatten_event(true).init(),
        }
        tokio::runtime::Runtime::new()
            .map_err(Into::into)
            .and_then(|runtime| runtime.block_on(serve::run(options)))
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("gpufleet-server: {error:#}");
            ExitCode::from(2)
        }
    }
}
