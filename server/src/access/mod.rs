//! Who may call: holders of a token or a node's key or, where there are no tokens, this machine's own programs.

mod caller;
pub(crate) mod secret;
mod session;

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use anyhow::ensure;
use axum::extract::{FromRequestParts, MatchedPath, Request, State};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use gpufleet_api::Role;
use gpufleet_compat::NodeId;
use subtle::ConstantTimeEq;

pub(crate) use self::caller::{Caller, CredentialId, Need};
pub(crate) use self::session::Sessions;
use crate::app::App;
use crate::error::ApiError;
use crate::extract::Segment;

/// The hash of `GPUFLEET_ADMIN_TOKEN`, if it is set.
pub(crate) fn admin_hash(token: Option<&str>, listen: SocketAddr) -> anyhow::Result<Option<secret::Hash>> {
    let Some(token) = token.map(str::trim) else {
        let mend = "set GPUFLEET_ADMIN_TOKEN, for example to the output of `openssl rand -hex 32`";
        ensure!(
            listen.ip().is_loopback(),
            "without a token, anyone who reaches {listen} could change the fleet; {mend}"
        );
        return Ok(None);
    };
    let is_printable = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
    ensure!(is_printable, "GPUFLEET_ADMIN_TOKEN must be one or more ASCII characters, without spaces");
    Ok(Some(secret::hash(token)))
}

pub(crate) async fn guard(
    State(app): State<Arc<App>>,
    route: MatchedPath,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let caller = identify(&app, request.headers(), bearer(request.headers())).await?;
    let need = Need::of(request.method(), route.as_str());
    caller.meets(&need)?;
    if need == Need::OwnKey {
        request.extensions_mut().insert(caller);
    }
    Ok(next.run(request).await)
}

/// For the dashboard, which also takes the token that was `typed` into its form, or else the one in its cookie.
pub(crate) async fn admit_visitor(
    app: &App,
    headers: &HeaderMap,
    typed: Option<&str>,
) -> Result<(), ApiError> {
    let kept = app.sessions.token(headers);
    identify(app, headers, typed.or(kept.as_deref()).or(bearer(headers))).await?.meets(&Need::Read)
}

async fn identify(app: &App, headers: &HeaderMap, token: Option<&str>) -> Result<Caller, ApiError> {
    // Until then it is not even known whether the database holds tokens.
    app.snapshot.ensure_loaded()?;
    if !app.requires_tokens() {
        return is_local(headers).then_some(Caller::Token(Role::Admin)).ok_or_else(foreign);
    }
    let token = token.ok_or_else(unauthorized)?;
    let hash = secret::hash(token);
    if app.admin_hash.is_some_and(|admin| admin.ct_eq(&hash).into()) {
        return Ok(Caller::Token(Role::Admin));
    }
    let mut caller = app.snapshot.credentials.caller(&hash);
    if caller.is_none() && secret::may_be_ours(token) {
        // Another replica may have made it a moment ago. Without Postgres nobody can tell, and a 401 would make an
        // agent give up a good key.
        app.snapshot.catch_up().await;
        app.snapshot.ensure_following()?;
        caller = app.snapshot.credentials.caller(&hash);
    }
    caller.ok_or_else(unauthorized)
}

/// The node of the path, which the caller may write.
pub(crate) struct OwnNode {
    pub(crate) id: NodeId,
    /// `None` for an admin.
    pub(crate) key: Option<CredentialId>,
}

impl<S: Send + Sync> FromRequestParts<S> for OwnNode {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let Segment(id) = Segment::from_request_parts(parts, state).await?;
        match parts.extensions.get() {
            Some(Caller::Token(Role::Admin)) => Ok(Self { id, key: None }),
            Some(Caller::Node(own, key)) if *own == id => Ok(Self { id, key: Some(*key) }),
            _ => Err(Need::OwnKey.unmet()),
        }
    }
}

pub(crate) fn unauthorized() -> ApiError {
    let detail = "Send a token that is not revoked as `Authorization: Bearer TOKEN`; the commands read GPUFLEET_TOKEN.";
    ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", detail)
}

fn foreign() -> ApiError {
    let detail = "A server without GPUFLEET_ADMIN_TOKEN takes only a loopback Host, and no foreign Origin.";
    ApiError::new(StatusCode::FORBIDDEN, "foreign_origin", detail)
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, secret) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| secret.trim())
}

/// A web page in the operator's browser can reach loopback too, directly or by rebinding its own name to it.
fn is_local(headers: &HeaderMap) -> bool {
    let Some(host) = headers.get(header::HOST) else { return !headers.contains_key(header::ORIGIN) };
    let Ok(authority) = Authority::try_from(host.as_bytes()) else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    let is_own = |origin: &header::HeaderValue| {
        ["http", "https"].iter().any(|scheme| *origin == format!("{scheme}://{authority}"))
    };
    (name.eq_ignore_ascii_case("localhost")
        || name.parse().is_ok_and(|address: IpAddr| address.is_loopback()))
        && headers.get(header::ORIGIN).is_none_or(is_own)
}
