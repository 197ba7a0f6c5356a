//! The FlowFiles that a [`Remote`](super::Remote) works on, and what becomes of each.
//!
//! Answers may come in any order. A FlowFile joins the transaction once it and all before it are
//! settled, so what is committed is always the start of what was taken.

use std::sync::Arc;
use std::task::Waker;

use crate::model::FlowFileId;
use crate::processor::changes::{Arrivals, Changes};
use crate::processor::session::RunLimits;
use crate::processor::wiring::Wiring;
use crate::processor::{Error, Item, Result, Route, formulas};
use crate::store::Taken;

/// A batch ends at this much content, so that a client may hold all of it in memory.
const MOST_BYTES: u64 = 16 << 20;

/// FlowFiles to send, numbered from 0 in the order of their queue. There is at least one.
pub struct Batch<'a> {
    wiring: &'a Arc<Wiring>,
    limits: RunLimits,
    taken: &'a Taken<'a>,
    from: Arrivals<'a>,
    /// The taken FlowFiles that the remote sees. The others have expired or must fail.
    items: Vec<Item<'a>>,
    /// For each item that is settled, its route or the reason for its failure.
    outcomes: Vec<Option<Result<Route, String>>>,
    /// The item that was last asked for. It has the content block that was last read.
    current: usize,
    changes: Changes,
    /// How many of the items, and of all that were taken, are in `changes`.
    done: usize,
    used: usize,
    /// Whether the error that the remote returns is to count as an attempt.
    counts_error: bool,
}

#[allow(clippy::len_without_is_empty, reason = "a batch is never empty")]
impl<'a> Batch<'a> {
    /// How many FlowFiles it has.
    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// FlowFile number `at`, to read and to change until it is settled.
    pub fn item(&mut self, at: usize) -> &mut Item<'a> {
        if let Ok([last, item]) = self.items.get_disjoint_mut([self.current, at]) {
            item.swap_readers(last);
        }
        self.current = at;
        &mut self.items[at]
    }

    pub(crate) fn id(&self, at: usize) -> FlowFileId {
        self.items[at].input().id
    }

    /// Runs `work` on FlowFile number `at` without settling it. A crash meanwhile counts against it.
    pub(crate) fn preview(
        &mut self,
        at: usize,
        work: impl FnOnce(&Item) -> Result<()>,
    ) -> Result<()> {
        let crashes = &self.wiring.common.crashes;
        let item = self.item(at);
        crashes.run(item.as_queued(), || work(item))
    }

    /// Leaves the FlowFiles after the first `len` in their queue. None of those may be settled.
    pub(crate) fn truncate(&mut self, len: usize) {
        self.items.truncate(len);
    }

    /// See [`Session::concurrency`](crate::processor::Session::concurrency).
    pub(crate) fn concurrency(&self) -> usize {
        self.wiring.concurrency
    }

    /// Says where FlowFile number `at` goes, once the other side has answered. [`Error::BadData`]
    /// sends it to `failure`. Any other error is returned, and leaves the FlowFile unsettled.
    pub fn settle(&mut self, at: usize, route: Result<Route>) -> Result<()> {
        let item = &mut self.items[at];
        if route.is_err() {
            item.forget_exchange();
        }
        self.outcomes[at] = match route.and_then(|route| Error::catching(|| item.complete(route))) {
            Ok(route) => Some(Ok(route)),
            Err(Error::BadData(reason)) => Some(Err(reason)),
            Err(other) => return Err(other),
        };
        self.advance()
    }

    /// Makes a call for one FlowFile after the other, and settles each with the result. It stops at
    /// a transient error, and when the batch has taken its time or has filled a connection.
    pub fn each(&mut self, call: impl FnMut(&mut Item) -> Result<Route>) -> Result<()> {
        self.each_until(|_| false, call)
    }

    /// As [`Self::each`], but it also stops before a FlowFile for which `stop` is true, unless that
    /// would leave the transaction empty.
    pub fn each_until(
        &mut self,
        stop: impl Fn(&Item) -> bool,
        mut call: impl FnMut(&mut Item) -> Result<Route>,
    ) -> Result<()> {
        let common = &self.wiring.common;
        for at in 0..self.len() {
            if self.used > 0 && (self.limits.is_filled_by(&self.changes) || stop(&self.items[at])) {
                break;
            }
            let item = self.item(at);
            let route = common.crashes.run(item.as_queued(), || call(item));
            if let Err(error) = self.settle(at, route) {
                // The error may have ended what the batch shares, such as a database transaction.
                return self.count_attempt(error);
            }
        }
        Ok(())
    }

    /// Takes back every settlement, for example when a database refuses to commit. The whole batch
    /// is offered again, and no attempt is counted. Return the error from `call` afterwards. A panic
    /// in `call` takes nothing back.
    pub fn roll_back(&mut self) {
        self.changes = Changes::new(self.wiring);
        self.outcomes.fill(None);
        self.done = 0;
        self.used = 0;
        self.counts_error = false;
    }

    /// See [`Session::is_once`](crate::processor::Session::is_once).
    pub fn is_once(&self) -> bool {
        self.wiring.common.once
    }

    /// See [`Session::waker`](crate::processor::Session::waker).
    pub fn waker(&self) -> &'a Waker {
        &self.wiring.waker
    }
}

impl Batch<'_> {
    /// Has `call` work on the start of `taken`. Returns the changes, how many of `taken` they are
    /// for, and the error to wait out.
    pub(super) fn run(
        wiring: &Arc<Wiring>,
        limits: RunLimits,
        taken: &Taken,
        from: Arrivals,
        call: impl FnOnce(&mut Batch) -> Result<()>,
    ) -> Result<(Changes, usize, Option<Error>)> {
        // What becomes of the other FlowFiles is decided later, since the batch may end before them.
        let mut discarded = Changes::new(wiring);
        let mut admitted = Vec::new();
        let mut unreadable = None;
        let mut bytes = 0;
        for index in 0..taken.len() {
            let input = taken.get(index);
            if !discarded.admit(&from, input, index as u32) {
                continue;
            }
            match formulas::unguarded(wiring, input) {
                Ok(plain) => admitted.push((index, plain)),
                // A FlowFile that cannot be read is a batch of its own, which needs no call.
                Err(_) if !admitted.is_empty() => break,
                Err(error) => {
                    admitted.push((index, None));
                    unreadable = Some(error);
                }
            }
            bytes += input.content.len();
            if bytes >= MOST_BYTES || unreadable.is_some() {
                break;
            }
        }
        let outcomes = vec![None; admitted.len()];
        let items = admitted.iter_mut().map(|(index, plain)| {
            Item::new(wiring, limits.now, taken.get(*index), *index as u32).with_input(plain)
        });
        let mut batch = Batch {
            wiring,
            limits,
            taken,
            from,
            items: items.collect(),
            outcomes,
            current: 0,
            changes: Changes::new(wiring),
            done: 0,
            used: 0,
            counts_error: true,
        };
        batch.changes.expected = batch.len();
        batch.advance()?;
        let called = match unreadable {
            Some(error) => batch.settle(0, Err(error)),
            None if batch.items.is_empty() => Ok(()),
            None => Error::catching(|| call(&mut batch)),
        };
        let error = batch.end(called);
        Ok((batch.changes, batch.used, error))
    }

    /// Returns the error to wait out, if there is one.
    fn end(&mut self, called: Result<()>) -> Option<Error> {
        let error = match called {
            Err(error) => error,
            Ok(()) if self.used == 0 => Error::try_again("the server confirmed nothing"),
            Ok(()) => return None,
        };
        if self.counts_error
            && let Err(error @ Error::Store(_)) = self.count_attempt(error.clone())
        {
            return Some(error);
        }
        // Whatever the FlowFile's fate, the remote is in doubt, and is replaced after a backoff.
        match error {
            Error::BadData(reason) => Some(Error::TryAgain(reason)),
            other => Some(other),
        }
    }

    /// Counts `error` against the first unsettled FlowFile, which fails if it has no attempt left.
    /// Otherwise the error is returned.
    fn count_attempt(&mut self, error: Error) -> Result<()> {
        self.counts_error = false;
        let Some(item) = self.items.get_mut(self.done) else { return Err(error) };
        item.forget_exchange();
        let reason = self.wiring.attempts.verdict(error, item.as_queued())?;
        self.outcomes[self.done] = Some(Err(reason));
        self.advance()
    }

    /// Adds to the changes all FlowFiles up to the first that is not settled.
    fn advance(&mut self) -> Result<()> {
        while self.used < self.taken.len() && !self.changes.has_staged() {
            let input = self.taken.get(self.used);
            let index = self.used as u32;
            if let Some(item) = self.items.get_mut(self.done).filter(|it| it.index() == index) {
                match self.outcomes[self.done].take() {
                    Some(Ok(route)) => item.send(route, &mut self.changes)?,
                    Some(Err(reason)) => item.fail(&reason, &mut self.changes),
                    None => break,
                }
                self.done += 1;
            } else if self.changes.admit(&self.from, input, index) {
                // The batch ends before this FlowFile.
                break;
            }
            self.used += 1;
        }
        Ok(())
    }
}
