//! Puts the routes together, each behind the middleware that it needs.

use std::sync::Arc;

use axum::Router;
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::from_fn_with_state;
use gpufleet_compat::internal::Code;

use super::app::App;
use super::cache::{self, ResponseCache};
use super::error::ApiError;
use super::observe::{self, Observer};
use super::{access, dashboard, routes, swagger};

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
        .merge(swagger::routes())
        .fallback(async |uri: Uri| ApiError::no_such_route(&uri))
        .method_not_allowed_fallback(refuse_method)
        .layer(from_fn_with_state(observer, observe::observe))
        .with_state(Arc::new(app))
}

async fn refuse_method(method: Method, uri: Uri) -> ApiError {
    let detail = format!("{} does not take {method}; see /docs.", uri.path());
    ApiError::new(StatusCode::METHOD_NOT_ALLOWED, Code::MethodNotAllowed, detail)
}
