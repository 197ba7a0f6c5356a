//! Which rows of a table have been sent.
//!
//! A row can appear anywhere in the order: its transaction committed late, or an earlier row was
//! dated in the future. So the order is cut into ranges, and each range holds the marks of its rows
//! (see [`Position::mark`]). A row whose mark is not in its range is new. Only the server compares
//! positions, since only the server knows their collation.
//!
//! Invariants:
//! - The ranges of a section follow each other without a gap. The last, the tail, has no end and
//!   no marks.
//! - A range is stored under the position that it starts after, so each leads to the next.
//! - Its marks are in the same entry if they are short. Otherwise they have an entry of their own, so
//!   that a start reads only the headers.

use std::collections::BTreeMap;

use bincode::{Decode, Encode};
use xxhash_rust::xxh3::xxh3_128;

use super::cursor::Position;
use crate::processor::state::{decode, encode};
use crate::processor::{Error, Result, Session};

/// The most rows in a range that has just been read.
pub(super) const RANGE_ROWS: usize = 2048;
/// A range with fewer rows is merged into the next range when that one is written.
const FEW_ROWS: u64 = 256;
/// The most runs of marks in the entry of a range's header.
const FEW_RUNS: usize = 8;

/// For each column of the order, whether it is NULL. NULL compares with nothing, so the rows with
/// one pattern are a section of their own.
pub(super) type Nulls = Vec<bool>;

static START: Position = Position(Vec::new());

/// What a range records about its rows.
#[derive(Clone, Copy, Default, PartialEq, Eq, Encode, Decode)]
pub(super) enum Tracking {
    #[default]
    Marks,
    /// Only format 1 made such ranges, when its state was full. They stay until their rows are gone.
    Count,
    /// The range lies before the starting position, so the rows first found in it count as sent.
    Nothing,
}

#[derive(Clone, Default, Encode, Decode)]
pub(super) struct RangeHeader {
    /// Its last position. The tail has none.
    pub upto: Option<Position>,
    pub tracking: Tracking,
    pub rows: u64,
    /// Whether it has a row for every whole number in it, so that a count shows any change.
    pub is_full: bool,
    /// When it last gained a row, in milliseconds since 1970.
    pub gained: i64,
}

#[derive(Default)]
pub(super) struct Range {
    pub header: RangeHeader,
    /// When it was last compared with the table, and whether this poll has yet to do so.
    pub checked: i64,
    pub is_due: bool,
}

/// A range that is yet to be stored.
#[derive(Default)]
pub(super) struct NewRange {
    pub upto: Option<Position>,
    pub tracking: Tracking,
    pub marks: Vec<u64>,
    /// For [`Tracking::Count`].
    pub count: u64,
    pub gained: i64,
    pub is_due: bool,
}

/// Marks, run-length encoded: the difference from the previous mark, and how often it repeats.
type Runs = Vec<(u64, u32)>;

/// Consecutive ranges of one section.
pub(super) struct Span {
    pub nulls: Nulls,
    pub ranges: std::ops::Range<usize>,
}

pub(super) struct RowLedger {
    number: u32,
    pub sections: BTreeMap<Nulls, Vec<Range>>,
}

impl RowLedger {
    /// What the keys of one ledger start with.
    pub fn prefix(number: u32) -> Vec<u8> {
        format!("rows/{number}/").into_bytes()
    }

    pub fn load(number: u32, sections: &[Nulls], session: &Session) -> Result<Self> {
        let mut ledger = Self { number, sections: BTreeMap::new() };
        for nulls in sections {
            let mut ranges = Vec::new();
            let mut after = Some(Position::default());
            while let Some(start) = after {
                let (key, _) = ledger.keys(nulls, &start);
                let header: RangeHeader = decode(&stored(&key, session)?)?;
                after = header.upto.clone();
                ranges.push(Range { header, checked: session.now(), is_due: false });
            }
            ledger.sections.insert(nulls.clone(), ranges);
        }
        Ok(ledger)
    }

    /// Starts or restarts a section. The rows up to `after` count as sent, and no later row does.
    pub fn begin(&mut self, nulls: Nulls, after: Position, session: &mut Session) -> Result<()> {
        let mut rebuilt = vec![NewRange::unread(None, Tracking::Marks)];
        if !after.0.is_empty() {
            rebuilt.insert(0, NewRange::unread(Some(after), Tracking::Nothing));
        }
        let ranges = 0..self.sections.entry(nulls.clone()).or_default().len();
        self.replace(&Span { nulls, ranges }, rebuilt, session)
    }

    /// The highest position that has been read, among those with no NULL.
    pub fn cursor(&self) -> &Position {
        self.sections.values().next().map_or(&START, |all| start_of(all, all.len() - 1))
    }

    pub fn ranges(&self, span: &Span) -> &[Range] {
        &self.sections[&span.nulls][span.ranges.clone()]
    }

    /// The position that `span` starts after, and its last.
    pub fn bounds(&self, span: &Span) -> (&Position, Option<&Position>) {
        let all = &self.sections[&span.nulls];
        (start_of(all, span.ranges.start), all[span.ranges.end - 1].header.upto.as_ref())
    }

    pub fn marks(&self, nulls: &Nulls, at: usize, session: &Session) -> Result<Vec<u64>> {
        let (key, marks_key) = self.keys(nulls, start_of(&self.sections[nulls], at));
        let (header, mut runs): (RangeHeader, Runs) = decode(&stored(&key, session)?)?;
        if runs.is_empty() && header.rows > 0 && header.tracking != Tracking::Count {
            runs = decode(&stored(&marks_key, session)?)?;
        }
        let steps = runs.into_iter().flat_map(|(step, times)| (0..times).map(move |_| step));
        let add = |mark: &mut u64, step| {
            *mark = mark.wrapping_add(step);
            Some(*mark)
        };
        Ok(steps.scan(0, add).collect())
    }

    /// Records that `span` matches the table.
    pub fn confirm(&mut self, span: &Span, now: i64) {
        let all = self.sections.entry(span.nulls.clone()).or_default();
        for range in &mut all[span.ranges.clone()] {
            range.checked = now;
            range.is_due = false;
        }
    }

    /// Replaces `span` with `rebuilt`. The last of them must end where `span` ends.
    pub fn replace(
        &mut self,
        span: &Span,
        mut rebuilt: Vec<NewRange>,
        session: &mut Session,
    ) -> Result<()> {
        let all = &self.sections[&span.nulls];
        let mut places = span.ranges.clone();
        if let Some(before) = places.start.checked_sub(1)
            && let Some(first) = rebuilt.first_mut().filter(|it| it.can_absorb(&all[before]))
        {
            first.marks.splice(0..0, self.marks(&span.nulls, before, session)?);
            first.gained = first.gained.max(all[before].header.gained);
            places.start = before;
        }
        for at in places.clone() {
            let (key, marks_key) = self.keys(&span.nulls, start_of(all, at));
            session.remove_state(&key);
            if all[at].header.rows > FEW_RUNS as u64 {
                session.remove_state(&marks_key);
            }
        }
        let mut new: Vec<Range> = Vec::new();
        for range in rebuilt {
            let last = new.last().and_then(|it| it.header.upto.as_ref());
            let after = last.unwrap_or_else(|| start_of(all, places.start));
            let (key, marks_key) = self.keys(&span.nulls, after);
            let is_due = range.is_due;
            let (header, mut runs) = range.into_entry(after);
            if runs.len() > FEW_RUNS {
                session.set_state(&marks_key, encode(&std::mem::take(&mut runs)))?;
            }
            session.set_state(&key, encode(&(&header, runs)))?;
            new.push(Range { header, checked: session.now(), is_due });
        }
        self.sections.entry(span.nulls.clone()).or_default().splice(places, new);
        Ok(())
    }

    /// The keys of the header and of the marks of the range that starts after `after`.
    fn keys(&self, nulls: &Nulls, after: &Position) -> (Vec<u8>, Vec<u8>) {
        let prefix = Self::prefix(self.number);
        let place = format!("{:032x}", xxh3_128(&encode(&(nulls, after)))).into_bytes();
        ([&prefix[..], &place].concat(), [&prefix[..], b"marks/", &place].concat())
    }
}

impl NewRange {
    /// A range that is yet to be read.
    pub fn unread(upto: Option<Position>, tracking: Tracking) -> Self {
        Self { upto, tracking, is_due: true, ..Self::default() }
    }

    /// The range of `header`, known only to have `count` rows.
    pub fn counted(header: &RangeHeader, count: u64) -> Self {
        let tracking = if count == 0 { Tracking::Marks } else { Tracking::Count };
        let upto = header.upto.clone();
        Self { upto, tracking, count, gained: header.gained, ..Self::default() }
    }

    fn can_absorb(&self, before: &Range) -> bool {
        let are_idle = self.upto.is_some() && !self.is_due && !before.is_due;
        let have_marks = [self.tracking, before.header.tracking] == [Tracking::Marks; 2];
        before.header.rows < FEW_ROWS && are_idle && have_marks
    }

    fn into_entry(self, after: &Position) -> (RangeHeader, Runs) {
        let Self { upto, tracking, marks, count, gained, is_due } = self;
        let rows = if tracking == Tracking::Count { count } else { marks.len() as u64 };
        let ends = after.number().zip(upto.as_ref().and_then(Position::number));
        // An unread range may hold the marks of deleted rows.
        let is_full = !is_due && ends.is_some_and(|(low, high)| high.abs_diff(low) == rows);
        let mut runs = Runs::new();
        let mut last = 0;
        for mark in marks {
            match (runs.last_mut(), mark.wrapping_sub(last)) {
                (Some((step, times)), next) if *step == next => *times += 1,
                (_, next) => runs.push((next, 1)),
            }
            last = mark;
        }
        (RangeHeader { upto, tracking, rows, is_full, gained }, runs)
    }
}

/// Whether the range `at` starts by `time` and ends after it. If rows are dated in the future, new
/// rows land in such a range and not in the tail.
pub(super) fn spans_time(all: &[Range], at: usize, time: &str) -> bool {
    let end = all[at].header.upto.as_ref().and_then(Position::time);
    end.is_some_and(|it| it > time) && start_of(all, at).time().is_none_or(|it| it <= time)
}

fn start_of(all: &[Range], at: usize) -> &Position {
    at.checked_sub(1).and_then(|it| all[it].header.upto.as_ref()).unwrap_or(&START)
}

fn stored(key: &[u8], session: &Session) -> Result<Vec<u8>> {
    session.state(key).ok_or_else(|| {
        let key = String::from_utf8_lossy(key);
        let reset = format!("run `flowfile state reset {}` to start over", session.processor());
        Error::BadData(format!("the processor's state has lost the entry `{key}`; {reset}"))
    })
}
