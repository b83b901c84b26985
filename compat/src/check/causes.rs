//! Gathers judgements by package, and lists each cause once.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::contents::EnvironmentContents;
use super::environment::is_framework;
use super::judgement::Judgement;
use super::replacements::Replacements;
use super::{Cause, ContainerImage, Package, PackageResult, Verdict};
use crate::code::Code;
use crate::finding::{Fix, WordedFix};
use crate::fleet::{Census, NodeGroupId, NodeGroups};
use crate::gpu::GpuCapability;
use crate::toolchain::DriverUpgrade;
use crate::value::Text;

/// What a judgement is about.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    /// A binary's name, or what stands in its place.
    pub(super) name: &'a Text,
    pub(super) package: Option<&'a Package>,
    /// Its files are judged and named one by one.
    pub(super) is_own: bool,
}

/// Who has one cause, and where.
#[derive(Default)]
struct Culprits<'a> {
    /// Frameworks first, and NVIDIA's libraries last.
    packages: BTreeSet<(u8, String)>,
    frameworks: Vec<&'a Package>,
    files: Vec<&'a Text>,
    groups: NodeGroups,
}

type PackageKey<'a> = (&'a Text, &'a Text);

pub(super) struct Causes<'a> {
    worst_to_pass: Verdict,
    causes: BTreeMap<Judgement, Culprits<'a>>,
    packages: BTreeMap<PackageKey<'a>, &'a Package>,
    /// For each package on each GPU of each group, the judgement that says most.
    worst: BTreeMap<(PackageKey<'a>, NodeGroupId, Option<GpuCapability>), (Subject<'a>, Judgement)>,
    /// What to call an environment beside its packages. Empty unless they could be taken for another's.
    places: BTreeMap<&'a Text, &'a str>,
}

impl<'a> Causes<'a> {
    pub(super) fn new(worst_to_pass: Verdict) -> Self {
        Self {
            worst_to_pass,
            causes: BTreeMap::new(),
            packages: BTreeMap::new(),
            worst: BTreeMap::new(),
            places: BTreeMap::new(),
        }
    }

    /// An image's environments were not named by the user, so a cause must say which of several it is in.
    pub(super) fn name_environments(
        &mut self,
        contents: &[&EnvironmentContents<'a>],
        images: &[ContainerImage],
    ) {
        let platforms = || images.iter().flat_map(|image| &image.platforms);
        let folders = contents.iter().filter(|own| own.uses_gpus()).filter_map(|own| own.environment.folder);
        let place_of = |folder: &'a Text| {
            let path = platforms().find_map(|platform| platform.path_of(folder.as_str()))?;
            Some((folder, if images.len() > 1 { folder.as_str() } else { path }))
        };
        let places: BTreeMap<_, _> =
            folders.filter_map(place_of).filter(|(_, place)| !place.is_empty()).collect();
        if !places.values().all_equal() {
            self.places = places;
        }
    }

    pub(super) fn passes(&self, judgement: &Judgement) -> bool {
        judgement.verdict <= self.worst_to_pass || judgement.accepted.is_some()
    }

    pub(super) fn add(
        &mut self,
        subject: Subject<'a>,
        judgement: &Judgement,
        device: Option<&GpuCapability>,
        group: NodeGroupId,
    ) {
        // The nodes' own faults are no package's.
        let is_of_nodes = matches!(judgement.code, Some(Code::NodeBroken))
            || (judgement.code == Some(Code::DeviceUnknown) && device.is_none());
        if is_of_nodes {
            self.culprits(judgement.clone(), group);
        } else if subject.is_own || judgement.accepted.is_some() {
            self.blame(subject, judgement, group);
        }
        let Some(package) = subject.package else { return };
        let key = (&package.environment, &package.name);
        self.packages.insert(key, package);
        let place = (key, group, device.cloned());
        let is_worse =
            self.worst.get(&place).is_none_or(|(_, known)| self.rank(judgement) > self.rank(known));
        if is_worse {
            let subject = Subject { is_own: subject.is_own || is_of_nodes, ..subject };
            self.worst.insert(place, (subject, judgement.clone()));
        }
    }

    /// The highest is the one whose fix does most: another build also changes the driver that is needed.
    fn rank<'j>(&self, judgement: &'j Judgement) -> (bool, Verdict, u8, Option<&'j DriverUpgrade>, bool) {
        let weight = match judgement.code {
            Some(Code::NodeBroken) => 0,
            Some(Code::LibraryHazard) => 3,
            Some(Code::NoKernelImage | Code::CompilerLacksDevice | Code::VariantMissing) => 2,
            _ => 1,
        };
        let upgrade = judgement.fixes.iter().find_map(|fix| match fix {
            Fix::UpgradeDriver(upgrade) => Some(upgrade),
            _ => None,
        });
        let names_toolkit = judgement.fixes.iter().any(|fix| matches!(fix, Fix::NoDriverHelps(_, Some(_))));
        (!self.passes(judgement), judgement.verdict, weight, upgrade, names_toolkit)
    }

    fn culprits(&mut self, cause: Judgement, group: NodeGroupId) -> &mut Culprits<'a> {
        let culprits = self.causes.entry(Judgement { image: None, summary: None, ..cause }).or_default();
        culprits.groups.insert(group);
        culprits
    }

    fn blame(&mut self, subject: Subject<'a>, judgement: &Judgement, group: NodeGroupId) {
        if judgement.verdict < Verdict::Jit {
            return;
        }
        let mut cause = judgement.clone();
        match subject.package.filter(|_| !subject.is_own) {
            Some(package) => {
                cause.message = cause.summary.take().unwrap_or(cause.message);
                let place = self.places.get(&package.environment).map(|place| format!(" in {place}"));
                let title = package.title() + &place.unwrap_or_default();
                let culprits = self.culprits(cause, group);
                if culprits.packages.insert((prominence(package), title)) && is_framework(package) {
                    culprits.frameworks.push(package);
                }
            }
            None => self.culprits(cause, group).files.push(subject.name),
        }
    }

    /// The codes that fail or are unknown on each group.
    pub(super) fn codes_by_group(&self) -> BTreeMap<NodeGroupId, BTreeSet<String>> {
        let mut codes = BTreeMap::<_, BTreeSet<_>>::new();
        let is_open = |cause: &Judgement| {
            !self.passes(cause) || (cause.verdict == Verdict::Unknown && cause.accepted.is_none())
        };
        for (cause, culprits) in self.causes.iter().filter(|(cause, _)| is_open(cause)) {
            for group in &culprits.groups {
                codes.entry(*group).or_default().insert(cause.code_or_verdict());
            }
        }
        codes
    }

    /// Blames each package for its worst, once all files are judged.
    pub(super) fn close(&mut self, census: &Census) -> Vec<PackageResult> {
        let mut by_verdict = BTreeMap::<_, NodeGroups>::new();
        let worst = std::mem::take(&mut self.worst);
        let lacks_code =
            |judgement: &Judgement| judgement.code == Some(Code::NoKernelImage) && !self.passes(judgement);
        let of_frameworks =
            worst.iter().filter(|((key, ..), (_, own))| lacks_code(own) && is_framework(self.packages[key]));
        let needing_other_build: BTreeSet<_> =
            of_frameworks.map(|((key, group, _), _)| (key.0, *group)).collect();
        for ((key, group, _), (subject, judgement)) in worst {
            // Another build of the framework brings other packages, so a driver for these would be wasted.
            let is_moot =
                judgement.code == Some(Code::DriverTooOld) && needing_other_build.contains(&(key.0, group));
            if !subject.is_own && !is_moot {
                self.blame(subject, &judgement, group);
            }
            let outcome = (key, Reverse(judgement.verdict), self.passes(&judgement), judgement.code);
            by_verdict.entry(outcome).or_default().insert(group);
        }
        let result =
            |((key, Reverse(verdict), passes, code), groups): ((PackageKey<'a>, _, _, Option<Code>), _)| {
                PackageResult {
                    name: key.1.clone(),
                    version: self.packages[&key].version.clone(),
                    environment: key.0.clone(),
                    verdict,
                    unrecognized_verdict: None,
                    passes,
                    code: code.map(|code| code.to_string()),
                    nodes: census.nodes(&groups),
                }
            };
        let by_prominence =
            by_verdict.into_iter().sorted_by_key(|((key, ..), _)| prominence(self.packages[key]));
        by_prominence.map(result).collect()
    }

    /// The worst first, and then those of most nodes. `replacements` need all the nodes that the check is about.
    pub(super) fn finish(self, census: &Census, replacements: Option<&Replacements<'_>>) -> Vec<Cause> {
        let cause = |(judgement, culprits): (&Judgement, &Culprits<'a>)| {
            let named = replacements.map(|own| own.fixes(judgement, &culprits.frameworks, &culprits.groups));
            let fixes = named.unwrap_or_else(|| judgement.fixes.clone());
            let fix =
                WordedFix::from(fixes.for_devices(census.nvidia_capabilities(&culprits.groups)).phrase());
            Cause {
                verdict: judgement.verdict,
                unrecognized_verdict: None,
                passes: self.passes(judgement),
                code: judgement.code.map(|code| code.to_string()),
                message: judgement.message.clone(),
                fix: fix.text,
                fix_parts: fix.parts,
                accepted: judgement.accepted.clone(),
                packages: culprits.packages.iter().map(|(_, title)| title.clone()).collect(),
                files: culprits.files.iter().copied().unique().cloned().collect(),
                nodes: census.nodes(&culprits.groups),
            }
        };
        let causes = self.causes.iter().map(cause);
        causes
            .sorted_by_key(|cause| (cause.passes, Reverse(cause.verdict), Reverse(cause.nodes.count)))
            .collect()
    }
}

/// People choose a framework, and get NVIDIA's libraries with it.
fn prominence(package: &Package) -> u8 {
    match package.name.as_str() {
        _ if is_framework(package) => 0,
        name if name.starts_with("nvidia-") || name.starts_with("libcu") || name.starts_with("cuda-") => 2,
        _ => 1,
    }
}
