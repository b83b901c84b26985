//! What needs attention in a fleet: broken nodes, library hazards, and measurements that contradict the tables.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::code::{Code, Severity};
use crate::finding::{Finding, Fixes, fix_of, fix_of_code};
use crate::fleet::{Census, Fleet, Grouping, NodeGroup, NodeGroupId, NodeGroups, NodeSet, Selector};
use crate::libraries::all_hazards;
use crate::node::Problem;
use crate::plan::node_findings;
use crate::value::{NodeId, Text, Timestamp, open_keyword, with_open_keywords};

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
    #[serde(deserialize_with = "with_open_keywords")]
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
    #[serde(skip_serializing_if = "Severity::is_unrecognized")]
    #[schema(required = true)]
    pub severity: Severity,
    /// A newer server's word for `severity`.
    #[serde(rename = "severity", skip_deserializing, skip_serializing_if = "Option::is_none")]
    #[schema(ignore)]
    unrecognized_severity: Option<String>,
    /// The cause, for a person. Past 20 messages of one code, one last group holds the rest.
    pub message: String,
    /// What to change; null only from an older server.
    pub fix: Option<String>,
    /// The first ten files concerned.
    pub paths: Vec<String>,
    /// The first ten environments concerned.
    pub environments: Vec<String>,
    /// The nodes concerned.
    pub nodes: NodeSet,
}

impl ProblemGroup {
    /// The word for `severity`, also if only a newer server knows it.
    #[doc(hidden)]
    pub fn severity_word(&self) -> String {
        self.unrecognized_severity.clone().unwrap_or_else(|| self.severity.to_string())
    }
}

open_keyword!(ProblemGroup { severity: Severity, unrecognized_severity });

impl Fleet {
    /// What needs attention on the nodes that `selector` chooses.
    pub fn problems(&self, selector: Option<&Selector>, now: Timestamp) -> Problems {
        let census = Census::take(self, Grouping::ByClassAndStack, selector, None, now);
        Problems::of(&census, &census.without_stacks())
    }

    /// What needs attention on one node, without a look at the others. Nothing, for a node that is not there.
    pub fn problems_of_node(&self, id: &NodeId, now: Timestamp) -> Vec<ProblemGroup> {
        let Some(node) = self.node(id) else { return Vec::new() };
        let census = Census::of_node(node, now);
        Problems::of(&census, &census).problems
    }
}

impl Problems {
    pub(super) fn of(census: &Census, without_stacks: &Census) -> Self {
        let mut causes = Causes::default();
        let mut unreported = NodeGroups::new();
        for (id, group) in census.groups.iter().enumerate() {
            causes.add_reported(id, group);
            causes.add_hazards(id, group);
            if group.lacks_library_report() {
                unreported.insert(id);
            }
        }
        let mut problems = causes.finish(census);
        problems.extend(node_findings(without_stacks).into_iter().filter_map(ProblemGroup::of_finding));
        problems.sort_by(|a, b| (a.severity, &a.code).cmp(&(b.severity, &b.code)));
        let node_count = census.groups.iter().map(|group| group.count).sum();
        Self { node_count, problems, unreported: census.nodes(&unreported) }
    }
}

impl ProblemGroup {
    fn of_finding(finding: Finding) -> Option<Self> {
        let fix = finding.fix.unwrap_or_else(|| fix_of_code(&finding.code).to_owned());
        Some(Self {
            severity: Code::parse(&finding.code)?.severity().of_problem()?,
            unrecognized_severity: None,
            code: finding.code,
            message: finding.message,
            fix: Some(fix),
            paths: Vec::new(),
            environments: Vec::new(),
            nodes: finding.nodes,
        })
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct CauseText {
    message: String,
    fix: CauseFix,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum CauseFix {
    Worded(String),
    /// Its words depend on the GPUs of all the cause's nodes.
    OfHazard(Fixes),
}

impl CauseFix {
    fn for_nodes(self, groups: &NodeGroups, census: &Census) -> String {
        match self {
            Self::Worded(fix) => fix,
            Self::OfHazard(fixes) => {
                fixes.for_devices(census.nvidia_capabilities(groups)).phrase().to_string()
            }
        }
    }
}

/// Where one cause was found.
#[derive(Default)]
struct Evidence<'a> {
    groups: NodeGroups,
    paths: BTreeSet<&'a str>,
    environments: BTreeSet<&'a str>,
}

impl Evidence<'_> {
    fn merge(mut self, other: Self) -> Self {
        self.groups.extend(other.groups);
        self.paths.extend(other.paths);
        self.environments.extend(other.environments);
        self
    }
}

/// By severity and code, then by text.
#[derive(Default)]
struct Causes<'a>(BTreeMap<(Severity, &'a str), BTreeMap<CauseText, Evidence<'a>>>);

impl<'a> Causes<'a> {
    fn add(
        &mut self,
        id: NodeGroupId,
        severity: Severity,
        code: &'a str,
        text: CauseText,
    ) -> &mut Evidence<'a> {
        let of_code = self.0.entry((severity, code)).or_default();
        let evidence = of_code.entry(text).or_default();
        evidence.groups.insert(id);
        evidence
    }

    fn add_reported(&mut self, id: NodeGroupId, group: &NodeGroup<'a>) {
        let problems = &group.stack().problems;
        let has_named_cause =
            group.profile().lacks_open_module || problems.iter().any(Problem::explains_init_failure);
        for problem in problems {
            let is_news = match problem.known_code() {
                Some(Code::NoGpu) => !group.profile().gpus.is_empty(),
                Some(Code::CudaInitFailed) => !has_named_cause,
                _ => true,
            };
            if is_news {
                let text = CauseText {
                    message: problem.message.to_string(),
                    fix: CauseFix::Worded(fix_of(problem).to_owned()),
                };
                let evidence = self.add(id, problem.severity(), problem.code.as_str(), text);
                evidence.paths.extend(problem.path.as_ref().map(Text::as_str));
            }
        }
    }

    fn add_hazards(&mut self, id: NodeGroupId, group: &NodeGroup<'a>) {
        for (environment, hazard) in all_hazards(group.profile(), group.stack()) {
            let note = hazard.note;
            let severity = note.code.severity().of_problem().unwrap_or(Severity::Hazard);
            let text = CauseText { message: note.message, fix: CauseFix::OfHazard(note.fixes) };
            let evidence = self.add(id, severity, note.code.as_str(), text);
            evidence.paths.extend(hazard.paths.into_iter().map(Text::as_str));
            evidence.environments.insert(environment);
        }
    }

    fn finish(self, census: &Census) -> Vec<ProblemGroup> {
        let first = |names: BTreeSet<&str>| names.into_iter().take(MAX_NAMES).map(str::to_owned).collect();
        let mut finished = Vec::new();
        for ((severity, code), causes) in self.0 {
            for (text, evidence) in largest_first(causes, census) {
                finished.push(ProblemGroup {
                    code: code.to_owned(),
                    severity,
                    unrecognized_severity: None,
                    message: text.message,
                    fix: Some(text.fix.for_nodes(&evidence.groups, census)),
                    paths: first(evidence.paths),
                    environments: first(evidence.environments),
                    nodes: census.nodes(&evidence.groups),
                });
            }
        }
        finished
    }
}

/// The causes with the most nodes, then one entry for the rest.
fn largest_first<'a>(
    causes: BTreeMap<CauseText, Evidence<'a>>,
    census: &Census,
) -> Vec<(CauseText, Evidence<'a>)> {
    let mut by_size =
        causes.into_iter().sorted_by_cached_key(|(_, evidence)| Reverse(census.count(&evidence.groups)));
    let mut largest = by_size.by_ref().take(MAX_GROUPS_OF_A_CODE).collect_vec();
    let message = format!("{} more causes; each node's report has its own", by_size.len());
    if let Some(rest) = by_size.map(|(_, evidence)| evidence).reduce(Evidence::merge) {
        let fix =
            CauseFix::Worded("List the problems of fewer nodes, with a selector such as id=NAME".to_owned());
        largest.push((CauseText { message, fix }, rest));
    }
    largest
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::code::Subject;
    use crate::node::Inventory;

    fn node(capability: &str, driver: &str) -> Value {
        json!({"driver": {"version": driver}, "devices": [{"capability": capability, "count": 2}]})
    }

    fn with(mut node: Value, field: &str, value: Value) -> Value {
        node[field] = value;
        node
    }

    /// `versions` is a list of `name=version` with spaces.
    fn software(versions: &str) -> Value {
        let pairs = versions.split(' ').filter_map(|pair| pair.split_once('='));
        pairs.map(|(name, version)| json!({"name": name, "version": version})).collect()
    }

    /// Between them they have every problem that is worked out, not reported.
    fn troubled_nodes() -> Vec<Value> {
        let copies = json!([{"name": "nccl", "version": "2.20", "header_version": "2.27",
                             "shadowed_by": {"path": "/old/libnccl.so.2", "version": "2.18"}}]);
        vec![
            node("7.0", "590"),
            node("10.0", "535"),
            node("15.0", "580"),
            json!({"devices": [{}, {"capability": "8.0"}]}),
            json!({"driver": {"version": "580", "flavour": "proprietary"}, "devices": [{"capability": "12.0"}]}),
            with(
                node("9.0", "580"),
                "devices",
                json!([{"capability": "9.0", "selftest": {"max_ptx_isa": "8.2"}}]),
            ),
            with(node("9.0", "580"), "labels", json!({"gpufleet/ignore": "true"})),
            with(node("9.0", "580"), "labels", json!({"gpufleet/retirement-held": "true"})),
            with(node("9.0", "580"), "last_seen", json!("2026-01-01T00:00:00Z")),
            with(node("7.0", "570"), "libraries", software("cudnn=9.11 cudart=13.0 nvrtc=13.0 cupti=13.0")),
            with(
                node("10.0", "580"),
                "libraries",
                software("cublas=12.9 cudnn=9.10.0 cusparse=12.3.1 nvjitlink=12.3"),
            ),
            with(node("10.0", "580"), "compilers", software("ptxas=12.4.131")),
            with(node("9.0", "580"), "libraries", copies),
        ]
    }

    fn problems(nodes: Vec<Value>) -> Vec<ProblemGroup> {
        let named =
            nodes.into_iter().enumerate().map(|(index, node)| with(node, "id", json!(format!("n{index}"))));
        let inventory: Inventory = serde_json::from_value(json!({"nodes": named.collect_vec()})).unwrap();
        Fleet::from(&inventory).problems(None, "2026-06-01T00:00:00Z".parse().unwrap()).problems
    }

    fn reporting(problem: Value) -> Value {
        with(node("9.0", "580"), "problems", json!([problem]))
    }

    #[test]
    fn every_problem_of_every_code_has_a_fix() {
        let of_subject = |subject| Code::ALL.iter().filter(move |code| code.subject() == subject);
        let reported =
            of_subject(Subject::Report).map(|code| code.as_str()).chain(["of_a_newer_agent"]).collect_vec();
        let mut nodes = troubled_nodes();
        nodes.extend(reported.iter().map(|code| reporting(json!({"code": code, "message": "It failed"}))));
        let lost =
            |index| reporting(json!({"code": "gpu_lost", "message": format!("GPU {index}"), "fix": ""}));
        nodes.extend((0..=MAX_GROUPS_OF_A_CODE).map(lost));

        let found = problems(nodes);
        let worked_out =
            of_subject(Subject::Node).chain(of_subject(Subject::Libraries)).map(|code| code.as_str());
        for code in worked_out.chain(reported) {
            assert!(found.iter().any(|problem| problem.code == code), "no node has {code}");
        }
        for problem in found {
            assert!(problem.fix.as_ref().is_some_and(|fix| !fix.is_empty()), "{problem:?}");
        }
    }

    #[test]
    fn a_problems_own_fix_wins() {
        let found =
            problems(vec![reporting(json!({"code": "gpu_lost", "message": "GPU 1", "fix": "Reseat it"}))]);
        assert_eq!(found[0].fix.as_deref(), Some("Reseat it"));
    }
}
