//! What a pipeline can ask of the planner.

use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use crate::fleet::Selector;
use crate::gpu::{Llvm, Toolkit, Vendor};
use crate::scope::{Question, Scope};
use crate::toolchain::{Features, Toolchain};
use crate::value::{HostArch, Period, Text, keyword_enum, switch};

keyword_enum! {
    /// How much machine code to build.
    Coverage {
        /// Each GPU's own.
        Native = "native",
        /// The fewest builds, then the fewest cubins.
        Minimal = "minimal",
    }
}

keyword_enum! {
    /// Which cubin target is also embedded as plain PTX, for GPUs not yet bought.
    PtxChoice {
        /// The highest.
        Highest = "highest",
        /// The lowest.
        Lowest = "lowest",
        /// No PTX at all, so no device relies on JIT.
        None = "none",
    }
}

/// The parameters of a plan. All are optional.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct PlanQuery {
    /// Plan only for the nodes that match.
    pub selector: Option<Selector>,
    /// Plan only for this vendor's GPUs.
    pub vendor: Option<Vendor>,
    /// Plan only for hosts of this architecture.
    pub host_arch: Option<HostArch>,
    /// Leave out nodes whose agent has been silent for longer.
    pub seen_within: Option<Period>,
    /// The CUDA toolkit that you have. By default the planner chooses.
    pub toolkit: Option<Toolkit>,
    /// Use only the targets and ISAs that this LLVM's NVPTX back end emits.
    pub llvm: Option<Llvm>,
    /// The instructions that your kernels need; `baseline` by default.
    pub features: Option<Features>,
    /// How much machine code to build; `native` by default.
    pub coverage: Option<Coverage>,
    /// The PTX to embed; `highest` by default, but `none` with `family` or `arch` features.
    pub ptx: Option<PtxChoice>,
    /// For text formats: the name of the build to write, when the plan has several.
    #[param(example = "nvidia-x86_64-cuda12")]
    pub build: Option<Text>,
    /// For text formats: answer even though some nodes could not run the build.
    #[param(example = false)]
    #[serde(default, deserialize_with = "switch")]
    pub allow_incomplete: Option<bool>,
    /// For text formats: answer even though the server has been without Postgres for longer than its `--max-stale`.
    #[param(example = false)]
    #[serde(default, deserialize_with = "switch")]
    pub allow_stale: Option<bool>,
}

impl PlanQuery {
    pub(crate) fn features(&self) -> Features {
        self.features.unwrap_or(Features::Baseline)
    }

    pub(crate) fn is_minimal(&self) -> bool {
        self.coverage == Some(Coverage::Minimal)
    }

    pub(crate) fn ptx(&self) -> PtxChoice {
        // Kernels that need more than the baseline do not compile for a plain target.
        let by_default =
            if self.features() == Features::Baseline { PtxChoice::Highest } else { PtxChoice::None };
        self.ptx.unwrap_or(by_default)
    }

    pub(super) fn toolchain(&self, toolkit: Toolkit) -> Toolchain {
        let toolchain = Toolchain::new(toolkit, self.llvm, self.features());
        if self.ptx() == PtxChoice::None { toolchain.without_ptx() } else { toolchain }
    }

    pub(crate) fn scope(&self) -> Scope<'_> {
        Scope {
            question: Question::Plan,
            vendor: self.vendor,
            host_arch: self.host_arch.as_ref(),
            seen_within: self.seen_within,
        }
    }
}
