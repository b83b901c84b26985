//! Finds nodes by the words that a person would type, a page at a time.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;

use crate::fleet::{Census, Class, Fact, Fleet, FleetNode, NodeFilter};
use crate::libraries::all_hazards;
use crate::node::{Labels, Library, Stack};
use crate::plan::node_findings;
use crate::value::{NodeId, Period, Timestamp};

/// One page of the nodes that a search finds.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Found {
    /// How many it finds, on all pages.
    pub count: usize,
    /// How many of them come before this page.
    pub skipped: usize,
    /// The page, ascending.
    pub ids: Vec<NodeId>,
    /// The `cursor` of the page before; `None` if that is the first, or there is none.
    pub previous: Option<NodeId>,
}

impl Found {
    /// The page of `ids` that `filter` asks for with its `cursor` and `limit`.
    #[doc(hidden)]
    pub fn page_of<'a>(ids: impl Iterator<Item = &'a NodeId>, filter: &NodeFilter) -> Self {
        let size = filter.limit.unwrap_or(usize::MAX);
        let (before, after): (Vec<_>, Vec<_>) = ids.partition(|id| Some(*id) <= filter.cursor.as_ref());
        let previous = if before.len() > size { before.iter().k_largest(size + 1).last() } else { None };
        Self {
            count: before.len() + after.len(),
            skipped: before.len(),
            previous: previous.map(|id| (*id).clone()),
            ids: after.iter().k_smallest(size.min(after.len())).map(|id| (*id).clone()).collect(),
        }
    }
}

/// For some words of a search, the nodes that have them in a part of the report that a fleet does not keep. Ascending.
pub type ReportMatches = BTreeMap<String, Vec<NodeId>>;

/// One word of a search. What nodes share is read once for all of them.
#[derive(Default)]
struct SearchWord<'a> {
    text: &'a str,
    in_reports_of: &'a [NodeId],
    in_label_sets: HashMap<*const Labels, bool>,
    in_classes: HashMap<(*const Class, bool, bool), bool>,
    in_stacks: HashMap<(*const Class, *const Stack), bool>,
}

fn contains(text: &str, word: &str) -> bool {
    text.as_bytes().windows(word.len()).any(|part| part.eq_ignore_ascii_case(word.as_bytes()))
}

/// By whole numbers, so that `cudnn=9.1` does not find 9.14.
fn has_version(library: &Library, word: &str) -> bool {
    let Some((name, wanted)) = word.split_once('=') else { return false };
    let mut versions = library.loadable().filter_map(|(version, _)| version);
    library.is(name) && versions.any(|version| format!("{version}.").starts_with(&format!("{wanted}.")))
}

/// Hazards and findings take work, and each one's code has an underscore.
fn may_be_code(word: &str) -> bool {
    word.contains('_')
}

fn is_in_class(word: &str, node: FleetNode, now: Timestamp) -> bool {
    let mut facts = Fact::ALL.iter().flat_map(|fact| node.class.facts().values(*fact));
    if facts.any(|value| contains(value, word)) {
        return true;
    }
    may_be_code(word)
        && node_findings(&Census::of_node(node, now)).iter().any(|found| contains(&found.code, word))
}

fn is_in_labels(word: &str, labels: &Labels) -> bool {
    labels.iter().any(|(key, value)| contains(&format!("{key}={value}"), word))
}

fn is_in_stack(word: &str, class: &Class, stack: &Stack) -> bool {
    let mut hazards = all_hazards(&class.profile, stack).map(|(_, hazard)| hazard.note.code);
    stack.problems.iter().any(|problem| contains(problem.code.as_str(), word))
        || stack.libraries.iter().flatten().any(|library| has_version(library, word))
        || (may_be_code(word) && hazards.any(|code| contains(code.as_str(), word)))
}

impl<'a> SearchWord<'a> {
    fn new(text: &'a str, in_reports: &'a ReportMatches) -> Self {
        Self { text, in_reports_of: in_reports.get(text).map_or(&[], Vec::as_slice), ..Self::default() }
    }

    fn is_in(&mut self, node: FleetNode, now: Timestamp) -> bool {
        let word = self.text;
        let is_silent = node.is_silent_for(Period::SILENCE, now);
        let is_ignored = node.labels.set_aside();
        let is_state = (is_silent && word.eq_ignore_ascii_case("silent"))
            || (is_ignored && word.eq_ignore_ascii_case("ignored"));
        if is_state || contains(node.id.as_str(), word) || self.in_reports_of.binary_search(node.id).is_ok() {
            return true;
        }
        let class = std::ptr::from_ref(node.class);
        let in_class = self.in_classes.entry((class, is_silent, is_ignored));
        if *in_class.or_insert_with(|| is_in_class(word, node, now)) {
            return true;
        }
        let in_labels = self.in_label_sets.entry(std::ptr::from_ref(node.labels));
        if *in_labels.or_insert_with(|| is_in_labels(word, node.labels)) {
            return true;
        }
        let in_stack = self.in_stacks.entry((class, Arc::as_ptr(node.stack)));
        *in_stack.or_insert_with(|| is_in_stack(word, node.class, node.stack))
    }
}

impl Fleet {
    /// The nodes that `filter` chooses and that have each of `words`, in any ASCII case: as part of their id, a
    /// selector's fact, a label's `key=value` or a problem's code, as a library's `name=version`, or as their state,
    /// `silent` or `ignored`. Without a `limit`, a page has all.
    pub fn search(&self, filter: &NodeFilter, words: &str, now: Timestamp) -> Found {
        self.search_with(filter, words, &ReportMatches::new(), now)
    }

    /// As `search`, for a caller that has looked at the whole reports too.
    #[doc(hidden)]
    pub fn search_with(
        &self,
        filter: &NodeFilter,
        words: &str,
        in_reports: &ReportMatches,
        now: Timestamp,
    ) -> Found {
        let mut words = words.split_whitespace().map(|word| SearchWord::new(word, in_reports)).collect_vec();
        let size = filter.limit.unwrap_or(usize::MAX);
        // The first page of a selector needs no look at each node.
        if words.is_empty() && filter.silent_for.is_none() && filter.cursor.is_none() {
            let count = self.count(filter.selector.as_ref());
            let ids = self.select(filter, now).take(size.min(count)).cloned().collect();
            return Found { count, ids, ..Found::default() };
        }
        let nodes = self
            .matching(filter.selector.as_ref())
            .filter(|node| filter.silent_for.is_none_or(|period| node.is_silent_for(period, now)))
            .filter(|node| words.iter_mut().all(|word| word.is_in(*node, now)));
        Found::page_of(nodes.map(|node| node.id), filter)
    }
}
