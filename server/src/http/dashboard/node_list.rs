//! `/ui/nodes`: the nodes that a search finds, a page at a time.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use gpufleet_compat::{Fleet, Found, NodeFilter, NodeId, ProblemGroup, Timestamp};
use maud::{Markup, html};

use super::frame::{self, PageKind};
use super::node_parts::{driver, gpus, labels, standing};
use super::page_query::PageQuery;
use super::parts::{self, counted, number};
use super::visit::{Links, Visit};
use super::{controls, what_if};
use crate::http::app::App;
use crate::http::error::{ApiError, ApiResult};
use crate::http::paging::page_size;
use crate::http::work::Lane;
use crate::store::{NodePart, NodesRead};

const PAGE_SIZE: usize = 50;
/// Each word means going through the whole fleet.
const MAX_WORDS: usize = 8;
const LABELS_SHOWN: usize = 4;

pub(super) fn filter(params: &PageQuery) -> ApiResult<NodeFilter> {
    if params.get("search").split_whitespace().count() > MAX_WORDS {
        return Err(ApiError::invalid_query(format!("A search can have up to {MAX_WORDS} words")));
    }
    let mut filter: NodeFilter = params.without(&["search"]).read()?;
    let limit = page_size(filter.limit.or(Some(PAGE_SIZE)))?;
    filter.limit = Some(limit.into());
    Ok(filter)
}

pub(super) async fn show(State(app): State<Arc<App>>, visit: Visit) -> ApiResult<(StatusCode, Markup)> {
    let Visit { links, params, .. } = &visit;
    let (status, title, list) = match filter(params) {
        Ok(filter) => {
            app.snapshot.show_heartbeats_for(filter.silent_for).await;
            let words = params.get("search").to_owned();
            let in_reports = app.read(|store| store.search_reports(&words)).await?;
            let search = move |fleet: Arc<Fleet>, now| {
                NodeListing::of(&fleet, fleet.search_with(&filter, &words, &in_reports, now), now)
            };
            let mut listing = app.with_fleet(Lane::Pages, search).await?;
            let table = listing.table(&app, links).await?;
            let list =
                html! { (table) (listing.pager(|cursor| links.node_list(&params.with("cursor", cursor)))) };
            (StatusCode::OK, counted(listing.found.count, "node"), list)
        }
        Err(error) => {
            let refusal = html! { p.note.bad role="alert" { (parts::sentence(error.detail())) } };
            (StatusCode::BAD_REQUEST, "Nodes".to_owned(), refusal)
        }
    };
    let scope = visit.scope();
    let content = html! {
        header.title {
            h1 { (title) }
            @if status == StatusCode::OK && !scope.is_empty() {
                a.button href=(links.overview(&scope)) { "Plan for this selector" }
            }
        }
        form.card.controls role="search" action=(links.node_list(&PageQuery::default())) data-live autocomplete="off" {
            div.fields {
                (search_field(params))
                (controls::text(params, "selector", "Selector", "driver.cuda<13"))
                (controls::text(params, "silent_for", "Silent for", "15m"))
                input type="hidden" name="limit" value=(params.get("limit"));
                (controls::actions("Search", &links.node_list(&PageQuery::default())))
            }
        }
        (list)
    };
    Ok((status, frame::page(&visit, PageKind::Nodes, &title, &content)))
}

fn search_field(params: &PageQuery) -> Markup {
    controls::text(params, "search", "Search", "Name, GPU, UUID, label, code or cudnn=9.1")
}

/// One page of nodes, as far as the fleet in memory knows them.
pub(super) struct NodeListing {
    found: Found,
    problems: HashMap<NodeId, Vec<ProblemGroup>>,
    now: Timestamp,
}

impl NodeListing {
    pub(super) fn of(fleet: &Fleet, found: Found, now: Timestamp) -> Self {
        let problems = found.ids.iter().map(|id| (id.clone(), fleet.problems_of_node(id, now))).collect();
        Self { found, problems, now }
    }

    /// For the overview. It is the only part of that which needs Postgres, so it fails alone.
    pub(super) async fn preview(&mut self, app: &App, links: &Links, params: &PageQuery) -> Markup {
        let table = self.table(app, links).await;
        html! {
            form.fields role="search" action=(links.node_list(&PageQuery::default())) {
                (search_field(params))
                input type="hidden" name="selector" value=(params.get("selector"));
                div.actions { button { "Search" } }
            }
            @match table {
                Ok(table) => (table),
                Err(error) => p.note.warn { (parts::sentence(error.detail())) },
            }
            @if self.found.count > self.found.ids.len() {
                p.pager { a.button href=(links.node_list(params)) { "All " (counted(self.found.count, "node")) } }
            }
        }
    }

    /// A page of large nodes ends early.
    pub(super) async fn table(&mut self, app: &App, links: &Links) -> ApiResult<Markup> {
        let NodesRead { nodes, cut_after } = app.nodes(&self.found.ids, NodePart::WithoutLibraries).await?;
        self.found.ids.retain(|id| cut_after.as_ref().is_none_or(|last| id <= last));
        let rows = html! {
            @for node in &nodes {
                @let problems = self.problems.get(&node.id).map_or(&[][..], Vec::as_slice);
                tr {
                    th scope="row" { a href=(links.node(&node.id)) { (node.id) } }
                    (gpus(node))
                    td.whole { (driver(node)) }
                    td { (standing(node, problems, self.now)) }
                    td { (labels(links, node, LABELS_SHOWN)) }
                }
            }
            @if self.found.ids.iter().any(|id| id.as_str() == what_if::NEW_NODE) {
                tr { th scope="row" { (what_if::NEW_NODE) } td.muted colspan="5" { "The node that you added" } }
            }
        };
        let headings = ["Node", "GPUs", "Capability", "Driver", "State", "Labels"];
        Ok(html! {
            @match (self.found.ids.len(), self.found.count) {
                (0, 0) => p.card.quiet { "No node matches." },
                (0, _) => p.card.quiet { "There are no more nodes." },
                _ => div.card.flush.node-list { (parts::table("Nodes", &headings, &rows)) },
            }
        })
    }

    /// `page` gives the address for a cursor, which is empty for the first page.
    pub(super) fn pager(&self, page: impl Fn(&str) -> String) -> Markup {
        let found = &self.found;
        let last = found.skipped + found.ids.len();
        let page = |cursor: Option<&NodeId>| page(cursor.map_or("", NodeId::as_str));
        html! {
            @if found.count > found.ids.len() {
                nav.pager aria-label="Pages of nodes" {
                    @if !found.ids.is_empty() {
                        span { (number(found.skipped + 1)) " to " (number(last)) " of " (number(found.count)) }
                    }
                    @if found.skipped > 0 { a.button rel="prev" href=(page(found.previous.as_ref())) { "Previous" } }
                    @if last < found.count { a.button rel="next" href=(page(found.ids.last())) { "Next" } }
                }
            }
        }
    }
}
