//! The dashboard: pages for people, rendered whole by the server. The script only spares them reloads.

mod assets;
mod builds;
mod controls;
mod frame;
mod libraries;
mod matrix;
mod node;
mod node_list;
mod node_parts;
mod overview;
mod parts;
mod problems;
mod sign_in;
mod state;
mod visit;
mod welcome;
mod why;

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::{HeaderValue, Method, StatusCode, Uri, header};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{any, get, post};
use gpufleet_api::ProblemDocument;
use maud::html;

use self::visit::Links;
use crate::http::app::App;
use crate::http::error::{ApiError, PROBLEM_JSON};

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// A page's sign-in form posts to the page itself, so the address survives it and no redirect takes a target.
pub(crate) fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/", get(overview::show).post(sign_in::begin))
        .route("/ui", get(to_overview))
        .route("/ui/", get(to_overview))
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
    let (links, is_sign_in) = (Links::from(request.uri()), request.method() == Method::POST);
    let mut response = next.run(request).await;
    if is_browser && response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == PROBLEM_JSON) {
        response = as_page(response, &links, is_sign_in).await;
    }
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}

async fn as_page(response: Response, links: &Links, is_sign_in: bool) -> Response {
    let (mut parts, body) = response.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
    let problem: ProblemDocument = serde_json::from_slice(&body).unwrap_or_default();
    let page = match problem.code.as_str() {
        "unauthorized" => sign_in::form(links, is_sign_in.then_some("That token is unknown or revoked.")),
        "forbidden" => sign_in::form(links, Some(&problem.detail)),
        _ => {
            let content = html! {
                section.card.alone {
                    h1 { (problem.title) }
                    p { (parts::sentence(&problem.detail)) " " code.tag { (problem.code) } }
                    p {
                        @if parts.status == StatusCode::SERVICE_UNAVAILABLE { a.button href="" { "Try again" } " " }
                        a.button href=(links.root()) { "Plan" } " " a.button href=(links.to("ui/nodes")) { "Nodes" }
                    }
                }
            };
            frame::bare(links, &problem.title, &content)
        }
    };
    parts.headers.remove(header::CONTENT_TYPE);
    (parts, page).into_response()
}
