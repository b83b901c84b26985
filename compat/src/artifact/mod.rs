//! Checks that are kept while the fleet changes. docs/artifacts.md states their rules.

mod answer;
mod change;
mod code_pool;
mod impact;
mod standing;
mod stored_check;
mod view;

pub use self::answer::{ArtifactImpact, ArtifactOptions, Impact, NodeCounts};
pub use self::change::VerdictChange;
pub use self::code_pool::CodePool;
pub use self::standing::Standing;
pub use self::stored_check::StoredCheck;
pub use self::view::FleetView;
