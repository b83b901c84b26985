//! Lets a request through to a route of the API only if its caller has the route's permission.

use std::sync::Arc;

use axum::extract::{FromRequestParts, MatchedPath, Request, State};
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::Response;
use gpufleet_api::Role;
use gpufleet_compat::NodeId;

use super::authenticator::Authenticator;
use super::permission::Permission;
use crate::caller::{Caller, CredentialId};
use crate::http::error::{ApiError, ApiResult};
use crate::http::extract::Segment;

pub(crate) async fn guard(
    State(authenticator): State<Arc<Authenticator>>,
    route: MatchedPath,
    mut request: Request,
    next: Next,
) -> ApiResult<Response> {
    let caller = authenticator.identify_client(request.headers()).await?;
    let permission = Permission::of_route(request.method(), route.as_str());
    permission.check(&caller)?;
    match permission {
        Permission::OwnKey => _ = request.extensions_mut().insert(caller),
        Permission::Read | Permission::WriteArtifacts => authenticator.snapshot.show_writes().await,
        Permission::Enrol | Permission::Admin => {}
    }
    Ok(next.run(request).await)
}

/// The node of the path, which the caller may write.
pub(crate) struct OwnNode {
    pub(crate) id: NodeId,
    /// `None` for an admin.
    pub(crate) key: Option<CredentialId>,
}

impl<S: Send + Sync> FromRequestParts<S> for OwnNode {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        let Segment(id) = Segment::from_request_parts(parts, state).await?;
        match parts.extensions.get() {
            Some(Caller::Token(Role::Admin)) => Ok(Self { id, key: None }),
            Some(Caller::Node(own, key)) if *own == id => Ok(Self { id, key: Some(*key) }),
            _ => Err(Permission::OwnKey.denied()),
        }
    }
}
