//! A fleet's nodes in groups of like nodes. Nothing after this sees single nodes.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use itertools::Itertools;

use super::class::Class;
use super::counting::StatusRule;
use super::describe::Describer;
use super::kind::NodeKind;
use super::selector::{Selector, SelectorKey};
use crate::gpu::{Capability, GpuCapability};
use crate::node::{LabelValue, Labels, Profile, Stack};
use crate::value::{NodeId, Text};

/// How many ids or names an answer lists.
pub(super) const SAMPLE_SIZE: usize = 10;

/// Counts nodes, and keeps the first ids.
#[derive(Debug, Clone, Default)]
pub(crate) struct NodeSample {
    pub(crate) count: u64,
    /// Ascending.
    pub(super) first: Vec<NodeId>,
}

impl NodeSample {
    /// `id` is above all that were added before.
    pub(super) fn add(&mut self, id: &NodeId) {
        self.count += 1;
        if self.first.len() < SAMPLE_SIZE {
            self.first.push(id.clone());
        }
    }

    /// No node is in both.
    pub(crate) fn merge(&mut self, other: &Self) {
        self.count += other.count;
        if self.first.get(SAMPLE_SIZE - 1).is_none_or(|last| other.first.first().is_some_and(|id| id < last))
        {
            self.first = self.first.iter().merge(&other.first).take(SAMPLE_SIZE).cloned().collect();
        }
    }
}

/// What sets nodes of one class apart in an answer.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NodeStatus<'a> {
    pub(super) ignore_label: Option<&'a str>,
    pub(super) held_label: Option<&'a str>,
    /// `None` too unless the census was taken for containers.
    pub(crate) runtime_label: Option<&'a str>,
    /// Another host claims its id.
    pub(crate) is_contested: bool,
    pub(crate) is_silent: bool,
    /// Silent for longer than the query's `seen_within`.
    pub(crate) is_unseen: bool,
}

impl NodeStatus<'_> {
    pub(crate) fn is_ignored(self) -> bool {
        self.ignore_label.is_some_and(Labels::means_ignore)
    }

    pub(crate) fn is_retirement_held(self) -> bool {
        self.held_label.is_some()
    }
}

/// Nodes of one class and status.
pub(crate) struct NodeGroup<'a> {
    pub(super) class: &'a Class,
    pub(super) stack: Option<&'a Stack>,
    pub(crate) status: NodeStatus<'a>,
    pub(crate) count: u64,
    /// The first ids, ascending.
    pub(super) sample: Vec<&'a NodeId>,
}

impl<'a> NodeGroup<'a> {
    pub(super) fn empty(class: &'a Class, stack: Option<&'a Stack>, status: NodeStatus<'a>) -> Self {
        Self { class, stack, status, count: 0, sample: Vec::new() }
    }

    pub(crate) fn profile(&self) -> &'a Profile {
        &self.class.profile
    }

    /// Empty unless the census was taken with stacks.
    pub(crate) fn stack(&self) -> &'a Stack {
        self.stack.unwrap_or(Stack::EMPTY)
    }

    /// Whether the nodes may have GPUs, and have never said which libraries they have.
    pub(crate) fn lacks_library_report(&self) -> bool {
        self.stack().libraries.is_none() && self.profile().may_have_gpu(None)
    }

    /// For a fact, or else for one of the labels that all the nodes are known to share.
    pub(super) fn values(&self, key: &SelectorKey) -> Vec<&'a str> {
        let label = match key {
            SelectorKey::Fact(fact) => return self.class.facts().values(*fact).collect(),
            SelectorKey::Label(key) if key.as_str() == Labels::CONTAINER_RUNTIME => self.status.runtime_label,
            SelectorKey::Label(key) if key.as_str() == Labels::RETIREMENT_HELD => self.status.held_label,
            _ => self.status.ignore_label,
        };
        label.into_iter().collect()
    }

    #[inline]
    pub(super) fn add(&mut self, id: &'a NodeId) {
        self.count += 1;
        keep_if_among_first(&mut self.sample, id);
    }

    pub(super) fn differs_only_in_stack(&self, other: &Self) -> bool {
        std::ptr::eq(self.class, other.class) && self.status == other.status
    }
}

/// False if `sample` is full of earlier ids.
#[inline]
fn keep_if_among_first<'a>(sample: &mut Vec<&'a NodeId>, id: &'a NodeId) -> bool {
    let is_among_first = sample.get(SAMPLE_SIZE - 1).is_none_or(|last| id < *last);
    if is_among_first {
        sample.truncate(SAMPLE_SIZE - 1);
        let position = sample.partition_point(|other| *other < id);
        sample.insert(position, id);
    }
    is_among_first
}

pub(super) fn first_ids<'a, 'g>(groups: impl IntoIterator<Item = &'g NodeGroup<'a>>) -> Vec<&'a NodeId>
where
    'a: 'g,
{
    let mut sample = Vec::new();
    for group in groups {
        for id in &group.sample {
            if !keep_if_among_first(&mut sample, id) {
                break;
            }
        }
    }
    sample
}

/// An index into a census.
pub(crate) type NodeGroupId = usize;

/// Some of a census's groups.
pub(crate) type NodeGroups = BTreeSet<NodeGroupId>;

/// The nodes that a selector chooses, in an order that does not depend on how they were added.
pub(crate) struct Census<'a> {
    pub(super) selector: Option<&'a Selector>,
    /// Those of one class and status are side by side.
    pub(crate) groups: Vec<NodeGroup<'a>>,
    pub(super) is_by_runtime: bool,
    /// It lacks some of the nodes that `selector` chooses, so it cannot tell which selector lists a group.
    pub(super) is_partial: bool,
    /// `None` unless it was taken of a fleet.
    pub(super) status_rule: Option<StatusRule>,
    pub(super) describer: OnceCell<Describer>,
}

impl<'a> Census<'a> {
    pub(super) fn new(
        mut groups: Vec<NodeGroup<'a>>,
        selector: Option<&'a Selector>,
        is_by_runtime: bool,
    ) -> Self {
        // Profiles are slow to compare, and there may be many groups of each.
        let classes = groups.iter().map(|group| group.class).unique_by(|class| std::ptr::from_ref(*class));
        let ordered = classes.sorted_unstable_by_key(|class| &class.profile);
        let ranks: foldhash::HashMap<_, _> = ordered.map(std::ptr::from_ref).zip(0_u32..).collect();
        groups.sort_by_cached_key(|group| {
            (
                ranks.get(&std::ptr::from_ref(group.class)).copied(),
                group.status,
                group.sample.first().copied(),
            )
        });
        Self {
            selector,
            groups,
            is_by_runtime,
            is_partial: false,
            status_rule: None,
            describer: OnceCell::new(),
        }
    }

    /// A group for each kind, in the same order.
    pub(crate) fn of_kinds(kinds: impl IntoIterator<Item = (&'a NodeKind, &'a NodeSample)>) -> Self {
        let group = |(kind, nodes): (&'a NodeKind, &'a NodeSample)| NodeGroup {
            class: &kind.class,
            stack: kind.stack.as_ref().map(|stack| &*stack.0),
            status: NodeStatus {
                runtime_label: kind.runtime_label.as_ref().map(LabelValue::as_str),
                ..NodeStatus::default()
            },
            count: nodes.count,
            sample: nodes.first.iter().collect(),
        };
        let groups = kinds.into_iter().map(group).collect();
        Self {
            selector: None,
            groups,
            is_by_runtime: true,
            is_partial: true,
            status_rule: None,
            describer: OnceCell::new(),
        }
    }

    /// What a census by class would have counted, without another pass over the fleet.
    pub(crate) fn without_stacks(&self) -> Self {
        let join = |groups: &[NodeGroup<'a>]| NodeGroup {
            stack: None,
            count: groups.iter().map(|group| group.count).sum(),
            sample: first_ids(groups),
            ..groups[0]
        };
        let groups = self.groups.chunk_by(NodeGroup::differs_only_in_stack).map(join).collect();
        Self { groups, describer: OnceCell::new(), ..*self }
    }

    /// The nodes in these groups.
    pub(crate) fn count(&self, groups: &NodeGroups) -> u64 {
        groups.iter().map(|id| self.groups[*id].count).sum()
    }

    /// Those of these groups' GPUs, with repeats.
    pub(crate) fn nvidia_capabilities(&self, groups: &NodeGroups) -> impl Iterator<Item = Capability> {
        groups.iter().flat_map(|id| self.groups[*id].profile().nvidia_capabilities())
    }

    /// The first ten names of these groups' GPUs of the wanted capabilities, by capability.
    pub(crate) fn models(
        &self,
        groups: &NodeGroups,
        is_wanted: impl Fn(Option<&GpuCapability>) -> bool,
    ) -> Vec<Text> {
        let gpus = groups.iter().flat_map(|id| &self.groups[*id].profile().gpus);
        let names: BTreeSet<_> = gpus
            .filter(|gpus| is_wanted(gpus.capability.as_ref()))
            .filter_map(|gpus| Some((&gpus.capability, gpus.name.as_ref()?)))
            .collect();
        names.into_iter().map(|(_, name)| name).take(SAMPLE_SIZE).cloned().collect()
    }
}
