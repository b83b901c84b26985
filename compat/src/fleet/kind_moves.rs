//! How the nodes differ between two moments of a fleet, or between a fleet and an imagined one.

use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};
use itertools::Itertools;

use super::census::NodeSample;
use super::kind_index::{ChosenNodes, KindCounts, KindId, KindIndex, NodeScope};
use super::memo::Memo;
use super::node_set::NodeSet;
use super::nodes::Slot;
use super::selector::SelectorKey;
use crate::value::NodeId;

/// Where a node stands at one moment.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Whereabouts {
    NotInFleet,
    NotSelected,
    SetAside,
    Silent,
    Chosen(KindId),
}

impl Whereabouts {
    pub(crate) fn kind(self) -> Option<KindId> {
        if let Self::Chosen(kind) = self { Some(kind) } else { None }
    }
}

/// Nodes that changed alike. `from` is of the earlier index, and `to` of the later.
pub(crate) struct Move {
    pub(crate) from: Whereabouts,
    pub(crate) to: Whereabouts,
    pub(crate) nodes: NodeSample,
}

/// Nodes that a scope treats alike, with the slots that one of them has in the earlier fleet and in the later.
struct LikeNodes {
    before: Option<Slot>,
    now: Option<Slot>,
    nodes: NodeSample,
}

/// How closely two fleets must be compared for a scope.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Grain {
    /// The changed nodes, in groups that share their labels, profile and stack.
    Rows,
    /// The changed nodes one by one, since the selector tests ids.
    Nodes,
    /// Every node, since time alone can move any.
    AllNodes,
}

impl Grain {
    fn of(scope: NodeScope<'_>) -> Self {
        let mut requirements = scope.selector.iter().flat_map(|selector| &selector.0);
        match scope.seen_within {
            Some(_) => Self::AllNodes,
            None if requirements.any(|requirement| requirement.key == SelectorKey::Id) => Self::Nodes,
            None => Self::Rows,
        }
    }
}

/// What a later index has worked out about earlier ones, each known by its number.
#[derive(Default)]
pub(super) struct Comparisons {
    earlier_ids: Memo<u64, Vec<Option<KindId>>>,
    changed: Memo<(u64, Grain), Vec<LikeNodes>>,
    moves: Memo<(u64, String), Vec<Move>>,
}

impl KindIndex {
    /// For each of its kinds, the id that it has in `earlier`.
    pub(crate) fn ids_in(&self, earlier: &Self) -> Arc<Vec<Option<KindId>>> {
        let look_up = || self.kinds.iter().map(|kind| earlier.ids.get(kind).copied()).collect();
        self.comparisons.earlier_ids.get(earlier.number, look_up)
    }

    /// As `counts`, from those of an earlier index. Between two moments few nodes change, so it is far quicker.
    pub(crate) fn counts_since(
        &self,
        earlier: &Self,
        earlier_counts: &KindCounts,
        scope: NodeScope<'_>,
    ) -> Arc<KindCounts> {
        if Grain::of(scope) == Grain::AllNodes {
            return self.counts(scope);
        }
        self.counts.get(scope.key(), || {
            let moves = self.moves_since(earlier, scope);
            let mut stayed = vec![0; earlier.kinds.len()];
            earlier_counts.iter().for_each(|(id, count)| stayed[*id] = *count);
            for (from, own) in moves.iter().filter_map(|own| Some((own.from.kind()?, own))) {
                stayed[from] -= own.nodes.count;
            }
            let mut counts =
                self.ids_in(earlier).iter().map(|id| id.map_or(0, |id| stayed[id])).collect_vec();
            for (to, own) in moves.iter().filter_map(|own| Some((own.to.kind()?, own))) {
                counts[to] += own.nodes.count;
            }
            counts.into_iter().enumerate().filter(|(_, count)| *count > 0).collect()
        })
    }

    /// The nodes whose kind has changed, or which `scope` has begun or ceased to choose. The largest moves come first.
    pub(crate) fn moves_since(&self, earlier: &Self, scope: NodeScope<'_>) -> Arc<Vec<Move>> {
        self.comparisons.moves.get((earlier.number, scope.key()), || {
            let changed = self.changed_since(earlier, Grain::of(scope));
            if changed.is_empty() {
                return Vec::new();
            }
            let earlier_ids = self.ids_in(earlier);
            let (chosen_before, chosen_now) =
                (earlier.chosen(scope, changed.len()), self.chosen(scope, changed.len()));
            let mut samples = HashMap::<_, NodeSample>::new();
            for like in changed.iter() {
                let (from, to) = (
                    earlier.whereabouts(&chosen_before, like.before),
                    self.whereabouts(&chosen_now, like.now),
                );
                let has_moved = match (from.kind(), to.kind()) {
                    (Some(old), Some(new)) => earlier_ids[new] != Some(old),
                    (old, new) => old.or(new).is_some(),
                };
                if has_moved {
                    samples.entry((from, to)).or_default().merge(&like.nodes);
                }
            }
            let ordered =
                samples.into_iter().sorted_by(|(_, a), (_, b)| (b.count, &a.first).cmp(&(a.count, &b.first)));
            ordered.map(|((from, to), nodes)| Move { from, to, nodes }).collect()
        })
    }

    /// Every node of `set`, which was made of some of `moves_since`. Ascending.
    pub(crate) fn moved_nodes(&self, earlier: &Self, scope: NodeScope<'_>, set: &NodeSet) -> Vec<NodeId> {
        let (chosen_before, chosen_now) = (earlier.chosen(scope, usize::MAX), self.chosen(scope, usize::MAX));
        let move_of = |id: &NodeId| {
            let from = earlier.whereabouts(&chosen_before, earlier.fleet.slot(id));
            (from, self.whereabouts(&chosen_now, self.fleet.slot(id)))
        };
        let moves: foldhash::HashSet<_> = set.likeness.example_ids().iter().map(move_of).collect();
        let ids = earlier.fleet.slots.keys().merge(self.fleet.slots.keys()).dedup();
        ids.filter(|id| moves.contains(&move_of(id))).cloned().collect()
    }

    #[inline]
    fn whereabouts(&self, chosen: &ChosenNodes<'_>, slot: Option<Slot>) -> Whereabouts {
        match slot {
            None => Whereabouts::NotInFleet,
            Some(slot) if chosen.has(slot) => Whereabouts::Chosen(self.kind_at(slot)),
            Some(slot) if !chosen.is_selected(slot) => Whereabouts::NotSelected,
            Some(slot) if self.fleet.at(slot).is_some_and(|node| node.labels.set_aside()) => {
                Whereabouts::SetAside
            }
            Some(_) => Whereabouts::Silent,
        }
    }

    fn changed_since(&self, earlier: &Self, grain: Grain) -> Arc<Vec<LikeNodes>> {
        self.comparisons.changed.get((earlier.number, grain), || {
            let is_same = |(before, now)| {
                earlier.fleet.at(before).zip(self.fleet.at(now)).is_some_and(|(old, new)| {
                    std::ptr::eq(old.class, new.class)
                        && std::ptr::eq(old.labels, new.labels)
                        && Arc::ptr_eq(old.stack, new.stack)
                })
            };
            let mut changed = Vec::<LikeNodes>::new();
            let mut index_of_rows = HashMap::new();
            for node in earlier.fleet.slots.iter().merge_join_by(&self.fleet.slots, |(a, _), (b, _)| a.cmp(b))
            {
                let (id, _) = node.into_left();
                let (before, now) =
                    node.map_any(|(_, slot)| *slot as Slot, |(_, slot)| *slot as Slot).left_and_right();
                if grain != Grain::AllNodes && before.zip(now).is_some_and(is_same) {
                    continue;
                }
                let rows =
                    (before.map(|slot| earlier.fleet.rows[slot]), now.map(|slot| self.fleet.rows[slot]));
                let index = if grain == Grain::Rows {
                    *index_of_rows.entry(rows).or_insert(changed.len())
                } else {
                    changed.len()
                };
                if index == changed.len() {
                    changed.push(LikeNodes { before, now, nodes: NodeSample::default() });
                }
                changed[index].nodes.add(id);
            }
            changed
        })
    }
}
