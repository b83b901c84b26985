//! How the reading of Postgres goes: when it last worked, and how long it did not.

use std::time::{Duration, Instant};

/// A read that has not ended by then counts as one that failed.
const STALE_AFTER: Duration = Duration::from_secs(5);
/// After an outage, three of an agent's usual intervals.
pub(crate) const TIME_TO_BE_HEARD: Duration = Duration::from_mins(3);

#[derive(Clone, Copy, Default)]
pub(super) struct ReadProgress {
    /// When the last read that worked began.
    pub(super) read_at: Option<Instant>,
    /// How many of this server's writes that read has shown.
    pub(super) writes_shown: u64,
    pub(super) is_unreachable: bool,
    /// Postgres answers, but refuses the read.
    pub(super) has_lasting_fault: bool,
    last_outage: Option<Outage>,
}

/// A time in which agents could not be heard.
#[derive(Clone, Copy)]
struct Outage {
    length: Duration,
    ended: Instant,
}

impl ReadProgress {
    fn is_stale(&self) -> bool {
        self.is_unreachable || self.read_at.is_some_and(|at| at.elapsed() > STALE_AFTER)
    }

    /// The age of the last read, if that is stale.
    pub(super) fn stale_for(&self) -> Option<Duration> {
        let age = self.read_at?.elapsed();
        self.is_stale().then_some(age)
    }

    /// The time that does not count as silence.
    pub(super) fn unheard(&self) -> Duration {
        let recent_outage = self.last_outage.filter(|outage| outage.ended.elapsed() < TIME_TO_BE_HEARD);
        let past = recent_outage.map_or(Duration::ZERO, |outage| outage.length);
        let ongoing = self.stale_for().unwrap_or_default();
        past + ongoing
    }

    pub(super) fn after_read(self, began: Instant, writes_shown: u64) -> Self {
        let last_outage = if self.is_stale() {
            Some(Outage { length: self.unheard(), ended: Instant::now() })
        } else {
            self.last_outage
        };
        Self {
            read_at: Some(began),
            writes_shown,
            is_unreachable: false,
            has_lasting_fault: false,
            last_outage,
        }
    }

    pub(super) fn after_failure(self, has_lasting_fault: bool) -> Self {
        Self { is_unreachable: true, has_lasting_fault, ..self }
    }
}
