//! The names that a scheduler may know the fleet's nodes by, and whether a job may run on each.

use std::collections::BTreeMap;

use crate::check::{KindChecker, KindVerdict, Outcome};
use crate::finding::Finding;
use crate::fleet::{KindIndex, NodeScope, NodeSet};
use crate::node::Profile;
use crate::value::NodeId;

/// The hosts that go by one name. There are several if they claim one id, and nothing tells which the scheduler means.
pub(super) struct Candidate<'a> {
    pub(super) hosts: Vec<(&'a NodeId, &'a Profile)>,
    /// The query chooses every host, and the job runs on each.
    pub(super) is_admitted: bool,
}

pub(super) type Candidates<'a> = BTreeMap<String, Candidate<'a>>;

/// For each kind of `index`; `None` for those that have no chosen node.
pub(super) fn verdicts(
    checker: &KindChecker<'_>,
    index: &KindIndex,
    scope: NodeScope<'_>,
) -> Vec<Option<KindVerdict>> {
    let counts = index.counts(scope);
    let kinds: Vec<_> = counts.iter().map(|(id, _)| &index.kinds[*id]).collect();
    let mut verdicts = vec![None; index.kinds.len()];
    for ((id, _), verdict) in counts.iter().zip(checker.verdicts(&kinds)) {
        verdicts[*id] = Some(verdict);
    }
    verdicts
}

pub(super) fn admits(verdict: Option<KindVerdict>, allows_unknown: bool) -> bool {
    let outcome = verdict.filter(|verdict| !verdict.is_barred).and_then(|verdict| verdict.outcome);
    outcome == Some(Outcome::Runs) || (allows_unknown && outcome == Some(Outcome::Unknown))
}

/// `is_admitted` is for each kind of `index`.
pub(super) fn candidates<'a>(
    index: &'a KindIndex,
    scope: NodeScope<'a>,
    is_admitted: &[bool],
    name_of: impl Fn(&str) -> String,
) -> Candidates<'a> {
    let mut candidates = Candidates::new();
    for (id, kind, is_chosen) in index.nodes(scope) {
        let unseen = || Candidate { hosts: Vec::new(), is_admitted: true };
        let candidate = candidates.entry(name_of(id.claimed_part())).or_insert_with(unseen);
        candidate.hosts.push((id, index.kinds[kind].profile()));
        candidate.is_admitted &= is_chosen && is_admitted[kind];
    }
    candidates
}

pub(super) fn node_set<'c, 'a: 'c>(candidates: impl IntoIterator<Item = &'c Candidate<'a>>) -> NodeSet {
    NodeSet::of_ids(
        candidates.into_iter().flat_map(|candidate| &candidate.hosts).map(|(id, _)| *id).collect(),
    )
}

/// A format's value.
pub(super) struct Steering {
    pub(super) value: String,
    pub(super) admitted: NodeSet,
    pub(super) warnings: Vec<Finding>,
}
