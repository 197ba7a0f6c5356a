//! Which FlowFiles wait for which key, and the rules by which they stop waiting.
//!
//! Each waiting FlowFile is a [`Held`] under `held/` and its number. Those of one key form a linked
//! list, and leave it only from the front. So a signal takes a few point reads, however many wait.

use bincode::{Decode, Encode};

use super::Release;
use super::clock::Reading;
use super::gate::{Attributes, Gate, IDLE, Line};
use super::leaving::{Leaving, Outcome};
use crate::processor::state::{State, decode, encode, from_ordered, ordered};
use crate::processor::{Error, Result};
use crate::steps::traffic::key::KeyHash;

const HELD: &[u8] = b"held/";
/// The most FlowFiles, and the most keys, that expire in one transaction.
const MOST_AT_ONCE: usize = 2000;

/// The one entry of the state that is about the step as a whole.
#[derive(Clone, Copy, Default, PartialEq, Encode, Decode)]
pub(super) struct Marks {
    pub clock: Reading,
    /// The number that the next FlowFile to wait gets.
    pub next_number: i64,
    pub waiting: u64,
    /// No waiting FlowFile has a lower number, or came earlier.
    pub oldest_number: i64,
    pub oldest_since: i64,
    pub leaving: Leaving,
    /// How many FlowFiles the queue holds, unless a command has changed it.
    pub queued: u64,
    /// The hash of the properties that gave the waiting FlowFiles their keys and counts.
    pub templates: KeyHash,
    /// The FlowFiles with lower numbers are to be taken in again, as if they had just come.
    pub readmit_below: Option<i64>,
}

#[derive(Encode, Decode)]
struct Held {
    key: KeyHash,
    /// How many signals it waits for.
    count: u64,
    since: i64,
    /// The number of the next FlowFile with the same key.
    next: Option<i64>,
}

/// The state, for the length of one transaction.
pub(super) struct Ledger<'a, 's> {
    pub state: &'a mut State<'s>,
    pub marks: Marks,
    /// The time on the step's own clock.
    pub now: i64,
    pub release: Release,
    pub keeps_signals: bool,
}

pub(super) enum Arrival {
    /// The FlowFile may go on at once, with these attributes.
    Passes(Attributes),
    /// It must be put in the queue, with this number.
    Queued(i64),
}

impl Ledger<'_, '_> {
    /// Takes in a FlowFile that waits for `count` signals.
    pub fn arrive(&mut self, key: KeyHash, count: u64) -> Result<Arrival> {
        let mut gate = Gate::load(self.state, &key)?;
        let passed = match gate.line {
            None => gate.pass(self.state, &key, count, self.release)?,
            Some(_) => None,
        };
        let number = self.marks.next_number;
        let arrival = match passed {
            Some(attributes) if self.marks.leaving.is_empty() => Arrival::Passes(attributes),
            // It must not overtake a FlowFile with the same key that is still leaving.
            Some(attributes) => {
                self.marks.leaving.add(self.state, number, &Outcome::Released(attributes))?;
                Arrival::Queued(number)
            }
            None => {
                self.join_line(
                    &mut gate,
                    number,
                    Held { key, count, since: self.now, next: None },
                )?;
                Arrival::Queued(number)
            }
        };
        if matches!(arrival, Arrival::Queued(_)) {
            self.marks.next_number += 1;
        }
        self.save(gate, &key)?;
        Ok(arrival)
    }

    pub fn signal(&mut self, key: KeyHash, attributes: &Attributes) -> Result<()> {
        let mut gate = Gate::load(self.state, &key)?;
        gate.add_signal(self.state, &key, attributes, self.release)?;
        self.release_line(&mut gate)?;
        self.save(gate, &key)
    }

    /// Expires some of the FlowFiles that have waited since `time` or longer.
    pub fn expire(&mut self, time: i64) -> Result<()> {
        for number in self.oldest(time)? {
            // It may have been released when the one before it expired.
            let Some(held) = self.find(number)? else { continue };
            let mut gate = Gate::load(self.state, &held.key)?;
            self.leave_line(&mut gate, number, &held)?;
            let outcome = Outcome::Expired { signals: gate.signals(), count: held.count };
            self.marks.leaving.add(self.state, number, &outcome)?;
            self.release_line(&mut gate)?;
            self.save(gate, &held.key)?;
        }
        Ok(())
    }

    /// Forgets that some of the FlowFiles wait, and leaves them in the queue.
    pub fn forget_waiting(&mut self) -> Result<()> {
        for number in self.oldest(i64::MAX)? {
            let held = self.held(number)?;
            let mut gate = Gate::load(self.state, &held.key)?;
            self.leave_line(&mut gate, number, &held)?;
            gate.save(self.state, &held.key, self.now)?;
        }
        Ok(())
    }

    /// Forgets the signals of some of the keys that have been idle since `time` or longer.
    pub fn forget_signals(&mut self, time: i64) -> Result<()> {
        for timer in IDLE.take_due(self.state, time, MOST_AT_ONCE)? {
            let key = decode(&timer.key)?;
            Gate::load(self.state, &key)?.delete(self.state, &key)?;
        }
        Ok(())
    }

    /// The lowest numbers of FlowFiles that have waited since `time` or longer. The caller must make
    /// them all leave their lines.
    fn oldest(&mut self, time: i64) -> Result<Vec<i64>> {
        let mut numbers = Vec::new();
        if self.marks.waiting == 0 || self.marks.oldest_since > time {
            return Ok(numbers);
        }
        for entry in self.state.range(&held_key(self.marks.oldest_number), &held_key(i64::MAX)) {
            let (key, value) = entry?;
            self.marks.oldest_number = from_ordered(decode(&key[HELD.len()..])?);
            self.marks.oldest_since = decode::<Held>(&value)?.since;
            if self.marks.oldest_since > time || numbers.len() == MOST_AT_ONCE {
                return Ok(numbers);
            }
            numbers.push(self.marks.oldest_number);
        }
        self.marks.waiting = numbers.len() as u64;
        Ok(numbers)
    }

    fn release_line(&mut self, gate: &mut Gate) -> Result<()> {
        while let Some(Line { first, .. }) = gate.line {
            let held = self.held(first)?;
            let passed = gate.pass(self.state, &held.key, held.count, self.release)?;
            let Some(attributes) = passed else { break };
            self.leave_line(gate, first, &held)?;
            self.marks.leaving.add(self.state, first, &Outcome::Released(attributes))?;
        }
        Ok(())
    }

    fn join_line(&mut self, gate: &mut Gate, number: i64, held: Held) -> Result<()> {
        if let Some(Line { last, .. }) = gate.line {
            let before = Held { next: Some(number), ..self.held(last)? };
            self.state.set(&held_key(last), encode(&before))?;
        }
        gate.line = Some(Line { first: gate.line.map_or(number, |line| line.first), last: number });
        if self.marks.waiting == 0 {
            self.marks.oldest_number = number;
            self.marks.oldest_since = held.since;
        }
        self.marks.waiting += 1;
        self.state.set(&held_key(number), encode(&held))
    }

    /// `number` is the first in the line.
    fn leave_line(&mut self, gate: &mut Gate, number: i64, held: &Held) -> Result<()> {
        gate.line = gate.line.zip(held.next).map(|(line, first)| Line { first, ..line });
        self.marks.waiting = self.marks.waiting.saturating_sub(1);
        self.state.remove(&held_key(number))
    }

    fn save(&mut self, gate: Gate, key: &KeyHash) -> Result<()> {
        if gate.line.is_none() && !self.keeps_signals {
            return gate.delete(self.state, key);
        }
        gate.save(self.state, key, self.now)
    }

    fn find(&self, number: i64) -> Result<Option<Held>> {
        self.state.get(&held_key(number))?.map(|bytes| decode(&bytes)).transpose()
    }

    fn held(&self, number: i64) -> Result<Held> {
        let advice = "after `flowfile state reset`, the waiting FlowFiles are taken in again";
        self.find(number)?.ok_or_else(|| {
            Error::Denied(format!("the state has no entry for waiting FlowFile {number}; {advice}"))
        })
    }
}

fn held_key(number: i64) -> Vec<u8> {
    [HELD, &ordered(number)].concat()
}
