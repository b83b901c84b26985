//! Names some nodes in an answer: by their number, their first ids, and a selector that lists them all.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::census::{Census, NodeGroups, NodeSample, SAMPLE_SIZE, first_ids};
use super::likeness::{CensusRule, Likeness};
use super::selector::{Condition, Requirement, Selector, SelectorKey};
use crate::value::NodeId;

/// Some nodes, described in a size that does not grow with the fleet.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct NodeSet {
    /// How many nodes.
    pub count: u64,
    /// The first ten ids at most.
    pub sample: Vec<NodeId>,
    /// Lists exactly these nodes at `/nodes`; null where there is no such selector.
    pub selector: Option<String>,
    #[serde(skip)]
    pub(crate) likeness: Likeness,
}

impl NodeSet {
    /// These very nodes, with a selector if they are few enough to list.
    pub fn of_ids(ids: BTreeSet<&NodeId>) -> Self {
        Self::of_first(ids.len() as u64, ids)
    }

    /// No node is in two of `samples`.
    pub(crate) fn of_samples<'a>(samples: impl Iterator<Item = &'a NodeSample> + Clone) -> Self {
        let count = samples.clone().map(|sample| sample.count).sum();
        let examples = samples.clone().filter_map(|sample| sample.first.first()).cloned().collect();
        let first = samples.flat_map(|sample| &sample.first).k_smallest(SAMPLE_SIZE);
        Self { likeness: Likeness::new(examples, None), ..Self::of_first(count, first) }
    }

    pub(crate) fn of_first<'a>(count: u64, ascending: impl IntoIterator<Item = &'a NodeId>) -> Self {
        let sample = ascending.into_iter().take(SAMPLE_SIZE).cloned().collect_vec();
        let selector = selector_of_ids(&sample, count);
        Self { count, sample, selector: selector.map(|selector| selector.to_string()), ..Self::default() }
    }
}

impl Display for NodeSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let more = if self.count > self.sample.len() as u64 { ", …" } else { "" };
        match self.count {
            0 => f.write_str("no nodes"),
            1 => write!(f, "1 node: {}", self.sample.iter().join(", ")),
            count => write!(f, "{count} nodes: {}{more}", self.sample.iter().join(", ")),
        }
    }
}

impl Census<'_> {
    pub(crate) fn nodes(&self, groups: &NodeGroups) -> NodeSet {
        if groups.is_empty() {
            return NodeSet::default();
        }
        let count = self.count(groups);
        let sample = first_ids(groups.iter().map(|id| &self.groups[*id])).into_iter().cloned().collect_vec();
        let selector = self.describe(groups).or_else(|| selector_of_ids(&sample, count));
        // The groups of a partial census are moves, which are always found by their examples.
        let likeness =
            if selector.is_none() || self.is_partial { self.likeness(groups) } else { Likeness::default() };
        NodeSet { count, sample, selector: selector.map(|selector| selector.to_string()), likeness }
    }

    fn likeness(&self, groups: &NodeGroups) -> Likeness {
        let groups = groups.iter().map(|id| &self.groups[*id]);
        let has_stacks = groups.clone().any(|group| group.stack.is_some());
        let rule = self.status_rule.map(|status| CensusRule {
            selector: self.selector.cloned(),
            status,
            has_stacks,
        });
        Likeness::new(groups.filter_map(|group| group.sample.first().copied()).cloned().collect(), rule)
    }
}

/// `None` unless `sample` has all `count` nodes.
fn selector_of_ids(sample: &[NodeId], count: u64) -> Option<Selector> {
    if count == 0 || count != sample.len() as u64 {
        return None;
    }
    let condition = Condition::In(sample.iter().map(NodeId::to_string).collect());
    Some(Selector(vec![Requirement { key: SelectorKey::Id, condition }]))
}
