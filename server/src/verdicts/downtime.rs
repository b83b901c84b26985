//! After a time without any server, every agent looks silent. That must not change the verdict of an artifact with
//! `seen_within`.

use std::time::{Duration, Instant};

use gpufleet_compat::{Fleet, Period, Timestamp};

use crate::snapshot::TIME_TO_BE_HEARD;

pub(super) struct Downtime {
    /// For how long no agent had been heard when this server first had the fleet.
    length: Duration,
    ended: Instant,
}

impl Downtime {
    pub(super) fn before(fleet: &Fleet, now: Timestamp) -> Self {
        let last_heard = fleet.nodes().filter_map(|node| node.last_seen).max();
        Self {
            length: last_heard.map_or(Duration::ZERO, |time| now.since(time).into()),
            ended: Instant::now(),
        }
    }

    /// Whether living agents may still count as silent for that long.
    pub(super) fn hides_agents(&self, seen_within: Period) -> bool {
        let period = Duration::from(seen_within);
        self.length > period && self.ended.elapsed() < period.min(TIME_TO_BE_HEARD)
    }
}
