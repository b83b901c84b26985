//! `nvidia-smi -L`: a line for each GPU, and below it one for each of its MIG devices.

use anyhow::Context;
use gpufleet_compat::{Device, Report, Text};

use super::host::SmiHost;
use crate::inventory::parse::cells::{is_whole_uuid, pci_address, present};
use crate::inventory::parse::text::InputLine;

/// PyTorch's `collect_env` prints the same lines without the UUID.
pub(crate) fn is_row(line: &str) -> bool {
    split_index(line).is_some() && (line.contains("(UUID:") || line.contains("(S/N:"))
}

/// Of `GPU 0: Tesla T4 (UUID: GPU-…)`, and not of the `GPU 00000000:01:00.0` of `nvidia-smi -q`.
fn split_index(line: &str) -> Option<(u32, &str)> {
    let (index, rest) =
        line.strip_prefix("GPU ").filter(|text| pci_address(text).is_none())?.split_once(':')?;
    Some((index.parse().ok()?, rest))
}

pub(crate) fn read(lines: &[InputLine<'_>]) -> anyhow::Result<Report> {
    let is_mig_device = |line: &InputLine<'_>| line.text.starts_with("MIG ");
    let mut host = SmiHost::default();
    for (position, line) in lines.iter().enumerate() {
        if let Some((index, description)) = split_index(line.text) {
            let is_split = lines.get(position + 1).is_some_and(is_mig_device);
            let added = device(description, is_split).and_then(|device| add_gpu(&mut host, device, index));
            added.with_context(|| line.location())?;
        } else if !is_mig_device(line) {
            host.other_lines.push(line.text);
        }
    }
    host.finish()
}

/// `nvidia-smi nvlink` repeats each GPU's line, without its MIG devices.
fn add_gpu(host: &mut SmiHost<'_>, mut device: Device, index: u32) -> anyhow::Result<()> {
    let is_same = |known: &&mut Device| known.uuid.is_some() && known.uuid == device.uuid;
    if let Some(known) = host.report.devices.iter_mut().find(is_same) {
        known.mig_enabled = known.mig_enabled.or(device.mig_enabled);
        device.mig_enabled = known.mig_enabled;
    }
    host.add_gpu(device, Some(index))
}

fn device(description: &str, is_split: bool) -> anyhow::Result<Device> {
    let (name, uuid) = description.split_once("(UUID:").unwrap_or((description, ""));
    // Old drivers print the serial number.
    let name = name.split("(S/N:").next().unwrap_or_default();
    let mut device = Device::default();
    device.name = present(name).map(str::parse).transpose()?;
    let uuid = uuid.split_once(')').map(|(uuid, _)| uuid.trim());
    device.uuid = uuid.filter(|uuid| is_whole_uuid(uuid)).map(Text::lossy);
    device.mig_enabled = is_split.then_some(true);
    Ok(device)
}
