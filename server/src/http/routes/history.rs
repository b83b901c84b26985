//! `/nodes/{id}/history` and `/fleet/history`.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use gpufleet_api::{NodeHistory, PlanHistory};
use gpufleet_compat::NodeId;
use utoipa_axum::routes;

use crate::http::app::{App, Routes};
use crate::http::error::{ApiError, ApiResult};
use crate::http::extract::{Params, Segment};
use crate::http::paging::HistoryQuery;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_node_changes))
}

pub(super) fn fleet_routes() -> Routes {
    Routes::new().routes(routes!(list_plan_changes))
}

/// List a node's changes
///
/// The newest come first. A retired node keeps its list. Changes are kept for the server's `--history-retention`, 90 days by default.
#[utoipa::path(get, path = "/nodes/{id}/history", tag = "nodes",
    params(("id" = NodeId, Path, description = "The node."), HistoryQuery),
    responses((status = OK, description = "A page.", body = NodeHistory), (status = NOT_FOUND)))]
async fn list_node_changes(
    State(app): State<Arc<App>>,
    Segment(id): Segment<NodeId>,
    Params(query): Params<HistoryQuery>,
) -> ApiResult<Json<NodeHistory>> {
    let page = query.page()?;
    let history = app.read(|store| store.node_history(&id, page)).await?;
    history.map(Json).ok_or_else(|| ApiError::no_such_node(&id))
}

/// List the default plan's changes
///
/// The newest come first, each with the nodes that caused it. They are kept for the server's `--history-retention`.
#[utoipa::path(get, path = "/fleet/history", tag = "fleet", params(HistoryQuery),
    responses((status = OK, description = "A page.", body = PlanHistory)))]
async fn list_plan_changes(
    State(app): State<Arc<App>>,
    Params(query): Params<HistoryQuery>,
) -> ApiResult<Json<PlanHistory>> {
    let page = query.page()?;
    let history = app.read(|store| store.plan_history(page)).await?;
    Ok(Json(history))
}
