//! `/fleet/impact`: the artifacts on an imagined fleet.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use gpufleet_compat::{Impact, WhatIf};
use utoipa_axum::routes;

use crate::http::app::{App, Routes};
use crate::http::error::ApiResult;
use crate::http::extract::{INVENTORY_MIB, JsonBody, NoParams};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(show_impact))
}

/// Say what a change of the fleet would break
///
/// Takes the body of `POST /fleet/targets`, and lists the artifacts that would newly fail or newly pass, with nodes and
/// causes. Nothing is stored. The status is 200 even if some would fail, so look at `ok`. It is 503 while some
/// artifact's verdict is not current.
#[utoipa::path(post, path = "/fleet/impact", tag = "artifacts",
    request_body(content = WhatIf, description = "The changes to imagine."),
    responses((status = OK, description = "What would change.", body = Impact)))]
async fn show_impact(
    State(app): State<Arc<App>>,
    _: NoParams,
    JsonBody(change): JsonBody<WhatIf, INVENTORY_MIB>,
) -> ApiResult<Json<Impact>> {
    let (_, impact) = app.imagine(&app.verdicts.judged().await, change).await?;
    Ok(Json(impact))
}
