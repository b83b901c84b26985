//! The `gpufleet` command: it asks a server, or an inventory file, what to build.

mod built;
mod check;
mod files;
mod history;
mod import;
mod inspect;
mod inventory;
mod libraries;
mod nodes;
mod output;
mod problems;
mod source;
mod tables;
mod targets;
mod token;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::{Arg, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::source::Source;

/// Which CUDA targets and PTX should I build for this cluster?
#[derive(Parser)]
#[command(
    name = "gpufleet",
    version,
    after_help = "Exit status: 0 yes; 1 the plan is not complete or differs from the lock file, or the check fails; 2 anything else."
)]
struct Options {
    #[command(subcommand)]
    command: Command,
    #[command(flatten, next_help_heading = "Where the fleet is")]
    source: source::Options,
}

#[derive(Subcommand)]
enum Command {
    /// Say what to build, and which nodes hold the toolkit back
    Targets(Box<targets::Options>),
    /// Prove that built files, or a build not yet made, will load on every node
    Check(Box<check::Options>),
    /// Print the GPU code that built files hold, and the bytes spent on each target
    Inspect(inspect::Options),
    /// List the newest library versions that are safe to build against, and the safe CUDA version
    Libraries(libraries::Options),
    /// List broken nodes and library hazards, with their mends
    Problems(problems::Options),
    /// List, show, label or retire nodes
    Nodes(nodes::Options),
    /// Store the nodes that nvidia-smi, Kubernetes, Slurm, rocminfo or a spreadsheet lists
    Import(import::Options),
    /// Print the inventory as JSON, for --inventory or import
    Export(nodes::Filter),
    /// List the changes of the default plan, or of one node, newest first
    History(history::Options),
    /// Create, list or revoke the server's tokens
    Token(token::Options),
    /// Compare the built-in tables with a real ptxas or llc
    Tables(tables::Options),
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

/// What a command that ran has to say.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Answer {
    Yes,
    No,
}

/// Runs the command with the process's arguments.
pub fn main() -> ExitCode {
    match run() {
        Ok(Answer::Yes) => ExitCode::SUCCESS,
        Ok(Answer::No) => ExitCode::from(1),
        Err(error) => {
            output::note(format!("error: {error:#}"));
            ExitCode::from(2)
        }
    }
}

fn run() -> anyhow::Result<Answer> {
    // CI systems pass a variable that was never set as an empty one.
    let is_empty = |arg: &Arg| arg.get_env().and_then(std::env::var_os).is_some_and(|value| value.is_empty());
    let matches =
        Options::command().mut_args(|arg| if is_empty(&arg) { arg.env(None) } else { arg }).get_matches();
    let options = Options::from_arg_matches(&matches)?;
    let source = || Source::open(&options.source, &matches);
    match options.command {
        Command::Targets(targets) => return targets::run(*targets, source()?),
        Command::Check(check) => return check::run(&check, &source()?),
        Command::Tables(tables) => return tables::run(&tables),
        Command::Problems(problems) => return problems::run(&problems, source()?),
        Command::Libraries(libraries) => libraries::run(libraries, source()?)?,
        Command::Inspect(inspect) => inspect::run(&inspect)?,
        Command::Nodes(nodes) => nodes::run(nodes, source()?)?,
        Command::Import(import) => {
            import::run(&import, &options.source.reading, || Source::choose(&options.source, &matches))?;
        }
        Command::History(history) => history::run(&history, source()?.client()?)?,
        Command::Token(token) => token::run(token, source()?.client()?, options.source.token.is_some())?,
        Command::Export(filter) => nodes::export(filter, source()?)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Options::command(), "gpufleet", &mut script);
            output::print(&String::from_utf8_lossy(&script))?;
        }
        Command::Man { dir } => std::fs::create_dir_all(&dir)
            .and_then(|()| clap_mangen::generate_to(Options::command(), &dir))
            .with_context(|| format!("cannot write into {}", dir.display()))?,
    }
    Ok(Answer::Yes)
}
