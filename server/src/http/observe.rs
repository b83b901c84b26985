//! Gives each request an id, counts it, and logs it. Headers and queries are never logged.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::Response;

use super::metrics::Metrics;

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

#[derive(Clone)]
pub(super) struct Observer {
    pub(super) metrics: Arc<Metrics>,
    pub(super) logs_requests: bool,
}

/// A proxy's own id is kept, so that its log and ours can be joined.
fn request_id(request: &Request) -> HeaderValue {
    match request.headers().get(REQUEST_ID) {
        Some(id) if is_plain(id.as_bytes()) => id.clone(),
        _ => fastrand::u64(..).into(),
    }
}

fn is_plain(id: &[u8]) -> bool {
    (1..=128).contains(&id.len())
        && id.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(byte))
}

pub(super) async fn observe(State(observer): State<Observer>, request: Request, next: Next) -> Response {
    let began = Instant::now();
    let id = request_id(&request);
    let method = request.method().clone();
    let uri = request.uri().clone();
    let route = request.extensions().get::<MatchedPath>().cloned();

    let mut response = next.run(request).await;

    let status = response.status();
    let took = began.elapsed();
    let route = route.as_ref().map_or("unknown", MatchedPath::as_str);
    observer.metrics.count(&method, route, status, took);
    // While Postgres is unreachable a whole fleet gets 503, and the log says so once.
    if observer.logs_requests || status == StatusCode::INTERNAL_SERVER_ERROR {
        tracing::info!(
            request_id = id.to_str().unwrap_or_default(),
            method = method.as_str(),
            path = uri.path(),
            status = status.as_u16(),
            ms = took.as_secs_f64() * 1000.0,
            "request"
        );
    }
    response.headers_mut().insert(REQUEST_ID, id);
    response
}
