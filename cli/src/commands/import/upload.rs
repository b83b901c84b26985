//! Sends nodes to the server in batches, each of which it stores whole or not at all.

use std::iter::Peekable;

use anyhow::Context;
use gpufleet_api::{Client, Imported};
use gpufleet_compat::{Inventory, Node, Text};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Agents wait while a batch is stored, and it must arrive within `--timeout`.
const MAX_NODES: usize = 2000;
const MAX_BYTES: usize = 4 << 20;

/// `sources` has the source of each node.
pub(super) fn send(
    client: &Client,
    nodes: Vec<Node>,
    sources: impl Iterator<Item = Text>,
) -> anyhow::Result<Imported> {
    let total = nodes.len() as u64;
    let progress = progress_bar(total)?;
    let mut imported = Imported::default();
    let mut remaining = nodes.into_iter().zip(sources).peekable();
    while let Some((_, source)) = remaining.peek() {
        let source = source.clone();
        let batch = take_batch(&mut remaining, &source)?;
        let stored = client.import(&batch, Some(&source)).with_context(|| {
            format!("stopped after {} of {total} nodes; it is safe to import again", progress.position())
        })?;
        imported.stored += stored.stored;
        imported.kept_live += stored.kept_live;
        progress.inc(batch.nodes.len() as u64);
    }
    Ok(imported)
}

/// Takes the next nodes, until the batch is full or a node has another source.
fn take_batch(
    remaining: &mut Peekable<impl Iterator<Item = (Node, Text)>>,
    source: &Text,
) -> anyhow::Result<Inventory> {
    let mut batch = Inventory::default();
    let mut bytes = 0;
    while batch.nodes.len() < MAX_NODES && bytes < MAX_BYTES {
        let Some((node, _)) = remaining.next_if(|(_, next)| next == source) else { break };
        bytes += serde_json::to_vec(&node)?.len();
        batch.nodes.push(node);
    }
    Ok(batch)
}

/// It draws only on a terminal.
fn progress_bar(total: u64) -> anyhow::Result<ProgressBar> {
    let style = ProgressStyle::with_template("importing {wide_bar} {human_pos}/{human_len} nodes")?;
    let progress = ProgressBar::new(total).with_style(style).with_finish(ProgressFinish::AndClear);
    progress.tick();
    Ok(progress)
}
