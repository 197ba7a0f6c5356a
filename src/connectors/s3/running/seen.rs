//! The objects that ListS3 has taken from one listing, and that are still there.
//!
//! An object is known by a hash of its key, tag and size, which a new date does not change. The state
//! maps `object/LISTING/HASH`, with the hash in hexadecimal, to the low bits of the object's time.

use sha2::{Digest, Sha256};

use super::bucket::bare;
use super::get::Object;
use crate::processor::Result;
use crate::processor::state::{State, to_json};

/// Format 1 has up to 1,024 objects under each key `seen/LISTING/BLOCK`, in 12 bytes each.
const BLOCKS: &str = "seen/";
const BLOCK_ENTRY_BYTES: usize = 12;
const BLOCKS_PER_TRANSACTION: usize = 64;

#[derive(Clone, Copy)]
pub(super) struct Fingerprint {
    hash: u64,
    /// The low bits of the time in milliseconds. They tell the very same object, in another listing,
    /// from a copy.
    time: u32,
}

pub(super) struct Seen {
    listing: u32,
    /// The hashes of the objects that this pass has met. Not every server lists in order of key, so
    /// only the end of a pass shows which objects are gone.
    met: Vec<u64>,
}

impl Fingerprint {
    pub fn of(object: &Object) -> Self {
        let time = object.last_modified.as_millisecond();
        let named = Sha256::new().chain_update(&object.key).chain_update([0]);
        let sized = named.chain_update(object.size.to_le_bytes());
        let hash = match bare(object.etag.as_deref()) {
            // Then only the time tells of new bytes.
            "" => sized.chain_update(time.to_le_bytes()),
            tag => sized.chain_update(tag),
        };
        let hash = hash.finalize()[..8].iter().fold(0, |all, byte| all << 8 | u64::from(*byte));
        Self { hash, time: time as u32 }
    }

    /// Whether that listing has taken this very object.
    pub fn is_in(self, listing: u32, state: &State) -> Result<bool> {
        Ok(state.get(&key(listing, self.hash))? == Some(to_json(&self.time)))
    }

    fn save(self, listing: u32, state: &mut State) -> Result<()> {
        state.set(&key(listing, self.hash), to_json(&self.time))
    }
}

impl Seen {
    pub fn new(listing: u32) -> Self {
        Self { listing, met: Vec::new() }
    }

    /// Whether the object is known. If so, it outlasts this pass.
    pub fn meet(&mut self, object: Fingerprint, state: &mut State) -> Result<bool> {
        let Some(time) = state.get(&key(self.listing, object.hash))? else { return Ok(false) };
        if time != to_json(&object.time) {
            object.save(self.listing, state)?;
        }
        self.met.push(object.hash);
        Ok(true)
    }

    pub fn add(&mut self, object: Fingerprint, state: &mut State) -> Result<()> {
        self.met.push(object.hash);
        object.save(self.listing, state)
    }

    /// A pass that went through the whole listing forgets what it has not met.
    pub fn end_pass(&mut self, is_whole: bool, state: &mut State) -> Result<()> {
        let mut met = std::mem::take(&mut self.met);
        if !is_whole {
            return Ok(());
        }
        met.sort_unstable();
        let prefix = prefix(self.listing);
        for entry in state.prefixed(prefix.as_bytes()) {
            let (key, _) = entry?;
            let hash = u64::from_str_radix(&String::from_utf8_lossy(&key[prefix.len()..]), 16);
            if !hash.is_ok_and(|hash| met.binary_search(&hash).is_ok()) {
                state.remove(&key)?;
            }
        }
        Ok(())
    }
}

/// Removes all objects of a listing.
pub(super) fn forget(listing: u32, state: &mut State) -> Result<()> {
    Seen::new(listing).end_pass(true, state)
}

/// Gives the objects of some blocks their own keys. Returns whether there were any blocks.
pub(super) fn split_blocks(state: &mut State) -> Result<bool> {
    let mut has_blocks = false;
    for entry in state.committed(BLOCKS.as_bytes()).take(BLOCKS_PER_TRANSACTION) {
        let (key, block) = entry?;
        let name = String::from_utf8_lossy(&key[BLOCKS.len()..]);
        if let Some(listing) = name.split('/').next().and_then(|number| number.parse().ok()) {
            for bytes in block.as_chunks::<BLOCK_ENTRY_BYTES>().0 {
                let [hash @ .., a, b, c, d] = *bytes;
                let time = u32::from_le_bytes([a, b, c, d]);
                Fingerprint { hash: u64::from_le_bytes(hash), time }.save(listing, state)?;
            }
        }
        state.remove(&key)?;
        has_blocks = true;
    }
    Ok(has_blocks)
}

fn prefix(listing: u32) -> String {
    format!("object/{listing}/")
}

fn key(listing: u32, hash: u64) -> Vec<u8> {
    format!("{}{hash:016x}", prefix(listing)).into_bytes()
}
