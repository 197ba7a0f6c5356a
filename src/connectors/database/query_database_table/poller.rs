//! Polls a table. A poll works through the ranges that are due, in as many steps as that takes.

use std::sync::Arc;
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use super::cursor::SentAhead;
use super::due::{FIRST_POLL_ROWS, LookBack};
use super::known_tables::{KnownTables, TableAddress, TableChange};
use super::ledger::RowLedger;
use super::select::Select;
use super::step::PollStep;
use super::{QueryDatabaseTable, Start};
use crate::connectors::database::service::DbClient;
use crate::connectors::database::table::TableName;
use crate::processor::{Next, Opening, Processor, Result, Session};

/// The time between two polls, without a `schedule`.
const INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Poller {
    config: Arc<QueryDatabaseTable>,
    db: DbClient,
    sent_ahead: SentAhead,
    ledger: Option<RowLedger>,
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
        let db = DbClient::new(&config.service, false);
        let sent_ahead = SentAhead::default();
        Self { db, config, sent_ahead, ledger: None, swept: None, poll: None }
    }

    fn begin(&mut self) -> Result<Poll> {
        self.db.refresh();
        let name = TableName::new(self.config.schema.as_deref(), &self.config.table, usize::MAX)?;
        let address = format!("{}/{name}", self.db.address()?);
        let connection = self.db.connection()?;
        let select = Select::new(&self.config, connection.describe(&name)?)?;
        let found = connection.identify(&name)?;
        let [identity, storage, address] =
            [found.table.as_ref().unwrap_or(&address), &found.storage, &address]
                .map(|it| xxh3_64(it.as_bytes()));
        Ok(Poll { select, place: TableAddress { identity, storage, address }, is_sweep: false })
    }

    /// Returns whether the poll needs another step.
    fn step(&mut self, session: &mut Session) -> Result<bool> {
        let is_new_poll = self.poll.is_none();
        let mut poll = self.poll.take().map_or_else(|| self.begin(), Ok)?;
        let config = &*self.config;
        let select = &poll.select;
        let now = session.now();
        let time = jiff::Timestamp::from_millisecond(now).unwrap_or_default().to_string();
        let source = format!("{}/{}", self.db.lineage_name(), select.ordering.table);
        self.db.defer(self.db.dialect()?.begin_snapshot());
        let connection = self.db.connection()?;
        let sent_ahead = &self.sent_ahead;
        let place = poll.place;
        let mut step =
            PollStep { config, select, connection, place, sent_ahead, source, has_sent: false };

        let mut known = KnownTables::load(session)?;
        let change = known.recognise(&mut step, session)?;
        let has_lost_rows = matches!(change, TableChange::RowsDeleted);
        let (mut ledger, is_first) = match (change, self.ledger.take()) {
            (TableChange::Switched(ledger), _) => (ledger, true),
            (_, None) => (known.ledger(session)?, true),
            (_, Some(ledger)) => (ledger, false),
        };
        if is_new_poll || is_first || has_lost_rows {
            let is_sweep =
                has_lost_rows || ledger.needs_sweep(self.swept.unwrap_or(known.swept), now);
            let mut look_backs = Vec::from_iter(config.look_back);
            if is_sweep {
                look_backs.push(LookBack::Rows(u64::MAX));
            } else if is_first {
                look_backs.push(LookBack::Rows(FIRST_POLL_ROWS));
            }
            if is_first || is_sweep {
                step.add_sections(&mut ledger, Start::Earliest, session)?;
            }
            ledger.plan(&look_backs, now, &time);
            poll.is_sweep |= is_sweep;
        }

        step.run(&mut ledger, session)?;
        step.connection.script("COMMIT")?;

        let goes_on = ledger.next_due().is_some();
        if !goes_on {
            self.sent_ahead.forget(session);
            if poll.is_sweep {
                self.swept = Some(now);
                // A smaller table is swept by every first poll. Not saving the time keeps idle polls
                // from writing state.
                if ledger.rows() > FIRST_POLL_ROWS {
                    known.swept = now;
                }
            }
        }
        known.save(select, &ledger, session)?;
        self.ledger = Some(ledger);
        self.poll = goes_on.then_some(poll);
        Ok(goes_on)
    }
}

impl Processor for Poller {
    fn open(&mut self, _: &Opening) -> Result<()> {
        self.db.dialect().map(drop)
    }

    fn load(&mut self, session: &Session) -> Result<()> {
        self.sent_ahead = SentAhead::load(session)?;
        Ok(())
    }

    fn run(&mut self, session: &mut Session) -> Result<Next> {
        if session.is_full() || self.step(session).map_err(|error| self.db.fail(error))? {
            return Ok(Next::Now);
        }
        let is_triggered = session.is_once() || session.is_scheduled();
        Ok(if is_triggered { Next::Idle } else { Next::After(INTERVAL) })
    }

    fn blocks(&self) -> bool {
        true
    }
}
