//! Measures how long the input of a step has been quiet.
//!
//! The time is added up in short ticks, and is not kept in the state. So time in which the engine was
//! down, the step was paused or could not take input, or its input was held up on the way, never counts.

use std::time::{Duration, Instant};

use crate::processor::Session;

/// How often a step that waits for quiet looks at its input.
pub(super) const TICK: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Quiet {
    so_far: Duration,
    /// When the step was last seen waiting for input.
    seen: Option<Instant>,
}

impl Quiet {
    /// Notes how things stand at the start of a run.
    pub fn observe(&mut self, session: &Session) {
        let is_blocked = session.room() == 0 && !session.is_scheduled();
        let has_backlog = session.wiring.inlets.iter().any(|inlet| inlet.queue.waiting() > 0);
        if session.is_once() || is_blocked || has_backlog {
            *self = Self::default();
            return;
        }
        let now = Instant::now();
        // A busy flow often has FlowFiles on their way that never reach this step. Starting again
        // for each would put the quiet off for ever.
        if let Some(seen) = self.seen.replace(now).filter(|_| !session.limits.is_held_upstream) {
            // A longer wait means that the step was paused, or that the machine slept.
            self.so_far += (now - seen).min(2 * TICK);
        }
    }

    pub fn so_far(&self) -> Duration {
        self.so_far
    }
}
