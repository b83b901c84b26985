//! Tells who a request is from, by its token or, where there are no tokens, by where it says that it comes from.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use anyhow::ensure;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use gpufleet_api::Role;
use gpufleet_compat::internal::Code;
use subtle::ConstantTimeEq;

use super::permission::Permission;
use super::session::Sessions;
use crate::caller::Caller;
use crate::http::error::{ApiError, ApiResult};
use crate::secret;
use crate::snapshot::Snapshot;

pub(crate) struct Authenticator {
    /// Of `GPUFLEET_ADMIN_TOKEN`, if it is set.
    admin_hash: Option<secret::Hash>,
    pub(crate) sessions: Sessions,
    pub(super) snapshot: Arc<Snapshot>,
}

impl Authenticator {
    /// Refuses settings that would leave the server open to other machines.
    pub(crate) fn new(
        admin_token: Option<&str>,
        listen: SocketAddr,
        snapshot: Arc<Snapshot>,
    ) -> anyhow::Result<Self> {
        let fix = "set GPUFLEET_ADMIN_TOKEN, for example to the output of `openssl rand -hex 32`";
        ensure!(
            admin_token.is_some() || listen.ip().is_loopback(),
            "without a token, anyone who reaches {listen} could change the fleet; {fix}"
        );
        let admin_hash = admin_token.map(hash_admin_token).transpose()?;
        let sessions = Sessions::new(admin_hash, Arc::clone(&snapshot))?;
        Ok(Self { admin_hash, sessions, snapshot })
    }

    pub(crate) fn requires_tokens(&self) -> bool {
        self.admin_hash.is_some() || self.snapshot.credentials.exist()
    }

    /// For the API, which takes only a bearer token.
    pub(super) async fn identify_client(&self, headers: &HeaderMap) -> ApiResult<Caller> {
        self.identify(headers, bearer(headers)).await
    }

    /// For the dashboard, which also takes the token that was `typed` into its form, or else the one in its cookie.
    pub(crate) async fn admit_visitor(&self, headers: &HeaderMap, typed: Option<&str>) -> ApiResult<()> {
        let in_cookie = self.sessions.token(headers);
        let token = typed.or(in_cookie.as_deref()).or(bearer(headers));
        let caller = self.identify(headers, token).await?;
        Permission::Read.check(&caller)?;
        self.snapshot.show_writes().await;
        Ok(())
    }

    async fn identify(&self, headers: &HeaderMap, token: Option<&str>) -> ApiResult<Caller> {
        // Until then it is not even known whether the database holds tokens.
        self.snapshot.ensure_loaded()?;
        if !self.requires_tokens() {
            return if is_local(headers) { Ok(Caller::Token(Role::Admin)) } else { Err(foreign_origin()) };
        }
        let token = token.ok_or_else(ApiError::unauthorized)?;
        let hash = secret::hash(token);
        if self.admin_hash.is_some_and(|admin| admin.ct_eq(&hash).into()) {
            return Ok(Caller::Token(Role::Admin));
        }
        let mut caller = self.snapshot.credentials.caller(&hash);
        if caller.is_none() && secret::may_be_ours(token) {
            // Another replica may have made it a moment ago. Without Postgres nobody can tell, and a 401 would make an
            // agent give up a good key.
            self.snapshot.catch_up().await;
            self.snapshot.ensure_reachable()?;
            caller = self.snapshot.credentials.caller(&hash);
        }
        caller.ok_or_else(ApiError::unauthorized)
    }
}

fn hash_admin_token(token: &str) -> anyhow::Result<secret::Hash> {
    let token = token.trim();
    let is_printable = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
    ensure!(is_printable, "GPUFLEET_ADMIN_TOKEN must be one or more ASCII characters, without spaces");
    Ok(secret::hash(token))
}

fn foreign_origin() -> ApiError {
    let detail = "This server has no GPUFLEET_ADMIN_TOKEN, so it answers only its own machine. The Host header must be a \
        loopback address, and an Origin header must match it.";
    ApiError::new(StatusCode::FORBIDDEN, Code::ForeignOrigin, detail)
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let authorization = headers.get(header::AUTHORIZATION)?.to_str().ok()?;
    let (scheme, secret) = authorization.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| secret.trim())
}

/// A web page in the operator's browser can reach loopback too, directly or by rebinding its own name to it.
fn is_local(headers: &HeaderMap) -> bool {
    let origin = headers.get(header::ORIGIN);
    let Some(host) = headers.get(header::HOST) else { return origin.is_none() };
    let Ok(authority) = Authority::try_from(host.as_bytes()) else { return false };
    is_loopback(&authority) && origin.is_none_or(|origin| is_origin_of(origin, &authority))
}

fn is_loopback(authority: &Authority) -> bool {
    let name = authority.host().trim_matches(['[', ']']);
    name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

fn is_origin_of(origin: &HeaderValue, authority: &Authority) -> bool {
    ["http", "https"].iter().any(|scheme| *origin == format!("{scheme}://{authority}"))
}
