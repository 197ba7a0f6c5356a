//! The running part of Wait: what one transaction does, and when the next is due.

use std::sync::Arc;
use std::time::Duration;

use super::clock::Clock;
use super::gate::IDLE;
use super::ledger::{Ledger, Marks};
use super::mover::{Mover, order};
use super::{DATA, SIGNAL, Wait};
use crate::processor::state::{State, decode, encode};
use crate::processor::{Next, Processor, Result, Session};
use crate::steps::traffic::key::{KeyHash, hash_key};

const MARKS: &[u8] = b"marks";
/// A low threshold makes small swap files, and one is rewritten to release a FlowFile from it.
const SWAP_THRESHOLD: usize = 2000;
/// The clock is stored this many times in each `expire_after`, or `keep_signals` if only signals wait.
const SAVES: i64 = 16;
/// The least and the most time between those saves, in milliseconds.
const LEAST_PAUSE: i64 = 250;
const MOST_PAUSE: i64 = 600_000;

pub(super) struct Waiter {
    config: Arc<Wait>,
    is_test: bool,
    /// In milliseconds.
    expire_after: i64,
    keep_signals: i64,
    templates: KeyHash,
    clock: Option<Clock>,
}

impl Waiter {
    pub fn new(config: Arc<Wait>, is_test: bool) -> Self {
        let millis = |time: crate::flow::Duration| time.as_millis().try_into().unwrap_or(i64::MAX);
        let texts = [&config.key, &config.count].map(|it| it.constant().unwrap_or(it.source()));
        Self {
            is_test,
            expire_after: millis(config.expire_after),
            keep_signals: millis(config.keep_signals.unwrap_or(config.expire_after)),
            templates: hash_key(&encode(&texts)),
            clock: None,
            config,
        }
    }

    fn transact(&mut self, session: &mut Session, state: &mut State) -> Result<Next> {
        let name = format!("{}[waiting]", session.processor());
        let queue = session.wiring.common.queue(&name, &order(), SWAP_THRESHOLD)?;
        let stored = match state.get(MARKS)? {
            Some(bytes) => decode(&bytes)?,
            None => Marks {
                next_number: fresh_number(session),
                templates: self.templates,
                ..Marks::default()
            },
        };
        let clock = self.clock.get_or_insert_with(|| Clock::resume(stored.clock, session));
        let reading = clock.read(session);

        let mut marks = stored;
        // The state no longer describes the queue after a command or a rename has changed either,
        // or after an edit of `key` or `count`.
        if marks.queued != queue.depth().count || marks.templates != self.templates {
            marks.next_number = marks.next_number.max(fresh_number(session));
            marks.readmit_below = Some(marks.next_number);
            marks.queued = queue.depth().count;
            marks.templates = self.templates;
        }
        let keeps_signals = self.keep_signals > 0;
        let release = self.config.release;
        let ledger = Ledger { state, marks, now: reading.running, release, keeps_signals };
        let mut mover = Mover { config: &self.config, queue, ledger };

        mover.send_leaving(session)?;
        let next = if mover.ledger.marks.readmit_below.is_some() {
            mover.readmit(session)?;
            Next::Now
        } else {
            mover.take_input(session)?;
            self.expire(&mut mover.ledger, session)?
        };

        let Ledger { state, mut marks, .. } = mover.ledger;
        let is_timing = matches!(next, Next::After(_));
        let is_clock_due = reading.running - stored.clock.running >= self.pause(&marks);
        if marks != stored || is_timing && is_clock_due {
            marks.clock = reading;
            state.set(MARKS, encode(&marks))?;
        }
        Ok(if marks.leaving.is_empty() { next } else { Next::Now })
    }

    /// Expires FlowFiles and signals, but neither while its counterpart may be in a backlog.
    fn expire(&self, ledger: &mut Ledger, session: &Session) -> Result<Next> {
        if session.is_once() && !session.limits.finishing {
            return Ok(Next::Idle);
        }
        let mut due = Vec::new();
        let came_by = if self.is_test { i64::MAX } else { ledger.now - self.expire_after };
        if !has_backlog(session, SIGNAL) {
            ledger.expire(came_by)?;
        }
        if ledger.marks.waiting > 0 {
            due.push((SIGNAL, ledger.marks.oldest_since.saturating_sub(came_by)));
        }
        let idle_by = ledger.now - self.keep_signals;
        if !has_backlog(session, DATA) {
            ledger.forget_signals(idle_by)?;
        }
        if let Some(since) = IDLE.next(ledger.state)? {
            due.push((DATA, since.saturating_sub(idle_by)));
        }

        if due.iter().any(|(input, time_left)| *time_left <= 0 && !has_backlog(session, *input)) {
            return Ok(Next::Now);
        }
        let wait = |time_left: i64| if time_left > 0 { time_left } else { LEAST_PAUSE };
        let Some(wait) = due.iter().map(|(_, time_left)| wait(*time_left)).min() else {
            return Ok(Next::Idle);
        };
        Ok(Next::After(Duration::from_millis(wait.min(self.pause(&ledger.marks)).unsigned_abs())))
    }

    /// The time between two saves of the clock, which is the most that a restart adds to a wait.
    fn pause(&self, marks: &Marks) -> i64 {
        let limit = if marks.waiting > 0 { self.expire_after } else { self.keep_signals };
        (limit / SAVES).clamp(LEAST_PAUSE, MOST_PAUSE)
    }
}

impl Processor for Waiter {
    fn run(&mut self, session: &mut Session) -> Result<Next> {
        let mut state = session.take_keyed();
        let next = self.transact(session, &mut state);
        session.put_keyed(state);
        next
    }
}

/// A number above any that a FlowFile has got so far, even from a state that has since been lost.
fn fresh_number(session: &Session) -> i64 {
    session.now().max(0) * 10_000
}

/// Whether FlowFiles wait at `input`, apart from those that this transaction has taken.
fn has_backlog(session: &Session, input: usize) -> bool {
    let mut inlets = session.wiring.inlets.iter().filter(|inlet| inlet.input == Some(input));
    inlets.any(|inlet| inlet.queue.waiting() > 0)
}
