//! Keeps Postgres running for as long as the server does, and no longer.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::parent_death;

/// Only names the socket.
pub(super) const PORT: u16 = 5432;
/// A predecessor that is still shutting down makes the first starts fail; a real fault makes all fail.
const MAX_FAILED_STARTS: u32 = 50;
/// Postgres' "fast" shutdown: it rolls back what is open and writes a checkpoint.
const SHUT_DOWN: Signal = Signal::SIGINT;
const CHECK_INTERVAL: Duration = Duration::from_millis(200);

pub(super) struct Supervisor {
    /// How often Postgres has ended, or failed to start, unasked.
    exits: Arc<AtomicU32>,
    running: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Supervisor {
    pub(super) fn start(mut command: Command, cluster: PathBuf) -> std::io::Result<Self> {
        // In a group of its own, Ctrl-C reaches the server first, which can then finish its requests.
        command.process_group(0);
        parent_death::signal_when_spawner_ends(&mut command, SHUT_DOWN);
        let exits = Arc::new(AtomicU32::new(0));
        let (stop, stopped) = mpsc::channel();
        let counter = Arc::clone(&exits);
        // The parent-death signal follows the spawning thread, so that must not be one of a pool.
        let thread =
            std::thread::Builder::new().spawn(move || supervise(command, &cluster, &stopped, &counter))?;
        Ok(Self { exits, running: Some((stop, thread)) })
    }

    pub(super) fn keeps_failing(&self) -> bool {
        keeps_failing(&self.exits)
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            thread.join().ok();
        }
    }
}

fn keeps_failing(exits: &AtomicU32) -> bool {
    exits.load(Ordering::Relaxed) > MAX_FAILED_STARTS
}

fn supervise(mut command: Command, cluster: &Path, stopped: &Receiver<()>, exits: &AtomicU32) {
    let mut child: Option<Child> = None;
    loop {
        if child.is_none() {
            remove_dead_locks(cluster);
            child = command.spawn().inspect_err(|error| tracing::warn!("cannot run Postgres: {error}")).ok();
        }
        // One that keeps failing must not fill its log.
        let slowdown = if keeps_failing(exits) { 25 } else { 1 };
        if stopped.recv_timeout(CHECK_INTERVAL * slowdown) != Err(RecvTimeoutError::Timeout) {
            break;
        }
        let is_running = child.as_mut().is_some_and(|child| matches!(child.try_wait(), Ok(None)));
        if !is_running {
            exits.fetch_add(1, Ordering::Relaxed);
            child = None;
        }
    }
    if let Some(mut child) = child {
        kill(Pid::from_raw(child.id().cast_signed()), SHUT_DOWN).ok();
        child.wait().ok();
    }
}

/// Postgres takes a lock file for live while its process id exists. In a container that reaps no orphans, the
/// zombie of a killed Postgres exists for ever.
fn remove_dead_locks(cluster: &Path) {
    for name in ["postmaster.pid".to_owned(), format!(".s.PGSQL.{PORT}.lock")] {
        let lock = cluster.join(name);
        if lock_owner(&lock).is_some_and(is_zombie) {
            std::fs::remove_file(lock).ok();
        }
    }
}

fn lock_owner(lock: &Path) -> Option<u32> {
    let text = std::fs::read_to_string(lock).ok()?;
    text.lines().next()?.parse().ok()
}

fn is_zombie(pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|status| status.contains("\nState:\tZ"))
}
