//! The keys of the items that a poller has met.
//!
//! The state maps `sent/KEY`, with the key in Base64, to the item's [`Mark`].

use bincode::{Decode, Encode};

use super::position::text_of;
use crate::processor::Result;
use crate::processor::state::{State, decode, encode};

/// Format 1 has lists of up to 250 keys under this prefix. A later list overrides an earlier one.
const BLOCKS: &[u8] = b"seen/";
const BLOCKS_PER_TRANSACTION: usize = 256;

/// 128 bits of a SHA-256.
pub(super) type Key = [u8; 16];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(super) enum Mark {
    /// It was in the listing when the poller took over a position without keys.
    Listed,
    Sent,
    /// The scan with this number sent it.
    Scanned(u32),
}

pub(super) fn get(key: &Key, state: &State) -> Result<Option<Mark>> {
    state.get(&name(key))?.map(|mark| decode(&mark)).transpose()
}

/// Writes only a change, so that a poll which finds nothing new writes nothing.
pub(super) fn note(key: &Key, mark: Mark, state: &mut State) -> Result<()> {
    if get(key, state)? == Some(mark) { Ok(()) } else { state.set(&name(key), encode(&mark)) }
}

/// Gives the items of some lists their own keys. Returns whether there were any lists.
pub(super) fn split_blocks(state: &mut State) -> Result<bool> {
    let mut has_blocks = false;
    for entry in state.committed(BLOCKS).take(BLOCKS_PER_TRANSACTION) {
        let (block_name, block) = entry?;
        for (key, mark) in decode::<Vec<(Key, Mark)>>(&block)? {
            note(&key, mark, state)?;
        }
        state.remove(&block_name)?;
        has_blocks = true;
    }
    Ok(has_blocks)
}

fn name(key: &Key) -> Vec<u8> {
    format!("sent/{}", text_of(key)).into_bytes()
}
