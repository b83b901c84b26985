//! `/healthz` and `/readyz`.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use gpufleet_api::Health;
use utoipa_axum::routes;

use crate::http::app::{App, Routes};
use crate::http::error::ApiResult;
use crate::http::extract::{NoParams, Params};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(check_health)).routes(routes!(check_readiness))
}

pub(crate) fn healthy() -> Health {
    let mut health = Health::default();
    health.status = "ok".into();
    health.version = env!("CARGO_PKG_VERSION").into();
    health
}

/// Check that the process is alive
///
/// Passes even if the database is down. Use it as a liveness probe.
#[utoipa::path(get, path = "/healthz", tag = "health", responses((status = OK, description = "Alive.", body = Health)))]
async fn check_health(_: NoParams) -> Json<Health> {
    Json(healthy())
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct ReadinessQuery {
    /// Pass even while Postgres is unreachable. A load balancer then keeps sending requests, and the server answers from memory.
    #[param(example = true)]
    allow_stale: Option<bool>,
}

/// Check that the server can take reports
///
/// Passes when the fleet is loaded and Postgres answers. Use it as a readiness probe.
#[utoipa::path(get, path = "/readyz", tag = "health", params(ReadinessQuery), responses(
    (status = OK, description = "Ready.", body = Health),
    (status = SERVICE_UNAVAILABLE),
))]
async fn check_readiness(
    State(app): State<Arc<App>>,
    Params(query): Params<ReadinessQuery>,
) -> ApiResult<Json<Health>> {
    app.snapshot.ensure_loaded()?;
    if query.allow_stale != Some(true) {
        app.database.query(|store| store.ping()).await?;
    }
    Ok(Json(healthy()))
}
