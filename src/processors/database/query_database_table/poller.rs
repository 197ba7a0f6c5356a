//! Polls a table. A poll reads from the cursor to the end, a page in each transaction.

use std::sync::Arc;
use std::time::Duration;

use super::cursor::{Ordering, Page, Position, Sent};
use super::select::Select;
use super::{QueryDatabaseTable, ROWS, Start, TABLE};
use crate::flow::words::listed;
use crate::processor::{Error, Next, Opening, Processor, Result, Route, Session};
use crate::processors::database::connection::Fetch;
use crate::processors::database::results;
use crate::processors::database::service::Link;
use crate::processors::database::table::TableName;
use crate::processors::records::COUNT;
use crate::record::Record;

/// The time between two polls, without a `schedule`.
const INTERVAL: Duration = Duration::from_secs(5);
/// The most rows within the look-back that are remembered, at 17 bytes of state each.
const MOST_REMEMBERED: usize = 500_000;

pub(super) struct Poller {
    config: Arc<QueryDatabaseTable>,
    link: Link,
    sent: Sent,
    poll: Option<Poll>,
}

struct Poll {
    select: Select,
    ordering: Ordering,
    cursor: Position,
    /// The last row that this poll has read.
    at: Position,
    /// No row below this can still appear. It is found before any row is read, so it also holds for
    /// the part of the table that a long poll has left behind. `None` where there is no look-back.
    horizon: Option<i128>,
    /// Of the current page: how many rows it may still take, whether a row follows it, and what it
    /// sent past the cursor.
    room: u32,
    has_more: bool,
    page: Page,
}

impl Poller {
    pub fn new(config: Arc<QueryDatabaseTable>) -> Self {
        Self { link: Link::new(&config.service, false), config, sent: Sent::default(), poll: None }
    }

    fn begin(&mut self, session: &mut Session) -> Result<Poll> {
        self.link.refresh();
        let (config, connection) = (&*self.config, self.link.connection()?);
        let name = TableName::new(config.schema.as_deref(), &config.table, usize::MAX)?;
        let select = Select::new(config, connection.describe(&name)?)?;
        let ordering = select.ordering();
        let cursor = match ordering.load(session)? {
            Some(cursor) => cursor,
            None => {
                let cursor = match config.start {
                    Start::Earliest => Position::default(),
                    Start::Latest => select.newest(connection)?,
                };
                ordering.save(&cursor, session)?;
                self.sent.forget_below(i128::MAX, session);
                cursor
            }
        };
        let horizon = config.look_back.map(|it| it.horizon(&select.newest(connection)?));
        let (at, horizon, page) = (cursor.clone(), horizon.transpose()?, Page::default());
        Ok(Poll { select, ordering, cursor, at, horizon, room: 0, has_more: false, page })
    }

    /// Sends on the next page, unless all of its rows were sent before.
    fn read_page(&mut self, poll: &mut Poll, session: &mut Session) -> Result<()> {
        let (config, sent) = (&*self.config, &self.sent);
        (poll.room, poll.has_more) = (config.page_size.get(), false);
        let (statement, values) = poll.select.page(&poll.at, u64::from(poll.room) + 1)?;
        let writer = session.wiring.spec.relationships[0].writer(&config.writer);
        let (mut out, mut count) = (session.writer(), 0);
        self.link.connection()?.query(&statement, &values, &mut |columns, fetch| {
            let mut columns = columns[..poll.select.width()].to_vec();
            columns
                .iter_mut()
                .zip(&config.columns)
                .for_each(|(it, name)| it.name = name.to_string());
            let mut unsent = |row: &mut Record| poll.next_unsent(fetch, row, sent);
            results::write(&writer, &columns, &mut unsent, &mut out).map(|it| count = it)
        })?;
        if count > 0 {
            let mut flowfile = session.create();
            flowfile.set_content(session.finish(out)?);
            session.check_room(flowfile.content().len())?;
            flowfile.set(TABLE, &config.table);
            [ROWS, COUNT].iter().for_each(|name| flowfile.set(name, &count.to_string()));
            session.received(&flowfile, format!("{}/{}", self.link.place(), poll.ordering.table));
            session.send(flowfile, Route::SUCCESS);
        }
        Ok(())
    }

    /// Does one page, and tells whether the poll goes on.
    fn step(&mut self, session: &mut Session) -> Result<bool> {
        let mut poll = self.poll.take().map_or_else(|| self.begin(session), Ok)?;
        let before = poll.cursor.clone();
        self.read_page(&mut poll, session)?;
        let page = std::mem::take(&mut poll.page);
        if self.sent.len() + page.marks.len() <= MOST_REMEMBERED {
            self.sent.add(page, session)?;
        } else {
            tracing::warn!(
                "{}: more than {MOST_REMEMBERED} rows lie within `look_back`, so a row that is \
                 committed late among them will be missed",
                session.wiring.actor
            );
            (poll.horizon, poll.cursor) = (None, poll.at.clone());
        }
        if poll.cursor != before {
            poll.ordering.save(&poll.cursor, session)?;
        }
        let is_all_done = poll.horizon.is_none() && !poll.has_more;
        self.sent.forget_below(if is_all_done { i128::MAX } else { poll.cursor.height() }, session);
        self.poll = poll.has_more.then_some(poll);
        Ok(self.poll.is_some())
    }
}

impl Poll {
    /// Fetches until there is a row that has not been sent, and moves on past each.
    fn next_unsent(&mut self, fetch: Fetch, row: &mut Record, sent: &Sent) -> Result<bool> {
        while fetch(row)? {
            let position = self.select.position(row);
            // A page that ended between the two would lose the second.
            if position == self.at {
                let (columns, values) =
                    (listed(&self.ordering.columns, "and"), position.0.join(", "));
                let why = "`key` must name columns that tell rows apart";
                return Err(Error::BadData(format!("two rows have {values} in {columns}; {why}")));
            }
            let Some(room) = self.room.checked_sub(1) else {
                self.has_more = true;
                continue;
            };
            let is_new = !sent.has(&position);
            if self.cursor == self.at && self.horizon.is_none_or(|it| position.height() < it) {
                self.cursor.clone_from(&position);
            } else if is_new {
                self.page.top = position.height();
                self.page.marks.push(position.mark());
            }
            (self.room, self.at) = (room, position);
            if is_new {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Processor for Poller {
    fn open(&mut self, _: &Opening) -> Result<()> {
        self.link.dialect().map(drop)
    }

    fn load(&mut self, session: &Session) -> Result<()> {
        Sent::load(session).map(|sent| self.sent = sent)
    }

    fn run(&mut self, session: &mut Session) -> Result<Next> {
        if session.is_full() || self.step(session).map_err(|error| self.link.fail(error))? {
            return Ok(Next::Now);
        }
        Ok(if session.is_once() || session.is_scheduled() {
            Next::Idle
        } else {
            Next::After(INTERVAL)
        })
    }

    fn blocks(&self) -> bool {
        true
    }
}
