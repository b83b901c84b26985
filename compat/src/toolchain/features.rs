//! The instructions that a build needs.

use crate::gpu::Capability;
use crate::value::keyword_enum;

keyword_enum! {
    /// The instructions that the kernels need. Below compute capability 9.0 all act as `baseline`.
    Features {
        /// Those of plain targets.
        Baseline = "baseline",
        /// Those of `f` targets, or of the `a` target where there is no `f`.
        Family = "family",
        /// Those of `a` targets.
        Arch = "arch",
    }
}

impl Features {
    /// Whether a plain image will not do for `device`.
    pub(crate) fn need_suffix_on(self, device: Capability) -> bool {
        self != Self::Baseline && device >= Capability::FIRST_WITH_SUFFIX
    }
}
