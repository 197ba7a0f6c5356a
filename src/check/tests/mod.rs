//! The flow language and the checker, through the text of whole flows.

mod attributes;
mod groups;
mod limits;
mod messages;
mod parameters;
mod reading;
mod saved_forms;
mod wiring;

use crate::builtin::registry;
use crate::check::{CheckedFlow, Report, check};
use crate::flow::{Diagnostic, Mode, Options, Source};

const QUAKES: &str = include_str!("quakes.yaml");

/// Checks a whole file as `validate` does.
fn validated(text: &str) -> Report {
    check(Source::new("flow.yaml", text), &Options::new(Mode::Validate), &registry())
}

/// A flow made of `body`, which has all but `version` and `name`.
fn flow(body: &str) -> String {
    format!("version: 1\nname: test{body}\n")
}

/// The body of a flow in which `GetFile` feeds `steps` in a row, and the last feeds `Discard`.
/// The steps are named `s0`, `s1` and so on, and each is given without its braces.
fn row(steps: &[&str]) -> String {
    let mut text =
        "\nprocessors:\n  read: {type: GetFile, properties: {directory: in}}\n".to_owned();
    let (mut connections, mut last) = ("connections:\n".to_owned(), "read".to_owned());
    for (index, step) in steps.iter().enumerate() {
        let (step, mark) = step.split_at(step.find(" # expect").unwrap_or(step.len()));
        text += &format!("  s{index}: {{{step}}}{mark}\n");
        connections += &format!("  - {{from: {last}, to: s{index}}}\n");
        last = format!("s{index}");
    }
    format!("{text}  end: {{type: Discard}}\n{connections}  - {{from: {last}, to: end}}\n")
}

/// The line and column of a finding.
fn place(report: &Report, finding: &Diagnostic) -> (usize, usize) {
    let (start, _) = report.source().locate(finding.span.unwrap_or_default());
    (start.line, start.column)
}

/// Asserts that the errors and warnings are exactly those marked `# expect: CODE CODE...`.
#[track_caller]
fn as_marked(body: &str) -> Report {
    let text = flow(body);
    let mut marks = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        let codes = line.split_once("# expect: ").map_or("", |(_, codes)| codes);
        marks.extend(codes.split_whitespace().map(|code| (number, code)));
    }
    let report = validated(&text);
    let found = report.diagnostics().iter().map(|it| (place(&report, it).0, it.code.name()));
    assert_eq!(found.collect::<Vec<_>>(), marks, "\n{text}\n{}", report.render(false));
    report
}

/// As [`as_marked`], and what a person reads holds each of `words`.
#[track_caller]
fn says(body: &str, words: &[&str]) {
    let shown = as_marked(body).render(false);
    for word in words {
        assert!(shown.contains(word), "no {word:?} in:\n{shown}");
    }
}

/// The flow of a `body` that must have no errors.
#[track_caller]
fn passed(body: &str) -> CheckedFlow {
    as_marked(body).into_flow().unwrap()
}

/// The type of an attribute on the flow's last connection, with `?` if it may be absent.
fn type_at_end(flow: &CheckedFlow, name: &str) -> Option<String> {
    flow.connections().last().unwrap().facts.get(name).map(ToString::to_string)
}

/// The fixed value of an attribute on the flow's last connection.
fn value_at_end<'a>(flow: &'a CheckedFlow, name: &str) -> &'a str {
    flow.connections().last().unwrap().facts.get(name).unwrap().constant().unwrap()
}
