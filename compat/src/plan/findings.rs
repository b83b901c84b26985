//! What every stage of planning adds to.

use crate::finding::Findings;

#[derive(Default)]
pub(super) struct PlanFindings {
    pub(super) uncovered: Findings,
    pub(super) warnings: Findings,
}
