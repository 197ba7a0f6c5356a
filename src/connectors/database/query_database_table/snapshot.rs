//! Compares ranges with the table, and sends on the rows that they lack.

use foldhash::HashSet;

use super::cursor::{Position, SentAhead};
use super::ledger::{Draft, Kept, Ledger, RANGE_ROWS, Span};
use super::memory::View;
use super::pass::Pass;
use super::select::Stretch;
use super::{QueryDatabaseTable, ROWS, TABLE};
use crate::connectors::database::results;
use crate::processor::records::COUNT;
use crate::processor::{Error, Result, Route, Session};
use crate::record::Record;

/// A step that has found nothing to send ends once it has compared this many rows.
const MOST_COMPARED_ROWS: u64 = 100_000;

/// One transaction of the engine, within one snapshot of the database.
pub(super) struct Snapshot<'a> {
    pub config: &'a QueryDatabaseTable,
    pub view: View<'a>,
    pub sent_ahead: &'a SentAhead,
    /// What lineage calls the table.
    pub source: String,
    pub has_sent: bool,
}

impl Snapshot<'_> {
    /// Works on the ranges that are due, until it has sent a page.
    pub fn run(&mut self, ledger: &mut Ledger, session: &mut Session) -> Result<()> {
        let mut compared = 0;
        while !self.has_sent
            && compared < MOST_COMPARED_ROWS
            && let Some(span) = ledger.next_due()
        {
            compared += self.compare(ledger, &span, session)?;
        }
        Ok(())
    }

    /// Tells how many rows it compared.
    fn compare(&mut self, ledger: &mut Ledger, span: &Span, session: &mut Session) -> Result<u64> {
        let (select, ranges, (after, upto)) =
            (self.view.select, ledger.ranges(span), ledger.bounds(span));
        let stretch = Stretch { nulls: &span.nulls, after, upto };
        let first = &ranges[0].facts;
        let rows: u64 = ranges.iter().map(|it| it.facts.rows).sum();
        let is_compact = ranges.len() <= 2 * (rows as usize).div_ceil(RANGE_ROWS).max(1);

        if first.kept == Kept::Count || is_compact && ranges.iter().all(|it| it.facts.is_full) {
            let count = select.count(stretch, self.view.connection)?;
            if count == rows {
                ledger.confirm(span, session.now());
                return Ok(count);
            } else if first.kept == Kept::Count {
                if count > rows {
                    session.report(self.unidentified(count - rows, stretch));
                }
                let draft = Draft::counted(first, count);
                return ledger.replace(span, vec![draft], session).map(|()| count);
            }
        }

        let page_size = self.config.page_size.get().into();
        let columns = &select.ordering.columns;
        let mut pass = Pass::new((ledger, span), page_size, columns, self.sent_ahead, session)?;
        let limit = pass.limit();
        if rows == 0 && first.kept == Kept::Marks {
            self.send(stretch, limit, session, |position| pass.see(position))?;
        } else {
            // Most of these rows were sent, so whole rows are read only where some were not.
            select.positions(stretch, limit, self.view.connection, |it| pass.see(it).map(drop))?;
            let mut new = HashSet::from_iter(pass.new.marks.iter().copied());
            if !new.is_empty() {
                let stretch = Stretch { after: &pass.new.after, ..stretch };
                self.send(stretch, pass.new.reach, session, |it| Ok(new.remove(&it.mark())))?;
            }
            if !new.is_empty() {
                return Err(Error::try_again("the table changed while a page was read"));
            }
        }
        let compared = pass.taken;
        if is_compact && pass.found_no_change() {
            ledger.confirm(span, session.now());
        } else {
            let drafts = pass.into_drafts(upto.cloned());
            ledger.replace(span, drafts, session)?;
        }
        Ok(compared)
    }

    /// Makes a FlowFile of the rows that are new, among the first `limit` of `stretch`.
    fn send(
        &mut self,
        stretch: Stretch,
        limit: u64,
        session: &mut Session,
        mut is_new: impl FnMut(Position) -> Result<bool>,
    ) -> Result<()> {
        let config = self.config;
        let select = self.view.select;
        let writer = session.writer_for(Route::SUCCESS, &config.writer);
        let mut out = session.writer();
        let mut count = 0;
        select.rows(stretch, limit, self.view.connection, &mut |columns, fetch| {
            let mut columns = columns[..select.width()].to_vec();
            for (column, name) in columns.iter_mut().zip(&config.columns) {
                column.name = name.to_string();
            }
            let mut next_new = |row: &mut Record| {
                while fetch(row)? {
                    if is_new(select.position(row))? {
                        return Ok(true);
                    }
                }
                Ok(false)
            };
            results::write(&writer, &columns, &mut next_new, &mut out).map(|it| count = it)
        })?;
        if count > 0 {
            let mut flowfile = session.create();
            flowfile.set_content(session.finish(out)?);
            session.check_room(flowfile.content().len())?;
            flowfile.set(TABLE, &config.table);
            [ROWS, COUNT].iter().for_each(|name| flowfile.set(name, &count.to_string()));
            session.received(&flowfile, &self.source);
            session.send(flowfile, Route::SUCCESS);
            self.has_sent = true;
        }
        Ok(())
    }

    fn unidentified(&self, rows: u64, stretch: Stretch) -> String {
        let [after, upto] = [Some(stretch.after), stretch.upto]
            .map(|it| it.map(|position| position.0.join(", ")).unwrap_or_default());
        format!(
            "`{}` has gained {rows} row(s) between [{after}] and [{upto}], too far behind to be told \
             from those that were sent, so they are not sent; `cursor` should name a column that \
             grows, and `flowfile state set` reads from there again",
            self.view.select.ordering.table
        )
    }
}
