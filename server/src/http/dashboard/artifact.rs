//! `/ui/artifacts/{name}`: one artifact's check, on all its nodes or some, and its history.

use std::sync::Arc;

use axum::extract::State;
use gpufleet_api::{Artifact, ArtifactHistory};
use gpufleet_compat::{ArtifactName, Check, CheckQuery, Selector};
use maud::{Markup, html};
use serde::Deserialize;

use super::frame::{self, PageKind};
use super::page_query::PageQuery;
use super::visit::Visit;
use super::{causes, parts, what_if};
use crate::http::app::App;
use crate::http::error::{ApiError, ApiResult};
use crate::http::extract::Segment;
use crate::http::paging::HistoryQuery;

#[derive(Deserialize)]
struct Narrowing {
    selector: Option<Selector>,
}

pub(super) async fn show(
    State(app): State<Arc<App>>,
    visit: Visit,
    Segment(name): Segment<ArtifactName>,
) -> ApiResult<Markup> {
    let change = what_if::read(&visit.params)?;
    let Narrowing { selector } = visit.params.read()?;
    let page =
        visit.params.without(&what_if::PARAMETERS).without(&["selector"]).read::<HistoryQuery>()?.page()?;
    let visit = if change.is_some() { visit.of_imagined_fleet() } else { visit };
    let narrow = |query: &mut CheckQuery| {
        if let Some(selector) = &selector {
            query.selector = Some(query.selector.take().unwrap_or_default().and(selector));
        }
    };
    let is_imagined = change.is_some();
    let artifact = app.checked_artifact(&name, change, narrow).await?;
    let check = artifact.check.as_ref().ok_or_else(|| ApiError::no_such_artifact(&name))?;
    // The check comes from memory, and is worth showing while Postgres is unreachable.
    let history = app.read(|store| store.artifact_history(&name, page)).await;
    let links = &visit.links;
    let content = html! {
        header.title {
            h1 { (name) }
            @match (artifact.is_current, check.ok) {
                (false, _) => span.badge.warn { "not current" },
                (true, false) => span.badge.bad { "fails" },
                (true, true) => span.badge.good { "passes" },
            }
            @if selector.is_some() {
                a.button href=(links.artifact(&name, &visit.params.only(&what_if::PARAMETERS))) { "On all its nodes" }
            }
        }
        @if is_imagined { (what_if::banner(&links.artifact(&name, &visit.scope()))) }
        div.card.stack {
            p #conclusion {
                @if let Some(selector) = &selector { "Only where " code { (selector) } ": " }
                (parts::sentence(&check.message))
                @if check.runs_on.count > 0 { " It runs on " (parts::node_set(links, &check.runs_on)) }
            }
            (facts(&artifact))
        }
        (findings(&visit, check))
        @if !is_imagined {
            @let changes = match history {
                Ok(history) => changes(&visit, &name, &history.unwrap_or_default()),
                Err(error) => html! { p.card.quiet { (parts::sentence(error.detail())) } },
            };
            (parts::section("history", "History", "", &changes))
        }
    };
    Ok(frame::page(&visit, PageKind::Artifacts, name.as_str(), &content))
}

fn facts(artifact: &Artifact) -> Markup {
    let options = PageQuery::of(&CheckQuery::from(&artifact.options));
    html! {
        dl.facts.grid {
            div { dt { "Added" } dd { (parts::moment(artifact.added_at)) } }
            @for (name, value) in options.iter() { div { dt { (name) } dd { code { (value) } } } }
            @for image in &artifact.images {
                div.wide { dt { "Image" } dd { code { (image.name) } @if let Some(digest) = &image.digest { small { code { (digest) } } } } }
            }
        }
    }
}

fn findings(visit: &Visit, check: &Check) -> Markup {
    let links = &visit.links;
    // The frame shows the server's own.
    let warnings: Vec<_> = check
        .warnings
        .iter()
        .filter(|warning| !visit.warnings.iter().any(|own| own.code == warning.code))
        .collect();
    html! {
        @if !check.causes.is_empty() {
            (parts::section("causes", "Causes", "", &html! { div.card { (causes::list(links, &check.causes)) } }))
        }
        @if !warnings.is_empty() {
            (parts::section("warnings", "Warnings and notes", "", &html! { div.card { (parts::findings(links, warnings)) } }))
        }
    }
}

fn changes(Visit { links, params, .. }: &Visit, name: &ArtifactName, history: &ArtifactHistory) -> Markup {
    let rows = html! {
        @for change in &history.items {
            tr {
                td.whole { (parts::moment(change.at)) }
                td { span.badge.bad[change.ok == Some(false)].good[change.ok == Some(true)] { (change.kind) } }
                td.path { (parts::sentence(&change.message)) " " (parts::node_set(links, &change.nodes)) }
            }
        }
    };
    html! {
        @if history.items.is_empty() {
            p.card.quiet { "No change is kept." }
        } @else {
            div.card.flush { (parts::table("History", &["When", "What", "Why"], &rows)) }
        }
        @if let Some(cursor) = &history.next {
            p.pager { a.button href={ (links.artifact(name, &params.with("cursor", cursor))) "#history" } { "Older" } }
        }
    }
}
