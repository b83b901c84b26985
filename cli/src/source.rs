//! Where the fleet is: on a server or in a file. Both answer with the same code, so both answer alike.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, bail};
use clap::ArgMatches;
use clap::parser::ValueSource;
use gpufleet_api::{Client, ServerUrl};
use gpufleet_compat::{
    Fleet, Inventory, Node, NodeFilter, NodeId, Period, Plan, PlanQuery, Timestamp, WhatIf,
};

use crate::files::read_json;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Options {
    /// The gpufleet server
    #[arg(
        long,
        global = true,
        env = "GPUFLEET_SERVER",
        value_name = "URL",
        default_value = "http://127.0.0.1:8750"
    )]
    server: ServerUrl,

    /// The server's token, if it has one
    #[arg(long, global = true, env = "GPUFLEET_TOKEN", hide_env_values = true)]
    token: Option<String>,

    /// Answer from this inventory file, with no server; - is standard input
    #[arg(long, global = true, env = "GPUFLEET_INVENTORY", value_name = "FILE")]
    inventory: Option<PathBuf>,

    /// The longest wait for each request
    #[arg(long, global = true, env = "GPUFLEET_TIMEOUT", value_name = "DURATION", default_value = "10s")]
    timeout: Period,

    /// How often to try again when the server is away or busy
    #[arg(long, global = true, env = "GPUFLEET_RETRIES", value_name = "COUNT", default_value = "2",
        value_parser = clap::value_parser!(u32).range(..=20))]
    retries: u32,
}

pub(crate) enum Source {
    Server(Client),
    File(Inventory),
}

impl Source {
    /// A flag wins over a variable. Two of a kind are refused, since they may name different fleets.
    pub(crate) fn open(options: &Options, matches: &ArgMatches) -> anyhow::Result<Self> {
        let strength = |name| matches.value_source(name).unwrap_or(ValueSource::DefaultValue);
        match &options.inventory {
            Some(_) if strength("inventory") == strength("server") => {
                bail!("give a server or an inventory, not both")
            }
            Some(path) if strength("inventory") > strength("server") => Ok(Self::File(read_json(path)?)),
            _ => {
                let (server, token) = (options.server.clone(), options.token.as_deref());
                Ok(Self::Server(Client::new(server, token, options.timeout.into(), options.retries)?))
            }
        }
    }

    /// The moment at which silence is judged: for an export, when it was made.
    pub(crate) fn now(&self) -> Timestamp {
        match self {
            Self::File(Inventory { exported_at: Some(then), .. }) => *then,
            _ => SystemTime::now().into(),
        }
    }

    pub(crate) fn plan(&self, query: &PlanQuery, change: &WhatIf) -> anyhow::Result<Plan> {
        Ok(match self {
            Self::Server(client) if *change == WhatIf::default() => client.plan(query)?,
            Self::Server(client) => client.plan_what_if(query, change)?,
            Self::File(inventory) => change.plan(Fleet::from(inventory), query, self.now())?,
        })
    }

    /// Every node that `filter` chooses, by id.
    pub(crate) fn nodes(&self, mut filter: NodeFilter) -> anyhow::Result<Vec<Node>> {
        let mut nodes = Vec::new();
        match self {
            Self::Server(client) => loop {
                filter.limit = Some(1000);
                let page = client.nodes(&filter)?;
                nodes.extend(page.items);
                // A cursor that does not advance would never end.
                if page.next <= filter.cursor {
                    break;
                }
                filter.cursor = page.next;
            },
            Self::File(inventory) => {
                let fleet = Fleet::from(inventory);
                let chosen: HashSet<_> = fleet.select(&filter, self.now()).collect();
                nodes.extend(inventory.nodes.iter().filter(|node| chosen.contains(&node.id)).cloned());
                nodes.sort_by(|a, b| a.id.cmp(&b.id));
            }
        }
        Ok(nodes)
    }

    pub(crate) fn node(&self, id: &NodeId) -> anyhow::Result<Node> {
        match self {
            Self::Server(client) => Ok(client.node(id)?),
            Self::File(inventory) => {
                let node = inventory.nodes.iter().find(|node| node.id == *id);
                node.cloned().with_context(|| format!("the inventory has no node {id}"))
            }
        }
    }

    /// For commands that change the fleet.
    pub(crate) fn client(&self) -> anyhow::Result<&Client> {
        match self {
            Self::Server(client) => Ok(client),
            Self::File(_) => {
                bail!("this command needs a server; an inventory file is only read, so edit it instead")
            }
        }
    }
}
