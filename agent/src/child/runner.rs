//! The parent's side: starts a child, waits for its answer until a deadline, and ends it.

use std::fmt::{self, Display};
use std::io::{BufRead, BufReader, PipeReader, Read};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde::de::DeserializeOwned;

use super::task::{ANSWER_MARK, ChildTask};
use crate::survey::HostFile;

const MAX_OUTPUT: u64 = 16 << 20;
/// These would hide GPUs from a probe.
const DEVICE_FILTERS: [&str; 4] =
    ["CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"];

#[derive(Clone)]
pub(crate) enum ChildFailure {
    /// The library said no.
    Refused(String),
    /// Root does not run what another user can write.
    Untrusted,
    /// The child did not start, or ended without an answer.
    Crashed(String),
    Hung,
}

impl Display for ChildFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(cause) => f.write_str(cause),
            Self::Untrusted => f.write_str(
                "another user can write to it or to a library beside it, so the agent does not run it as root; run the agent as an \
                 ordinary user",
            ),
            Self::Crashed(cause) => write!(f, "the probe crashed ({cause})"),
            Self::Hung => f.write_str("the probe did not answer in time"),
        }
    }
}

/// The path to give a child, unless the agent may not run the file.
pub(crate) fn trusted_path(file: &HostFile) -> Result<PathBuf, ChildFailure> {
    if file.is_trusted { Ok(file.path.clone()) } else { Err(ChildFailure::Untrusted) }
}

/// Starts children, and keeps those that would not die.
#[derive(Default)]
pub(crate) struct ChildRunner {
    unreaped: Mutex<Vec<(ChildTask, Child)>>,
}

impl ChildRunner {
    /// Performs `task` in a child whose `LD_LIBRARY_PATH` is `library_path`.
    pub(crate) fn ask<T: DeserializeOwned>(
        &self,
        task: ChildTask,
        library_path: &[PathBuf],
        deadline: Instant,
    ) -> Result<T, ChildFailure> {
        // A wedged driver leaves its caller unkillable, and another would only join it.
        if Instant::now() >= deadline || self.is_stuck(&task) {
            return Err(ChildFailure::Hung);
        }
        let (mut child, answers) = start(&task, library_path)
            .map_err(|error| ChildFailure::Crashed(format!("cannot start: {error}")))?;
        let time_left = deadline.saturating_duration_since(Instant::now());
        if let Ok(answer) = answers.recv_timeout(time_left) {
            // Its libraries' exit handlers are slow, and can hang.
            self.kill(task, child);
            return parse_answer(&answer);
        }
        if let Some(status) = wait(&mut child, deadline) {
            return Err(ChildFailure::Crashed(status.to_string()));
        }
        self.kill(task, child);
        Err(ChildFailure::Hung)
    }

    fn kill(&self, task: ChildTask, mut child: Child) {
        let group = Pid::from_raw(child.id().cast_signed());
        killpg(group, Signal::SIGKILL).ok();
        let status = wait(&mut child, Instant::now() + Duration::from_secs(1));
        if status.is_none() {
            self.reap().push((task, child));
        }
    }

    /// Whether an earlier child for the same task has still not died.
    fn is_stuck(&self, task: &ChildTask) -> bool {
        self.reap().iter().any(|(earlier, _)| earlier == task)
    }

    /// Forgets the children that have died since, and returns the rest.
    fn reap(&self) -> MutexGuard<'_, Vec<(ChildTask, Child)>> {
        let mut unreaped = self.unreaped.lock().unwrap_or_else(PoisonError::into_inner);
        unreaped.retain_mut(|(_, child)| matches!(child.try_wait(), Ok(None)));
        unreaped
    }
}

fn start(task: &ChildTask, library_path: &[PathBuf]) -> anyhow::Result<(Child, Receiver<String>)> {
    let mut command = task.command()?;
    command.process_group(0);
    // A folder with a colon in its name cannot be on the path; the library's own run path still holds.
    let joinable = library_path.iter().filter(|dir| std::env::join_paths([dir]).is_ok());
    command.env("LD_LIBRARY_PATH", std::env::join_paths(joinable)?);
    command.env("CUDA_CACHE_DISABLE", "1");
    command.env_remove("GPUFLEET_TOKEN");
    for name in DEVICE_FILTERS {
        command.env_remove(name);
    }
    let (reader, writer) = std::io::pipe()?;
    command.stdin(Stdio::null()).stdout(writer).stderr(Stdio::null());
    let (sender, answers) = mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        if let Some(answer) = read_answer(&reader) {
            sender.send(answer).ok();
        }
    })?;
    let child = command.spawn()?;
    Ok((child, answers))
}

fn read_answer(output: &PipeReader) -> Option<String> {
    let lines = BufReader::new(output.take(MAX_OUTPUT)).split(b'\n').map_while(Result::ok);
    let mut text_lines = lines.filter_map(|line| String::from_utf8(line).ok());
    text_lines.find_map(|line| line.strip_prefix(ANSWER_MARK).map(str::to_owned))
}

fn parse_answer<T: DeserializeOwned>(json: &str) -> Result<T, ChildFailure> {
    let answer: Result<T, String> =
        serde_json::from_str(json).map_err(|error| ChildFailure::Crashed(error.to_string()))?;
    answer.map_err(ChildFailure::Refused)
}

/// `None` if the child has not ended by `deadline`.
fn wait(child: &mut Child, deadline: Instant) -> Option<ExitStatus> {
    loop {
        let status = child.try_wait().ok()?;
        if status.is_some() || Instant::now() >= deadline {
            return status;
        }
        std::thread::sleep(Duration::from_micros(500));
    }
}
