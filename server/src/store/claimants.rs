//! The ids of hosts that claim the same id. A host may enrol again, but never erase another. When two claim one id,
//! the earlier is kept as a node of its own, and both have a problem until a person retires one.

use gpufleet_compat::internal::Code;
use gpufleet_compat::{NodeId, Problem, Report, Text};

use super::error::{StoreError, StoreResult};

pub(super) const CONFLICT: &str = Code::IdentityConflict.as_str();
const INFIX: &str = NodeId::CLAIMANT_INFIX;
/// Each report of an id reads all its claimants.
const MAX_CLAIMANTS: u16 = 1000;
/// Of the node that stands for the hosts past that limit, so that no plan calls itself complete without them.
pub(super) const REFUSED_SUFFIX: &str = ":claimant-0";

/// The id that this one says its host was displaced from.
pub(super) fn displaced_from(id: &NodeId) -> Option<NodeId> {
    let (claimed, _) = id.as_str().split_once(INFIX)?;
    claimed.parse().ok()
}

/// The ids for hosts that are displaced from `id`. A long one has room for fewer.
pub(super) fn displaced_ids(id: &NodeId) -> impl Iterator<Item = NodeId> {
    (2..=MAX_CLAIMANTS).map_while(move |number| format!("{id}{INFIX}{number}").parse().ok())
}

pub(super) fn id_for_refused_hosts(id: &NodeId) -> Option<NodeId> {
    format!("{id}{REFUSED_SUFFIX}").parse().ok()
}

pub(super) fn is_for_refused_hosts(id: &NodeId) -> bool {
    id.as_str().ends_with(REFUSED_SUFFIX)
}

/// It has no GPUs and a fault, so its GPUs are unknown.
pub(super) fn report_of_refused_hosts(id: &NodeId) -> Report {
    let message = format!("More hosts claim the id {id} than can be kept, so their reports are refused");
    let mut report = Report::default();
    report.problems.push(Problem::new(Code::ClaimantRefused.as_str(), &message));
    report
}

/// An id that enrols must leave room for the ids of displaced hosts, and must not look like one.
pub(crate) fn ensure_claimable(id: &NodeId) -> StoreResult<()> {
    if id.as_str().contains(INFIX) || displaced_ids(id).next().is_none() {
        return Err(StoreError::IdNotClaimable { reserved: INFIX });
    }
    Ok(())
}

pub(crate) fn identity_conflict(id: &NodeId) -> Problem {
    let message = format!(
        "Several hosts have claimed the id {id}. The earlier ones are kept as {id}{INFIX}N, and all are planned for"
    );
    let mut problem = Problem::new(CONFLICT, &message);
    problem.fix = Some(Text::lossy("Give each host an --id of its own, and retire the nodes that are gone"));
    problem
}
