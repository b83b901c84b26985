//! What every request can reach.

use std::sync::Arc;
use std::time::Duration;

use gpufleet_compat::{Finding, Fleet, NodeId, Period, Timestamp};
use tokio::sync::Semaphore;

use crate::access::{Sessions, secret};
use crate::batch::Batcher;
use crate::cache::Cache;
use crate::error::ApiError;
use crate::metrics::Metrics;
use crate::snapshot::Snapshot;
use crate::store::{Incoming, Store};

/// How long a question waits for its turn.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(10);
/// For a database that answers the snapshot's reads, but not this.
const DATABASE_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) struct App {
    pub(crate) store: Store,
    pub(crate) snapshot: Snapshot,
    pub(crate) cache: Cache,
    pub(crate) metrics: Metrics,
    pub(crate) reports: Batcher<Incoming>,
    pub(crate) enrolments: Batcher<(NodeId, secret::Hash)>,
    pub(crate) admin_hash: Option<secret::Hash>,
    pub(crate) sessions: Sessions,
    pub(crate) max_stale: Period,
    pub(crate) logs_requests: bool,
    pub(crate) turns: Turns,
}

/// Bounds the work on the fleet that runs at once. Long work has turns of its own, so it cannot keep plans waiting.
pub(crate) struct Turns {
    brief: Arc<Semaphore>,
    long: Arc<Semaphore>,
}

impl Default for Turns {
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(2, usize::from);
        Self { brief: Semaphore::new(4 * cores).into(), long: Semaphore::new(cores.div_ceil(2)).into() }
    }
}

impl App {
    pub(crate) fn requires_tokens(&self) -> bool {
        self.admin_hash.is_some() || self.snapshot.credentials.exist()
    }

    /// Gives up as soon as Postgres is known to be away. A link that is cut answers nothing, not even an error.
    pub(crate) async fn ask<T, E: Into<ApiError>>(
        &self,
        query: impl Future<Output = Result<T, E>>,
    ) -> Result<T, ApiError> {
        tokio::select! {
            biased;
            () = self.snapshot.until_away() => Err(ApiError::database_unavailable()),
            outcome = tokio::time::timeout(DATABASE_TIMEOUT, query) => {
                outcome.map_err(|_| ApiError::database_unavailable())?.map_err(Into::into)
            }
        }
    }

    /// As `ask`, and the change shows in this server's answers before it is acknowledged.
    pub(crate) async fn change<T, E: Into<ApiError>>(
        &self,
        write: impl Future<Output = Result<T, E>>,
    ) -> Result<T, ApiError> {
        let outcome = self.ask(write).await?;
        self.snapshot.catch_up().await;
        Ok(outcome)
    }

    /// The warning that an answer from the snapshot needs, if any.
    pub(crate) fn staleness(&self) -> Option<Finding> {
        self.snapshot.stale_for().map(|age| Finding::of_stale_snapshot(age, self.max_stale))
    }

    /// Heartbeats reach the fleet in memory within a second, which only a question about short silences can tell.
    /// True if this is one, and so has waited for them.
    pub(crate) async fn show_heartbeats_for(&self, silence: Option<Period>) -> bool {
        let is_short = silence.is_some_and(|silence| silence < Period::SILENCE);
        if is_short {
            self.snapshot.catch_up().await;
        }
        is_short
    }

    /// Works on the fleet off the async threads, since a pass over a large one takes milliseconds.
    pub(crate) async fn with_fleet<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(Arc<Fleet>, Timestamp) -> T + Send + 'static,
    ) -> Result<T, ApiError> {
        self.in_turn(&self.turns.brief, work).await
    }

    /// For work whose size the caller chooses.
    pub(crate) async fn with_fleet_at_length<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(Arc<Fleet>, Timestamp) -> T + Send + 'static,
    ) -> Result<T, ApiError> {
        self.in_turn(&self.turns.long, work).await
    }

    async fn in_turn<T: Send + 'static>(
        self: &Arc<Self>,
        turns: &Arc<Semaphore>,
        work: impl FnOnce(Arc<Fleet>, Timestamp) -> T + Send + 'static,
    ) -> Result<T, ApiError> {
        let turn = tokio::time::timeout(QUEUE_TIMEOUT, Arc::clone(turns).acquire_owned()).await;
        let (turn, app) = (turn.map_err(|_| ApiError::busy())?, Arc::clone(self));
        // The turn goes with the work, which outlives a caller who hangs up.
        let work = move || (work(app.snapshot.fleet(), app.snapshot.now()), turn).0;
        Ok(tokio::task::spawn_blocking(work).await?)
    }
}
