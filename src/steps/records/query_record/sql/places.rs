//! Where each row of the table stood in the user's file.

use crate::record::Place;

/// The rows after this many runs have no known place, so that memory stays bounded.
const MOST_RUNS: usize = 1 << 18;

#[derive(Default)]
pub(super) struct Places {
    /// The first row of each run of rows on consecutive lines, and its place.
    runs: Vec<(u64, Place)>,
    /// How many rows have a known place. They come before all the others.
    known: u64,
    has_ended: bool,
}

impl Places {
    /// Adds the place of the next row.
    pub fn push(&mut self, place: Option<&Place>) {
        self.has_ended |= place.is_none() || self.runs.len() == MOST_RUNS;
        let Some(place) = place.filter(|_| !self.has_ended) else { return };
        let continues = self.runs.last().is_some_and(|(first, start)| {
            start.file == place.file
                && place.line.checked_sub(start.line) == Some(self.known - first)
        });
        if !continues {
            self.runs.push((self.known, place.clone()));
        }
        self.known += 1;
    }

    pub fn of(&self, row: u64) -> Option<Place> {
        if row >= self.known {
            return None;
        }
        let (first, start) = &self.runs[self.runs.partition_point(|(first, _)| *first <= row) - 1];
        Some(Place { file: start.file.clone(), line: start.line + (row - first) })
    }
}
