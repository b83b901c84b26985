//! The artifacts in memory, with their verdicts on the snapshot. Every server judges all of them itself, so a verdict
//! is never read from Postgres, and none outlives the fleet or the release that it was made for.

mod board;
mod downtime;
mod judge;
mod round;
mod tracked;

pub(crate) use self::board::{Reading, Verdicts};
pub(crate) use self::judge::keep_judging;
pub(crate) use self::round::{JudgedArtifact, Round};
