//! The keys of the items that a poller has met. They are saved oldest first in numbered blocks, so a
//! transaction writes few entries however many keys are kept.
//!
//! Keys from the start of a listing are a set of their own. Every poll looks there, so a long
//! walk through later pages must not push them out.

use std::collections::{BTreeSet, VecDeque};

use bincode::{Decode, Encode};
use foldhash::HashMap;

use crate::processor::state::{decode, encode};
use crate::processor::{Result, Session};

/// The most keys in each of the two sets. At 22 bytes for each, they fit a processor's state.
pub(super) const MOST_KEYS: usize = 500_000;
const BLOCK_KEYS: usize = 250;
const MOST_BLOCKS: usize = MOST_KEYS / BLOCK_KEYS;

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

pub(super) struct Seen {
    start: KeySet,
    rest: KeySet,
}

#[derive(Default)]
struct KeySet {
    prefix: &'static str,
    /// Each key's mark, and the number of the last block that has it.
    keys: HashMap<Key, (Mark, u32)>,
    blocks: VecDeque<Vec<(Key, Mark)>>,
    /// The number of the first block.
    first: u32,
    changed: BTreeSet<u32>,
}

impl Default for Seen {
    fn default() -> Self {
        let set = |prefix| KeySet { prefix, ..KeySet::default() };
        Self { start: set("seen/start/"), rest: set("seen/rest/") }
    }
}

impl Seen {
    pub fn load(&mut self, session: &Session) -> Result<()> {
        self.start.load(session).and_then(|()| self.rest.load(session))
    }

    pub fn save(&mut self, session: &mut Session) -> Result<()> {
        self.start.save(session).and_then(|()| self.rest.save(session))
    }

    pub fn get(&self, key: &Key) -> Option<Mark> {
        self.start.keys.get(key).or_else(|| self.rest.keys.get(key)).map(|(mark, _)| *mark)
    }

    /// A key that is noted again and again is never forgotten.
    pub fn note(&mut self, key: Key, mark: Mark, is_at_start: bool) {
        let is_at_start = is_at_start || self.start.keys.contains_key(&key);
        let set = if is_at_start { &mut self.start } else { &mut self.rest };
        set.note(key, mark);
    }
}

impl KeySet {
    /// The number that the next block gets.
    fn end(&self) -> u32 {
        self.first + self.blocks.len() as u32
    }

    fn note(&mut self, key: Key, mark: Mark) {
        let is_recent = |block: u32| ((self.end() - block) as usize) < MOST_BLOCKS / 2;
        if self.keys.get(&key).is_some_and(|&(old, block)| old == mark && is_recent(block)) {
            return;
        }
        match self.blocks.back_mut().filter(|block| block.len() < BLOCK_KEYS) {
            Some(block) => block.push((key, mark)),
            None => self.blocks.push_back(vec![(key, mark)]),
        }
        self.keys.insert(key, (mark, self.end() - 1));
        self.changed.insert(self.end() - 1);
        if self.blocks.len() > MOST_BLOCKS {
            for (key, _) in self.blocks.pop_front().unwrap_or_default() {
                if self.keys.get(&key).is_some_and(|(_, block)| *block == self.first) {
                    self.keys.remove(&key);
                }
            }
            self.changed.insert(self.first);
            self.first += 1;
        }
    }

    fn load(&mut self, session: &Session) -> Result<()> {
        for (name, value) in session.state_entries(self.prefix.as_bytes()) {
            let digits = String::from_utf8_lossy(&name[self.prefix.len()..]);
            let Ok(number) = u32::from_str_radix(&digits, 16) else { continue };
            if self.blocks.is_empty() {
                self.first = number;
            }
            let block: Vec<(Key, Mark)> = decode(&value)?;
            let number = self.end();
            self.keys.extend(block.iter().map(|&(key, mark)| (key, (mark, number))));
            self.blocks.push_back(block);
        }
        Ok(())
    }

    fn save(&mut self, session: &mut Session) -> Result<()> {
        for number in std::mem::take(&mut self.changed) {
            let name = format!("{}{number:08x}", self.prefix);
            match number.checked_sub(self.first).and_then(|at| self.blocks.get(at as usize)) {
                Some(block) => session.set_state(name.as_bytes(), encode(block))?,
                None => session.remove_state(name.as_bytes()),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_walk_pushes_out_neither_the_start_nor_what_is_still_listed() {
        let (mut seen, key) = (Seen::default(), |number: usize| (number as u128).to_le_bytes());
        seen.note(key(0), Mark::Sent, true);
        for number in 2..MOST_KEYS + 2 * BLOCK_KEYS {
            seen.note(key(number), Mark::Sent, false);
            if number % 1000 == 2 {
                seen.note(key(1), Mark::Sent, false);
            }
        }
        assert_eq!(
            [0, 1, 2, MOST_KEYS].map(|it| seen.get(&key(it)).is_some()),
            [true, true, false, true]
        );
        assert!(seen.rest.keys.len() <= MOST_KEYS);
    }
}
