//! The blocks of a state file, which holds sorted keys and is never changed.
//!
//! A file is a sequence of *sections*, and then a root. A section is some blocks of entries, and
//! then their index and Bloom filter. The root is the index of the sections.

use std::cmp::Ordering;
use std::ops::Range;

use bincode::config::standard;
use bincode::{Decode, Encode};

use super::Malformed;
use crate::model::mix;

/// A key that is not in a section passes its filter about once in 40 times.
const FILTER_BITS_PER_KEY: usize = 8;
const FILTER_PROBES: u32 = 5;
/// All the bits of one key are within one cache line.
const FILTER_LINE_BYTES: usize = 64;

/// A key's new value, or `None` for its removal.
pub(crate) type Change = (Vec<u8>, Option<Vec<u8>>);

/// A state file, as the snapshot and the log name it.
#[derive(Encode, Decode, Clone, Copy)]
pub(in crate::store) struct StateFileRecord {
    pub file: u64,
    /// How many entries it has, and how many of those are removals.
    pub entries: u64,
    pub removals: u64,
    /// The offset of the root, which is the last block.
    pub root: u64,
}

/// A part of one layer of a processor's state, in the snapshot.
#[derive(Encode, Decode)]
pub(in crate::store) enum LayerRecord {
    Changes(Vec<Change>),
    File(StateFileRecord),
}

#[derive(Encode, Decode)]
pub(in crate::store) enum StateBlock {
    Entries(Entries),
    Section(Section),
    Root(Index),
}

/// Each entry is how many bytes its key shares with the key before, the rest of the key, and the value.
#[derive(Encode, Decode, Default)]
pub(in crate::store) struct Entries(Vec<u8>);

/// See [`Entries`].
pub(in crate::store) type Entry<'a> = (usize, &'a [u8], Option<&'a [u8]>);

impl Entries {
    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    pub fn slice(&self, range: Range<usize>) -> &[u8] {
        &self.0[range]
    }

    /// Adds `key`, which follows `previous`.
    pub fn push(&mut self, previous: &[u8], key: &[u8], value: Option<&[u8]>) {
        let shared = if self.0.is_empty() { 0 } else { shared_len(previous, key) };
        let entry: Entry = (shared, &key[shared..], value);
        bincode::encode_into_std_write(entry, &mut self.0, standard())
            .expect("writing to memory does not fail");
    }

    /// The entry at offset `at`, and the offset of the next.
    #[inline]
    pub fn read(&self, at: usize) -> Result<(Entry<'_>, usize), Malformed> {
        let decoded = bincode::borrow_decode_from_slice(&self.0[at..], standard());
        decoded.map(|(entry, len)| (entry, at + len)).map_err(|_| Malformed)
    }

    /// What the block says of `key`: nothing, its removal, or its value.
    pub fn find(&self, key: &[u8]) -> Result<Option<Option<&[u8]>>, Malformed> {
        // How many bytes `key` shares with the entry before, which is smaller than `key`.
        let mut matched = 0;
        let mut at = 0;
        while at < self.bytes() {
            let ((shared, rest, value), next) = self.read(at)?;
            at = next;
            if shared > matched {
                continue;
            }
            match rest.cmp(&key[shared..]) {
                Ordering::Less => matched = shared + shared_len(rest, &key[shared..]),
                Ordering::Equal => return Ok(Some(value)),
                Ordering::Greater => break,
            }
        }
        Ok(None)
    }
}

#[derive(Encode, Decode)]
pub(in crate::store) struct Section {
    pub blocks: Index,
    pub filter: Filter,
}

/// Where some consecutive parts of the file are, and the lowest key that each may hold.
#[derive(Encode, Decode, Default)]
pub(in crate::store) struct Index {
    keys: Vec<u8>,
    /// For each part, its key's range in `keys` and the offset of its block.
    parts: Vec<(Range<u32>, u64)>,
}

impl Index {
    /// Adds a part whose keys are all at least `lowest`, which is above the keys of earlier parts.
    pub fn push(&mut self, lowest: &[u8], offset: u64) {
        let start = self.keys.len() as u32;
        self.keys.extend_from_slice(lowest);
        self.parts.push((start..self.keys.len() as u32, offset));
    }

    pub fn len(&self) -> usize {
        self.parts.len()
    }

    /// The memory that it takes.
    pub fn weight(&self) -> usize {
        self.keys.len() + size_of_val(&self.parts[..])
    }

    /// The number of the only part that can hold `key`.
    pub fn find(&self, key: &[u8]) -> usize {
        let lowest = |range: &Range<u32>| self.keys.get(range.start as usize..range.end as usize);
        self.parts.partition_point(|(range, _)| lowest(range) <= Some(key)).saturating_sub(1)
    }

    pub fn offset(&self, part: usize) -> Option<u64> {
        self.parts.get(part).map(|(_, offset)| *offset)
    }
}

/// The shortest start of `key` that is above `previous`.
pub(in crate::store) fn separator<'k>(previous: &[u8], key: &'k [u8]) -> &'k [u8] {
    key.get(..=shared_len(previous, key)).unwrap_or(key)
}

fn shared_len(a: &[u8], b: &[u8]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

#[derive(Clone, Copy)]
pub(in crate::store) struct KeyHash(u64);

impl KeyHash {
    pub fn of(key: &[u8]) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64(key))
    }

    /// The key's bits in a filter of `len` bytes, each as an offset and a mask.
    fn bits(self, len: usize) -> impl Iterator<Item = (usize, u8)> {
        let line = (((self.0 >> 32) * (len / FILTER_LINE_BYTES) as u64) >> 32) as usize;
        let probes = mix(self.0);
        (0..FILTER_PROBES).map(move |probe| {
            let bit = (probes >> (9 * probe)) as usize % (8 * FILTER_LINE_BYTES);
            (line * FILTER_LINE_BYTES + bit / 8, 1 << (bit % 8))
        })
    }
}

/// A Bloom filter.
#[derive(Encode, Decode)]
pub(in crate::store) struct Filter(Vec<u8>);

impl Filter {
    pub fn of(keys: &[KeyHash]) -> Self {
        let len = (keys.len() * FILTER_BITS_PER_KEY / 8).next_multiple_of(FILTER_LINE_BYTES);
        let mut bytes = vec![0; len];
        for (offset, mask) in keys.iter().flat_map(|key| key.bits(len)) {
            bytes[offset] |= mask;
        }
        Self(bytes)
    }

    pub fn weight(&self) -> usize {
        self.0.len()
    }

    pub fn may_hold(&self, key: KeyHash) -> bool {
        key.bits(self.0.len()).all(|(at, mask)| self.0.get(at).is_none_or(|byte| byte & mask != 0))
    }
}
