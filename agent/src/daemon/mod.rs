//! What `gpufleet-agent run` does: it watches the host, and keeps the server up to date with it.

mod reporter;
mod schedule;
mod state;
mod watch;

pub(crate) use self::reporter::Reporter;
pub(crate) use self::schedule::{ContainerGuard, keep_reporting};
pub(crate) use self::watch::{WatchSettings, Watcher};
