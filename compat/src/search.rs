//! Finds nodes by the words that a person would type, a page at a time.

use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;

use crate::census::Census;
use crate::fleet::{Class, Fleet, Member, NodeFilter};
use crate::node::{Labels, Library, NodeId, Stack};
use crate::problems::all_hazards;
use crate::selector::Fact;
use crate::time::{Period, Timestamp};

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

/// One word of a search. What nodes share is read once for all of them.
struct Word<'a> {
    text: &'a str,
    /// Hazards and findings take work, and each one's code has an underscore.
    may_be_code: bool,
    in_label_sets: HashMap<*const Labels, bool>,
    in_classes: HashMap<(*const Class, bool, bool), bool>,
    in_stacks: HashMap<(*const Class, *const Stack), bool>,
}

fn contains(text: &str, word: &str) -> bool {
    text.as_bytes().windows(word.len()).any(|part| part.eq_ignore_ascii_case(word.as_bytes()))
}

/// By whole numbers, so that `cudnn=9.1` does not find 9.14.
fn has_version(library: &Library, word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, wanted)| {
        let begins = |(version, _): (Option<_>, _)| {
            version.is_some_and(|version| format!("{version}.").starts_with(&format!("{wanted}.")))
        };
        library.is(name) && library.loadable().any(begins)
    })
}

impl<'a> Word<'a> {
    fn new(text: &'a str) -> Self {
        let (in_label_sets, in_classes, in_stacks) = Default::default();
        Self { text, may_be_code: text.contains('_'), in_label_sets, in_classes, in_stacks }
    }

    fn is_in(&mut self, member: &Member, fleet: &Fleet, now: Timestamp) -> bool {
        let (word, may_be_code, Member { id, class, labels, stack, .. }) =
            (self.text, self.may_be_code, member);
        let in_labels = || labels.iter().any(|(key, value)| contains(&format!("{key}={value}"), word));
        let in_class = || {
            let in_findings = || {
                fleet.node_findings(&Census::of_member(member, now)).any(|found| contains(&found.code, word))
            };
            Fact::ALL.iter().flat_map(|fact| class.facts.values(*fact)).any(|value| contains(value, word))
                || (may_be_code && in_findings())
        };
        let in_stack = |stack: &Stack| {
            stack.problems.iter().any(|problem| contains(problem.code.as_str(), word))
                || stack.libraries.iter().flatten().any(|library| has_version(library, word))
                || (may_be_code
                    && all_hazards(&class.profile, stack).any(|(_, hazard)| contains(hazard.code, word)))
        };
        let (is_silent, is_ignored) =
            (member.is_silent_for(Period::SILENCE, now), member.has_ignore_label && labels.set_aside());
        contains(id.as_str(), word)
            || (is_silent && word.eq_ignore_ascii_case("silent"))
            || (is_ignored && word.eq_ignore_ascii_case("ignored"))
            || *self.in_classes.entry((Arc::as_ptr(class), is_silent, is_ignored)).or_insert_with(in_class)
            || *self.in_label_sets.entry(Arc::as_ptr(labels)).or_insert_with(in_labels)
            || stack.as_ref().is_some_and(|stack| {
                *self
                    .in_stacks
                    .entry((Arc::as_ptr(class), Arc::as_ptr(stack)))
                    .or_insert_with(|| in_stack(stack))
            })
    }
}

impl Fleet {
    /// The nodes that `filter` chooses and that have each of `words`, in any ASCII case: as part of their id, a
    /// selector's fact, a label's `key=value` or a problem's code, as a library's `name=version`, or as their state,
    /// `silent` or `ignored`. Without a `limit`, a page has all.
    pub fn search(&self, filter: &NodeFilter, words: &str, now: Timestamp) -> Found {
        let mut words = words.split_whitespace().map(Word::new).collect_vec();
        let members = self
            .matching(filter.selector.as_ref())
            .filter(|member| filter.silent_for.is_none_or(|period| member.is_silent_for(period, now)))
            .filter(|member| words.iter_mut().all(|word| word.is_in(member, self, now)));
        let (before, after): (Vec<_>, Vec<_>) =
            members.map(|member| &member.id).partition(|id| Some(*id) <= filter.cursor.as_ref());
        let size = filter.limit.unwrap_or(usize::MAX);
        let previous = (before.len() > size).then(|| before.iter().k_largest(size + 1).last()).flatten();
        Found {
            count: before.len() + after.len(),
            skipped: before.len(),
            previous: previous.map(|id| (*id).clone()),
            ids: after.iter().k_smallest(size.min(after.len())).map(|id| (*id).clone()).collect(),
        }
    }
}
