//! Goes through the rows of a span in order, tells which are new, and drafts the span's new ranges.

use foldhash::HashMap;

use super::cursor::{Position, SentAhead};
use super::due::SPAN_ROWS;
use super::ledger::{Draft, Kept, Ledger, RANGE_ROWS, Span};
use crate::flow::words::listed;
use crate::processor::{Error, Result, Session};

pub(super) struct Pass<'a> {
    columns: &'a [String],
    sent_ahead: &'a SentAhead,
    kept: Kept,
    now: i64,
    /// The marks that have not been met yet, each with when its range gained a row.
    known: HashMap<u64, i64>,
    /// How many more rows it may take that have no mark, and whether it stopped for that reason.
    room: u64,
    has_more: bool,
    /// The last row that it took, and how many it took.
    at: Position,
    pub taken: u64,
    has_gained: bool,
    drafts: Vec<Draft>,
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

impl<'a> Pass<'a> {
    pub fn new(
        (ledger, span): (&Ledger, &Span),
        page_size: u64,
        columns: &'a [String],
        sent_ahead: &'a SentAhead,
        session: &Session,
    ) -> Result<Self> {
        let ranges = ledger.ranges(span);
        let mut known = HashMap::default();
        for (range, at) in ranges.iter().zip(span.ranges.clone()) {
            let marks = ledger.marks(&span.nulls, at, session)?;
            known.extend(marks.into_iter().map(|mark| (mark, range.facts.gained)));
        }
        let kept = ranges[0].facts.kept;
        Ok(Self {
            columns,
            sent_ahead,
            kept,
            now: session.now(),
            known,
            room: if kept == Kept::Nothing { SPAN_ROWS } else { page_size },
            has_more: false,
            at: ledger.bounds(span).0.clone(),
            taken: 0,
            has_gained: false,
            drafts: Vec::new(),
            new: NewRows::default(),
        })
    }

    /// How many rows to ask for. That is one more than it can take, which shows that more follow.
    pub fn limit(&self) -> u64 {
        self.known.len() as u64 + self.room + 1
    }

    /// Takes the next row if there is room, and tells whether to send it.
    pub fn see(&mut self, position: Position) -> Result<bool> {
        // A page that ended between the two would lose the second.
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
            gained.is_none() && self.kept == Kept::Marks && !self.sent_ahead.has(&position);
        if gained.is_none() {
            self.room = self.room - 1;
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
            self.end_draft();
            self.drafts.push(Draft::default());
        }
        if let Some(draft) = self.drafts.last_mut() {
            draft.marks.push(mark);
            draft.gained = draft.gained.max(gained.unwrap_or(self.now));
        }
        self.at = position;
        self.taken = self.taken + 1;
        Ok(is_new)
    }

    /// Whether it met just the rows that were known.
    pub fn found_no_change(&self) -> bool {
        self.kept == Kept::Marks && !self.has_gained && self.known.is_empty()
    }

    /// The ranges of a span that ends at `upto`. They forget the rows that are gone, so that a key
    /// which is used again is new.
    pub fn into_drafts(mut self, upto: Option<Position>) -> Vec<Draft> {
        self.end_draft();
        match self.drafts.last_mut() {
            _ if self.has_more => {
                let mut marks = Vec::from_iter(self.known.into_keys());
                marks.sort_unstable();
                self.drafts.push(Draft {
                    marks,
                    gained: self.now,
                    ..Draft::unread(upto, self.kept)
                });
            }
            Some(last) if upto.is_some() => last.upto = upto,
            _ => self.drafts.push(Draft { upto, gained: self.now, ..Draft::default() }),
        }
        self.drafts
    }

    fn end_draft(&mut self) {
        if let Some(last) = self.drafts.last_mut() {
            last.upto = Some(self.at.clone());
        }
    }
}
