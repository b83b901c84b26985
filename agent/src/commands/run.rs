//! `gpufleet-agent run`: reports this host to a server, once or continuously.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use gpufleet_api::{Client, ClientSettings, ServerUrl};
use gpufleet_compat::{LabelKey, LabelValue, Labels, NodeId, Period};

use crate::daemon::{ContainerGuard, Reporter, WatchSettings, Watcher, keep_reporting};
use crate::probe::{ProbeArgs, Prober};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
const REQUEST_RETRIES: u32 = 2;

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct RunArgs {
    /// The server to report to
    #[arg(long, env = "GPUFLEET_SERVER", value_name = "URL")]
    server: ServerUrl,

    /// An enrolment token, if the server has tokens
    #[arg(long, env = "GPUFLEET_TOKEN", hide_env_values = true)]
    token: Option<String>,

    /// Trust only the certificate authorities in this PEM file
    #[arg(long, env = "GPUFLEET_CA_CERT", value_name = "FILE")]
    ca_cert: Option<PathBuf>,

    /// Reach the server through this proxy [default: HTTPS_PROXY or HTTP_PROXY, except for hosts in NO_PROXY]
    #[arg(long, env = "GPUFLEET_PROXY", value_name = "URL", hide_env_values = true)]
    proxy: Option<String>,

    /// Report once and exit
    #[arg(long, env = "GPUFLEET_ONCE", value_parser = clap::builder::BoolishValueParser::new())]
    once: bool,

    /// This node's name [default: the short hostname]
    #[arg(long, env = "GPUFLEET_ID")]
    id: Option<NodeId>,

    /// A label for selectors. For several, repeat the flag or separate them with commas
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

    /// The folder for the node's key, the last probe and the server's receipt for it. After a restart, the agent then
    /// sends only a heartbeat if nothing has changed
    #[arg(long, env = "GPUFLEET_STATE_DIR", value_name = "DIR")]
    state_dir: Option<PathBuf>,

    #[command(flatten)]
    probe: ProbeArgs,
}

pub(super) fn run(args: RunArgs) -> anyhow::Result<()> {
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false)
        .init();
    let mut client_settings = ClientSettings::default();
    client_settings.token = args.token;
    client_settings.ca_cert = args.ca_cert;
    client_settings.proxy = args.proxy;
    let client = Client::with_settings(args.server, &client_settings, REQUEST_TIMEOUT, REQUEST_RETRIES)?;

    let is_in_container = args.probe.in_container;
    let id = match args.id {
        Some(id) => id,
        None if is_in_container => {
            bail!("a container's hostname is not its host's; give the node's name as --id or GPUFLEET_ID")
        }
        None => short_hostname()?,
    };
    let state_dir = args.state_dir.as_deref();
    let mut reporter = Reporter::new(client, id, state_dir);

    let container = is_in_container.then(|| ContainerGuard::new(args.probe.host_root.clone()));
    let prober = Prober::new(args.probe)?;
    let watch_settings = WatchSettings {
        labels: args.label,
        with_selftest: args.selftest,
        reprobe_after: args.reprobe_after.into(),
    };
    let mut watcher = Watcher::new(prober, watch_settings, state_dir);
    if args.once {
        let report = watcher.report();
        reporter.send(&report)?;
        return Ok(());
    }
    keep_reporting(watcher, reporter, args.interval.into(), container.as_ref())
}

fn short_hostname() -> anyhow::Result<NodeId> {
    let name = nix::unistd::gethostname()?.to_string_lossy().into_owned();
    // The first part of an address, such as `10`, would be shared by many hosts.
    let is_address = name.parse::<IpAddr>().is_ok();
    let short = if is_address { &name } else { name.split('.').next().unwrap_or_default() };
    ensure!(
        short != "localhost",
        "this host is named localhost, and other hosts may have that name too; give --id"
    );
    short.parse().context("the hostname cannot be the node's id; give --id")
}
