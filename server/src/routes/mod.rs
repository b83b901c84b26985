//! The routes: a file for each resource.

mod check;
pub(crate) mod compat;
mod fleet;
pub(crate) mod health;
pub(crate) mod history;
pub(crate) mod import;
mod metrics;
pub(crate) mod nodes;
pub(crate) mod tokens;

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::http::{Method, StatusCode, Uri, header};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::Response;
use axum::routing::get;
use utoipa_axum::router::OpenApiRouter;
use utoipa_swagger_ui::{Config, SwaggerUi};

use crate::app::App;
use crate::error::ApiError;
use crate::extract::NoParams;
use crate::{access, cache, dashboard, observe, openapi};

type Routes = OpenApiRouter<Arc<App>>;

/// The routes that need access, and whose answers hold until the fleet changes.
pub(crate) fn of_fleet() -> Routes {
    fleet::routes().merge(check::routes()).merge(history::fleet_routes())
}

/// The other routes that need access.
pub(crate) fn guarded() -> Routes {
    let all = [
        nodes::routes(),
        import::routes(),
        history::routes(),
        tokens::routes(),
        compat::routes(),
        metrics::routes(),
    ];
    all.into_iter().fold(Routes::new(), Routes::merge)
}

/// The routes that tell nothing about the fleet.
pub(crate) fn open() -> Routes {
    health::routes()
}

pub(crate) fn router(app: Arc<App>) -> Router {
    let document = Bytes::from(openapi::document());
    // The validator is an outside service, which the page would otherwise call.
    let swagger = Config::from("../openapi.json").validator_url("none");
    Router::from(of_fleet())
        .route_layer(from_fn_with_state(Arc::clone(&app), cache::answer))
        .merge(guarded())
        .route_layer(from_fn_with_state(Arc::clone(&app), access::guard))
        .merge(open())
        .merge(dashboard::routes())
        .route(
            "/openapi.json",
            get(async |_: NoParams| ([(header::CONTENT_TYPE, "application/json")], document)),
        )
        .merge(Router::from(SwaggerUi::new("/docs").config(swagger)).layer(map_response(name_missing_file)))
        .fallback(async |uri: Uri| no_route(&uri))
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            let detail = format!("{} does not take {method}; see /docs.", uri.path());
            ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", detail)
        })
        .layer(from_fn_with_state(Arc::clone(&app), observe::observe))
        .with_state(app)
}

pub(crate) fn no_route(uri: &Uri) -> ApiError {
    ApiError::new(StatusCode::NOT_FOUND, "route_not_found", format!("There is no {}; see /docs.", uri.path()))
}

/// Swagger UI's own 404 has no body.
async fn name_missing_file(uri: Uri, response: Response) -> Result<Response, ApiError> {
    if response.status() == StatusCode::NOT_FOUND { Err(no_route(&uri)) } else { Ok(response) }
}
