//! `/fleet` and the routes under it: answers from the snapshot, without a database query.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::{AppendHeaders, IntoResponse, Response};
use gpufleet_compat::{
    Format, Libraries, LibraryQuery, Plan, PlanQuery, Problems, Selector, Summary, WhatIf,
};
use itertools::Itertools;
use serde::Deserialize;
use utoipa::{IntoParams, IntoResponses};
use utoipa_axum::routes;

use crate::http::app::{App, Routes};
use crate::http::error::ApiResult;
use crate::http::extract::{INVENTORY_MIB, JsonBody, Params, Segment};
use crate::http::work::Lane;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(plan_targets, plan_what_if))
        .routes(routes!(format_targets, format_what_if))
        .routes(routes!(summarize_fleet))
        .routes(routes!(list_library_floors))
        .routes(routes!(list_problems))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct SummaryQuery {
    /// Only the nodes that match.
    selector: Option<Selector>,
}

#[derive(IntoResponses)]
#[response(status = OK, description = "The value.", content_type = "text/plain",
    headers(("Gpufleet-Warnings" = String, description = "The codes of any warnings, with commas between.")))]
#[expect(dead_code, reason = "it describes what `render` answers, for the OpenAPI document")]
struct PlanText(String);

/// Summarize the fleet
///
/// Counts nodes and GPUs, by capability and by driver.
#[utoipa::path(get, path = "/fleet", tag = "fleet", params(SummaryQuery),
    responses((status = OK, description = "The counts.", body = Summary)))]
async fn summarize_fleet(
    State(app): State<Arc<App>>,
    Params(query): Params<SummaryQuery>,
) -> ApiResult<Json<Summary>> {
    app.with_fleet(Lane::Plans, move |fleet, now| Json(fleet.summary(query.selector.as_ref(), now))).await
}

/// List library floors
///
/// For each major version of each library, gives the newest version that is safe to build against, and the nodes that
/// limit it. It also gives the safe CUDA version, with the CUPTI callbacks that this allows.
#[utoipa::path(get, path = "/fleet/libraries", tag = "fleet", params(LibraryQuery),
    responses((status = OK, description = "The floors.", body = Libraries)))]
async fn list_library_floors(
    State(app): State<Arc<App>>,
    Params(query): Params<LibraryQuery>,
) -> ApiResult<Json<Libraries>> {
    app.with_fleet(Lane::Reports, move |fleet, now| Json(fleet.libraries(&query, now))).await
}

/// List what needs attention
///
/// Broken nodes, hazards of installed libraries and compilers, and measurements that contradict the tables.
/// Like problems are grouped, and each has its files and its fix.
#[utoipa::path(get, path = "/fleet/problems", tag = "fleet", params(SummaryQuery),
    responses((status = OK, description = "The problems.", body = Problems)))]
async fn list_problems(
    State(app): State<Arc<App>>,
    Params(query): Params<SummaryQuery>,
) -> ApiResult<Json<Problems>> {
    app.with_fleet(Lane::Reports, move |fleet, now| Json(fleet.problems(query.selector.as_ref(), now))).await
}

/// Plan what to build
///
/// The toolkit, targets and PTX that run on every node, with the nodes behind each limit. The status is 200 even
/// if some node is left out, so check `complete`.
#[utoipa::path(get, path = "/fleet/targets", tag = "fleet", params(PlanQuery),
    responses((status = OK, description = "The plan.", body = Plan)))]
async fn plan_targets(
    State(app): State<Arc<App>>,
    Params(query): Params<PlanQuery>,
) -> ApiResult<Json<Plan>> {
    let mut plan = app.with_fleet(Lane::Plans, move |fleet, now| fleet.plan(&query, now)).await?;
    plan.warnings.extend(app.warnings());
    Ok(Json(plan))
}

/// Plan for an imagined fleet
///
/// You can add nodes, drop nodes, assume another driver, or send a whole inventory to plan for. Nothing is
/// stored. The body may have up to 32 MiB.
#[utoipa::path(post, path = "/fleet/targets", tag = "fleet", params(PlanQuery),
    request_body(content = WhatIf, description = "The changes to imagine."),
    responses((status = OK, description = "The plan.", body = Plan)))]
async fn plan_what_if(
    State(app): State<Arc<App>>,
    Params(query): Params<PlanQuery>,
    JsonBody(change): JsonBody<WhatIf, INVENTORY_MIB>,
) -> ApiResult<Json<Plan>> {
    // An inventory that is sent whole owes nothing to the snapshot.
    let is_of_own_inventory = change.inventory.is_some();
    let imagine = move |fleet, now| change.plan(&mut Arc::unwrap_or_clone(fleet), &query, now);
    let mut plan = app.with_fleet(Lane::WhatIfs, imagine).await??;
    if !is_of_own_inventory {
        plan.warnings.extend(app.warnings());
    }
    Ok(Json(plan))
}

/// Plan in a build tool's syntax
///
/// The answer is only the value and a newline. The status is 409 in these cases:
///
/// - No node matches.
/// - The plan is not complete, and you did not set `allow_incomplete`.
/// - The vendor has several builds, and you did not set `build`.
/// - The tool has no name for a target.
///
/// It is 503 if Postgres has been unreachable for too long, unless you set `allow_stale`.
#[utoipa::path(get, path = "/fleet/targets/{format}", tag = "fleet",
    params(("format" = Format, Path, description = "The build tool."), PlanQuery),
    responses(PlanText, (status = CONFLICT)))]
async fn format_targets(
    state: State<Arc<App>>,
    Segment(format): Segment<Format>,
    Params(query): Params<PlanQuery>,
) -> ApiResult<Response> {
    let Json(plan) = plan_targets(state, Params(query.clone())).await?;
    render(&plan, format, &query)
}

/// Plan for an imagined fleet, in a build tool's syntax
///
/// Takes the body of `POST /fleet/targets`, and answers as `GET /fleet/targets/{format}` does.
#[utoipa::path(post, path = "/fleet/targets/{format}", tag = "fleet",
    params(("format" = Format, Path, description = "The build tool."), PlanQuery),
    request_body(content = WhatIf, description = "The changes to imagine."),
    responses(PlanText, (status = CONFLICT)))]
async fn format_what_if(
    state: State<Arc<App>>,
    Segment(format): Segment<Format>,
    Params(query): Params<PlanQuery>,
    change: JsonBody<WhatIf, INVENTORY_MIB>,
) -> ApiResult<Response> {
    let Json(plan) = plan_what_if(state, Params(query.clone()), change).await?;
    render(&plan, format, &query)
}

fn render(plan: &Plan, format: Format, query: &PlanQuery) -> ApiResult<Response> {
    let rendered = plan.render(format, query)?;
    let codes = rendered.warnings.iter().map(|warning| &warning.code).unique().join(", ");
    let header = (!codes.is_empty()).then_some(("gpufleet-warnings", codes));
    Ok((AppendHeaders(header), rendered.text + "\n").into_response())
}
