//! `/`: the answer, then why, then the fleet behind it.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use gpufleet_compat::internal::FleetView;
use gpufleet_compat::{Format, NodeFilter, Overview, Period, Plan, PlanQuery, Text, WhatIf};
use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::frame::{self, PageKind};
use super::node_list::NodeListing;
use super::page_query::PageQuery;
use super::parts::{self, counted, number};
use super::recent_overviews::RecentOverviews;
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
        params.without(&["format", "amd_format", "environment"]).without(&what_if::PARAMETERS).read()?;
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
    visit.params =
        PageQuery::of(&query).and(PageQuery::of(&view)).and(visit.params.only(&what_if::PARAMETERS));
    app.snapshot.show_heartbeats_for(query.seen_within).await;
    if let Some(change) = change {
        return show_imagined(&app, visit.of_imagined_fleet(), query, change).await;
    }

    let mut filter = NodeFilter::default();
    filter.selector = query.selector.clone();
    filter.limit = Some(NODES_SHOWN);
    let snapshot = Arc::clone(&app.snapshot);
    let work = move || {
        let version = snapshot.version();
        let (fleet, now) = (snapshot.fleet(), snapshot.now());
        let listing = NodeListing::new(&fleet, &filter, "", now);
        let is_empty = fleet.select(&NodeFilter::default(), now).next().is_none();
        let overview = (!is_empty).then(|| recent.get((&fleet, version), &query, view.environment, now));
        let sections = overview.map(|overview| sections(&visit, overview, &query));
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
    let (own_query, own_change) = (query.clone(), change.clone());
    let imagine = move |fleet, now| {
        let view = FleetView::new(fleet, now).imagine(&own_change)?;
        ApiResult::Ok(view.fleet().overview(&own_query, None, view.now()))
    };
    let mut overview = match app.with_fleet(Lane::WhatIfs, imagine).await? {
        Ok(overview) => overview,
        Err(error) => return Ok((StatusCode::BAD_REQUEST, refusal(&visit, error)).into_response()),
    };
    overview.plan.warnings.extend(visit.warnings.clone());
    let impact = app.imagine(&app.verdicts.judged().await, change).await.map(|(_, impact)| impact);
    let Visit { links, params, .. } = &visit;
    let plan = &overview.plan;
    let title = format!("What if: {}", verdict(plan));
    let content = html! {
        header.verdict.bad[!plan.complete] { h1 { (title) } }
        (form(&visit))
        (what_if::banner(&links.overview(&params.without(&what_if::PARAMETERS))))
        @match impact {
            Ok(impact) if impact.artifact_count == 0 => {}
            Ok(impact) => p #impact .note.bad[!impact.ok] {
                a href=(links.artifact_list(&params.only(&what_if::PARAMETERS))) { (parts::sentence(&impact.message)) }
            },
            Err(error) => p #impact .note.warn { "What it does to the artifacts is unknown. " (parts::sentence(error.detail())) },
        }
        (builds::answer(&visit, plan, &query))
        (why::section(&visit, plan, &overview.chart, query.toolkit))
        (prebuilt::section(links, &overview.suggestions, plan))
        (matrix::section(links, &overview.matrix))
    };
    Ok(frame::page(&visit, PageKind::WhatIf, &title, &content).into_response())
}

fn form(visit: &Visit) -> Markup {
    controls::form(visit, &what_if::fields(&visit.params))
}

/// The form keeps what was typed, and no answer is shown for a question that was not understood.
fn refusal(visit: &Visit, error: ApiError) -> Markup {
    let title = "That question cannot be read";
    let content = html! {
        header.verdict.bad { h1 { (title) } }
        (form(visit))
        input type="hidden" form=(controls::FORM) name="environment" value=(visit.params.get("environment"));
        p.note.bad role="alert" { (parts::sentence(error.detail())) }
    };
    frame::page(visit, PageKind::Start, title, &content)
}

/// The page's title, and all that is answered from memory.
fn sections(visit: &Visit, mut overview: Overview, query: &PlanQuery) -> (String, Markup) {
    overview.plan.warnings.extend(visit.warnings.clone());
    let plan = &overview.plan;
    let title = verdict(plan);
    let content = html! {
        header.verdict.bad[!plan.complete] { h1 { (title) } (totals(visit, &overview)) }
        (form(visit))
        (builds::answer(visit, plan, query))
        (why::section(visit, plan, &overview.chart, query.toolkit))
        (prebuilt::section(&visit.links, &overview.suggestions, plan))
        (matrix::section(&visit.links, &overview.matrix))
        (problems::section(visit, &overview.problems))
        (libraries::section(visit, &overview.libraries))
    };
    (title, content)
}

fn verdict(plan: &Plan) -> String {
    let builds = counted(plan.builds.len(), "build");
    let nodes = counted(plan.node_count, "GPU node");
    match (plan.complete, plan.builds.len()) {
        _ if plan.node_count == 0 => "No node with a GPU matches".to_owned(),
        (true, 1) => format!("{builds} covers {nodes}"),
        (true, _) => format!("{builds} cover {nodes}"),
        (false, _) => format!("The plan for {nodes} is not complete"),
    }
}

fn totals(visit: &Visit, Overview { summary, plan, problems, .. }: &Overview) -> Markup {
    let gpu = if summary.degraded_count > 0 { "known GPU" } else { "GPU" };
    html! {
        ul.totals {
            li { a href=(visit.links.node_list(&visit.scope())) { (counted(summary.node_count, "node")) } }
            li { (counted(summary.gpu_count, gpu)) }
            @if summary.silent_count > 0 {
                @let address = visit.nodes_where("silent_for", Period::SILENCE);
                li { a href=(address) { (number(summary.silent_count)) " silent" } }
            }
            @if summary.ignored_count > 0 {
                @let address = visit.nodes_where("search", "ignored");
                li { a href=(address) { (number(summary.ignored_count)) " ignored" } }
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
