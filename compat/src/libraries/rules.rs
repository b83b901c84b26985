//! The library facts in `data/`.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::code::Code;
use crate::gpu::{Capability, CudaLevel, LibraryVersion, rows};

#[derive(Deserialize)]
pub(super) struct HazardRow {
    pub(super) code: Code,
    pub(super) name: String,
    from: Option<LibraryVersion>,
    below: Option<LibraryVersion>,
    gpu_from: Option<Capability>,
    gpu_below: Option<Capability>,
    pub(super) min_gpus: u32,
    pub(super) beside: Option<String>,
    pub(super) beside_from: Option<LibraryVersion>,
    pub(super) effect: String,
    pub(super) fix: String,
}

fn is_within<T: Ord>(value: &T, from: Option<&T>, below: Option<&T>) -> bool {
    from.is_none_or(|from| from <= value) && below.is_none_or(|below| value < below)
}

impl HazardRow {
    pub(super) fn concerns_version(&self, version: &LibraryVersion) -> bool {
        is_within(version, self.from.as_ref(), self.below.as_ref())
    }

    pub(super) fn concerns_any(&self, devices: &[Capability]) -> bool {
        (self.gpu_from, self.gpu_below) == (None, None)
            || devices.iter().any(|device| is_within(device, self.gpu_from.as_ref(), self.gpu_below.as_ref()))
    }
}

#[derive(Deserialize)]
struct CusparseRow {
    cusparse: LibraryVersion,
    toolkit: CudaLevel,
}

#[derive(Deserialize)]
pub(super) struct CallbackRow {
    pub(super) from: CudaLevel,
    pub(super) category: String,
    pub(super) callback: String,
}

pub(super) static HAZARDS: LazyLock<Vec<HazardRow>> =
    LazyLock::new(|| rows(include_str!("../../data/hazards.csv")));

pub(super) static CALLBACKS: LazyLock<Vec<CallbackRow>> =
    LazyLock::new(|| rows(include_str!("../../data/cupti-callbacks.csv")));

/// The first version of its library that has a hazard.
pub(crate) fn first_version_with(hazard: Code) -> Option<&'static LibraryVersion> {
    HAZARDS.iter().find(|row| row.code == hazard)?.from.as_ref()
}

/// The first later version that no longer has it.
pub(crate) fn first_version_without(hazard: Code) -> Option<&'static LibraryVersion> {
    HAZARDS.iter().find(|row| row.code == hazard)?.below.as_ref()
}

/// What a hazard does, if this version of its library has it on one of `devices`.
pub(crate) fn effect_of_hazard(
    hazard: Code,
    version: &LibraryVersion,
    devices: &[Capability],
) -> Option<&'static str> {
    let row = HAZARDS.iter().find(|row| row.code == hazard)?;
    (row.concerns_version(version) && row.concerns_any(devices)).then_some(row.effect.as_str())
}

/// The CUDA release that brought this cuSPARSE; `None` before nvJitLink existed.
pub(super) fn release_of_cusparse(version: &LibraryVersion) -> Option<CudaLevel> {
    static ROWS: LazyLock<Vec<CusparseRow>> =
        LazyLock::new(|| rows(include_str!("../../data/cusparse-toolkits.csv")));
    ROWS.iter().rfind(|row| row.cusparse <= *version).map(|row| row.toolkit)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::Profile;

    #[test]
    fn no_hazard_tells_apart_nodes_that_are_judged_as_one_kind() {
        assert_eq!(HAZARDS.iter().map(|row| row.min_gpus).max(), Some(Profile::MOST_GPUS_JUDGED));
    }
}
