//! A hash table from keys to answers, which moves from memory to temporary files as it grows.
//!
//! The entries lie one after another. The slots are probed linearly, from the slot that the top bits
//! of a key's hash name. So the slots are nearly in the order of their hashes, and doubling them is
//! one pass from start to end. On disk a lookup is two reads, and any number of threads can look up
//! at once. The files have no names, so even a killed process leaves none behind.

use std::borrow::Cow;
use std::fs::File;
use std::hash::BuildHasher;
use std::io;
use std::os::unix::fs::FileExt;

use foldhash::quality::RandomState;

use crate::processor::{Error, Result};

/// From its top, a slot has 48 bits of the key's hash, the entry's offset in 48 bits, and the entry's
/// length in 32. An empty slot is 0.
type Slot = u128;
const SLOT_BYTES: usize = size_of::<Slot>();
const HASH_SHIFT: u32 = 80;
const OFFSET_SHIFT: u32 = 32;
const OFFSET_MASK: u64 = (1 << 48) - 1;
/// An entry is the length of its key in this many bytes, the key, and the answer.
const LENGTH_BYTES: usize = size_of::<u32>();
/// How much of the slots is read at once for a lookup.
const PROBE_BYTES: usize = 32 * SLOT_BYTES;
/// How much is read or written at once in a pass through a file.
const BLOCK_BYTES: usize = 256 << 10;

pub(super) struct Index {
    hasher: RandomState,
    entries: Spool,
    slots: Spool,
    /// There are 2 to this power slots. A probe may go on past the last, and never wraps around.
    bits: u32,
    count: u64,
    most_held: usize,
}

/// Where the search for a key ended.
enum Probe<'a> {
    Entry(Cow<'a, [u8]>),
    /// The offset of an empty slot.
    Free(u64),
}

impl Index {
    /// The entries, and the slots, each move to a file when they pass `most_held` bytes.
    pub fn new(most_held: usize) -> Self {
        let (entries, slots) = (Spool::new(most_held), Spool::new(most_held));
        Self { hasher: RandomState::default(), entries, slots, bits: 4, count: 0, most_held }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    #[inline]
    pub fn get(&self, key: &str) -> Result<Option<Cow<'_, [u8]>>> {
        let start = LENGTH_BYTES + key.len();
        Ok(match self.probe(key, self.hash(key)).map_err(unusable)? {
            Probe::Entry(Cow::Borrowed(entry)) => Some(entry[start..].into()),
            Probe::Entry(Cow::Owned(mut entry)) => Some(entry.split_off(start).into()),
            Probe::Free(_) => None,
        })
    }

    /// Tells whether the key is new. If it is not, or after an error, the answers are as before.
    pub fn insert(&mut self, key: &str, answer: &[u8]) -> Result<bool> {
        let length = u32::try_from(LENGTH_BYTES + key.len() + answer.len())
            .map_err(|_| Error::bad_data("a row of the table has more than 4 GiB"))?;
        if 4 * self.count >= 3 << self.bits {
            self.double().map_err(unusable)?;
        }
        let hash = self.hash(key);
        let Probe::Free(free) = self.probe(key, hash).map_err(unusable)? else { return Ok(false) };
        let offset = self.entries.len();
        let entry = [&(key.len() as u32).to_le_bytes(), key.as_bytes(), answer].concat();
        let slot = hash | Slot::from(offset) << OFFSET_SHIFT | Slot::from(length);
        self.entries.write(offset, &entry).map_err(unusable)?;
        self.slots.write(free, &slot.to_le_bytes()).map_err(unusable)?;
        self.count += 1;
        Ok(true)
    }

    /// A slot that has only the hash.
    #[inline]
    fn hash(&self, key: &str) -> Slot {
        Slot::from(self.hasher.hash_one(key)) << HASH_SHIFT
    }

    #[inline]
    fn probe(&self, key: &str, hash: Slot) -> io::Result<Probe<'_>> {
        let mut at = home(hash, self.bits);
        while at < self.slots.len() {
            for slot in slots_in(&self.slots.read(at, PROBE_BYTES)?) {
                if slot == 0 {
                    return Ok(Probe::Free(at));
                }
                if slot >> HASH_SHIFT == hash >> HASH_SHIFT {
                    let offset = (slot >> OFFSET_SHIFT) as u64 & OFFSET_MASK;
                    let entry = self.entries.read(offset, slot as u32 as usize)?;
                    let (length, rest) = entry.split_at(LENGTH_BYTES);
                    if length == (key.len() as u32).to_le_bytes()
                        && rest.starts_with(key.as_bytes())
                    {
                        return Ok(Probe::Entry(entry));
                    }
                }
                at += SLOT_BYTES as u64;
            }
        }
        Ok(Probe::Free(at))
    }

    /// No slot lies before its home or past an empty slot. So sorting each run of full slots sorts all.
    fn double(&mut self) -> io::Result<()> {
        let bits = self.bits + 1;
        let mut doubled = Spool::new(self.most_held);
        let mut place = |run: &mut Vec<Slot>| {
            run.sort_unstable();
            run.drain(..).try_for_each(|slot| {
                doubled.write(home(slot, bits).max(doubled.len()), &slot.to_le_bytes())
            })
        };
        let mut run = Vec::new();
        let mut at = 0;
        while at < self.slots.len() {
            let block = self.slots.read(at, BLOCK_BYTES)?;
            at += block.len() as u64;
            for slot in slots_in(&block) {
                if slot == 0 {
                    place(&mut run)?;
                } else {
                    run.push(slot);
                }
            }
        }
        place(&mut run)?;
        self.slots = doubled;
        self.bits = bits;
        Ok(())
    }
}

/// The offset at which the probe for the hash in `slot` starts.
#[inline]
fn home(slot: Slot, bits: u32) -> u64 {
    (slot >> (Slot::BITS - bits)) as u64 * SLOT_BYTES as u64
}

#[inline]
fn slots_in(bytes: &[u8]) -> impl Iterator<Item = Slot> {
    bytes.as_chunks::<SLOT_BYTES>().0.iter().map(|slot| Slot::from_le_bytes(*slot))
}

fn unusable(error: io::Error) -> Error {
    let folder = std::env::temp_dir();
    Error::TryAgain(format!(
        "cannot keep the lookup's rows in a temporary file in {}: {error}; make room there, or set \
         TMPDIR",
        folder.display()
    ))
}

/// Bytes of which the first are in a temporary file, once there are too many. What one write adds is
/// never divided between the file and memory.
struct Spool {
    file: Option<File>,
    in_file: u64,
    held: Vec<u8>,
    most_held: usize,
}

impl Spool {
    fn new(most_held: usize) -> Self {
        Self { file: None, in_file: 0, held: Vec::new(), most_held }
    }

    #[inline]
    fn len(&self) -> u64 {
        self.in_file + self.held.len() as u64
    }

    /// Up to `length` bytes from `at`. There are fewer at the end of the file, and of all.
    #[inline]
    fn read(&self, at: u64, length: usize) -> io::Result<Cow<'_, [u8]>> {
        if let Some(file) = self.file.as_ref().filter(|_| at < self.in_file) {
            let mut bytes = vec![0; (self.in_file - at).min(length as u64) as usize];
            file.read_exact_at(&mut bytes, at)?;
            return Ok(bytes.into());
        }
        let rest = &self.held[(at - self.in_file) as usize..];
        Ok(rest[..length.min(rest.len())].into())
    }

    /// Zeros fill any gap between the end and `at`.
    fn write(&mut self, at: u64, bytes: &[u8]) -> io::Result<()> {
        if let Some(file) = self.file.as_ref().filter(|_| at < self.in_file) {
            return file.write_all_at(bytes, at);
        }
        if at >= self.len() && self.held.len() + bytes.len() > self.most_held {
            self.spill()?;
        }
        let start = (at - self.in_file) as usize;
        let end = start + bytes.len();
        self.held.resize(end.max(self.held.len()), 0);
        self.held[start..end].copy_from_slice(bytes);
        Ok(())
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        file.write_all_at(&self.held, self.in_file)?;
        self.in_file = self.len();
        self.most_held = self.most_held.min(BLOCK_BYTES);
        self.held = Vec::with_capacity(self.most_held);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::model::mix;

    #[test]
    fn it_agrees_with_a_map_wherever_its_bytes_are() {
        for most_held in [0, 100, 5000, usize::MAX] {
            let mut index = Index::new(most_held);
            let mut model = HashMap::new();
            for number in 0..5000 {
                let key = "7".repeat(number as usize % 3) + &(mix(number) % 3000).to_string()[1..];
                let answer = vec![number as u8; mix(number) as usize % 200];
                assert_eq!(index.get(&key).unwrap().as_deref(), model.get(&key).map(Vec::as_slice));
                assert_eq!(index.insert(&key, &answer).unwrap(), !model.contains_key(&key));
                model.entry(key).or_insert(answer);
            }
            for (key, answer) in &model {
                assert_eq!(index.get(key).unwrap().as_deref(), Some(&answer[..]));
            }
            assert_eq!(index.slots.file.is_some(), most_held < usize::MAX);
        }
    }
}
