//! The child's side: one task, and its answer on standard output.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use serde::{Deserialize, Serialize};

use crate::bindings::{cuda, libraries};
use crate::kind::Kind;
use crate::probe::{compiler, identity, nvml};
use crate::{compile, selftest, survey};

/// Marks the answer among whatever a library prints.
pub(super) const ANSWER: &str = "gpufleet-answer:";

/// Paths are absolute.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Task {
    Cuda(PathBuf),
    CudaInit(PathBuf),
    Nvml(PathBuf),
    /// Under this `--host-root`.
    Identities(PathBuf),
    Library(Kind, PathBuf),
    Compiler(PathBuf),
    BecomeCompiler(PathBuf),
    /// In a child because a folder on a network can hang too.
    Search(PathBuf),
    SelfTest(selftest::Trial),
    Compile(compile::Job),
}

impl Task {
    /// Starts a child that performs it.
    pub(crate) fn command(&self) -> std::io::Result<Command> {
        // This path is the running binary even after an upgrade has replaced the file.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("gpufleet-agent").args(["child", &serde_json::to_string(self)?]);
        Ok(command)
    }
}

pub(crate) fn perform(task: &str) -> anyhow::Result<()> {
    fn answer(outcome: Result<impl Serialize, String>) -> anyhow::Result<()> {
        Ok(writeln!(std::io::stdout(), "\n{ANSWER}{}", serde_json::to_string(&outcome)?)?)
    }
    // Where a sandbox refuses this, a hung probe merely outlives the agent.
    nix::sys::prctl::set_pdeathsig(nix::sys::signal::Signal::SIGKILL).ok();
    // A library that crashes on every probe must not fill the disk with cores.
    nix::sys::resource::setrlimit(nix::sys::resource::Resource::RLIMIT_CORE, 0, 0).ok();
    match serde_json::from_str(task)? {
        Task::Cuda(path) => answer(cuda::probe(&path)),
        Task::CudaInit(path) => answer(cuda::init_result(&path)),
        Task::Nvml(path) => answer(nvml::probe(&path)),
        Task::Identities(root) => answer(Ok(identity::read(&root))),
        Task::Library(kind, path) => answer(Ok(libraries::probe(kind, &path))),
        Task::Compiler(path) => answer(compiler::version(&path)),
        Task::BecomeCompiler(path) => Err(compiler::print_version(&path).into()),
        Task::Search(root) => answer(survey::search(&root)),
        Task::SelfTest(trial) => answer(trial.perform()),
        Task::Compile(job) => answer(job.perform()),
    }
}
