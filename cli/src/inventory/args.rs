//! The flags that say how to read inventory files, and what they leave out.

use anyhow::Context;
use gpufleet_compat::{DriverVersion, GpuCapability, HostArch, LabelKey, Labels, NodeId};
use itertools::Itertools;

use super::form::Form;
use super::parse::cells;

#[derive(clap::Args, Clone, Default)]
#[group(skip)]
pub(crate) struct InventoryArgs {
    /// The form of the files [default: detected from their content]
    #[arg(long, global = true, value_name = "FORM", ignore_case = true)]
    pub(crate) from: Option<Form>,
    /// The node that a file without host names describes [default: the file's name]
    #[arg(long = "id", global = true, value_name = "ID")]
    pub(crate) node_id: Option<NodeId>,
    /// The capability of the GPUs of this name, such as rtx=7.5; a GPU without a name is `gpu`
    #[arg(long = "gpu", global = true, value_name = "NAME=CAPABILITY", value_parser = parse_stated_gpu)]
    pub(super) gpus: Vec<StatedGpu>,
    /// The NVIDIA driver, for nodes whose files do not state it
    #[arg(long, global = true, value_name = "VERSION", value_parser = cells::driver)]
    pub(super) driver: Option<DriverVersion>,
    /// The host architecture, for nodes whose files do not state it [default: x86_64]
    #[arg(long, global = true)]
    pub(super) arch: Option<HostArch>,
    /// Make a label of this Kubernetes label or spreadsheet column
    #[arg(long = "keep-label", global = true, value_name = "KEY", value_delimiter = ',')]
    pub(super) kept_labels: Vec<LabelKey>,
    /// The labels that the command's selectors name, which are kept unasked.
    #[arg(skip)]
    pub(super) selected_labels: Vec<LabelKey>,
    /// The flags are for `--inventory` and for `--add`, so neither reading need use them all.
    #[arg(skip)]
    pub(crate) is_shared: bool,
}

impl InventoryArgs {
    pub(crate) fn has_flags(&self) -> bool {
        let Self { from, node_id, gpus, driver, arch, kept_labels, .. } = self;
        from.is_some()
            || node_id.is_some()
            || driver.is_some()
            || arch.is_some()
            || !gpus.is_empty()
            || !kept_labels.is_empty()
    }

    /// That of the container runtime is always kept, since no other program has a use for it.
    pub(super) fn labels_to_keep(&self) -> Vec<LabelKey> {
        let asked = self.kept_labels.iter().chain(&self.selected_labels).cloned();
        asked.chain(Labels::CONTAINER_RUNTIME.parse()).unique().collect()
    }
}

/// One `--gpu NAME=CAPABILITY`.
#[derive(Clone)]
pub(super) struct StatedGpu {
    pub(super) name: String,
    pub(super) capability: GpuCapability,
}

fn parse_stated_gpu(text: &str) -> anyhow::Result<StatedGpu> {
    let (name, capability) = text.rsplit_once('=').context("expected NAME=CAPABILITY, such as rtx=7.5")?;
    let capability = cells::capability(capability.trim())?;
    Ok(StatedGpu { name: name.trim().to_owned(), capability })
}
