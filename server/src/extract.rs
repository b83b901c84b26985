//! Reads a request's path, query and body, refusing with a problem document that names the cause.

use std::io::Read;
use std::str::FromStr;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use gpufleet_compat::from_json;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::error::ApiError;

/// The route's one path parameter.
pub(crate) struct Segment<T>(pub(crate) T);

impl<T: FromStr<Err: ToString>, S: Send + Sync> FromRequestParts<S> for Segment<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let refuse = |detail: String| ApiError::new(StatusCode::BAD_REQUEST, "invalid_path", detail);
        let Path(text) =
            Path::<String>::from_request_parts(parts, state).await.map_err(|e| refuse(e.body_text()))?;
        text.parse().map(Self).map_err(|error: T::Err| refuse(error.to_string()))
    }
}

/// The query string. `T` must deny unknown fields, so that a typo never widens a query.
pub(crate) struct Params<T>(pub(crate) T);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NoFields {}

/// For a route that takes no query.
pub(crate) type NoParams = Params<NoFields>;

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Params<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        Self::parse(parts.uri.query().unwrap_or_default())
    }
}

impl<T: DeserializeOwned> Params<T> {
    pub(crate) fn parse(query: &str) -> Result<Self, ApiError> {
        let pairs = form_urlencoded::parse(query.as_bytes());
        serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs))
            .map(Self)
            .map_err(|error| ApiError::invalid_query(format!("Query parameter {error}")))
    }
}

pub(crate) fn page_size(limit: Option<usize>) -> Result<u16, ApiError> {
    match limit.unwrap_or(100) {
        size @ 1..=1000 => Ok(size as u16),
        size => Err(ApiError::invalid_query(format!("Query parameter limit: {size} is not from 1 to 1000"))),
    }
}

/// A JSON body of at most `MIB` mebibytes, before and after any gzip. The content type is not checked, so a plain
/// `curl -d` works.
pub(crate) struct JsonBody<T, const MIB: usize = 1>(pub(crate) T);

/// The limit for bodies that hold an inventory.
pub(crate) const INVENTORY_MIB: usize = 32;

pub(crate) const BODY_TIMEOUT: Duration = Duration::from_secs(60);
/// Reading this much takes less time than handing it to another thread.
const SMALL_BODY: usize = 32 << 10;

impl<T: DeserializeOwned + Send + 'static, S: Send + Sync, const MIB: usize> FromRequest<S>
    for JsonBody<T, MIB>
{
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self, ApiError> {
        let is_gzip = match request
            .headers()
            .get(header::CONTENT_ENCODING)
            .map(|name| name.as_bytes().to_ascii_lowercase())
        {
            Some(name) if name == b"gzip" => true,
            Some(name) if name != b"identity" => return Err(unknown_encoding()),
            _ => false,
        };
        let mut body = request.into_body();
        if axum::body::HttpBody::size_hint(&body).lower() > (MIB << 20) as u64 {
            return Err(refuse_and_discard(body, MIB));
        }
        let bytes = match tokio::time::timeout(BODY_TIMEOUT, Limited::new(&mut body, MIB << 20).collect())
            .await
        {
            Ok(Ok(collected)) => collected.to_bytes(),
            Ok(Err(error)) if error.is::<LengthLimitError>() => return Err(refuse_and_discard(body, MIB)),
            Ok(Err(error)) => return Err(ApiError::new(StatusCode::BAD_REQUEST, "body_unreadable", error)),
            Err(_) => return Err(too_slow()),
        };
        if !is_gzip && bytes.len() <= SMALL_BODY {
            return Ok(Self(from_json(&bytes)?));
        }
        let read =
            move || Ok(Self(if is_gzip { from_json(&inflate(&bytes, MIB)?) } else { from_json(&bytes) }?));
        tokio::task::spawn_blocking(read).await?
    }
}

fn inflate(packed: &[u8], mib: usize) -> Result<Vec<u8>, ApiError> {
    let (mut bytes, limit) = (Vec::new(), mib << 20);
    let read = flate2::read::MultiGzDecoder::new(packed).take(limit as u64 + 1).read_to_end(&mut bytes);
    read.map_err(|error| {
        ApiError::new(StatusCode::BAD_REQUEST, "body_unreadable", format!("The body is not gzip: {error}"))
    })?;
    if bytes.len() > limit { Err(too_large(mib)) } else { Ok(bytes) }
}

pub(crate) fn unknown_encoding() -> ApiError {
    ApiError::new(
        StatusCode::UNSUPPORTED_MEDIA_TYPE,
        "unsupported_encoding",
        "Content-Encoding: send gzip, or none.",
    )
}

fn refuse_and_discard(mut body: Body, mib: usize) -> ApiError {
    // A client that is still sending would see a reset instead of the answer, so the rest is read for a while.
    let discard = async move { while let Some(Ok(_)) = body.frame().await {} };
    tokio::spawn(tokio::time::timeout(Duration::from_secs(5), discard));
    too_large(mib)
}

pub(crate) fn too_slow() -> ApiError {
    let detail = format!("The body did not arrive within {BODY_TIMEOUT:?}.");
    ApiError::new(StatusCode::REQUEST_TIMEOUT, "body_timeout", detail)
}

pub(crate) fn too_large(mib: usize) -> ApiError {
    let detail = format!("The body is over this route's limit of {mib} MiB.");
    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", detail)
}
