//! When to report: once each interval, and again after a failure that may pass.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, BlockingRetryable, ExponentialBuilder};
use gpufleet_api::ClientError;
use gpufleet_compat::Report;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::reporter::Reporter;
use super::watch::Watcher;
use crate::survey::ModuleStamp;

/// Tells an agent in a container when to exit, so that its restart policy takes over.
pub(crate) struct ContainerGuard {
    host_root: PathBuf,
    module_at_start: ModuleStamp,
}

impl ContainerGuard {
    pub(crate) fn new(host_root: PathBuf) -> Self {
        Self { module_at_start: ModuleStamp::read(&host_root), host_root }
    }

    /// A container is given the driver's files and devices only when it starts.
    fn driver_has_changed(&self) -> bool {
        ModuleStamp::read(&self.host_root) != self.module_at_start
    }
}

/// Returns only in a container.
pub(crate) fn keep_reporting(
    mut watcher: Watcher,
    mut reporter: Reporter,
    interval: Duration,
    container: Option<&ContainerGuard>,
) -> anyhow::Result<()> {
    exit_on_signals()?;
    loop {
        if container.is_some_and(ContainerGuard::driver_has_changed) {
            tracing::info!(
                "the host's driver has changed; exiting, so that a new container gets the new driver"
            );
            return Ok(());
        }
        let report = watcher.report();
        // Jitter keeps hosts that booted together from reporting together.
        let jitter = 0.9 + 0.2 * fastrand::f64();
        let next_probe = Instant::now() + interval.mul_f64(jitter);
        match send_until(&mut reporter, &report, next_probe) {
            Ok(()) => {}
            // A pod that kept running would count as ready, while its node is in no plan.
            Err(error) if container.is_some() && is_access_denied(&error) => return Err(error.into()),
            Err(error) => tracing::warn!("{error}"),
        }
        std::thread::sleep(next_probe.saturating_duration_since(Instant::now()));
    }
}

/// Nothing is held that needs closing: a report is stored whole or not at all, and probes die with the agent.
fn exit_on_signals() -> std::io::Result<()> {
    let always = Arc::new(AtomicBool::new(true));
    for signal in [SIGTERM, SIGINT] {
        signal_hook::flag::register_conditional_shutdown(signal, 0, Arc::clone(&always))?;
    }
    Ok(())
}

fn send_until(reporter: &mut Reporter, report: &Report, deadline: Instant) -> Result<(), ClientError> {
    let send = || reporter.send(report);
    send.retry(pauses_until(deadline))
        .when(ClientError::is_transient)
        .notify(|error, _pause| tracing::warn!("{error}"))
        .call()
}

/// 1 to 2 seconds, then 2 to 4, and so on, while the pause ends before `deadline`.
fn pauses_until(deadline: Instant) -> impl Iterator<Item = Duration> {
    let pauses = ExponentialBuilder::new()
        .with_min_delay(Duration::from_secs(1))
        .with_jitter()
        .without_max_delay()
        .without_max_times();
    pauses.build().take_while(move |pause| *pause < deadline.saturating_duration_since(Instant::now()))
}

fn is_access_denied(error: &ClientError) -> bool {
    matches!(error, ClientError::Refused(problem) if matches!(problem.status, 401 | 403))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_and_stop_before_the_next_probe() {
        let next_probe = Instant::now() + Duration::from_secs(256);
        let pauses: Vec<_> = pauses_until(next_probe).collect();
        // The pause of 128 to 256 seconds may fit or not.
        assert!(matches!(pauses.len(), 7 | 8), "{pauses:?}");
        for (index, pause) in pauses.iter().enumerate() {
            let shortest = Duration::from_secs(1 << index);
            assert!((shortest..=shortest * 2).contains(pause), "{pauses:?}");
        }
        assert_eq!(pauses_until(Instant::now()).next(), None);
    }
}
