//! All artifacts, as one pass of the judge left them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use gpufleet_compat::internal::{FleetView, Standing, StoredCheck};
use gpufleet_compat::{ArtifactName, Impact, Timestamp, WhatIf, WhatIfError};
use itertools::Itertools;

use crate::store::ArtifactRow;

#[derive(Clone)]
pub(crate) struct JudgedArtifact {
    pub(crate) row: ArtifactRow,
    /// The error says why this release cannot judge it.
    pub(crate) check: Result<Arc<StoredCheck>, Arc<str>>,
    pub(crate) standing: Option<Arc<Standing>>,
    /// `standing` has every change of the fleet that was committed before then.
    pub(crate) current_at: Option<Instant>,
    /// It leaves out silent nodes, and all are silent only because no server was there to hear them.
    pub(crate) awaits_agents: bool,
}

impl JudgedArtifact {
    pub(crate) fn judged(&self) -> Option<(&StoredCheck, &Standing)> {
        self.check.as_deref().ok().zip(self.standing.as_deref())
    }
}

pub(crate) struct Round {
    /// It has every artifact that was committed before then. `None` until the first.
    pub(crate) began: Option<Instant>,
    pub(crate) view: Arc<FleetView>,
    pub(crate) artifacts: BTreeMap<ArtifactName, JudgedArtifact>,
}

impl Default for Round {
    fn default() -> Self {
        let view = Arc::new(FleetView::new(Arc::default(), Timestamp::default()));
        Self { began: None, view, artifacts: BTreeMap::new() }
    }
}

impl Round {
    /// Whether no artifact waits to be judged.
    pub(crate) fn is_finished(&self) -> bool {
        self.artifacts.values().all(|artifact| {
            artifact.current_at == self.began || artifact.check.is_err() || artifact.awaits_agents
        })
    }

    /// The same artifacts on the fleet as `change` would leave it, and what that does to them. It must be finished.
    pub(crate) fn imagine(&self, change: &WhatIf) -> Result<(Self, Impact), WhatIfError> {
        let view = Arc::new(self.view.imagine(change)?);
        let judge = |artifact: &JudgedArtifact| {
            let Some((check, today)) = artifact.judged() else {
                return (artifact.clone(), Impact::default());
            };
            let after = check.standing(&view, Some(today));
            let impact = check.impact(&artifact.row.name, change, today, &after);
            (JudgedArtifact { standing: Some(Arc::new(after)), ..artifact.clone() }, impact)
        };
        let (artifacts, impacts): (Vec<_>, Vec<_>) =
            on_every_core(&self.artifacts.values().collect_vec(), judge).into_iter().unzip();
        let artifacts = artifacts.into_iter().map(|artifact| (artifact.row.name.clone(), artifact)).collect();
        Ok((Self { began: self.began, view, artifacts }, Impact::joined(impacts)))
    }
}

fn on_every_core<T: Send>(
    artifacts: &[&JudgedArtifact],
    work: impl Fn(&JudgedArtifact) -> T + Sync,
) -> Vec<T> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        let parts = artifacts.chunks(artifacts.len().div_ceil(cores).max(1));
        let threads = parts
            .map(|part| scope.spawn(|| part.iter().map(|artifact| work(artifact)).collect_vec()))
            .collect_vec();
        // A part that is lost must fail the whole request, and not shorten its answer.
        threads
            .into_iter()
            .flat_map(|thread| thread.join().unwrap_or_else(|bug| std::panic::resume_unwind(bug)))
            .collect()
    })
}
