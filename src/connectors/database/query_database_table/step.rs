//! Compares ranges with the table, and sends the rows that the ranges lack.

use foldhash::HashSet;

use super::cursor::{Position, SentAhead};
use super::known_tables::TableAddress;
use super::ledger::{NewRange, RANGE_ROWS, RowLedger, Span, Tracking};
use super::scan::SpanScan;
use super::select::{Interval, Select};
use super::{QueryDatabaseTable, Start, page};
use crate::connectors::database::connection::Connection;
use crate::processor::{Error, Result, Session};
use crate::record::Record;

/// A step that has found nothing to send ends once it has compared this many rows.
const MOST_COMPARED_ROWS: u64 = 100_000;

/// One transaction of the engine, within one snapshot of the database.
pub(super) struct PollStep<'a> {
    pub config: &'a QueryDatabaseTable,
    pub select: &'a Select,
    pub connection: &'a mut dyn Connection,
    pub place: TableAddress,
    pub sent_ahead: &'a SentAhead,
    /// The table's name in lineage.
    pub source: String,
    pub has_sent: bool,
}

impl PollStep<'_> {
    /// Adds a section to `ledger` for each pattern of NULLs that it lacks.
    pub fn add_sections(
        &mut self,
        ledger: &mut RowLedger,
        start: Start,
        session: &mut Session,
    ) -> Result<()> {
        for nulls in self.select.sections(self.connection)? {
            if !ledger.sections.contains_key(&nulls) {
                let after = match start {
                    Start::Earliest => Position::default(),
                    Start::Latest => self.select.newest(&nulls, self.connection)?,
                };
                ledger.begin(nulls, after, session)?;
            }
        }
        Ok(())
    }

    /// Works on the ranges that are due, until it has sent a page.
    pub fn run(&mut self, ledger: &mut RowLedger, session: &mut Session) -> Result<()> {
        let mut compared = 0;
        while !self.has_sent
            && compared < MOST_COMPARED_ROWS
            && let Some(span) = ledger.next_due()
        {
            compared += self.compare(ledger, &span, session)?;
        }
        Ok(())
    }

    /// Returns how many rows it compared.
    fn compare(
        &mut self,
        ledger: &mut RowLedger,
        span: &Span,
        session: &mut Session,
    ) -> Result<u64> {
        let select = self.select;
        let ranges = ledger.ranges(span);
        let (after, upto) = ledger.bounds(span);
        let interval = Interval { nulls: &span.nulls, after, upto };
        let first = &ranges[0].header;
        let rows: u64 = ranges.iter().map(|it| it.header.rows).sum();
        let is_compact = ranges.len() <= 2 * (rows as usize).div_ceil(RANGE_ROWS).max(1);

        let is_counted = first.tracking == Tracking::Count;
        if is_counted || is_compact && ranges.iter().all(|it| it.header.is_full) {
            let count = select.count(interval, self.connection)?;
            if count == rows {
                ledger.confirm(span, session.now());
                return Ok(count);
            } else if is_counted {
                if count > rows {
                    session.report(self.unidentified(count - rows, interval));
                }
                ledger.replace(span, vec![NewRange::counted(first, count)], session)?;
                return Ok(count);
            }
        }

        let mut scan = SpanScan::new(self, ledger, span, session)?;
        let limit = scan.limit();
        if rows == 0 && first.tracking == Tracking::Marks {
            self.send(interval, limit, session, |position| scan.see(position))?;
        } else {
            // Most of these rows were sent, so read the positions first, and whole rows only if needed.
            select.positions(interval, limit, self.connection, |it| scan.see(it).map(drop))?;
            let mut new = HashSet::from_iter(scan.new.marks.iter().copied());
            if !new.is_empty() {
                let interval = Interval { after: &scan.new.after, ..interval };
                self.send(interval, scan.new.reach, session, |it| Ok(new.remove(&it.mark())))?;
            }
            if !new.is_empty() {
                return Err(Error::try_again("the table changed while a page was read"));
            }
        }
        let compared = scan.taken;
        if is_compact && scan.found_no_change() {
            ledger.confirm(span, session.now());
        } else {
            let rebuilt = scan.into_ranges(upto.cloned());
            ledger.replace(span, rebuilt, session)?;
        }
        Ok(compared)
    }

    /// Makes a FlowFile of the rows that are new, among the first `limit` of `interval`.
    fn send(
        &mut self,
        interval: Interval,
        limit: u64,
        session: &mut Session,
        mut is_new: impl FnMut(Position) -> Result<bool>,
    ) -> Result<()> {
        let config = self.config;
        let select = self.select;
        select.rows(interval, limit, self.connection, &mut |columns, fetch| {
            let mut next_new = |row: &mut Record| {
                while fetch(row)? {
                    if is_new(select.position(row))? {
                        return Ok(true);
                    }
                }
                Ok(false)
            };
            let mut columns = columns[..select.width()].to_vec();
            for (column, name) in columns.iter_mut().zip(&config.columns) {
                column.name = name.to_string();
            }
            self.has_sent |= page::send(config, &self.source, &columns, &mut next_new, session)?;
            Ok(())
        })
    }

    fn unidentified(&self, rows: u64, interval: Interval) -> String {
        let [after, upto] = [Some(interval.after), interval.upto]
            .map(|it| it.map(|position| position.0.join(", ")).unwrap_or_default());
        format!(
            "{rows} late row(s) in `{}` between [{after}] and [{upto}] are not sent, because the \
             state keeps only a count of the rows in that range; set `cursor` to a column that \
             grows, or use `flowfile state set` to read the range again",
            self.select.ordering.table
        )
    }
}
