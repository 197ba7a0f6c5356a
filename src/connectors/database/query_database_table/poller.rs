//! Polls a table. A poll works through the ranges that are due, in as many steps as that takes.

use std::sync::Arc;
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use super::QueryDatabaseTable;
use super::cursor::{Position, SentAhead};
use super::due::{FIRST_POLL_ROWS, LookBack};
use super::ledger::Ledger;
use super::memory::{Finding, Memory, TableAddress, View, starting_after};
use super::select::Select;
use super::snapshot::Snapshot;
use crate::connectors::database::service::Link;
use crate::connectors::database::table::TableName;
use crate::processor::{Next, Opening, Processor, Result, Session};

/// The time between two polls, without a `schedule`.
const INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Poller {
    config: Arc<QueryDatabaseTable>,
    link: Link,
    sent_ahead: SentAhead,
    ledger: Option<Ledger>,
    /// When the last sweep ended, if there was one since the start.
    swept: Option<i64>,
    poll: Option<Poll>,
}

struct Poll {
    select: Select,
    place: TableAddress,
    is_sweep: bool,
}

impl Poller {
    pub fn new(config: Arc<QueryDatabaseTable>) -> Self {
        let link = Link::new(&config.service, false);
        let sent_ahead = SentAhead::default();
        Self { link, config, sent_ahead, ledger: None, swept: None, poll: None }
    }

    fn begin(&mut self) -> Result<Poll> {
        self.link.refresh();
        let name = TableName::new(self.config.schema.as_deref(), &self.config.table, usize::MAX)?;
        let address = format!("{}/{name}", self.link.address()?);
        let connection = self.link.connection()?;
        let select = Select::new(&self.config, connection.describe(&name)?)?;
        let found = connection.identify(&name)?;
        let [identity, storage, address] =
            [found.table.as_ref().unwrap_or(&address), &found.storage, &address]
                .map(|it| xxh3_64(it.as_bytes()));
        Ok(Poll { select, place: TableAddress { identity, storage, address }, is_sweep: false })
    }

    /// Tells whether the poll goes on.
    fn step(&mut self, session: &mut Session) -> Result<bool> {
        let is_new_poll = self.poll.is_none();
        let mut poll = self.poll.take().map_or_else(|| self.begin(), Ok)?;
        let config = &*self.config;
        let select = &poll.select;
        let now = session.now();
        let time = jiff::Timestamp::from_millisecond(now).unwrap_or_default().to_string();
        let source = format!("{}/{}", self.link.place(), select.ordering.table);
        self.link.defer(self.link.dialect()?.begin_snapshot());
        let mut view = View { select, connection: self.link.connection()?, place: poll.place };

        let mut memory = Memory::load(session)?;
        let finding = memory.recognise(&mut view, config.start, session)?;
        let is_thinned = matches!(finding, Finding::Thinned);
        let (mut ledger, is_first) = match (finding, self.ledger.take()) {
            (Finding::Other(ledger), _) => (ledger, true),
            (_, None) => (memory.ledger(session)?, true),
            (_, Some(ledger)) => (ledger, false),
        };
        if is_new_poll || is_first || is_thinned {
            let is_sweep =
                is_thinned || ledger.needs_sweep(self.swept.unwrap_or(memory.swept), now);
            let mut look_backs = Vec::from_iter(config.look_back);
            look_backs.extend(is_first.then_some(LookBack::Rows(FIRST_POLL_ROWS)));
            look_backs.extend(is_sweep.then_some(LookBack::EVERYTHING));
            if is_first || is_sweep {
                add_sections(&mut ledger, &mut view, session)?;
            }
            ledger.plan(&look_backs, now, &time);
            poll.is_sweep |= is_sweep;
        }

        let sent_ahead = &self.sent_ahead;
        let mut step = Snapshot { config, view, sent_ahead, source, has_sent: false };
        step.run(&mut ledger, session)?;
        step.view.connection.script("COMMIT")?;

        let goes_on = ledger.next_due().is_some();
        if !goes_on {
            self.sent_ahead.forget(session);
            if poll.is_sweep {
                self.swept = Some(now);
                // The first poll compares all of a smaller table, so there an idle one writes nothing.
                if ledger.rows() > FIRST_POLL_ROWS {
                    memory.swept = now;
                }
            }
        }
        ledger.shrink(&time, session)?;
        memory.save(select, &ledger, session)?;
        self.ledger = Some(ledger);
        self.poll = goes_on.then_some(poll);
        Ok(goes_on)
    }
}

/// Begins a section for each pattern of NULLs that is new.
fn add_sections(ledger: &mut Ledger, view: &mut View, session: &mut Session) -> Result<()> {
    for nulls in view.select.sections(view.connection)? {
        if !ledger.sections.contains_key(&nulls) {
            ledger.begin(nulls, starting_after(Position::default()), session)?;
        }
    }
    Ok(())
}

impl Processor for Poller {
    fn open(&mut self, _: &Opening) -> Result<()> {
        self.link.dialect().map(drop)
    }

    fn load(&mut self, session: &Session) -> Result<()> {
        SentAhead::load(session).map(|sent| self.sent_ahead = sent)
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
