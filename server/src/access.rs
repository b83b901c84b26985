//! Who may call: holders of the admin token or, without one, this machine's own programs.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use anyhow::ensure;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use subtle::ConstantTimeEq;

use crate::error::ApiError;

#[derive(Clone)]
pub(crate) enum Access {
    Loopback,
    Token(Arc<str>),
}

impl Access {
    pub(crate) fn new(admin_token: Option<&str>, listen: SocketAddr) -> anyhow::Result<Self> {
        let Some(token) = admin_token.map(str::trim) else {
            let mend = "set GPUFLEET_ADMIN_TOKEN, for example to the output of `openssl rand -hex 32`";
            ensure!(
                listen.ip().is_loopback(),
                "without a token, anyone who reaches {listen} could change the fleet; {mend}"
            );
            return Ok(Self::Loopback);
        };
        let is_printable = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
        ensure!(is_printable, "GPUFLEET_ADMIN_TOKEN must be one or more ASCII characters, without spaces");
        Ok(Self::Token(token.into()))
    }
}

pub(crate) async fn guard(
    State(access): State<Access>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let headers = request.headers();
    match access {
        Access::Token(token) if !bears(headers, &token) => Err(unauthorized()),
        Access::Loopback if !is_local(headers) => Err(foreign()),
        _ => Ok(next.run(request).await),
    }
}

pub(crate) fn unauthorized() -> ApiError {
    let detail =
        "Send the server's token as `Authorization: Bearer TOKEN`; the commands read GPUFLEET_TOKEN.";
    ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", detail)
}

pub(crate) fn foreign() -> ApiError {
    let detail = "A server without GPUFLEET_ADMIN_TOKEN takes only a loopback Host, and no foreign Origin.";
    ApiError::new(StatusCode::FORBIDDEN, "foreign_origin", detail)
}

fn bears(headers: &HeaderMap, token: &str) -> bool {
    let credentials =
        headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    credentials.is_some_and(|(scheme, given)| {
        scheme.eq_ignore_ascii_case("bearer") && bool::from(given.trim().as_bytes().ct_eq(token.as_bytes()))
    })
}

/// A web page in the operator's browser can reach loopback too, directly or by rebinding its own name to it.
fn is_local(headers: &HeaderMap) -> bool {
    let Some(host) = headers.get(header::HOST) else { return !headers.contains_key(header::ORIGIN) };
    let Ok(authority) = Authority::try_from(host.as_bytes()) else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    (name.eq_ignore_ascii_case("localhost")
        || name.parse().is_ok_and(|address: IpAddr| address.is_loopback()))
        && headers.get(header::ORIGIN).is_none_or(|origin| *origin == format!("http://{authority}"))
}
