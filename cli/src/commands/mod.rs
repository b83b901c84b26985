//! The commands. Each has a module with its arguments and its output, and none imports another.

mod artifacts;
mod check;
mod export;
mod history;
mod impact;
mod import;
mod inspect;
mod libraries;
mod manual;
mod nodes;
mod place;
mod problems;
mod suggest;
mod tables;
mod targets;
mod token;

use std::path::PathBuf;

use clap::{Arg, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::args::{NodeFilterArgs, SourceArgs};
use crate::exit::ExitStatus;
use crate::message_form::MessageForm;

/// Which CUDA targets and PTX should I build for this cluster?
#[derive(Parser)]
#[command(
    name = "gpufleet",
    version,
    after_help = "Exit status: 0 success; 1 the plan or suggestion is not complete, the plan differs from the lock file, the check fails, an artifact would newly fail, or no node passes; 2 any other error."
)]
struct GpufleetArgs {
    #[command(subcommand)]
    command: GpufleetCommand,
    #[command(flatten, next_help_heading = "Where the fleet is")]
    source: SourceArgs,
    /// Write warnings and errors as text, or as one JSON object a line
    #[arg(long, global = true, help_heading = "Standard error", value_name = "FORM", default_value = "text")]
    messages: MessageForm,
}

#[derive(Subcommand)]
enum GpufleetCommand {
    /// Say what to build, and which nodes prevent a newer toolkit
    Targets(Box<targets::TargetsArgs>),
    /// Say which PyTorch, JAX or CUDA base image to install
    Suggest(Box<suggest::SuggestArgs>),
    /// Say on which nodes an environment, an image, built files or a build not yet made will run
    Check(Box<check::CheckArgs>),
    /// Print the nodes that a job can run on, for Slurm or Kubernetes
    Place(Box<place::PlaceArgs>),
    /// Store what was shipped, so that the server checks it again whenever the fleet changes
    Artifacts(Box<artifacts::ArtifactsArgs>),
    /// Say which stored artifacts a change of the fleet would break or fix
    Impact(impact::ImpactArgs),
    /// Print the GPU code that built files hold, and the bytes spent on each target
    Inspect(inspect::InspectArgs),
    /// List the newest library versions that are safe to build against, and the safe CUDA version
    Libraries(libraries::LibrariesArgs),
    /// List broken nodes and library hazards, with their fixes
    Problems(problems::ProblemsArgs),
    /// List, show, label or retire nodes
    Nodes(nodes::NodesArgs),
    /// Store the nodes that nvidia-smi, Kubernetes, Slurm, rocminfo or a spreadsheet lists
    Import(import::ImportArgs),
    /// Print the inventory as JSON, for --inventory or import
    Export(NodeFilterArgs),
    /// List the changes of the default plan, or of one node, newest first
    History(history::HistoryArgs),
    /// Create, list or revoke the server's tokens
    Token(token::TokenArgs),
    /// Compare the built-in tables with a real ptxas or llc
    Tables(tables::TablesArgs),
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
}

/// Runs the command that the process's arguments name.
pub(crate) fn run() -> anyhow::Result<ExitStatus> {
    let matches = GpufleetArgs::command().mut_args(ignore_empty_variable).get_matches();
    let GpufleetArgs { command, mut source, messages } = GpufleetArgs::from_arg_matches(&matches)?;
    messages.choose();
    source.reading.is_shared = match &command {
        GpufleetCommand::Targets(args) => args.what_if.adds_nodes(),
        GpufleetCommand::Suggest(args) => args.what_if.adds_nodes(),
        GpufleetCommand::Check(args) => args.what_if.adds_nodes(),
        GpufleetCommand::Impact(args) => args.what_if.adds_nodes(),
        _ => false,
    };
    let fleet = || source.open(&matches);
    match command {
        GpufleetCommand::Targets(args) => return targets::run(&args, &source.reading, &fleet()?),
        GpufleetCommand::Suggest(args) => return suggest::run(&args, &source.reading, &fleet()?),
        GpufleetCommand::Check(args) => return check::run(&args, &source, fleet),
        GpufleetCommand::Place(args) => return place::run(&args, &source, &fleet()?),
        GpufleetCommand::Artifacts(args) => return artifacts::run(&args, &source, &fleet()?),
        GpufleetCommand::Impact(args) => return impact::run(&args, &source.reading, &fleet()?),
        GpufleetCommand::Tables(args) => return tables::run(&args),
        GpufleetCommand::Problems(args) => return problems::run(&args, &fleet()?),
        GpufleetCommand::Libraries(args) => libraries::run(args, &fleet()?)?,
        GpufleetCommand::Inspect(args) => inspect::run(&args, &source.registry_settings())?,
        GpufleetCommand::Nodes(args) => nodes::run(args, &fleet()?)?,
        GpufleetCommand::Import(args) => import::run(&args, &source.reading, || source.choose(&matches))?,
        GpufleetCommand::History(args) => history::run(&args, &fleet()?)?,
        GpufleetCommand::Token(args) => token::run(args, &fleet()?, source.token.is_some())?,
        GpufleetCommand::Export(filter) => export::run(filter, &fleet()?)?,
        GpufleetCommand::Completions { shell } => manual::print_completions(GpufleetArgs::command(), shell)?,
        GpufleetCommand::Man { dir } => manual::write_man_pages(GpufleetArgs::command(), &dir)?,
    }
    Ok(ExitStatus::Yes)
}

/// CI systems pass a variable that was never set as an empty one.
fn ignore_empty_variable(arg: Arg) -> Arg {
    let value = arg.get_env().and_then(std::env::var_os);
    if value.is_some_and(|value| value.is_empty()) { arg.env(None) } else { arg }
}
