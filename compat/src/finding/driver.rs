//! The findings on a driver that cannot drive one of its node's GPUs, whatever is built.

use std::collections::{BTreeMap, BTreeSet};

use super::{Fix, Note};
use crate::code::Code;
use crate::gpu::{Capability, CudaDriver, tables};
use crate::node::Profile;

/// The open kernel module drives nothing older.
const TURING: Capability = Capability { major: 7, minor: 5 };

pub(crate) fn driver_mismatch(driver: &CudaDriver, device: Capability) -> Option<Note> {
    if let Some(last) = driver.dropped_after(device) {
        let message = format!("Drivers after branch {last} do not support compute capability {device}");
        return Some(Note::new(Code::DriverDroppedDevice, message).fix(Fix::UseDriverBranch(last)));
    }
    let first = driver.predates(device)?;
    let message =
        format!("The driver is older than compute capability {device}, which came with CUDA {first}");
    Some(Note::new(Code::DriverPredatesDevice, message).fix(Fix::UseDriverFrom(first)))
}

/// A caution for each driver branch that is the last for some of `devices`.
pub(crate) fn last_branches(devices: impl IntoIterator<Item = Capability>) -> impl Iterator<Item = Fix> {
    let mut by_branch = BTreeMap::<_, BTreeSet<_>>::new();
    for device in devices {
        if let Some(last) = tables().last_driver_branch(device) {
            by_branch.entry(last).or_default().insert(device);
        }
    }
    by_branch.into_iter().map(|(last, devices)| Fix::StayWithinBranch(last, Vec::from_iter(devices)))
}

pub(crate) fn wrong_kernel_module(profile: &Profile) -> Option<Note> {
    if !profile.lacks_open_module {
        return None;
    }
    let message = "Blackwell and later GPUs, and Grace Hopper, need the open kernel module, but the proprietary one is loaded";
    let has_older_gpu = profile.nvidia_capabilities().iter().any(|device| *device < TURING);
    let fix = if has_older_gpu { Fix::SeparateGpusForOpenModule } else { Fix::UseOpenModule };
    Some(Note::new(Code::OpenModuleRequired, message).fix(fix))
}
