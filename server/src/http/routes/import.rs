//! `/nodes/import`: nodes that have no agent.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use gpufleet_api::{Imported, Prune, Pruned};
use gpufleet_compat::internal::Code;
use gpufleet_compat::{BuildOutline, Inventory, NodeId, Outline, Text};
use itertools::Itertools;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use crate::http::app::{App, Routes};
use crate::http::error::{ApiError, ApiResult};
use crate::http::extract::{INVENTORY_MIB, NoParams, Params};
use crate::http::idempotency::KeyedBody;
use crate::store::Pruning;

const IDS_SHOWN: usize = 10;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(import_nodes)).routes(routes!(prune_nodes))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct ImportQuery {
    /// Names what the nodes were read from, for a later prune. A node belongs to the source of its last import.
    #[param(example = "kubernetes")]
    source: Option<Text>,
}

/// Import nodes
///
/// Stores nodes that have no agent. It stores all of them or none. If a node's agent was heard in the last 15 minutes,
/// only the node's labels are imported. Importing the same nodes again changes nothing. The body may have up to 32 MiB.
#[utoipa::path(post, path = "/nodes/import", tag = "nodes", params(ImportQuery),
    request_body(content = Inventory, description = "The nodes."),
    responses((status = OK, description = "The batch is committed.", body = Imported)))]
async fn import_nodes(
    State(app): State<Arc<App>>,
    Params(query): Params<ImportQuery>,
    KeyedBody(request, inventory): KeyedBody<Inventory, INVENTORY_MIB>,
) -> ApiResult<Json<Imported>> {
    let imported =
        app.database.change(|store| store.import(inventory.nodes, query.source.as_ref(), request)).await?;
    Ok(Json(imported))
}

/// Prune imported nodes
///
/// Retires the nodes that were imported from `sources` and are not in `keep`. It retires all of them or none. It never
/// retires a node that an agent has reported. The body may have up to 32 MiB.
///
/// A pool that is scaled to zero will come back. So two requests need `force`: one with an empty `keep`, and one that
/// changes the `digest` of the default plan.
#[utoipa::path(post, path = "/nodes/import/prune", tag = "nodes",
    request_body(content = Prune, description = "The sources, and the nodes that they still list."),
    responses(
        (status = OK, description = "The nodes are retired.", body = Pruned),
        (status = CONFLICT, description = "It needs `force`. Nothing was retired."),
    ))]
async fn prune_nodes(
    State(app): State<Arc<App>>,
    _: NoParams,
    KeyedBody(request, prune): KeyedBody<Prune, INVENTORY_MIB>,
) -> ApiResult<Json<Pruned>> {
    if prune.keep.is_empty() && !prune.force {
        return Err(nothing_listed());
    }
    match app.database.change(|store| store.prune(&prune, request)).await? {
        Pruning::Done(retired) => {
            let mut pruned = Pruned::default();
            pruned.retired = retired;
            Ok(Json(pruned))
        }
        Pruning::ChangesPlan { unlisted, before, after } => Err(changes_plan(&unlisted, &before, &after)),
    }
}

pub(crate) fn nothing_listed() -> ApiError {
    let detail = "keep is empty. This often means that listing the nodes failed. To retire every node of the sources, use force.";
    ApiError::new(StatusCode::CONFLICT, Code::NothingListed, detail)
}

fn changes_plan(unlisted: &[NodeId], before: &Outline, after: &Outline) -> ApiError {
    let mut ids = unlisted.iter().take(IDS_SHOWN).join(", ");
    if unlisted.len() > IDS_SHOWN {
        ids += &format!(" and {} more", unlisted.len() - IDS_SHOWN);
    }
    let detail = format!(
        "Retiring {ids} would change the plan from [{}] to [{}]. If that is meant, use force.",
        describe_plan(before),
        describe_plan(after),
    );
    ApiError::new(StatusCode::CONFLICT, Code::PruneChangesPlan, detail)
}

fn describe_plan(plan: &Outline) -> String {
    let portable = plan.portable_ptx.map(|ptx| format!("portable PTX {ptx}"));
    let incomplete = (!plan.complete).then(|| "not complete".to_owned());
    plan.builds.iter().map(describe_build).chain(portable).chain(incomplete).join("; ")
}

fn describe_build(build: &BuildOutline) -> String {
    let toolkit = build.toolkit.map(|toolkit| format!(" with CUDA {toolkit}")).unwrap_or_default();
    let ptx = build.ptx.iter().map(|ptx| ptx.target.to_string());
    let images = build.targets.iter().map(ToString::to_string).chain(ptx).join(" ");
    format!("{}{toolkit}: {images}", build.name)
}
