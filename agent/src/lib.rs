//! The gpufleet agent: it probes one host's GPUs, driver and libraries, and reports them to a server.

mod bindings;
mod child;
mod compile;
mod kind;
mod probe;
mod run;
mod selftest;
mod survey;
mod table;

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Context;
use clap::{Arg, CommandFactory, FromArgMatches, Parser, Subcommand};
use gpufleet_compat::Report;

use crate::probe::Prober;
use crate::selftest::Tester;

/// Probes this host's GPUs, driver and CUDA libraries, and reports them to a gpufleet server.
#[derive(Parser)]
#[command(
    name = "gpufleet-agent",
    version,
    after_help = "Exit status: 0 yes; 1 the self-test or the compilation fails; 2 anything else."
)]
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
    /// Exercise each GPU and its libraries, which takes some GPU memory, and print the report with the results
    Selftest {
        /// Print the JSON that `run --selftest` sends
        #[arg(long)]
        json: bool,
        /// Try only this environment's libraries: `system`, or its folder
        #[arg(long, value_name = "NAME")]
        environment: Option<PathBuf>,
        #[command(flatten)]
        probe: probe::Options,
    },
    /// Compile a kernel with this host's NVRTC or hipRTC; it needs no GPU
    Compile(Box<compile::Options>),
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

/// What a command that ran has to say.
enum Answer {
    Yes,
    No,
}

/// Compose and units' files pass a setting that was left blank as an empty variable.
fn options() -> Options {
    let is_blank = |arg: &Arg| arg.get_env().and_then(std::env::var_os).is_some_and(|value| value.is_empty());
    let command = Options::command()
        .mut_subcommands(|command| command.mut_args(|arg| if is_blank(&arg) { arg.env(None) } else { arg }));
    Options::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit())
}

/// Runs the agent with the process's arguments.
pub fn main() -> ExitCode {
    let outcome = match options().command {
        Command::Probe { json, probe } => print_probe(json, probe).map(|()| Answer::Yes),
        Command::Run(options) => run::run(*options).map(|()| Answer::Yes),
        Command::Selftest { json, environment, probe } => print_selftest(json, environment, probe),
        Command::Compile(options) => compile::run(*options),
        Command::Completions { shell } => print_completions(shell).map(|()| Answer::Yes),
        Command::Man { dir } => write_man(&dir).map(|()| Answer::Yes),
        Command::Child { task } => child::perform(&task).map(|()| Answer::Yes),
    };
    match outcome {
        Ok(Answer::Yes) => ExitCode::SUCCESS,
        Ok(Answer::No) => ExitCode::from(1),
        Err(error) => {
            note(&format!("{error:#}"));
            ExitCode::from(2)
        }
    }
}

fn print_probe(json: bool, options: probe::Options) -> anyhow::Result<()> {
    let (prober, began) = (Prober::new(options)?, Instant::now());
    print_report(&prober.report(&prober.survey(), began), json)
}

/// It passes if no step fails, some step passes, and no GPU is lost.
fn print_selftest(
    json: bool,
    environment: Option<PathBuf>,
    options: probe::Options,
) -> anyhow::Result<Answer> {
    let (prober, began) = (Prober::new(options)?, Instant::now());
    let survey = prober.survey();
    let tester =
        Tester { prober: &prober, survey: &survey, environments: survey.chosen(environment.as_deref())? };
    let mut report = prober.report(&survey, began);
    tester.test(&mut report);
    print_report(&report, json)?;
    let count = |outcome| selftest::steps(&report).filter(|step| step.outcome.as_str() == outcome).count();
    let (passed, failed, all) =
        (count(selftest::PASSED), count(selftest::FAILED), selftest::steps(&report).count());
    let has_lost_gpu =
        report.problems.iter().any(|p| matches!(p.code.as_str(), "gpu_lost" | "gpu_not_listed"));
    let (verdict, answer) = match (passed, failed) {
        (0, 0) => ("failed, as no GPU could be tested", Answer::No),
        (_, 0) if has_lost_gpu => ("failed, as a GPU is lost", Answer::No),
        (_, 0) => ("passed", Answer::Yes),
        _ => ("failed", Answer::No),
    };
    note(&format!(
        "self-test {verdict}: {passed} steps passed, {failed} failed, {} skipped",
        all - passed - failed
    ));
    Ok(answer)
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    // The generator would offer the hidden command too.
    let all = Options::command();
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command =
        clap::Command::new("gpufleet-agent").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "gpufleet-agent", &mut script);
    print(&String::from_utf8_lossy(&script))
}

fn write_man(dir: &Path) -> anyhow::Result<()> {
    std::fs::create_dir_all(dir)
        .and_then(|()| clap_mangen::generate_to(Options::command(), dir))
        .with_context(|| format!("cannot write into {}", dir.display()))
}

fn print_report(report: &Report, json: bool) -> anyhow::Result<()> {
    print(&if json { serde_json::to_string_pretty(report)? + "\n" } else { table::render(report)? })
}

/// A reader that has had enough, as `head` has, is no error.
fn print(text: &str) -> anyhow::Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => Ok(outcome?),
    }
}

fn note(message: &str) {
    writeln!(std::io::stderr(), "gpufleet-agent: {message}").ok();
}
