//! Where the judge puts each round, and where requests wait for one that is new enough.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use tokio::sync::{Notify, watch};

use super::round::{JudgedArtifact, Round};
use crate::snapshot::Snapshot;

/// The time within which a change of the fleet shows in every verdict.
const PROMISED_DELAY: Duration = Duration::from_secs(5);

pub(crate) struct Verdicts {
    snapshot: Arc<Snapshot>,
    pub(super) round: watch::Sender<Arc<Round>>,
    pub(super) round_wanted: Notify,
    pub(super) judged_kinds: AtomicU64,
}

/// A round, and how new a verdict in it must be to count as current.
pub(crate) struct Reading {
    pub(crate) round: Arc<Round>,
    /// `None` while Postgres is unreachable, when nothing is known to be current.
    since: Option<Instant>,
}

impl Reading {
    fn is_new(&self, moment: Option<Instant>) -> bool {
        self.since.is_some() && moment >= self.since
    }

    pub(crate) fn has_every_artifact(&self) -> bool {
        self.is_new(self.round.began)
    }

    pub(crate) fn is_current(&self, artifact: &JudgedArtifact) -> bool {
        self.is_new(artifact.current_at)
    }

    pub(crate) fn is_all_current(&self) -> bool {
        self.has_every_artifact() && self.round.artifacts.values().all(|artifact| self.is_current(artifact))
    }
}

impl Verdicts {
    pub(crate) fn new(snapshot: Arc<Snapshot>) -> Self {
        Self {
            snapshot,
            round: watch::Sender::default(),
            round_wanted: Notify::new(),
            judged_kinds: AtomicU64::new(0),
        }
    }

    /// How often an artifact has been judged on a kind of node, to keep it current.
    pub(crate) fn judged_kinds(&self) -> u64 {
        self.judged_kinds.load(Ordering::Relaxed)
    }

    /// Without waiting. A verdict in it is current if it is no older than promised.
    pub(crate) fn latest(&self) -> Reading {
        self.reading(Instant::now().checked_sub(PROMISED_DELAY))
    }

    /// Waits a while for a round that has every artifact which is stored now.
    pub(crate) async fn listed(&self) -> Reading {
        self.wait_for(|_| true).await
    }

    /// Waits a while for one in which every verdict is for the fleet as it is now.
    pub(crate) async fn judged(&self) -> Reading {
        self.wait_for(Round::is_finished).await
    }

    async fn wait_for(&self, is_enough: impl Fn(&Round) -> bool) -> Reading {
        let asked = Some(Instant::now());
        self.round_wanted.notify_one();
        let mut rounds = self.round.subscribe();
        tokio::select! {
            _ = rounds.wait_for(|round| round.began >= asked && is_enough(round)) => {}
            _ = self.snapshot.until_unreachable() => {}
            () = tokio::time::sleep(PROMISED_DELAY) => {}
        }
        self.reading(asked)
    }

    fn reading(&self, since: Option<Instant>) -> Reading {
        let since = since.filter(|_| self.snapshot.stale_for().is_none());
        Reading { round: Arc::clone(&self.round.borrow()), since }
    }
}
