//! Finds all the nodes of a `NodeSet` again, where it is too large to name them and no selector lists them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use super::counting::StatusRule;
use super::node_set::NodeSet;
use super::nodes::Fleet;
use super::selector::Selector;
use crate::value::{NodeId, short_hash};

/// What makes nodes alike in a census.
#[derive(Debug, Clone)]
pub(super) struct CensusRule {
    pub(super) selector: Option<Selector>,
    pub(super) status: StatusRule,
    pub(super) has_stacks: bool,
}

/// The set has every node that is like one of the examples.
#[derive(Debug)]
struct Examples {
    /// The first node of each group.
    ids: Vec<NodeId>,
    /// `None` for nodes that are alike in how a change moved them.
    rule: Option<CensusRule>,
    key: u64,
}

/// It is never sent, so it plays no part in the equality of two sets.
#[derive(Debug, Clone, Default)]
pub(crate) struct Likeness(Option<Arc<Examples>>);

impl PartialEq for Likeness {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Likeness {}

impl Likeness {
    pub(super) fn new(ids: Vec<NodeId>, rule: Option<CensusRule>) -> Self {
        let mut hasher = DefaultHasher::new();
        ids.hash(&mut hasher);
        rule.as_ref().map(|rule| rule.has_stacks).hash(&mut hasher);
        Self(Some(Arc::new(Examples { ids, rule, key: hasher.finish() })))
    }

    pub(super) fn example_ids(&self) -> &[NodeId] {
        self.0.as_ref().map_or(&[], |examples| &examples.ids)
    }
}

impl NodeSet {
    /// Tells it from the other sets of one answer. It is the same in a later answer, also on another replica, until
    /// the set gains or loses a whole group or a group's first node. `None` if its nodes cannot be found again.
    #[doc(hidden)]
    pub fn key(&self) -> Option<u64> {
        let of_examples = self.likeness.0.as_ref().map(|examples| examples.key);
        self.selector.as_deref().map(short_hash).or(of_examples)
    }
}

impl Fleet {
    /// Every node of `set`, which is part of an answer about this very fleet. In no particular order.
    #[doc(hidden)]
    pub fn members(&self, set: &NodeSet) -> Option<Vec<NodeId>> {
        if let Some(selector) = &set.selector {
            let selector = selector.parse().ok()?;
            return Some(self.matching(Some(&selector)).map(|node| node.id.clone()).collect());
        }
        let examples = set.likeness.0.as_ref()?;
        let rule = examples.rule.as_ref()?;
        let group_of = |node| rule.status.group_key(node, rule.has_stacks);
        let groups: foldhash::HashSet<_> =
            examples.ids.iter().filter_map(|id| self.node(id)).map(group_of).collect();
        let nodes = self.matching(rule.selector.as_ref()).filter(|node| groups.contains(&group_of(*node)));
        Some(nodes.map(|node| node.id.clone()).collect())
    }
}
