//! The command line.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use clap::Parser;
use gpufleet_compat::Period;

/// Keeps a GPU fleet's inventory, and tells build pipelines which targets and PTX to build.
#[derive(Parser)]
#[command(name = "gpufleet-server", version)]
pub(crate) struct Options {
    /// The address to serve on; only loopback without --admin-token
    #[arg(long, env = "GPUFLEET_LISTEN", value_name = "HOST:PORT", default_value = "127.0.0.1:8750", value_parser = address)]
    pub(crate) listen: SocketAddr,

    /// A Postgres 13 or later; without it the server runs a private one in --data-dir
    #[arg(long, env = "DATABASE_URL", value_name = "URL", hide_env_values = true)]
    pub(crate) database_url: Option<String>,

    /// Where the private Postgres keeps its data [default: /var/lib/gpufleet for root, else ~/.local/share/gpufleet]
    #[arg(long, env = "GPUFLEET_DATA_DIR", value_name = "DIR")]
    pub(crate) data_dir: Option<PathBuf>,

    /// Require this bearer token on every route but the documentation and health checks
    #[arg(long, env = "GPUFLEET_ADMIN_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    pub(crate) admin_token: Option<String>,

    /// Retire nodes whose agent has been silent for this long, not counting time that the server was down
    #[arg(long, env = "GPUFLEET_RETIRE_AFTER", value_name = "DURATION")]
    pub(crate) retire_after: Option<Period>,

    /// Print the OpenAPI document and exit
    #[arg(long)]
    pub(crate) print_openapi: bool,
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let mut addresses =
        text.to_socket_addrs().map_err(|error| format!("{error}; expected such as 127.0.0.1:8750"))?;
    addresses.next().ok_or_else(|| "the name has no address".into())
}
