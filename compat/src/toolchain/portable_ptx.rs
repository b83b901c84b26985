//! The one PTX that suits a set of devices, for those who ship or generate PTX alone.

use super::{Features, TargetSet};
use crate::gpu::{Capability, CudaLevel, Llvm, Ptx, Toolkit, tables};

/// The highest ISA that every driver reads and the tools write, and the highest target in it that every device
/// compiles. `None` if there is none, or a driver is unknown.
pub(crate) fn common_ptx(
    devices: &[(Capability, Option<CudaLevel>)],
    toolkit: Option<Toolkit>,
    llvm: Option<Llvm>,
    features: Features,
) -> Option<Ptx> {
    // `None` sorts first, so one unknown driver makes the minimum unknown.
    let oldest_driver = devices.iter().map(|(_, level)| *level).min()??;
    let ceiling = toolkit.map_or(oldest_driver, |toolkit| toolkit.level().min(oldest_driver));
    let isa = tables().highest_isa(ceiling, llvm)?;
    let devices: Vec<_> = devices.iter().map(|(device, _)| *device).collect();
    let target = TargetSet::of(toolkit, llvm, Some(isa))
        .offered_to(&devices, features)
        .map(|target| target.ptx())
        .filter(|target| devices.iter().all(|device| target.compiles_for(*device)))
        .max()?;
    Some(Ptx { target, isa: Some(isa) })
}
