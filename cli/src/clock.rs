//! The moment at which a node's silence is judged.

use std::time::SystemTime;

use gpufleet_compat::Timestamp;

pub(crate) fn now() -> Timestamp {
    SystemTime::now().into()
}

/// An export is judged at the moment when it was made, and any other inventory now.
pub(crate) fn as_of(exported_at: Option<Timestamp>) -> Timestamp {
    exported_at.unwrap_or_else(now)
}
