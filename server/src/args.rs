//! The command line.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use clap::Parser;
use gpufleet_compat::{LabelKey, Period};

/// Keeps a GPU fleet's inventory, and tells build pipelines which targets and PTX to build.
#[derive(Parser)]
#[command(name = "gpufleet-server", version)]
pub(crate) struct ServerArgs {
    /// The address to serve on. Without --admin-token, it must be a loopback address
    #[arg(long, env = "GPUFLEET_LISTEN", value_name = "HOST:PORT", default_value = "127.0.0.1:8750", value_parser = address)]
    pub(crate) listen: SocketAddr,

    /// The URL of a Postgres 13 or later. Without it, the server runs a private Postgres in --data-dir
    #[arg(long, env = "DATABASE_URL", value_name = "URL", hide_env_values = true)]
    pub(crate) database_url: Option<String>,

    /// Where the private Postgres keeps its data [default: /var/lib/gpufleet for root, else ~/.local/share/gpufleet]
    #[arg(long, env = "GPUFLEET_DATA_DIR", value_name = "DIR")]
    pub(crate) data_dir: Option<PathBuf>,

    /// Turn tokens on, and use this one as an admin token. Only the documentation and the health checks then need no token
    #[arg(long, env = "GPUFLEET_ADMIN_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    pub(crate) admin_token: Option<String>,

    /// Retire nodes whose agent has been silent for this long. Time in which the server was down does not count
    #[arg(long, env = "GPUFLEET_RETIRE_AFTER", value_name = "DURATION")]
    pub(crate) retire_after: Option<Period>,

    /// If more than this share of the fleet or of a pool falls silent together, --retire-after does not retire those nodes
    #[arg(long, env = "GPUFLEET_RETIRE_AT_ONCE", value_name = "PERCENT", default_value = "40", value_parser = clap::value_parser!(u8).range(..=100))]
    pub(crate) retire_at_once: u8,

    /// The label that names a node's pool, for --retire-at-once; repeat it, or put commas between labels
    #[arg(
        long,
        env = "GPUFLEET_POOL_LABEL",
        value_name = "KEY",
        default_value = "pool",
        value_delimiter = ','
    )]
    pub(crate) pool_label: Vec<LabelKey>,

    /// After a backup is restored, plans and checks have a warning for this long, so that agents have time to report
    #[arg(long, env = "GPUFLEET_RESTORE_WARNING", value_name = "DURATION", default_value = "15m")]
    pub(crate) restore_warning: Period,

    /// Serve HTTPS with this PEM certificate chain; it is read again every minute
    #[arg(long, env = "GPUFLEET_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    pub(crate) tls_cert: Option<PathBuf>,

    /// The certificate's PEM private key
    #[arg(long, env = "GPUFLEET_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    pub(crate) tls_key: Option<PathBuf>,

    /// When Postgres has been unreachable for this long, refuse text formats and checks, unless they set allow_stale
    #[arg(long, env = "GPUFLEET_MAX_STALE", value_name = "DURATION", default_value = "10m")]
    pub(crate) max_stale: Period,

    /// Keep the changes of nodes and of the plan for this long
    #[arg(long, env = "GPUFLEET_HISTORY_RETENTION", value_name = "DURATION", default_value = "90d")]
    pub(crate) history_retention: Period,

    /// The format of the log on standard error
    #[arg(long, env = "GPUFLEET_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    pub(crate) log_format: LogFormat,

    /// Log every request, with its id
    #[arg(long, env = "GPUFLEET_LOG_REQUESTS", value_parser = clap::builder::BoolishValueParser::new())]
    pub(crate) log_requests: bool,

    /// Print the OpenAPI document and exit
    #[arg(long)]
    pub(crate) print_openapi: bool,

    /// Print a shell's completion script and exit
    #[arg(long, value_name = "SHELL")]
    pub(crate) print_completions: Option<clap_complete::Shell>,

    /// Write the man page into this folder and exit
    #[arg(long, value_name = "DIR")]
    pub(crate) write_man: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let mut addresses =
        text.to_socket_addrs().map_err(|error| format!("{error}; expected such as 127.0.0.1:8750"))?;
    addresses.next().ok_or_else(|| "the name has no address".into())
}
