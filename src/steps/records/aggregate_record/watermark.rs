//! Decides how far time has come, from the times of the records in their order.
//!
//! A small step forward is believed at once. A large one may be a wrong clock, and believing it would
//! make every other record late. So it is believed only when such records outnumber the rest. A step
//! that overtakes the engine's clock counts as large.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

/// A jump is believed once the records past it outnumber those before it by this many.
const VOTES: usize = 10;
/// Clocks that work can differ by this many microseconds.
const SKEW: i64 = 60_000_000;
/// No zone and no usual error puts a record's time this many microseconds after its arrival.
const DAY: i64 = 86_400_000_000;

/// In microseconds.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub lateness: i64,
    pub max_jump: i64,
    /// When the records came, by the engine's clock. `i64::MAX` if that is not known.
    pub arrival: i64,
}

impl Limits {
    #[inline]
    fn is_future(self, time: i64, margin: i64) -> bool {
        time > self.arrival.saturating_add(margin)
    }

    /// Whether the step `from` one time `to` another takes it more than `margin` past the arrival.
    #[inline]
    fn overtakes_clock(self, from: i64, to: i64, margin: i64) -> bool {
        self.is_future(to, margin) && !self.is_future(from, margin)
    }

    #[inline]
    fn is_jump(self, from: i64, to: i64) -> bool {
        to > from + self.max_jump || self.overtakes_clock(from, to, SKEW)
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Watermark {
    /// The latest time that is believed.
    latest: Option<i64>,
    /// Windows that end at this time or before have closed. It is kept, so that a longer `lateness`
    /// opens none of them again.
    closed_until: Option<i64>,
    /// The earliest end of any window so far.
    first_end: Option<i64>,
    /// The times of the records that vote for a jump, oldest first.
    ahead: VecDeque<i64>,
}

impl Watermark {
    #[inline]
    pub fn closed_until(&self) -> i64 {
        self.closed_until.unwrap_or(i64::MIN)
    }

    pub fn latest(&self) -> i64 {
        self.latest.unwrap_or_default()
    }

    /// Starts afresh if `time` is far behind, and no window has closed yet. Nothing then says that it
    /// is this record whose time is wrong, and not the first.
    #[inline]
    pub fn reconsider(&mut self, time: i64, limits: Limits) {
        let is_far_behind = self.latest.is_some_and(|latest| limits.is_jump(time, latest));
        if is_far_behind && self.closed_until < self.first_end && time < self.closed_until() {
            self.latest = None;
            self.closed_until = None;
        }
    }

    /// Notes a record that was not late, whose first window ends at `end`.
    #[inline]
    pub fn observe(&mut self, time: i64, end: i64, limits: Limits) {
        self.first_end = Some(self.first_end.map_or(end, |first| first.min(end)));
        match self.latest {
            // However many such records come, those of the present would be late for ever.
            Some(latest) if limits.overtakes_clock(latest, time, DAY) => {}
            Some(latest) if !limits.is_jump(latest, time) => {
                self.ahead.pop_front();
                self.advance(time, limits);
            }
            None if !limits.is_future(time, DAY) => {
                self.ahead.clear();
                self.advance(time, limits);
            }
            _ => {
                self.ahead.push_back(time);
                if self.ahead.len() >= VOTES {
                    self.jump(limits);
                }
            }
        }
    }

    /// Moves on to the earliest vote, and from there by small steps through the others.
    fn jump(&mut self, limits: Limits) {
        let mut votes = Vec::from_iter(self.ahead.iter().copied());
        votes.sort_unstable();
        let mut reached = votes[0];
        for time in votes {
            if !limits.is_jump(reached, time) {
                reached = time;
            }
        }
        self.ahead.retain(|time| *time > reached);
        self.advance(reached, limits);
    }

    #[inline]
    fn advance(&mut self, time: i64, limits: Limits) {
        self.latest = self.latest.max(Some(time));
        self.closed_until = self.closed_until.max(Some(time - limits.lateness));
    }
}
