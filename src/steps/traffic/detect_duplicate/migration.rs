//! Converts the state that DetectDuplicate kept in a store of format 1.
//!
//! That state was the hashes with their times, oldest first, in blocks of 32. A block's key was its
//! number in 16 hexadecimal digits.

use super::seen::{Limits, Seen};
use crate::processor::Result;
use crate::processor::state::{State, decode};
use crate::steps::traffic::key::KeyHash;

/// The range of the blocks' keys.
const START: &[u8] = b"0";
const END: &[u8] = b"1";
/// The most blocks that one transaction converts.
const BLOCKS_AT_ONCE: usize = 100;

/// How far the conversion has come. Converted blocks are deleted, so it can start again at any time.
pub(super) struct Migration {
    /// `None` once no block is left.
    next_key: Option<Vec<u8>>,
}

impl Migration {
    pub fn new() -> Self {
        Self { next_key: Some(START.into()) }
    }

    pub fn is_needed(state: &State) -> bool {
        state.range(START, END).next().is_some()
    }

    /// Converts some blocks, and says whether there were any.
    pub fn convert_some(&mut self, state: &mut State) -> Result<bool> {
        let Some(next_key) = self.next_key.take() else { return Ok(false) };
        let blocks = state.range(&next_key, END).take(BLOCKS_AT_ONCE);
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
        self.next_key = Some(last_key.clone());
        Ok(true)
    }
}
