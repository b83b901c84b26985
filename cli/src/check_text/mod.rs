//! A check and its causes, for a person. Several commands show them.

mod causes;
mod explain;
mod tables;

pub(crate) use self::causes::{count_and_first_names, lines_of_cause, lines_of_result, paragraph_of_cause};
pub(crate) use self::explain::{check, warning};
pub(crate) use self::tables::results_by_binary;
