//! What every request can reach.

use std::sync::Arc;
use std::time::SystemTime;

use gpufleet_compat::{Fleet, Timestamp};

use crate::error::ApiError;
use crate::snapshot::Snapshot;
use crate::store::Store;

pub(crate) struct App {
    pub(crate) store: Store,
    pub(crate) snapshot: Snapshot,
}

impl App {
    /// Makes a committed write show in this server's answers before it is acknowledged.
    pub(crate) async fn show_write(&self) {
        // The write stands either way, and `Snapshot::follow` brings it in once Postgres is back.
        if let Err(error) = self.snapshot.catch_up(&self.store).await {
            tracing::warn!("a write is committed but not yet shown: {error}");
        }
    }

    /// Works on the fleet off the async threads, since a pass over a large one takes milliseconds.
    pub(crate) async fn with_fleet<T: Send + 'static>(
        &self,
        work: impl FnOnce(Arc<Fleet>, Timestamp) -> T + Send + 'static,
    ) -> Result<T, ApiError> {
        let fleet = self.snapshot.fleet();
        Ok(tokio::task::spawn_blocking(move || work(fleet, SystemTime::now().into())).await?)
    }
}
