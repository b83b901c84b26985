//! The file of `--inventory`.

use std::mem::ManuallyDrop;
use std::path::PathBuf;

use anyhow::Context;
use gpufleet_compat::{Fleet, Inventory, Timestamp, from_json};

use super::args::InventoryArgs;
use super::input::InventoryInput;
use super::join::InventoryJoiner;
use crate::{clock, files};

pub(crate) struct InventoryFile {
    path: PathBuf,
    args: InventoryArgs,
}

/// An inventory, read without keeping its reports.
#[derive(serde::Deserialize)]
#[serde(expecting = "an inventory: an object with `nodes`")]
struct FleetFile {
    exported_at: Option<Timestamp>,
    nodes: Fleet,
}

impl InventoryFile {
    pub(crate) fn new(path: PathBuf, args: InventoryArgs) -> Self {
        Self { path, args }
    }

    /// The fleet, and the moment to judge its silence at. Freeing the nodes one by one would take a fifth of the run,
    /// just before it ends.
    pub(crate) fn fleet(&self) -> anyhow::Result<(ManuallyDrop<Fleet>, Timestamp)> {
        let input = self.open()?;
        if self.is_own_without_flags(&input) {
            let FleetFile { exported_at, nodes } =
                from_json(&input.bytes).with_context(|| files::name(&self.path))?;
            let now = clock::as_of(exported_at);
            // Otherwise the tables may have something to add, which takes whole reports.
            if exported_at.is_some() || knows_every_capability(&nodes, now) {
                return Ok((ManuallyDrop::new(nodes), now));
            }
        }
        let inventory = ManuallyDrop::new(self.read(input)?);
        let fleet = Fleet::from(&*inventory);
        Ok((ManuallyDrop::new(fleet), clock::as_of(inventory.exported_at)))
    }

    /// Whole reports.
    pub(crate) fn inventory(&self) -> anyhow::Result<Inventory> {
        self.read(self.open()?)
    }

    fn open(&self) -> anyhow::Result<InventoryInput<'_>> {
        let mut input = InventoryInput::open(&self.path)?;
        // Nothing is stored, so any name will do for the node of `nvidia-smi ... | gpufleet targets --inventory -`.
        input.fallback_id = "unnamed".parse().ok();
        Ok(input)
    }

    fn is_own_without_flags(&self, input: &InventoryInput<'_>) -> bool {
        self.args == InventoryArgs::default() && input.is_own_inventory(&self.args)
    }

    fn read(&self, input: InventoryInput<'_>) -> anyhow::Result<Inventory> {
        // What gpufleet's own files leave unknown, each answer says already.
        let is_quiet = self.is_own_without_flags(&input);
        let mut joiner = InventoryJoiner::new(&self.args);
        joiner.add(input)?;
        let joined = joiner.finish()?;
        if !is_quiet {
            joined.warn();
        }
        Ok(joined.inventory)
    }
}

fn knows_every_capability(fleet: &Fleet, now: Timestamp) -> bool {
    let summary = fleet.summary(None, now);
    summary.capabilities.iter().all(|gpus| gpus.capability.is_some())
}
