//! Writes the windows that have closed, and removes them from the state.

use std::ops::Range;

use super::distinct::{Counts, Values};
use super::fixed::Fixed;
use super::progress::Progress;
use super::sessions;
use super::spans::ChangedSpans;
use super::step::Aggregator;
use super::totals::Totals;
use super::window::Kind;
use crate::processor::records::Turn;
use crate::processor::state::{State, Timer, Timers};
use crate::processor::{Error, Result, Route};
use crate::record::{Layout, Record};

pub(super) const CLOSING: Timers = Timers::new("closing");
const FORGETTING: Timers = Timers::new("forgetting");
/// The most timers that are taken at once, and in one transaction.
const TIMER_BATCH: usize = 512;
const MOST_TIMERS: usize = 16_384;

/// A window whose row is to be written.
pub(super) struct Closed {
    pub window: Range<i64>,
    pub totals: Totals,
    pub distinct: Counts,
    /// The time that it covers with the windows that overlap it, if it is the last of those.
    pub finished: Option<Range<i64>>,
}

impl Aggregator {
    /// Does one transaction's share of the work that is due, and tells whether that was the last.
    pub fn close_due(&self, progress: &mut Progress, turn: &mut Turn) -> Result<bool> {
        let mut spans = ChangedSpans::default();
        let closed_until = progress.watermark.closed_until();
        let is_done = self.close_some(progress, &mut spans, turn)?
            && self.forget_some(closed_until, &mut spans, turn.state)?;
        spans.save(turn.state)?;
        if is_done {
            progress.may_be_open &= !progress.is_closing_all;
            progress.has_moved = false;
            progress.is_closing_all = false;
        }
        progress.set(turn.state)?;
        Ok(is_done)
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
            let mut forgetting = Vec::new();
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
                let bounds = [window.start, window.end].map(|time| self.plan.text_of(time));
                totals.fill(&mut record, bounds, values.measures, &distinct)?;
                turn.emit(Route::SUCCESS, &record)?;
                let Some(span) = finished else { continue };
                let is_early = span.end > closed_until;
                let at = span.end + self.reach();
                if is_early {
                    progress.closed_early_until = progress.closed_early_until.max(Some(span.end));
                    spans.of(turn.state, &timer.key)?.close(span);
                }
                if is_early || self.reach() > 0 {
                    forgetting.push(Timer { at, key: timer.key, value: Vec::new() });
                }
            }
            FORGETTING.set_all(turn.state, forgetting)?;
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
}
