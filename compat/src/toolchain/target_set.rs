//! Which targets a set of tools can name.

use super::Features;
use crate::gpu::{Capability, Llvm, PtxIsa, Suffix, Target, TargetRow, Toolkit, tables};

/// The targets that some tools can name.
#[derive(Default)]
pub(crate) struct TargetSet(Vec<&'static TargetRow>);

impl TargetSet {
    /// `None` constrains nothing. Tools newer than the tables are taken to name what the newest known ones do.
    pub(crate) fn of(toolkit: Option<Toolkit>, llvm: Option<Llvm>, isa: Option<PtxIsa>) -> Self {
        let nameable = |row: &&TargetRow| {
            toolkit.is_none_or(|toolkit| row.in_toolkit(toolkit))
                && llvm.is_none_or(|llvm| row.in_llvm(llvm))
                && isa.is_none_or(|isa| row.min_ptx_isa <= isa)
        };
        Self(tables().targets.iter().filter(nameable).collect())
    }

    pub(crate) fn contains(&self, target: Target) -> bool {
        self.0.iter().any(|row| row.target == target)
    }

    /// Those with the wanted instructions. A Tegra target is only for that very device.
    pub(super) fn offered_to(
        &self,
        devices: &[Capability],
        features: Features,
    ) -> impl Iterator<Item = Target> {
        let needs_suffix = devices.iter().any(|device| features.need_suffix_on(*device));
        let usable = self.0.iter().filter(|row| !row.tegra || devices.contains(&row.target.capability));
        usable.map(|row| row.target).filter(move |target| match target.suffix {
            Suffix::Plain => !needs_suffix,
            Suffix::Family => needs_suffix && features == Features::Family,
            Suffix::Arch => {
                let family = Target { suffix: Suffix::Family, ..*target };
                needs_suffix && (features == Features::Arch || !self.contains(family))
            }
        })
    }
}
