//! The kinds of node that the labels of GPU feature discovery tell apart, and on which of them a job runs.
//!
//! Each is judged on made-up nodes of which nothing is known but those labels. So whatever passes there passes on a
//! node that arrives later, whichever brand and libraries it has.

use std::collections::{BTreeMap, BTreeSet};

use itertools::{Itertools, iproduct};

use super::candidates::{admits, verdicts};
use crate::check::KindChecker;
use crate::fleet::{Fleet, KindIndex, NodeScope};
use crate::gpu::{Capability, DriverVersion, GpuCapability, Vendor, tables};
use crate::node::{Labels, Profile};
use crate::value::{HostArch, NodeId, Timestamp};

/// Each host architecture with its value of `kubernetes.io/arch`.
const ARCHS: [(&str, &str); 2] = [("x86_64", "amd64"), ("aarch64", "arm64")];
/// Older GPUs and drivers are not bought or installed any more. Those that a fleet has are judged too.
const OLDEST_GPU: Capability = Capability { major: 6, minor: 0 };
const OLDEST_BRANCH: u32 = 470;
/// Stands for all branches after the known ones.
const FUTURE_BRANCH: u32 = 9000;

/// A set of drivers.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Drivers {
    FromBranch(u32),
    Branches(Vec<u32>),
    /// This release, and the later ones of its branch.
    RestOfBranch(DriverVersion),
}

impl Drivers {
    fn has(&self, version: &DriverVersion) -> bool {
        match self {
            Self::FromBranch(first) => version.branch() >= *first,
            Self::Branches(branches) => branches.contains(&version.branch()),
            Self::RestOfBranch(first) => version.branch() == first.branch() && version >= first,
        }
    }

    /// `580`, as people type it, may be any release of its branch.
    fn may_have(&self, version: &DriverVersion) -> bool {
        let is_its_branch = matches!(self, Self::RestOfBranch(first) if first.branch() == version.branch());
        self.has(version) || (is_its_branch && version.is_bare_branch())
    }
}

/// Nodes of one host architecture, with any of some GPUs under any of some drivers.
pub(super) struct LabelledKind {
    arch: HostArch,
    pub(super) arch_label: &'static str,
    pub(super) major: u8,
    pub(super) minors: Vec<u8>,
    pub(super) drivers: Drivers,
}

impl LabelledKind {
    fn has_gpu(&self, capability: &GpuCapability) -> bool {
        capability.nvidia().is_some_and(|gpu| gpu.major == self.major && self.minors.contains(&gpu.minor))
    }

    /// Labels show one of a node's models only, and may show what the fleet does not know.
    pub(super) fn may_match(&self, profile: &Profile) -> bool {
        let may_have_gpu = profile.has_unknown_gpu(Some(Vendor::Nvidia))
            || profile.capabilities().any(|gpu| self.has_gpu(gpu));
        let may_have_driver =
            profile.driver_version.as_ref().is_none_or(|version| self.drivers.may_have(version));
        profile.arch == self.arch && may_have_gpu && may_have_driver
    }
}

#[derive(Default)]
pub(super) struct LabelledKinds(pub(super) Vec<LabelledKind>);

impl LabelledKinds {
    /// `scope` applies to the made-up nodes too.
    pub(super) fn passing(checker: &KindChecker<'_>, real: &KindIndex, scope: NodeScope<'_>) -> Self {
        let profiles = || real.kinds.iter().map(|kind| kind.profile());
        let known_gpus =
            tables().targets.iter().map(|row| row.target.capability).filter(|gpu| *gpu >= OLDEST_GPU);
        let gpus = known_gpus.chain(profiles().flat_map(Profile::nvidia_capabilities));
        let gpus: BTreeSet<_> = gpus.filter(|gpu| !gpu.is_tegra()).collect();
        let real_branches = profiles().filter_map(|profile| Some(profile.driver_version.as_ref()?.branch()));
        let known_branches = tables().branches().filter(|branch| *branch >= OLDEST_BRANCH);
        let branches: BTreeSet<_> = known_branches.chain(real_branches).chain([FUTURE_BRANCH]).collect();

        let archs =
            ARCHS.into_iter().filter_map(|(name, label)| Some((name.parse::<HostArch>().ok()?, label)));
        let mut kinds = Vec::new();
        for (arch, arch_label) in archs {
            let passing = passing_drivers(checker, scope, &arch, &gpus, &branches);
            let mut minors = BTreeMap::<_, Vec<u8>>::new();
            for gpu in &gpus {
                for drivers in
                    driver_sets(&branches, |branch, release| passing.contains(&(*gpu, branch, release)))
                {
                    minors.entry((gpu.major, drivers)).or_default().push(gpu.minor);
                }
            }
            let kind = |((major, drivers), minors)| LabelledKind {
                arch: arch.clone(),
                arch_label,
                major,
                minors,
                drivers,
            };
            kinds.extend(minors.into_iter().map(kind));
        }
        Self(kinds)
    }

    /// Whether they have a node with this profile, whichever of its models its labels show.
    pub(super) fn surely_match(&self, profile: &Profile) -> bool {
        let Some(driver) = &profile.driver_version else { return false };
        let matches = |gpu: &GpuCapability| {
            self.0
                .iter()
                .any(|kind| kind.arch == profile.arch && kind.has_gpu(gpu) && kind.drivers.has(driver))
        };
        !profile.has_unknown_gpu(None)
            && profile.capabilities().next().is_some()
            && profile.capabilities().all(matches)
    }
}

/// The releases of a branch that are judged.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Release {
    Earliest,
    /// The one with which the branch came to run a CUDA major, as 580.65.06 is.
    FirstFull,
    Latest,
}

impl Release {
    fn of_branch(self, branch: u32) -> Option<DriverVersion> {
        let floors = || tables().toolkit_rows.iter().filter_map(|row| row.min_driver.as_ref());
        match self {
            Self::Earliest => format!("{branch}.0.1").parse().ok(),
            Self::FirstFull => floors().filter(|floor| floor.branch() == branch).max().cloned(),
            Self::Latest => format!("{branch}.999").parse().ok(),
        }
    }
}

/// The GPUs, branches and releases on which the job runs.
fn passing_drivers(
    checker: &KindChecker<'_>,
    scope: NodeScope<'_>,
    arch: &HostArch,
    gpus: &BTreeSet<Capability>,
    branches: &BTreeSet<u32>,
) -> BTreeSet<(Capability, u32, Release)> {
    let mut fleet = Fleet::default();
    let mut made_up = BTreeMap::new();
    let releases = [Release::Earliest, Release::FirstFull, Release::Latest];
    for (number, (gpu, branch, release)) in iproduct!(gpus, branches, releases).enumerate() {
        if let (Ok(id), Some(version)) =
            (format!("later-{number}").parse::<NodeId>(), release.of_branch(*branch))
        {
            fleet.insert(id.clone(), &Profile::of_nvidia_gpu(arch, *gpu, version), &Labels::default(), None);
            made_up.insert(id, (*gpu, *branch, release));
        }
    }
    let index = KindIndex::new(&fleet, Timestamp::default(), false);
    let verdicts = verdicts(checker, &index, scope);
    let passing =
        index.nodes(scope).filter(|(_, kind, is_chosen)| *is_chosen && admits(verdicts[*kind], false));
    passing.filter_map(|(id, ..)| made_up.get(id).copied()).collect()
}

/// The fewest sets for the drivers that pass.
fn driver_sets(branches: &BTreeSet<u32>, passes: impl Fn(u32, Release) -> bool) -> Vec<Drivers> {
    let passes_from = |branch: u32, first: Release| passes(branch, first) && passes(branch, Release::Latest);
    let newest_run = branches.iter().rev().take_while(|branch| passes_from(**branch, Release::Earliest));
    // A branch that does not exist yet is no evidence by itself.
    let open_from = newest_run.last().copied().filter(|branch| *branch != FUTURE_BRANCH);
    let older = branches.range(..open_from.unwrap_or(FUTURE_BRANCH)).copied();
    let (whole, others): (Vec<_>, Vec<_>) = older.partition(|branch| passes_from(*branch, Release::Earliest));
    let in_part = others.into_iter().filter(|branch| passes_from(*branch, Release::FirstFull));
    let mut sets = in_part
        .filter_map(|branch| Release::FirstFull.of_branch(branch))
        .map(Drivers::RestOfBranch)
        .collect_vec();
    sets.extend((!whole.is_empty()).then_some(Drivers::Branches(whole)));
    sets.extend(open_from.map(Drivers::FromBranch));
    sets
}
