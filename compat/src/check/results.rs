//! Gathers like judgements into results, and draws the conclusion from them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use super::judgement::Judgement;
use super::{CheckResult, Verdict};
use crate::finding::WordedFix;
use crate::fleet::{Census, NodeGroupId, NodeGroups, NodeSet};
use crate::gpu::GpuCapability;
use crate::value::Text;

/// One binary's judgements: the worst first, then by device.
#[derive(Default)]
pub(super) struct BinaryResults(BTreeMap<(Reverse<Verdict>, Option<GpuCapability>, Judgement), NodeGroups>);

impl BinaryResults {
    pub(super) fn add(&mut self, device: Option<&GpuCapability>, judgement: Judgement, group: NodeGroupId) {
        let key = (Reverse(judgement.verdict), device.cloned(), judgement);
        self.0.entry(key).or_default().insert(group);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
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
    worst_to_pass: Verdict,
    results: Vec<CheckResult>,
    /// The groups that have a result which does not pass.
    refused: NodeGroups,
    /// Most binaries of a build fare alike on the same nodes.
    node_sets: HashMap<NodeGroups, NodeSet>,
}

impl<'a> Results<'a> {
    pub(super) fn new(census: &'a Census, is_strict: bool) -> Self {
        Self {
            census,
            worst_to_pass: if is_strict { Verdict::Compatible } else { Verdict::Unknown },
            results: Vec::new(),
            refused: NodeGroups::new(),
            node_sets: HashMap::new(),
        }
    }

    pub(super) fn add(&mut self, binary: &Text, results: BinaryResults) {
        for ((_, capability, judgement), groups) in results.0 {
            let passes = judgement.verdict <= self.worst_to_pass;
            if !passes {
                self.refused.extend(&groups);
            }
            let nodes = self.node_sets.entry(groups).or_insert_with_key(|groups| self.census.nodes(groups));
            let fix = WordedFix::from(judgement.fixes.phrase());
            self.results.push(CheckResult {
                binary: binary.clone(),
                verdict: judgement.verdict,
                unrecognized_verdict: None,
                passes,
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

    pub(super) fn conclusion(&self, node_count: u64) -> Conclusion {
        let count = |verdict| self.results.iter().filter(|result| result.verdict == verdict).count();
        let unknown = count(Verdict::Unknown);
        if self.results.is_empty() {
            return Conclusion::fails(": no node has a GPU of the vendor that the code is for");
        }
        if unknown == self.results.len() {
            return Conclusion::fails(": every verdict is unknown");
        }
        let nodes = if node_count == 1 { "1 node".to_owned() } else { format!("{node_count} nodes") };
        match self.census.count(&self.refused) {
            0 if unknown > 0 => Conclusion::passes(&format!(" on {nodes}, but some verdicts are unknown")),
            0 => Conclusion::passes(&format!(" on {nodes}")),
            refused if count(Verdict::Fails) == 0 => {
                Conclusion::fails(&format!(" on {refused} of {nodes}, because it is strict"))
            }
            refused => Conclusion::fails(&format!(" on {refused} of {nodes}")),
        }
    }

    pub(super) fn finish(self) -> Vec<CheckResult> {
        self.results
    }
}
