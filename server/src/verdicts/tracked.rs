//! One artifact, as the judge follows it: its verdict, and whether its history lacks that.

use std::sync::Arc;
use std::time::{Duration, Instant};

use gpufleet_compat::internal::{CodePool, FleetView, Standing, StoredCheck};
use gpufleet_compat::{CheckRequest, from_json};

use super::round::JudgedArtifact;
use crate::store::{ArtifactRow, VerdictRecord};

/// A server that did not see a change leaves it for this long to one that did, and so can name its cause.
const TIME_FOR_OTHERS: Duration = Duration::from_secs(3);

pub(super) struct Tracked {
    pub(super) artifact: JudgedArtifact,
    /// The number of the view that its standing is for.
    view_number: Option<u64>,
    /// The last standing with the signature that the history ends with.
    recorded: Option<Arc<Standing>>,
    /// Since when its verdict has differed from the history's, for no known cause.
    unexplained_since: Option<Instant>,
}

impl Tracked {
    pub(super) fn new(row: ArtifactRow, description: &str, pool: &mut CodePool) -> Self {
        let mut read = || {
            let request: CheckRequest = from_json(description.as_bytes())?;
            anyhow::Ok(Arc::new(StoredCheck::new(&request, &row.options, pool)?))
        };
        let check =
            read().map_err(|error| format!("Its description cannot be read; add it again ({error})").into());
        let artifact = JudgedArtifact { row, check, standing: None, current_at: None, awaits_agents: false };
        Self { artifact, view_number: None, recorded: None, unexplained_since: None }
    }

    pub(super) fn is_same_check(&self, row: &ArtifactRow) -> bool {
        let own = &self.artifact.row;
        (own.description_key, &own.options) == (row.description_key, &row.options)
    }

    /// Whether its verdict can change while the fleet does not.
    pub(super) fn depends_on_time(&self) -> bool {
        self.artifact.row.options.seen_within.is_some()
    }

    pub(super) fn is_judged_on(&self, view_number: u64) -> bool {
        self.view_number == Some(view_number)
    }

    /// Returns how many kinds of node it had not met.
    pub(super) fn judge(&mut self, view: &FleetView, view_number: u64) -> usize {
        // The history may have got the last standing only after its round.
        self.note_if_recorded();
        let Ok(check) = &self.artifact.check else { return 0 };
        let standing = check.standing(view, self.artifact.standing.as_deref());
        let judged_kinds = standing.judged_kinds;
        self.artifact.standing = Some(Arc::new(standing));
        self.view_number = Some(view_number);
        judged_kinds
    }

    /// True if the history ends with its standing.
    fn note_if_recorded(&mut self) -> bool {
        let JudgedArtifact { standing, row, .. } = &self.artifact;
        let is_recorded = standing.as_ref().is_some_and(|standing| standing.signature == row.signature);
        if is_recorded {
            self.recorded.clone_from(standing);
            self.unexplained_since = None;
        }
        is_recorded
    }

    /// The line that its history lacks. Its standing must be for a fleet that was read after its row.
    pub(super) fn unrecorded_verdict(&mut self) -> Option<VerdictRecord> {
        if self.note_if_recorded() {
            return None;
        }
        let (check, standing) = self.artifact.judged()?;
        let recorded_signature = self.artifact.row.signature;
        let record =
            |message, nodes| VerdictRecord { ok: standing.ok, signature: standing.signature, message, nodes };
        if let Some(recorded) = self.recorded.as_deref().filter(|own| own.signature == recorded_signature) {
            let change = check.change(recorded, standing);
            return Some(record(change.message, change.nodes));
        }
        let is_left_to_us =
            self.unexplained_since.get_or_insert_with(Instant::now).elapsed() > TIME_FOR_OTHERS;
        let message = format!(
            "{}. No server was running when the fleet changed, or a newer gpufleet judges it differently",
            standing.message()
        );
        is_left_to_us.then(|| record(message, check.failing_nodes(standing)))
    }
}
