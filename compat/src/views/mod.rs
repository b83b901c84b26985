//! Answers that describe a fleet, for people and for the dashboard.

mod matrix;
mod overview;
mod problems;
mod search;
mod summary;

pub use self::matrix::{Matrix, MatrixColumn, MatrixRow};
pub use self::overview::Overview;
pub use self::problems::{ProblemGroup, Problems};
pub use self::search::{Found, ReportMatches};
pub use self::summary::{CapabilityCount, DriverCount, Summary};
