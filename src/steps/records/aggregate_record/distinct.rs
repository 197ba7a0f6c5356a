//! Counts different values exactly, with no set in memory.
//!
//! Each value of a pane is a key in the state. A window counts the values of a pane when the pane
//! enters it, and takes them off when the pane leaves, unless a later pane has them too.

use std::ops::Range;

use super::rows::{Input, Measure, Row};
use super::values::Function;
use crate::processor::Result;
use crate::processor::state::{State, ordered};

/// How many keys are read at a time.
const BATCH: usize = 4096;

/// For each measure, how many different values a window has.
pub(super) type Counts = Vec<u64>;

/// Notes the values of `row` in the pane at `start`. `key` is only a buffer.
#[inline]
pub(super) fn note(state: &mut State, row: &Row, start: i64, key: &mut Vec<u8>) -> Result<()> {
    for (measure, input) in row.inputs.iter().enumerate() {
        let Input::Key(value) = input else { continue };
        let measure = (measure as u16).to_be_bytes();
        key.clear();
        for part in [b"value/", row.group, &ordered(start), &measure, &row.bytes[value.clone()]] {
            key.extend_from_slice(part);
        }
        state.set(key, Vec::new())?;
    }
    Ok(())
}

/// The values of one group.
pub(super) struct Values<'a> {
    pub group: &'a [u8],
    pub measures: &'a [Measure],
}

/// One value of one pane.
struct Noted<'a> {
    key: &'a [u8],
    pane: &'a [u8],
    measure: usize,
    /// With the number of its measure in front.
    value: &'a [u8],
}

impl Values<'_> {
    pub fn no_counts(&self) -> Counts {
        vec![0; self.measures.len()]
    }

    /// Counts and removes the values of a pane that is a whole window.
    pub fn take(&self, state: &mut State, start: i64) -> Result<Counts> {
        let mut counts = self.no_counts();
        self.each(state, start..start + 1, |state, noted| {
            counts[noted.measure] += 1;
            state.remove(noted.key)
        })?;
        Ok(counts)
    }

    /// Adds the values of the `panes`, which are later than all that have entered.
    pub fn enter(&self, state: &mut State, panes: Range<i64>, counts: &mut Counts) -> Result<()> {
        self.each(state, panes, |state, noted| {
            let seen = self.seen_key(&noted);
            counts[noted.measure] += u64::from(state.get(&seen)?.is_none());
            state.set(&seen, noted.pane.to_vec())
        })
    }

    /// Removes the values of the `panes`, which are the earliest that have entered.
    pub fn leave(&self, state: &mut State, panes: Range<i64>, counts: &mut Counts) -> Result<()> {
        self.each(state, panes, |state, noted| {
            let seen = self.seen_key(&noted);
            if state.get(&seen)?.as_deref() == Some(noted.pane) {
                counts[noted.measure] -= 1;
                state.remove(&seen)?;
            }
            state.remove(noted.key)
        })
    }

    fn seen_key(&self, noted: &Noted) -> Vec<u8> {
        [b"seen/", self.group, noted.value].concat()
    }

    fn each(
        &self,
        state: &mut State,
        panes: Range<i64>,
        mut visit: impl FnMut(&mut State, Noted) -> Result<()>,
    ) -> Result<()> {
        if self.measures.iter().all(|it| it.function != Function::Distinct) {
            return Ok(());
        }
        let bound = |start| [b"value/", self.group, &ordered(start)].concat();
        let mut from = bound(panes.start);
        let before = bound(panes.end);
        loop {
            let batch: Vec<_> = state.range(&from, &before).take(BATCH).collect::<Result<_>>()?;
            for (key, _) in &batch {
                let (start, value) = key.split_at(before.len());
                let pane = &start[start.len() - size_of::<i64>()..];
                let measure = u16::from_be_bytes([value[0], value[1]]).into();
                visit(state, Noted { key, pane, measure, value })?;
            }
            match batch.get(BATCH - 1) {
                Some((last, _)) => from = [last.as_slice(), &[0]].concat(),
                None => return Ok(()),
            }
        }
    }
}
