//! Findings for a person, a script, GitHub Actions and code scanning.

use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::check::Report;
use crate::cli::print::{nonzero_counts, shown};
use crate::flow::{Code, Diagnostic, Position, Severity, Source, Span};

/// The characters that the path of a URI cannot hold as they are.
const URI_ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// A line for each file, and under it what could not be checked.
pub(super) fn verdicts(reports: &[Report], fails: impl Fn(&Report) -> bool) -> String {
    let mut text = String::new();
    for report in reports {
        let file = shown(report.source().path());
        let errors = (report.count(Severity::Error), "error");
        let counts = nonzero_counts(&[errors, (report.count(Severity::Warning), "warning")]);
        text += &format!("{file}: {}{counts}\n", if fails(report) { "failed" } else { "ok" });
        for note in report.unchecked() {
            let line = line_of(report.source(), note.span.unwrap_or_default(), Span::default());
            let until = if report.is_sub_flow() { "is used" } else { "runs" };
            text += &format!("  not checked until it {until}: {line}: {}\n", note.message);
        }
    }
    text
}

pub(super) fn json(reports: &[Report]) -> Value {
    let entry = |(source, finding): (&Source, &Diagnostic)| {
        let (start, end) = place(source, finding.span);
        let related = finding.related.iter().map(|(span, message)| {
            let (at, _) = source.locate(*span);
            let file = source.path_of(*span);
            json!({"message": message, "file": file.to_string_lossy(), "line": at.line, "column": at.column})
        });
        json!({
            "severity": finding.severity.to_string(),
            "code": finding.code.name(),
            "message": message_with_notes(finding, "; "),
            "file": file_of(source, finding.span).to_string_lossy(),
            "line": start.line,
            "column": start.column,
            "end_column": end.column,
            "help": finding.help,
            "related": related.collect::<Value>(),
        })
    };
    json!({
        "diagnostics": each(reports, Report::diagnostics).map(entry).collect::<Value>(),
        "unchecked": each(reports, Report::unchecked).map(entry).collect::<Value>(),
    })
}

pub(super) fn github(reports: &[Report]) -> String {
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
    let command = |(source, finding): (&Source, &Diagnostic)| {
        let (Position { line, column }, end) = place(source, finding.span);
        let level = finding.severity;
        let code = finding.code;
        let end = end.column;
        let file = property(&plain_path(&file_of(source, finding.span)));
        let message = data(&whole_message(source, finding));
        format!(
            "::{level} file={file},line={line},col={column},endColumn={end},title={code}::{message}\n"
        )
    };
    each(reports, Report::diagnostics).map(command).collect()
}

pub(super) fn sarif(reports: &[Report]) -> Value {
    let location = |source: &Source, span| {
        let (start, end) = place(source, span);
        json!({
            "artifactLocation": {"uri": uri(&file_of(source, span))},
            "region": {"startLine": start.line, "startColumn": start.column, "endColumn": end.column},
        })
    };
    let result = |(source, finding): (&Source, &Diagnostic)| {
        let related = finding.related.iter().enumerate().map(|(id, (span, text))| {
            json!({"id": id, "message": {"text": text}, "physicalLocation": location(source, Some(*span))})
        });
        json!({
            "ruleId": finding.code.name(),
            "level": finding.severity.to_string(),
            "message": {"text": whole_message(source, finding)},
            "locations": [{"physicalLocation": location(source, finding.span)}],
            "relatedLocations": related.collect::<Value>(),
        })
    };
    let rule =
        |code: &Code| json!({"id": code.name(), "shortDescription": {"text": code.meaning()}});
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": "flowfile",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": Code::ALL.iter().map(rule).collect::<Value>(),
            }},
            "columnKind": "unicodeCodePoints",
            "results": each(reports, Report::diagnostics).map(result).collect::<Value>(),
        }],
    })
}

fn each(
    reports: &[Report],
    findings: fn(&Report) -> &[Diagnostic],
) -> impl Iterator<Item = (&Source, &Diagnostic)> {
    reports.iter().flat_map(move |report| findings(report).iter().map(|it| (report.source(), it)))
}

/// A finding about a whole file is put at its start.
fn place(source: &Source, span: Option<Span>) -> (Position, Position) {
    source.locate(span.unwrap_or_default())
}

fn file_of(source: &Source, span: Option<Span>) -> PathBuf {
    source.path_of(span.unwrap_or_default())
}

/// `line 7`, with the file if that is another than the file of `seen_from`.
fn line_of(source: &Source, span: Span, seen_from: Span) -> String {
    let line = source.locate(span).0.line;
    match source.path_of(span) {
        file if file == source.path_of(seen_from) => format!("line {line}"),
        file => format!("{}:{line}", shown(&file)),
    }
}

fn message_with_notes(finding: &Diagnostic, separator: &str) -> String {
    finding.notes.iter().fold(finding.message.clone(), |text, note| text + separator + note)
}

fn whole_message(source: &Source, finding: &Diagnostic) -> String {
    let mut text = message_with_notes(finding, "\nnote: ");
    for (span, label) in &finding.related {
        let line = line_of(source, *span, finding.span.unwrap_or_default());
        text += &format!("\n{line}: {label}");
    }
    text.extend(finding.help.iter().map(|help| format!("\nhelp: {help}")));
    text
}

/// The path as a repository names it, with no `./` in front.
fn plain_path(path: &Path) -> String {
    path.strip_prefix(".").unwrap_or(path).to_string_lossy().into_owned()
}

fn uri(path: &Path) -> String {
    let scheme = if path.is_absolute() { "file://" } else { "" };
    format!("{scheme}{}", utf8_percent_encode(&plain_path(path), URI_ESCAPED))
}
