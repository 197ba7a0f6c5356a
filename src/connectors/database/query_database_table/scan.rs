//! Goes through the rows of a span in order, finds the new ones, and rebuilds the span's ranges.

use foldhash::HashMap;

use super::cursor::{Position, SentAhead};
use super::due::SPAN_ROWS;
use super::ledger::{NewRange, RANGE_ROWS, RowLedger, Span, Tracking};
use super::step::PollStep;
use crate::flow::words::listed;
use crate::processor::{Error, Result, Session};

pub(super) struct SpanScan<'a> {
    columns: &'a [String],
    sent_ahead: &'a SentAhead,
    tracking: Tracking,
    now: i64,
    /// The ledger's marks that have not been seen yet, each with when its range last gained a row.
    known: HashMap<u64, i64>,
    /// How many more unknown rows the scan may take, and whether it stopped at that limit.
    room: u64,
    has_more: bool,
    /// The last row that it took, and how many it took.
    at: Position,
    pub taken: u64,
    has_gained: bool,
    rebuilt: Vec<NewRange>,
    pub new: NewRows,
}

/// The rows to send. They are among the first `reach` rows past `after`.
#[derive(Default)]
pub(super) struct NewRows {
    pub marks: Vec<u64>,
    pub after: Position,
    pub reach: u64,
    skipped: u64,
}

impl<'a> SpanScan<'a> {
    pub fn new(
        step: &PollStep<'a>,
        ledger: &RowLedger,
        span: &Span,
        session: &Session,
    ) -> Result<Self> {
        let ranges = ledger.ranges(span);
        let mut known = HashMap::default();
        for (range, at) in ranges.iter().zip(span.ranges.clone()) {
            let marks = ledger.marks(&span.nulls, at, session)?;
            known.extend(marks.into_iter().map(|mark| (mark, range.header.gained)));
        }
        let tracking = ranges[0].header.tracking;
        let page_size = step.config.page_size.get().into();
        Ok(Self {
            columns: &step.select.ordering.columns,
            sent_ahead: step.sent_ahead,
            tracking,
            now: session.now(),
            known,
            room: if tracking == Tracking::Nothing { SPAN_ROWS } else { page_size },
            has_more: false,
            at: ledger.bounds(span).0.clone(),
            taken: 0,
            has_gained: false,
            rebuilt: Vec::new(),
            new: NewRows::default(),
        })
    }

    /// How many rows to ask for. That is one more than it can take, which shows that more follow.
    pub fn limit(&self) -> u64 {
        self.known.len() as u64 + self.room + 1
    }

    /// Takes the next row if there is room, and returns whether to send it.
    pub fn see(&mut self, position: Position) -> Result<bool> {
        // If a page ended between two rows with one position, the second row would be lost.
        if position == self.at {
            let columns = listed(self.columns, "and");
            let values = position.0.join(", ");
            let why = "`key` must name columns that tell rows apart";
            return Err(Error::BadData(format!("two rows have {values} in {columns}; {why}")));
        } else if self.room == 0 {
            self.has_more = true;
            return Ok(false);
        }
        let mark = position.mark();
        let gained = self.known.remove(&mark);
        let is_new =
            gained.is_none() && self.tracking == Tracking::Marks && !self.sent_ahead.has(&position);
        if gained.is_none() {
            self.room -= 1;
            self.has_gained = true;
        }
        if is_new {
            if self.new.marks.is_empty() {
                self.new.after = self.at.clone();
                self.new.skipped = self.taken;
            }
            self.new.marks.push(mark);
            self.new.reach = self.taken + 1 - self.new.skipped;
        }
        if self.taken.is_multiple_of(RANGE_ROWS as u64) {
            self.end_range();
            self.rebuilt.push(NewRange::default());
        }
        if let Some(range) = self.rebuilt.last_mut() {
            range.marks.push(mark);
            range.gained = range.gained.max(gained.unwrap_or(self.now));
        }
        self.at = position;
        self.taken += 1;
        Ok(is_new)
    }

    /// Whether the table has exactly the rows that the ledger has.
    pub fn found_no_change(&self) -> bool {
        self.tracking == Tracking::Marks && !self.has_gained && self.known.is_empty()
    }

    /// The ranges of a span that ends at `upto`. Deleted rows are left out, so that a reused key
    /// counts as new.
    pub fn into_ranges(mut self, upto: Option<Position>) -> Vec<NewRange> {
        self.end_range();
        match self.rebuilt.last_mut() {
            _ if self.has_more => {
                let mut marks = Vec::from_iter(self.known.into_keys());
                marks.sort_unstable();
                let rest = NewRange::unread(upto, self.tracking);
                self.rebuilt.push(NewRange { marks, gained: self.now, ..rest });
            }
            Some(last) if upto.is_some() => last.upto = upto,
            _ => self.rebuilt.push(NewRange { upto, gained: self.now, ..NewRange::default() }),
        }
        self.rebuilt
    }

    fn end_range(&mut self) {
        if let Some(last) = self.rebuilt.last_mut() {
            last.upto = Some(self.at.clone());
        }
    }
}
