//! On a node's page: the artifacts that will not run there.

use gpufleet_compat::NodeId;
use gpufleet_compat::internal::Outcome;
use itertools::Itertools;
use maud::{Markup, html};

use super::page_query::PageQuery;
use super::parts::{self, counted};
use super::visit::Links;
use crate::verdicts::Reading;

/// Nothing if no artifact is stored.
pub(super) fn section(links: &Links, reading: &Reading, node: &NodeId) -> Markup {
    let (current, not_current): (Vec<_>, Vec<_>) =
        reading.round.artifacts.values().partition(|artifact| reading.is_current(artifact));
    let outcomes = current.iter().filter_map(|artifact| {
        let (check, standing) = artifact.judged()?;
        Some((check.outcome_on(standing, node)?, &artifact.row.name))
    });
    let by_outcome = outcomes.into_group_map();
    let only_this_node = PageQuery::default().with("selector", format!("id={node}"));
    let lists =
        [(Outcome::Fails, "fails"), (Outcome::Unknown, "unknown"), (Outcome::NotServed, "not served")];
    let content = html! {
        div.card.stack {
            @if lists.iter().any(|(outcome, _)| by_outcome.contains_key(outcome)) {
                ul.problems {
                    @for (outcome, word) in lists {
                        @if let Some(names) = by_outcome.get(&outcome) {
                            li {
                                span.badge.bad[outcome == Outcome::Fails].warn[outcome == Outcome::Unknown] { (word) }
                                span.chips { @for name in names { a.label href=(links.artifact(name, &only_this_node)) { (name) } " " } }
                            }
                        }
                    }
                }
            }
            p.muted {
                "It can run " (by_outcome.get(&Outcome::Runs).map_or(0, Vec::len)) " of the "
                (counted(by_outcome.values().map(Vec::len).sum::<usize>(), "artifact")) " checked on it."
                @if !not_current.is_empty() { " The verdict is not current for " (counted(not_current.len(), "other artifact")) "." }
            }
        }
    };
    html! { @if !reading.round.artifacts.is_empty() { (parts::section("artifacts", "What will not run here", "", &content)) } }
}
