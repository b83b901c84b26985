//! The library rules. docs/libraries.md states them.

mod floors;
mod hazards;
mod rules;

pub use self::floors::{Floor, Libraries, LibraryQuery, SafeCuda};
pub(crate) use self::hazards::{Hazard, all_hazards, hazards};
