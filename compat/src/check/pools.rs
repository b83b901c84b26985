//! Counts the outcome of a check for each value of a label.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::Pool;
use crate::fleet::{NodeGroupId, NodeGroups};

const MAX_POOLS: usize = 1000;

/// How a node fares in a check.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// Every result passes, and none is unknown.
    Runs,
    /// Some result does not pass.
    Fails,
    /// Nothing fails, but some result is unknown.
    Unknown,
    /// Nothing is for its GPUs.
    NotServed,
}

/// Each group that took part is in one of these.
#[derive(Default)]
pub(super) struct GroupOutcomes {
    pub(super) runs: NodeGroups,
    pub(super) fails: NodeGroups,
    pub(super) unknown: NodeGroups,
    pub(super) not_served: NodeGroups,
}

impl GroupOutcomes {
    pub(super) fn of(&self, group: NodeGroupId) -> Option<Outcome> {
        let all = [
            (&self.runs, Outcome::Runs),
            (&self.fails, Outcome::Fails),
            (&self.unknown, Outcome::Unknown),
            (&self.not_served, Outcome::NotServed),
        ];
        all.into_iter().find(|(groups, _)| groups.contains(&group)).map(|(_, outcome)| outcome)
    }
}

pub(super) fn pools(
    counts: BTreeMap<Option<&str>, BTreeMap<NodeGroupId, u64>>,
    outcomes: &GroupOutcomes,
    codes: &BTreeMap<NodeGroupId, BTreeSet<String>>,
) -> Vec<Pool> {
    let pool = |(value, groups): (Option<&str>, BTreeMap<NodeGroupId, u64>)| {
        let count = |wanted: &NodeGroups| {
            groups.iter().filter(|(id, _)| wanted.contains(id)).map(|(_, count)| count).sum()
        };
        Pool {
            value: value.map(str::to_owned),
            runs: count(&outcomes.runs),
            fails: count(&outcomes.fails),
            unknown: count(&outcomes.unknown),
            not_served: count(&outcomes.not_served),
            codes: groups.keys().filter_map(|id| codes.get(id)).flatten().unique().cloned().collect(),
        }
    };
    let has_gpus = |pool: &Pool| pool.runs + pool.fails + pool.unknown + pool.not_served > 0;
    counts.into_iter().map(pool).filter(has_gpus).take(MAX_POOLS).collect()
}
