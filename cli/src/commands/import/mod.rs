//! `gpufleet import`. Every file is read before anything is sent, so a bad one stores nothing.

mod upload;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use gpufleet_api::{Client, ClientError, Imported, Prune};
use gpufleet_compat::internal::counted;
use gpufleet_compat::{LabelKey, LabelValue, Labels, Node, NodeId, Text};
use itertools::Itertools;
use serde_json::json;

use crate::inventory::{Form, InventoryArgs, InventoryInput, InventoryJoiner, JoinedInventory};
use crate::source::FleetSource;
use crate::wording::with_overriding_flag;
use crate::{files, messages, output};

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct ImportArgs {
    /// The files; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Give every node this label
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = Labels::parse_pair)]
    labels: Vec<(LabelKey, LabelValue)>,
    /// Print the inventory as JSON, and ask no server
    #[arg(long)]
    dry_run: bool,
    /// A name for the source of these nodes, such as their cluster's name, for --prune [default: the file's form]
    #[arg(long, value_name = "NAME", value_parser = parse_source_name)]
    source: Option<Text>,
    /// Retire the nodes that were imported from the same source, and that it no longer lists
    #[arg(long)]
    prune: bool,
    /// Prune even if the input is empty or the plan changes
    #[arg(long, requires = "prune")]
    force: bool,
    /// Print what was done as JSON
    #[arg(long)]
    json: bool,
}

/// An unset shell variable must not make one source of several clusters.
fn parse_source_name(text: &str) -> anyhow::Result<Text> {
    ensure!(!text.trim().is_empty(), "the name is empty");
    Ok(text.parse()?)
}

impl ImportArgs {
    fn source_of(&self, form: Form) -> Text {
        self.source.clone().unwrap_or_else(|| Text::lossy(&form.source().to_string()))
    }

    /// Returns the nodes of all files, and the sources that the files stand for.
    fn read_files(&self, reading: &InventoryArgs) -> anyhow::Result<(JoinedInventory, BTreeSet<Text>)> {
        ensure!(self.files.len() == 1 || reading.node_id.is_none(), "--id names one node, so give one file");
        let mut joiner = InventoryJoiner::new(reading);
        if let Some(source) = &self.source {
            joiner.make_up_ids_with(source.as_str());
        }
        let mut sources = BTreeSet::new();
        for path in &self.files {
            let source = self.read_file(path, reading, &mut joiner)?;
            sources.insert(source);
        }
        let mut joined = joiner.finish()?;
        for node in &mut joined.inventory.nodes {
            node.report.labels.extend(self.labels.iter().cloned());
        }
        joined.check_labels()?;
        Ok((joined, sources))
    }

    /// Returns the source that the file stands for.
    fn read_file(
        &self,
        path: &Path,
        reading: &InventoryArgs,
        joiner: &mut InventoryJoiner<'_>,
    ) -> anyhow::Result<Text> {
        let name = files::name(path);
        let input = InventoryInput::open(path)?;
        if self.prune && input.is_blank() {
            self.accept_no_nodes(&name)?;
            // A blank file has no form to take the source's name from.
            let source = self.source.clone().or(reading.from.map(|form| self.source_of(form)));
            return source.with_context(|| format!("{name} is empty; name what to prune with --source"));
        }
        let (form, node_count) = joiner.add(input)?;
        if node_count == 0 {
            self.accept_no_nodes(&name)?;
        }
        Ok(self.source_of(form))
    }

    fn accept_no_nodes(&self, file_name: &str) -> anyhow::Result<()> {
        ensure!(self.force || !self.prune, "{file_name} lists no node; to prune anyway, add --force");
        messages::warning(format!("{file_name} lists no node"));
        Ok(())
    }

    fn prune_request(&self, nodes: &[Node], sources: BTreeSet<Text>) -> Prune {
        let mut prune = Prune::default();
        prune.keep = nodes.iter().map(|node| node.id.clone()).collect();
        prune.sources = sources.into_iter().collect();
        prune.force = self.force;
        prune
    }
}

/// A dry run does not call `open_fleet`, so it needs no settings for a server.
pub(super) fn run(
    args: &ImportArgs,
    reading: &InventoryArgs,
    open_fleet: impl FnOnce() -> anyhow::Result<FleetSource>,
) -> anyhow::Result<()> {
    let (joined, sources) = args.read_files(reading)?;
    joined.warn();
    if args.dry_run {
        if args.prune {
            output::note("--dry-run asks no server, so it cannot tell what --prune would retire");
        }
        return output::print_inventory(&joined.inventory);
    }

    let fleet = open_fleet()?;
    let client = fleet.client()?;
    let nodes = joined.inventory.nodes;
    let prune = args.prune.then(|| args.prune_request(&nodes, sources));
    let source_of_each_node = joined.forms.iter().map(|form| args.source_of(*form));
    let imported = upload::send(client, nodes, source_of_each_node)?;
    if !args.json {
        output::print(&summary(&imported))?;
    }
    let retired = match &prune {
        Some(prune) => retire_unlisted(client, prune)?,
        None => Vec::new(),
    };
    if args.json {
        let done = json!({"stored": imported.stored, "kept_live": imported.kept_live, "retired": retired});
        output::print_json(&done)
    } else {
        output::print(&retired.iter().map(|id| format!("retired {id}\n")).join(""))
    }
}

fn summary(imported: &Imported) -> String {
    let nodes = counted(imported.stored + imported.kept_live, "node");
    match imported.kept_live {
        0 => format!("imported {nodes}\n"),
        kept => format!("imported {nodes}; {kept} kept their agent's report, and took only the labels\n"),
    }
}

fn retire_unlisted(client: &Client, prune: &Prune) -> anyhow::Result<Vec<NodeId>> {
    match client.prune(prune) {
        Ok(pruned) => Ok(pruned.retired),
        Err(error @ ClientError::Refused(_)) => {
            Err(with_overriding_flag(error).context("the nodes are stored, and none is retired"))
        }
        Err(error) => Err(error).context("the nodes are stored, but the prune did not finish"),
    }
}
