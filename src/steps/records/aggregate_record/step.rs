//! Puts each record in its windows, and decides when windows are due to be written.

use std::time::Duration;

use super::fixed::{Fixed, OpenPanes};
use super::output::Output;
use super::progress::Progress;
use super::rows::{Plan, Row, Rows};
use super::sessions::OpenSessions;
use super::watermark::{Limits, Watermark};
use super::window::Kind;
use super::{AggregateRecord, LATE};
use crate::model::Fields;
use crate::processor::records::{Records, StatefulStep, Turn, Verdict};
use crate::processor::state::State;
use crate::processor::{Error, Next, Result, Route};
use crate::record::{Record, Schema};

/// Why a window of a record has closed.
pub(super) enum Late {
    BehindWatermark,
    /// The input went quiet, or `--once` ended.
    ClosedEarly,
}

/// The earliest time at which a window of the record can end, unless the record is late.
pub(super) type Added = Result<i64, Late>;

/// The windows that are taking the records of one FlowFile.
pub(super) trait OpenWindows {
    fn add(&mut self, state: &mut State, row: &Row, closed_until: i64) -> Result<Added>;

    /// Writes all that is in memory to the state.
    fn save(&mut self, state: &mut State, closed_until: i64) -> Result<()>;
}

pub(super) struct Aggregator {
    pub plan: Plan,
    pub kind: Kind,
    limits: Limits,
    idle: Duration,
    /// See [`Progress::made_with`].
    settings: String,
    /// The clock of a flow test stands still, so it cannot tell which times are in the future.
    has_real_clock: bool,
    output: Output,
    read: Fields,
    /// The columns of the results that are being written.
    pub schema: Schema,
}

impl Aggregator {
    pub fn new(config: &AggregateRecord, read: &Fields, has_real_clock: bool) -> Self {
        let plan = Plan::new(config, read);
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
            output: Output::of(config),
            read: read.clone(),
            schema: Schema::default(),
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
        let arrival =
            if self.has_real_clock { records.flowfile().entry_date * 1000 } else { i64::MAX };
        let limits = Limits { arrival, ..self.limits };
        let Progress { watermark, may_be_open, .. } = progress;
        let prepare = |rows: &mut Rows, record: &Record| self.plan.add(rows, record);
        records.each_taking(self.plan.row_bytes()).each_prepared(prepare, |rows, index| {
            let row = rows.get(index, &self.plan);
            watermark.reconsider(row.time, limits);
            match windows.add(state, &row, watermark.closed_until())? {
                Ok(end) => watermark.observe(row.time, end, limits),
                Err(late) => {
                    return Ok(Verdict::Refuse(LATE, self.explain(late, row.time, watermark)));
                }
            }
            *may_be_open = true;
            Ok(Verdict::Used)
        })?;
        windows.save(state, watermark.closed_until())
    }

    fn explain(&self, late: Late, time: i64, watermark: &Watermark) -> String {
        let start = format!("the record is late: its time is {}", self.plan.text_of(time));
        match late {
            Late::BehindWatermark => format!(
                "{start}, and a record before it had {}; put the input in order of time, or make \
                 `lateness` longer",
                self.plan.text_of(watermark.latest())
            ),
            Late::ClosedEarly => format!(
                "{start}, and its window closed when the input went quiet or `run --once` ended; if \
                 the source pauses, make `idle` longer"
            ),
        }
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
        let mut progress = before.clone();
        progress.made_with.clone_from(&self.settings);
        let mut given = records.given_schema()?.unwrap_or_default();
        given.columns.retain(|name, _| self.output.sources().any(|it| it.as_str() == name));
        progress.add_types(given)?;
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
        // A watermark that started afresh can be lower than before, and still have closed windows.
        progress.has_moved |= progress.watermark.closed_until() != before.watermark.closed_until();
        if progress != before {
            progress.set(turn.state)?;
        }
        Ok(())
    }

    fn fire(&mut self, turn: &mut Turn) -> Result<Next> {
        let mut progress = Progress::get(turn.state)?;
        progress.is_closing_all |=
            progress.may_be_open && (turn.is_finishing || turn.quiet >= self.idle);
        if progress.has_moved || progress.is_closing_all {
            self.schema = self.output.schema(&self.read, &progress.given_types()?);
            if !self.close_due(&mut progress, turn)? {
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
