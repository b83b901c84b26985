//! `/nodes`: the inventory.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use gpufleet_api::{Heartbeat, LabelPatch, NodePage, Receipt, Sequence};
use gpufleet_compat::internal::Code;
use gpufleet_compat::{Fleet, Node, NodeFilter, NodeId, Report};
use utoipa_axum::routes;

use crate::http::access::OwnNode;
use crate::http::app::{App, Routes};
use crate::http::error::{ApiError, ApiResult};
use crate::http::extract::{JsonBody, NoParams, Params, Segment};
use crate::http::idempotency::{Keyed, KeyedBody};
use crate::http::paging::page_size;
use crate::http::work::Lane;
use crate::snapshot::HeartbeatEffect;
use crate::store::{IncomingReport, NodePart, Relabelled};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_nodes))
        .routes(routes!(show_node, report_node, label_node, retire_node))
        .routes(routes!(send_heartbeat))
}

/// List nodes
///
/// One page of the nodes that are not retired, sorted by id. A page ends early when it reaches 4 MiB. So use `next`, and
/// not the number of items, to tell whether there are more.
#[utoipa::path(get, path = "/nodes", tag = "nodes", params(NodeFilter),
    responses((status = OK, description = "A page.", body = NodePage)))]
async fn list_nodes(
    State(app): State<Arc<App>>,
    Params(filter): Params<NodeFilter>,
) -> ApiResult<Json<NodePage>> {
    let limit = usize::from(page_size(filter.limit)?);
    app.snapshot.show_heartbeats_for(filter.silent_for).await;
    // One more than is shown, to tell whether there is a next page.
    let select = move |fleet: Arc<Fleet>, now| fleet.select(&filter, now).take(limit + 1).cloned().collect();
    let mut ids: Vec<NodeId> = app.with_fleet(Lane::Plans, select).await?;
    let mut page = NodePage::default();
    if ids.len() > limit {
        ids.truncate(limit);
        page.next = ids.last().cloned();
    }
    let read = app.nodes(&ids, NodePart::Whole).await?;
    page.items = read.nodes;
    page.next = read.cut_after.or(page.next);
    Ok(Json(page))
}

/// Show a node
///
/// Its latest report, with what only earlier reports showed, and its labels from every source.
#[utoipa::path(get, path = "/nodes/{id}", tag = "nodes", params(("id" = NodeId, Path, description = "The node.")),
    responses((status = OK, description = "The node.", body = Node), (status = NOT_FOUND)))]
async fn show_node(
    State(app): State<Arc<App>>,
    Segment(id): Segment<NodeId>,
    _: NoParams,
) -> ApiResult<Json<Node>> {
    find(&app, &id).await
}

async fn find(app: &App, id: &NodeId) -> ApiResult<Json<Node>> {
    let node = app.node(id).await?;
    node.map(Json).ok_or_else(|| ApiError::no_such_node(id))
}

/// Report a node
///
/// The report replaces the last one. But if it has a problem that may hide GPUs, it removes no known GPU or driver.
/// Imported labels and the operator's labels stay. A retired node comes back. The body may have up to 1 MiB.
///
/// The example has no GPU, so that trying it changes no plan. The answer of `GET /nodes/{id}` shows a full report.
#[utoipa::path(put, path = "/nodes/{id}", tag = "nodes",
    params(
        ("id" = NodeId, Path, description = "The node."),
        ("Gpufleet-Sequence" = Option<String>, Header, nullable = false, pattern = "^[A-Za-z0-9-]{1,64}/[0-9]{1,19}$", example = "boot-7f3a/81250",
            description = "`SERIES/NUMBER`. The report is refused if a report with the same series and a higher number was \
                stored in the last ten minutes. So a late retry overwrites nothing."),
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
) -> ApiResult<Json<Receipt>> {
    let sequence = sequence(&headers)?;
    let mut receipt = Receipt::default();
    receipt.digest = report.digest();
    let incoming = IncomingReport { id, key, report, digest: receipt.digest.clone(), sequence };
    app.queues.reports.write(incoming).await?;
    Ok(Json(receipt))
}

fn sequence(headers: &HeaderMap) -> ApiResult<Option<Sequence>> {
    let Some(value) = headers.get(Sequence::HEADER) else { return Ok(None) };
    match value.to_str().unwrap_or_default().parse() {
        Ok(sequence) => Ok(Some(sequence)),
        Err(cause) => {
            let detail = format!("Gpufleet-Sequence: {cause}");
            Err(ApiError::new(StatusCode::BAD_REQUEST, Code::InvalidHeader, detail))
        }
    }
}

/// Send a heartbeat
///
/// Says that the node is alive, and that its report has not changed.
#[utoipa::path(post, path = "/nodes/{id}/heartbeat", tag = "nodes", params(("id" = NodeId, Path, description = "The node.")),
    request_body(content = Heartbeat, description = "The digest of the node's last report."),
    responses(
        (status = NO_CONTENT, description = "Noted."),
        (status = CONFLICT, description = "The server does not hold that report; send it again."),
    ))]
async fn send_heartbeat(
    State(app): State<Arc<App>>,
    OwnNode { id, key }: OwnNode,
    _: NoParams,
    JsonBody(heartbeat): JsonBody<Heartbeat>,
) -> ApiResult<StatusCode> {
    if heartbeat.digest.contains('\0') {
        return Err(ApiError::invalid_body("digest: remove the NUL character"));
    }
    app.snapshot.ensure_reachable()?;
    let note = || app.snapshot.heartbeats.note(&id, key, &heartbeat.digest);
    let mut effect = note();
    if matches!(effect, HeartbeatEffect::ReportWanted) {
        app.snapshot.show_writes().await;
        effect = note();
    }
    match effect {
        HeartbeatEffect::Noted => {}
        HeartbeatEffect::Revived => app.snapshot.catch_up().await,
        HeartbeatEffect::ReportWanted => return Err(report_wanted(&id)),
    }
    Ok(StatusCode::NO_CONTENT)
}

pub(crate) fn report_wanted(id: &NodeId) -> ApiError {
    let detail = format!("The server does not hold that report of {id}; send it with PUT /nodes/{id}.");
    ApiError::new(StatusCode::CONFLICT, Code::ReportWanted, detail)
}

/// Label a node
///
/// Sets or removes the operator's labels. They override imported and reported labels, and later reports keep them. A
/// null value removes the operator's label and the imported one. The label `gpufleet/ignore` leaves the node out of every
/// plan, with a warning.
#[utoipa::path(patch, path = "/nodes/{id}", tag = "nodes", params(("id" = NodeId, Path, description = "The node.")),
    request_body(content = LabelPatch, description = "The labels to change."),
    responses(
        (status = OK, description = "The node, with its new labels.", body = Node),
        (status = NOT_FOUND),
        (status = CONFLICT, description = "The agent reports a label that you tried to remove."),
    ))]
async fn label_node(
    State(app): State<Arc<App>>,
    Segment(id): Segment<NodeId>,
    _: NoParams,
    KeyedBody(request, patch): KeyedBody<LabelPatch>,
) -> ApiResult<Json<Node>> {
    match app.database.change(|store| store.relabel(&id, patch, request)).await? {
        Relabelled::Done => find(&app, &id).await,
        Relabelled::NoSuchNode => Err(ApiError::no_such_node(&id)),
        Relabelled::ReportedByAgent(key) => Err(label_is_reported(key.as_str())),
    }
}

pub(crate) fn label_is_reported(key: &str) -> ApiError {
    let detail =
        format!("The node's agent reports the label {key}; change its --label, or set another value here.");
    ApiError::new(StatusCode::CONFLICT, Code::LabelIsReported, detail)
}

/// Retire a node
///
/// Removes it from the inventory and every plan, and revokes its key. Its history stays. It comes back if its agent
/// enrols and reports again. Retiring twice is no error.
#[utoipa::path(delete, path = "/nodes/{id}", tag = "nodes", params(("id" = NodeId, Path, description = "The node.")),
    responses((status = NO_CONTENT, description = "Retired."), (status = NOT_FOUND)))]
async fn retire_node(
    State(app): State<Arc<App>>,
    Segment(id): Segment<NodeId>,
    _: NoParams,
    Keyed(request): Keyed,
) -> ApiResult<StatusCode> {
    let exists = app.database.change(|store| store.retire(&id, request)).await?;
    if exists { Ok(StatusCode::NO_CONTENT) } else { Err(ApiError::no_such_node(&id)) }
}
