//! Where each record of a FlowFile stood in the user's file, so that a later report can say.
//!
//! A step leaves records out and writes the rest in another format, so the lines of its output say
//! nothing to the user. If a reader follows, the output therefore has the attribute [`PLACES`]: for
//! each file, the differences between the lines of its records, with `x` for a repeat. The lines 2 to
//! 11 and 13 to 51 of one file are `[{"file":"orders.csv","lines":"2 1x9 2 1x38"}]`.

use std::fmt::Write;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::COUNT;
use crate::model::{Attributes, FlowFile};
use crate::processor::Item;
use crate::processor::fragments::{FILE, LAYOUT, SKIPPED_LINES};
use crate::processor::wiring::Wiring;
use crate::record::Place;

pub(crate) const PLACES: &str = "record.places";
/// The longest value of [`PLACES`]. The records that it has no room for have no known place.
const MOST_BYTES: usize = 2 << 20;
/// The value of [`PLACES`] where no place is known.
pub(crate) const NO_PLACES: &str = "[]";

#[derive(Serialize, Deserialize)]
struct Section {
    file: Option<String>,
    lines: String,
}

/// Gives the place of each record of one input, in their order.
pub(crate) enum PlaceReader {
    /// The input is the file itself, or a piece that leaves out so many of its lines.
    Lines {
        file: Option<Arc<str>>,
        skipped: u64,
    },
    Listed(Box<dyn Iterator<Item = Place>>),
    Unknown,
}

impl PlaceReader {
    /// `None` unless a reader gets an output of the processor.
    pub fn if_needed(input: &FlowFile, wiring: &Wiring) -> Option<Self> {
        let mut outputs = wiring.outlets.iter().zip(&wiring.spec.relationships);
        outputs
            .any(|(outlet, it)| outlet.feeds_reader && it.writer.is_some())
            .then(|| Self::of(input))
    }

    pub(super) fn of(input: &FlowFile) -> Self {
        let get = |name| input.attributes.get(name);
        // It is from a writer or a split that no reader followed at the time.
        let is_piece = get(LAYOUT).is_some_and(|layout| layout != FILE);
        let is_unlabelled = get(COUNT).is_some() || is_piece && get(SKIPPED_LINES).is_none();
        match get(PLACES).map(serde_json::from_str::<Vec<Section>>) {
            Some(Ok(sections)) if !sections.is_empty() => {
                Self::Listed(Box::new(sections.into_iter().flat_map(Section::places)))
            }
            None if !is_unlabelled => {
                let skipped = get(SKIPPED_LINES).and_then(|lines| lines.parse().ok()).unwrap_or(0);
                Self::Lines { file: get("filename").map(Into::into), skipped }
            }
            _ => Self::Unknown,
        }
    }

    /// Whether [`Self::next`] must be called for every record, and not only for those that matter.
    pub fn counts_records(&self) -> bool {
        matches!(self, Self::Listed(_))
    }

    /// The place of the next record, which is at `line` of the input.
    pub fn next(&mut self, line: u64) -> Option<Place> {
        match self {
            Self::Lines { file, skipped } => {
                Some(Place { file: file.clone(), line: line.saturating_add(*skipped) })
            }
            Self::Listed(places) => places.next(),
            Self::Unknown => None,
        }
    }
}

/// Keeps the places of the records in the pieces of a text.
pub(crate) struct PiecePlaces {
    /// How many lines of the user's file are missing above the text, if a reader needs to know.
    skipped: Option<u64>,
}

impl PiecePlaces {
    /// For the pieces of `item`, which will start with the attributes `common`.
    pub fn new(item: &Item, common: &mut Attributes) -> Self {
        common.remove(SKIPPED_LINES);
        let skipped = match PlaceReader::of(item.input()) {
            _ if !item.wiring.outlets[0].feeds_reader => None,
            PlaceReader::Lines { skipped, .. } => Some(skipped),
            PlaceReader::Listed(_) | PlaceReader::Unknown => {
                common.set(PLACES, NO_PLACES);
                None
            }
        };
        Self { skipped }
    }

    /// Labels the piece that has so many `lines` of the text between the header and itself.
    #[inline]
    pub fn label(&self, piece: &mut Attributes, lines: u64) {
        if let Some(skipped) = self.skipped {
            piece.append(SKIPPED_LINES, itoa::Buffer::new().format(skipped + lines));
        }
    }
}

impl Section {
    fn places(self) -> impl Iterator<Item = Place> {
        let file: Option<Arc<str>> = self.file.map(Into::into);
        let run = |run: &str| {
            let (step, count) = run.split_once('x').unwrap_or((run, "1"));
            Some((step.parse::<i64>().ok()?, count.parse::<usize>().ok()?))
        };
        let runs: Vec<_> = self.lines.split(' ').map_while(run).collect();
        let steps = runs.into_iter().flat_map(|(step, count)| std::iter::repeat_n(step, count));
        steps.scan(0_u64, move |line, step| {
            *line = line.wrapping_add_signed(step);
            Some(Place { file: file.clone(), line: *line })
        })
    }
}

/// Gathers the places of the records of one output.
#[derive(Default)]
pub(crate) struct PlaceWriter {
    sections: Vec<Section>,
    last: Option<Place>,
    /// The difference between the latest lines, and how often it has come in a row.
    run: (i64, u64),
    bytes: usize,
    has_ended: bool,
}

impl PlaceWriter {
    /// Adds the place of the next record. After one that is unknown, none is kept.
    #[inline]
    pub fn push(&mut self, place: Option<&Place>) {
        let Some(place) = place.filter(|_| !self.has_ended && self.bytes < MOST_BYTES) else {
            return self.end();
        };
        let before = match &mut self.last {
            Some(last) if last.file == place.file => std::mem::replace(&mut last.line, place.line),
            _ => {
                self.end_run();
                let file = place.file.as_deref().map(String::from);
                self.bytes += size_of::<Section>() + file.as_ref().map_or(0, String::len);
                self.sections.push(Section { file, lines: String::new() });
                self.last = Some(place.clone());
                0
            }
        };
        let step = place.line.wrapping_sub(before).cast_signed();
        if step != self.run.0 {
            self.end_run();
        }
        self.run = (step, self.run.1 + 1);
    }

    /// Keeps no further places.
    pub fn end(&mut self) {
        self.has_ended = true;
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    fn end_run(&mut self) {
        let (step, count) = std::mem::take(&mut self.run);
        let Some(Section { lines, .. }) = self.sections.last_mut().filter(|_| count > 0) else {
            return;
        };
        let before = lines.len();
        // Writing to a `String` cannot fail.
        _ = write!(lines, "{}{step}", if lines.is_empty() { "" } else { " " });
        if count > 1 {
            _ = write!(lines, "x{count}");
        }
        self.bytes += lines.len() - before;
    }

    /// Sets [`PLACES`], unless no place is known.
    pub fn label(mut self, output: &mut Attributes) {
        self.end_run();
        match serde_json::to_string(&self.sections) {
            Ok(text) if !self.sections.is_empty() => output.set(PLACES, &text),
            _ => output.remove(PLACES),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::mix;

    #[test]
    fn any_places_come_back_from_their_attribute() {
        for seed in 0..200 {
            let mut place = Place { file: None, line: 0 };
            let mut places = Vec::new();
            for random in (0..seed).map(|at| mix(seed << 16 | at)) {
                place.line = [place.line + 1, place.line, random >> 40]
                    [(random % 8).saturating_sub(5) as usize];
                if random % 31 == 0 {
                    place.file =
                        [None, Some("a \"b\".csv".into())][(random >> 8) as usize % 2].clone();
                }
                places.push(place.clone());
            }
            let mut writer = PlaceWriter::default();
            places.iter().for_each(|place| writer.push(Some(place)));
            let mut attributes = Attributes::default();
            writer.label(&mut attributes);
            let sections: Vec<Section> =
                serde_json::from_str(attributes.get(PLACES).unwrap_or("[]")).unwrap();
            assert_eq!(Vec::from_iter(sections.into_iter().flat_map(Section::places)), places);
        }
    }
}
