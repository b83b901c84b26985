//! `/ui/nodes`: the nodes that a search finds, a page at a time.

use std::sync::Arc;
use std::time::Duration;

use axum::extract;
use axum::http::StatusCode;
use gpufleet_compat::{Found, Node, NodeFilter, Period, Selector, Timestamp};
use itertools::Itertools;
use maud::{Markup, html};

use super::controls;
use super::frame::{self, Place};
use super::parts::{self, counted, number, or_unknown};
use super::state::State;
use super::visit::{Links, Visit};
use crate::app::App;
use crate::error::ApiError;
use crate::extract::page_size;
use crate::routes::nodes::read;

const PAGE_SIZE: usize = 50;
/// Each word is a pass over the fleet.
const MAX_WORDS: usize = 8;
const LABELS_SHOWN: usize = 4;

fn filter(state: &State) -> Result<NodeFilter, ApiError> {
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
) -> Result<(StatusCode, Markup), ApiError> {
    let Visit { links, state, .. } = &visit;
    let (status, title, list) = match filter(state) {
        Ok(filter) => {
            app.show_heartbeats_for(filter.silent_for).await;
            let words = state.get("search").to_owned();
            let (found, now) =
                app.with_fleet(move |fleet, now| (fleet.search(&filter, &words, now), now)).await?;
            let nodes = read(&app, &found.ids).await?;
            (StatusCode::OK, counted(found.count, "node"), results(links, state, &found, &nodes, now))
        }
        Err(error) => {
            let refusal = html! { p.note.bad role="alert" { (parts::sentence(&error.document().detail)) } };
            (StatusCode::BAD_REQUEST, "Nodes".to_owned(), refusal)
        }
    };
    let scope = state.only(&["selector"]);
    let content = html! {
        header.title {
            h1 { (title) }
            @if status == StatusCode::OK && !scope.is_empty() { a.button href=(links.overview(&scope)) { "Plan for this selector" } }
        }
        form.card.controls role="search" action=(links.node_list(&State::default())) data-live {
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
    controls::text(state, "search", "Search", "Name, GPU, driver, label or code")
}

/// The first page, for the overview. It is the only part of that which needs Postgres, so it fails alone.
pub(super) async fn preview(
    app: &App,
    links: &Links,
    state: &State,
    found: &Found,
    now: Timestamp,
) -> Markup {
    html! {
        form.fields role="search" action=(links.node_list(&State::default())) {
            (search_field(state))
            input type="hidden" name="selector" value=(state.get("selector"));
            div.actions { button { "Search" } }
        }
        @match read(app, &found.ids).await {
            Ok(nodes) => {
                (table(links, &nodes, now))
                @if found.count > nodes.len() {
                    p.pager { a.button href=(links.node_list(state)) { "All " (counted(found.count, "node")) } }
                }
            }
            Err(error) => p.note.warn { (parts::sentence(&error.document().detail)) },
        }
    }
}

fn results(links: &Links, state: &State, found: &Found, nodes: &[Node], now: Timestamp) -> Markup {
    let last = found.skipped + found.ids.len();
    let page = |cursor: Option<_>| {
        links.node_list(&state.with("cursor", cursor.map(ToString::to_string).unwrap_or_default()))
    };
    html! {
        (table(links, nodes, now))
        @if found.count > found.ids.len() {
            nav.pager aria-label="Pages of nodes" {
                @if !found.ids.is_empty() { span { (number(found.skipped + 1)) " to " (number(last)) " of " (number(found.count)) } }
                @if found.skipped > 0 { a.button rel="prev" href=(page(found.previous.as_ref())) { "Previous" } }
                @if last < found.count { a.button rel="next" href=(page(found.ids.last())) { "Next" } }
            }
        }
    }
}

fn table(links: &Links, nodes: &[Node], now: Timestamp) -> Markup {
    let rows = html! {
        @for node in nodes {
            tr {
                th scope="row" { a href=(links.node(&node.id)) { (node.id) } }
                (gpus(node))
                td.whole { (driver(node)) }
                td { (standing(node, now)) }
                td { (labels(links, node, LABELS_SHOWN)) }
            }
        }
    };
    html! {
        @if nodes.is_empty() { p.card.quiet { "No node matches." } } @else {
            div.card.flush.node-list { (parts::table("Nodes", &["Node", "GPUs", "Capability", "Driver", "State", "Labels"], &rows)) }
        }
    }
}

/// Two cells, with a line in each for every model.
fn gpus(node: &Node) -> Markup {
    let devices =
        node.report.devices.iter().map(|device| ((&device.capability, &device.name), device.gpus()));
    let models = devices.into_grouping_map().sum().into_iter().sorted().collect_vec();
    html! {
        td {
            @for ((_, name), count) in &models {
                p.gpus title=[name.as_ref()] { (count) " × " (name.as_ref().map_or("GPU", parts::model)) }
            }
            @if models.is_empty() { span.muted.whole { "none seen" } }
        }
        td.whole { @for ((capability, _), _) in &models { p { (or_unknown(capability.as_ref())) } } }
    }
}

pub(super) fn driver(node: &Node) -> Markup {
    html! {
        @match &node.report.driver {
            Some(driver) => {
                (or_unknown(driver.version.as_ref()))
                " " span.muted.whole { "CUDA " (or_unknown(node.report.cuda_driver().map(|driver| driver.level()))) }
            }
            None => span.muted { "none known" },
        }
    }
}

fn roughly(period: Period) -> String {
    let seconds = Duration::from(period).as_secs();
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute")];
    let (length, unit) = units.into_iter().find(|(length, _)| seconds >= *length).unwrap_or((1, "second"));
    counted(seconds / length, unit)
}

/// Whether its agent is heard, and the codes of what it reports.
pub(super) fn standing(node: &Node, now: Timestamp) -> Markup {
    html! {
        span.chips {
            @match node.last_seen.map(|seen| (seen, now.since(seen))) {
                Some((seen, silence)) if silence > Period::SILENCE => span.badge.warn title=(seen) { "silent for " (roughly(silence)) },
                Some((_, silence)) => span.badge.good title={ "Heard " (roughly(silence)) " ago" } { "live" },
                None => span.badge { "no agent" },
            }
            @if node.report.labels.set_aside() { " " span.badge.warn { "ignored" } }
            @for code in node.report.problems.iter().map(|problem| &problem.code).unique() { " " code.tag { (code) } }
        }
    }
}

pub(super) fn labels(links: &Links, node: &Node, most: usize) -> Markup {
    let labels = &node.report.labels;
    html! {
        span.chips {
            @for (key, value) in labels.iter().take(most) {
                a.label href=(links.selected(Selector::of_label(key, value))) { (key) "=" (value) } " "
            }
            @if labels.iter().len() > most { a href=(links.node(&node.id)) { "+" (labels.iter().len() - most) " more" } }
        }
    }
}
