//! Which ranges a poll compares with the table.
//!
//! Every range is compared eventually, so this decides only how soon a late row is found and what a
//! poll costs. Most late rows lie among the rows that were sent last.

use std::cmp::Reverse;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};

use super::ledger::{Range, RowLedger, Span, Tracking, spans_time};
use crate::flow::Duration;
use crate::flow::read::Here;

/// How many of the rows that were sent last are compared by each poll, and by the first poll.
const RECENT_ROWS: u64 = 4000;
pub(super) const FIRST_POLL_ROWS: u64 = 4_000_000;
/// A sweep compares every range. This is the least pause between sweeps; a large table has more.
const SWEEP_PAUSE_MS: u64 = 60_000;
const SWEPT_ROWS_PER_MS: u64 = 2;
/// The most rows that one statement compares.
pub(super) const SPAN_ROWS: u64 = 65_536;

/// More rows for a poll to compare: those sent within a time, or the last so many.
#[derive(Clone, Copy, Debug, JsonSchema)]
#[schemars(inline, schema_with = "time_or_rows", description = "")]
pub(super) enum LookBack {
    Time(Duration),
    Rows(u64),
}

impl RowLedger {
    pub fn rows(&self) -> u64 {
        self.sections.values().flatten().map(|it| it.header.rows).sum()
    }

    pub fn needs_sweep(&self, swept: i64, now: i64) -> bool {
        now.abs_diff(swept) >= SWEEP_PAUSE_MS.max(self.rows() / SWEPT_ROWS_PER_MS)
    }

    /// Makes ranges due. `time` is `now` as text.
    pub fn plan(&mut self, look_backs: &[LookBack], now: i64, time: &str) {
        for all in self.sections.values_mut() {
            for at in 0..all.len() {
                all[at].is_due |= spans_time(all, at, time);
            }
        }
        let mut latest_first = Vec::from_iter(self.sections.values_mut().flatten().rev());
        latest_first.sort_by_key(|it| Reverse(it.header.gained));
        let mut later_rows = 0;
        for Range { header, checked, is_due, .. } in latest_first {
            let is_within = |it: &LookBack| match it {
                LookBack::Time(time) => u128::from(now.abs_diff(header.gained)) <= time.as_millis(),
                LookBack::Rows(rows) => later_rows < *rows,
            };
            // The pause doubles each time, so a late row waits about as long as it was late.
            let has_waited = now - *checked >= *checked - header.gained;
            *is_due |= header.upto.is_none()
                || header.tracking == Tracking::Nothing
                || header.tracking == Tracking::Marks && !header.is_full && has_waited
                || later_rows < RECENT_ROWS
                || look_backs.iter().any(is_within);
            later_rows += header.rows;
        }
    }

    /// The first ranges that are due, as many as one statement should compare.
    pub fn next_due(&self) -> Option<Span> {
        self.sections.iter().find_map(|(nulls, all)| {
            let start = all.iter().position(|it| it.is_due)?;
            let mut rows = 0;
            let joins = |it: &&Range| {
                rows += it.header.rows;
                let has_marks = it.header.tracking == Tracking::Marks && it.header.upto.is_some();
                it.is_due && has_marks && rows <= SPAN_ROWS
            };
            let count = all[start..].iter().take_while(joins).count().max(1);
            Some(Span { nulls: nulls.clone(), ranges: start..start + count })
        })
    }
}

impl<'de> Deserialize<'de> for LookBack {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parse = |text: &str| {
            text.parse().map(Self::Rows).or_else(|_| text.parse().map(Self::Time).map_err(Some))
        };
        let here = Here::deserialize(deserializer)?;
        Ok(here.parse("a duration or a whole number", parse).unwrap_or(Self::Rows(0)))
    }
}

fn time_or_rows(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"anyOf": [Duration::json_schema(generator), {"type": "integer", "minimum": 0}]})
}
