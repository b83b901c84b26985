//! `/artifacts`: what was shipped, and its verdict on the fleet as it is now.

use std::ops::Bound;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use gpufleet_api::{Artifact, ArtifactHistory, ArtifactPage};
use gpufleet_compat::internal::{CodePool, FleetView, StoredCheck};
use gpufleet_compat::{ArtifactName, ArtifactOptions, CheckQuery, CheckRequest, LabelKey};
use itertools::Itertools;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::check::MAX_BODY_MIB;
use crate::http::app::{App, Routes};
use crate::http::artifacts::{images, set_verdict, summary};
use crate::http::error::{ApiError, ApiResult};
use crate::http::extract::{NoParams, Params, Segment, too_large};
use crate::http::idempotency::{Keyed, KeyedBody};
use crate::http::paging::{HistoryQuery, page_size};
use crate::http::work::Lane;
use crate::store::{NewArtifact, VerdictRecord};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_artifacts))
        .routes(routes!(add_artifact, show_artifact, remove_artifact))
        .routes(routes!(list_artifact_changes))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct ListQuery {
    /// Only the artifacts after this one: the `next` of the page before.
    #[param(value_type = Option<String>, example = "trainer:1.3")]
    cursor: Option<ArtifactName>,
    /// The most artifacts on a page, from 1 to 1,000; 100 by default.
    #[param(minimum = 1, maximum = 1000, example = 100)]
    limit: Option<usize>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct ShowQuery {
    /// Count the nodes of each value of this label, in the check's `pools`.
    #[param(value_type = Option<String>, example = "pool")]
    by: Option<LabelKey>,
}

/// List artifacts
///
/// Sorted by name. Each has its verdict, but not its check. The server waits up to five seconds for verdicts that are
/// not ready. If a verdict is still not ready, `is_current` and `ok` are false.
#[utoipa::path(get, path = "/artifacts", tag = "artifacts", params(ListQuery),
    responses((status = OK, description = "A page.", body = ArtifactPage)))]
async fn list_artifacts(
    State(app): State<Arc<App>>,
    Params(query): Params<ListQuery>,
) -> ApiResult<Json<ArtifactPage>> {
    let limit = page_size(query.limit)?.into();
    let reading = app.verdicts.judged().await;
    let artifacts = &reading.round.artifacts;
    // An empty list has no verdict that could say that it is not current.
    if artifacts.is_empty() && !reading.has_every_artifact() {
        return Err(ApiError::verdicts_not_current());
    }
    let start = query.cursor.map_or(Bound::Unbounded, Bound::Excluded);
    let mut rest = artifacts.range((start, Bound::Unbounded)).map(|(_, artifact)| artifact);
    let mut page = ArtifactPage::default();
    page.items = rest
        .by_ref()
        .take(limit)
        .map(|artifact| summary(artifact, reading.is_current(artifact)))
        .collect_vec();
    page.next = rest.next().and(page.items.last()).map(|last| last.name.clone());
    Ok(Json(page))
}

/// Add or replace an artifact
///
/// It takes the parameters and the body of `POST /fleet/check`, without `what_if`, and stores them. From then on the
/// artifact is checked whenever the fleet changes. It is stored even if it fails, so look at `ok`. `by` and `allow_stale`
/// are not stored.
#[utoipa::path(put, path = "/artifacts/{name}", tag = "artifacts",
    params(("name" = ArtifactName, Path, description = "The artifact."), CheckQuery),
    request_body(content = CheckRequest, description = "What was shipped."),
    responses((status = OK, description = "The artifact, with its check.", body = Artifact), (status = CONFLICT)))]
async fn add_artifact(
    State(app): State<Arc<App>>,
    Segment(name): Segment<ArtifactName>,
    Params(query): Params<CheckQuery>,
    KeyedBody(key, request): KeyedBody<CheckRequest, MAX_BODY_MIB>,
) -> ApiResult<Json<Artifact>> {
    // Its first verdict starts its history, so it must be for a fleet with other servers' writes too.
    app.snapshot.catch_up().await;
    let judge = move |fleet, now| judge_new(name, &request, &query, &FleetView::new(fleet, now));
    let (new, mut served) = app.with_fleet(Lane::Checks, judge).await??;
    served.added_at = app.database.query(|store| store.put_artifact(&new, key)).await?;
    // So that this server has a verdict to compare with, if the fleet changes next.
    app.verdicts.listed().await;
    if let Some(check) = &mut served.check {
        check.warnings.extend(app.warnings());
    }
    Ok(Json(served))
}

fn judge_new(
    name: ArtifactName,
    request: &CheckRequest,
    query: &CheckQuery,
    view: &FleetView,
) -> ApiResult<(NewArtifact, Artifact)> {
    let options = ArtifactOptions::from(query);
    let description = serde_json::to_string(request).map_err(ApiError::internal)?;
    if description.len() > MAX_BODY_MIB << 20 {
        return Err(too_large(MAX_BODY_MIB));
    }
    let stored = StoredCheck::new(request, &options, &mut CodePool::default())?;
    let standing = stored.standing(view, None);

    let mut served = Artifact::new(name.clone(), view.now(), options.clone());
    served.description_bytes = description.len() as u64;
    served.images = images(&stored);
    served.check = Some(view.fleet().check(request, query, view.now())?);
    set_verdict(&mut served, &standing, true);

    let digests = served
        .images
        .iter()
        .filter_map(|image| Some(format!(". {} is {}", image.name, image.digest.as_ref()?)));
    let verdict = VerdictRecord {
        ok: standing.ok,
        signature: standing.signature,
        message: standing.message() + &digests.format("").to_string(),
        nodes: stored.failing_nodes(&standing),
    };
    let description_key = Sha256::digest(&description).into();
    Ok((NewArtifact { name, description_key, description, options, verdict }, served))
}

/// Show an artifact
///
/// The answer has its check on the fleet as it is now. The status is 200 even if the check fails, so look at `ok`. While Postgres is
/// unreachable, `is_current` and `ok` are false.
#[utoipa::path(get, path = "/artifacts/{name}", tag = "artifacts",
    params(("name" = ArtifactName, Path, description = "The artifact."), ShowQuery),
    responses((status = OK, description = "The artifact, with its check.", body = Artifact), (status = NOT_FOUND)))]
async fn show_artifact(
    State(app): State<Arc<App>>,
    Segment(name): Segment<ArtifactName>,
    Params(ShowQuery { by }): Params<ShowQuery>,
) -> ApiResult<Json<Artifact>> {
    app.checked_artifact(&name, None, |query| query.by = by).await.map(Json)
}

/// Remove an artifact
///
/// Its history stays.
#[utoipa::path(delete, path = "/artifacts/{name}", tag = "artifacts",
    params(("name" = ArtifactName, Path, description = "The artifact.")),
    responses((status = NO_CONTENT, description = "Removed."), (status = NOT_FOUND)))]
async fn remove_artifact(
    State(app): State<Arc<App>>,
    Segment(name): Segment<ArtifactName>,
    _: NoParams,
    Keyed(key): Keyed,
) -> ApiResult<StatusCode> {
    if !app.database.query(|store| store.remove_artifact(&name, key)).await? {
        return Err(ApiError::no_such_artifact(&name));
    }
    // So that this server's metrics have lost it.
    app.verdicts.listed().await;
    Ok(StatusCode::NO_CONTENT)
}

/// List an artifact's changes
///
/// The newest come first. The list says when the artifact was added or replaced. It also has each change of the fleet
/// that made it fail or pass, with the nodes. A removed artifact keeps its list. Changes are kept for the server's `--history-retention`.
#[utoipa::path(get, path = "/artifacts/{name}/history", tag = "artifacts",
    params(("name" = ArtifactName, Path, description = "The artifact."), HistoryQuery),
    responses((status = OK, description = "A page.", body = ArtifactHistory), (status = NOT_FOUND)))]
async fn list_artifact_changes(
    State(app): State<Arc<App>>,
    Segment(name): Segment<ArtifactName>,
    Params(query): Params<HistoryQuery>,
) -> ApiResult<Json<ArtifactHistory>> {
    let page = query.page()?;
    app.verdicts.listed().await;
    let history = app.read(|store| store.artifact_history(&name, page)).await?;
    history.map(Json).ok_or_else(|| ApiError::no_such_artifact(&name))
}
