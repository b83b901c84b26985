//! The child's side: one task, and its answer on standard output.

use std::io::Write;

use nix::sys::prctl::set_pdeathsig;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::Signal;
use serde::Serialize;

use super::task::{ANSWER_MARK, ChildTask};
use super::{compiler, identity};
use crate::bindings::{cuda, libraries, nvml};
use crate::survey;

pub(crate) fn perform(task: &str) -> anyhow::Result<()> {
    // Where a sandbox refuses this, a hung probe merely outlives the agent.
    set_pdeathsig(Signal::SIGKILL).ok();
    // A library that crashes on every probe must not fill the disk with cores.
    setrlimit(Resource::RLIMIT_CORE, 0, 0).ok();
    match serde_json::from_str(task)? {
        ChildTask::Cuda(path) => answer(cuda::probe(&path)),
        ChildTask::CudaInit(path) => answer(cuda::init_result(&path)),
        ChildTask::Nvml(path) => answer(nvml::probe(&path)),
        ChildTask::Identities(root) => answer(Ok(identity::read_all(&root))),
        ChildTask::Library(id, path) => answer(Ok(libraries::probe(id, &path))),
        ChildTask::Compiler(path) => answer(compiler::version(&path)),
        ChildTask::BecomeCompiler(path) => Err(compiler::print_version(&path).into()),
        ChildTask::Search(root) => answer(survey::search(&root)),
        ChildTask::SelfTest(request) => answer(request.perform()),
        ChildTask::Compile(job) => answer(job.perform()),
    }
}

fn answer(result: Result<impl Serialize, String>) -> anyhow::Result<()> {
    let json = serde_json::to_string(&result)?;
    // A library may have left its own last line open.
    writeln!(std::io::stdout(), "\n{ANSWER_MARK}{json}")?;
    Ok(())
}
