//! Takes a census: counts the nodes that a selector chooses into groups.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashMapExt};

use super::census::{Census, NodeGroup, NodeGroupId, NodeStatus, SAMPLE_SIZE};
use super::choice::Choice;
use super::class::Class;
use super::heard::Heard;
use super::nodes::{Fleet, FleetNode, Row, Slot};
use super::selector::Selector;
use super::shared::SharedId;
use crate::node::{Labels, Stack};
use crate::value::{Period, Timestamp};

/// What sets nodes apart in a census, besides their status.
#[derive(Clone, Copy)]
pub(crate) enum Grouping {
    ByClass,
    /// Also their libraries, compilers and problems.
    ByClassAndStack,
    /// Also the label that names their container runtime.
    ForContainers {
        and_stack: bool,
    },
}

#[derive(Debug, Clone, Copy)]
pub(super) struct StatusRule {
    seen_within: Option<Period>,
    now: Timestamp,
    is_by_runtime: bool,
}

impl StatusRule {
    fn of<'a>(self, node: FleetNode<'a>) -> NodeStatus<'a> {
        let label = |key| node.labels.get(key).map(|value| value.as_str());
        NodeStatus {
            ignore_label: label(Labels::IGNORE),
            held_label: label(Labels::RETIREMENT_HELD),
            runtime_label: label(Labels::CONTAINER_RUNTIME).filter(|_| self.is_by_runtime),
            is_contested: node.stack.is_contested(),
            is_silent: node.is_silent_for(Period::SILENCE, self.now),
            is_unseen: self.seen_within.is_some_and(|period| node.is_silent_for(period, self.now)),
        }
    }

    pub(super) fn group_key(self, node: FleetNode<'_>, has_stacks: bool) -> GroupKey<'_> {
        NodeGroup::empty(node.class, has_stacks.then_some(&**node.stack), self.of(node)).key()
    }

    /// A node that was heard since, and has no mark, has the default status.
    fn usual_from(self) -> Heard {
        let shortest = self.seen_within.map_or(Period::SILENCE, |period| period.min(Period::SILENCE));
        Heard::limit(shortest, self.now)
    }
}

/// Classes and stacks are shared, so their addresses tell them apart.
pub(super) type GroupKey<'a> = (*const Class, Option<*const Stack>, NodeStatus<'a>);

struct Counter<'a> {
    fleet: &'a Fleet,
    rule: StatusRule,
    usual_from: Heard,
    has_stacks: bool,
    groups: Vec<NodeGroup<'a>>,
    ids: HashMap<GroupKey<'a>, NodeGroupId>,
}

impl<'a> Counter<'a> {
    /// Exactly those with the default status, but in a census by runtime, which has none.
    #[inline]
    fn is_usual(&self, slot: Slot, row: Row) -> bool {
        !self.rule.is_by_runtime && !row.is_marked && self.fleet.heard.get(slot) >= self.usual_from
    }

    /// For usual nodes, whose status needs no look at their labels.
    fn new_group(&mut self, class: SharedId, stack: Option<SharedId>) -> Option<NodeGroupId> {
        let stack = stack.filter(|_| self.has_stacks).and_then(|stack| self.fleet.stacks.get(stack));
        let class = self.fleet.classes.get(class)?;
        self.groups.push(NodeGroup::empty(class, stack.map(|stack| &**stack), NodeStatus::default()));
        Some(self.groups.len() - 1)
    }

    /// For the others.
    fn add(&mut self, slot: Slot) {
        let Some(node) = self.fleet.at(slot) else { return };
        let group =
            NodeGroup::empty(node.class, self.has_stacks.then_some(&**node.stack), self.rule.of(node));
        let id = *self.ids.entry(group.key()).or_insert(self.groups.len());
        if id == self.groups.len() {
            self.groups.push(group);
        }
        self.groups[id].add(node.id);
    }

    /// Counts in one pass, and then takes each group's first ids from its class, where they are in order.
    fn add_each_node(&mut self, choice: &Choice) {
        let mut usual_groups = HashMap::<(SharedId, SharedId), Option<NodeGroupId>>::new();
        // Of each class, how many ids its groups' samples will have that the pass does not give them.
        let mut lacking = vec![0; self.fleet.classes.id_limit()];
        choice.for_each(|slot, row| {
            if !self.is_usual(slot, row) {
                return self.add(slot);
            }
            let group = usual_groups
                .entry((row.class, row.stack))
                .or_insert_with(|| self.new_group(row.class, Some(row.stack)));
            if let Some(group) = group.map(|id| &mut self.groups[id]) {
                lacking[row.class as usize] += usize::from(group.count < SAMPLE_SIZE as u64);
                group.count += 1;
            }
        });
        for (members, mut lacking) in self.fleet.members.iter().zip(lacking) {
            for slot in members.iter() {
                let row = self.fleet.rows[slot];
                if lacking == 0 {
                    break;
                }
                let group = usual_groups.get(&(row.class, row.stack)).copied().flatten();
                if let Some(group) = group.filter(|_| choice.has(slot) && self.is_usual(slot, row))
                    && self.groups[group].sample.len() < SAMPLE_SIZE
                {
                    self.groups[group].sample.push(&self.fleet.ids[slot]);
                    lacking -= 1;
                }
            }
        }
    }

    /// Counts one by one only the few nodes with an unusual status. The rest of each class is one group.
    fn add_classes(&mut self, choice: &Choice) {
        let fleet = self.fleet;
        let mut counts = choice.class_counts();
        for slot in self.unusual_slots().into_iter().filter(|slot| choice.has(*slot)) {
            counts[fleet.rows[slot].class as usize] -= 1;
            self.add(slot);
        }
        for (class, count) in counts.into_iter().enumerate().filter(|(_, count)| *count > 0) {
            // If all its nodes count, none needs a look.
            let has_all = count == fleet.classes.node_count(class as SharedId);
            let is_counted =
                |slot: &Slot| has_all || (choice.has(*slot) && self.is_usual(*slot, fleet.rows[*slot]));
            let first = fleet.members[class].iter().filter(is_counted).take(SAMPLE_SIZE.min(count as usize));
            let sample = first.map(|slot| &fleet.ids[slot]).collect();
            if let Some(id) = self.new_group(class as SharedId, None) {
                (self.groups[id].count, self.groups[id].sample) = (count.into(), sample);
            }
        }
    }

    fn unusual_slots(&self) -> Vec<Slot> {
        let marked = self.fleet.marked.iter().map(|slot| *slot as Slot);
        let only_marked = marked.filter(|slot| self.fleet.heard.get(*slot) >= self.usual_from);
        only_marked.chain(self.fleet.heard.slots_before(self.usual_from)).collect()
    }
}

impl<'a> NodeGroup<'a> {
    fn key(&self) -> GroupKey<'a> {
        (std::ptr::from_ref(self.class), self.stack.map(std::ptr::from_ref), self.status)
    }
}

impl<'a> Census<'a> {
    pub(crate) fn take(
        fleet: &'a Fleet,
        grouping: Grouping,
        selector: Option<&'a Selector>,
        seen_within: Option<Period>,
        now: Timestamp,
    ) -> Self {
        let is_by_runtime = matches!(grouping, Grouping::ForContainers { .. });
        let rule = StatusRule { seen_within, now, is_by_runtime };
        let mut counter = Counter {
            fleet,
            rule,
            usual_from: rule.usual_from(),
            has_stacks: matches!(
                grouping,
                Grouping::ByClassAndStack | Grouping::ForContainers { and_stack: true }
            ),
            groups: Vec::new(),
            ids: HashMap::new(),
        };
        let choice = Choice::new(fleet, selector);
        match grouping {
            Grouping::ByClass => counter.add_classes(&choice),
            _ => counter.add_each_node(&choice),
        }
        Self { status_rule: Some(rule), ..Self::new(counter.groups, selector, is_by_runtime) }
    }

    /// Of one node alone, with its stack.
    pub(crate) fn of_node(node: FleetNode<'a>, now: Timestamp) -> Self {
        let status = StatusRule { seen_within: None, now, is_by_runtime: false }.of(node);
        let mut group = NodeGroup::empty(node.class, Some(node.stack), status);
        group.add(node.id);
        Self::new(vec![group], None, false)
    }

    /// For each value of a label, how many nodes of each group have it. The arguments are those of `take`.
    pub(crate) fn count_by_label(
        &self,
        fleet: &'a Fleet,
        key: &str,
        seen_within: Option<Period>,
        now: Timestamp,
    ) -> BTreeMap<Option<&'a str>, BTreeMap<NodeGroupId, u64>> {
        let ids: HashMap<GroupKey<'a>, NodeGroupId> =
            self.groups.iter().map(NodeGroup::key).zip(0..).collect();
        let rule = StatusRule { seen_within, now, is_by_runtime: self.is_by_runtime };
        let mut counts = BTreeMap::<_, BTreeMap<_, u64>>::new();
        for node in fleet.matching(self.selector) {
            let id_with = |stack| ids.get(&NodeGroup::empty(node.class, stack, rule.of(node)).key());
            if let Some(id) = id_with(Some(node.stack)).or_else(|| id_with(None)) {
                let value = node.labels.get(key).map(|value| value.as_str());
                *counts.entry(value).or_default().entry(*id).or_default() += 1;
            }
        }
        counts
    }
}
