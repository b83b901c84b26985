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
use crate::value::{HostArch, NodeId, ParseError, Timestamp};

/// Each host architecture with its value of `kubernetes.io/arch`.
const ARCHS: [(&str, &str); 2] = [("x86_64", "amd64"), ("aarch64", "arm64")];
/// Older GPUs and drivers are not bought or installed any more. Those that a fleet has are judged too.
const OLDEST_GPU: Capability = Capability { major: 6, minor: 0 };
const OLDEST_BRANCH: u32 = 470;
/// Stands for all branches after the known ones.
const FUTURE_BRANCH: u32 = 9000;
/// Above the minor version of every driver.
const LAST_MINOR: u32 = 999;

/// A set of drivers.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Drivers {
    FromBranch(u32),
    Branches(Vec<u32>),
    /// A branch, from this minor version on.
    PartOfBranch(u32, u32),
}

impl Drivers {
    fn has(&self, version: &DriverVersion) -> bool {
        match self {
            Self::FromBranch(first) => version.branch() >= *first,
            Self::Branches(branches) => branches.contains(&version.branch()),
            Self::PartOfBranch(branch, minor) => version.branch() == *branch && version.minor() >= *minor,
        }
    }

    /// `580`, as people type it, may be any release of its branch.
    fn may_have(&self, version: &DriverVersion) -> bool {
        let is_its_branch = matches!(self, Self::PartOfBranch(branch, _) if *branch == version.branch());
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
    /// `scope` applies to the made-up nodes, which have no labels.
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
                    driver_sets(&branches, |branch, minor| passing.contains(&(*gpu, branch, minor)))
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

/// The minor version with which a branch came to run a CUDA major, as 65 is of 580.
fn first_full_release(branch: u32) -> Option<u32> {
    let floors = tables().toolkit_rows.iter().filter_map(|row| row.min_driver.as_ref());
    floors.filter(|floor| floor.branch() == branch).map(DriverVersion::minor).max()
}

/// The GPUs, branches and minor versions on which the job runs.
fn passing_drivers(
    checker: &KindChecker<'_>,
    scope: NodeScope<'_>,
    arch: &HostArch,
    gpus: &BTreeSet<Capability>,
    branches: &BTreeSet<u32>,
) -> BTreeSet<(Capability, u32, u32)> {
    let minors = |branch: &u32| [0, LAST_MINOR].into_iter().chain(first_full_release(*branch));
    let versions =
        branches.iter().flat_map(|branch| minors(branch).map(|minor| (*branch, minor))).collect_vec();
    let mut fleet = Fleet::default();
    let mut made_up = BTreeMap::new();
    for (number, (gpu, &(branch, minor))) in iproduct!(gpus, &versions).enumerate() {
        let Ok((id, version)) = made_up_node(number, branch, minor) else { continue };
        fleet.insert(id.clone(), &Profile::of_nvidia_gpu(arch, *gpu, version), &Labels::default(), None);
        made_up.insert(id, (*gpu, branch, minor));
    }
    let index = KindIndex::new(&fleet, Timestamp::default(), false);
    let verdicts = verdicts(checker, &index, scope);
    let passing =
        index.nodes(scope).filter(|(_, kind, is_chosen)| *is_chosen && admits(verdicts[*kind], false));
    passing.filter_map(|(id, ..)| made_up.get(id).copied()).collect()
}

fn made_up_node(number: usize, branch: u32, minor: u32) -> Result<(NodeId, DriverVersion), ParseError> {
    // No two public releases of a branch share a minor version, so the third part may be any.
    Ok((format!("later-{number}").parse()?, format!("{branch}.{minor}.99").parse()?))
}

/// The fewest sets for the drivers that pass.
fn driver_sets(branches: &BTreeSet<u32>, passes: impl Fn(u32, u32) -> bool) -> Vec<Drivers> {
    let passes_from = |branch: u32, minor: u32| passes(branch, minor) && passes(branch, LAST_MINOR);
    let newest_run = branches.iter().rev().take_while(|branch| passes_from(**branch, 0));
    // A branch that does not exist yet is no evidence by itself.
    let open_from = newest_run.last().copied().filter(|branch| *branch != FUTURE_BRANCH);
    let older = branches.range(..open_from.unwrap_or(FUTURE_BRANCH)).copied();
    let (whole, others): (Vec<_>, Vec<_>) = older.partition(|branch| passes_from(*branch, 0));
    let part_of = |branch: u32| {
        first_full_release(branch)
            .filter(|minor| passes_from(branch, *minor))
            .map(|minor| Drivers::PartOfBranch(branch, minor))
    };
    let mut sets = others.into_iter().filter_map(part_of).collect_vec();
    sets.extend((!whole.is_empty()).then_some(Drivers::Branches(whole)));
    sets.extend(open_from.map(Drivers::FromBranch));
    sets
}
