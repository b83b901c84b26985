//! The `gpufleet` command: it asks a server, or an inventory file, what to build.
//!
//! Each layer imports only those after it: `commands`, their shared `args`, the fleet's `source`, the readers of
//! `inventory` files, and the small modules that do input and output.

mod args;
mod check_text;
mod clock;
mod commands;
mod description;
mod exit;
mod files;
mod findings;
mod inventory;
mod message_form;
mod messages;
mod no_match;
mod nvcc;
mod output;
mod progress;
mod registry;
mod slurm;
mod source;
mod wording;

use std::process::ExitCode;

/// Runs the command with the process's arguments.
pub fn main() -> ExitCode {
    match commands::run() {
        Ok(status) => status.into(),
        Err(error) => {
            messages::error(&error);
            ExitCode::from(exit::ERROR)
        }
    }
}
