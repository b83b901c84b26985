//! What a reader makes of one file.

use std::collections::HashMap;

use anyhow::ensure;
use gpufleet_compat::{Inventory, Node, NodeId, Report, Timestamp};

use super::warnings::InventoryWarnings;

const MAX_NODES: usize = 2_000_000;

/// Nodes, in the order of their first mention.
#[derive(Default)]
pub(crate) struct NodeList {
    pub(super) nodes: Vec<Node>,
    /// Each node's index in `nodes`. Empty for an inventory, which comes whole.
    indices: HashMap<NodeId, usize>,
    pub(super) exported_at: Option<Timestamp>,
    pub(super) warnings: InventoryWarnings,
}

impl NodeList {
    pub(super) fn of_inventory(inventory: Inventory) -> Self {
        Self { nodes: inventory.nodes, exported_at: inventory.exported_at, ..Self::default() }
    }

    /// The node's report, which is empty at its first mention.
    pub(super) fn report(&mut self, id: NodeId) -> anyhow::Result<&mut Report> {
        let next_index = self.nodes.len();
        let index = *self.indices.entry(id.clone()).or_insert(next_index);
        if index == next_index {
            ensure!(index < MAX_NODES, "it is over the limit of {MAX_NODES} nodes");
            self.nodes.push(Node::new(id, Report::default()));
        }
        Ok(&mut self.nodes[index].report)
    }

    pub(super) fn add(&mut self, id: NodeId, report: Report) -> anyhow::Result<()> {
        ensure!(!self.indices.contains_key(&id), "{id} is listed twice; list each node once");
        *self.report(id)? = report;
        Ok(())
    }
}
