//! The flags that say where the fleet is. Every command takes them.

use std::path::PathBuf;

use anyhow::{bail, ensure};
use clap::ArgMatches;
use clap::parser::ValueSource;
use gpufleet_api::{Client, ClientSettings, ServerUrl};
use gpufleet_compat::Period;

use crate::inventory::{InventoryArgs, InventoryFile};
use crate::source::FleetSource;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct SourceArgs {
    /// The gpufleet server
    #[arg(
        long,
        global = true,
        env = "GPUFLEET_SERVER",
        value_name = "URL",
        default_value = "http://127.0.0.1:8750"
    )]
    server: ServerUrl,

    /// A token, if the server has tokens
    #[arg(long, global = true, env = "GPUFLEET_TOKEN", hide_env_values = true)]
    pub(crate) token: Option<String>,

    /// Trust only the certificate authorities in this PEM file
    #[arg(long, global = true, env = "GPUFLEET_CA_CERT", value_name = "FILE")]
    ca_cert: Option<PathBuf>,

    /// Reach the server through this proxy [default: HTTPS_PROXY or HTTP_PROXY, unless NO_PROXY]
    #[arg(long, global = true, env = "GPUFLEET_PROXY", value_name = "URL", hide_env_values = true)]
    proxy: Option<String>,

    /// Answer from this file, in any form that import reads, with no server; - is standard input
    #[arg(long, global = true, env = "GPUFLEET_INVENTORY", value_name = "FILE")]
    inventory: Option<PathBuf>,

    /// The longest wait for each request
    #[arg(long, global = true, env = "GPUFLEET_TIMEOUT", value_name = "DURATION", default_value = "10s")]
    timeout: Period,

    /// How often to try again when the server is unreachable or busy
    #[arg(long, global = true, env = "GPUFLEET_RETRIES", value_name = "COUNT", default_value = "2",
        value_parser = clap::value_parser!(u32).range(..=20))]
    retries: u32,

    #[command(flatten, next_help_heading = "How to read the files of import and --inventory")]
    pub(crate) reading: InventoryArgs,
}

impl SourceArgs {
    /// For commands that read no file but `--inventory`.
    pub(crate) fn open(&self, matches: &ArgMatches) -> anyhow::Result<FleetSource> {
        let source = self.choose(matches)?;
        ensure!(
            matches!(source, FleetSource::File(_)) || self.reading == InventoryArgs::default(),
            "--from, --id, --gpu, --driver, --arch and --keep-label apply only to import and --inventory"
        );
        Ok(source)
    }

    /// A flag wins over a variable. Two of a kind are refused, since they may name different fleets.
    pub(crate) fn choose(&self, matches: &ArgMatches) -> anyhow::Result<FleetSource> {
        let strength = |name| matches.value_source(name).unwrap_or(ValueSource::DefaultValue);
        match &self.inventory {
            Some(_) if strength("inventory") == strength("server") => {
                bail!("give a server or an inventory, not both")
            }
            Some(path) if strength("inventory") > strength("server") => {
                Ok(FleetSource::File(InventoryFile::new(path.clone(), self.reading.clone())))
            }
            _ => Ok(FleetSource::Server(self.client()?)),
        }
    }

    fn client(&self) -> anyhow::Result<Client> {
        let mut settings = ClientSettings::default();
        settings.token = self.token.clone();
        settings.ca_cert = self.ca_cert.clone();
        settings.proxy = self.proxy.clone();
        Ok(Client::with_settings(self.server.clone(), &settings, self.timeout.into(), self.retries)?)
    }
}
