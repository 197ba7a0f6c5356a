//! Sums up records by group and by window of their own time.
//!
//! Invariants:
//! - What becomes of a record depends only on the records before it, on when the input went quiet,
//!   and on which times were ahead of the engine's clock. It never depends on where FlowFiles or
//!   transactions end.
//! - A record is in all of its windows, or else in none: then it is late or invalid.
//! - A window takes no record once it has closed, even if its row has not been written yet.
//!
//! The state, in which GROUP is the [key](crate::processor::records::KeyFields) of the `by` fields
//! and each time is in microseconds since 1970:
//!
//! | Key | Value |
//! |---|---|
//! | `progress` | [`progress::Progress`], in JSON |
//! | `holds_records` | Nothing: windows are open |
//! | `pane/` GROUP START | [`totals::Pane`]: the totals of one session, or of one slice of time |
//! | `sliding/` GROUP | [`fixed::Queue`]: the panes of the sliding window that closes next |
//! | `spans/` GROUP | [`spans::Spans`]: its sessions, and the windows that closed early |
//! | `value/` GROUP START VALUE | Nothing: the pane has this value, for `distinct` |
//! | `seen/` GROUP VALUE | The START of the latest pane in the closing window that has the value |
//! | The timers `closing/` | One for each window that is to close, with the START of a session |
//! | The timers `forgetting/` | When a group's spans can no longer make a record late |

mod closing;
mod distinct;
mod fixed;
mod number;
mod output;
mod progress;
mod rows;
mod sessions;
mod spans;
mod step;
mod totals;
mod values;
mod watermark;
mod window;

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use self::output::{END, Output, START};
use self::step::Aggregator;
use self::values::Aggregate;
use self::window::Window;
use crate::flow::{Code, Diagnostic, Name, Spanned};
use crate::processor::records::{RecordAdapter, Stateful};
use crate::processor::{Config, FieldEffect, KeyPart, Processor, Relationship, Route, Setup, Spec};
use crate::record::{Reader, Writer};

const LATE: Route = Route(1);

/// Counts and sums up records in windows of their own time, and writes one record for each window and
/// group.
///
/// That record has the `by` fields, `window_start`, `window_end` and the `values`. A window closes
/// when a record comes whose time is `lateness` past the window's end, when the input has been quiet
/// for `idle`, and at the end of `run --once`. Open windows survive a restart or a crash.
///
/// A record that comes after one of its windows has closed counts in no window, and goes to `late`.
/// Such records are dead letters, unless `late` is connected or dropped.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct AggregateRecord {
    /// How to read the records.
    reader: Reader,
    /// How to write the results, and the late records. Its `columns` apply only to the results.
    writer: Writer,
    /// The fields whose values make a group. Records that lack a value make a group too. By default,
    /// all records are one group.
    #[serde(default)]
    by: Vec<Name>,
    /// Which records are summed up together.
    window: Spanned<Window>,
    /// The fields to work out, each with `count` or a function of a field, such as `{sum: price}`.
    /// The functions are `count`, `sum`, `min`, `max`, `mean`, `first`, `last` and `distinct`. They
    /// leave out records in which the field has no value, or is an empty cell.
    values: IndexMap<Name, Aggregate>,
}

impl Config for AggregateRecord {
    const TYPE: &str = "AggregateRecord";
    const EXAMPLE: &str = "
reader: {format: jsonl, fields: {at: timestamp, amount: decimal}}
writer: {format: jsonl}
by: [shop]
window: {time: at, size: 1m, lateness: 30s}
values: {orders: count, total: {sum: amount}}
";

    fn describe(&self) -> Spec {
        let results = FieldEffect::Derive(Arc::new(Output::of(self)));
        let success = Relationship::success().starts_anew().with_fields([results]);
        let late = Relationship::new("late").blamed().dead_letter_by_default();
        let mut spec = Spec::records(&self.reader, &self.writer, [success, late.clone()]);
        spec.relationships[LATE.0] = late.with_records(&self.writer.without_columns());
        spec.measures_quiet = true;
        let summed = self.values.values().filter_map(|value| value.field.as_ref());
        spec.reads_fields(self.by.iter().chain([&self.window.time]).chain(summed))
            .gathers_by(self.by.iter().cloned().map(KeyPart::Field))
    }

    fn build(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor> {
        self.processor(setup, true)
    }

    fn build_for_test(self: Arc<Self>, setup: &Setup) -> Option<Box<dyn Processor>> {
        Some(self.processor(setup, false))
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let mut findings = Vec::new();
        if let Some(window) = self.window.sure() {
            findings.extend(window.mistake().map(|it| it.or_at(self.window.span())));
        }
        let mut names = vec![START, END];
        for name in self.by.iter().chain(self.values.keys()).filter(|it| it.sure().is_some()) {
            if names.contains(&name.as_str()) {
                let message = format!("the results would have two fields called `{name}`");
                let help = format!("each has the `by` fields, `{START}`, `{END}` and the `values`");
                findings
                    .push(Diagnostic::error(Code::BadValue, message).at(name.span()).help(help));
            }
            names.push(name);
        }
        findings
    }
}

impl AggregateRecord {
    fn processor(&self, setup: &Setup, has_real_clock: bool) -> Box<dyn Processor> {
        let adapter = RecordAdapter::new(&self.reader, &self.writer, &self.describe(), setup);
        Stateful::new(Aggregator::new(self, &adapter.fields, has_real_clock), vec![adapter])
    }
}
