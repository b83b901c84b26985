//! `/fleet/check`: judges descriptions of built files. The server never sees, or parses, a file itself.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use gpufleet_compat::{Check, CheckQuery, CheckRequest, Refusal};
use utoipa_axum::routes;

use crate::http::app::{App, Routes};
use crate::http::error::ApiResult;
use crate::http::extract::{JsonBody, Params};
use crate::http::work::Lane;

pub(super) const MAX_BODY_MIB: usize = 16;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(check_build))
}

/// Check that a build will load
///
/// Gives a verdict for each binary on each group of like nodes, with the cause and the fix of each failure.
///
/// The body is what `gpufleet inspect --json` prints. For a build that is not made yet, send `targets` and `toolkit`
/// instead. You can add `policy` and `what_if`. The body may have up to 16 MiB.
///
/// The status is 200 even if the check fails, so look at `ok`. It is 503 if Postgres has been unreachable for too long,
/// unless you set `allow_stale`.
#[utoipa::path(post, path = "/fleet/check", tag = "fleet", params(CheckQuery),
    request_body(content = CheckRequest, description = "What to check."),
    responses((status = OK, description = "The verdicts.", body = Check)))]
async fn check_build(
    State(app): State<Arc<App>>,
    Params(query): Params<CheckQuery>,
    JsonBody(request): JsonBody<CheckRequest, MAX_BODY_MIB>,
) -> ApiResult<Json<Check>> {
    // An inventory that is sent whole owes nothing to the snapshot.
    let is_of_own_inventory = request.what_if.as_ref().is_some_and(|change| change.inventory.is_some());
    let lane = if request.what_if.is_some() { Lane::WhatIfs } else { Lane::Checks };
    let warnings = || if is_of_own_inventory { Vec::new() } else { app.warnings() };
    if let Some(refusal) = Refusal::of_expired(&warnings(), query.allow_stale) {
        return Err(refusal.into());
    }
    let mut check = app.with_fleet(lane, move |fleet, now| fleet.check(&request, &query, now)).await??;
    check.warnings.extend(warnings());
    Ok(Json(check))
}
