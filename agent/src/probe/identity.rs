//! The GPUs' names and UUIDs as the kernel module tells them, for a container that no library shows them to. By the
//! UUIDs a server knows a new pod for its predecessor's host.

use std::path::Path;

use gpufleet_compat::Text;
use serde::{Deserialize, Serialize};

use crate::survey::{entries, file_name};

#[derive(Serialize, Deserialize)]
pub(crate) struct Identity {
    pub(super) pci_address: Text,
    pub(super) name: Option<Text>,
    pub(super) uuid: Option<Text>,
}

/// Only for a child: reading takes the driver's lock, which a wedged GPU holds.
pub(crate) fn read(host_root: &Path) -> Vec<Identity> {
    let identity = |dir: &Path| {
        let information = std::fs::read_to_string(dir.join("information")).ok()?;
        let field = |name: &str| {
            let value = information.lines().find_map(|line| line.strip_prefix(name))?.trim();
            // So the module fills in what it has not learnt.
            (!value.is_empty() && value != "Unknown" && !value.contains('?')).then(|| Text::lossy(value))
        };
        Some(Identity {
            pci_address: Text::lossy(file_name(dir)),
            name: field("Model:"),
            uuid: field("GPU UUID:"),
        })
    };
    entries(&host_root.join("proc/driver/nvidia/gpus")).iter().filter_map(|dir| identity(dir)).collect()
}
