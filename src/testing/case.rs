//! One test, with its names looked up in the flow.

use std::time::Duration;

use super::compare::{Expectation, Pattern, TestFailure};
use super::definition::Test;
use super::given;
use super::harness::Harness;
use super::mock::Mock;
use super::names::Names;
use super::suite::bad_value;
use crate::check::CheckedFlow;
use crate::engine::{Fate, ProcessorSummary, Summary};
use crate::flow::read::Context;
use crate::flow::words::{counted, quoted, without_controls};
use crate::flow::{Name, Spanned};
use crate::model::AttrType;
use crate::processor::Relationship;
use crate::store::disk::Volume;

/// The time of a test that names none.
const DEFAULT_NOW: jiff::Timestamp = jiff::Timestamp::constant(1_767_225_600, 0);

pub(crate) struct Case {
    pub name: String,
    /// Where it starts in its file.
    pub line: usize,
    harness: Harness,
    /// One for each of the harness's taps.
    expectations: Vec<Expectation>,
}

impl Case {
    /// Reports the mistakes in `test`. If there are any, the case must not run.
    pub(super) fn resolve(test: &Spanned<Test>, flow: CheckedFlow, cx: &Context) -> Self {
        let names = Names { flow: &flow, cx };
        let now = test.now.as_ref().map_or(DEFAULT_NOW, |now| time(now, cx));
        let mut harness = Harness::new(flow.clone(), now.as_millisecond());
        for (name, replies) in &test.mock {
            let Some(processor) = names.caller(name) else { continue };
            let spec = &flow.processors()[processor].spec;
            harness.mock(processor, Mock::read(name, spec, replies, cx));
        }
        for (name, flowfiles) in &test.given {
            let Some(entry) = names.entry(name) else { continue };
            let senders = entry.senders(&flow);
            let given = given::GivenOutput { flow: &flow, senders, name, now, cx };
            harness.feed(entry, flowfiles.iter().map(|it| given.sample(it)).collect());
        }
        let mut expectations = Vec::new();
        for (name, flowfiles) in &test.expect {
            let Some(probe) = names.probe(name) else { continue };
            let patterns = flowfiles.iter().map(|it| Pattern::read(it, cx)).collect();
            let subject = format!("`{name}` {}", names.verb(probe));
            let is_ordered = harness.has_one_order(probe);
            let expectation = Expectation { subject, line: line(name, cx), patterns, is_ordered };
            harness.tap(probe, expectation.most_kept());
            expectations.push(expectation);
        }
        Self { name: test.name.to_string(), line: line(test, cx), harness, expectations }
    }

    /// Runs the test on a new store, for at most `timeout`. No failures means that it passed.
    pub fn run(self, timeout: Duration) -> Vec<TestFailure> {
        let failure = |text| TestFailure { line: self.line, text };
        let run = || -> anyhow::Result<_> {
            let folder = tempfile::Builder::new().prefix("flowfile-test-").tempdir()?;
            Ok(self.harness.run(Volume::real(), folder.path(), timeout)?)
        };
        match run() {
            Err(error) => vec![failure(format!("the engine failed: {error}"))],
            Ok((summary, _)) if !summary.finished => vec![failure(unfinished(&summary, timeout))],
            Ok((summary, tapped)) => {
                let troubles = summary.processors.iter().flat_map(troubles).map(failure);
                let compared = self.expectations.iter().zip(&tapped);
                troubles.chain(compared.flat_map(|(it, found)| it.failures(found))).collect()
            }
        }
    }
}

pub(super) fn line<T>(value: &Spanned<T>, cx: &Context) -> usize {
    cx.source.locate(value.span()).0.line
}

fn time(text: &Name, cx: &Context) -> jiff::Timestamp {
    text.parse().ok().filter(|_| AttrType::Timestamp.admits(text)).unwrap_or_else(|| {
        let message = format!("`now` must be a time in RFC 3339, not {}", quoted(text));
        cx.report(bad_value(message, text).help("write it like `2026-01-01T09:30:00Z`"));
        DEFAULT_NOW
    })
}

fn unfinished(summary: &Summary, timeout: Duration) -> String {
    let busiest =
        summary.processors.iter().filter(|it| !Harness::is_own(&it.name)).max_by_key(|it| it.taken);
    let work = busiest.map(|it| {
        format!(", and `{}` had taken {}", it.name, counted(it.taken as usize, "FlowFile"))
    });
    let timeout = crate::flow::Duration(timeout);
    format!("the flow was still running after {timeout}{}", work.unwrap_or_default())
}

/// What went wrong at a processor, whatever the test expects.
fn troubles(processor: &ProcessorSummary) -> impl Iterator<Item = String> {
    let name = &processor.name;
    let dead = processor.reason.as_ref().map(|reason| {
        let letters = counted(processor.dead_letters as usize, "unexpected dead letter");
        let sent = processor.sent.iter().find(|it| it.fate == Fate::DeadLetters && it.count > 0);
        let relationship = sent.map_or(Relationship::FAILURE, |it| &it.relationship);
        let help = format!("if that is intended, list `{name}.{relationship}` under `expect`");
        format!("`{name}` made {letters}\n  {}\n  {help}", without_controls(reason))
    });
    let error = processor.fault.as_ref().map(|error| format!("`{name}` gave up: {error}"));
    let full =
        processor.blocked_by.as_ref().map(|full| format!("the flow is stuck: {full} is full"));
    let problems = (processor.problems > 0).then(|| format!("`{name}` reported a problem"));
    [dead, error, full, problems].into_iter().flatten()
}
