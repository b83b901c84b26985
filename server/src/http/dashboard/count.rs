//! `/ui/count`: the nodes behind a count that no selector lists.
//!
//! The address has the question of the page that showed the count, and the key of one set in its answer. So any
//! replica can answer it again, and nothing is stored.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use gpufleet_compat::{ArtifactName, Found};
use maud::{Markup, html};
use serde::Deserialize;

use super::frame::{self, PageKind};
use super::node_list::{self, NodeListing};
use super::page_query::WHAT_IF;
use super::parts::counted;
use super::visit::Visit;
use super::{artifact, impact, overview};
use crate::http::app::App;
use crate::http::error::ApiResult;
use crate::http::work::Lane;

const PAGING: [&str; 2] = ["cursor", "limit"];

/// Without an artifact, the count is the overview's.
#[derive(Deserialize)]
struct WhichCount {
    key: u64,
    artifact: Option<ArtifactName>,
    impact_on: Option<ArtifactName>,
}

pub(super) async fn show(State(app): State<Arc<App>>, visit: Visit) -> ApiResult<(StatusCode, Markup)> {
    let Visit { links, params, .. } = &visit;
    let WhichCount { key, artifact, impact_on } = params.read()?;
    let filter = node_list::filter(&params.only(&PAGING))?;
    let question = params.without(&PAGING).without(&["key", "artifact", "impact_on"]);
    let (ids, origin) = match (artifact, impact_on) {
        (Some(name), _) => {
            (artifact::nodes_of_count(&app, &name, &question, key).await?, links.artifact(&name, &question))
        }
        (_, Some(name)) => {
            (impact::nodes_of_count(&app, name, &question, key).await?, links.artifact_list(&question))
        }
        _ => (overview::nodes_of_count(&app, &question, key).await?, links.overview(&question)),
    };
    let back = html! { a.button href=(origin) { "Back to the count" } };
    let Some(ids) = ids else {
        let title = "This count has changed";
        let content = html! {
            header.title { h1 { (title) } (back) }
            p.card.quiet { "The fleet has changed since the page with this count was shown. Go back to see the new count." }
        };
        return Ok((StatusCode::NOT_FOUND, frame::page(&visit, PageKind::Nodes, title, &content)));
    };

    let title = counted(ids.len(), "node");
    let list = move |fleet: Arc<_>, now| NodeListing::of(&fleet, Found::page_of(ids.iter(), &filter), now);
    let mut listing = app.with_fleet(Lane::Pages, list).await?;
    let table = listing.table(&app, links).await?;
    let content = html! {
        header.title { h1 { (title) } (back) }
        @if !params.only(&WHAT_IF).is_empty() {
            p #imagined .note.warn { "These nodes were counted in an imagined fleet. The table shows them as they are today." }
        }
        (table)
        (listing.pager(|cursor| links.count(&params.with("cursor", cursor))))
    };
    Ok((StatusCode::OK, frame::page(&visit, PageKind::Nodes, &title, &content)))
}
