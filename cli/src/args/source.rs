//! The flags that say where the fleet is. Every command takes them.

use std::path::PathBuf;

use anyhow::ensure;
use clap::ArgMatches;
use clap::parser::ValueSource;
use gpufleet_api::{Client, ClientSettings, ServerUrl};
use gpufleet_compat::Period;

use crate::inventory::{InventoryArgs, InventoryFiles};
use crate::registry::RegistrySettings;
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

    /// Trust only the certificate authorities in this PEM file. For a registry, trust them in addition to the system's
    #[arg(long, global = true, env = "GPUFLEET_CA_CERT", value_name = "FILE")]
    ca_cert: Option<PathBuf>,

    /// Reach the server and registries through this proxy [default: HTTPS_PROXY or HTTP_PROXY, except for hosts in NO_PROXY]
    #[arg(long, global = true, env = "GPUFLEET_PROXY", value_name = "URL", hide_env_values = true)]
    proxy: Option<String>,

    /// Answer from this file, in any form that import reads, with no server; - is standard input. May be repeated
    #[arg(long, global = true, env = "GPUFLEET_INVENTORY", value_name = "FILE")]
    inventory: Vec<PathBuf>,

    /// The longest wait for each request
    #[arg(long, global = true, env = "GPUFLEET_TIMEOUT", value_name = "DURATION", default_value = "10s")]
    timeout: Period,

    /// How often to try again when the server is unreachable or busy
    #[arg(long, global = true, env = "GPUFLEET_RETRIES", value_name = "COUNT", default_value = "2",
        value_parser = clap::value_parser!(u32).range(..=20))]
    retries: u32,

    #[command(flatten, next_help_heading = "How to read the files of import, --inventory and --add")]
    pub(crate) reading: InventoryArgs,
}

impl SourceArgs {
    /// For commands that read no file but `--inventory`.
    pub(crate) fn open(&self, matches: &ArgMatches) -> anyhow::Result<FleetSource> {
        let source = self.choose(matches)?;
        ensure!(
            matches!(source, FleetSource::File(_)) || !self.reading.has_flags() || self.reading.is_shared,
            "--from, --id, --gpu, --driver, --arch and --keep-label apply only to import and --inventory, and to --add"
        );
        Ok(source)
    }

    /// A flag wins over a variable. Two of a kind are refused, since they may name different fleets.
    pub(crate) fn choose(&self, matches: &ArgMatches) -> anyhow::Result<FleetSource> {
        let strength = |name| matches.value_source(name).unwrap_or(ValueSource::DefaultValue);
        if self.inventory.is_empty() || strength("inventory") < strength("server") {
            return Ok(FleetSource::Server(self.client()?));
        }
        ensure!(strength("inventory") > strength("server"), "give a server or an inventory, not both");
        ensure!(
            strength("inventory") < ValueSource::CommandLine
                || self.inventory.len() >= inventory_flag_count(),
            "give every --inventory on the same side of the command's name"
        );
        Ok(FleetSource::File(InventoryFiles::new(self.inventory.clone(), self.reading.clone())))
    }

    pub(crate) fn registry_settings(&self) -> RegistrySettings {
        RegistrySettings {
            ca_cert: self.ca_cert.clone(),
            proxy: self.proxy.clone(),
            allows_plain_http: false,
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

/// Of a flag that stands before and after a command's name, clap keeps only the later values.
fn inventory_flag_count() -> usize {
    let is_flag = |arg: &str| arg == "--inventory" || arg.starts_with("--inventory=");
    std::env::args_os().take_while(|arg| arg != "--").filter(|arg| arg.to_str().is_some_and(is_flag)).count()
}
