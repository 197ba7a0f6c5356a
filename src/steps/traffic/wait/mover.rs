//! Moves FlowFiles into and out of the queue in which they wait, as the ledger decides.

use std::sync::Arc;

use super::gate::Attributes;
use super::leaving::Outcome;
use super::ledger::{Arrival, Ledger};
use super::{DATA, EXPIRED, INPUT_NAMES, KEY, NUMBER, ORIGINAL, SIGNAL, Wait};
use crate::model::{AttrType, FlowFile, Order, SortKey};
use crate::processor::changes::Origin;
use crate::processor::wiring::Wiring;
use crate::processor::{ERROR_INPUT, Error, Result, Route, Session, conform};
use crate::steps::traffic::key::{eval_key, hash_key};
use crate::store::QueueRef;

/// The order of the queue.
pub(super) fn order() -> Order {
    Order::Attribute { name: NUMBER.into(), compare_as: AttrType::Int, descending: false }
}

pub(super) struct Mover<'a, 's> {
    pub config: &'a Wait,
    pub queue: QueueRef,
    pub ledger: Ledger<'a, 's>,
}

impl Mover<'_, '_> {
    /// Takes a batch of data or of signals.
    pub fn take_input(&mut self, session: &mut Session) -> Result<()> {
        // Signals get a whole batch, so that they run ahead and the rounds of `leaving` grow.
        let is_signal = session.input() == Some(SIGNAL);
        let limit = if is_signal { session.room() } else { session.room_left() };
        let Some((taken, from)) = session.take(limit)? else { return Ok(()) };
        let count = taken.len();
        for (at, index) in (0..count).zip(session.next_input()..) {
            let input = taken.get(at);
            if !session.changes.admit(&from, input, index) {
                continue;
            }
            if is_signal {
                self.count_signal(input, index, session)?;
            } else {
                self.take_in(input, index, session)?;
            }
        }
        session.consume_input(taken, count);
        Ok(())
    }

    /// Sends on some of the FlowFiles that wait no longer. This must come first in a transaction,
    /// since a FlowFile is in the queue only after the commit that put it there.
    pub fn send_leaving(&mut self, session: &mut Session) -> Result<()> {
        let Ledger { state, marks, .. } = &mut self.ledger;
        if marks.leaving.is_empty() || session.room() == 0 {
            return Ok(());
        }
        let leaving = marks.leaving.first(state, session.room())?;
        let keys = sort_keys(leaving.iter().map(|(number, _)| *number));
        let (taken, searched) = session.store().take_by_keys(&self.queue, &keys)?;
        let mut used = 0;
        for (number, outcome) in leaving.into_iter().take(searched) {
            self.ledger.marks.leaving.remove(self.ledger.state, number)?;
            // A command may have taken the FlowFile out of the queue.
            if used < taken.len() && number_of(taken.get(used)) == Some(number) {
                let mut flowfile = taken.get(used).clone();
                flowfile.remove(NUMBER);
                self.send(flowfile, outcome, used as u32, session);
                used += 1;
            }
        }
        self.ledger.marks.queued = self.ledger.marks.queued.saturating_sub(used as u64);
        session.consume(taken, used);
        Ok(())
    }

    /// Does a part of taking all waiting FlowFiles in again, from the front of the queue to its end.
    pub fn readmit(&mut self, session: &mut Session) -> Result<()> {
        let marks = self.ledger.marks;
        let Some(below) = marks.readmit_below else { return Ok(()) };
        if marks.waiting > 0 && marks.oldest_number < below {
            return self.ledger.forget_waiting();
        }
        // The FlowFiles that are leaving have had their signals, and must not wait again.
        if !marks.leaving.is_empty() || session.room_left() == 0 {
            return Ok(());
        }
        let taken = session.store().take(&self.queue, session.room_left())?;
        let is_old = |at: &usize| number_of(taken.get(*at)).is_none_or(|number| number < below);
        let count = (0..taken.len()).take_while(is_old).count();
        for (at, index) in (0..count).zip(session.next_input()..) {
            self.take_in(taken.get(at), index, session)?;
        }
        self.ledger.marks.queued -= count as u64;
        if count == 0 {
            self.ledger.marks.readmit_below = None;
        }
        session.consume(taken, count);
        Ok(())
    }

    fn count_signal(&mut self, signal: &FlowFile, index: u32, session: &mut Session) -> Result<()> {
        let key = match eval_key(self.config.signal_key(), &session.context(signal)) {
            Ok(key) => hash_key(key.as_bytes()),
            Err(error) => {
                session.changes.fail(signal, Some(index), &error.to_string());
                return Ok(());
            }
        };
        let mut attributes = Attributes::new();
        for name in &self.config.copy {
            attributes.extend(signal.get(name).map(|value| (name.to_string(), value.into())));
        }
        self.ledger.signal(key, &attributes)?;
        session.changes.pass_on(signal, ORIGINAL, Some(index));
        Ok(())
    }

    fn take_in(&mut self, input: &FlowFile, index: u32, session: &mut Session) -> Result<()> {
        let mut flowfile = input.clone();
        flowfile.remove(NUMBER);
        let (key, count) = match self.key_and_count(input, session) {
            Ok(both) => both,
            Err(error) => {
                fail_data(&flowfile, index, &error.to_string(), session);
                return Ok(());
            }
        };
        flowfile.set(KEY, &key);
        match self.ledger.arrive(hash_key(key.as_bytes()), count)? {
            Arrival::Passes(attributes) => {
                self.send(flowfile, Outcome::Released(attributes), index, session);
            }
            Arrival::Queued(number) => {
                flowfile.set(NUMBER, itoa::Buffer::new().format(number));
                session.changes.keep(&self.queue, flowfile, Origin::input(index));
                self.ledger.marks.queued += 1;
            }
        }
        Ok(())
    }

    fn key_and_count(&self, input: &FlowFile, session: &Session) -> Result<(String, u64)> {
        let context = session.context(input);
        let key = eval_key(&self.config.key, &context)?.into_owned();
        let count = self.config.count.eval(&context)?.parse().map_err(|_| {
            let count = self.config.count.source();
            Error::BadData(format!("the count `{count}` must give a whole number, 0 or more"))
        })?;
        Ok((key, count))
    }

    fn send(&self, flowfile: FlowFile, outcome: Outcome, index: u32, session: &mut Session) {
        match self.output(&flowfile, outcome, session) {
            Ok((output, route)) => {
                conform::assert_declared(session.wiring, Some(&flowfile), &output, route);
                session.changes.send(output, route, Origin::input(index));
            }
            Err(error) => fail_data(&flowfile, index, &error.to_string(), session),
        }
    }

    fn output(
        &self,
        flowfile: &FlowFile,
        outcome: Outcome,
        session: &Session,
    ) -> Result<(FlowFile, Route)> {
        let mut output = flowfile.clone();
        match outcome {
            Outcome::Released(attributes) => {
                for name in &self.config.copy {
                    let found = attributes.iter().find(|it| it.0 == name.as_str());
                    let (_, value) = found.ok_or_else(|| {
                        Error::BadData(format!("no signal has given it the attribute `{name}`"))
                    })?;
                    output.set(name, value);
                }
                session.check(&output, Route::SUCCESS)?;
                Ok((output, Route::SUCCESS))
            }
            Outcome::Expired { signals, count } => {
                let key = flowfile.get(KEY).unwrap_or_default();
                let reason = format!(
                    "{signals} of {count} signals for the key {key:?} came within `expire_after`"
                );
                session.blame(&mut output, &reason);
                output.set(ERROR_INPUT, INPUT_NAMES[DATA]);
                session.check(&output, EXPIRED)?;
                Ok((output, EXPIRED))
            }
        }
    }
}

/// Fails `flowfile` as one from `data`, whichever input the transaction takes from. A requeue would
/// otherwise make a signal of it.
fn fail_data(flowfile: &FlowFile, index: u32, reason: &str, session: &mut Session) {
    let for_data = Arc::new(Wiring { input: Some(DATA), ..Wiring::clone(session.wiring) });
    let own = std::mem::replace(&mut session.changes.wiring, for_data);
    session.changes.fail(flowfile, Some(index), reason);
    session.changes.wiring = own;
}

fn number_of(flowfile: &FlowFile) -> Option<i64> {
    flowfile.get(NUMBER)?.parse().ok()
}

fn sort_keys(numbers: impl Iterator<Item = i64>) -> Vec<SortKey> {
    let order = order();
    let mut sample = FlowFile::default();
    let key = |number| {
        sample.set(NUMBER, itoa::Buffer::new().format(number));
        order.key(&sample)
    };
    numbers.map(key).collect()
}
