//! A fleet at one moment, with the kind of each node. Many stored checks share one, and so each count of it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::{HashMap, HashMapExt};

use super::choice::Choice;
use super::class::Class;
use super::heard::Heard;
use super::kind::{NodeKind, SharedStack};
use super::kind_moves::Comparisons;
use super::memo::Memo;
use super::nodes::{Fleet, Row, Slot};
use super::selector::Selector;
use crate::node::{LabelKey, LabelValue, Labels};
use crate::value::{NodeId, Period, Timestamp, short_hash};

/// An index into `KindIndex::kinds`.
pub(crate) type KindId = usize;

/// The part of a query that chooses single nodes. Those that are set aside are never chosen.
#[derive(Clone, Copy)]
pub(crate) struct NodeScope<'a> {
    pub(crate) selector: Option<&'a Selector>,
    pub(crate) seen_within: Option<Period>,
}

impl NodeScope<'_> {
    pub(super) fn key(self) -> String {
        format!("{:?} {}", self.seen_within, self.selector.cloned().unwrap_or_default())
    }
}

/// The kinds that have chosen nodes, each with their number.
pub(crate) type KindCounts = Vec<(KindId, u64)>;

pub(crate) struct KindIndex {
    /// No two indexes of a process have the same.
    pub(super) number: u64,
    pub(crate) fleet: Fleet,
    now: Timestamp,
    pub(crate) kinds: Vec<NodeKind>,
    /// For each kind, a hash of its title, which every server computes alike.
    pub(crate) title_hashes: Vec<u64>,
    pub(super) ids: HashMap<NodeKind, KindId>,
    kind_of_slot: Vec<u32>,
    pub(super) counts: Memo<String, KindCounts>,
    counts_by_label: Memo<(String, LabelKey), BTreeMap<Option<LabelValue>, KindCounts>>,
    pub(super) comparisons: Comparisons,
}

/// A `Choice` judges every set of labels in advance, which pays only if more nodes than this are asked about.
const FEW_NODES: usize = 256;

/// The nodes of an index that a scope chooses.
pub(super) struct ChosenNodes<'a> {
    fleet: &'a Fleet,
    selector: Option<&'a Selector>,
    /// `None` if each node is put to the selector by itself.
    choice: Option<Choice<'a>>,
    heard_since: Option<Heard>,
}

impl ChosenNodes<'_> {
    #[inline]
    pub(super) fn is_selected(&self, slot: Slot) -> bool {
        match (&self.choice, self.selector) {
            (_, None) => true,
            (Some(choice), _) => choice.has(slot),
            (None, Some(selector)) => self
                .fleet
                .at(slot)
                .is_some_and(|node| selector.accepts(node.id, node.labels, node.class.facts())),
        }
    }

    #[inline]
    fn takes_part(&self, slot: Slot, row: Row) -> bool {
        let is_set_aside = || self.fleet.label_sets.get(row.labels).is_some_and(|labels| labels.set_aside());
        self.heard_since.is_none_or(|limit| self.fleet.heard.get(slot) >= limit)
            && !(row.is_marked && is_set_aside())
    }

    #[inline]
    pub(super) fn has(&self, slot: Slot) -> bool {
        self.is_selected(slot) && self.takes_part(slot, self.fleet.rows[slot])
    }
}

impl KindIndex {
    pub(crate) fn new(fleet: &Fleet, now: Timestamp, has_stacks: bool) -> Self {
        static NEXT_NUMBER: AtomicU64 = AtomicU64::new(0);
        let as_judged = |class: &Class| Arc::new(Class::new(class.profile.as_judged()));
        let classes: Vec<_> = fleet.classes.iter().map(|class| class.map(as_judged)).collect();
        let runtime_labels: Vec<_> =
            fleet.label_sets.iter().map(|labels| labels?.get(Labels::CONTAINER_RUNTIME)).collect();
        let mut kinds = Vec::new();
        #[expect(
            clippy::mutable_key_type,
            reason = "a class is hashed by its profile, and not by what it caches"
        )]
        let mut ids = HashMap::new();
        let mut id_of_row = HashMap::new();
        let mut kind_of_slot = vec![0; fleet.rows.len()];
        Choice::new(fleet, None).for_each(|slot, row| {
            let Some(class) = &classes[row.class as usize] else { return };
            let stack = has_stacks.then_some(row.stack);
            let runtime_label = runtime_labels[row.labels as usize];
            let id = id_of_row.entry((row.class, stack, runtime_label)).or_insert_with(|| {
                let kind = NodeKind {
                    class: Arc::clone(class),
                    stack: stack.and_then(|stack| fleet.stacks.get(stack)).cloned().map(SharedStack),
                    runtime_label: runtime_label.cloned(),
                };
                *ids.entry(kind).or_insert_with_key(|kind| {
                    kinds.push(kind.clone());
                    kinds.len() - 1
                })
            });
            kind_of_slot[slot] = *id as u32;
        });
        let title_hash = |kind: &NodeKind| short_hash(&format!("{} {}", kind.title(), kind.profile().arch));
        Self {
            number: NEXT_NUMBER.fetch_add(1, Ordering::Relaxed),
            fleet: fleet.clone(),
            now,
            title_hashes: kinds.iter().map(title_hash).collect(),
            kinds,
            ids,
            kind_of_slot,
            counts: Memo::default(),
            counts_by_label: Memo::default(),
            comparisons: Comparisons::default(),
        }
    }

    #[inline]
    pub(super) fn kind_at(&self, slot: Slot) -> KindId {
        self.kind_of_slot[slot] as KindId
    }

    /// `asked` is about how many nodes it will be asked about.
    pub(super) fn chosen<'a>(&'a self, scope: NodeScope<'a>, asked: usize) -> ChosenNodes<'a> {
        ChosenNodes {
            fleet: &self.fleet,
            selector: scope.selector,
            choice: (asked > FEW_NODES).then(|| Choice::new(&self.fleet, scope.selector)),
            heard_since: scope.seen_within.map(|period| Heard::limit(period, self.now)),
        }
    }

    fn for_each_chosen(&self, scope: NodeScope<'_>, mut visit: impl FnMut(Slot, Row)) {
        let chosen = self.chosen(scope, 0);
        Choice::new(&self.fleet, scope.selector).for_each(|slot, row| {
            if chosen.takes_part(slot, row) {
                visit(slot, row);
            }
        });
    }

    pub(crate) fn counts(&self, scope: NodeScope<'_>) -> Arc<KindCounts> {
        self.counts.get(scope.key(), || {
            let mut counts = vec![0; self.kinds.len()];
            self.for_each_chosen(scope, |slot, _| counts[self.kind_at(slot)] += 1);
            counts.into_iter().enumerate().filter(|(_, count)| *count > 0).collect()
        })
    }

    pub(crate) fn counts_by_label(
        &self,
        scope: NodeScope<'_>,
        key: &LabelKey,
    ) -> Arc<BTreeMap<Option<LabelValue>, KindCounts>> {
        self.counts_by_label.get((scope.key(), key.clone()), || {
            let values: Vec<_> =
                self.fleet.label_sets.iter().map(|labels| labels?.get(key.as_str())).collect();
            let mut counts = HashMap::<_, u64>::new();
            self.for_each_chosen(scope, |slot, row| {
                *counts.entry((values[row.labels as usize], self.kind_at(slot))).or_default() += 1;
            });
            let mut by_value = BTreeMap::<_, KindCounts>::new();
            for ((value, kind), count) in counts {
                by_value.entry(value.cloned()).or_default().push((kind, count));
            }
            by_value
        })
    }

    /// `None` unless the fleet has the node, and `scope` chooses it.
    pub(crate) fn kind_of(&self, id: &NodeId, scope: NodeScope<'_>) -> Option<KindId> {
        let slot = *self.fleet.slots.get(id)? as Slot;
        self.chosen(scope, 1).has(slot).then(|| self.kind_at(slot))
    }

    /// Every node by its id, with its kind and whether `scope` chooses it.
    pub(crate) fn nodes<'a>(
        &'a self,
        scope: NodeScope<'a>,
    ) -> impl Iterator<Item = (&'a NodeId, KindId, bool)> {
        let chosen = self.chosen(scope, self.kind_of_slot.len());
        let slots = self.fleet.slots.iter().map(|(id, slot)| (id, *slot as Slot));
        slots.map(move |(id, slot)| (id, self.kind_at(slot), chosen.has(slot)))
    }
}
