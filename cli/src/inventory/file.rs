//! The file of `--inventory`.

use std::mem::ManuallyDrop;
use std::path::PathBuf;

use anyhow::Context;
use gpufleet_compat::{Fleet, Inventory, Timestamp, from_json};

use super::{InventoryArgs, InventoryInput, InventoryJoiner};
use crate::clock::as_of;
use crate::files;

pub(crate) struct InventoryFile {
    path: PathBuf,
    options: InventoryArgs,
}

/// An inventory, read without keeping its reports.
#[derive(serde::Deserialize)]
#[serde(expecting = "an inventory: an object with `nodes`")]
struct FleetFile {
    exported_at: Option<Timestamp>,
    nodes: Fleet,
}

impl InventoryFile {
    pub(crate) fn new(path: PathBuf, options: InventoryArgs) -> Self {
        Self { path, options }
    }

    /// The fleet, and the moment to judge its silence at. Freeing the nodes one by one would take a fifth of the run,
    /// just before it ends.
    pub(crate) fn fleet(&self) -> anyhow::Result<(ManuallyDrop<Fleet>, Timestamp)> {
        let input = self.open()?;
        if self.options == InventoryArgs::default() && input.is_own_inventory(&self.options) {
            let FleetFile { exported_at, nodes } =
                from_json(&input.bytes).with_context(|| files::name(&self.path))?;
            let now = as_of(exported_at);
            let is_settled =
                || nodes.summary(None, now).capabilities.iter().all(|gpus| gpus.capability.is_some());
            if exported_at.is_some() || is_settled() {
                return Ok((ManuallyDrop::new(nodes), now));
            }
        }
        let inventory = ManuallyDrop::new(self.read(input)?);
        Ok((ManuallyDrop::new(Fleet::from(&*inventory)), as_of(inventory.exported_at)))
    }

    /// Whole reports.
    pub(crate) fn inventory(&self) -> anyhow::Result<Inventory> {
        self.read(self.open()?)
    }

    fn open(&self) -> anyhow::Result<InventoryInput<'_>> {
        // Nothing is stored, so any name will do for the node of `nvidia-smi ... | gpufleet targets --inventory -`.
        Ok(InventoryInput { fallback_id: "unnamed".parse().ok(), ..InventoryInput::open(&self.path)? })
    }

    fn read(&self, input: InventoryInput<'_>) -> anyhow::Result<Inventory> {
        // What gpufleet's own files leave unknown, each answer says already.
        let is_quiet = self.options == InventoryArgs::default() && input.is_own_inventory(&self.options);
        let mut joined = InventoryJoiner::new(&self.options);
        joined.add(input)?;
        let read = joined.finish()?;
        if !is_quiet {
            read.warn();
        }
        Ok(read.inventory)
    }
}
