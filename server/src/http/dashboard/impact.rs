//! What an imagined change would do to the artifacts.

use gpufleet_compat::{ArtifactImpact, Impact};
use maud::{Markup, html};

use super::causes;
use super::page_query::PageQuery;
use super::parts::{self, number};
use super::visit::Links;

const ARTIFACTS_SHOWN: usize = 20;

/// `change` has the parameters of the what-if.
pub(super) fn lists(links: &Links, impact: &Impact, change: &PageQuery) -> Markup {
    let list = |id, title, artifacts: &[ArtifactImpact], has_causes| {
        let content = html! {
            ul.card.findings {
                @for artifact in artifacts.iter().take(ARTIFACTS_SHOWN) {
                    li.stack {
                        p { a href=(links.artifact(&artifact.name, change)) { b { (artifact.name) } } " " (parts::sentence(&artifact.message)) }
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
