//! What every request can reach.

use std::sync::Arc;
use std::time::Duration;

use gpufleet_compat::{Finding, Fleet, Node, NodeId, Period, Timestamp};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use utoipa_axum::router::OpenApiRouter;

use super::access::Authenticator;
use super::blocking;
use super::error::{ApiError, ApiResult};
use super::metrics::Metrics;
use crate::database::Database;
use crate::jobs::WriteQueues;
use crate::snapshot::Snapshot;

/// How long work on the fleet waits for a permit.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(10);

/// Routes of the API, with their part of the OpenAPI document.
pub(super) type Routes = OpenApiRouter<Arc<App>>;

pub(crate) struct App {
    pub(super) database: Database,
    pub(super) snapshot: Arc<Snapshot>,
    pub(super) queues: WriteQueues,
    pub(super) authenticator: Arc<Authenticator>,
    pub(super) metrics: Arc<Metrics>,
    max_stale: Period,
    /// Bounds the work on the fleet that runs at once.
    brief_work: Arc<Semaphore>,
    /// Long work has permits of its own, so it cannot keep plans waiting.
    long_work: Arc<Semaphore>,
}

impl App {
    pub(crate) fn new(
        database: Database,
        queues: WriteQueues,
        authenticator: Authenticator,
        max_stale: Period,
    ) -> Self {
        let cores = std::thread::available_parallelism().map_or(2, usize::from);
        Self {
            snapshot: Arc::clone(database.snapshot()),
            database,
            queues,
            authenticator: Arc::new(authenticator),
            metrics: Arc::default(),
            max_stale,
            brief_work: Arc::new(Semaphore::new(4 * cores)),
            long_work: Arc::new(Semaphore::new(cores.div_ceil(2))),
        }
    }

    /// The warning that an answer from the snapshot needs, if any.
    pub(super) fn staleness(&self) -> Option<Finding> {
        self.snapshot.stale_for().map(|age| Finding::of_stale_snapshot(age, self.max_stale))
    }

    /// Those of `ids`, which ascend, that are in the fleet. It adds the heartbeats that Postgres does not have yet.
    pub(super) async fn nodes(&self, ids: &[NodeId]) -> ApiResult<Vec<Node>> {
        let mut nodes = self.database.query(|store| store.nodes(ids)).await?;
        for node in nodes.iter_mut().filter(|node| node.last_seen.is_some()) {
            node.last_seen = node.last_seen.max(self.snapshot.heartbeats.unsaved_for(&node.id));
        }
        Ok(nodes)
    }

    /// `None` if it is retired or unknown.
    pub(super) async fn node(&self, id: &NodeId) -> ApiResult<Option<Node>> {
        let mut nodes = self.nodes(std::slice::from_ref(id)).await?;
        Ok(nodes.pop())
    }

    /// Works on the fleet off the async threads, since going through a large one takes milliseconds.
    pub(super) async fn with_fleet<T: Send + 'static>(
        &self,
        work: impl FnOnce(Arc<Fleet>, Timestamp) -> T + Send + 'static,
    ) -> ApiResult<T> {
        self.with_permit(&self.brief_work, work).await
    }

    /// For work whose size the caller chooses.
    pub(super) async fn with_fleet_at_length<T: Send + 'static>(
        &self,
        work: impl FnOnce(Arc<Fleet>, Timestamp) -> T + Send + 'static,
    ) -> ApiResult<T> {
        self.with_permit(&self.long_work, work).await
    }

    async fn with_permit<T: Send + 'static>(
        &self,
        permits: &Arc<Semaphore>,
        work: impl FnOnce(Arc<Fleet>, Timestamp) -> T + Send + 'static,
    ) -> ApiResult<T> {
        let permit = acquire(permits).await?;
        let snapshot = Arc::clone(&self.snapshot);
        blocking::run(move || {
            // The permit goes with the work, which outlives a caller who hangs up.
            let _permit = permit;
            work(snapshot.fleet(), snapshot.now())
        })
        .await
    }
}

async fn acquire(permits: &Arc<Semaphore>) -> ApiResult<OwnedSemaphorePermit> {
    match tokio::time::timeout(QUEUE_TIMEOUT, Arc::clone(permits).acquire_owned()).await {
        Ok(Ok(permit)) => Ok(permit),
        _ => Err(ApiError::busy()),
    }
}
