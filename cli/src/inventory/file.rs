//! The files of `--inventory` and `--add`, which answer one command and are not stored.

use std::fs::File;
use std::mem::ManuallyDrop;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use gpufleet_compat::{Fleet, Inventory, LabelKey, Node, Timestamp, from_json};

use super::args::InventoryArgs;
use super::in_parts::{LargeFile, PART_BYTES};
use super::input::InventoryInput;
use super::join::InventoryJoiner;
use super::made_up_ids::DEFAULT_PREFIX;
use crate::{clock, files};

#[derive(Clone)]
pub(crate) struct InventoryFiles {
    paths: Vec<PathBuf>,
    args: InventoryArgs,
}

/// An inventory, read without keeping its reports.
#[derive(serde::Deserialize)]
#[serde(expecting = "an inventory: an object with `nodes`")]
struct FleetFile {
    exported_at: Option<Timestamp>,
    nodes: Fleet,
}

impl InventoryFiles {
    pub(crate) fn new(paths: Vec<PathBuf>, args: InventoryArgs) -> Self {
        Self { paths, args }
    }

    /// The same files, read with these labels too.
    pub(crate) fn with_labels(&self, keys: Vec<LabelKey>) -> Self {
        let mut files = self.clone();
        files.args.selected_labels = keys;
        files
    }

    /// The fleet, and the moment to judge its silence at. Freeing the nodes one by one would take a fifth of the run,
    /// just before it ends.
    pub(crate) fn fleet(&self) -> anyhow::Result<(ManuallyDrop<Fleet>, Timestamp)> {
        let (own, opened) = match self.read_in_parts() {
            Some(own) => (Some(own), None),
            None => {
                let inputs = self.open()?;
                (self.read_whole(&inputs)?, Some(inputs))
            }
        };
        if let Some((fleet, exported_at)) = own {
            let now = clock::as_of(exported_at);
            // Otherwise the tables may have something to add, which takes whole reports.
            if exported_at.is_some() || knows_every_capability(&fleet, now) {
                return Ok((ManuallyDrop::new(fleet), now));
            }
        }
        // Standard input can be read only once.
        let inputs = opened.map_or_else(|| self.open(), Ok)?;
        let inventory = ManuallyDrop::new(self.join(inputs, DEFAULT_PREFIX)?);
        let fleet = Fleet::from(&*inventory);
        Ok((ManuallyDrop::new(fleet), clock::as_of(inventory.exported_at)))
    }

    /// Whole reports.
    pub(crate) fn inventory(&self) -> anyhow::Result<Inventory> {
        self.join(self.open()?, DEFAULT_PREFIX)
    }

    /// The nodes of `--add`.
    pub(crate) fn added_nodes(&self) -> anyhow::Result<Vec<Node>> {
        Ok(self.join(self.open()?, "added")?.nodes)
    }

    /// `None` unless they are one large file of gpufleet's own, in which all is well.
    fn read_in_parts(&self) -> Option<(Fleet, Option<Timestamp>)> {
        let [path] = &self.paths[..] else { return None };
        let size = path.metadata().ok().filter(|file| file.is_file() && !files::is_stdin(path))?.len();
        if !(2 * PART_BYTES..=files::MAX_BYTES).contains(&size) {
            return None;
        }
        let file = LargeFile { file: File::open(path).ok()?, size };
        let head = InventoryInput { path, bytes: file.head()?, fallback_id: None };
        if self.is_own_without_flags(&head) { file.fleet() } else { None }
    }

    /// `None` unless they are one file of gpufleet's own.
    fn read_whole(
        &self,
        inputs: &[InventoryInput<'_>],
    ) -> anyhow::Result<Option<(Fleet, Option<Timestamp>)>> {
        match inputs {
            [input] if self.is_own_without_flags(input) => {
                let FleetFile { exported_at, nodes } =
                    from_json(&input.bytes).with_context(|| files::name(input.path))?;
                Ok(Some((nodes, exported_at)))
            }
            _ => Ok(None),
        }
    }

    fn open(&self) -> anyhow::Result<Vec<InventoryInput<'_>>> {
        ensure!(
            self.paths.len() <= 1 || self.args.node_id.is_none(),
            "--id names one node, so give one file"
        );
        self.paths.iter().map(|path| InventoryInput::open(path)).collect()
    }

    fn is_own_without_flags(&self, input: &InventoryInput<'_>) -> bool {
        !self.args.has_flags() && input.is_own_inventory(&self.args)
    }

    /// `id_prefix` keeps the made-up ids apart from those of the fleet.
    fn join(&self, inputs: Vec<InventoryInput<'_>>, id_prefix: &str) -> anyhow::Result<Inventory> {
        // What gpufleet's own files leave unknown, each answer says already.
        let is_quiet = inputs.iter().all(|input| self.is_own_without_flags(input));
        let mut joiner = InventoryJoiner::new(&self.args);
        joiner.make_up_ids_with(id_prefix);
        for (mut input, number) in inputs.into_iter().zip(1..) {
            // Nothing is stored, so any name will do for the node of `nvidia-smi | gpufleet targets --inventory -`.
            let id = if number == 1 { id_prefix.to_owned() } else { format!("{id_prefix}-{number}") };
            input.fallback_id = id.parse().ok();
            joiner.add(input)?;
        }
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
