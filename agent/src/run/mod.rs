//! `gpufleet-agent run`: watches the host, and keeps the server up with it.

mod reporter;
mod state;
mod watch;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use gpufleet_api::{Client, ClientError, ClientSettings, ServerUrl};
use gpufleet_compat::{LabelKey, LabelValue, Labels, NodeId, Period};
use signal_hook::consts::{SIGINT, SIGTERM};

use self::reporter::Reporter;
use self::state::StateFile;
use self::watch::Watcher;
use crate::probe::{self, Prober};
use crate::survey::module_mark;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Options {
    /// The server to report to
    #[arg(long, env = "GPUFLEET_SERVER", value_name = "URL")]
    server: ServerUrl,

    /// An enrolment token, if the server has tokens
    #[arg(long, env = "GPUFLEET_TOKEN", hide_env_values = true)]
    token: Option<String>,

    /// Trust only the certificate authorities in this PEM file
    #[arg(long, env = "GPUFLEET_CA_CERT", value_name = "FILE")]
    ca_cert: Option<PathBuf>,

    /// Reach the server through this proxy [default: HTTPS_PROXY or HTTP_PROXY, unless NO_PROXY]
    #[arg(long, env = "GPUFLEET_PROXY", value_name = "URL", hide_env_values = true)]
    proxy: Option<String>,

    /// Report once and exit
    #[arg(long, env = "GPUFLEET_ONCE", value_parser = clap::builder::BoolishValueParser::new())]
    once: bool,

    /// This node's name [default: the short hostname]
    #[arg(long, env = "GPUFLEET_ID")]
    id: Option<NodeId>,

    /// A label for selectors; repeat it, or put commas between labels
    #[arg(long, env = "GPUFLEET_LABEL", value_name = "KEY=VALUE", value_delimiter = ',', value_parser = Labels::parse_pair)]
    label: Vec<(LabelKey, LabelValue)>,

    /// The time between reports or heartbeats
    #[arg(long, env = "GPUFLEET_INTERVAL", value_name = "DURATION", default_value = "60s")]
    interval: Period,

    /// Probe again after this long, even if no driver, device or library file has changed
    #[arg(long, env = "GPUFLEET_REPROBE_AFTER", value_name = "DURATION", default_value = "1h")]
    reprobe_after: Period,

    /// Also run the self-test, which takes GPU memory, and repeat it when the host changes
    #[arg(long, env = "GPUFLEET_SELFTEST", value_parser = clap::builder::BoolishValueParser::new())]
    selftest: bool,

    /// Keep the node's key here, and the last probe and its receipt, so that a restart with nothing new sends only a
    /// heartbeat
    #[arg(long, env = "GPUFLEET_STATE_DIR", value_name = "DIR")]
    state_dir: Option<PathBuf>,

    #[command(flatten)]
    probe: probe::Options,
}

pub(crate) fn run(options: Options) -> anyhow::Result<()> {
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false)
        .init();
    let state_file = |name| StateFile::new(options.state_dir.as_deref(), name);
    let mut settings = ClientSettings::default();
    (settings.token, settings.ca_cert, settings.proxy) = (options.token, options.ca_cert, options.proxy);
    let client = Client::with_settings(options.server, &settings, Duration::from_secs(15), 2)?;
    let (is_in_container, host_root) = (options.probe.in_container, options.probe.host_root.clone());
    ensure!(
        options.id.is_some() || !is_in_container,
        "a container's hostname is not its host's; give the node's name as --id or GPUFLEET_ID"
    );
    let id = options.id.map_or_else(short_hostname, Ok)?;
    let mut reporter = Reporter::new(client, id, state_file("key.json"), state_file("receipt.json"));
    let prober = Prober::new(options.probe)?;
    let first_module = is_in_container.then(|| module_mark(&host_root));
    let mut watcher =
        Watcher::new(prober, options.selftest, options.reprobe_after.into(), state_file("probe.json"));
    let mut probe = || {
        let mut report = watcher.report();
        report.labels.extend(options.label.iter().cloned());
        report
    };
    if options.once {
        return Ok(reporter.send(&probe())?);
    }

    // Nothing is held that needs closing: a report is stored whole or not at all, and probes die with the agent.
    for signal in [SIGTERM, SIGINT] {
        signal_hook::flag::register_conditional_shutdown(signal, 0, Arc::new(AtomicBool::new(true)))?;
    }
    loop {
        // A container is given the driver's files and devices only when it starts.
        if first_module.as_ref().is_some_and(|first| *first != module_mark(&host_root)) {
            tracing::info!("the host's driver has changed; exiting, so that a new container is given it");
            return Ok(());
        }
        let report = probe();
        // Jitter keeps hosts that booted together from reporting together.
        let next_probe =
            Instant::now() + Duration::from(options.interval).mul_f64(0.9 + 0.2 * fastrand::f64());
        let time_left = || next_probe.saturating_duration_since(Instant::now());
        let mut pause = Duration::from_secs(2);
        while let Err(error) = reporter.send(&report) {
            // A pod that kept running would count as ready, while its node is in no plan.
            if is_in_container
                && matches!(&error, ClientError::Refused(why) if matches!(why.status, 401 | 403))
            {
                return Err(error.into());
            }
            tracing::warn!("{error}");
            if !error.is_transient() || pause >= time_left() {
                break;
            }
            std::thread::sleep(pause.mul_f64(0.5 + 0.5 * fastrand::f64()));
            pause *= 2;
        }
        std::thread::sleep(time_left());
    }
}

fn short_hostname() -> anyhow::Result<NodeId> {
    let name = nix::unistd::gethostname()?.to_string_lossy().into_owned();
    // The first part of an address, such as `10`, would be shared by many hosts.
    let short = if name.parse::<std::net::IpAddr>().is_ok() {
        &name
    } else {
        name.split('.').next().unwrap_or_default()
    };
    ensure!(short != "localhost", "this host is named localhost, as others may be; give --id");
    short.parse().context("the hostname cannot be the node's id; give --id")
}
