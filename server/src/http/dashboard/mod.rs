//! The dashboard: pages for people, rendered whole by the server. The script only spares them reloads.

mod artifact;
mod artifact_list;
mod assets;
mod builds;
mod causes;
mod controls;
mod count;
mod error_page;
mod frame;
mod impact;
mod libraries;
mod matrix;
mod node;
mod node_artifacts;
mod node_list;
mod node_parts;
mod overview;
mod page_query;
mod parts;
mod prebuilt;
mod problems;
mod recent_overviews;
mod sign_in;
mod value;
mod verdict;
mod visit;
mod welcome;
mod what_if;
mod why;

use std::sync::Arc;

use axum::extract::Request;
use axum::http::{HeaderValue, Method, Uri, header};
use axum::middleware::{Next, from_fn};
use axum::response::{Redirect, Response};
use axum::routing::{any, get, post};
use axum::{Extension, Router};

use self::recent_overviews::RecentOverviews;
use self::visit::Links;
use crate::http::app::App;
use crate::http::error::{ApiError, PROBLEM_JSON};

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// A page's sign-in form posts to the page itself, so the address survives it and no redirect takes a target.
pub(crate) fn routes() -> Router<Arc<App>> {
    Router::new()
        .route(
            "/",
            get(overview::show).layer(Extension(Arc::<RecentOverviews>::default())).post(sign_in::begin),
        )
        .route("/ui", get(to_overview))
        .route("/ui/", get(to_overview))
        .route("/ui/artifacts", get(artifact_list::show).post(sign_in::begin))
        .route("/ui/artifacts/{name}", get(artifact::show).post(sign_in::begin))
        .route("/ui/count", get(count::show).post(sign_in::begin))
        .route("/ui/nodes", get(node_list::show).post(sign_in::begin))
        .route("/ui/nodes/{id}", get(node::show).post(sign_in::begin))
        .route("/ui/sign-out", post(sign_in::end))
        .merge(assets::routes())
        .route("/ui/{*other}", any(async |uri: Uri| ApiError::no_such_route(&uri)))
        .route_layer(from_fn(present))
}

/// For someone who cuts a page's address short.
async fn to_overview(uri: Uri) -> Redirect {
    Redirect::to(Links::from(&uri).root())
}

/// Shows a browser any error as a page, and puts every answer under the policy.
async fn present(request: Request, next: Next) -> Response {
    let accepted = request.headers().get(header::ACCEPT).and_then(|types| types.to_str().ok());
    let is_browser = accepted.is_some_and(|types| types.contains("text/html"));
    let links = Links::from(request.uri());
    let is_sign_in = request.method() == Method::POST;
    let mut response = next.run(request).await;
    let is_error = response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == PROBLEM_JSON);
    if is_browser && is_error {
        response = error_page::of(response, &links, is_sign_in).await;
    }
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}
