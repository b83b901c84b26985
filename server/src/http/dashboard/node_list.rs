//! `/ui/nodes`: the nodes that a search finds, a page at a time.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract;
use axum::http::StatusCode;
use gpufleet_compat::{Fleet, Found, NodeFilter, NodeId, ProblemGroup, Timestamp};
use maud::{Markup, html};

use super::controls;
use super::frame::{self, Place};
use super::node_parts::{driver, gpus, labels, standing};
use super::parts::{self, counted, number};
use super::state::State;
use super::visit::{Links, Visit};
use crate::http::app::App;
use crate::http::error::{ApiError, ApiResult};
use crate::http::paging::page_size;

const PAGE_SIZE: usize = 50;
/// Each word is a pass over the fleet.
const MAX_WORDS: usize = 8;
const LABELS_SHOWN: usize = 4;

fn filter(state: &State) -> ApiResult<NodeFilter> {
    if state.get("search").split_whitespace().count() > MAX_WORDS {
        return Err(ApiError::invalid_query(format!("A search can have up to {MAX_WORDS} words")));
    }
    let mut filter: NodeFilter = state.without(&["search"]).read()?;
    filter.limit = Some(page_size(filter.limit.or(Some(PAGE_SIZE)))?.into());
    Ok(filter)
}

pub(super) async fn show(
    extract::State(app): extract::State<Arc<App>>,
    visit: Visit,
) -> ApiResult<(StatusCode, Markup)> {
    let Visit { links, state, .. } = &visit;
    let (status, title, list) = match filter(state) {
        Ok(filter) => {
            app.snapshot.show_heartbeats_for(filter.silent_for).await;
            let words = state.get("search").to_owned();
            let listing =
                app.with_fleet(move |fleet, now| Listing::new(&fleet, &filter, &words, now)).await?;
            let list = html! { (listing.table(&app, links).await?) (pager(links, state, &listing.found)) };
            (StatusCode::OK, counted(listing.found.count, "node"), list)
        }
        Err(error) => {
            let refusal = html! { p.note.bad role="alert" { (parts::sentence(error.detail())) } };
            (StatusCode::BAD_REQUEST, "Nodes".to_owned(), refusal)
        }
    };
    let scope = state.only(&["selector"]);
    let content = html! {
        header.title {
            h1 { (title) }
            @if status == StatusCode::OK && !scope.is_empty() { a.button href=(links.overview(&scope)) { "Plan for this selector" } }
        }
        form.card.controls role="search" action=(links.node_list(&State::default())) data-live autocomplete="off" {
            div.fields {
                (search_field(state))
                (controls::text(state, "selector", "Selector", "driver.cuda<13"))
                (controls::text(state, "silent_for", "Silent for", "15m"))
                input type="hidden" name="limit" value=(state.get("limit"));
                div.actions {
                    button #apply .primary { "Search" }
                    a #reset .button data-live href=(links.node_list(&State::default())) { "Reset" }
                }
            }
        }
        (list)
    };
    Ok((status, frame::page(&visit, Place::Nodes, &title, &content)))
}

fn search_field(state: &State) -> Markup {
    controls::text(state, "search", "Search", "Name, GPU, label, code or cudnn=9.1")
}

/// One page of nodes, as far as the fleet in memory knows them.
pub(super) struct Listing {
    found: Found,
    problems: HashMap<NodeId, Vec<ProblemGroup>>,
    now: Timestamp,
}

impl Listing {
    pub(super) fn new(fleet: &Fleet, filter: &NodeFilter, words: &str, now: Timestamp) -> Self {
        let found = fleet.search(filter, words, now);
        let problems = found.ids.iter().map(|id| (id.clone(), fleet.problems_of_node(id, now))).collect();
        Self { found, problems, now }
    }

    /// For the overview. It is the only part of that which needs Postgres, so it fails alone.
    pub(super) async fn preview(&self, app: &App, links: &Links, state: &State) -> Markup {
        html! {
            form.fields role="search" action=(links.node_list(&State::default())) {
                (search_field(state))
                input type="hidden" name="selector" value=(state.get("selector"));
                div.actions { button { "Search" } }
            }
            @match self.table(app, links).await {
                Ok(table) => (table),
                Err(error) => p.note.warn { (parts::sentence(error.detail())) },
            }
            @if self.found.count > self.found.ids.len() {
                p.pager { a.button href=(links.node_list(state)) { "All " (counted(self.found.count, "node")) } }
            }
        }
    }

    async fn table(&self, app: &App, links: &Links) -> ApiResult<Markup> {
        let nodes = app.nodes(&self.found.ids).await?;
        let rows = html! {
            @for node in &nodes {
                tr {
                    th scope="row" { a href=(links.node(&node.id)) { (node.id) } }
                    (gpus(node))
                    td.whole { (driver(node)) }
                    td { (standing(node, self.problems.get(&node.id).map_or(&[], Vec::as_slice), self.now)) }
                    td { (labels(links, node, LABELS_SHOWN)) }
                }
            }
        };
        let headings = ["Node", "GPUs", "Capability", "Driver", "State", "Labels"];
        Ok(html! {
            @match (nodes.len(), self.found.count) {
                (0, 0) => p.card.quiet { "No node matches." },
                (0, _) => p.card.quiet { "This is past the last page." },
                _ => div.card.flush.node-list { (parts::table("Nodes", &headings, &rows)) },
            }
        })
    }
}

fn pager(links: &Links, state: &State, found: &Found) -> Markup {
    let last = found.skipped + found.ids.len();
    let page =
        |cursor: Option<&NodeId>| links.node_list(&state.with("cursor", cursor.map_or("", NodeId::as_str)));
    html! {
        @if found.count > found.ids.len() {
            nav.pager aria-label="Pages of nodes" {
                @if !found.ids.is_empty() { span { (number(found.skipped + 1)) " to " (number(last)) " of " (number(found.count)) } }
                @if found.skipped > 0 { a.button rel="prev" href=(page(found.previous.as_ref())) { "Previous" } }
                @if last < found.count { a.button rel="next" href=(page(found.ids.last())) { "Next" } }
            }
        }
    }
}
