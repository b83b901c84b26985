//! Finds a selector that lists exactly some groups of a census.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashMapExt};
use itertools::Itertools;

use super::census::{Census, NodeGroup, NodeGroups};
use super::selector::{Condition, Fact, Requirement, Selector, SelectorKey};
use crate::node::Labels;

/// A longer list is no help to a reader, and would grow with the fleet.
const MAX_SELECTOR_VALUES: usize = 24;

/// A run of groups that differ only in their stacks, so that no selector tells them apart.
type KindId = usize;

/// The values of one key. Kinds are many, and their distinct values few.
struct KeyValues {
    key: SelectorKey,
    distinct: Vec<Vec<String>>,
    /// For each kind, an index into `distinct`.
    of_kind: Vec<usize>,
}

impl KeyValues {
    fn new(key: SelectorKey, kinds: &[&[NodeGroup]]) -> Self {
        let mut indexes = HashMap::new();
        let mut distinct = Vec::new();
        let mut index_of = |values: Vec<_>| {
            *indexes.entry(values).or_insert_with_key(|values: &Vec<&str>| {
                distinct.push(values.iter().map(ToString::to_string).collect());
                distinct.len() - 1
            })
        };
        let of_kind = kinds.iter().map(|groups| index_of(groups[0].values(&key))).collect();
        Self { key, distinct, of_kind }
    }

    fn among(&self, kinds: &[KindId]) -> Vec<&[String]> {
        let mut is_present = vec![false; self.distinct.len()];
        kinds.iter().for_each(|kind| is_present[self.of_kind[*kind]] = true);
        self.distinct
            .iter()
            .zip(is_present)
            .filter(|(_, is_present)| *is_present)
            .map(|(values, _)| &values[..])
            .collect()
    }
}

/// What all selectors for one census are made from.
pub(super) struct Describer {
    kind_of_group: Vec<KindId>,
    group_counts: Vec<usize>,
    keys: Vec<KeyValues>,
}

impl Describer {
    fn new(census: &Census) -> Self {
        let kinds = census.groups.chunk_by(NodeGroup::differs_only_in_stack).collect_vec();
        let runtime = census.is_by_runtime.then_some(Labels::CONTAINER_RUNTIME);
        let labels = [Labels::IGNORE, Labels::RETIREMENT_HELD].into_iter().chain(runtime);
        let labels = labels.filter_map(|label| label.parse().ok()).map(SelectorKey::Label);
        let keys = Fact::ALL.into_iter().map(SelectorKey::Fact).chain(labels);
        Self {
            kind_of_group: kinds
                .iter()
                .enumerate()
                .flat_map(|(id, groups)| groups.iter().map(move |_| id))
                .collect(),
            group_counts: kinds.iter().map(|groups| groups.len()).collect(),
            keys: keys.map(|key| KeyValues::new(key, &kinds)).collect(),
        }
    }

    /// The kinds of `groups`, and the other kinds. `None` if they hold only a part of one.
    fn split(&self, groups: &NodeGroups) -> Option<(Vec<KindId>, Vec<KindId>)> {
        let mut is_inside = vec![false; self.group_counts.len()];
        for (count, kind) in groups.iter().map(|id| self.kind_of_group[*id]).dedup_with_count() {
            if count < self.group_counts[kind] {
                return None;
            }
            is_inside[kind] = true;
        }
        Some((0..is_inside.len()).partition(|kind| is_inside[*kind]))
    }
}

impl Census<'_> {
    /// A selector that all nodes of `groups` meet, and no others.
    pub(super) fn describe(&self, groups: &NodeGroups) -> Option<Selector> {
        if self.is_partial {
            return None;
        }
        let describer = self.describer.get_or_init(|| Describer::new(self));
        let (inside, mut outside) = describer.split(groups)?;
        let mut selector = self.selector.cloned().unwrap_or_default();
        for values in &describer.keys {
            // An empty selector would be right for a whole fleet, but reads like none.
            if outside.is_empty() && !selector.is_empty() {
                break;
            }
            let ours = values.among(&inside);
            let theirs = values.among(&outside).into_iter().flatten().map(String::as_str).collect();
            for condition in conditions(&ours, &theirs) {
                let requirement = Requirement { key: values.key.clone(), condition };
                let accepts = |values: &[String]| requirement.accepts(values.iter().map(String::as_str));
                if !ours.iter().copied().all(accepts) {
                    continue;
                }
                let accepted = values.distinct.iter().map(|values| accepts(values)).collect_vec();
                let before = outside.len();
                outside.retain(|kind| accepted[values.of_kind[*kind]]);
                let names_whole_fleet = before == 0 && selector.is_empty();
                if outside.len() < before || names_whole_fleet {
                    selector.0.push(requirement);
                }
            }
        }
        outside.is_empty().then_some(selector)
    }
}

/// The conditions on one key that may tell our groups from theirs, the plainest first.
fn conditions(ours: &[&[String]], theirs: &BTreeSet<&str>) -> Vec<Condition> {
    let in_any: BTreeSet<&str> = ours.iter().copied().flatten().map(String::as_str).collect();
    let is_in_all = |value: &&&str| ours.iter().all(|values| values.iter().any(|other| other == **value));
    let in_all = in_any.iter().filter(is_in_all);
    let mut conditions = in_all.map(|value| Condition::In(vec![(*value).to_owned()])).collect_vec();
    conditions.extend(short_list(in_any.iter().copied()).map(Condition::In));
    conditions.push(Condition::Absent);
    conditions.extend(short_list(theirs.difference(&in_any).copied()).map(Condition::NotIn));
    conditions
}

fn short_list<'a>(values: impl Iterator<Item = &'a str>) -> Option<Vec<String>> {
    let list = values.take(MAX_SELECTOR_VALUES + 1).map(str::to_owned).collect_vec();
    (1..=MAX_SELECTOR_VALUES).contains(&list.len()).then_some(list)
}
