//! What one toolkit, LLVM, ISA or target supports, read from the tables.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::amd::AmdTarget;
use super::any_vendor::{AnyTarget, GpuCapability, Vendor};
use super::tables::{IsaRow, TargetRow, tables};
use super::target::{PtxTarget, Suffix, Target};
use super::version::{Llvm, PtxIsa, Toolkit};

/// The targets and ISAs that go with one version.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Support {
    /// The targets that it can name.
    pub targets: Vec<Target>,
    /// The PTX ISAs, oldest first: those that a toolkit reads, an LLVM writes, or an ISA includes.
    pub ptx: Vec<PtxIsa>,
}

impl Support {
    fn matching(target: impl Fn(&TargetRow) -> bool, isa: impl Fn(&IsaRow) -> bool) -> Self {
        Self {
            targets: tables().targets.iter().filter(|row| target(row)).map(|row| row.target).collect(),
            ptx: tables().isas.iter().filter(|row| isa(row)).map(|row| row.ptx_isa).collect(),
        }
    }

    /// `None` for a toolkit that is newer than the tables.
    pub fn of_toolkit(toolkit: Toolkit) -> Option<Self> {
        tables().toolkit(toolkit)?;
        Some(Self::matching(|row| row.in_toolkit(toolkit), |row| row.first_toolkit <= toolkit.level()))
    }

    /// `None` for an LLVM that is newer than the tables.
    pub fn of_llvm(llvm: Llvm) -> Option<Self> {
        let is_known = Some(llvm) <= Llvm::newest_known();
        is_known.then(|| Self::matching(|row| row.in_llvm(llvm), |row| row.in_llvm(llvm)))
    }

    /// `None` for an ISA that is not in the tables.
    pub fn of_isa(isa: PtxIsa) -> Option<Self> {
        let support = Self::matching(|row| row.min_ptx_isa <= isa, |row| row.ptx_isa <= isa);
        support.ptx.contains(&isa).then_some(support)
    }
}

/// What one target needs, and where it runs. The CUDA fields are null for an AMD target.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct TargetSupport {
    /// The target.
    pub target: AnyTarget,
    /// Whose target it is.
    pub vendor: Vendor,
    /// The first toolkit that builds it.
    pub first_toolkit: Option<Toolkit>,
    /// The last toolkit that builds it; null while the newest does.
    pub last_toolkit: Option<Toolkit>,
    /// The lowest PTX ISA that can name it.
    pub min_ptx_isa: Option<PtxIsa>,
    /// The first LLVM that emits it; null if none does.
    pub first_llvm: Option<Llvm>,
    /// Whether it is a Tegra part, whose cubins run on that very device only.
    pub tegra: bool,
    /// The last driver branch that supports its device; null while the newest does.
    pub last_driver_branch: Option<u32>,
    /// The known devices that load its machine code.
    pub runs_on: Vec<GpuCapability>,
    /// The known devices that can compile its PTX.
    pub ptx_runs_on: Vec<GpuCapability>,
}

impl TargetSupport {
    /// `None` for a target that is not in the tables.
    pub fn of(target: &AnyTarget) -> Option<Self> {
        match target {
            AnyTarget::Cubin(target) | AnyTarget::Ptx(PtxTarget(target)) => Self::nvidia(*target),
            AnyTarget::Amd(target) => Self::amd(target),
            AnyTarget::Unrecognized(_) => None,
        }
    }

    fn nvidia(target: Target) -> Option<Self> {
        let row = tables().target(target)?;
        let plain = tables().targets.iter().map(|row| row.target).filter(|t| t.suffix == Suffix::Plain);
        let devices = plain.map(Target::capability);
        Some(Self {
            target: AnyTarget::Cubin(target),
            vendor: Vendor::Nvidia,
            first_toolkit: Some(row.first_toolkit),
            last_toolkit: row.last_toolkit,
            min_ptx_isa: Some(row.min_ptx_isa),
            first_llvm: row.first_llvm,
            tegra: row.tegra,
            last_driver_branch: row.last_driver_branch,
            runs_on: devices.clone().filter(|d| target.loads_on(*d)).map(GpuCapability::Nvidia).collect(),
            ptx_runs_on: devices
                .filter(|d| target.ptx().compiles_for(*d))
                .map(GpuCapability::Nvidia)
                .collect(),
        })
    }

    fn amd(target: &AmdTarget) -> Option<Self> {
        let processors = tables().amd_processors.iter().map(|row| &row.processor);
        let runs_on: Vec<_> =
            processors.filter(|p| target.processor().loads_on(p)).cloned().map(GpuCapability::Amd).collect();
        (!runs_on.is_empty()).then(|| Self {
            target: AnyTarget::Amd(target.clone()),
            vendor: Vendor::Amd,
            first_toolkit: None,
            last_toolkit: None,
            min_ptx_isa: None,
            first_llvm: None,
            tegra: false,
            last_driver_branch: None,
            runs_on,
            ptx_runs_on: Vec::new(),
        })
    }
}
