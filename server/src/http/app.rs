//! What every request can reach.

use std::sync::Arc;

use gpufleet_compat::Node;
use gpufleet_compat::{Finding, Fleet, NodeId, Period, Timestamp};
use utoipa_axum::router::OpenApiRouter;

use super::access::Authenticator;
use super::error::ApiResult;
use super::metrics::Metrics;
use super::work::{Lane, Lanes};
use crate::database::Database;
use crate::jobs::WriteQueues;
use crate::snapshot::Snapshot;
use crate::store::{NodePart, NodesRead, Store, StoreResult};
use crate::verdicts::Verdicts;

/// Routes of the API, with their part of the OpenAPI document.
pub(super) type Routes = OpenApiRouter<Arc<App>>;

/// How long answers are doubted.
pub(crate) struct Doubts {
    /// Without Postgres for longer, text formats and checks are refused.
    pub(crate) max_stale: Period,
    /// Answers warn of a restore for this long.
    pub(crate) after_restore: Period,
}

pub(crate) struct App {
    pub(super) database: Database,
    pub(super) snapshot: Arc<Snapshot>,
    pub(super) queues: WriteQueues,
    pub(super) verdicts: Arc<Verdicts>,
    pub(super) authenticator: Arc<Authenticator>,
    pub(super) metrics: Arc<Metrics>,
    pub(super) lanes: Lanes,
    doubts: Doubts,
}

impl App {
    pub(crate) fn new(
        database: Database,
        queues: WriteQueues,
        verdicts: Arc<Verdicts>,
        authenticator: Authenticator,
        doubts: Doubts,
    ) -> Self {
        Self {
            snapshot: Arc::clone(database.snapshot()),
            database,
            queues,
            verdicts,
            authenticator: Arc::new(authenticator),
            metrics: Arc::default(),
            lanes: Lanes::new(),
            doubts,
        }
    }

    /// The warnings that an answer from the snapshot needs. Ask after the answer is made, so that none is missed.
    pub(super) fn warnings(&self) -> Vec<Finding> {
        let stale =
            self.snapshot.stale_for().map(|age| Finding::of_stale_snapshot(age, self.doubts.max_stale));
        let is_recent = |at: &Timestamp| self.snapshot.now().since(*at) <= self.doubts.after_restore;
        let restored = self.snapshot.restored_at().filter(is_recent).map(Finding::of_restored_data);
        stale.into_iter().chain(restored).collect()
    }

    /// For a query that changes nothing.
    pub(super) async fn read<'a, T, F>(&'a self, query: impl FnOnce(&'a Store) -> F) -> ApiResult<T>
    where
        F: Future<Output = StoreResult<T>>,
    {
        let _turn = self.lanes.turn(Lane::Reading).await?;
        Ok(self.database.query(query).await?)
    }

    /// Those of `ids`, which ascend, that are in the fleet and fit on a page. It adds the heartbeats that their rows do
    /// not have yet.
    pub(super) async fn nodes(&self, ids: &[NodeId], part: NodePart) -> ApiResult<NodesRead> {
        let mut read = self.read(|store| store.nodes(ids, part)).await?;
        for node in read.nodes.iter_mut().filter(|node| node.last_seen.is_some()) {
            node.last_seen = node.last_seen.max(self.snapshot.heartbeats.unsaved_for(&node.id));
        }
        Ok(read)
    }

    /// `None` if it is retired or unknown.
    pub(super) async fn node(&self, id: &NodeId) -> ApiResult<Option<Node>> {
        let mut read = self.nodes(std::slice::from_ref(id), NodePart::Whole).await?;
        Ok(read.nodes.pop())
    }

    /// The work gets the fleet as it is when its turn comes.
    pub(super) async fn with_fleet<T: Send + 'static>(
        &self,
        lane: Lane,
        work: impl FnOnce(Arc<Fleet>, Timestamp) -> T + Send + 'static,
    ) -> ApiResult<T> {
        let snapshot = Arc::clone(&self.snapshot);
        self.lanes.run(lane, move || work(snapshot.fleet(), snapshot.now())).await
    }
}
