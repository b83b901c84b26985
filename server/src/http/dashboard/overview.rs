//! `/`: the answer, then why, then the fleet behind it.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use gpufleet_compat::internal::FleetView;
use gpufleet_compat::{
    Format, Impact, NodeFilter, NodeId, NodeSet, Overview, Period, PlanQuery, Text, WhatIf,
};
use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::frame::{self, PageKind};
use super::node_list::NodeListing;
use super::page_query::{PageQuery, WHAT_IF};
use super::parts::{self, counted, number};
use super::recent_overviews::RecentOverviews;
use super::value::Answer;
use super::verdict::{self, Tone};
use super::visit::Visit;
use super::{builds, controls, libraries, matrix, prebuilt, problems, welcome, what_if, why};
use crate::http::app::App;
use crate::http::error::{ApiError, ApiResult};
use crate::http::work::Lane;

const NODES_SHOWN: usize = 12;

/// The parameters that are the page's own. All others are the plan's.
#[derive(Serialize, Deserialize)]
struct ViewOptions {
    format: Option<Format>,
    amd_format: Option<Format>,
    environment: Option<Text>,
}

fn read(params: &PageQuery) -> ApiResult<(PlanQuery, ViewOptions, Option<WhatIf>)> {
    let query: PlanQuery =
        params.without(&["format", "amd_format", "environment"]).without(&WHAT_IF).read()?;
    if query.build.is_some() {
        return Err(ApiError::invalid_query(
            "Query parameter build: remove it, since this page shows every build",
        ));
    }
    Ok((query, params.read()?, what_if::read(params)?))
}

pub(super) async fn show(
    State(app): State<Arc<App>>,
    Extension(recent): Extension<Arc<RecentOverviews>>,
    mut visit: Visit,
) -> ApiResult<Response> {
    let (query, view, change) = match read(&visit.params) {
        Ok(question) => question,
        Err(error) => return Ok((StatusCode::BAD_REQUEST, refusal(&visit, error)).into_response()),
    };
    visit.params = PageQuery::of(&query).and(PageQuery::of(&view)).and(visit.params.only(&WHAT_IF));
    visit.links = visit.links.for_counts_of(visit.params.without(&["format", "amd_format"]));
    app.snapshot.show_heartbeats_for(query.seen_within).await;
    if let Some(change) = change {
        return show_imagined(&app, visit, query, change).await;
    }

    let mut filter = NodeFilter::default();
    filter.selector = query.selector.clone();
    filter.limit = Some(NODES_SHOWN);
    let snapshot = Arc::clone(&app.snapshot);
    let work = move || {
        let version = snapshot.version();
        let (fleet, now) = (snapshot.fleet(), snapshot.now());
        let listing = NodeListing::of(&fleet, fleet.search(&filter, "", now), now);
        let is_empty = fleet.select(&NodeFilter::default(), now).next().is_none();
        let overview = (!is_empty).then(|| recent.get((&fleet, version), &query, view.environment, now));
        let sections =
            overview.map(|overview| sections(&visit, overview, &query, &FleetView::new(fleet, now)));
        (visit, sections, listing)
    };
    let (visit, sections, mut listing) = app.lanes.run(Lane::Pages, work).await?;
    let Some((title, sections)) = sections else {
        let page = frame::page(&visit, PageKind::Start, "No nodes yet", &welcome::steps(&visit));
        return Ok(page.into_response());
    };
    let list = listing.preview(&app, &visit.links, &visit.scope()).await;
    let content = html! { (sections) (parts::section("nodes", "Nodes", "", &list)) };
    Ok(frame::page(&visit, PageKind::Overview, &title, &content).into_response())
}

/// Without the sections that list real nodes.
async fn show_imagined(app: &App, visit: Visit, query: PlanQuery, change: WhatIf) -> ApiResult<Response> {
    let impact = app.imagine(&app.verdicts.judged().await, change.clone()).await.map(|(_, impact)| impact);
    let show = move |fleet, now| match FleetView::new(fleet, now).imagine(&change) {
        Ok(view) => imagined_page(&visit, &query, &view, impact).into_response(),
        Err(error) => (StatusCode::BAD_REQUEST, refusal(&visit, error.into())).into_response(),
    };
    app.with_fleet(Lane::WhatIfs, show).await
}

fn imagined_page(visit: &Visit, query: &PlanQuery, view: &FleetView, impact: ApiResult<Impact>) -> Markup {
    let Visit { links, params, .. } = visit;
    let mut overview = view.fleet().overview(query, None, view.now());
    overview.plan.warnings.extend(visit.warnings.clone());
    let plan = &overview.plan;
    let (title, header) = first_line(visit, &overview, "What if: ", &Markup::default());
    let content = html! {
        (header)
        (form(visit))
        (what_if::banner(&links.overview(&params.without(&WHAT_IF))))
        @match impact {
            Ok(impact) if impact.artifact_count == 0 => {}
            Ok(impact) => p #impact .note.bad[!impact.ok] {
                a href=(links.artifact_list(&params.only(&WHAT_IF))) { (parts::sentence(&impact.message)) }
            },
            Err(error) => p #impact .note.warn { "The effect on the artifacts is unknown. " (parts::sentence(error.detail())) },
        }
        (builds::cards(visit, &Answer { plan, query, fleet: view.fleet(), now: view.now() }))
        (why::section(visit, plan, &overview.chart, query.toolkit))
        (prebuilt::section(links, &overview.suggestions, plan))
        (matrix::section(links, &overview.matrix))
    };
    frame::page(visit, PageKind::WhatIf, &title, &content)
}

/// `None` if the page of `question` has no count with this key any more.
pub(super) async fn nodes_of_count(
    app: &App,
    question: &PageQuery,
    key: u64,
) -> ApiResult<Option<Vec<NodeId>>> {
    let (query, options, change) = read(question)?;
    app.snapshot.show_heartbeats_for(query.seen_within).await;
    let find = move |fleet, now| {
        let view = what_if::view(fleet, now, change.as_ref())?;
        let overview = view.fleet().overview(&query, options.environment, view.now());
        let set = overview.node_sets().into_iter().find(|set| set.key() == Some(key));
        Ok(set.and_then(|set| view.fleet().members(set)))
    };
    app.with_fleet(Lane::Pages, find).await?
}

fn form(visit: &Visit) -> Markup {
    controls::form(visit, &what_if::fields(&visit.params))
}

/// The form keeps what was typed, and no answer is shown for a question that was not understood.
fn refusal(visit: &Visit, error: ApiError) -> Markup {
    let title = "A parameter is not valid";
    let content = html! {
        (verdict::refusal(title))
        (form(visit))
        input type="hidden" form=(controls::FORM) name="environment" value=(visit.params.get("environment"));
        p.note.bad role="alert" { (parts::sentence(error.detail())) }
    };
    frame::page(visit, PageKind::Start, title, &content)
}

/// The page's title, and all that is answered from memory.
fn sections(visit: &Visit, mut overview: Overview, query: &PlanQuery, view: &FleetView) -> (String, Markup) {
    overview.plan.warnings.extend(visit.warnings.clone());
    let plan = &overview.plan;
    let (title, header) = first_line(visit, &overview, "", &totals(visit, &overview));
    let content = html! {
        (header)
        (form(visit))
        (builds::cards(visit, &Answer { plan, query, fleet: view.fleet(), now: view.now() }))
        (why::section(visit, plan, &overview.chart, query.toolkit))
        (prebuilt::section(&visit.links, &overview.suggestions, plan))
        (matrix::section(&visit.links, &overview.matrix))
        (problems::section(visit, &overview.problems))
        (libraries::section(visit, &overview.libraries))
    };
    (title, content)
}

/// As the page's title, and as its header, where the counts are links.
fn first_line(visit: &Visit, overview: &Overview, prefix: &str, beside: &Markup) -> (String, Markup) {
    let tone = match (overview.plan.complete, overview.broken.count) {
        (true, 0) => Tone::Good,
        (true, _) => Tone::Doubtful,
        (false, _) => Tone::Bad,
    };
    let title = conclusion(overview, |_, text| html! { (text) });
    let line = conclusion(overview, |nodes, text| parts::to_nodes(&visit.links, nodes, text));
    (format!("{prefix}{}", title.0), verdict::header(tone, html! { (prefix) (line) }, beside))
}

fn conclusion(
    Overview { plan, planned, broken, .. }: &Overview,
    count: impl Fn(&NodeSet, &str) -> Markup,
) -> Markup {
    let nodes = count(planned, &counted(planned.count, "GPU node"));
    html! {
        @match (plan.complete, plan.builds.len()) {
            _ if plan.node_count == 0 => "No node with a GPU matches",
            (true, 1) => { "1 build covers " (nodes) }
            (true, builds) => { (counted(builds, "build")) " cover " (nodes) }
            (false, _) => { "The plan for " (nodes) " is not complete" }
        }
        @if broken.count > 0 {
            @if plan.complete { ", but " } @else { ", and " }
            (count(broken, &counted(broken.count, "node")))
            @if broken.count == 1 { " is broken" } @else { " are broken" }
        }
    }
}

fn totals(visit: &Visit, Overview { summary, plan, problems, libraries, .. }: &Overview) -> Markup {
    let gpu = if summary.degraded_count > 0 { "known GPU" } else { "GPU" };
    html! {
        ul.totals {
            li { a.count href=(visit.links.node_list(&visit.scope())) { (counted(summary.node_count, "node")) } }
            li { (counted(summary.gpu_count, gpu)) }
            @if summary.silent_count > 0 {
                @let address = visit.nodes_where("silent_for", Period::SILENCE);
                li { a.count href=(address) { (number(summary.silent_count)) " silent" } }
            }
            @if summary.ignored_count > 0 {
                li { (parts::to_nodes(&visit.links, &libraries.ignored, &format!("{} ignored", number(summary.ignored_count)))) }
            }
            @if !plan.warnings.is_empty() {
                li { a.attention href="#warnings" { (counted(plan.warnings.len(), "warning")) } }
            }
            @if !problems.problems.is_empty() {
                li { a.attention href="#problems" { (counted(problems.problems.len(), "problem")) } }
            }
        }
    }
}
