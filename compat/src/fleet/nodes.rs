//! A fleet in memory. Each distinct profile, set of labels and stack is held once.
//!
//! A copy shares all that neither has changed. So a server changes its fleet while requests read earlier copies, and
//! a what-if costs only its changes.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};

use super::class::Class;
use super::column::Column;
use super::heard::{Heard, HeardTimes};
use super::label_index::LabelIndex;
use super::members::Members;
use super::shared::{Shared, SharedId};
use crate::node::{Labels, Node, Profile, Stack};
use crate::value::{NodeId, Period, Timestamp};

/// A node's place in the columns. It is given out again once the node is removed.
pub(super) type Slot = usize;

/// What a node shares with others.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Row {
    pub(super) class: SharedId,
    pub(super) labels: SharedId,
    pub(super) stack: SharedId,
    /// Spares a pass over the fleet a look at each node's labels and problems.
    pub(super) is_marked: bool,
}

impl Row {
    const VACANT: Self = Self { class: SharedId::MAX, labels: 0, stack: 0, is_marked: false };
}

/// What a fleet keeps of one node.
#[derive(Debug, Clone, Copy)]
pub struct FleetNode<'a> {
    /// Its name.
    pub id: &'a NodeId,
    pub(crate) class: &'a Class,
    /// Its labels.
    pub labels: &'a Labels,
    /// Its libraries, compilers and problems.
    pub stack: &'a Arc<Stack>,
    /// `None` for a node without an agent.
    pub last_seen: Option<Timestamp>,
}

impl<'a> FleetNode<'a> {
    /// Its platform, driver and GPU models.
    pub fn profile(&self) -> &'a Profile {
        &self.class.profile
    }

    pub(crate) fn is_silent_for(&self, period: Period, now: Timestamp) -> bool {
        Heard::at(self.last_seen).is_before(period, now)
    }
}

/// The nodes that plans are made for.
#[derive(Debug, Clone, Default)]
pub struct Fleet {
    pub(super) slots: OrdMap<NodeId, u32>,
    vacant: imbl::Vector<u32>,
    pub(super) ids: Column<NodeId>,
    pub(super) rows: Column<Row>,
    pub(super) heard: HeardTimes,
    /// The slots of the rows that are marked.
    pub(super) marked: OrdSet<u32>,

    pub(super) classes: Shared<Class>,
    /// Of each class.
    pub(super) members: Column<Members>,
    pub(super) label_sets: Shared<Labels>,
    pub(super) label_index: LabelIndex,
    pub(super) stacks: Shared<Stack>,
}

impl Fleet {
    /// Adds a node, or replaces the one of that id. `last_seen` is `None` for a node without an agent.
    pub fn insert(&mut self, id: NodeId, profile: &Profile, labels: &Labels, last_seen: Option<Timestamp>) {
        self.put(id, profile.clone(), labels, Arc::default(), last_seen);
    }

    pub(crate) fn insert_node(&mut self, node: &Node) {
        let report = &node.report;
        self.put(node.id.clone(), report.into(), &report.labels, Arc::new(report.into()), node.last_seen);
    }

    /// As `insert`, with the node's stack. Returns the one that is kept, which is an equal one if the fleet had that.
    #[doc(hidden)]
    pub fn put(
        &mut self,
        id: NodeId,
        profile: Profile,
        labels: &Labels,
        stack: Arc<Stack>,
        last_seen: Option<Timestamp>,
    ) -> Option<&Arc<Stack>> {
        let row = self.acquire(profile, labels, stack);
        let free = self.vacant.back().copied().unwrap_or(self.ids.len() as u32);
        // Most puts of a large fleet's load add a node, and so find its place only once.
        let slot = match self.slots.insert(id.clone(), free) {
            Some(known) => {
                self.slots.insert(id.clone(), known);
                self.release(known as Slot, self.rows[known as Slot]);
                known as Slot
            }
            None => {
                self.vacant.pop_back();
                self.ids.put(free as Slot, id);
                free as Slot
            }
        };
        self.members[row.class as usize].insert(slot, &self.ids);
        if row.is_marked {
            self.marked.insert(slot as u32);
        }
        self.rows.put(slot, row);
        self.heard.put(slot, Heard::at(last_seen));
        self.stacks.get(row.stack)
    }

    /// Notes when a node's agent was last heard. True if that is far enough from what was known to start or end a
    /// silence.
    pub fn set_last_seen(&mut self, id: &NodeId, last_seen: Option<Timestamp>) -> bool {
        let Some(slot) = self.slot(id) else { return false };
        let known = self.heard.get(slot).time();
        self.heard.put(slot, Heard::at(last_seen));
        match (known, last_seen) {
            (Some(before), Some(now)) => now.since(before).max(before.since(now)) > Period::SILENCE,
            (before, now) => before != now,
        }
    }

    /// Gives a node its libraries, compilers and problems. After `insert` it has none.
    pub fn set_stack(&mut self, id: &NodeId, stack: &Stack) {
        let Some(node) = self.node(id) else { return };
        let labels = node.labels.clone();
        self.put(id.clone(), node.profile().clone(), &labels, Arc::new(stack.clone()), node.last_seen);
    }

    /// Keeps the node's labels and stack.
    pub(crate) fn set_profile(&mut self, id: &NodeId, profile: Profile) {
        let Some(slot) = self.slot(id) else { return };
        let class = self.join_class(profile);
        let old = std::mem::replace(&mut self.rows[slot].class, class);
        self.members[old as usize].remove(slot, &self.ids);
        self.classes.release(old);
        self.members[class as usize].insert(slot, &self.ids);
    }

    /// Removes a node, if it is there.
    pub fn remove(&mut self, id: &NodeId) {
        let Some(slot) = self.slots.remove(id) else { return };
        self.vacant.push_back(slot);
        let slot = slot as Slot;
        let removed = std::mem::replace(&mut self.rows[slot], Row::VACANT);
        self.heard.put(slot, Heard::NO_AGENT);
        self.release(slot, removed);
    }

    /// `None` for a node that is not there.
    #[doc(hidden)]
    pub fn node(&self, id: &NodeId) -> Option<FleetNode<'_>> {
        self.at(self.slot(id)?)
    }

    /// In no particular order.
    #[doc(hidden)]
    pub fn nodes(&self) -> impl Iterator<Item = FleetNode<'_>> {
        self.matching(None)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// `None` for a vacant slot.
    #[inline]
    pub(super) fn at(&self, slot: Slot) -> Option<FleetNode<'_>> {
        let row = self.rows[slot];
        if row == Row::VACANT {
            return None;
        }
        Some(FleetNode {
            id: &self.ids[slot],
            class: self.classes.get(row.class)?,
            labels: self.label_sets.get(row.labels)?,
            stack: self.stacks.get(row.stack)?,
            last_seen: self.heard.get(slot).time(),
        })
    }

    pub(super) fn slot(&self, id: &NodeId) -> Option<Slot> {
        self.slots.get(id).map(|slot| *slot as Slot)
    }

    fn join_class(&mut self, profile: Profile) -> SharedId {
        let class = self.classes.acquire(Class::new(profile), Arc::new);
        if class as usize == self.members.len() {
            self.members.put(class as usize, Members::default());
        }
        class
    }

    fn acquire(&mut self, profile: Profile, labels: &Labels, stack: Arc<Stack>) -> Row {
        let has_mark = [Labels::IGNORE, Labels::RETIREMENT_HELD].iter().any(|key| labels.get(key).is_some());
        let row = Row {
            is_marked: has_mark || stack.is_contested(),
            class: self.join_class(profile),
            labels: self.label_sets.acquire(labels, |labels| Arc::new(labels.clone())),
            stack: self.stacks.acquire(stack, |stack| stack),
        };
        if self.label_sets.node_count(row.labels) == 1 {
            self.label_index.add(row.labels, labels);
        }
        row
    }

    fn release(&mut self, slot: Slot, row: Row) {
        self.members[row.class as usize].remove(slot, &self.ids);
        if row.is_marked {
            self.marked.remove(&(slot as u32));
        }
        self.classes.release(row.class);
        self.stacks.release(row.stack);
        if let Some(labels) = self.label_sets.release(row.labels) {
            self.label_index.remove(row.labels, &labels);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use itertools::Itertools;
    use serde_json::json;

    use super::*;
    use crate::fleet::selector::SelectorKey;
    use crate::fleet::{Census, Grouping, NodeFilter, Selector};

    const NOW: u64 = 10_000;

    fn random_node(id: u32, random: &mut fastrand::Rng) -> Node {
        let mut node = json!({
            "id": format!("n{id}"), "devices": [{"capability": format!("8.{}", random.u8(..2))}],
            "libraries": [{"name": "nccl", "version": format!("2.{}", random.u8(..3))}], "labels": {},
            "last_seen": Timestamp::from_unix(NOW - random.u64(..920)),
        });
        for (key, values, rarity) in [("pool", 3, 2), ("rack", 200, 1), (Labels::IGNORE, 1, 50)] {
            if random.u8(..rarity) == 0 {
                node["labels"][key] = json!(random.u8(..values).to_string());
            }
        }
        serde_json::from_value(node).unwrap()
    }

    /// Against a look at each node.
    fn assert_counts(fleet: &Fleet, nodes: &BTreeMap<NodeId, Node>) {
        let now = Timestamp::from_unix(NOW);
        for text in ["", "pool", "!pool,rack<50", "rack in (7,8),pool!=1", "id!=n3,rack notin (1)"] {
            let selector: Selector = text.parse().unwrap();
            let meets = |node: &&Node| {
                selector.0.iter().all(|requirement| match &requirement.key {
                    SelectorKey::Label(key) => {
                        requirement.accepts(node.report.labels.get(key.as_str()).map(|value| value.as_str()))
                    }
                    _ => requirement.accepts([node.id.as_str()]),
                })
            };
            let chosen = nodes.values().filter(meets).collect_vec();
            let filter = NodeFilter { selector: Some(selector.clone()), ..NodeFilter::default() };
            assert!(fleet.select(&filter, now).eq(chosen.iter().map(|node| &node.id)), "{text}");

            for (grouping, has_stacks) in [(Grouping::ByClass, false), (Grouping::ByClassAndStack, true)] {
                let expected = chosen.iter().into_group_map_by(|node| {
                    let is_silent = now.since(node.last_seen.unwrap()) > Period::SILENCE;
                    let stack = has_stacks.then(|| Stack::from(&node.report));
                    (Profile::from(&node.report), stack, node.report.labels.set_aside(), is_silent)
                });
                let expected = expected.values().map(|nodes| {
                    (nodes.iter().take(10).map(|node| &node.id).collect_vec(), nodes.len() as u64)
                });
                let census = Census::take(fleet, grouping, Some(&selector), None, now);
                let found = census.groups.iter().map(|group| (group.sample.clone(), group.count));
                assert!(found.sorted().eq(expected.sorted()), "{text}");
            }
        }
    }

    #[test]
    fn a_fleet_and_its_earlier_copies_count_rightly_through_random_changes() {
        let mut random = fastrand::Rng::with_seed(17);
        let (mut fleet, mut nodes) = (Fleet::default(), BTreeMap::new());
        let mut copies = Vec::new();
        for removals_in_ten in [0, 3, 9, 2] {
            for _ in 0..2500 {
                let node = random_node(random.u32(..1500), &mut random);
                if random.u8(..10) < removals_in_ten {
                    fleet.remove(&node.id);
                    nodes.remove(&node.id);
                } else if let Some(known) = nodes.get_mut(&node.id).filter(|_| random.bool()) {
                    fleet.set_last_seen(&node.id, node.last_seen);
                    *known = Node { last_seen: node.last_seen, ..Node::clone(known) };
                } else {
                    fleet.insert_node(&node);
                    nodes.insert(node.id.clone(), node);
                }
            }
            copies.push((fleet.clone(), nodes.clone()));
        }
        copies.iter().for_each(|(fleet, nodes)| assert_counts(fleet, nodes));

        nodes.keys().for_each(|id| fleet.remove(id));
        assert_eq!(fleet.stacks.iter().flatten().count() + fleet.label_sets.iter().flatten().count(), 0);
    }
}
