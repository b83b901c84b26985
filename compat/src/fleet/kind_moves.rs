//! How the nodes differ between two moments of a fleet, or between a fleet and an imagined one.

use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};
use itertools::{EitherOrBoth, Itertools};

use super::census::NodeSample;
use super::kind_index::{ChosenNodes, KindId, KindIndex, NodeScope};
use super::memo::Memo;
use super::nodes::Slot;

/// Where a node stands at one moment.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Whereabouts {
    NotInFleet,
    NotChosen,
    Chosen(KindId),
}

/// Nodes that changed alike. `from` is of the earlier index, and `to` of the later.
pub(crate) struct Move {
    pub(crate) from: Whereabouts,
    pub(crate) to: Whereabouts,
    pub(crate) nodes: NodeSample,
}

/// A node's slot in the earlier fleet and in the later.
type SlotPair = (Option<u32>, Option<u32>);

/// What a later index has worked out about earlier ones, each known by its number.
#[derive(Default)]
pub(super) struct Comparisons {
    earlier_ids: Memo<u64, Vec<Option<KindId>>>,
    changed: Memo<(u64, bool), Vec<SlotPair>>,
    moves: Memo<(u64, String), Vec<Move>>,
}

impl KindIndex {
    /// For each of its kinds, the id that it has in `earlier`.
    pub(crate) fn ids_in(&self, earlier: &Self) -> Arc<Vec<Option<KindId>>> {
        let look_up = || self.kinds.iter().map(|kind| earlier.ids.get(kind).copied()).collect();
        self.comparisons.earlier_ids.get(earlier.number, look_up)
    }

    /// The nodes whose kind has changed, or which `scope` has begun or ceased to choose.
    pub(crate) fn moves_since(&self, earlier: &Self, scope: NodeScope<'_>) -> Arc<Vec<Move>> {
        self.comparisons.moves.get((earlier.number, scope.key()), || {
            let earlier_ids = self.ids_in(earlier);
            let (chosen_before, chosen_now) = (earlier.chosen(scope), self.chosen(scope));
            let mut samples = HashMap::<_, NodeSample>::new();
            for (before, now) in self.changed_since(earlier, scope.seen_within.is_some()).iter() {
                let (from, to) =
                    (earlier.whereabouts(&chosen_before, *before), self.whereabouts(&chosen_now, *now));
                let has_moved = match (from, to) {
                    (Whereabouts::Chosen(old), Whereabouts::Chosen(new)) => earlier_ids[new] != Some(old),
                    (Whereabouts::Chosen(_), _) | (_, Whereabouts::Chosen(_)) => true,
                    _ => false,
                };
                let id = now.map(|slot| &self.fleet.ids[slot as Slot]);
                let id = id.or_else(|| before.map(|slot| &earlier.fleet.ids[slot as Slot]));
                if let Some(id) = id.filter(|_| has_moved) {
                    samples.entry((from, to)).or_default().add(id);
                }
            }
            let ordered =
                samples.into_iter().sorted_by(|(_, a), (_, b)| (b.count, &a.first).cmp(&(a.count, &b.first)));
            ordered.map(|((from, to), nodes)| Move { from, to, nodes }).collect()
        })
    }

    #[inline]
    fn whereabouts(&self, chosen: &ChosenNodes<'_>, slot: Option<u32>) -> Whereabouts {
        match slot.map(|slot| slot as Slot) {
            None => Whereabouts::NotInFleet,
            Some(slot) if chosen.has(slot) => Whereabouts::Chosen(self.kind_at(slot)),
            Some(_) => Whereabouts::NotChosen,
        }
    }

    /// By id. If silence matters, time alone can move any node, and then it gives all.
    fn changed_since(&self, earlier: &Self, silence_matters: bool) -> Arc<Vec<SlotPair>> {
        self.comparisons.changed.get((earlier.number, silence_matters), || {
            let is_same = |before: u32, now: u32| {
                let (old, new) = (earlier.fleet.at(before as Slot), self.fleet.at(now as Slot));
                old.zip(new).is_some_and(|(old, new)| {
                    std::ptr::eq(old.class, new.class)
                        && std::ptr::eq(old.labels, new.labels)
                        && Arc::ptr_eq(old.stack, new.stack)
                })
            };
            let nodes = earlier.fleet.slots.iter().merge_join_by(&self.fleet.slots, |(a, _), (b, _)| a.cmp(b));
            let pairs = nodes.map(|node| node.map_any(|(_, slot)| *slot, |(_, slot)| *slot));
            pairs
                .filter(|pair| !matches!(pair, EitherOrBoth::Both(before, now) if !silence_matters && is_same(*before, *now)))
                .map(EitherOrBoth::left_and_right)
                .collect()
        })
    }
}
