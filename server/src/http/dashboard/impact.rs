//! What an imagined change would do to the artifacts.

use std::sync::Arc;

use gpufleet_compat::{ArtifactImpact, ArtifactName, Impact, NodeId};
use maud::{Markup, html};

use super::page_query::PageQuery;
use super::parts::{self, number};
use super::visit::Links;
use super::{causes, what_if};
use crate::http::app::App;
use crate::http::error::ApiResult;
use crate::http::work::Lane;

const ARTIFACTS_SHOWN: usize = 20;

/// `change` has the parameters of the what-if.
pub(super) fn lists(links: &Links, impact: &Impact, change: &PageQuery) -> Markup {
    let list = |id, title, artifacts: &[ArtifactImpact], has_causes| {
        let content = html! {
            ul.card.findings {
                @for artifact in artifacts.iter().take(ARTIFACTS_SHOWN) {
                    @let links = &links.for_counts_of(change.with("impact_on", &artifact.name));
                    li.stack {
                        p { a href=(links.artifact(&artifact.name, change)) { b { (artifact.name) } } " " (parts::sentence(&artifact.message)) }
                        p { (parts::node_set(links, &artifact.nodes)) }
                        @if has_causes && !artifact.causes.is_empty() { (causes::list(links, &artifact.causes)) }
                    }
                }
                @if artifacts.len() > ARTIFACTS_SHOWN {
                    li.muted { (number(artifacts.len() - ARTIFACTS_SHOWN)) " more; " code { "gpufleet impact" } " lists them all." }
                }
            }
        };
        html! { @if !artifacts.is_empty() { (parts::section(id, title, "", &content)) } }
    };
    html! {
        (list("newly-failing", "Would newly fail", &impact.newly_failing, true))
        (list("newly-unknown", "Would be unknown", &impact.newly_unknown, true))
        (list("newly-passing", "Would pass, or run on more nodes", &impact.newly_passing, false))
    }
}

/// `None` if the what-if of `question` has no count with this key for the artifact any more.
pub(super) async fn nodes_of_count(
    app: &App,
    name: ArtifactName,
    question: &PageQuery,
    key: u64,
) -> ApiResult<Option<Vec<NodeId>>> {
    let change = what_if::read(question)?.unwrap_or_default();
    let round = Arc::clone(&app.verdicts.judged().await.round);
    let find = move || {
        let Some((check, today)) = round.artifacts.get(&name).and_then(|artifact| artifact.judged()) else {
            return Ok(None);
        };
        let after = check.standing(&round.view.imagine(&change)?, Some(today));
        let impact = check.impact(&name, &change, today, &after);
        let entries = impact.newly_failing.iter().chain(&impact.newly_unknown).chain(&impact.newly_passing);
        let mut sets =
            entries.flat_map(|entry| entry.causes.iter().map(|cause| &cause.nodes).chain([&entry.nodes]));
        Ok(sets.find(|set| set.key() == Some(key)).map(|set| check.nodes_of_impact(today, &after, set)))
    };
    app.lanes.run(Lane::WhatIfs, find).await?
}
