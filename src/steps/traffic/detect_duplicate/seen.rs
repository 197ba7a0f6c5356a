//! The keys that DetectDuplicate has seen, in its state.
//!
//! Each new key gets the next number. The oldest keys are always forgotten first, so the kept keys
//! are those from one number on, and forgetting any amount of keys only raises that number. Their
//! entries are deleted afterwards, a bounded amount in each transaction.
//!
//! | Key | Value |
//! |---|---|
//! | `k/` and a hash | The key's number |
//! | `age/`, a time and a number | A block: the hashes first seen at that time, from that number on |
//! | `marks` | [`Marks`] |
//! | `setback` | A [`Setback`], if the clock was set far back |

use bincode::{Decode, Encode};

use super::setback::Setback;
use crate::processor::Result;
use crate::processor::state::{State, decode, encode, from_ordered, ordered};
use crate::steps::traffic::key::KeyHash;

const KEYS: &[u8] = b"k/";
const BLOCKS: &[u8] = b"age/";
const BLOCKS_END: &[u8] = b"age0";
const MARKS: &[u8] = b"marks";
const SETBACK: &[u8] = b"setback";
/// The most hashes in a block.
const BLOCK_KEYS: usize = 250;

/// When keys are forgotten.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Limits {
    /// In milliseconds.
    pub max_age: Option<i64>,
    pub max_count: Option<i64>,
}

#[derive(Clone, Copy, Default, PartialEq, Encode, Decode)]
struct Marks {
    /// The number that the next new key gets.
    next: i64,
    /// When the newest key was first seen. No later key gets an earlier time, even if the clock is
    /// set back, so blocks sort by time and by number alike.
    latest: i64,
    /// Keys with lower numbers are forgotten.
    first_kept: i64,
    /// All blocks before this one are deleted.
    oldest: BlockId,
    /// A forgotten key with a lower number may have been seen again, and so have a newer entry.
    reused_below: i64,
}

#[derive(Clone, Copy, Default, PartialEq, Encode, Decode)]
struct BlockId {
    time: i64,
    number: i64,
}

impl BlockId {
    fn key(self) -> Vec<u8> {
        [BLOCKS, &ordered(self.time), &ordered(self.number)].concat()
    }

    fn of_key(key: &[u8]) -> Result<Self> {
        let (time, number) = decode(&key[BLOCKS.len()..])?;
        Ok(Self { time: from_ordered(time), number: from_ordered(number) })
    }
}

/// The kept keys, for the length of a transaction at most. [`Self::save`] completes its changes.
pub(super) struct Seen {
    limits: Limits,
    marks: Marks,
    saved: Marks,
    /// How far the keys' times are ahead of the clock, in milliseconds.
    ahead: i64,
    /// The newest hashes, which are in no block yet.
    unsaved: Vec<KeyHash>,
}

impl Seen {
    /// Whether a key has ever been stored.
    pub fn is_used(state: &State) -> Result<bool> {
        Ok(state.get(MARKS)?.is_some())
    }

    /// Forgets the keys that are past `limits` at the time `now`.
    pub fn open(state: &mut State, limits: Limits, now: i64) -> Result<Self> {
        let marks = state.get(MARKS)?.map_or(Ok(Marks::default()), |bytes| decode(&bytes))?;
        let mut seen = Self { limits, marks, saved: marks, ahead: 0, unsaved: Vec::new() };
        seen.forget_excess();
        if let Some(max_age) = limits.max_age {
            seen.follow_clock(state, max_age, now)?;
            seen.forget_before(state, (now + seen.ahead).saturating_sub(max_age))?;
        }
        Ok(seen)
    }

    /// Whether `hash` is new, in which case it is kept as first seen at `now`.
    pub fn insert(&mut self, state: &mut State, hash: KeyHash, now: i64) -> Result<bool> {
        if let Some(number) = number_of(state, &hash)? {
            if number >= self.marks.first_kept {
                return Ok(false);
            }
            self.marks.reused_below = self.marks.reused_below.max(number + 1);
        }
        let now = now + self.ahead;
        if now > self.marks.latest || self.unsaved.len() == BLOCK_KEYS {
            self.save_block(state)?;
            self.marks.latest = self.marks.latest.max(now);
        }
        state.set(&key_of(&hash), encode(&self.marks.next))?;
        self.unsaved.push(hash);
        self.marks.next += 1;
        self.forget_excess();
        Ok(true)
    }

    /// Deletes the entries of about `limit` forgotten keys, and says whether more are left.
    pub fn delete_forgotten(&mut self, state: &mut State, limit: usize) -> Result<bool> {
        if self.marks.oldest.number >= self.marks.first_kept {
            return Ok(false);
        }
        self.save_block(state)?;
        let mut forgotten = Vec::new();
        let mut count = 0;
        let mut oldest = BlockId { time: self.marks.latest, number: self.marks.next };
        for entry in state.range(&self.marks.oldest.key(), BLOCKS_END) {
            let (key, hashes) = entry?;
            let block = BlockId::of_key(&key)?;
            let len = hashes.len() / size_of::<KeyHash>();
            if count >= limit || block.number + len as i64 > self.marks.first_kept {
                oldest = block;
                break;
            }
            count += len;
            forgotten.push((block, hashes));
        }
        for (block, hashes) in forgotten {
            for (number, hash) in (block.number..).zip(hashes.as_chunks().0) {
                if number >= self.marks.reused_below || number_of(state, hash)? == Some(number) {
                    state.remove(&key_of(hash))?;
                }
            }
            state.remove(&block.key())?;
        }
        self.marks.oldest = oldest;
        Ok(count >= limit)
    }

    pub fn save(mut self, state: &mut State) -> Result<()> {
        self.save_block(state)?;
        if self.marks != self.saved {
            state.set(MARKS, encode(&self.marks))?;
        }
        Ok(())
    }

    fn save_block(&mut self, state: &mut State) -> Result<()> {
        if self.unsaved.is_empty() {
            return Ok(());
        }
        let number = self.marks.next - self.unsaved.len() as i64;
        let block = BlockId { time: self.marks.latest, number };
        state.set(&block.key(), std::mem::take(&mut self.unsaved).into_flattened())
    }

    fn follow_clock(&mut self, state: &mut State, max_age: i64, now: i64) -> Result<()> {
        let stored = state.get(SETBACK)?.map(|bytes| decode(&bytes)).transpose()?;
        let setback = Setback::at(now, stored, self.marks.latest, max_age);
        self.ahead = setback.map_or(0, |setback| setback.by);
        if setback == stored {
            return Ok(());
        }
        match setback {
            Some(setback) => state.set(SETBACK, encode(&setback)),
            None => state.remove(SETBACK),
        }
    }

    fn forget_excess(&mut self) {
        if let Some(max_count) = self.limits.max_count {
            self.marks.first_kept = self.marks.first_kept.max(self.marks.next - max_count);
        }
    }

    /// Forgets the keys that were first seen before `time`.
    fn forget_before(&mut self, state: &State, time: i64) -> Result<()> {
        if time <= self.marks.oldest.time || self.marks.first_kept == self.marks.next {
            return Ok(());
        }
        let start = BlockId { time, number: 0 }.key();
        let first_young = match state.range(&start, BLOCKS_END).next() {
            Some(entry) => BlockId::of_key(&entry?.0)?.number,
            None => self.marks.next,
        };
        self.marks.first_kept = self.marks.first_kept.max(first_young);
        Ok(())
    }
}

fn key_of(hash: &KeyHash) -> [u8; KEYS.len() + size_of::<KeyHash>()] {
    let mut key = [0; _];
    key[..KEYS.len()].copy_from_slice(KEYS);
    key[KEYS.len()..].copy_from_slice(hash);
    key
}

fn number_of(state: &State, hash: &KeyHash) -> Result<Option<i64>> {
    state.get(&key_of(hash))?.map(|bytes| decode(&bytes)).transpose()
}
