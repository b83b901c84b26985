//! Reads the process's arguments, and runs the command that they name.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Arg, CommandFactory, FromArgMatches, Parser, Subcommand};

use super::compile::{self, CompileArgs};
use super::output::note;
use super::run::{self, RunArgs};
use super::{manual, probe, selftest};
use crate::child;
use crate::probe::ProbeArgs;

/// Probes this host's GPUs, driver and CUDA libraries, and reports them to a gpufleet server.
#[derive(Parser)]
#[command(
    name = "gpufleet-agent",
    version,
    after_help = "Exit status: 0 success; 1 the self-test or the compilation fails; 2 any other error."
)]
struct AgentArgs {
    #[command(subcommand)]
    command: AgentCommand,
}

#[derive(Subcommand)]
enum AgentCommand {
    /// Print this host's report
    Probe {
        /// Print the JSON that `run` sends
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        probe: ProbeArgs,
    },
    /// Report this host to a server, and keep the report current
    Run(Box<RunArgs>),
    /// Test each GPU and its libraries, and print the report with the results. It uses some GPU memory
    Selftest {
        /// Print the JSON that `run --selftest` sends
        #[arg(long)]
        json: bool,
        /// Try only this environment's libraries: `system`, or its folder
        #[arg(long, value_name = "NAME")]
        environment: Option<PathBuf>,
        #[command(flatten)]
        probe: ProbeArgs,
    },
    /// Compile a kernel with this host's NVRTC or hipRTC; it needs no GPU
    Compile(Box<CompileArgs>),
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write the man pages into a folder
    Man {
        /// The folder
        dir: PathBuf,
    },
    /// Internal: one probe, in the process that the other commands start for it
    #[command(hide = true)]
    Child { task: String },
}

/// Runs the agent with the process's arguments.
pub fn main() -> ExitCode {
    match dispatch(parse_args().command) {
        Ok(status) => status,
        Err(error) => {
            note(&format!("{error:#}"));
            ExitCode::from(2)
        }
    }
}

fn dispatch(command: AgentCommand) -> anyhow::Result<ExitCode> {
    match command {
        AgentCommand::Selftest { json, environment, probe } => {
            return selftest::run(probe, environment.as_deref(), json);
        }
        AgentCommand::Compile(args) => return compile::run(*args),
        AgentCommand::Probe { json, probe } => probe::run(probe, json)?,
        AgentCommand::Run(args) => run::run(*args)?,
        AgentCommand::Completions { shell } => manual::print_completions(&AgentArgs::command(), shell)?,
        AgentCommand::Man { dir } => manual::write_man_pages(AgentArgs::command(), &dir)?,
        AgentCommand::Child { task } => child::perform(&task)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn parse_args() -> AgentArgs {
    let command = AgentArgs::command().mut_subcommands(|command| command.mut_args(ignore_empty_variable));
    let matches = command.get_matches();
    AgentArgs::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

/// Compose and units' files pass a setting that was left blank as an empty variable.
fn ignore_empty_variable(arg: Arg) -> Arg {
    let value = arg.get_env().and_then(std::env::var_os);
    if value.is_some_and(|value| value.is_empty()) { arg.env(None) } else { arg }
}
