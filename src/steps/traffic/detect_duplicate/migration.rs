//! Converts the state that DetectDuplicate kept in a store of format 1.
//!
//! That state was the hashes with their times, oldest first, in blocks of 32. A block's key was its
//! number in 16 hexadecimal digits.

use super::seen::{Limits, Seen};
use crate::processor::Result;
use crate::processor::state::{State, decode};
use crate::steps::traffic::key::KeyHash;

/// The most blocks that one transaction converts.
const BLOCKS_AT_ONCE: usize = 100;

/// How far the conversion has come. Converted blocks are deleted, so it can start again at any time.
pub(super) struct Migration {
    next_key: Vec<u8>,
}

impl Migration {
    pub fn new() -> Self {
        Self { next_key: b"0".into() }
    }

    /// Converts some blocks, and says whether there were any.
    pub fn convert_some(&mut self, state: &mut State) -> Result<bool> {
        let blocks = state.range(&self.next_key, b"1").take(BLOCKS_AT_ONCE);
        let blocks = blocks.collect::<Result<Vec<_>>>()?;
        let Some((last_key, _)) = blocks.last() else { return Ok(false) };
        let mut seen = Seen::open(state, Limits::default(), 0)?;
        for (key, value) in &blocks {
            for (hash, time) in decode::<Vec<(KeyHash, u64)>>(value)? {
                seen.insert(state, hash, time.cast_signed())?;
            }
            state.remove(key)?;
        }
        seen.save(state)?;
        self.next_key.clone_from(last_key);
        Ok(true)
    }
}
