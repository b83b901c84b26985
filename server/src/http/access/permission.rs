//! Which callers each route takes.

use axum::http::{Method, StatusCode};
use gpufleet_api::Role;
use gpufleet_compat::internal::Code;

use crate::caller::Caller;
use crate::http::error::{ApiError, ApiResult};

/// What a route takes besides an admin.
#[derive(PartialEq, Eq)]
pub(crate) enum Permission {
    Read,
    WriteArtifacts,
    Enrol,
    OwnKey,
    Admin,
}

impl Permission {
    /// `route` is a template. A change that is not listed here is the admin's.
    pub(crate) fn of_route(method: &Method, route: &str) -> Self {
        match (method.as_str(), route) {
            _ if route.starts_with("/tokens") => Self::Admin,
            ("GET" | "HEAD", _) => Self::Read,
            ("POST", "/fleet/targets" | "/fleet/targets/{format}" | "/fleet/suggest/{package}") => Self::Read,
            ("POST", "/fleet/check" | "/fleet/impact" | "/fleet/place") => Self::Read,
            ("PUT" | "DELETE", "/artifacts/{name}") => Self::WriteArtifacts,
            ("POST", "/enrol") => Self::Enrol,
            ("PUT", "/nodes/{id}") | ("POST", "/nodes/{id}/heartbeat") => Self::OwnKey,
            _ => Self::Admin,
        }
    }

    pub(crate) fn describe(&self) -> &'static str {
        match self {
            Self::Read => "a read or admin token",
            Self::WriteArtifacts => "a read token that was made to write artifacts, or an admin token",
            Self::Enrol => "an enrol or admin token",
            Self::OwnKey => "the node's own key or an admin token",
            Self::Admin => "an admin token",
        }
    }

    pub(crate) fn denied(&self) -> ApiError {
        ApiError::new(StatusCode::FORBIDDEN, Code::Forbidden, format!("This needs {}.", self.describe()))
    }

    /// Whether a key is that of the very node is left to `OwnNode`, which reads the path.
    pub(super) fn check(&self, caller: &Caller) -> ApiResult<()> {
        match (caller, self) {
            (Caller::Token(Role::Admin), _)
            | (Caller::Token(Role::Read), Self::Read)
            | (Caller::Pipeline, Self::Read | Self::WriteArtifacts)
            | (Caller::Token(Role::Enrol), Self::Enrol)
            | (Caller::Node(..), Self::OwnKey) => Ok(()),
            (Caller::Token(Role::Enrol), Self::OwnKey) => {
                let detail = "Exchange the enrolment token for a key at POST /enrol. If an agent sent this, it is too old; upgrade it.";
                Err(ApiError::new(StatusCode::FORBIDDEN, Code::EnrolmentNeeded, detail))
            }
            _ => Err(self.denied()),
        }
    }
}
