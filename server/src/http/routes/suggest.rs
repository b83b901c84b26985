//! `/fleet/suggest`: which prebuilt package suits the fleet.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use gpufleet_compat::{Prebuilt, SuggestQuery, Suggestion, WhatIf};
use utoipa_axum::routes;

use crate::http::app::{App, Routes};
use crate::http::error::ApiResult;
use crate::http::extract::{INVENTORY_MIB, JsonBody, Params, Segment};
use crate::http::work::Lane;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(suggest_package, suggest_what_if))
}

/// Suggest a prebuilt package
///
/// The newest PyTorch, JAX or CUDA base image that runs on every node: how to install it, what holds it back, and what
/// a driver upgrade would allow. The status is 200 also when some node is left out, so check `complete`.
#[utoipa::path(get, path = "/fleet/suggest/{package}", tag = "fleet",
    params(("package" = Prebuilt, Path, description = "The package."), SuggestQuery),
    responses((status = OK, description = "The suggestion.", body = Suggestion)))]
async fn suggest_package(
    State(app): State<Arc<App>>,
    Segment(package): Segment<Prebuilt>,
    Params(query): Params<SuggestQuery>,
) -> ApiResult<Json<Suggestion>> {
    let mut suggestion =
        app.with_fleet(Lane::Plans, move |fleet, now| fleet.suggest(package, &query, now)).await?;
    suggestion.warnings.extend(app.warnings());
    Ok(Json(suggestion))
}

/// Suggest a prebuilt package for an imagined fleet
///
/// Takes the body of `POST /fleet/targets`, and answers as `GET /fleet/suggest/{package}` does. Nothing is stored.
#[utoipa::path(post, path = "/fleet/suggest/{package}", tag = "fleet",
    params(("package" = Prebuilt, Path, description = "The package."), SuggestQuery),
    request_body(content = WhatIf, description = "The changes to imagine."),
    responses((status = OK, description = "The suggestion.", body = Suggestion)))]
async fn suggest_what_if(
    State(app): State<Arc<App>>,
    Segment(package): Segment<Prebuilt>,
    Params(query): Params<SuggestQuery>,
    JsonBody(change): JsonBody<WhatIf, INVENTORY_MIB>,
) -> ApiResult<Json<Suggestion>> {
    let is_of_own_inventory = change.inventory.is_some();
    let imagine = move |fleet, now| change.suggest(&mut Arc::unwrap_or_clone(fleet), package, &query, now);
    let mut suggestion = app.with_fleet(Lane::WhatIfs, imagine).await??;
    if !is_of_own_inventory {
        suggestion.warnings.extend(app.warnings());
    }
    Ok(Json(suggestion))
}
