//! Finds nodes by the words that a person would type, a page at a time.

use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};
use itertools::Itertools;

use crate::fleet::{Fleet, Member, NodeFilter};
use crate::node::NodeId;
use crate::problems::all_hazards;
use crate::selector::Fact;
use crate::time::Timestamp;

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

fn contains(text: &str, word: &str) -> bool {
    text.as_bytes().windows(word.len()).any(|part| part.eq_ignore_ascii_case(word.as_bytes()))
}

/// Whether a node has the word anywhere. What nodes share is read once for all of them.
fn has(word: &str) -> impl FnMut(&Member) -> bool {
    let (mut classes, mut label_sets, mut stacks) = (HashMap::new(), HashMap::new(), HashMap::new());
    move |Member { id, class, labels, stack, .. }| {
        let in_facts =
            || Fact::ALL.iter().flat_map(|fact| class.facts.values(*fact)).any(|value| contains(value, word));
        let in_labels = || {
            labels.iter().any(|(key, value)| match word.split_once('=') {
                Some(_) => contains(&format!("{key}={value}"), word),
                None => contains(key.as_str(), word) || contains(value.as_str(), word),
            })
        };
        contains(id.as_str(), word)
            || *classes.entry(Arc::as_ptr(class)).or_insert_with(in_facts)
            || *label_sets.entry(Arc::as_ptr(labels)).or_insert_with(in_labels)
            || stack.as_ref().is_some_and(|stack| {
                let in_codes = || {
                    stack.problems.iter().any(|problem| contains(problem.code.as_str(), word))
                        // Hazards take work to find, and each one's code has an underscore.
                        || (word.contains('_') && all_hazards(&class.profile, stack).any(|(_, hazard)| contains(hazard.code, word)))
                };
                *stacks.entry((Arc::as_ptr(class), Arc::as_ptr(stack))).or_insert_with(in_codes)
            })
    }
}

impl Fleet {
    /// The nodes that `filter` chooses and that have each of `words`, in any ASCII case, as part of their id, a
    /// selector's fact, a label's `key=value` or the code of a reported problem or a library hazard. Without a
    /// `limit`, a page has all.
    pub fn search(&self, filter: &NodeFilter, words: &str, now: Timestamp) -> Found {
        let mut tests = words.split_whitespace().map(has).collect_vec();
        let members = self
            .matching(filter.selector.as_ref())
            .filter(|member| filter.silent_for.is_none_or(|period| member.is_silent_for(period, now)))
            .filter(|member| tests.iter_mut().all(|has_word| has_word(member)));
        let (before, after): (Vec<_>, Vec<_>) =
            members.map(|member| &member.id).partition(|id| Some(*id) <= filter.cursor.as_ref());
        let size = filter.limit.unwrap_or(usize::MAX);
        Found {
            count: before.len() + after.len(),
            skipped: before.len(),
            previous: (before.len() > size)
                .then(|| before.iter().k_largest(size + 1).last())
                .flatten()
                .map(|id| (*id).clone()),
            ids: after.iter().k_smallest(size.min(after.len())).map(|id| (*id).clone()).collect(),
        }
    }
}
