//! Finds the nodes whose change altered a stored check's outcome, and says what happened to them.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use super::standing::Standing;
use super::stored_check::StoredCheck;
use crate::check::{Cause, Outcome};
use crate::fleet::{Move, NodeSet, Whereabouts};
use crate::value::counted;

/// The changes that a message names. It counts the others.
const MAX_NAMED: usize = 3;

/// Why a standing differs from an earlier one.
pub struct VerdictChange {
    /// The new conclusion, and the change of the fleet behind it, for a person.
    pub message: String,
    /// The nodes whose change did it.
    pub nodes: NodeSet,
}

/// Two standings of one check.
pub(super) struct Comparison<'a> {
    check: &'a StoredCheck,
    pub(super) earlier: &'a Standing,
    pub(super) later: &'a Standing,
    moves: Arc<Vec<Move>>,
}

fn outcome(standing: &Standing, place: Whereabouts) -> Option<Outcome> {
    standing.outcome(place.kind()?)
}

pub(super) fn nodes_of(moves: &[&Move]) -> NodeSet {
    NodeSet::of_samples(moves.iter().map(|own| &own.nodes))
}

impl<'a> Comparison<'a> {
    pub(super) fn new(check: &'a StoredCheck, earlier: &'a Standing, later: &'a Standing) -> Self {
        Self { check, earlier, later, moves: later.index.moves_since(&earlier.index, check.scope()) }
    }

    /// `is_wanted` is given the outcome before and after, which is `None` where the node takes no part.
    pub(super) fn moves(&self, is_wanted: impl Fn(Option<Outcome>, Option<Outcome>) -> bool) -> Vec<&Move> {
        self.moves
            .iter()
            .filter(|own| is_wanted(outcome(self.earlier, own.from), outcome(self.later, own.to)))
            .collect()
    }

    /// The nodes that have this outcome now, and did not before.
    pub(super) fn newly(&self, wanted: Outcome) -> Vec<&Move> {
        self.moves(|before, after| after == Some(wanted) && before != after)
    }

    /// Those that can turn `ok` when no node begins or ceases to fail: by leaving no node to run on, or giving one.
    pub(super) fn any_other(&self) -> Vec<&Move> {
        self.moves(|before, after| before != after)
    }

    pub(super) fn with_change(&self, conclusion: &str, moves: &[&Move]) -> String {
        if moves.is_empty() {
            conclusion.to_owned()
        } else {
            format!("{conclusion}, after this change: {}", self.describe(moves))
        }
    }

    /// Such as `2 nodes added, with NVIDIA B200 (10.0) and driver 570.124.06`.
    fn describe(&self, moves: &[&Move]) -> String {
        let mut counts = BTreeMap::<String, u64>::new();
        for own in moves {
            *counts.entry(self.what_happened(own)).or_default() += own.nodes.count;
        }
        let ordered = counts.into_iter().sorted_by_key(|(_, count)| std::cmp::Reverse(*count)).collect_vec();
        let (named, others) = ordered.split_at(ordered.len().min(MAX_NAMED));
        let named = named.iter().map(|(what, count)| format!("{} {what}", counted(*count, "node")));
        let other_count = others.iter().map(|(_, count)| count).sum();
        let others =
            (other_count > 0).then(|| format!("{} with other changes", counted(other_count, "node")));
        named.chain(others).join("; ")
    }

    fn what_happened(&self, own: &Move) -> String {
        let (old, new) = (&self.earlier.index.kinds, &self.later.index.kinds);
        use Whereabouts::*;
        let (verb, kind) = match (own.from, own.to) {
            (Chosen(from), Chosen(to)) => return format!("with {}", old[from].changes_to(&new[to])),
            (NotInFleet, Chosen(to)) => ("added", &new[to]),
            (NotSelected, Chosen(to)) => ("newly in the selector", &new[to]),
            (SetAside, Chosen(to)) => ("no longer set aside", &new[to]),
            (Silent, Chosen(to)) => ("heard again", &new[to]),
            (Chosen(from), NotInFleet) => ("retired", &old[from]),
            (Chosen(from), NotSelected) => ("no longer in the selector", &old[from]),
            (Chosen(from), SetAside) => ("set aside", &old[from]),
            (Chosen(from), Silent) => ("silent for too long", &old[from]),
            _ => return "changed".to_owned(),
        };
        format!("{verb}, with {}", kind.title())
    }

    pub(super) fn has_added_nodes(&self) -> bool {
        self.moves.iter().any(|own| own.from == Whereabouts::NotInFleet)
    }

    pub(super) fn causes_before(&self, moves: &[&Move]) -> Vec<Cause> {
        self.causes(self.earlier, moves, |own| own.from)
    }

    pub(super) fn causes_after(&self, moves: &[&Move]) -> Vec<Cause> {
        self.causes(self.later, moves, |own| own.to)
    }

    fn causes(&self, standing: &Standing, moves: &[&Move], end: fn(&Move) -> Whereabouts) -> Vec<Cause> {
        // A group for each move, so that each cause's nodes are whole moves.
        let ends = moves.iter().filter_map(|own| Some((end(own).kind()?, &own.nodes)));
        let ordered = ends.sorted_by_key(|(kind, _)| *kind);
        let with_kind = ordered.map(|(kind, nodes)| (&standing.index.kinds[kind], nodes));
        self.check.with_checker(|checker| checker.open_causes(with_kind))
    }
}

impl StoredCheck {
    /// Both are standings of this check, with different signatures.
    pub fn change(&self, earlier: &Standing, later: &Standing) -> VerdictChange {
        let comparison = Comparison::new(self, earlier, later);
        let fails = |outcome| outcome == Some(Outcome::Fails);
        let mut moves = comparison.moves(|before, after| fails(before) != fails(after));
        if moves.is_empty() {
            // Such as another driver on a node that fails with both.
            moves = if earlier.ok == later.ok {
                comparison.moves(|_, after| fails(after))
            } else {
                comparison.any_other()
            };
        }
        VerdictChange { message: comparison.with_change(&later.message(), &moves), nodes: nodes_of(&moves) }
    }

    /// For a standing that has no earlier one to be compared with: the nodes that it fails on.
    pub fn failing_nodes(&self, standing: &Standing) -> NodeSet {
        if standing.nodes.fails == 0 {
            return NodeSet::default();
        }
        let nodes = standing.index.nodes(self.scope());
        let failing = nodes
            .filter(|(_, kind, is_chosen)| *is_chosen && standing.outcome(*kind) == Some(Outcome::Fails));
        NodeSet::of_first(standing.nodes.fails, failing.map(|(id, ..)| id))
    }
}
