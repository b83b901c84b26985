//! `/ui/artifacts/{name}`: one artifact's check, on all its nodes or some, and its history.

use std::sync::Arc;

use axum::extract::State;
use gpufleet_api::{Artifact, ArtifactHistory};
use gpufleet_compat::{ArtifactName, Check, CheckQuery, NodeId, NodeSet, Selector, WhatIf};
use maud::{Markup, html};
use serde::Deserialize;

use super::frame::{self, PageKind};
use super::page_query::{PageQuery, WHAT_IF};
use super::visit::Visit;
use super::{causes, parts, what_if};
use crate::http::app::App;
use crate::http::error::{ApiError, ApiResult};
use crate::http::extract::Segment;
use crate::http::paging::HistoryQuery;
use crate::http::work::Lane;

const HISTORY: [&str; 2] = ["cursor", "limit"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Narrowing {
    selector: Option<Selector>,
}

fn read(question: &PageQuery) -> ApiResult<(Option<WhatIf>, Option<Selector>)> {
    let Narrowing { selector } = question.without(&WHAT_IF).read()?;
    Ok((what_if::read(question)?, selector))
}

fn narrow(query: &mut CheckQuery, selector: Option<&Selector>) {
    if let Some(selector) = selector {
        query.selector = Some(query.selector.take().unwrap_or_default().and(selector));
    }
}

pub(super) async fn show(
    State(app): State<Arc<App>>,
    mut visit: Visit,
    Segment(name): Segment<ArtifactName>,
) -> ApiResult<Markup> {
    let question = visit.params.without(&HISTORY);
    let (change, selector) = read(&question)?;
    let page = visit.params.only(&HISTORY).read::<HistoryQuery>()?.page()?;
    visit.links = visit.links.for_counts_of(question.with("artifact", &name));
    let is_imagined = change.is_some();
    let artifact = app.checked_artifact(&name, change, |query| narrow(query, selector.as_ref())).await?;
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
                (true, true) if check.unknown_on.count > 0 => span.badge.warn { "passes, but unknown on some nodes" },
                (true, true) => span.badge.good { "passes" },
            }
            @if selector.is_some() {
                a.button href=(links.artifact(&name, &visit.params.only(&WHAT_IF))) { "On all its nodes" }
            }
        }
        @if is_imagined { (what_if::banner(&links.artifact(&name, &visit.scope()))) }
        div.card.stack {
            p #conclusion {
                @if let Some(selector) = &selector { "Only where " code { (selector) } ": " }
                (parts::sentence(&check.message))
            }
            ul #outcomes {
                @for (words, nodes) in outcomes(check).into_iter().filter(|(_, nodes)| nodes.count > 0) {
                    li { (words) " " (parts::node_set(links, nodes)) }
                }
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

/// `None` if the page of `question` has no count with this key any more.
pub(super) async fn nodes_of_count(
    app: &App,
    name: &ArtifactName,
    question: &PageQuery,
    key: u64,
) -> ApiResult<Option<Vec<NodeId>>> {
    let (change, selector) = read(question)?;
    let (_, stored, _) = app.artifact(name).await?;
    let mut query = stored.query().clone();
    narrow(&mut query, selector.as_ref());
    let find = move |fleet, now| {
        let view = what_if::view(fleet, now, change.as_ref())?;
        let check = view.fleet().check(&stored.request(), &query, view.now())?;
        let causes = check.causes.iter().map(|cause| &cause.nodes);
        let warnings = check.warnings.iter().map(|warning| &warning.nodes);
        let set = causes
            .chain(warnings)
            .chain(outcomes(&check).map(|(_, nodes)| nodes))
            .find(|set| set.key() == Some(key));
        Ok(set.and_then(|set| view.fleet().members(set)))
    };
    app.with_fleet(Lane::Checks, find).await?
}

fn outcomes(check: &Check) -> [(&'static str, &NodeSet); 3] {
    [("Fails on", &check.fails_on), ("Unknown on", &check.unknown_on), ("Runs on", &check.runs_on)]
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
                td.path { (parts::sentence(&change.message)) " " (parts::past_nodes(links, &change.nodes)) }
            }
        }
    };
    html! {
        @if history.items.is_empty() {
            p.card.quiet { "No change is recorded." }
        } @else {
            div.card.flush { (parts::table("History", &["When", "What", "Why"], &rows)) }
        }
        @if let Some(cursor) = &history.next {
            p.pager { a.button href={ (links.artifact(name, &params.with("cursor", cursor))) "#history" } { "Older" } }
        }
    }
}
