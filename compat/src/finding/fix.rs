//! Fixes, as data. `wording` has the words for each.

use std::cmp::Ordering;
use std::ops::RangeInclusive;

use super::Phrase;
use super::driver::last_branches;
use crate::gpu::{
    AmdTarget, AnyTarget, Capability, CudaLevel, DriverVersion, GpuCapability, PtxIsa, PtxTarget, Target,
    Toolkit,
};
use crate::node::LabelKey;
use crate::toolchain::DriverUpgrade;
use crate::value::HostArch;

/// One thing that a person can do about a finding.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Fix {
    // Of the inventory.
    AddNodes,
    RunAgent,
    RestartAgent,
    ConfirmRetirement,
    GiveOwnIds,
    WaitForAgents,
    ResolveReportedProblems,
    ReportCapability,
    ReportDriver,
    ReportAmdFeatures,
    SetNodesAside,
    KeepLabels(Vec<LabelKey>),

    // Of the hosts.
    SeparateGpus,
    UseOpenModule,
    SeparateGpusForOpenModule,
    UseDriverBranch(u32),
    UseDriverFrom(CudaLevel),
    UpgradeDriver(DriverUpgrade),
    /// A caution for any upgrade: this branch is the last for these devices.
    StayWithinBranch(u32, Vec<Capability>),
    UpgradeToAnyNewerDriver,
    /// Only code that compiles PTX at run time needs it.
    UpgradeDriverForJit(DriverUpgrade),
    /// So that the planner chooses this toolkit.
    UpgradeDriverFor(Toolkit, DriverUpgrade),
    /// What it takes to use a toolkit above a build's range; `None` if no driver would do.
    Unblock(Toolkit, Option<DriverUpgrade>),
    CheckJitCompiler,
    RepairJitCompiler,
    /// To this version, such as `10.3.0`.
    OverrideGfxVersion(String),
    HideAmdGpu(AmdTarget),
    Library(LibraryFix),

    // Of a package that others build.
    /// For this CUDA major.
    InstallBuildForCuda(u8),
    /// With code for this device, and of these toolkits if it takes others than its own.
    InstallBuildWith(GpuCapability, Option<String>),
    /// As `InstallBuildWith`, where that is the only way.
    NoDriverHelps(GpuCapability, Option<String>),
    /// With this shell line.
    InstallPrebuilt {
        package: String,
        command: String,
        suits: Suits,
    },
    InstallForHost(HostArch),
    /// A requirement as pip and conda take it, such as `nvidia-cudnn-cu12<9.11`.
    Require(String),
    /// For a wheel that may be the user's own.
    IfOwnWheel(Box<Fix>),
    /// The folder that has a library.
    ExtendLibraryPath(String),

    // Of the build.
    Build(BuildChange),
    /// With these toolkits, and with a change unless the file has their target already.
    Rebuild(RangeInclusive<Toolkit>, Option<BuildChange>),
    BuildApart(RangeInclusive<Toolkit>),
    AddHostBuild(HostArch),
    AddCubin,
    BuildWithoutAmdFeatures,
    CompressForSpeed,
    LowerIsa(PtxIsa),
    UseOlderToolkit,
    UseToolkitWithCubin,
    /// So that it can build this target.
    UseNewerToolkit(Target),

    Container(ContainerFix),
    Request(RequestFix),
    UpgradeGpufleet,
    ReportWrongTables,
}

/// Which nodes a replacement is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Suits {
    All,
    /// All, unless a GPU or driver that is unknown stands in the way.
    AllKnown,
    /// Only those with the finding, because nothing suits all.
    OnlyFailing,
}

/// A change to a compiler's flags.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum BuildChange {
    /// For a file that holds one image, so that none can be added to it.
    CompileFor(AnyTarget),
    Gencode {
        source: PtxTarget,
        target: AnyTarget,
        replaces: Option<Target>,
    },
    OffloadArch {
        processor: AmdTarget,
        replaces: Vec<AmdTarget>,
    },
}

/// A change to a node's libraries.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum LibraryFix {
    /// A library and its versions, such as `cuDNN 9.12 or a later 9.x`.
    Install(String),
    /// Of these toolkits, such as `CUDA 12.9 or later`.
    UsePtxasOf(String),
    InstallMatchingHeaders,
    AskForCubins,
    AvoidOlderCopy(String),
    RemoveOlderCopyFromPath,
    RemoveOlderFolderFromPath,
    /// In the words of `data/hazards.csv`.
    FromTable(&'static str),
}

/// A change to a container image, or to what is known of the nodes that run it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum ContainerFix {
    UseOlderBase,
    /// This image.
    UseBase(String, Suits),
    /// By using this image.
    AvoidCudaCompat(String),
    /// This variable.
    Correct(String),
    /// This folder.
    TakeOffLibraryPath(String),
    /// From this folder.
    RemoveLibcuda(String),
    /// This file.
    TakeOutOfLoaderCache(String),
    /// Of this name.
    AddLink(String),
    /// So that the runtime has no reason to turn the image's libcuda on.
    MatchLibcuda(DriverVersion),
    LabelRuntime,
    ReportBrand,
    ReadPlatform,
    /// This environment.
    Exclude(String),
}

/// A change to the question that was asked.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum RequestFix {
    ReviewFilters,
    NarrowSelector,
    OnlyHostsOf(HostArch),
    OnlyNvidia,
    StateToolkit,
    ChooseOtherToolkit,
    /// Up to this one, whose cubins load although its PTX does not.
    AskForNewerToolkit(Toolkit),
    ChangeTools,
    StateLlvm,
    /// From these, described for a person.
    ChooseBuild(String),
    UseBaseline,
    UseNativeCoverage,
    AllowPtx,
    AllowPartial,
    AllowIncomplete,
    AllowStale,
    CheckByTargets,
    CheckLinkedFile,
    CheckEnvironment(String),
    CheckUnpacked,
    CheckAfterInstall,
    CorrectPolicy,
    ListSlurmNodes,
}

impl Fix {
    fn asks_for_newer_driver(&self) -> bool {
        matches!(
            self,
            Self::UseDriverFrom(_)
                | Self::UpgradeDriver(_)
                | Self::UpgradeToAnyNewerDriver
                | Self::UpgradeDriverForJit(_)
                | Self::UpgradeDriverFor(..)
                | Self::Unblock(_, Some(_))
                | Self::Container(ContainerFix::MatchLibcuda(_))
        )
    }
}

impl From<RequestFix> for Fix {
    fn from(fix: RequestFix) -> Self {
        Self::Request(fix)
    }
}

impl From<ContainerFix> for Fix {
    fn from(fix: ContainerFix) -> Self {
        Self::Container(fix)
    }
}

impl From<LibraryFix> for Fix {
    fn from(fix: LibraryFix) -> Self {
        Self::Library(fix)
    }
}

/// For each cause of a finding, the fixes of which any one is enough.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Fixes(Vec<Vec<Fix>>);

impl Fixes {
    pub(crate) fn any_of(alternatives: impl IntoIterator<Item = Fix>) -> Self {
        let alternatives = Vec::from_iter(alternatives);
        if alternatives.is_empty() { Self::default() } else { Self(vec![alternatives]) }
    }

    /// Adds the fixes for another cause, unless they are the same.
    pub(crate) fn add(&mut self, other: &Self) {
        for alternatives in &other.0 {
            if !self.0.contains(alternatives) {
                self.0.push(alternatives.clone());
            }
        }
    }

    /// Adds more ways to fix the last cause.
    pub(crate) fn add_alternatives(&mut self, more: Vec<Fix>) {
        match self.0.last_mut() {
            Some(alternatives) => alternatives.extend(more),
            None => *self = Self::any_of(more),
        }
    }

    /// Told to upgrade, people take the newest driver, which may have dropped one of `devices`. The caution is added
    /// once a finding has all its nodes, so that it does not split one cause in two.
    pub(crate) fn for_devices(mut self, devices: impl IntoIterator<Item = Capability>) -> Self {
        let upgrade =
            self.0.iter().rposition(|alternatives| alternatives.iter().any(Fix::asks_for_newer_driver));
        if let Some(next) = upgrade.map(|upgrade| upgrade + 1) {
            self.0.splice(next..next, last_branches(devices).map(|caution| vec![caution]));
        }
        self
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Fix> {
        self.0.iter().flatten()
    }

    /// A sentence for each cause, without the last full stop.
    pub(crate) fn phrase(&self) -> Phrase {
        let sentence = |alternatives: &Vec<Fix>| {
            Phrase::join(alternatives.iter().map(Fix::phrase), ", or ").capitalised()
        };
        Phrase::join(self.0.iter().map(sentence), ". ")
    }
}

/// By their words, since answers list like findings in that order.
impl Ord for Fixes {
    fn cmp(&self, other: &Self) -> Ordering {
        if self == other {
            return Ordering::Equal;
        }
        self.phrase().to_string().cmp(&other.phrase().to_string())
    }
}

impl PartialOrd for Fixes {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
