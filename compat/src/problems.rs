//! What needs attention in a fleet: broken nodes, library hazards, and measurements that contradict the tables.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::census::{Census, Cohort, CohortId, NodeSet};
use crate::code::{Code, Severity, Subject};
use crate::fleet::Fleet;
use crate::libraries::{Hazard, hazards};
use crate::node::{Library, NodeId, Problem, Profile, Stack, Text};
use crate::plan::{Finding, PlanQuery};
use crate::selector::Selector;
use crate::tables::tables;
use crate::target::Suffix;
use crate::time::Timestamp;

const MAX_NAMES: usize = 10;
/// Messages can name one node's own GPUs, and would then be as many as the nodes.
const MAX_GROUPS_OF_A_CODE: usize = 20;

/// What needs attention.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Problems {
    /// The nodes that match.
    pub node_count: u64,
    /// Worst first, then by code, then by the number of nodes.
    pub problems: Vec<ProblemGroup>,
    /// GPU nodes that have never reported libraries, so that their hazards are unknown.
    pub unreported: NodeSet,
}

/// The nodes that share one problem.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ProblemGroup {
    /// What kind it is; an open set.
    pub code: String,
    /// How much it matters.
    pub severity: Severity,
    /// The cause, for a person. Past 20 messages of one code, one last group holds the rest.
    pub message: String,
    /// The mend; null if the message has it, or none is known.
    pub fix: Option<String>,
    /// The first ten files concerned.
    pub paths: Vec<String>,
    /// The first ten environments concerned.
    pub environments: Vec<String>,
    /// The nodes concerned.
    pub nodes: NodeSet,
}

#[derive(Default)]
struct Evidence<'a> {
    cohorts: BTreeSet<CohortId>,
    paths: BTreeSet<&'a str>,
    environments: BTreeSet<&'a str>,
}

type MessageAndFix = (String, Option<String>);

/// By severity and code, then by text.
#[derive(Default)]
struct Groups<'a>(BTreeMap<(Severity, &'a str), BTreeMap<MessageAndFix, Evidence<'a>>>);

impl Fleet {
    /// What needs attention on the nodes that `selector` chooses.
    pub fn problems(&self, selector: Option<&Selector>, now: Timestamp) -> Problems {
        let census = Census::take_with_stacks(self, selector, None, now);
        self.problems_of(&census, &census.without_stacks())
    }

    /// What needs attention on one node, without a look at the others. Nothing, for a node that is not there.
    pub fn problems_of_node(&self, id: &NodeId, now: Timestamp) -> Vec<ProblemGroup> {
        let census = self.member(id).map(|member| Census::of_member(member, now));
        census.map(|census| self.problems_of(&census, &census).problems).unwrap_or_default()
    }

    pub(crate) fn node_findings(&self, census: &Census) -> impl Iterator<Item = ProblemGroup> + use<> {
        let (plan, ()) = self.plan_then(census, &PlanQuery::default(), |_| ());
        plan.uncovered.into_iter().chain(plan.warnings).filter_map(of_finding)
    }

    pub(crate) fn problems_of(&self, census: &Census, without_stacks: &Census) -> Problems {
        let (mut groups, mut unreported) = (Groups::default(), BTreeSet::new());
        for (id, cohort) in census.cohorts.iter().enumerate() {
            groups.add_reported(id, cohort);
            groups.add_hazards(id, cohort);
            if cohort.stack().libraries.is_none() && cohort.profile().may_have_gpu(None) {
                unreported.insert(id);
            }
        }
        let mut problems = groups.finish(census);
        problems.extend(self.node_findings(without_stacks));
        problems.sort_by(|a, b| (a.severity, &a.code).cmp(&(b.severity, &b.code)));
        let node_count = census.cohorts.iter().map(|cohort| cohort.count).sum();
        Problems { node_count, problems, unreported: census.nodes(&unreported) }
    }
}

fn of_finding(Finding { code, message, fix, nodes }: Finding) -> Option<ProblemGroup> {
    let known = Code::parse(&code).filter(|known| known.subject() == Subject::Node)?;
    let severity = known.severity().of_problem()?;
    Some(ProblemGroup { code, severity, message, fix, paths: Vec::new(), environments: Vec::new(), nodes })
}

fn severity(problem: &Problem) -> Severity {
    match problem.code.as_str() {
        "identity_conflict" | "library_unloadable" | "library_stub_libcuda" | "library_selftest_failed" => {
            Severity::Hazard
        }
        _ if problem.breaks_gpus() => Severity::Broken,
        _ => Severity::Notice,
    }
}

/// NVRTC's own list of targets is a measurement of its toolkit's rows.
fn contradiction(nvrtc: &Library) -> Option<Hazard<'_>> {
    let toolkit = nvrtc.version.as_ref()?.toolkit().filter(|toolkit| tables().toolkit(*toolkit).is_some())?;
    let rows =
        tables().targets.iter().filter(|row| row.target.suffix == Suffix::Plain && row.in_toolkit(toolkit));
    let expected: BTreeSet<_> = rows.map(|row| row.target).collect();
    let listed: BTreeSet<_> = nvrtc.targets.iter().copied().collect();
    let disputed = expected.symmetric_difference(&listed).join(", ");
    (!listed.is_empty() && !disputed.is_empty()).then(|| Hazard {
        code: "tables_contradicted",
        name: "nvrtc".into(),
        message: format!("NVRTC {toolkit} and gpufleet's tables disagree on whether it builds {disputed}"),
        fix: "Upgrade gpufleet, and report this if it stays".into(),
        paths: nvrtc.path.iter().collect(),
    })
}

/// Those of every environment of a node, each with its environment.
pub(crate) fn all_hazards<'a>(
    profile: &'a Profile,
    stack: &'a Stack,
) -> impl Iterator<Item = (&'a str, Hazard<'a>)> {
    stack.environments().flat_map(move |environment| {
        let contradictions =
            stack.libraries_in(environment).filter(|l| l.is("nvrtc")).filter_map(contradiction);
        hazards(profile, stack, environment)
            .into_iter()
            .chain(contradictions)
            .map(move |hazard| (environment, hazard))
    })
}

impl<'a> Groups<'a> {
    fn add(&mut self, id: CohortId, kind: (Severity, &'a str), text: MessageAndFix) -> &mut Evidence<'a> {
        let evidence = self.0.entry(kind).or_default().entry(text).or_default();
        evidence.cohorts.insert(id);
        evidence
    }

    fn add_reported(&mut self, id: CohortId, cohort: &Cohort<'a>) {
        let problems = &cohort.stack().problems;
        let has_named_cause = problems.iter().any(Problem::explains_init_failure);
        for problem in problems {
            let is_news = match problem.code.as_str() {
                Problem::NO_GPU => !cohort.profile().gpus.is_empty(),
                "cuda_init_failed" => !has_named_cause,
                _ => true,
            };
            if is_news {
                let text = (problem.message.to_string(), problem.fix.as_ref().map(Text::to_string));
                let evidence = self.add(id, (severity(problem), problem.code.as_str()), text);
                evidence.paths.extend(problem.path.as_ref().map(Text::as_str));
            }
        }
    }

    fn add_hazards(&mut self, id: CohortId, cohort: &Cohort<'a>) {
        for (environment, hazard) in all_hazards(cohort.profile(), cohort.stack()) {
            let evidence = self.add(id, (Severity::Hazard, hazard.code), (hazard.message, Some(hazard.fix)));
            evidence.paths.extend(hazard.paths.into_iter().map(Text::as_str));
            evidence.environments.insert(environment);
        }
    }

    fn finish(self, census: &Census) -> Vec<ProblemGroup> {
        let size =
            |evidence: &Evidence| evidence.cohorts.iter().map(|id| census.cohorts[*id].count).sum::<u64>();
        let first = |names: BTreeSet<&str>| names.into_iter().take(MAX_NAMES).map(str::to_owned).collect();
        let mut finished = Vec::new();
        for ((severity, code), groups) in self.0 {
            let mut groups = groups.into_iter().sorted_by_cached_key(|(_, evidence)| Reverse(size(evidence)));
            let largest = groups.by_ref().take(MAX_GROUPS_OF_A_CODE).collect_vec();
            let text = (format!("{} more causes; each node's report has its own", groups.len()), None);
            let rest = groups.map(|(_, evidence)| evidence).reduce(|mut all, evidence| {
                all.cohorts.extend(evidence.cohorts);
                all.paths.extend(evidence.paths);
                all.environments.extend(evidence.environments);
                all
            });
            finished.extend(largest.into_iter().chain(rest.map(|rest| (text, rest))).map(
                |((message, fix), e)| {
                    let (paths, environments, nodes) =
                        (first(e.paths), first(e.environments), census.nodes(&e.cohorts));
                    ProblemGroup { code: code.to_owned(), severity, message, fix, paths, environments, nodes }
                },
            ));
        }
        finished
    }
}
