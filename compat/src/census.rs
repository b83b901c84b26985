//! Counts a fleet's nodes into cohorts, and names sets of them. Nothing after this sees single nodes.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::fleet::{Class, Fleet, Member, chosen};
use crate::node::{Labels, NodeId, Profile, Stack, Text};
use crate::selector::{Fact, Key, Requirement, Selector, Test};
use crate::target::GpuCapability;
use crate::time::{Period, Timestamp};

const SAMPLE_SIZE: usize = 10;
/// A longer list is no help to a reader, and would grow with the fleet.
const MAX_SELECTOR_VALUES: usize = 24;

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
}

impl NodeSet {
    /// These very nodes, with a selector if they are few enough to list.
    pub fn of_ids(ids: BTreeSet<&NodeId>) -> Self {
        let (count, sample) = (ids.len() as u64, ids.into_iter().take(SAMPLE_SIZE).cloned().collect_vec());
        Self { count, selector: by_id(&sample, count).map(|selector| selector.to_string()), sample }
    }
}

fn by_id(sample: &[NodeId], count: u64) -> Option<Selector> {
    let test = Test::In(sample.iter().map(NodeId::to_string).collect());
    (count > 0 && count == sample.len() as u64).then(|| Selector(vec![Requirement { key: Key::Id, test }]))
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

/// What sets nodes of one class apart in a plan.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Standing<'a> {
    ignore_label: Option<&'a str>,
    pub(crate) silent: bool,
    /// Silent for longer than the query's `seen_within`.
    pub(crate) unseen: bool,
}

impl Standing<'_> {
    pub(crate) fn is_ignored(self) -> bool {
        self.ignore_label.is_some_and(Labels::means_ignore)
    }
}

/// Nodes of one class and standing.
pub(crate) struct Cohort<'a> {
    class: &'a Class,
    stack: Option<&'a Stack>,
    pub(crate) standing: Standing<'a>,
    pub(crate) count: u64,
    /// The first ids, ascending.
    sample: Vec<&'a NodeId>,
}

impl<'a> Cohort<'a> {
    pub(crate) fn profile(&self) -> &'a Profile {
        &self.class.profile
    }

    /// Empty unless the census was taken with stacks.
    pub(crate) fn stack(&self) -> &'a Stack {
        self.stack.unwrap_or(Stack::EMPTY)
    }

    fn values(&self, key: &Key) -> Vec<&'a str> {
        match key {
            Key::Fact(fact) => self.class.facts.values(*fact).collect(),
            _ => self.standing.ignore_label.into_iter().collect(),
        }
    }
}

/// An index into a census.
pub(crate) type CohortId = usize;

/// The nodes that a selector chooses, in an order that does not depend on how they were added.
pub(crate) struct Census<'a> {
    selector: Option<&'a Selector>,
    pub(crate) cohorts: Vec<Cohort<'a>>,
}

/// Cohorts while they are counted.
struct Tally<'a> {
    seen_within: Option<Period>,
    now: Timestamp,
    cohorts: HashMap<(*const Class, Option<*const Stack>, Standing<'a>), Cohort<'a>>,
}

impl<'a> Tally<'a> {
    #[inline]
    fn standing(&self, member: &'a Member) -> Standing<'a> {
        let ignore_label = member.has_ignore_label.then(|| member.labels.get(Labels::IGNORE)).flatten();
        Standing {
            ignore_label: ignore_label.map(|value| value.as_str()),
            silent: member.is_silent_for(Period::SILENCE, self.now),
            unseen: self.seen_within.is_some_and(|period| member.is_silent_for(period, self.now)),
        }
    }

    fn add(&mut self, member: &'a Member, stack: Option<&'a Stack>) {
        let (class, standing) = (&*member.class, self.standing(member));
        let new = || Cohort { class, stack, standing, count: 0, sample: Vec::new() };
        let cohort = self.cohorts.entry((class, stack.map(std::ptr::from_ref), standing)).or_insert_with(new);
        cohort.count += 1;
        if cohort.sample.get(SAMPLE_SIZE - 1).is_none_or(|last| member.id < **last) {
            cohort.sample.insert(cohort.sample.partition_point(|id| **id < member.id), &member.id);
            cohort.sample.truncate(SAMPLE_SIZE);
        }
    }

    /// Counts one by one only the few nodes that stand apart. The rest of each class is one cohort.
    fn add_classes(&mut self, fleet: &'a Fleet, selector: Option<&'a Selector>) {
        let standing = Standing::default();
        let apart = fleet.members.iter().filter(|member| self.standing(member) != standing).collect_vec();
        let mut counted = HashMap::<_, usize>::new();
        for member in chosen(apart.into_iter(), selector) {
            *counted.entry(Arc::as_ptr(&member.class)).or_default() += 1;
            self.add(member, None);
        }
        for (class, ids) in fleet.classes.values() {
            let count = ids.len() - counted.get(&Arc::as_ptr(class)).unwrap_or(&0);
            if count > 0 && selector.is_none_or(|selector| selector.accepts_facts(&class.facts)) {
                let is_usual =
                    |id: &&NodeId| fleet.member(id).is_some_and(|member| self.standing(member) == standing);
                let sample = ids.iter().filter(is_usual).take(SAMPLE_SIZE.min(count)).collect();
                let cohort = Cohort { class, stack: None, standing, count: count as u64, sample };
                self.cohorts.insert((Arc::as_ptr(class), None, standing), cohort);
            }
        }
    }

    fn finish(self, selector: Option<&'a Selector>) -> Census<'a> {
        // So that `without_stacks` finds the cohorts of one class and standing side by side.
        let cohorts = self
            .cohorts
            .into_values()
            .sorted_by_key(|c| (c.profile(), c.standing, c.sample.first().copied()));
        Census { selector, cohorts: cohorts.collect() }
    }
}

impl<'a> Census<'a> {
    pub(crate) fn take(
        fleet: &'a Fleet,
        selector: Option<&'a Selector>,
        seen_within: Option<Period>,
        now: Timestamp,
    ) -> Self {
        let mut tally = Tally { seen_within, now, cohorts: HashMap::new() };
        if selector.is_none_or(Selector::is_of_facts_only) {
            tally.add_classes(fleet, selector);
        } else {
            fleet.matching(selector).for_each(|member| tally.add(member, None));
        }
        tally.finish(selector)
    }

    /// Also sets nodes apart by their libraries, compilers and problems.
    pub(crate) fn take_with_stacks(
        fleet: &'a Fleet,
        selector: Option<&'a Selector>,
        seen_within: Option<Period>,
        now: Timestamp,
    ) -> Self {
        let mut tally = Tally { seen_within, now, cohorts: HashMap::new() };
        fleet.matching(selector).for_each(|member| tally.add(member, member.stack.as_deref()));
        tally.finish(selector)
    }

    /// Of one node alone, with its stack.
    pub(crate) fn of_member(member: &'a Member, now: Timestamp) -> Self {
        let mut tally = Tally { seen_within: None, now, cohorts: HashMap::new() };
        tally.add(member, member.stack.as_deref());
        tally.finish(None)
    }

    /// What `take` would have counted, without another pass over the fleet.
    pub(crate) fn without_stacks(&self) -> Self {
        let runs = self.cohorts.chunk_by(|a, b| std::ptr::eq(a.class, b.class) && a.standing == b.standing);
        let join = |run: &[Cohort<'a>]| Cohort {
            stack: None,
            count: run.iter().map(|cohort| cohort.count).sum(),
            sample: run
                .iter()
                .flat_map(|cohort| cohort.sample.iter().copied())
                .k_smallest(SAMPLE_SIZE)
                .collect(),
            ..run[0]
        };
        Self { selector: self.selector, cohorts: runs.map(join).collect() }
    }

    pub(crate) fn nodes(&self, chosen: &BTreeSet<CohortId>) -> NodeSet {
        if chosen.is_empty() {
            return NodeSet::default();
        }
        let inside: Vec<_> = chosen.iter().map(|id| &self.cohorts[*id]).collect();
        let outside = self.cohorts.iter().enumerate().filter(|(id, _)| !chosen.contains(id));
        let outside = outside.map(|(_, cohort)| cohort).collect();
        let count = inside.iter().map(|cohort| cohort.count).sum();
        let sample: Vec<NodeId> = inside
            .iter()
            .flat_map(|cohort| &cohort.sample)
            .k_smallest(SAMPLE_SIZE)
            .map(|id| (*id).clone())
            .collect();

        let selector = self.describe(&inside, outside).or_else(|| by_id(&sample, count));
        NodeSet { count, selector: selector.map(|selector| selector.to_string()), sample }
    }

    /// The first ten names of these cohorts' GPUs of the wanted capabilities, by capability.
    pub(crate) fn models(
        &self,
        chosen: &BTreeSet<CohortId>,
        is_wanted: impl Fn(Option<&GpuCapability>) -> bool,
    ) -> Vec<Text> {
        let gpus = chosen.iter().flat_map(|id| &self.cohorts[*id].profile().gpus);
        let names: BTreeSet<_> = gpus
            .filter(|gpus| is_wanted(gpus.capability.as_ref()))
            .filter_map(|gpus| Some((&gpus.capability, gpus.name.as_ref()?)))
            .collect();
        names.into_iter().map(|(_, name)| name).take(SAMPLE_SIZE).cloned().collect()
    }

    /// A selector that every cohort `inside` meets and none `outside` does.
    fn describe(&self, inside: &[&Cohort], mut outside: Vec<&Cohort>) -> Option<Selector> {
        let mut selector = self.selector.cloned().unwrap_or_default();
        let keys = Fact::ALL.into_iter().map(Key::Fact).chain(Labels::IGNORE.parse().map(Key::Label));
        for key in keys {
            // An empty selector would be right for a whole fleet, but reads like none.
            if outside.is_empty() && !selector.is_empty() {
                break;
            }
            let ours: Vec<_> = inside.iter().map(|cohort| cohort.values(&key)).unique().collect();
            let any: BTreeSet<_> = ours.iter().flatten().copied().collect();
            let in_all = any.iter().filter(|value| ours.iter().all(|values| values.contains(value)));
            let theirs: BTreeSet<_> = outside.iter().flat_map(|cohort| cohort.values(&key)).collect();
            let tests = in_all.map(|value| Test::In(vec![(*value).to_owned()])).chain([
                Test::In(any.iter().map(|value| (*value).to_owned()).collect()),
                Test::Absent,
                Test::NotIn(theirs.difference(&any).map(|value| (*value).to_owned()).collect()),
            ]);
            for test in tests {
                if matches!(&test, Test::In(list) | Test::NotIn(list) if !(1..=MAX_SELECTOR_VALUES).contains(&list.len()))
                {
                    continue;
                }
                let requirement = Requirement { key: key.clone(), test };
                if ours.iter().all(|values| requirement.accepts(values.iter().copied())) {
                    let before = outside.len();
                    outside.retain(|cohort| requirement.accepts(cohort.values(&key)));
                    if outside.len() < before || (before == 0 && selector.is_empty()) {
                        selector.0.push(requirement);
                    }
                }
            }
        }
        outside.is_empty().then_some(selector)
    }
}
