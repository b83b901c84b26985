//! Puts the routes together, each behind the middleware that it needs.

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::http::{Method, StatusCode, Uri, header};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::Response;
use axum::routing::get;
use gpufleet_compat::internal::Code;
use utoipa_swagger_ui::{Config, SwaggerUi};

use super::app::App;
use super::cache::{self, ResponseCache};
use super::error::{ApiError, ApiResult};
use super::extract::NoParams;
use super::observe::{self, Observer};
use super::{access, dashboard, openapi, routes};

pub(crate) fn router(app: App, logs_requests: bool) -> Router {
    let cache = Arc::new(ResponseCache::new(Arc::clone(&app.snapshot)));
    let observer = Observer { metrics: Arc::clone(&app.metrics), logs_requests };
    // A layer covers the routes above it.
    Router::from(routes::of_fleet())
        .route_layer(from_fn_with_state(cache, cache::answer))
        .merge(routes::guarded())
        .route_layer(from_fn_with_state(Arc::clone(&app.authenticator), access::guard))
        .merge(routes::open())
        .merge(dashboard::routes())
        .merge(documentation())
        .fallback(async |uri: Uri| ApiError::no_such_route(&uri))
        .method_not_allowed_fallback(refuse_method)
        .layer(from_fn_with_state(observer, observe::observe))
        .with_state(Arc::new(app))
}

fn documentation() -> Router<Arc<App>> {
    let document = Bytes::from(openapi::document());
    let show_document = async |_: NoParams| ([(header::CONTENT_TYPE, "application/json")], document);
    // The validator is an outside service, which the page would otherwise call.
    let config = Config::from("../openapi.json").validator_url("none");
    let swagger_ui =
        Router::from(SwaggerUi::new("/docs").config(config)).layer(map_response(name_missing_file));
    swagger_ui.route("/openapi.json", get(show_document))
}

/// Swagger UI's own 404 has no body.
async fn name_missing_file(uri: Uri, response: Response) -> ApiResult<Response> {
    if response.status() == StatusCode::NOT_FOUND { Err(ApiError::no_such_route(&uri)) } else { Ok(response) }
}

async fn refuse_method(method: Method, uri: Uri) -> ApiError {
    let detail = format!("{} does not take {method}; see /docs.", uri.path());
    ApiError::new(StatusCode::METHOD_NOT_ALLOWED, Code::MethodNotAllowed, detail)
}
