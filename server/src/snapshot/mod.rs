//! The database in memory. It changes only by reading what Postgres has committed, never by a handler's say-so, so
//! a dropped request or another server's write cannot leave it wrong. Heartbeats alone are noted here first.

mod credentials;
mod descriptions;
mod follower;
mod heartbeats;
mod mirror;
mod plan_watch;
mod progress;
mod state;

pub(crate) use self::follower::Follower;
pub(crate) use self::heartbeats::HeartbeatEffect;
pub(crate) use self::progress::TIME_TO_BE_HEARD;
pub(crate) use self::state::{Snapshot, SnapshotError};
