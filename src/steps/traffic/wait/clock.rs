//! The time by which FlowFiles and signals expire: milliseconds in which the step was running.
//!
//! A restart goes on from the last stored reading, so a crash can only make a wait longer.

use std::time::Instant;

use bincode::{Decode, Encode};

use crate::processor::Session;

#[derive(Clone, Copy, Default, PartialEq, Encode, Decode)]
pub(super) struct Reading {
    pub running: i64,
    /// The same moment in milliseconds since 1970.
    wall: i64,
}

pub(super) struct Clock {
    start: Instant,
    at_start: i64,
}

impl Clock {
    /// Under `--once` the time since `last` counts too, or else short runs would never expire
    /// anything. That is safe, since such a run expires nothing until it has read all its input.
    pub fn resume(last: Reading, session: &Session) -> Self {
        let was_running = last != Reading::default();
        let downtime = if was_running && session.is_once() { session.now() - last.wall } else { 0 };
        Self { start: Instant::now(), at_start: last.running + downtime.max(0) }
    }

    pub fn read(&self, session: &Session) -> Reading {
        let running = self.at_start + self.start.elapsed().as_millis() as i64;
        Reading { running, wall: session.now() }
    }
}
