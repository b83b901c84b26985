//! The ids of hosts that claim the same id. A host may enrol again, but never erase another. When two claim one id,
//! the earlier is kept as a node of its own, and both have a problem until a person retires one.

use gpufleet_compat::internal::Code;
use gpufleet_compat::{NodeId, Problem, Text};

use super::error::{StoreError, StoreResult};

pub(super) const CONFLICT: &str = Code::IdentityConflict.as_str();
const INFIX: &str = ":claimant-";
const MAX_CLAIMANTS: u8 = 8;

/// The id that a node's id was derived from, or that id itself.
pub(super) fn claimed_part(id: &NodeId) -> &str {
    id.as_str().split(INFIX).next().unwrap_or_default()
}

/// The id that this one says its host was displaced from.
pub(super) fn displaced_from(id: &NodeId) -> Option<NodeId> {
    let (claimed, _) = id.as_str().split_once(INFIX)?;
    claimed.parse().ok()
}

fn displaced_id(id: &NodeId, number: u8) -> Option<NodeId> {
    format!("{id}{INFIX}{number}").parse().ok()
}

/// The first id for a host that is displaced from `id`, among those not taken.
pub(super) fn free_displaced_id(id: &NodeId, is_taken: impl Fn(&NodeId) -> bool) -> StoreResult<NodeId> {
    let mut candidates = (2..=MAX_CLAIMANTS).filter_map(|number| displaced_id(id, number));
    let free = candidates.find(|candidate| !is_taken(candidate));
    free.ok_or_else(|| StoreError::TooManyClaimants { id: id.clone(), max: MAX_CLAIMANTS })
}

/// An id that enrols must leave room for the ids of displaced hosts, and must not look like one.
pub(crate) fn ensure_claimable(id: &NodeId) -> StoreResult<()> {
    if id.as_str().contains(INFIX) || displaced_id(id, MAX_CLAIMANTS).is_none() {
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
