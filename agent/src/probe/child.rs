//! Runs each probe in a short-lived child with a deadline. NVIDIA's libraries can crash or hang, and a resident
//! process that held the driver open would block driver upgrades and MIG changes.

use std::ffi::{OsStr, OsString};
use std::fmt::{self, Display};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::nvml;
use crate::bindings::{cuda, libraries};

/// Marks the answer among whatever a library prints.
const ANSWER: &str = "gpufleet-answer:";
const MAX_OUTPUT: u64 = 4 << 20;

/// One library to ask, by absolute path.
#[derive(Clone, PartialEq, Eq, clap::Subcommand)]
pub(crate) enum Task {
    Cuda { path: PathBuf },
    Nvml { path: PathBuf },
    Library { kind: libraries::Kind, path: PathBuf },
}

impl Task {
    /// The child's side.
    pub(crate) fn perform(&self) -> anyhow::Result<()> {
        fn answer(outcome: Result<impl Serialize, String>) -> anyhow::Result<()> {
            Ok(writeln!(std::io::stdout(), "\n{ANSWER}{}", serde_json::to_string(&outcome)?)?)
        }
        // Where a sandbox refuses this, a hung probe merely outlives the agent.
        nix::sys::prctl::set_pdeathsig(nix::sys::signal::Signal::SIGKILL).ok();
        // A library that crashes on every probe must not fill the disk with cores.
        nix::sys::resource::setrlimit(nix::sys::resource::Resource::RLIMIT_CORE, 0, 0).ok();
        match self {
            Self::Cuda { path } => answer(cuda::probe(path)),
            Self::Nvml { path } => answer(nvml::probe(path)),
            Self::Library { kind, path } => answer(libraries::probe(*kind, path)),
        }
    }

    pub(super) fn path(&self) -> &Path {
        let (Self::Cuda { path } | Self::Nvml { path } | Self::Library { path, .. }) = self;
        path
    }

    fn arguments(&self) -> Vec<OsString> {
        match self {
            Self::Cuda { path } => vec!["cuda".into(), path.into()],
            Self::Nvml { path } => vec!["nvml".into(), path.into()],
            Self::Library { kind, path } => vec!["library".into(), kind.name().into(), path.into()],
        }
    }
}

pub(super) enum Failure {
    /// The library said no.
    Refused(String),
    /// The child did not start, or ended without an answer.
    Crashed(String),
    Hung,
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(cause) => f.write_str(cause),
            Self::Crashed(cause) => write!(f, "the probe crashed ({cause})"),
            Self::Hung => f.write_str("the probe did not answer in time"),
        }
    }
}

pub(super) struct Running {
    task: Task,
    child: Child,
    answer: Receiver<String>,
}

/// Starts children, and keeps those that would not die.
#[derive(Default)]
pub(super) struct Children {
    unreaped: Vec<Running>,
}

impl Children {
    pub(super) fn start(&mut self, task: Task, library_path: &OsStr) -> Result<Running, Failure> {
        // A wedged driver leaves its caller unkillable, and another would only join it.
        self.unreaped.retain_mut(|old| matches!(old.child.try_wait(), Ok(None)));
        if self.unreaped.iter().any(|old| old.task == task) {
            return Err(Failure::Hung);
        }
        let cannot_start = |error: std::io::Error| Failure::Crashed(format!("cannot start: {error}"));
        // This path is the running binary even after an upgrade has replaced the file.
        let mut child = Command::new("/proc/self/exe")
            .arg0("gpufleet-agent")
            .arg("child")
            .args(task.arguments())
            .env("LD_LIBRARY_PATH", library_path)
            .env_remove("CUDA_VISIBLE_DEVICES")
            .env_remove("GPUFLEET_TOKEN")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .map_err(cannot_start)?;
        let (sender, answer) = mpsc::channel();
        if let Some(stdout) = child.stdout.take() {
            let read = move || {
                let mut lines = BufReader::new(stdout.take(MAX_OUTPUT)).split(b'\n').map_while(Result::ok);
                let found =
                    lines.find_map(|line| Some(str::from_utf8(&line).ok()?.strip_prefix(ANSWER)?.to_owned()));
                found.map(|answer| sender.send(answer))
            };
            std::thread::Builder::new().spawn(read).map_err(cannot_start)?;
        }
        Ok(Running { task, child, answer })
    }

    pub(super) fn finish<T: DeserializeOwned>(
        &mut self,
        mut running: Running,
        deadline: Instant,
    ) -> Result<T, Failure> {
        let answer = running.answer.recv_timeout(deadline.saturating_duration_since(Instant::now()));
        let status = loop {
            match running.child.try_wait() {
                Ok(None) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(1)),
                status => break status.ok().flatten(),
            }
        };
        if status.is_none() {
            running.child.kill().ok();
            self.unreaped.push(running);
        }
        match (answer, status) {
            (Ok(answer), _) => serde_json::from_str::<Result<T, String>>(&answer)
                .map_err(|error| Failure::Crashed(error.to_string()))?
                .map_err(Failure::Refused),
            (Err(_), Some(status)) => Err(Failure::Crashed(status.to_string())),
            (Err(_), None) => Err(Failure::Hung),
        }
    }
}
