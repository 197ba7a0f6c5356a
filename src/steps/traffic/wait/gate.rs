//! What the state holds for one key: its signals, and both ends of its line of waiting FlowFiles.
//!
//! | Key | Value |
//! |---|---|
//! | `gate/` and the key's hash | [`Gate`] |
//! | `signal/`, that hash and a signal's number | The [`Attributes`] to copy from that signal |
//! | `idle/` | A timer for each key that has signals and no waiting FlowFile |

use std::ops::Range;

use bincode::{Decode, Encode};

use super::Release;
use crate::processor::Result;
use crate::processor::state::{State, Timers, decode, encode};
use crate::steps::traffic::key::KeyHash;

/// Each is set to the time since which its key has been idle.
pub(super) const IDLE: Timers = Timers::new("idle");

pub(super) type Attributes = Vec<(String, String)>;

#[derive(Default, Encode, Decode)]
pub(super) struct Gate {
    /// The signals that are not used up. The key's signals are numbered from 0.
    signals: Range<u64>,
    /// Those whose attributes may be stored.
    stored: Range<u64>,
    pub line: Option<Line>,
    /// The time of its timer, if it has one.
    idle_since: Option<i64>,
}

/// The numbers of the FlowFiles that have waited for the longest and for the shortest time.
#[derive(Clone, Copy, Encode, Decode)]
pub(super) struct Line {
    pub first: i64,
    pub last: i64,
}

impl Gate {
    pub fn load(state: &State, key: &KeyHash) -> Result<Self> {
        state.get(&gate_key(key))?.map_or(Ok(Self::default()), |bytes| decode(&bytes))
    }

    /// How many signals are not used up.
    pub fn signals(&self) -> u64 {
        self.signals.end - self.signals.start
    }

    pub fn add_signal(
        &mut self,
        state: &mut State,
        key: &KeyHash,
        attributes: &Attributes,
        release: Release,
    ) -> Result<()> {
        let number = self.signals.end;
        self.signals.end += 1;
        if release == Release::All {
            self.delete_attributes(state, key, number)?;
        }
        if !attributes.is_empty() {
            state.set(&signal_key(key, number), encode(attributes))?;
            let start = if self.stored.is_empty() { number } else { self.stored.start };
            self.stored = start..number + 1;
        }
        self.cancel_timer(state, key)
    }

    /// If there are `count` signals, gives the attributes of the one that releases the FlowFile.
    pub fn pass(
        &mut self,
        state: &mut State,
        key: &KeyHash,
        count: u64,
        release: Release,
    ) -> Result<Option<Attributes>> {
        if self.signals() < count {
            return Ok(None);
        }
        let end = match release {
            Release::One => self.signals.start + count,
            Release::All => self.signals.end,
        };
        let mut attributes = Attributes::new();
        if count > 0
            && self.stored.contains(&(end - 1))
            && let Some(bytes) = state.get(&signal_key(key, end - 1))?
        {
            attributes = decode(&bytes)?;
        }
        if release == Release::One {
            self.signals.start = end;
            self.delete_attributes(state, key, end)?;
        }
        Ok(Some(attributes))
    }

    /// `now` is when the key becomes idle, if it has signals and no FlowFile waits.
    pub fn save(mut self, state: &mut State, key: &KeyHash, now: i64) -> Result<()> {
        if self.line.is_some() {
            self.cancel_timer(state, key)?;
        } else if self.signals.is_empty() {
            return self.delete(state, key);
        } else if self.idle_since.is_none() {
            IDLE.set(state, now, key, Vec::new())?;
            self.idle_since = Some(now);
        }
        state.set(&gate_key(key), encode(&self))
    }

    /// Forgets the key's signals. No FlowFile may wait for it.
    pub fn delete(mut self, state: &mut State, key: &KeyHash) -> Result<()> {
        self.cancel_timer(state, key)?;
        self.delete_attributes(state, key, u64::MAX)?;
        state.remove(&gate_key(key))
    }

    fn cancel_timer(&mut self, state: &mut State, key: &KeyHash) -> Result<()> {
        self.idle_since.take().map_or(Ok(()), |since| IDLE.remove(state, since, key))
    }

    fn delete_attributes(&mut self, state: &mut State, key: &KeyHash, before: u64) -> Result<()> {
        while self.stored.start < self.stored.end.min(before) {
            state.remove(&signal_key(key, self.stored.start))?;
            self.stored.start += 1;
        }
        Ok(())
    }
}

fn gate_key(key: &KeyHash) -> Vec<u8> {
    [&b"gate/"[..], key].concat()
}

fn signal_key(key: &KeyHash, number: u64) -> Vec<u8> {
    [&b"signal/"[..], key, &number.to_be_bytes()].concat()
}
