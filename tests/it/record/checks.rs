//! What `validate` and `explain` know of fields.

use flowfile::check::check;
use flowfile::flow::{Mode, Options, Source};
use flowfile::processors::registry;

use super::flow;
use crate::support::Scratch;

const LOG: &str = r"reader: {format: regex, pattern: '(?P<path>\S+) (?P<status>\d+)(?P<size> \d+)?', fields: {status: int}}, writer: {format: jsonl}";
const CSV: &str = "reader: {format: csv}, writer: {format: csv}";
const JSONL: &str = "reader: {format: jsonl}, writer: {format: jsonl}";

/// Asserts the one finding of `flow`, as its code and the text that it points at, or that it has none.
#[track_caller]
pub(super) fn finds(flow: &str, expected: Option<(&str, &str)>) -> String {
    let options = Options::new(Mode::Validate);
    let report = check(Source::new("flow.yaml", flow), &options, &registry());
    let text = |span| {
        let (start, end) = report.source().locate(span);
        &flow.lines().nth(start.line - 1).unwrap()[start.column - 1..end.column - 1]
    };
    let found = report.diagnostics().iter().map(|it| (it.code.name(), text(it.span.unwrap())));
    assert_eq!(found.collect::<Vec<_>>(), Vec::from_iter(expected), "{}", report.render(false));
    report.render(false)
}

fn chain(steps: &[(&str, &str)]) -> String {
    flow(steps, &["success"], "${filename}")
}

fn rule(formats: &str, condition: &str) -> String {
    format!("{formats}, rules: {{r: \"{condition}\"}}")
}

fn testing(formats: &str, condition: &str) -> String {
    chain(&[("ValidateRecord", &rule(formats, condition))])
}

#[test]
fn a_read_is_held_to_the_readers_fields() {
    finds(&testing(LOG, "${.status:lt(400)}"), None);
    let shown = finds(&testing(LOG, "${.staus:lt(400)}"), Some(("missing-field", ".staus")));
    assert!(shown.contains("did you mean `status`?"), "{shown}");
    finds(&testing(LOG, "${.path:lt(400)}"), Some(("type-mismatch", ".path")));
    finds(&testing(LOG, "${.size:equals('1')}"), Some(("missing-field", ".size")));
    finds(&testing(LOG, "${.size:notNull():and(${.size:equals('1')})}"), None);
    finds(&testing(LOG, "${status:lt(400)}"), Some(("missing-attribute", "status")));
    finds(
        &testing(&LOG.replace("{status: int}", "{stat: int}"), "true"),
        Some(("missing-field", "stat")),
    );
}

#[test]
fn an_undeclared_field_is_text() {
    finds(&testing(CSV, "${.'any thing':equals('x')}"), None);
    finds(&testing(CSV, "${.qty:toNumber():gt(1)}"), None);
    let shown = finds(&testing(CSV, "${.qty:gt(1)}"), Some(("type-mismatch", ".qty")));
    assert!(shown.contains("`fields: {qty: decimal}`"), "{shown}");
    let closed = "reader: {format: jsonl, fields: {user: json}, other_fields: reject}, writer: {format: jsonl}";
    finds(&testing(closed, "${.user.name:isEmpty()}"), None);
    finds(&testing(closed, "${.usr.name:isEmpty()}"), Some(("missing-field", ".usr.name")));
}

#[test]
fn fields_are_followed_through_steps() {
    let after = |edits: &str, condition: &str| {
        chain(&[
            ("UpdateRecord", &format!("{LOG}, {edits}")),
            ("SplitRecord", JSONL),
            ("ValidateRecord", &rule(JSONL, condition)),
        ])
    };
    finds(&after("rename: {status: code}", "${.code:lt(400)}"), None);
    finds(
        &after("rename: {status: code}", "${.status:lt(400)}"),
        Some(("missing-field", ".status")),
    );
    finds(&after("rename: {staus: code}", "${.code:lt(400)}"), Some(("missing-field", "staus")));
    finds(&after("set: {n: '${.path:length()}'}", "${.n:gt(1)}"), None);
    finds(
        &after("set: {status: 'x${.status}'}", "${.status:gt(1)}"),
        Some(("type-mismatch", ".status")),
    );
    finds(&after("remove: [path]", "${.path:isEmpty()}"), Some(("missing-field", ".path")));
    finds(&after("select: [path, sise]", "true"), Some(("missing-field", "sise")));
    let columns = LOG.replace("format: jsonl", "format: csv, columns: [pth]");
    finds(&chain(&[("ConvertRecord", &columns)]), Some(("missing-field", "pth")));
    finds(
        &chain(&[("ConvertRecord", LOG), ("ConvertRecord", CSV)]),
        Some(("content-mismatch", "ConvertRecord")),
    );
}

#[test]
fn a_guard_proves_a_field_for_later_routes_and_steps() {
    let routes = "routes: {none: '${.size:isNull()}', success: \"${.size:equals('1')}\"}";
    let route = format!("{LOG}, {routes}");
    let flow =
        chain(&[("RouteRecord", &route), ("ValidateRecord", &rule(JSONL, "${.size:equals('1')}"))]);
    let flow = flow.replace("type: RouteRecord,", "type: RouteRecord, drop: [none, unmatched],");
    finds(&flow, None);
    finds(
        &flow
            .replace("routes:", "match: all, routes:")
            .replace("\"${.size:equals('1')}\"}}}\n  success", "true}}}\n  success"),
        Some(("missing-field", ".size")),
    );
}

#[test]
fn paths_meet_in_what_holds_for_both() {
    let both = |condition: &str| {
        let other = "  q: {type: UpdateRecord, properties: {reader: {format: jsonl}, writer: {format: jsonl}, remove: [path], set: {status: 1.5}}}\n";
        let wires = "connections:\n  - {from: p1, to: q}\n  - {from: q, to: p2}\n";
        chain(&[("ConvertRecord", LOG), ("ValidateRecord", &rule(JSONL, condition))])
            .replace("connections:\n", &format!("{other}{wires}"))
    };
    finds(&both("${.status:gt(1)}"), None);
    finds(&both("${.path:equals('x')}"), Some(("missing-field", ".path")));
    finds(&both("${.path:isNull()}"), None);
}

#[test]
fn a_type_states_unknown_fields_and_is_held_to_known_ones() {
    let typed = |flow: String, to: &str, fields: &str| {
        flow.replace(&format!("to: {to}}}"), &format!("to: {to}, type: {{fields: {{{fields}}}}}}}"))
    };
    finds(&typed(testing(CSV, "${.qty:gt(1)}"), "p1", "qty: int"), None);
    finds(&typed(testing(CSV, "${.qyt:gt(1)}"), "p1", "qty: int"), Some(("missing-field", ".qyt")));
    let log = || chain(&[("ConvertRecord", LOG)]);
    finds(&typed(log(), "success", "status: decimal, size: 'string?'"), None);
    finds(&typed(log(), "success", "code: int"), Some(("missing-field", "code")));
    finds(&typed(log(), "success", "size: string"), Some(("missing-field", "size")));
    finds(&typed(log(), "success", "path: int"), Some(("type-mismatch", "path")));
}

#[test]
fn only_record_processors_read_fields() {
    finds(
        &flow(&[("ConvertRecord", CSV)], &["success"], "${.name}"),
        Some(("bad-expression", ".name")),
    );
}

#[test]
fn each_mistake_in_a_reader_is_one_finding() {
    for (reader, code, at) in [
        ("format: cvs", "bad-value", "cvs"),
        ("format: json, delimiter: ';'", "unknown-key", "delimiter"),
        ("format: csv, delimiter: ';a'", "bad-value", "';a'"),
        ("format: csv, encoding: ansi", "bad-value", "ansi"),
        ("format: csv, header: false", "missing-key", "reader"),
        ("format: csv, columns: [x, x]", "bad-value", "x"),
        ("format: csv, thousands: '.'", "bad-value", "'.'"),
        ("format: csv, date_patterns: [bbb]", "bad-value", "bbb"),
        ("format: csv, max_record_size: 1 GiB", "bad-value", "1 GiB"),
        ("format: regex", "missing-key", "reader"),
        ("format: regex, pattern: 'a+'", "bad-value", "'a+'"),
        ("format: regex, pattern: '(?P<x>a'", "bad-value", "("),
        ("format: grok, pattern: '%{IPP:x}'", "bad-value", "'%{IPP:x}'"),
        ("format: grok, pattern: '%{A:x}', patterns: {A: '%{A}%{A}'}", "bad-value", "'%{A:x}'"),
    ] {
        let formats = format!("reader: {{{reader}}}, writer: {{format: csv}}");
        finds(&testing(&formats, "${.x:isNull()}"), Some((code, at)));
    }
}

#[test]
fn explain_shows_the_fields() {
    let scratch = Scratch::new();
    scratch.write("flow.yaml", chain(&[("ConvertRecord", LOG)]));
    let shown = scratch.run(["explain", "flow.yaml"]).exits(0).stdout;
    assert!(shown.contains("  fields: path: string, status: int, size: string?\n"), "{shown}");
    assert!(
        shown.contains(
            "  fields: line: int, raw: string, reason: string, file: string?, input_line: int?\n"
        ),
        "{shown}"
    );
}

#[test]
fn the_manual_lists_every_key_of_a_reader_and_a_writer() {
    let read = |file| std::fs::read_to_string(crate::support::repo(file)).unwrap();
    let schema: serde_json::Value = read("schemas/flow.schema.json").parse().unwrap();
    let page = read("docs/formats.md");
    let (readers, writers) = page.split_once("## Writers").unwrap();
    for (part, text) in [("Reader", readers), ("Writer", writers)] {
        for key in schema["definitions"][part]["properties"].as_object().unwrap().keys() {
            assert!(text.contains(&format!("| `{key}` |")), "docs/formats.md lacks `{key}`");
        }
    }
}
