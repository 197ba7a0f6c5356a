//! Which ranges a poll compares with the table.
//!
//! Each is compared sooner or later, so this decides only how soon a late row is found and what a
//! poll costs. Late rows mostly lie among those that were sent last.

use std::borrow::Cow;
use std::cmp::Reverse;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};

use super::ledger::{Kept, Ledger, Range, Span, spans_time};
use crate::flow::Duration;
use crate::flow::read::Here;

/// How many of the rows that were sent last are compared by each poll, and by the first.
const RECENT_ROWS: u64 = 4000;
pub(super) const FIRST_POLL_ROWS: u64 = 4_000_000;
/// A sweep compares every range. Sweeps lie this far apart, or further for a large table.
const SWEEP_PAUSE_MS: u64 = 60_000;
const SWEPT_ROWS_PER_MS: u64 = 2;
/// The most rows that one statement compares.
pub(super) const SPAN_ROWS: u64 = 65_536;

/// What else each poll compares.
#[derive(Clone, Copy, Debug)]
pub(super) enum LookBack {
    Time(Duration),
    Rows(u64),
}

impl LookBack {
    pub const EVERYTHING: Self = Self::Rows(u64::MAX);
}

impl Ledger {
    pub fn rows(&self) -> u64 {
        self.sections.values().flatten().map(|it| it.facts.rows).sum()
    }

    pub fn needs_sweep(&self, swept: i64, now: i64) -> bool {
        now.abs_diff(swept) >= SWEEP_PAUSE_MS.max(self.rows() / SWEPT_ROWS_PER_MS)
    }

    /// Makes ranges due. `time` is `now` as text.
    pub fn plan(&mut self, look_backs: &[LookBack], now: i64, time: &str) {
        for all in self.sections.values_mut() {
            (0..all.len()).for_each(|at| all[at].is_due |= spans_time(all, at, time));
        }
        let mut latest_first = Vec::from_iter(self.sections.values_mut().flatten().rev());
        latest_first.sort_by_key(|it| Reverse(it.facts.gained));
        let mut later_rows = 0;
        for Range { facts, checked, is_due, .. } in latest_first {
            let is_within = |it: &LookBack| match it {
                LookBack::Time(time) => u128::from(now.abs_diff(facts.gained)) <= time.as_millis(),
                LookBack::Rows(rows) => later_rows < *rows,
            };
            // The pause doubles each time, so a row waits about as long again as it was late.
            let has_rested = now - *checked >= *checked - facts.gained;
            *is_due |= facts.upto.is_none()
                || facts.kept == Kept::Nothing
                || facts.kept == Kept::Marks && !facts.is_full && has_rested
                || later_rows < RECENT_ROWS
                || look_backs.iter().any(is_within);
            later_rows += facts.rows;
        }
    }

    /// The first ranges that are due, as many as one statement should compare.
    pub fn next_due(&self) -> Option<Span> {
        self.sections.iter().find_map(|(nulls, all)| {
            let start = all.iter().position(|it| it.is_due)?;
            let mut rows = 0;
            let joins = |it: &&Range| {
                rows += it.facts.rows;
                let has_marks = it.facts.kept == Kept::Marks && it.facts.upto.is_some();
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

impl JsonSchema for LookBack {
    fn schema_name() -> Cow<'static, str> {
        "LookBack".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [Duration::json_schema(generator), {"type": "integer", "minimum": 0}]})
    }
}
