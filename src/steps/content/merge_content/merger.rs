//! The running part of a merge.
//!
//! A transaction does one of three things. It fills bins, it moves closed bins out of the shared
//! queues, or it joins closed bins.

use std::time::Duration;

use super::bins::Bins;
use super::join::Joined;
use super::key::BinKey;
use super::reason::Reason;
use super::shared::SharedBins;
use super::{Binning, Joiner};
use crate::model::{AttrType, Order};
use crate::processor::bins::OPEN_BINS;
use crate::processor::state::encode;
use crate::processor::{Next, Processor, Result, Session};
use crate::store::QueueRef;

/// A transaction emits no further bin once it has this many members.
const MOST_MEMBERS: u32 = 10_000;
/// The most shared bins that one transaction closes for their age or their minimum.
const MOST_CLOSED: usize = 1000;

pub(crate) struct Merger {
    pub(super) config: Binning,
    pub(super) joiner: Box<dyn Joiner>,
    pub(super) separator_len: u64,
    pub(super) key: BinKey,
    pub(super) bins: Bins,
    pub(super) shared: SharedBins,
    /// How many bins `max_bins` has closed.
    pub(super) evicted: u64,
    /// Filling and moving take turns, so that neither waits long for the other.
    moves_next: bool,
    /// The number of open bins as the state has it, once that is known.
    saved_count: Option<usize>,
}

impl Merger {
    /// `joiner` puts `separator_len` bytes between two members.
    pub fn new(config: &Binning, joiner: Box<dyn Joiner>, separator_len: u64) -> Self {
        Self {
            config: config.clone(),
            joiner,
            separator_len,
            key: BinKey::new(config),
            bins: Bins::default(),
            shared: SharedBins::default(),
            evicted: 0,
            moves_next: false,
            saved_count: None,
        }
    }
}

impl Processor for Merger {
    fn load(&mut self, session: &Session) -> Result<()> {
        let name = "fragment.index".into();
        let compare_as = AttrType::Int;
        let by_index = Order::Attribute { name, compare_as, descending: false };
        let order = if self.config.defragment { by_index } else { Order::Fifo };
        self.bins = Bins::load(order, &self.key.settings, session)?;
        let minimum = self.config.minimum().map(|least| (least.count, least.bytes));
        self.shared = SharedBins::load(encode(&(&self.key.settings, minimum)), session)?;
        Ok(())
    }

    fn run(&mut self, session: &mut Session) -> Result<Next> {
        if self.shared.is_abandoned() {
            self.shared.clear_some(session)?;
        } else {
            self.work(session)?;
        }
        let next = self.next(session)?;
        self.shared.save(session)?;
        self.save_count(session)?;
        Ok(next)
    }

    fn is_repeatable(&self) -> bool {
        true
    }
}

impl Merger {
    pub(super) fn open_count(&self) -> usize {
        self.bins.open_count() + self.shared.open_count()
    }

    fn work(&mut self, session: &mut Session) -> Result<()> {
        let abandoned = self.shared.abandoned_queue();
        let is_paused = !session.has_input() && abandoned.is_none();
        let expiry = self.expiry(is_paused, session);
        while let Some((until, reason)) = expiry
            && let Some((opened, serial)) = self.bins.oldest()
            && opened <= until
        {
            self.bins.close(serial, reason, session)?;
        }
        if is_paused {
            for serial in self.at_minimum() {
                self.bins.close(serial, Reason::Minimum, session)?;
            }
        }
        if self.bins.first_closed().is_some() {
            return self.emit_closed(session);
        }
        if self.shared.is_behind() || self.moves_next && self.shared.has_leaving() {
            self.moves_next = false;
            return self.shared.move_out(&mut self.bins, &self.key, session);
        }
        self.moves_next = true;
        if let Some((until, reason)) = expiry {
            self.shared.close_oldest(until, MOST_CLOSED, reason, session)?;
            // A bin that is past its age must get no more members.
            if self.shared.oldest(session)?.is_some_and(|opened| opened <= until) {
                return Ok(());
            }
        }
        match abandoned {
            Some(queue) => self.refill(&queue, session),
            None if is_paused => self.shared.close_ready(MOST_CLOSED, session),
            None => self.fill(session),
        }
    }

    /// The latest time of opening for which a bin closes now, and why it does.
    fn expiry(&self, is_paused: bool, session: &Session) -> Option<(i64, Reason)> {
        if is_paused && session.limits.finishing {
            return Some((i64::MAX, Reason::EndOfInput));
        }
        // Pieces that are waiting may yet complete their set, however long the engine was down.
        let age = self.config.max_age.filter(|_| is_paused || !self.config.defragment)?;
        let age = i64::try_from(age.as_millis()).unwrap_or(i64::MAX);
        Some((session.now().saturating_sub(age), Reason::MaxAge))
    }

    /// The bins with a queue of their own that close once the input pauses.
    fn at_minimum(&self) -> Vec<u64> {
        if self.config.minimum().is_none() {
            return Vec::new();
        }
        self.bins.holding(|depth| self.config.has_minimum(depth))
    }

    fn next(&mut self, session: &mut Session) -> Result<Next> {
        if self.bins.first_closed().is_some()
            || self.shared.is_abandoned()
            || self.shared.abandoned_queue().is_some()
            || self.shared.has_leaving()
            || session.limits.finishing && self.open_count() > 0
            || !self.at_minimum().is_empty()
            || self.shared.has_ready(session)?
        {
            return Ok(Next::Now);
        }
        let Some(max_age) = self.config.max_age else { return Ok(Next::Idle) };
        let own = self.bins.oldest().map(|(opened, _)| opened);
        let Some(opened) = own.into_iter().chain(self.shared.oldest(session)?).min() else {
            return Ok(Next::Idle);
        };
        let age = Duration::from_millis((session.now() - opened).max(0) as u64);
        Ok(Next::After(max_age.saturating_sub(age)))
    }

    /// Keeps the number of open bins in the state, where `status` reads it.
    fn save_count(&mut self, session: &mut Session) -> Result<()> {
        let count = self.open_count();
        if self.saved_count.replace(count) == Some(count) {
            return Ok(());
        }
        let key = OPEN_BINS.as_bytes();
        let value = (count > 0).then(|| count.to_string().into_bytes());
        let state = session.keyed();
        if state.get(key)? == value {
            return Ok(());
        }
        match value {
            Some(value) => state.set(key, value),
            None => state.remove(key),
        }
    }

    fn emit_closed(&mut self, session: &mut Session) -> Result<()> {
        while let Some(bin) = self.bins.first_closed()
            && !session.is_full()
            && session.next_input() < MOST_MEMBERS
        {
            let queue = bin.queue.clone();
            if let Some(failure) = bin.failure() {
                if fail_some(&queue, failure, session)? {
                    self.bins.remove_first_closed(session);
                }
                break;
            }
            match self.join(&queue, bin.reason(), session)? {
                Joined::Done => self.bins.remove_first_closed(session),
                Joined::Failed(failure) => self.bins.fail_first_closed(failure, session)?,
                Joined::TryAgain => break,
            }
            // The history must have the columns that each file was written with.
            if session.wiring.spec.remembers_columns() {
                break;
            }
        }
        Ok(())
    }
}

/// Sends a batch of a bin's members to `failure`, and says whether they were the last.
fn fail_some(queue: &QueueRef, reason: &str, session: &mut Session) -> Result<bool> {
    let taken = session.store().take(queue, session.room())?;
    let first = session.next_input();
    let all = taken.len();
    (0..all).for_each(|at| session.changes.fail(taken.get(at), Some(first + at as u32), reason));
    session.consume(taken, all);
    Ok(queue.waiting() == 0)
}
