//! Signing in with a token, and out.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, Uri, header};
use axum::response::{IntoResponse, Redirect};
use maud::{Markup, html};

use super::visit::Links;
use super::{frame, parts};
use crate::http::app::App;
use crate::http::error::{ApiError, ApiResult};
use crate::http::extract::{BODY_TIMEOUT, too_slow};

/// A longer token would not fit in a cookie.
const MAX_FORM_BYTES: usize = 2048;

pub(super) fn form(links: &Links, refusal: Option<&str>) -> Markup {
    let content = html! {
        section.card.alone {
            h1 { "Sign in" }
            form.stack method="post" {
                input name="username" value="gpufleet" autocomplete="username" hidden;
                label for="token" { "Read token" }
                input #token name="token" type="password" autocomplete="current-password" required autofocus
                    aria-invalid=[refusal.map(|_| "true")] aria-describedby=[refusal.map(|_| "refusal")];
                @if let Some(refusal) = refusal { p #refusal .note.bad role="alert" { (refusal) } }
                button.primary { "Sign in" }
            }
            p.muted { "An admin token works too. To make a read token:" }
            (parts::copyable("the command", &html! { "gpufleet token create --role read" }))
        }
    };
    frame::bare(links, "Sign in", &content)
}

pub(super) async fn begin(
    State(app): State<Arc<App>>,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> ApiResult<impl IntoResponse> {
    let read = tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, MAX_FORM_BYTES));
    let body = read.await.map_err(|_| too_slow())?;
    let body = body.map_err(|_| ApiError::unauthorized())?;
    let (_, token) = form_urlencoded::parse(&body).find(|(name, _)| name == "token").unwrap_or_default();
    let token = token.trim();
    app.authenticator.admit_visitor(&headers, Some(token)).await?;
    // The browser knows, also where a proxy ends the TLS.
    let is_https = headers.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let page = uri.path_and_query().map_or("", |page| page.as_str()).trim_start_matches('/');
    let cookie = app.authenticator.sessions.begin(token, is_https);
    let redirect = Redirect::to(&Links::from(&uri).to(page));
    Ok(([(header::SET_COOKIE, cookie)], redirect))
}

pub(super) async fn end(State(app): State<Arc<App>>, uri: Uri) -> ApiResult<impl IntoResponse> {
    app.snapshot.ensure_loaded()?;
    let redirect = Redirect::to(Links::from(&uri).root());
    Ok(([(header::SET_COOKIE, app.authenticator.sessions.end())], redirect))
}
