//! What lets a file run on a node without a rebuild, though it has no code for one of the node's AMD GPUs.

use super::device_load::CheckedDevice;
use super::explain::FixesWanted;
use super::judge::judge;
use super::{Binary, Loading, Verdict};
use crate::finding::Fix;
use crate::gpu::{AmdTarget, GpuCapability};
use crate::toolchain::Features;

/// `devices` are all of the node's AMD GPUs, `failed` among them.
pub(super) fn amd_workarounds(binary: &Binary, failed: &AmdTarget, devices: &[&CheckedDevice]) -> Vec<Fix> {
    let targets: Vec<_> = devices.iter().filter_map(|device| device.capability.amd()).collect();
    let mut fixes = Vec::from_iter(override_version(binary, failed, &targets));
    let has_served_gpu =
        targets.iter().any(|target| target.processor() != failed.processor() && runs_on(binary, target));
    if has_served_gpu {
        fixes.push(Fix::HideAmdGpu(failed.processor()));
    }
    fixes
}

/// The variable applies to every GPU of a process, so each must be able to pass for the stand-in.
fn override_version(binary: &Binary, failed: &AmdTarget, targets: &[&AmdTarget]) -> Option<Fix> {
    let suits_all =
        |stand_in: &AmdTarget| targets.iter().all(|target| may_pass_for(target, &stand_in.processor()));
    let stand_in = failed.stand_ins().find(|stand_in| suits_all(stand_in) && runs_on(binary, stand_in))?;
    stand_in.gfx_version().map(Fix::OverrideGfxVersion)
}

fn may_pass_for(device: &AmdTarget, processor: &AmdTarget) -> bool {
    device.processor() == *processor || device.stand_ins().any(|other| other.processor() == *processor)
}

fn runs_on(binary: &Binary, target: &AmdTarget) -> bool {
    let device = CheckedDevice::new(GpuCapability::Amd(target.clone()), None, Features::Baseline);
    judge(binary, Loading::Required, &device, FixesWanted::Obvious).verdict < Verdict::Unknown
}
