//! `/fleet/place`: the nodes that a job may run on, in a scheduler's form.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use gpufleet_api::PlaceRequest;
use gpufleet_compat::internal::place;
use gpufleet_compat::{ArtifactName, ArtifactOptions, CheckQuery, CheckRequest, Placement, Refusal};
use utoipa_axum::routes;

use crate::http::app::{App, Routes};
use crate::http::error::{ApiError, ApiResult};
use crate::http::extract::{INVENTORY_MIB, JsonBody, Params};
use crate::http::work::Lane;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(place_job))
}

/// Find the nodes that can run a job
///
/// Send a description of a build, or the name of a stored artifact. The answer has the ids of the nodes, the value of
/// `sbatch --exclude`, or a pod's `affinity`. The status is 200 even if no node passes, and then `value` is null. It is 503
/// if Postgres has been unreachable for too long, unless you set `allow_stale`. The body may have up to 32 MiB.
#[utoipa::path(post, path = "/fleet/place", tag = "artifacts", params(CheckQuery),
    request_body(content = PlaceRequest, description = "What to place, and how."),
    responses((status = OK, description = "Where it may run.", body = Placement), (status = NOT_FOUND)))]
async fn place_job(
    State(app): State<Arc<App>>,
    Params(query): Params<CheckQuery>,
    JsonBody(body): JsonBody<PlaceRequest, INVENTORY_MIB>,
) -> ApiResult<Json<Placement>> {
    if let Some(refusal) = Refusal::of_expired(&app.warnings(), query.allow_stale) {
        return Err(refusal.into());
    }
    let (request, query) = match (body.check, &body.artifact) {
        (Some(request), None) => (request, query),
        (None, Some(name)) => of_artifact(&app, name, &query).await?,
        _ => return Err(ApiError::invalid_body("Give either `check` or `artifact`")),
    };
    let work = move |fleet: Arc<_>, now| place(&fleet, &request, &query, &body.options, now);
    let mut placement = app.with_fleet(Lane::Checks, work).await??;
    placement.warnings.extend(app.warnings());
    Ok(Json(placement))
}

async fn of_artifact(
    app: &App,
    name: &ArtifactName,
    asked: &CheckQuery,
) -> ApiResult<(CheckRequest, CheckQuery)> {
    let mut options = ArtifactOptions::from(asked);
    let selector = options.selector.take().unwrap_or_default();
    if options != ArtifactOptions::default() {
        return Err(ApiError::invalid_query(
            "An artifact has its own parameters; only selector may narrow them",
        ));
    }
    let (_, stored, is_as_stored) = app.artifact(name).await?;
    // Without Postgres the warnings say that the answer is old. Otherwise nothing would.
    if !is_as_stored && app.snapshot.stale_for().is_none() {
        return Err(ApiError::verdicts_not_current());
    }
    let mut query = stored.query().clone();
    query.selector = Some(query.selector.unwrap_or_default().and(&selector));
    Ok((stored.request(), query))
}
