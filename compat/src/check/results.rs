//! Gathers like judgements into results, and draws the conclusion from them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::acceptances::PolicyUse;
use super::causes::{Causes, Subject};
use super::judgement::Judgement;
use super::replacements::Replacements;
use super::{Cause, CheckResult, Verdict};
use crate::code::Code;
use crate::finding::WordedFix;
use crate::fleet::{Census, NodeGroupId, NodeGroups, NodeSet};
use crate::gpu::GpuCapability;
use crate::value::counted;

/// One binary's judgements: the worst first, then by device.
#[derive(Default)]
pub(super) struct BinaryResults(BTreeMap<(Reverse<Verdict>, Option<GpuCapability>, Judgement), NodeGroups>);

fn joined(found: &[Judgement]) -> Option<Judgement> {
    found.split_first().map(|(first, others)| first.and(others))
}

impl BinaryResults {
    fn add(&mut self, judgement: Option<Judgement>, device: Option<&GpuCapability>, group: NodeGroupId) {
        if let Some(judgement) = judgement {
            self.0.entry((Reverse(judgement.verdict), device.cloned(), judgement)).or_default().insert(group);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// How much of a check's answer is wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Detail {
    /// Only how each group of nodes fares.
    Outcomes,
    Causes,
    Everything,
}

pub(super) struct Conclusion {
    pub(super) ok: bool,
    pub(super) message: String,
}

impl Conclusion {
    fn passes(ending: &str) -> Self {
        Self { ok: true, message: format!("The check passes{ending}") }
    }

    pub(super) fn fails(ending: &str) -> Self {
        Self { ok: false, message: format!("The check FAILS{ending}") }
    }
}

pub(super) struct Results<'a> {
    census: &'a Census<'a>,
    pub(super) detail: Detail,
    pub(super) policy: PolicyUse<'a>,
    pub(super) causes: Causes<'a>,
    results: Vec<CheckResult>,
    /// The groups that have a result which does not pass.
    pub(super) refused: NodeGroups,
    /// Those with a result that is unknown, and is not accepted.
    pub(super) doubted: NodeGroups,
    /// Those with any other result.
    pub(super) decided: NodeGroups,
    /// For each group, the codes of its results that do not pass.
    pub(super) refusals: BTreeMap<NodeGroupId, BTreeSet<Option<Code>>>,
    failure_count: usize,
    /// Most binaries of a build fare alike on the same nodes.
    node_sets: HashMap<NodeGroups, NodeSet>,
}

impl<'a> Results<'a> {
    pub(super) fn new(census: &'a Census, policy: PolicyUse<'a>, is_strict: bool, detail: Detail) -> Self {
        Self {
            census,
            detail,
            policy,
            causes: Causes::new(if is_strict { Verdict::Compatible } else { Verdict::Unknown }),
            results: Vec::new(),
            refused: NodeGroups::new(),
            doubted: NodeGroups::new(),
            decided: NodeGroups::new(),
            refusals: BTreeMap::new(),
            failure_count: 0,
            node_sets: HashMap::new(),
        }
    }

    /// Adds all that was found of `subject` on one GPU of one group to `results`, as one judgement.
    pub(super) fn record(
        &mut self,
        results: &mut BinaryResults,
        subject: Subject<'a>,
        device: Option<&GpuCapability>,
        group: NodeGroupId,
        mut found: Vec<Judgement>,
    ) {
        for judgement in &mut found {
            if !self.causes.passes(judgement) || judgement.verdict == Verdict::Unknown {
                let code = judgement.code_or_verdict();
                judgement.accepted =
                    self.policy.accept(subject.package, subject.name.as_str(), &code, device);
            }
            if self.detail != Detail::Outcomes {
                self.causes.add(subject, judgement, device, group);
            }
        }
        // What is accepted must not hide what is not.
        let is_open = |judgement: &Judgement| {
            judgement.accepted.is_none()
                && (!self.causes.passes(judgement) || judgement.verdict == Verdict::Unknown)
        };
        if found.iter().any(is_open) {
            found.retain(|judgement| judgement.accepted.is_none());
        }
        if self.detail != Detail::Everything {
            // Joining the messages of several is work for nothing, and nearly all come alone.
            let judgement = if let [only] = &found[..] { Some(only.without_words()) } else { joined(&found) };
            results.add(judgement, None, group);
        } else {
            results.add(joined(&found), device, group);
        }
    }

    pub(super) fn add(&mut self, subject: Subject<'_>, results: BinaryResults) {
        for ((_, capability, judgement), groups) in results.0 {
            let passes = self.causes.passes(&judgement);
            let is_doubt = judgement.verdict == Verdict::Unknown && judgement.accepted.is_none();
            if !passes {
                self.failure_count += 1;
                self.refused.extend(&groups);
                groups
                    .iter()
                    .for_each(|group| _ = self.refusals.entry(*group).or_default().insert(judgement.code));
            } else if is_doubt {
                self.doubted.extend(&groups);
            } else {
                self.decided.extend(&groups);
            }
            if self.detail != Detail::Everything {
                continue;
            }
            let fixes = judgement.fixes.for_devices(self.census.nvidia_capabilities(&groups));
            let nodes = self.node_sets.entry(groups).or_insert_with_key(|groups| self.census.nodes(groups));
            let fix = WordedFix::from(fixes.phrase());
            self.results.push(CheckResult {
                binary: subject.name.clone(),
                verdict: judgement.verdict,
                unrecognized_verdict: None,
                passes,
                accepted: judgement.accepted,
                package: subject.package.map(|package| package.name.clone()),
                code: judgement.code.map(|code| code.to_string()),
                message: judgement.message,
                fix: fix.text,
                fix_parts: fix.parts,
                capability,
                image: judgement.image,
                nodes: nodes.clone(),
            });
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.results.is_empty()
    }

    pub(super) fn failure_count(&self) -> usize {
        self.failure_count
    }

    pub(super) fn conclusion(&self, node_count: u64) -> Conclusion {
        let open = self.results.iter().filter(|result| result.accepted.is_none());
        let count = |verdict| open.clone().filter(|result| result.verdict == verdict).count();
        let unknown = count(Verdict::Unknown);
        if unknown == self.results.len() {
            return Conclusion::fails(": every verdict is unknown");
        }
        let nodes = counted(node_count, "node");
        match self.census.count(&self.refused) {
            0 if unknown > 0 && self.results.iter().any(|result| result.package.is_some()) => {
                let doubted = self.census.count(&self.doubted);
                let message = format!(
                    "The check finds no failure, but whether it runs is UNKNOWN on {doubted} of {nodes}"
                );
                Conclusion { ok: true, message }
            }
            0 if unknown > 0 => Conclusion::passes(&format!(" on {nodes}, but some verdicts are unknown")),
            0 if open.clone().count() < self.results.len() => {
                Conclusion::passes(&format!(" on {nodes}, with findings that the policy accepts"))
            }
            0 => Conclusion::passes(&format!(" on {nodes}")),
            refused if count(Verdict::Fails) == 0 => {
                Conclusion::fails(&format!(" on {refused} of {nodes}, because it is strict"))
            }
            refused => Conclusion::fails(&format!(" on {refused} of {nodes}")),
        }
    }

    pub(super) fn finish(self, replacements: &Replacements<'_>) -> (Vec<CheckResult>, Vec<Cause>) {
        (self.results, self.causes.finish(self.census, Some(replacements)))
    }
}
