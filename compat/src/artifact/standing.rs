//! How a stored check fares on a fleet at one moment. Only kinds of node that it has not met are judged.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use super::answer::NodeCounts;
use super::stored_check::StoredCheck;
use super::view::FleetView;
use crate::check::{KindVerdict, Outcome};
use crate::fleet::{KindCounts, KindId, KindIndex};
use crate::node::{LabelKey, LabelValue};
use crate::value::{NodeId, counted};

/// The outcome of a check, without its results.
pub struct Standing {
    pub(super) index: Arc<KindIndex>,
    /// For each kind of `index`. All that have chosen nodes have one.
    verdicts: Vec<Option<KindVerdict>>,
    counts: Arc<KindCounts>,
    /// As in the check.
    pub ok: bool,
    /// The chosen nodes.
    pub nodes: NodeCounts,
    /// Changes with `ok`, and with the GPUs, drivers and codes of its failures. Servers store it.
    pub signature: u64,
    /// How many kinds had to be judged for it.
    pub judged_kinds: usize,
}

impl StoredCheck {
    /// `earlier` is any other standing of this check.
    pub fn standing(&self, view: &FleetView, earlier: Option<&Standing>) -> Standing {
        let index = view.index(self.uses_stacks);
        let (mut verdicts, counts) = match earlier {
            Some(earlier) => (
                index.ids_in(&earlier.index).iter().map(|id| earlier.verdicts[(*id)?]).collect(),
                index.counts_since(&earlier.index, &earlier.counts, self.scope()),
            ),
            None => (vec![None; index.kinds.len()], index.counts(self.scope())),
        };
        let new_ids = counts.iter().map(|(id, _)| *id).filter(|id| verdicts[*id].is_none()).collect_vec();
        if !new_ids.is_empty() {
            let kinds = new_ids.iter().map(|id| &index.kinds[*id]).collect_vec();
            for (id, verdict) in new_ids.iter().zip(self.with_checker(|checker| checker.verdicts(&kinds))) {
                verdicts[*id] = Some(verdict);
            }
        }
        let ok = KindVerdict::all_pass(&counts.iter().filter_map(|(id, _)| verdicts[*id]).collect_vec());
        let mut standing = Standing {
            index: Arc::clone(index),
            verdicts,
            counts: Arc::clone(&counts),
            ok,
            nodes: NodeCounts::default(),
            signature: 0,
            judged_kinds: new_ids.len(),
        };
        standing.nodes = standing.count(&counts);
        let failure_hash = |(id, _): &(KindId, u64)| {
            let verdict = standing.verdicts[*id].filter(|verdict| verdict.outcome == Some(Outcome::Fails))?;
            // A product, so that two kinds cannot swap their codes unseen.
            Some(index.title_hashes[*id].wrapping_mul(verdict.codes_hash | 1))
        };
        standing.signature =
            counts.iter().filter_map(failure_hash).unique().fold(ok.into(), u64::wrapping_add);
        standing
    }

    /// The chosen nodes of each value of a label. `standing` is of this check.
    pub fn pools(&self, standing: &Standing, key: &LabelKey) -> BTreeMap<Option<LabelValue>, NodeCounts> {
        let by_value = standing.index.counts_by_label(self.scope(), key);
        let pools = by_value.iter().map(|(value, counts)| (value.clone(), standing.count(counts)));
        pools.filter(|(_, counts)| *counts != NodeCounts::default()).collect()
    }

    /// `None` if the check is not about this node. `standing` is of this check.
    pub fn outcome_on(&self, standing: &Standing, node: &NodeId) -> Option<Outcome> {
        standing.outcome(standing.index.kind_of(node, self.scope())?)
    }
}

impl Standing {
    pub(super) fn outcome(&self, kind: KindId) -> Option<Outcome> {
        self.verdicts[kind]?.outcome
    }

    fn count(&self, kinds: &[(KindId, u64)]) -> NodeCounts {
        let mut counts = NodeCounts::default();
        for (outcome, count) in kinds.iter().filter_map(|(id, count)| Some((self.outcome(*id)?, *count))) {
            counts.add(outcome, count);
        }
        counts
    }

    /// The conclusion, for a person.
    pub fn message(&self) -> String {
        let NodeCounts { runs, fails, unknown, not_served } = self.nodes;
        let nodes = counted(runs + fails + unknown, "node");
        if fails > 0 {
            format!("It fails on {fails} of {nodes}")
        } else if self.ok && unknown > 0 {
            format!("It fails nowhere, but whether it runs is unknown on {unknown} of {nodes}")
        } else if self.ok {
            format!("It runs on {nodes}")
        } else if self.verdicts.iter().flatten().any(|verdict| verdict.is_barred) {
            "It fails the strict check on any fleet".to_owned()
        } else if runs + unknown + not_served == 0 {
            "It fails: no node with a GPU matches".to_owned()
        } else if unknown > 0 && runs == 0 {
            "It fails: every verdict is unknown".to_owned()
        } else {
            "It fails: it has no GPU code for these nodes, or no node for some of its code".to_owned()
        }
    }
}
