//! The GPUs' names and UUIDs as the kernel module tells them, for a container that no library shows them to. By the
//! UUIDs a server knows a new pod for its predecessor's host.

use std::path::Path;

use gpufleet_compat::Text;
use serde::{Deserialize, Serialize};

use crate::paths::{entries, file_name};

#[derive(Serialize, Deserialize)]
pub(crate) struct GpuIdentity {
    pub(crate) pci_address: Text,
    pub(crate) name: Option<Text>,
    pub(crate) uuid: Option<Text>,
}

/// Only for a child: reading takes the driver's lock, which a wedged GPU holds.
pub(super) fn read_all(host_root: &Path) -> Vec<GpuIdentity> {
    let gpu_dirs = entries(&host_root.join("proc/driver/nvidia/gpus"));
    gpu_dirs.iter().filter_map(|dir| read(dir)).collect()
}

fn read(gpu_dir: &Path) -> Option<GpuIdentity> {
    let information = std::fs::read_to_string(gpu_dir.join("information")).ok()?;
    Some(GpuIdentity {
        pci_address: Text::lossy(file_name(gpu_dir)),
        name: field(&information, "Model:"),
        uuid: field(&information, "GPU UUID:"),
    })
}

fn field(information: &str, name: &str) -> Option<Text> {
    let value = information.lines().find_map(|line| line.strip_prefix(name))?.trim();
    // The module writes these in place of what it has not learnt.
    let is_placeholder = value.is_empty() || value == "Unknown" || value.contains('?');
    (!is_placeholder).then(|| Text::lossy(value))
}
