//! The finding on a driver that cannot drive one of its node's GPUs, whatever is built.

use super::{Fix, Note};
use crate::code::Code;
use crate::gpu::{Capability, CudaDriver};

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
