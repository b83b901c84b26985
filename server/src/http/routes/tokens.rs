//! `/tokens` and `/enrol`.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use gpufleet_api::{Enrolment, NewToken, NodeKey, Role, Token, TokenList};
use gpufleet_compat::internal::Code;
use utoipa_axum::routes;

use crate::http::app::{App, Routes};
use crate::http::error::{ApiError, ApiResult};
use crate::http::extract::{NoParams, Segment};
use crate::http::idempotency::KeyedBody;
use crate::secret;
use crate::store::{NewNodeKey, ensure_claimable};

/// Ids start at 1. This one gives /docs an example that succeeds and revokes nothing.
const NO_TOKEN: i64 = 0;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_token, list_tokens))
        .routes(routes!(revoke_token))
        .routes(routes!(enrol_node))
}

/// The first token would make the database require tokens, and could lock its maker out.
fn ensure_tokens_are_on(app: &App) -> ApiResult<()> {
    if app.authenticator.requires_tokens() { Ok(()) } else { Err(tokens_off()) }
}

pub(crate) fn tokens_off() -> ApiError {
    let detail = "This server has no tokens. Start it with GPUFLEET_ADMIN_TOKEN to turn them on.";
    ApiError::new(StatusCode::CONFLICT, Code::TokensOff, detail)
}

pub(crate) fn no_such_token(id: i64) -> ApiError {
    let detail = format!("There is no token {id}; /tokens lists them.");
    ApiError::new(StatusCode::NOT_FOUND, Code::TokenNotFound, detail)
}

/// Create a token
///
/// Only this answer shows the token's secret. From then on, every server of this database requires tokens, even one
/// that is started without `GPUFLEET_ADMIN_TOKEN`.
#[utoipa::path(post, path = "/tokens", tag = "access",
    request_body(content = NewToken, description = "What it allows."),
    responses((status = OK, description = "The token, with its secret.", body = Token), (status = CONFLICT)))]
async fn create_token(
    State(app): State<Arc<App>>,
    _: NoParams,
    KeyedBody(request, new): KeyedBody<NewToken>,
) -> ApiResult<Json<Token>> {
    ensure_tokens_are_on(&app)?;
    if new.writes_artifacts && new.role != Role::Read {
        return Err(ApiError::invalid_body("writes_artifacts: it goes only with the role read"));
    }
    let secret =
        secret::generate(new.role.as_str(), request, app.snapshot.salt()).map_err(ApiError::internal)?;
    let hash = secret::hash(&secret);
    let mut token = app.database.change(|store| store.create_token(&new, hash)).await?;
    token.token = Some(secret);
    Ok(Json(token))
}

/// List tokens
///
/// The list has no secrets. It leaves out nodes' keys and `GPUFLEET_ADMIN_TOKEN`.
#[utoipa::path(get, path = "/tokens", tag = "access", responses((status = OK, description = "The tokens.", body = TokenList)))]
async fn list_tokens(State(app): State<Arc<App>>, _: NoParams) -> ApiResult<Json<TokenList>> {
    let mut list = TokenList::default();
    list.items = app.read(|store| store.tokens()).await?;
    Ok(Json(list))
}

/// Revoke a token
///
/// Every replica refuses it within a second. Keys that nodes got for an enrolment token keep working. Revoking twice
/// is no error. No token has the id 0, and revoking it does nothing.
#[utoipa::path(delete, path = "/tokens/{id}", tag = "access",
    params(("id" = i64, Path, description = "The token's id.", example = 0)),
    responses((status = NO_CONTENT, description = "Revoked."), (status = NOT_FOUND)))]
async fn revoke_token(
    State(app): State<Arc<App>>,
    Segment(id): Segment<i64>,
    _: NoParams,
) -> ApiResult<StatusCode> {
    let exists = id == NO_TOKEN || app.database.change(|store| store.revoke_token(id)).await?;
    if exists { Ok(StatusCode::NO_CONTENT) } else { Err(no_such_token(id)) }
}

/// Enrol a node
///
/// Exchanges an enrolment token for a key that can write only this node. A host may enrol again. If a different host
/// enrols with the same id, the earlier host is kept as `ID:claimant-N`. Both then have the problem `identity_conflict`.
#[utoipa::path(post, path = "/enrol", tag = "access",
    request_body(content = Enrolment, description = "The node."),
    responses((status = OK, description = "The node's key.", body = NodeKey), (status = CONFLICT)))]
async fn enrol_node(
    State(app): State<Arc<App>>,
    _: NoParams,
    KeyedBody(request, Enrolment { id, .. }): KeyedBody<Enrolment>,
) -> ApiResult<Json<NodeKey>> {
    ensure_tokens_are_on(&app)?;
    ensure_claimable(&id)?;
    let secret = secret::generate("node", request, app.snapshot.salt()).map_err(ApiError::internal)?;
    let key = NewNodeKey { id: id.clone(), hash: secret::hash(&secret) };
    app.queues.enrolments.write(key).await?;
    Ok(Json(NodeKey::new(id, secret)))
}
