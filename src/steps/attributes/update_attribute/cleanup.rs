//! Deletes the values that are past `max_age`. They already count as absent, so this only frees space.
//!
//! One pass over all keys starts each `max_age`. A key is met by about two passes after its last
//! update, so the work for each FlowFile is constant, and no index by age is needed.

use std::time::Duration;

use bincode::{Decode, Encode};

use super::values::{KEYS, Values};
use crate::processor::state::{State, decode, encode};
use crate::processor::{Next, Result};

const PROGRESS: &[u8] = b"cleanup";
/// The first key past all that start with [`KEYS`].
const KEYS_END: &[u8] = b"key0";
/// How many keys one transaction looks at.
const KEYS_AT_ONCE: usize = 5000;
/// The least time between two passes, in milliseconds.
const LEAST_PAUSE: i64 = 1000;

/// It is stored only for a pass that takes several transactions, so a small state is never written
/// while the step is idle.
#[derive(Default, Encode, Decode)]
pub(super) struct Cleanup {
    /// When the last pass ended, in milliseconds since 1970.
    ended: i64,
    /// Where the pass that is under way goes on.
    next_key: Option<Vec<u8>>,
}

impl Cleanup {
    pub fn load(state: &State) -> Result<Self> {
        state.get(PROGRESS)?.map_or(Ok(Self::default()), |bytes| decode(&bytes))
    }

    /// Does a part of a pass, if one is due.
    pub fn run(&mut self, state: &mut State, max_age: i64, now: i64) -> Result<Next> {
        let pause = max_age.max(LEAST_PAUSE).unsigned_abs();
        let paused = now.abs_diff(self.ended);
        if self.next_key.is_none() && paused < pause {
            return Ok(Next::After(Duration::from_millis(pause - paused)));
        }
        let resumed = self.next_key.take();
        let mut expired = Vec::new();
        let entries = state.range(resumed.as_deref().unwrap_or(KEYS.as_bytes()), KEYS_END);
        for (count, entry) in entries.enumerate() {
            let (key, json) = entry?;
            if count == KEYS_AT_ONCE {
                self.next_key = Some(key);
                break;
            }
            if Values::parse(KEYS, &json).is_ok_and(|values| values.is_older_than(max_age, now)) {
                expired.push(key);
            }
        }
        expired.iter().try_for_each(|key| state.remove(key))?;
        self.ended = now;
        if resumed.is_some() || self.next_key.is_some() {
            state.set(PROGRESS, encode(self))?;
        }
        let wait = Next::After(Duration::from_millis(pause));
        Ok(if self.next_key.is_some() { Next::Now } else { wait })
    }
}
