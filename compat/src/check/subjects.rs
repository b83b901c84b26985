//! Sorts a request into environments, and has each of them judged on some groups of nodes.

use std::sync::LazyLock;

use itertools::Itertools;

use super::acceptances::PolicyUse;
use super::causes::Subject;
use super::checked_nodes::CheckedNodes;
use super::container::{ContainerCheck, ContainerContents, check_platforms};
use super::contents::EnvironmentContents;
use super::file_checks::FileChecker;
use super::hosts::BuiltHosts;
use super::judgement::Judgement;
use super::libraries::LibraryRequirements;
use super::package_checks::check_packages;
use super::pools::GroupOutcomes;
use super::results::{BinaryResults, Detail, Results};
use super::served::ServedVendors;
use super::state::CheckState;
use super::{Binary, CheckError, CheckQuery, CheckRequest, CheckedImage, Policy, Verdict, spelling};
use crate::code::Code;
use crate::finding::{Findings, Note, RequestFix};
use crate::fleet::{Census, Grouping, NodeGroups};
use crate::gpu::Vendor;

static NO_POLICY: LazyLock<Policy> = LazyLock::new(Policy::default);

/// What stands for a build not yet made.
pub(super) fn planned_binary(request: &CheckRequest) -> Result<Option<Binary>, CheckError> {
    let targets = request.targets.as_ref();
    targets.map(|targets| spelling::planned_binary(targets.as_str(), request.toolkit)).transpose()
}

/// All of a request that no node changes.
pub(super) struct Subjects<'a> {
    request: &'a CheckRequest,
    planned: Option<&'a Binary>,
    query: &'a CheckQuery,
    policy: &'a Policy,
    on_nodes: Vec<EnvironmentContents<'a>>,
    containers: Vec<ContainerContents<'a>>,
    requirements: LibraryRequirements<'a>,
}

pub(super) struct Judged<'a> {
    pub(super) state: CheckState<'a>,
    pub(super) outcomes: GroupOutcomes,
    pub(super) served: ServedVendors<'a>,
    pub(super) images: Vec<CheckedImage>,
    /// Why a strict check fails, whatever the nodes.
    pub(super) strict_obstacle: Option<&'static str>,
}

fn all_contents<'c, 'a>(
    on_nodes: &'c [EnvironmentContents<'a>],
    containers: &'c [ContainerContents<'a>],
) -> Vec<&'c EnvironmentContents<'a>> {
    on_nodes.iter().chain(containers.iter().flat_map(|own| &own.environments)).collect()
}

impl<'a> Subjects<'a> {
    pub(super) fn new(request: &'a CheckRequest, planned: Option<&'a Binary>, query: &'a CheckQuery) -> Self {
        let policy = request.policy.as_ref().unwrap_or(&NO_POLICY);
        let packages = request.packages.iter().filter(|package| !request.is_in_image(&package.environment));
        let on_nodes = EnvironmentContents::all_of(
            request.binaries.iter().chain(planned).filter(|binary| !request.is_in_image(&binary.name)),
            &packages.collect_vec(),
            &policy.part,
        );
        let containers = ContainerContents::all_of(request, &policy.part);
        let requirements = LibraryRequirements::new(request, query, &all_contents(&on_nodes, &containers));
        Self { request, planned, query, policy, on_nodes, containers, requirements }
    }

    pub(super) fn binaries(&self) -> impl Iterator<Item = &'a Binary> {
        self.request.binaries.iter().chain(self.planned)
    }

    /// Whether a verdict depends on the libraries and compilers that the nodes have.
    pub(super) fn uses_stacks(&self) -> bool {
        !self.requirements.is_empty() || self.on_nodes.iter().any(EnvironmentContents::may_use_nodes)
    }

    pub(super) fn grouping(&self) -> Grouping {
        match (self.request.images.is_empty(), self.uses_stacks()) {
            (false, and_stack) => Grouping::ForContainers { and_stack },
            (true, true) => Grouping::ByClassAndStack,
            (true, false) => Grouping::ByClass,
        }
    }

    /// What is found borrows from this call, so `finish` makes the answer of it.
    pub(super) fn judge<T>(
        &self,
        census: &Census<'_>,
        mut warnings: Findings,
        detail: Detail,
        finish: impl FnOnce(Judged<'_>) -> T,
    ) -> T {
        let Self { request, query, on_nodes, containers, .. } = self;
        let contents = all_contents(on_nodes, containers);
        let libraries_alone = Binary::new("libraries");
        let nodes = CheckedNodes::new(census, query, &mut warnings);
        let container_checks =
            containers.iter().map(|contents| ContainerCheck::new(contents, &nodes)).collect_vec();
        let is_strict = query.strict == Some(true);
        let results = Results::new(census, PolicyUse::new(self.policy), is_strict, detail);
        let mut state = CheckState::new(&nodes, &self.requirements, results, warnings);

        if self.binaries().next().is_none() && request.images.is_empty() {
            check_libraries_alone(&mut state, &libraries_alone);
        }
        state.results.causes.name_environments(&contents, &request.images);
        let images = request
            .images
            .iter()
            .flat_map(|image| check_platforms(&mut state, census, image, containers))
            .collect();
        for container in &container_checks {
            container.run(&mut state);
        }
        let hosts = BuiltHosts::of(on_nodes);
        for environment in on_nodes {
            FileChecker::check_all(&mut state, environment, &hosts);
            check_packages(&mut state, environment, &hosts);
        }
        let has_unread = warn_of_unread(&mut state, request);
        let served = ServedVendors::of(&contents);
        state.checked.retain(|id| served.includes(nodes.gpus[*id].vendor));
        let outcomes = outcomes(&state);
        warn_of_unchecked(&mut state, &outcomes, served.why_not_others().as_deref());

        let strict_obstacle = if is_strict && has_unread {
            Some("files that could hold GPU code were not read")
        } else if is_strict && contents.iter().any(|contents| contents.environment.is_for_cpu()) {
            Some("PyTorch is built for CPUs only")
        } else {
            None
        };
        finish(Judged { state, outcomes, served, images, strict_obstacle })
    }
}

fn check_libraries_alone<'a>(state: &mut CheckState<'a>, stand_in: &'a Binary) {
    let subject = Subject { name: &stand_in.name, package: None, is_own: true };
    let (built, _) = state.requirements.of(stand_in);
    state.has_subject = Vendor::ALL.into_iter().any(|vendor| state.requirements.concern(vendor));
    let mut results = BinaryResults::default();
    for (gpus_id, gpus) in state.nodes.gpus.iter().enumerate() {
        if state.requirements.concern(gpus.vendor) {
            state.checked.insert(gpus_id);
            let mut found = state.obstacles_on_node(gpus_id, &built);
            found.insert(0, Judgement::new(Verdict::Compatible, "The libraries suit", None));
            state.results.record(&mut results, subject, None, gpus.group_id, found);
        }
    }
    state.results.add(subject, results);
}

/// Returns whether a file was not read, and the policy does not accept that.
fn warn_of_unread(state: &mut CheckState<'_>, request: &CheckRequest) -> bool {
    let policy = &mut state.results.policy;
    let open = request
        .unread
        .iter()
        .filter(|file| policy.accept(None, file.name.as_str(), Code::FileUnread.as_str(), None).is_none());
    let open = open.collect_vec();
    if let [first, others @ ..] = &open[..] {
        let message =
            format!("{} is {}{}", first.name, first.reason, and_more(others.len(), "were not read"));
        state.warnings.add(Note::new(Code::FileUnread, message).fix(RequestFix::CheckUnpacked), []);
    }
    let outside = request.binaries.iter().filter(|binary| binary.has_gpu_code() || binary.soname.is_some());
    let mut outside = outside.filter_map(|binary| Some((&binary.name, binary.read_outside.as_ref()?)));
    if let Some((name, target)) = outside.next() {
        let message = format!(
            "{name} was read through a link, as {target}{}",
            and_more(outside.count(), "lie outside the given paths")
        );
        state.warnings.add(Note::new(Code::ReadOutside, message), []);
    }
    for note in state.results.policy.unused() {
        state.warnings.add(note, []);
    }
    !open.is_empty()
}

fn and_more(count: usize, predicate: &str) -> String {
    if count == 0 { String::new() } else { format!("; it and {count} more {predicate}") }
}

fn outcomes(state: &CheckState<'_>) -> GroupOutcomes {
    let checked: NodeGroups = state.checked.iter().map(|id| state.nodes.gpus[*id].group_id).collect();
    let mut outcomes = GroupOutcomes::default();
    for group in state.nodes.gpus.iter().map(|gpus| gpus.group_id) {
        let outcome = if state.results.refused.contains(&group) {
            &mut outcomes.fails
        } else if !checked.contains(&group) {
            &mut outcomes.not_served
        } else if state.results.doubted.contains(&group) {
            &mut outcomes.unknown
        } else {
            &mut outcomes.runs
        };
        outcome.insert(group);
    }
    outcomes
}

fn warn_of_unchecked(state: &mut CheckState<'_>, outcomes: &GroupOutcomes, why_unserved: Option<&str>) {
    let checked_vendors = state.checked.iter().map(|id| state.nodes.gpus[*id].vendor).collect();
    for (gpus_id, gpus) in state.nodes.gpus.iter().enumerate() {
        // GPUs of unknown vendor are listed for each vendor, and one check of them is enough.
        let is_checked_as_other = gpus.devices.is_empty() && !outcomes.not_served.contains(&gpus.group_id);
        let has_code = state.has_subject || !state.not_judged.is_empty();
        if has_code && !state.checked.contains(&gpus_id) && !is_checked_as_other {
            let message = match why_unserved {
                Some(cause) => format!("Not served: {cause}, and not for the vendor {}", gpus.vendor),
                None => format!(
                    "Not served: nothing that was given is for these GPUs of the vendor {}",
                    gpus.vendor
                ),
            };
            state.warnings.add(Note::new(Code::VendorUnchecked, message), [&gpus.group_id]);
        }
    }
    for message in state.requirements.unapplied(&checked_vendors) {
        state.warnings.add(Note::new(Code::LibraryUnchecked, message), []);
    }
}
