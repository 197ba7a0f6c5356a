//! The FlowFiles that wait no longer, but are still in the queue.
//!
//! To take a swapped FlowFile out of the queue, the store rewrites its swap file. So they leave in
//! rounds: each round goes through the queue once, in order, while the next round gathers. The further
//! the step falls behind, the more FlowFiles share one rewrite.
//!
//! An entry's key is `leaving/`, the round and the FlowFile's number. Its value is an [`Outcome`].

use bincode::{Decode, Encode};

use super::gate::Attributes;
use crate::processor::Result;
use crate::processor::state::{State, decode, encode, from_ordered, ordered};

const PREFIX: &[u8] = b"leaving/";
/// [`Leaving::first`] ends at this many bytes of outcomes.
const MOST_BYTES: usize = 4 << 20;

#[derive(Encode, Decode)]
pub(super) enum Outcome {
    Released(Attributes),
    Expired { signals: u64, count: u64 },
}

#[derive(Clone, Copy, Default, PartialEq, Encode, Decode)]
pub(super) struct Leaving {
    count: u64,
    /// The round that new entries join.
    gathering: i64,
    /// The round that is leaving, and the least number that it may still have.
    round: i64,
    from: i64,
}

impl Leaving {
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn add(&mut self, state: &mut State, number: i64, outcome: &Outcome) -> Result<()> {
        self.count += 1;
        state.set(&key(self.gathering, number), encode(outcome))
    }

    /// The next numbers to leave, in ascending order.
    pub fn first(&mut self, state: &State, limit: usize) -> Result<Vec<(i64, Outcome)>> {
        let mut first = Vec::new();
        let mut bytes = 0;
        for entry in state.range(&key(self.round, self.from), &key(self.gathering + 1, 0)) {
            let (key, value) = entry?;
            let (round, number) = decode(&key[PREFIX.len()..])?;
            if first.is_empty() {
                self.round = from_ordered(round);
                self.from = from_ordered(number);
                self.gathering = self.round + 1;
            }
            if from_ordered(round) != self.round || first.len() == limit || bytes >= MOST_BYTES {
                break;
            }
            bytes += value.len();
            first.push((from_ordered(number), decode(&value)?));
        }
        if first.is_empty() {
            // A user may have deleted entries.
            self.count = 0;
        }
        Ok(first)
    }

    /// Removes the earliest of the numbers that [`Self::first`] gave.
    pub fn remove(&mut self, state: &mut State, number: i64) -> Result<()> {
        self.count = self.count.saturating_sub(1);
        self.from = number + 1;
        state.remove(&key(self.round, number))
    }
}

fn key(round: i64, number: i64) -> Vec<u8> {
    [PREFIX, &ordered(round), &ordered(number)].concat()
}
