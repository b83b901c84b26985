//! The one error of every route, its problem document, and how the errors of the lower layers become it.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use gpufleet_api::ProblemDocument;
use gpufleet_compat::internal::Code;
use gpufleet_compat::{ArtifactName, CheckError, JsonError, NodeId, Refusal, WhatIfError};

use crate::jobs::QueueError;
use crate::snapshot::SnapshotError;
use crate::store::StoreError;

pub(crate) const PROBLEM_JSON: &str = "application/problem+json";

pub(crate) type ApiResult<T> = Result<T, ApiError>;

#[derive(Debug)]
pub(crate) struct ApiError {
    status: StatusCode,
    code: &'static str,
    detail: String,
}

impl ApiError {
    pub(crate) fn new(status: StatusCode, code: Code, detail: impl ToString) -> Self {
        Self { status, code: code.as_str(), detail: detail.to_string() }
    }

    pub(crate) fn invalid_query(detail: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, Code::InvalidQuery, detail)
    }

    pub(crate) fn invalid_body(detail: impl ToString) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, Code::InvalidBody, detail)
    }

    pub(crate) fn unauthorized() -> Self {
        let detail =
            "Send a valid token as `Authorization: Bearer TOKEN`. The commands read it from GPUFLEET_TOKEN.";
        Self::new(StatusCode::UNAUTHORIZED, Code::Unauthorized, detail)
    }

    pub(crate) fn no_such_route(uri: &Uri) -> Self {
        let detail = format!("There is no {}; see /docs.", uri.path());
        Self::new(StatusCode::NOT_FOUND, Code::RouteNotFound, detail)
    }

    pub(crate) fn no_such_node(id: &NodeId) -> Self {
        let detail = format!("The fleet has no node {id}; /nodes lists them.");
        Self::new(StatusCode::NOT_FOUND, Code::NodeNotFound, detail)
    }

    pub(crate) fn no_such_artifact(name: &ArtifactName) -> Self {
        let detail = format!("There is no artifact {name}.");
        Self::new(StatusCode::NOT_FOUND, Code::ArtifactNotFound, detail)
    }

    pub(crate) fn verdicts_not_current() -> Self {
        let detail = "The server is still judging the artifacts, or cannot reach its database. It is safe to try again.";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, Code::VerdictsNotCurrent, detail)
    }

    pub(crate) fn internal(detail: impl ToString) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, Code::InternalError, detail)
    }

    pub(crate) fn database_unavailable() -> Self {
        let detail = "The database did not answer; the server's log has the cause. It is safe to try again.";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, Code::DatabaseUnavailable, detail)
    }

    pub(crate) fn database_fault() -> Self {
        let detail =
            "The database refused the work. Trying again will not help; the server's log has the cause.";
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, Code::DatabaseFault, detail)
    }

    pub(crate) fn busy() -> Self {
        let detail = "The server has more work waiting than it can do. It is safe to try again.";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, Code::ServerBusy, detail)
    }

    pub(crate) fn status(&self) -> StatusCode {
        self.status
    }

    pub(crate) fn detail(&self) -> &str {
        &self.detail
    }

    pub(crate) fn document(self) -> ProblemDocument {
        let mut document = ProblemDocument::default();
        document.r#type = "about:blank".into();
        document.title = self.status.canonical_reason().unwrap_or_default().into();
        document.status = self.status.as_u16();
        document.code = self.code.into();
        document.detail = self.detail;
        document
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let status = self.status;
        let advice = match status {
            StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, HeaderValue::from_static("5"))),
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            _ => None,
        };
        let content_type = [(header::CONTENT_TYPE, PROBLEM_JSON)];
        let mut response = (status, content_type, Json(self.document())).into_response();
        response.headers_mut().extend(advice);
        response
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        match error {
            _ if error.is_lasting_fault() => Self::database_fault(),
            StoreError::IdempotencyKeyUsed => {
                Self::new(StatusCode::CONFLICT, Code::IdempotencyKeyUsed, error)
            }
            StoreError::Postgres(_) | StoreError::FleetUnreadable | StoreError::NoAnswer => {
                Self::database_unavailable()
            }
            StoreError::TooManyLabels(_)
            | StoreError::TooManyDevices(_)
            | StoreError::IdNotClaimable { .. } => Self::invalid_body(error),
            StoreError::TooManyClaimants { .. } => {
                Self::new(StatusCode::CONFLICT, Code::TooManyClaimants, error)
            }
            StoreError::TooManyArtifacts { .. } => {
                Self::new(StatusCode::CONFLICT, Code::ArtifactLimitReached, error)
            }
            StoreError::ReportOutdated(id) => {
                let detail =
                    format!("A report of {id} with a later Gpufleet-Sequence is stored, so this one is not.");
                Self::new(StatusCode::CONFLICT, Code::ReportOutdated, detail)
            }
            StoreError::KeyRevoked => Self::unauthorized(),
        }
    }
}

impl From<SnapshotError> for ApiError {
    fn from(error: SnapshotError) -> Self {
        match error {
            SnapshotError::NotLoaded => {
                let detail = "The server has not loaded the fleet yet; its log has the cause. It is safe to try again.";
                Self::new(StatusCode::SERVICE_UNAVAILABLE, Code::NotLoaded, detail)
            }
            SnapshotError::Unreadable(error) => error.into(),
        }
    }
}

impl From<QueueError> for ApiError {
    fn from(error: QueueError) -> Self {
        match error {
            QueueError::Full => Self::busy(),
            QueueError::Store(error) => error.into(),
        }
    }
}

impl From<JsonError> for ApiError {
    fn from(error: JsonError) -> Self {
        match error {
            JsonError::Malformed(_) => {
                Self::new(StatusCode::BAD_REQUEST, Code::MalformedJson, format!("The body is {error}"))
            }
            _ => Self::invalid_body(error),
        }
    }
}

impl From<WhatIfError> for ApiError {
    fn from(error: WhatIfError) -> Self {
        Self::invalid_body(error)
    }
}

impl From<CheckError> for ApiError {
    fn from(error: CheckError) -> Self {
        Self::invalid_body(error)
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        let is_temporary = refusal.code == Refusal::EXPIRED;
        let status = if is_temporary { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::CONFLICT };
        Self { status, code: refusal.code, detail: refusal.detail }
    }
}
