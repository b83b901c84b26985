//! `/nodes`: the inventory.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use gpufleet_api::{Heartbeat, LabelPatch, NodePage, Receipt, Sequence};
use gpufleet_compat::{Node, NodeFilter, NodeId, Report};
use utoipa_axum::routes;

use super::Routes;
use crate::access::OwnNode;
use crate::app::App;
use crate::error::ApiError;
use crate::extract::{JsonBody, NoParams, Params, Segment, page_size};
use crate::snapshot::Beat;
use crate::store::{Incoming, Relabelled};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_nodes))
        .routes(routes!(show_node, report_node, label_node, retire_node))
        .routes(routes!(send_heartbeat))
}

/// List nodes
///
/// One page of the nodes that are not retired, by id.
#[utoipa::path(get, path = "/nodes", tag = "nodes", params(NodeFilter),
    responses((status = OK, description = "A page.", body = NodePage)))]
async fn list_nodes(
    State(app): State<Arc<App>>,
    Params(filter): Params<NodeFilter>,
) -> Result<Json<NodePage>, ApiError> {
    let limit = usize::from(page_size(filter.limit)?);
    app.show_heartbeats_for(filter.silent_for).await;
    let mut ids: Vec<_> = app
        .with_fleet(move |fleet, now| fleet.select(&filter, now).take(limit + 1).cloned().collect())
        .await?;
    let mut page = NodePage::default();
    if ids.len() > limit {
        ids.truncate(limit);
        page.next = ids.last().cloned();
    }
    page.items = read(&app, &ids).await?;
    Ok(Json(page))
}

/// Show a node
///
/// All that is known of it: its latest report, what earlier ones add to that, and its labels from every source.
#[utoipa::path(get, path = "/nodes/{id}", tag = "nodes", params(("id" = NodeId, Path, description = "The node.")),
    responses((status = OK, description = "The node.", body = Node), (status = NOT_FOUND)))]
async fn show_node(
    State(app): State<Arc<App>>,
    Segment(id): Segment<NodeId>,
    _: NoParams,
) -> Result<Json<Node>, ApiError> {
    find(&app, &id).await
}

/// With the heartbeats that Postgres does not have yet.
pub(crate) async fn read(app: &App, ids: &[NodeId]) -> Result<Vec<Node>, ApiError> {
    let mut nodes = app.ask(app.store.nodes(ids)).await?;
    for node in nodes.iter_mut().filter(|node| node.last_seen.is_some()) {
        node.last_seen = node.last_seen.max(app.snapshot.presences.unsaved_for(&node.id));
    }
    Ok(nodes)
}

async fn find(app: &App, id: &NodeId) -> Result<Json<Node>, ApiError> {
    read(app, std::slice::from_ref(id)).await?.pop().map(Json).ok_or_else(|| ApiError::no_such_node(id))
}

/// Report a node
///
/// A clean report replaces the last. One with a problem that may hide GPUs removes no known GPU or driver.
/// Imported and operator's labels stay, and a retired node comes back. The body may have up to 1 MiB.
#[utoipa::path(put, path = "/nodes/{id}", tag = "nodes",
    params(
        ("id" = NodeId, Path, description = "The node."),
        ("Gpufleet-Sequence" = Option<String>, Header, nullable = false, pattern = "^[A-Za-z0-9-]{1,64}/[0-9]{1,19}$", example = "boot-7f3a/81250",
            description = "`SERIES/NUMBER`. The report is refused if one of the same series and a higher number was \
                stored in the last ten minutes, so that a late retry overwrites nothing."),
    ),
    request_body(content = Report, description = "What the node has."),
    responses(
        (status = OK, description = "The report is committed.", body = Receipt),
        (status = CONFLICT, description = "A later report is stored, or too many hosts claim the id."),
    ))]
async fn report_node(
    State(app): State<Arc<App>>,
    OwnNode { id, key }: OwnNode,
    _: NoParams,
    headers: HeaderMap,
    JsonBody(report): JsonBody<Report>,
) -> Result<Json<Receipt>, ApiError> {
    let refuse = |cause| {
        ApiError::new(StatusCode::BAD_REQUEST, "invalid_header", format!("Gpufleet-Sequence: {cause}"))
    };
    let sequence = headers.get(Sequence::HEADER).map(|value| value.to_str().unwrap_or_default().parse());
    let sequence = sequence.transpose().map_err(refuse)?;
    let mut receipt = Receipt::default();
    receipt.digest = report.digest();
    app.reports
        .write(&id, Incoming { id: id.clone(), key, report, digest: receipt.digest.clone(), sequence })
        .await?;
    Ok(Json(receipt))
}

/// Send a heartbeat
///
/// Says that the node is alive, and that its report has not changed.
#[utoipa::path(post, path = "/nodes/{id}/heartbeat", tag = "nodes", params(("id" = NodeId, Path, description = "The node.")),
    request_body(content = Heartbeat, description = "The report that still holds."),
    responses(
        (status = NO_CONTENT, description = "Noted."),
        (status = CONFLICT, description = "The server does not hold that report; send it again."),
    ))]
async fn send_heartbeat(
    State(app): State<Arc<App>>,
    OwnNode { id, key }: OwnNode,
    _: NoParams,
    JsonBody(heartbeat): JsonBody<Heartbeat>,
) -> Result<StatusCode, ApiError> {
    if heartbeat.digest.contains('\0') {
        return Err(ApiError::invalid_body("digest: remove the NUL character"));
    }
    app.snapshot.ensure_following()?;
    match app.snapshot.presences.beat(id.clone(), key, &heartbeat.digest) {
        Beat::Noted => {}
        Beat::Revived => app.snapshot.catch_up().await,
        Beat::ReportWanted => return Err(report_wanted(&id)),
    }
    Ok(StatusCode::NO_CONTENT)
}

pub(crate) fn report_wanted(id: &NodeId) -> ApiError {
    let detail = format!("The server does not hold that report of {id}; send it with PUT /nodes/{id}.");
    ApiError::new(StatusCode::CONFLICT, "report_wanted", detail)
}

/// Label a node
///
/// Sets or removes the operator's labels, which win over imported and reported ones and outlive reports. Removing
/// also removes an imported label. `gpufleet/ignore` sets the node aside, with a warning in every plan.
#[utoipa::path(patch, path = "/nodes/{id}", tag = "nodes", params(("id" = NodeId, Path, description = "The node.")),
    request_body(content = LabelPatch, description = "The labels to change."),
    responses(
        (status = OK, description = "The node, with its new labels.", body = Node),
        (status = NOT_FOUND),
        (status = CONFLICT, description = "A label to remove is the agent's."),
    ))]
async fn label_node(
    State(app): State<Arc<App>>,
    Segment(id): Segment<NodeId>,
    _: NoParams,
    JsonBody(patch): JsonBody<LabelPatch>,
) -> Result<Json<Node>, ApiError> {
    match app.change(app.store.relabel(&id, patch)).await? {
        Relabelled::Done => find(&app, &id).await,
        Relabelled::NoSuchNode => Err(ApiError::no_such_node(&id)),
        Relabelled::ReportedByAgent(key) => Err(label_is_reported(key.as_str())),
    }
}

pub(crate) fn label_is_reported(key: &str) -> ApiError {
    let detail =
        format!("The node's agent reports the label {key}; change its --label, or set another value here.");
    ApiError::new(StatusCode::CONFLICT, "label_is_reported", detail)
}

/// Retire a node
///
/// Takes it out of the inventory and every plan, and revokes its key; its history stays. It comes back if its agent
/// enrols and reports again. Retiring twice is no error.
#[utoipa::path(delete, path = "/nodes/{id}", tag = "nodes", params(("id" = NodeId, Path, description = "The node.")),
    responses((status = NO_CONTENT, description = "Retired."), (status = NOT_FOUND)))]
async fn retire_node(
    State(app): State<Arc<App>>,
    Segment(id): Segment<NodeId>,
    _: NoParams,
) -> Result<StatusCode, ApiError> {
    app.change(app.store.retire(&id))
        .await?
        .then_some(StatusCode::NO_CONTENT)
        .ok_or_else(|| ApiError::no_such_node(&id))
}
