//! `/nodes/{id}/history` and `/fleet/history`.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use gpufleet_api::{NodeHistory, PlanHistory};
use gpufleet_compat::NodeId;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::Routes;
use crate::app::App;
use crate::error::ApiError;
use crate::extract::{Params, Segment, page_size};
use crate::store::Page;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_node_changes))
}

pub(super) fn fleet_routes() -> Routes {
    Routes::new().routes(routes!(list_plan_changes))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(crate) struct HistoryQuery {
    /// Only the changes before this one: the `next` of the page before.
    #[param(value_type = Option<String>, pattern = "^[0-9]{1,18}$", example = "4711")]
    cursor: Option<i64>,
    /// The most changes on a page, from 1 to 1,000; 100 by default.
    #[param(minimum = 1, maximum = 1000, example = 100)]
    limit: Option<usize>,
}

impl HistoryQuery {
    pub(crate) fn page(&self) -> Result<Page, ApiError> {
        Ok(Page { before: self.cursor.unwrap_or(i64::MAX), limit: page_size(self.limit)? })
    }
}

/// List a node's changes
///
/// Newest first, also of a retired node. They are kept for the server's `--history-retention`, 90 days by default.
#[utoipa::path(get, path = "/nodes/{id}/history", tag = "nodes",
    params(("id" = NodeId, Path, description = "The node."), HistoryQuery),
    responses((status = OK, description = "A page.", body = NodeHistory), (status = NOT_FOUND)))]
async fn list_node_changes(
    State(app): State<Arc<App>>,
    Segment(id): Segment<NodeId>,
    Params(query): Params<HistoryQuery>,
) -> Result<Json<NodeHistory>, ApiError> {
    app.ask(app.store.node_history(&id, query.page()?))
        .await?
        .map(Json)
        .ok_or_else(|| ApiError::no_such_node(&id))
}

/// List the default plan's changes
///
/// Newest first, each with the nodes that caused it. They are kept for the server's `--history-retention`.
#[utoipa::path(get, path = "/fleet/history", tag = "fleet", params(HistoryQuery),
    responses((status = OK, description = "A page.", body = PlanHistory)))]
async fn list_plan_changes(
    State(app): State<Arc<App>>,
    Params(query): Params<HistoryQuery>,
) -> Result<Json<PlanHistory>, ApiError> {
    app.ask(app.store.plan_history(query.page()?)).await.map(Json)
}
