//! `/metrics`.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use gpufleet_compat::{Fleet, PlanQuery};
use utoipa_axum::routes;

use crate::http::app::{App, Routes};
use crate::http::error::ApiResult;
use crate::http::extract::NoParams;
use crate::http::work::Lane;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(show_metrics))
}

/// Show metrics
///
/// For Prometheus: requests; nodes by capability, driver and state; whether the default plan is complete; and on how many
/// nodes each artifact fails.
#[utoipa::path(get, path = "/metrics", tag = "health", responses((status = OK, description = "The metrics.",
    body = String, content_type = "application/openmetrics-text", example = "gpufleet_plan_complete 1\n# EOF\n")))]
async fn show_metrics(State(app): State<Arc<App>>, _: NoParams) -> ApiResult<impl IntoResponse> {
    let measure = |fleet: Arc<Fleet>, now| {
        let summary = fleet.summary(None, now);
        let plan = fleet.plan(&PlanQuery::default(), now);
        (summary, plan)
    };
    let (summary, plan) = app.with_fleet(Lane::Plans, measure).await?;
    let text = app.metrics.render(&summary, &plan, &app.snapshot, &app.verdicts, &app.lanes);
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}
