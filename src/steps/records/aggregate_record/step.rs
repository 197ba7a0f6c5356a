//! Puts each record in its windows, and writes the windows that have closed.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::distinct::{Counts, Values};
use super::fixed::{Fixed, OpenPanes};
use super::output::Output;
use super::rows::{Plan, Row, Rows};
use super::sessions::{self, OpenSessions};
use super::spans::ChangedSpans;
use super::totals::Totals;
use super::watermark::{Limits, Watermark};
use super::window::Kind;
use super::{AggregateRecord, LATE};
use crate::model::Fields;
use crate::model::time::Moment;
use crate::processor::records::{Records, StatefulStep, Turn, Verdict};
use crate::processor::state::{State, Timers, from_json, to_json};
use crate::processor::{Error, Next, Result, Route};
use crate::record::{Column, Layout, Record, Schema};

pub(super) const CLOSING: Timers = Timers::new("closing");
const FORGETTING: Timers = Timers::new("forgetting");
const PROGRESS: &[u8] = b"progress";
/// The most timers that are taken at once, and in one transaction.
const TIMER_BATCH: usize = 512;
const MOST_TIMERS: usize = 16_384;
/// No zone and no usual error puts a record's time this many milliseconds after its arrival.
const MOST_AHEAD_MILLIS: i64 = 86_400_000;

/// The windows that are taking the records of one FlowFile.
pub(super) trait OpenWindows {
    /// Adds `row`, and gives the earliest time at which a window of it can end. `None` if it is late.
    fn add(&mut self, state: &mut State, row: &Row, closed_until: i64) -> Result<Option<i64>>;

    /// Writes all that is in memory to the state.
    fn save(&mut self, state: &mut State, closed_until: i64) -> Result<()>;
}

/// A window whose row is to be written.
pub(super) struct Closed {
    pub window: Range<i64>,
    pub totals: Totals,
    pub distinct: Counts,
    /// The time that it covers with the windows that overlap it, if it is the last of those.
    pub finished: Option<Range<i64>>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Progress {
    /// The properties that the open windows were made with.
    made_with: String,
    watermark: Watermark,
    /// Whether the watermark has moved since the timers were last worked off.
    has_moved: bool,
    /// Whether a record has been added since all windows were last closed.
    may_be_open: bool,
    /// Whether all windows are being closed. That is finished before any input, even after a crash.
    is_closing_all: bool,
    /// The latest end of a window that closed ahead of the watermark.
    closed_early_until: Option<i64>,
}

impl Progress {
    fn get(state: &State) -> Result<Self> {
        state.get(PROGRESS)?.map_or_else(|| Ok(Self::default()), |bytes| from_json(&bytes))
    }
}

pub(super) struct Aggregator {
    plan: Plan,
    kind: Kind,
    limits: Limits,
    idle: Duration,
    /// See [`Progress::made_with`].
    settings: String,
    /// The clock of a flow test stands still, so it cannot tell which times are in the future.
    has_real_clock: bool,
    schema: Schema,
}

impl Aggregator {
    pub fn new(config: &AggregateRecord, read: &Fields, has_real_clock: bool) -> Self {
        let plan = Plan::new(config, read);
        let written = Output::of(config).written(read);
        let columns = written.iter().map(|(name, field)| {
            let column =
                if field.is_declared { Column::of(field.ty.clone()) } else { Column::UNKNOWN };
            (name.to_owned(), column)
        });
        let values = plan.measures.iter().map(|it| it.describe());
        let settings = format!(
            "by: [{}], window: {{{}{}}}, values: [{}]",
            plan.group.describe(),
            config.window.describe(),
            if plan.has_offset { "" } else { ", without a zone" },
            Vec::from_iter(values).join(", ")
        );
        Self {
            kind: config.window.kind(),
            limits: config.window.limits(),
            idle: config.window.idle(),
            schema: Schema { columns: columns.collect(), is_complete: true, ..Schema::default() },
            plan,
            settings,
            has_real_clock,
        }
    }

    fn add_all(
        &self,
        records: Records,
        mut windows: impl OpenWindows,
        progress: &mut Progress,
        state: &mut State,
    ) -> Result<()> {
        let arrival = records.flowfile().entry_date;
        let future =
            if self.has_real_clock { (arrival + MOST_AHEAD_MILLIS) * 1000 } else { i64::MAX };
        let Progress { watermark, may_be_open, .. } = progress;
        let prepare = |rows: &mut Rows, record: &Record| self.plan.add(rows, record);
        records.each_taking(self.plan.row_bytes()).each_prepared(prepare, |rows, index| {
            let row = rows.get(index, &self.plan);
            watermark.reconsider(row.time, self.limits);
            let Some(end) = windows.add(state, &row, watermark.closed_until())? else {
                let time = self.text_of(row.time);
                let reason =
                    format!("the record is late: a window for its time, {time}, has closed");
                return Ok(Verdict::Refuse(LATE, reason));
            };
            watermark.observe(row.time, end, future, self.limits);
            *may_be_open = true;
            Ok(Verdict::Used)
        })?;
        windows.save(state, watermark.closed_until())
    }

    /// Writes some of the windows that have closed, and tells whether those were the last.
    fn close_some(
        &self,
        progress: &mut Progress,
        spans: &mut ChangedSpans,
        turn: &mut Turn,
    ) -> Result<bool> {
        let closed_until = progress.watermark.closed_until();
        let until = if progress.is_closing_all { i64::MAX } else { closed_until };
        let mut record = Record::default();
        let layout = Layout::new(self.schema.names()).map_err(Error::BadData)?;
        record.set_layout(&layout);
        let mut count = 0;
        while count < MOST_TIMERS && !turn.is_full() {
            let until = match self.kind {
                // A sliding window sets the timer of the next, which must come before any later one.
                Kind::Fixed { size, slide } if slide < size => {
                    CLOSING.next(turn.state)?.map_or(until, |next| next.min(until))
                }
                _ => until,
            };
            let timers = CLOSING.take_due(turn.state, until, TIMER_BATCH)?;
            if timers.is_empty() {
                return Ok(true);
            }
            count += timers.len();
            for timer in timers {
                let values = Values { group: &timer.key, measures: &self.plan.measures };
                let Closed { window, totals, distinct, finished } = match self.kind {
                    Kind::Fixed { size, slide } => {
                        Fixed { size, slide }.close(turn.state, &values, timer.at)?
                    }
                    Kind::Sessions { .. } => {
                        sessions::close(turn.state, &values, timer.at, &timer.value)?
                    }
                };
                record.clear();
                let bounds = [window.start, window.end].map(|time| self.text_of(time));
                totals.fill(&mut record, bounds, values.measures, &distinct)?;
                turn.emit(Route::SUCCESS, &record)?;
                let Some(span) = finished else { continue };
                let is_early = span.end > closed_until;
                if is_early || self.reach() > 0 {
                    FORGETTING.set(turn.state, span.end + self.reach(), &timer.key, Vec::new())?;
                }
                if is_early {
                    progress.closed_early_until = progress.closed_early_until.max(Some(span.end));
                    spans.of(turn.state, &timer.key)?.close(span);
                }
            }
        }
        Ok(false)
    }

    /// Drops some spans that can make no record late any more, and tells whether those were the last.
    fn forget_some(
        &self,
        closed_until: i64,
        spans: &mut ChangedSpans,
        state: &mut State,
    ) -> Result<bool> {
        let timers = FORGETTING.take_due(state, closed_until, MOST_TIMERS)?;
        for timer in &timers {
            spans.of(state, &timer.key)?.forget(closed_until.saturating_sub(self.reach()));
        }
        Ok(timers.len() < MOST_TIMERS)
    }

    /// How far behind the watermark a record can be, and still start a window.
    fn reach(&self) -> i64 {
        match self.kind {
            Kind::Sessions { gap } => gap,
            Kind::Fixed { .. } => 0,
        }
    }

    fn text_of(&self, micros: i64) -> String {
        let nanos = i128::from(micros) * 1000;
        Moment { nanos, has_time: true, has_offset: self.plan.has_offset }.to_string()
    }
}

impl StatefulStep for Aggregator {
    const MEASURES_QUIET: bool = true;

    fn load(&mut self, state: &State) -> Result<()> {
        let Progress { made_with: before, may_be_open, .. } = Progress::get(state)?;
        if before == self.settings || !may_be_open {
            return Ok(());
        }
        Err(Error::Denied(format!(
            "windows are open that were made with `{before}`, and the flow now has `{}`; put the \
             properties back until the windows have closed, as they do at the end of `run --once`, or \
             drop the windows with `flowfile state reset`",
            self.settings
        )))
    }

    fn read(&mut self, records: Records, turn: &mut Turn) -> Result<()> {
        let before = Progress::get(turn.state)?;
        let mut progress = Progress { made_with: self.settings.clone(), ..before.clone() };
        let measures = &self.plan.measures;
        match self.kind {
            Kind::Fixed { size, slide } => {
                let early_until = progress.closed_early_until.unwrap_or(i64::MIN);
                let panes = OpenPanes::new(Fixed { size, slide }, measures, early_until);
                self.add_all(records, panes, &mut progress, turn.state)?;
            }
            Kind::Sessions { gap } => {
                self.add_all(records, OpenSessions::new(gap, measures), &mut progress, turn.state)?;
            }
        }
        progress.has_moved |= progress.watermark.closed_until() > before.watermark.closed_until();
        if progress != before {
            turn.state.set(PROGRESS, to_json(&progress))?;
        }
        Ok(())
    }

    fn fire(&mut self, turn: &mut Turn) -> Result<Next> {
        let mut progress = Progress::get(turn.state)?;
        progress.is_closing_all |=
            progress.may_be_open && (turn.is_finishing || turn.quiet >= self.idle);
        if progress.has_moved || progress.is_closing_all {
            let mut spans = ChangedSpans::default();
            let closed_until = progress.watermark.closed_until();
            let is_done = self.close_some(&mut progress, &mut spans, turn)?
                && self.forget_some(closed_until, &mut spans, turn.state)?;
            spans.save(turn.state)?;
            if is_done {
                progress.may_be_open &= !progress.is_closing_all;
                progress.has_moved = false;
                progress.is_closing_all = false;
            }
            turn.state.set(PROGRESS, to_json(&progress))?;
            if !is_done {
                return Ok(Next::Now);
            }
        }
        if progress.may_be_open && !turn.is_once {
            return Ok(Next::After(self.idle.saturating_sub(turn.quiet)));
        }
        Ok(Next::Idle)
    }

    fn schema(&self, _: Route) -> Schema {
        self.schema.clone()
    }
}
