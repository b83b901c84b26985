//! Follows the stored artifacts and the snapshot, judges what is new, and records each change of a verdict.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use gpufleet_compat::ArtifactName;
use gpufleet_compat::internal::{CodePool, FleetView};
use itertools::Itertools;
use tokio::task::{JoinSet, block_in_place};

use super::board::Verdicts;
use super::downtime::Downtime;
use super::round::Round;
use super::tracked::Tracked;
use crate::database::Database;
use crate::store::{ArtifactRow, StoreError, StoreResult, VerdictRecord};

const PAUSE: Duration = Duration::from_secs(1);
/// After so long a round shows what it has, and the next goes on with the rest.
const LONGEST_JUDGING: Duration = Duration::from_secs(1);

pub(crate) async fn keep_judging(database: Database, verdicts: Arc<Verdicts>) {
    let mut task = JoinSet::new();
    loop {
        task.spawn(judge_rounds(database.clone(), Arc::clone(&verdicts)));
        if let Some(Err(bug)) = task.join_next().await {
            tracing::error!("the judging of artifacts broke off, and starts again: {bug}");
        }
        tokio::time::sleep(PAUSE).await;
    }
}

async fn judge_rounds(database: Database, verdicts: Arc<Verdicts>) {
    let view = Arc::clone(&verdicts.round.borrow().view);
    let mut judge = Judge {
        database,
        verdicts,
        fingerprint: None,
        artifacts: BTreeMap::new(),
        pool: CodePool::default(),
        view,
        view_number: 0,
        fleet_version: None,
        downtime: None,
    };
    loop {
        // A failure is logged where it arises, and leaves the verdicts to grow old.
        match judge.round().await {
            Ok(Progress::Unfinished) => tokio::task::yield_now().await,
            Ok(Progress::Finished) => {
                _ = tokio::time::timeout(PAUSE, judge.verdicts.round_wanted.notified()).await
            }
            Err(_) => tokio::time::sleep(PAUSE).await,
        }
    }
}

enum Progress {
    Finished,
    Unfinished,
}

struct Judge {
    database: Database,
    verdicts: Arc<Verdicts>,
    /// Of the rows that `artifacts` has.
    fingerprint: Option<String>,
    artifacts: BTreeMap<ArtifactName, Tracked>,
    pool: CodePool,
    view: Arc<FleetView>,
    view_number: u64,
    /// The snapshot's, from before `view` was taken.
    fleet_version: Option<u64>,
    /// `None` until the fleet is loaded.
    downtime: Option<Downtime>,
}

impl Judge {
    /// The fleet is read after the rows. So it is no older than any verdict in them, whichever server recorded that.
    async fn round(&mut self) -> StoreResult<Progress> {
        let began = Instant::now();
        self.read_artifacts().await?;
        if !self.artifacts.is_empty() {
            self.database.snapshot().catch_up().await;
        }
        self.database.snapshot().ensure_reachable().map_err(|_| StoreError::NoAnswer)?;
        self.renew_view();
        let unrecorded =
            if self.artifacts.is_empty() { Vec::new() } else { block_in_place(|| self.judge(began)) };
        let recorded = if unrecorded.is_empty() {
            Ok(())
        } else {
            self.database.query(|store| store.record_verdicts(&unrecorded)).await
        };
        let artifacts =
            self.artifacts.iter().map(|(name, own)| (name.clone(), own.artifact.clone())).collect();
        let round = Round { began: Some(began), view: Arc::clone(&self.view), artifacts };
        let is_finished = round.is_finished();
        self.verdicts.round.send_replace(Arc::new(round));
        recorded.map(|()| if is_finished { Progress::Finished } else { Progress::Unfinished })
    }

    async fn read_artifacts(&mut self) -> StoreResult<()> {
        let fingerprint = Some(self.database.query(|store| store.artifacts_fingerprint()).await?);
        if fingerprint == self.fingerprint {
            return Ok(());
        }
        let rows = self.database.query(|store| store.artifacts()).await?;
        self.artifacts.retain(|name, _| rows.binary_search_by(|row| row.name.cmp(name)).is_ok());
        for row in rows {
            match self.artifacts.get_mut(&row.name) {
                Some(known) if known.is_same_check(&row) => known.artifact.row = row,
                _ => self.load(row).await?,
            }
        }
        self.pool.forget_unused();
        self.fingerprint = fingerprint;
        Ok(())
    }

    async fn load(&mut self, row: ArtifactRow) -> StoreResult<()> {
        let description =
            self.database.query(|store| store.artifact_description(row.description_key)).await?;
        // It was replaced or removed just now, so the rows must be read again.
        let description = description.ok_or(StoreError::NoAnswer)?;
        let name = row.name.clone();
        let tracked = block_in_place(|| Tracked::new(row, &description, &mut self.pool));
        self.artifacts.insert(name, tracked);
        Ok(())
    }

    /// A heartbeat leaves the snapshot's version, and so the view, as they are.
    fn renew_view(&mut self) {
        let snapshot = self.database.snapshot();
        let version = Some(snapshot.version());
        if version != self.fleet_version || self.artifacts.values().any(Tracked::depends_on_time) {
            self.view = Arc::new(FleetView::new(snapshot.fleet(), snapshot.now()));
            self.view_number += 1;
            self.fleet_version = version;
        }
        self.downtime.get_or_insert_with(|| Downtime::before(self.view.fleet(), self.view.now()));
    }

    /// Those that have waited longest come first. Returns the lines that the histories lack.
    fn judge(&mut self, began: Instant) -> Vec<(ArtifactRow, VerdictRecord)> {
        let deadline = Instant::now() + LONGEST_JUDGING;
        let mut unrecorded = Vec::new();
        for tracked in self.artifacts.values_mut().sorted_by_key(|tracked| tracked.artifact.current_at) {
            let silence = tracked.artifact.row.options.seen_within.zip(self.downtime.as_ref());
            tracked.artifact.awaits_agents =
                silence.is_some_and(|(period, downtime)| downtime.hides_agents(period));
            if tracked.artifact.awaits_agents {
                continue;
            }
            if !tracked.is_judged_on(self.view_number) && Instant::now() < deadline {
                let judged_kinds = tracked.judge(&self.view, self.view_number);
                self.verdicts.judged_kinds.fetch_add(judged_kinds as u64, Ordering::Relaxed);
            }
            if tracked.is_judged_on(self.view_number) {
                tracked.artifact.current_at = Some(began);
                unrecorded.extend(
                    tracked.unrecorded_verdict().map(|verdict| (tracked.artifact.row.clone(), verdict)),
                );
            }
        }
        unrecorded
    }
}
