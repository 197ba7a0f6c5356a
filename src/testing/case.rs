//! One test, with its names looked up in the flow.

use std::time::Duration;

use super::compare::{Expectation, Pattern, TestFailure};
use super::definition::Test;
use super::given;
use super::harness::{Harness, Outlet, Probe};
use super::mock::Mock;
use super::suite::bad_value;
use crate::check::CheckedFlow;
use crate::engine::{ProcessorSummary, Summary};
use crate::flow::read::Context;
use crate::flow::words::{closest, counted, listed, quoted, without_controls};
use crate::flow::{Code, Diagnostic, Name, Span, Spanned};
use crate::model::AttrType;
use crate::processor::{Relationship, Role};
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
            let Some(processor) = names.processor(name, name.span()) else { continue };
            let spec = &flow.processors()[processor].spec;
            if spec.is_caller {
                harness.mock(processor, Mock::read(name, spec, replies, cx));
                continue;
            }
            let help = "a test already replaces sources and sinks; to set an output, use `given`";
            let message = format!("`{name}` calls nothing outside, so it has no replies to mock");
            cx.report(bad_value(message, name).help(help));
        }
        for (name, flowfiles) in &test.given {
            let Some(outlet) = names.outlet(name) else { continue };
            if !flow.connections().iter().any(|it| Outlet::of(it) == outlet) {
                cx.report(bad_value(format!("nothing is connected to `{name}`"), name));
                continue;
            }
            let given = given::GivenOutput { flow: &flow, outlet, name, now, cx };
            harness.feed(outlet, flowfiles.iter().map(|it| given.sample(it)).collect());
        }
        let mut expectations = Vec::new();
        for (name, flowfiles) in &test.expect {
            let Some(probe) = names.probe(name) else { continue };
            let patterns = flowfiles.iter().map(|it| Pattern::read(it, cx)).collect();
            let verb = if matches!(probe, Probe::Into(_)) { "received" } else { "emitted" };
            let subject = format!("`{name}` {verb}");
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
        let help = format!("if that is intended, list `{name}.failure` under `expect`");
        format!("`{name}` made {letters}\n  {}\n  {help}", without_controls(reason))
    });
    let error = processor.fault.as_ref().map(|error| format!("`{name}` gave up: {error}"));
    let full =
        processor.blocked_by.as_ref().map(|full| format!("the flow is stuck: {full} is full"));
    let problems = (processor.problems > 0).then(|| format!("`{name}` reported a problem"));
    [dead, error, full, problems].into_iter().flatten()
}

/// Looks up the keys of `given`, `mock` and `expect`.
struct Names<'a> {
    flow: &'a CheckedFlow,
    cx: &'a Context,
}

impl Names<'_> {
    fn processor(&self, name: &str, span: Span) -> Option<usize> {
        let names = self.flow.processors().iter().map(|it| it.name.as_str());
        let missing = format!("the flow has no processor {}", quoted(name));
        self.find(name, names, Diagnostic::error(Code::UnknownProcessor, missing).at(span))
    }

    /// `PROCESSOR.RELATIONSHIP`, or `PROCESSOR` for its `success`.
    fn outlet(&self, key: &Name) -> Option<Outlet> {
        let (name, relationship) = key.split_once('.').unwrap_or((key, Relationship::SUCCESS));
        let processor = self.processor(name, key.span())?;
        let relationships = &self.flow.processors()[processor].spec.relationships;
        let missing = format!("`{name}` has no relationship {}", quoted(relationship));
        let missing = Diagnostic::error(Code::UnknownRelationship, missing).at(key.span());
        let names = relationships.iter().map(|it| it.name.as_str());
        Some(Outlet { processor, relationship: self.find(relationship, names, missing)? })
    }

    /// `PROCESSOR.RELATIONSHIP`, or `PROCESSOR` for its input.
    fn probe(&self, key: &Name) -> Option<Probe> {
        if key.contains('.') {
            return self.outlet(key).map(Probe::From);
        }
        let processor = self.processor(key, key.span())?;
        if self.flow.processors()[processor].spec.role == Role::Source {
            let help = format!("for what it emits, write `{key}.success`");
            let message = format!("`{key}` is a source, and receives nothing");
            self.cx.report(bad_value(message, key).help(help));
        }
        Some(Probe::Into(processor))
    }

    fn find<'n>(
        &self,
        name: &str,
        names: impl Iterator<Item = &'n str> + Clone,
        missing: Diagnostic,
    ) -> Option<usize> {
        let found = names.clone().position(|it| it == name);
        if found.is_none() && !self.cx.is_full() {
            let help = format!("use {}", listed(names.clone(), "or"));
            self.cx.report(missing.help(help).suggest(closest(name, names)));
        }
        found
    }
}
