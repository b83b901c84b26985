//! The packages and images that others build, and which of them run on which nodes. docs/suggest.md states the rules.

mod choose;
mod fit;
mod host;
mod install;
mod rows;
mod variant;

pub(crate) use self::choose::{fewest_variants, replacement};
pub(crate) use self::fit::{Fit, Obstacle};
pub(crate) use self::host::Host;
pub(crate) use self::install::Install;
pub use self::variant::Prebuilt;
pub(crate) use self::variant::Variant;
