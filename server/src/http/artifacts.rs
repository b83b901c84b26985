//! Artifacts as they are served, by the API and the dashboard alike.

use std::sync::Arc;

use gpufleet_api::{Artifact, ArtifactImage};
use gpufleet_compat::internal::{FleetView, Standing, StoredCheck};
use gpufleet_compat::{ArtifactName, CheckQuery, Impact, WhatIf};

use super::app::App;
use super::error::{ApiError, ApiResult};
use super::work::Lane;
use crate::verdicts::{JudgedArtifact, Reading, Round};

/// Without its check.
pub(super) fn summary(artifact: &JudgedArtifact, is_current: bool) -> Artifact {
    let row = &artifact.row;
    let mut served = Artifact::new(row.name.clone(), row.added_at, row.options.clone());
    served.description_bytes = row.description_bytes;
    served.message = match &artifact.check {
        Ok(_) if artifact.awaits_agents => "It is judged once the agents have had time to report".to_owned(),
        Ok(_) => "It is not judged yet".to_owned(),
        Err(cause) => cause.to_string(),
    };
    if let Ok(check) = &artifact.check {
        served.images = images(check);
    }
    if let Some(standing) = &artifact.standing {
        set_verdict(&mut served, standing, is_current);
    }
    served
}

pub(super) fn images(check: &StoredCheck) -> Vec<ArtifactImage> {
    check.images().iter().map(|image| ArtifactImage::new(image.name.clone(), image.digest.clone())).collect()
}

pub(super) fn set_verdict(served: &mut Artifact, standing: &Standing, is_current: bool) {
    served.is_current = is_current;
    served.ok = is_current && standing.ok;
    served.nodes = Some(standing.nodes);
    served.message = standing.message();
    if !is_current {
        served.message = format!("The verdict is not current. The last one was: {}", served.message);
    }
}

impl App {
    /// Also without Postgres, if this server has known it.
    pub(super) async fn artifact(
        &self,
        name: &ArtifactName,
    ) -> ApiResult<(JudgedArtifact, Arc<StoredCheck>, bool)> {
        let reading = self.verdicts.listed().await;
        let is_as_stored = reading.has_every_artifact();
        let Some(artifact) = reading.round.artifacts.get(name) else {
            return Err(if is_as_stored {
                ApiError::no_such_artifact(name)
            } else {
                ApiError::verdicts_not_current()
            });
        };
        let check = artifact.check.clone().map_err(ApiError::internal)?;
        Ok((artifact.clone(), check, is_as_stored))
    }

    /// With a check that is made now. `adapt` may narrow that, and `change` moves all to an imagined fleet.
    pub(super) async fn checked_artifact(
        &self,
        name: &ArtifactName,
        change: Option<WhatIf>,
        adapt: impl FnOnce(&mut CheckQuery),
    ) -> ApiResult<Artifact> {
        let (mut artifact, stored, is_as_stored) = self.artifact(name).await?;
        let mut query = stored.query().clone();
        adapt(&mut query);
        let lane = if change.is_some() { Lane::WhatIfs } else { Lane::Checks };
        let work = move |fleet, now| {
            let mut view = FleetView::new(fleet, now);
            if let Some(change) = &change {
                view = view.imagine(change)?;
            }
            let check = view.fleet().check(&stored.request(), &query, view.now())?;
            artifact.standing = Some(Arc::new(stored.standing(&view, artifact.standing.as_deref())));
            ApiResult::Ok((artifact, check))
        };
        let (artifact, mut check) = self.with_fleet(lane, work).await??;
        let is_current = is_as_stored && !artifact.awaits_agents && self.snapshot.stale_for().is_none();
        check.warnings.extend(self.warnings());
        let mut served = summary(&artifact, is_current);
        served.check = Some(check);
        Ok(served)
    }

    /// It is refused unless every verdict is current, since an artifact that is left out would pass unseen.
    pub(super) async fn imagine(&self, reading: &Reading, change: WhatIf) -> ApiResult<(Round, Impact)> {
        let round = Arc::clone(&reading.round);
        if let Some((name, cause)) =
            round.artifacts.iter().find_map(|(name, own)| Some((name, own.check.as_ref().err()?)))
        {
            return Err(ApiError::internal(format!("{name}: {cause}")));
        }
        if !reading.is_all_current() {
            return Err(ApiError::verdicts_not_current());
        }
        let (imagined, mut impact) = self.lanes.run(Lane::WhatIfs, move || round.imagine(&change)).await??;
        impact.warnings = self.warnings();
        Ok((imagined, impact))
    }
}
