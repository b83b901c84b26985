//! The library rules. docs/libraries.md states them.

mod first_names;
mod floors;
mod hazards;
mod rules;

pub use self::floors::{Floor, Libraries, LibraryQuery, SafeCuda};
pub(crate) use self::hazards::{Hazard, all_hazards, hazards, lacks_target, toolkits_with};
pub(crate) use self::rules::{effect_of_hazard, first_version_with, first_version_without};
