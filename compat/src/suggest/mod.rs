//! Says which prebuilt package suits a fleet. docs/suggest.md states the rules.

mod answer;
mod choice;
mod hosts;
mod limits;
mod query;
mod suggester;

pub use self::answer::{SuggestedBuild, Suggestion};
pub use self::query::SuggestQuery;
pub(crate) use self::suggester::suggest;
