//! The objects that ListS3 has taken from one listing, and that are still there.
//!
//! An object is known by a hash of its key, tag and size, which a new date does not change. The
//! hashes are kept in blocks, each under a key of the state, so that a page writes only a few.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use sha2::{Digest, Sha256};

use super::bucket::bare;
use super::get::Object;
use crate::processor::{Result, Session};

/// The most objects that are remembered of one listing.
pub(super) const MOST_OBJECTS: usize = 2_000_000;
const BLOCK_OBJECTS: usize = 1024;
const PREFIX: &str = "seen/";

/// A hash, and the low bits of the object's time in milliseconds. The time tells the very same
/// object, in another listing, from a copy.
pub(super) type Fingerprint = (u64, u32);
const FINGERPRINT_BYTES: usize = 12;

#[derive(Default)]
pub(super) struct Seen {
    /// How the keys of its blocks start.
    prefix: String,
    blocks: BTreeMap<u32, Vec<u64>>,
    known: HashMap<u64, Sighting>,
    changed: BTreeSet<u32>,
}

struct Sighting {
    time: u32,
    block: u32,
    is_in_pass: bool,
}

pub(super) fn fingerprint(object: &Object) -> Fingerprint {
    let time = object.last_modified.as_millisecond();
    let named = Sha256::new().chain_update(&object.key).chain_update([0]);
    let sized = named.chain_update(object.size.to_le_bytes());
    let hash = match bare(object.etag.as_deref()) {
        // Then only the time tells of new bytes.
        "" => sized.chain_update(time.to_le_bytes()),
        tag => sized.chain_update(tag),
    };
    (hash.finalize()[..8].iter().fold(0, |all, byte| all << 8 | u64::from(*byte)), time as u32)
}

impl Seen {
    /// No objects, for the listing that has this number.
    pub fn new(listing: u32) -> Self {
        Self { prefix: prefix(listing), ..Self::default() }
    }

    pub fn load(listing: u32, session: &Session) -> Self {
        let mut seen = Self::new(listing);
        for (key, bytes) in session.state_entries(seen.prefix.as_bytes()) {
            let block =
                str::from_utf8(&key[seen.prefix.len()..]).ok().and_then(|it| it.parse().ok());
            let Some(block) = block else { continue };
            for (hash, time) in decode(&bytes) {
                seen.known.insert(hash, Sighting { time, block, is_in_pass: false });
                seen.blocks.entry(block).or_default().push(hash);
            }
        }
        seen
    }

    /// Whether the object is known. If so, it outlasts this pass.
    pub fn meet(&mut self, (hash, time): Fingerprint) -> bool {
        let Some(sighting) = self.known.get_mut(&hash) else { return false };
        if sighting.time != time {
            self.changed.insert(sighting.block);
        }
        sighting.time = time;
        sighting.is_in_pass = true;
        true
    }

    /// Says whether there was room.
    pub fn add(&mut self, (hash, time): Fingerprint) -> bool {
        if self.known.len() >= MOST_OBJECTS {
            return false;
        }
        let next = |(block, all): (&u32, &Vec<u64>)| block + u32::from(all.len() >= BLOCK_OBJECTS);
        let block = self.blocks.last_key_value().map_or(0, next);
        self.blocks.entry(block).or_default().push(hash);
        self.known.insert(hash, Sighting { time, block, is_in_pass: true });
        self.changed.insert(block);
        true
    }

    /// A pass that went through the whole listing forgets what it has not met.
    pub fn end_pass(&mut self, is_whole: bool) {
        self.known.retain(|_, sighting| {
            let stays = std::mem::take(&mut sighting.is_in_pass) || !is_whole;
            if !stays {
                self.changed.insert(sighting.block);
            }
            stays
        });
    }

    pub fn is_changed(&self) -> bool {
        !self.changed.is_empty()
    }

    pub fn save(&mut self, session: &mut Session) -> Result<()> {
        for block in std::mem::take(&mut self.changed) {
            let key = format!("{}{block}", self.prefix);
            let hashes = self.blocks.entry(block).or_default();
            hashes.retain(|hash| self.known.contains_key(hash));
            let mut bytes = Vec::with_capacity(hashes.len() * FINGERPRINT_BYTES);
            for hash in hashes {
                bytes.extend(hash.to_le_bytes());
                bytes.extend(self.known[hash].time.to_le_bytes());
            }
            if bytes.is_empty() {
                self.blocks.remove(&block);
                session.remove_state(key.as_bytes());
            } else {
                session.set_state(key.as_bytes(), bytes)?;
            }
        }
        Ok(())
    }
}

/// The entries of the listing that has this number.
pub(super) fn fingerprints(listing: u32, session: &Session) -> Vec<Fingerprint> {
    let blocks = session.state_entries(prefix(listing).as_bytes());
    blocks.iter().flat_map(|(_, bytes)| decode(bytes)).collect()
}

/// Removes the blocks of all listings but these.
pub(super) fn keep_only(listings: impl Iterator<Item = u32>, session: &mut Session) {
    let kept = Vec::from_iter(listings.map(prefix));
    for (key, _) in session.state_entries(PREFIX.as_bytes()) {
        if !kept.iter().any(|prefix| key.starts_with(prefix.as_bytes())) {
            session.remove_state(&key);
        }
    }
}

fn prefix(listing: u32) -> String {
    format!("{PREFIX}{listing}/")
}

fn decode(bytes: &[u8]) -> impl Iterator<Item = Fingerprint> {
    bytes.chunks(FINGERPRINT_BYTES).filter_map(|entry| {
        let (hash, time) = entry.split_first_chunk()?;
        Some((u64::from_le_bytes(*hash), u32::from_le_bytes(time.try_into().ok()?)))
    })
}
