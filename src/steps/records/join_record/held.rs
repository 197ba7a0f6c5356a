//! The records that wait for partners. This layout is part of the store's format.
//!
//! | Key | Value, in bincode |
//! |---|---|
//! | `log` | The [`Log`] |
//! | `holds_records` | Nothing. The key is there while any record is held. |
//! | `record/` and a number of 8 bytes | A [`Held`] |
//! | `key/` and a key | The number of each side's newest record with that key |
//!
//! Records are numbered as they arrive, so they expire from the front of one range. Each names the
//! one before it that has the same side and key. So a record costs the same few point reads and
//! writes however many share its key, and one more read for each partner.

use bincode::{Decode, Encode};

use crate::processor::state::{State, decode, encode, unreadable};
use crate::processor::{HOLDS_RECORDS, Result};

const LOG: &[u8] = b"log";
const RECORD: &[u8] = b"record/";
const KEY: &[u8] = b"key/";
const MISSING: &str = "a waiting record is missing";
/// One call lets go of at most so many records, or bytes of them.
const MOST_EXPIRED: usize = 20_000;
const MOST_EXPIRED_BYTES: usize = 4 << 20;

/// Which records are held. Its times are on the join's [clock](super::clock).
#[derive(Default, Encode, Decode)]
pub(super) struct Log {
    /// The number of the oldest record, and of the next to arrive.
    first: u64,
    next: u64,
    /// When the oldest record arrived.
    oldest: i64,
    /// When this was saved.
    pub time: i64,
    /// What the keys of the held records mean.
    pub keys: String,
}

#[derive(Encode, Decode)]
struct Held {
    side: usize,
    arrived: i64,
    /// Whether a partner was waiting when it arrived.
    found_partner: bool,
    previous: Option<u64>,
    key: Vec<u8>,
    packed: Vec<u8>,
}

type Newest = [Option<u64>; 2];

/// The held records of one side and key, the newest first.
pub(super) struct Partners {
    next: Option<u64>,
    /// The records with lower numbers have expired.
    first: u64,
}

impl Partners {
    pub fn is_empty(&self) -> bool {
        self.next < Some(self.first)
    }

    /// The next one, packed.
    pub fn next(&mut self, state: &State) -> Result<Option<Vec<u8>>> {
        let Some(number) = self.next.filter(|_| !self.is_empty()) else { return Ok(None) };
        let bytes = state.get(&record_key(number))?.ok_or_else(|| unreadable(MISSING))?;
        let held: Held = decode(&bytes)?;
        self.next = held.previous;
        Ok(Some(held.packed))
    }
}

impl Log {
    pub fn load(state: &State) -> Result<Self> {
        state.get(LOG)?.map_or_else(|| Ok(Self::default()), |bytes| decode(&bytes))
    }

    pub fn save(&self, state: &mut State) -> Result<()> {
        // It stays when nothing is held, since a number that came again would make scans walk over
        // the removed records.
        state.set(LOG, encode(self))
    }

    pub fn count(&self) -> u64 {
        self.next - self.first
    }

    /// When the oldest record arrived, if any is held.
    pub fn oldest(&self) -> Option<i64> {
        (self.count() > 0).then_some(self.oldest)
    }

    /// Holds a packed `record` that arrives now, and gives the records that were waiting for it.
    pub fn add(
        &mut self,
        state: &mut State,
        side: usize,
        key: &[u8],
        record: &[u8],
    ) -> Result<Partners> {
        let head = [KEY, key].concat();
        let mut newest = newest(state, &head)?;
        let partners = Partners { next: newest[1 - side], first: self.first };
        let found_partner = !partners.is_empty();
        if self.count() == 0 {
            self.oldest = self.time;
            state.set(HOLDS_RECORDS, Vec::new())?;
        }
        let previous = newest[side].replace(self.next);
        let held = Held {
            side,
            arrived: self.time,
            found_partner,
            previous,
            key: key.to_vec(),
            packed: record.to_vec(),
        };
        state.set(&record_key(self.next), encode(&held))?;
        self.next += 1;
        state.set(&head, encode(&newest))?;
        Ok(partners)
    }

    /// Lets go of some of the records that arrived at `until` or before. Gives the side and the
    /// packed form of each that never had a partner.
    pub fn expire(&mut self, state: &mut State, until: i64) -> Result<Vec<(usize, Vec<u8>)>> {
        let mut due = Vec::new();
        let mut size = 0;
        for entry in state.range(&record_key(self.first), &record_key(self.next)) {
            let (_, bytes) = entry?;
            let held: Held = decode(&bytes)?;
            self.oldest = held.arrived;
            if held.arrived > until || due.len() == MOST_EXPIRED || size >= MOST_EXPIRED_BYTES {
                break;
            }
            size += bytes.len();
            due.push(held);
        }
        if due.is_empty() && self.oldest <= until {
            return Err(unreadable(MISSING));
        }
        let mut unmatched = Vec::new();
        for held in due {
            let number = Some(self.first);
            let head = [KEY, &held.key].concat();
            let newest = newest(state, &head)?;
            // Every later record of the other side arrived while this one was held.
            if !held.found_partner && newest[1 - held.side] < number {
                unmatched.push((held.side, held.packed));
            }
            if newest[0].max(newest[1]) == number {
                state.remove(&head)?;
            }
            state.remove(&record_key(self.first))?;
            self.first += 1;
        }
        if self.count() == 0 {
            state.remove(HOLDS_RECORDS)?;
        }
        Ok(unmatched)
    }
}

fn newest(state: &State, head: &[u8]) -> Result<Newest> {
    state.get(head)?.map_or(Ok([None; 2]), |bytes| decode(&bytes))
}

fn record_key(number: u64) -> Vec<u8> {
    [RECORD, &number.to_be_bytes()].concat()
}
