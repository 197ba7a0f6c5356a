//! The clock by which records expire.
//!
//! A record must not expire while its partner is only kept from the join. So the clock adds up short
//! ticks, which leaves out any time in which the engine was stopped, and it stands still while a
//! backlog or an error may be holding up a source. A smaller backlog delays expiry by its age.

use std::time::{Duration, Instant};

use crate::processor::Session;
use crate::processor::backlog::Backlog;

/// The clock ticks this often within a record's time, but within these bounds.
const TICKS: u32 = 20;
const SHORTEST_TICK: Duration = Duration::from_millis(50);
const LONGEST_TICK: Duration = Duration::from_secs(5);
/// After a start, sources need time to find what came meanwhile. No record expires for this long, or
/// for its own time if that is less.
const LONGEST_GRACE: Duration = Duration::from_secs(60);

pub(super) struct Clock {
    within: Duration,
    /// What it showed at its start, in milliseconds.
    start: i64,
    running: Duration,
    seen: Option<Instant>,
    /// The age of the oldest FlowFile on its way to the join, in milliseconds. `None` if unknown.
    lag: Option<i64>,
}

impl Clock {
    pub fn new(within: Duration, start: i64) -> Self {
        Self { within, start, running: Duration::ZERO, seen: None, lag: None }
    }

    /// Notes how things stand at the start of a run. Under `--once` no time passes.
    pub fn observe(&mut self, session: &Session) {
        if session.is_once() {
            return;
        }
        self.lag = match session.backlog() {
            Backlog::None => Some(0),
            Backlog::Since(oldest) => Some(session.now().saturating_sub(oldest).max(0)),
            Backlog::Unknown => None,
        };
        let now = Instant::now();
        if let Some(seen) = self.seen.replace(now).filter(|_| self.lag.is_some()) {
            self.running += (now - seen).min(2 * self.tick());
        }
    }

    pub fn now(&self) -> i64 {
        self.start + millis(self.running)
    }

    /// The records that arrived at this time or before have waited long enough.
    pub fn expired_until(&self) -> Option<i64> {
        let lag = self.lag.filter(|_| self.running >= self.within.min(LONGEST_GRACE))?;
        Some(self.now().saturating_sub(lag).saturating_sub(millis(self.within)))
    }

    /// Whether a restart would set it back by too much if it was last saved at `saved`.
    pub fn needs_saving(&self, saved: i64) -> bool {
        self.now() - saved >= millis((self.within / 10).max(Duration::from_secs(1)))
    }

    pub fn tick(&self) -> Duration {
        (self.within / TICKS).clamp(SHORTEST_TICK, LONGEST_TICK)
    }
}

fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}
