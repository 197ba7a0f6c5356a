//! Record readers after TailFile and SplitText: CSV with its header, and entries of several lines.

use serde_json::{Value, json};

use super::rotation::sh;
use super::{added, append, tailing};
use crate::support::Scratch;

const CSV: &str = "{format: csv}";
const NAME: &str = "UpdateAttribute, properties: {set: {seen: 'yes'}}";
const MERGE: &str = "MergeContent, properties: {max_count: 2}";

/// Appends the records that `reader` finds in what `cut` gives to `out`.
fn converting(cut: &str, reader: &str) -> String {
    format!(
        "
processors:
  cut: {cut}
  name: {{type: {NAME}}}
  convert: {{type: ConvertRecord, properties: {{reader: {reader}, writer: {{format: jsonl}}}}}}
  save: {{type: PutFile, properties: {{directory: ., filename: out, if_exists: append}}}}
connections:
  - {{from: cut, to: name}}
  - {{from: name, to: convert}}
  - {{from: convert, to: save}}
"
    )
}

fn tail(properties: &str) -> String {
    format!(
        "{{type: TailFile, properties: {{directory: logs, glob: app.log, flush_after: 0s, {properties}}}}}"
    )
}

fn with_logs(flow: &str) -> Scratch {
    let scratch = Scratch::with_flow(flow);
    scratch.write("logs/app.log", "");
    scratch
}

fn records(scratch: &Scratch) -> Vec<Value> {
    scratch.lines("out").iter().map(|line| line.parse().unwrap()).collect()
}

fn readings(count: usize) -> Vec<Value> {
    (1..=count).map(|it| json!({"at": it.to_string(), "kwh": format!("{it}.5")})).collect()
}

#[test]
fn every_row_has_its_header_across_batches_restarts_and_rotation() {
    for lines in [1, 2, 1000] {
        let scratch = with_logs(&converting(&tail(&format!("lines: {lines}")), CSV));
        for step in [
            r"printf '\357\273\277at,' >>app.log",
            r"printf 'kwh\r\n1,1.5\r\n2,2.5\r\n3,3.5\r\n' >>app.log",
            r"printf '4,4.5\nat,kwh\n5,5.5\n' >>app.log",
            r"echo 6,6.5 >>app.log; gzip -c app.log >app.log.1.gz; printf 'at,kwh\n7,7.5\n' >app.log",
            r"mv app.log app.log.2; echo 8,8.5 >app.log",
            r"echo 9,9.5 >>app.log",
            r"mv app.log app.log.3; printf 'kwh,at\n10.5,10\n' >app.log",
        ] {
            sh(&scratch, step);
            scratch.once().exits(0);
        }
        assert_eq!(records(&scratch), readings(10), "{lines}");
    }
}

#[test]
fn the_header_is_as_long_as_the_reader_says() {
    for (reader, top, properties) in [
        ("{format: csv, skip_rows: 2}", "Meter 7\n\nat,kwh\n", ""),
        (CSV, "sep=,\n\nat,kwh\n", ""),
        ("{format: csv, header: false, columns: [at, kwh]}", "", ""),
        ("{format: csv, columns: [at, kwh]}", "Time,Energy\n", ""),
        (CSV, "at,kwh\n", "start: end"),
    ] {
        let scratch = with_logs(&converting(&tail(properties), reader));
        append(&scratch, "app.log", top);
        for rows in ["", "1,1.5\n2,2.5\n", "3,3.5\n"] {
            append(&scratch, "app.log", rows);
            scratch.once().exits(0);
        }
        assert_eq!(records(&scratch), readings(3), "{reader}");
    }
}

#[test]
fn a_flow_in_which_other_steps_would_get_the_header_must_say_so() {
    let with_archive = |properties| {
        let archive =
            "  keep: {type: PutFile, properties: {directory: kept, filename: '${tail.offset}'}}";
        let connection = "connections:\n  - {from: name, to: keep}";
        converting(&tail(properties), CSV)
            .replace("connections:", &format!("{archive}\n{connection}"))
    };
    let replace = "ReplaceText, properties: {pattern: a, replacement: b}";
    let [merged, replaced] =
        [MERGE, replace].map(|it| converting(&tail(""), CSV).replace(NAME, it));
    for flow in [with_archive(""), merged, replaced] {
        let said = with_logs(&flow).run(["validate", "flow.yaml"]).exits(1).stdout;
        assert!(said.contains("give `cut` `header_lines: 1`"), "{said}");
    }
    let scratch = with_logs(&with_archive("header_lines: 1"));
    append(&scratch, "app.log", "at,kwh\n1,1.5\n");
    scratch.once().exits(0);
    assert_eq!((records(&scratch), &*scratch.read("kept/7")), (readings(1), "at,kwh\n1,1.5"));
}

#[test]
fn merged_rows_have_their_header_once() {
    let scratch = with_logs(&converting(&tail("header_lines: 1"), CSV).replace(NAME, MERGE));
    append(&scratch, "app.log", "name\nann\nbob\ncat\n");
    scratch.once().exits(0);
    assert_eq!(records(&scratch), ["ann", "bob", "cat"].map(|name| json!({"name": name})));
}

#[test]
fn every_piece_of_a_split_has_the_header_that_its_reader_expects() {
    for (lines, reader, top) in [
        (1, CSV, "at,kwh\n"),
        (2, CSV, "\u{feff}sep=,\r\n\r\nat,kwh\r\n"),
        (2, "{format: csv, skip_rows: 1}", "Meter 7\nat,kwh\n"),
        (2, "{format: csv, header: false, columns: [at, kwh]}", ""),
    ] {
        let split = format!(
            "{{type: SplitText, properties: {{lines: {lines}}}}}
  read: {{type: GetFile, properties: {{directory: logs}}}}"
        );
        let scratch = with_logs(&(converting(&split, reader) + "  - {from: read, to: cut}"));
        append(&scratch, "app.log", format!("{top}1,1.5\n2,2.5\n3,3.5\n"));
        scratch.once().exits(0);
        assert_eq!(records(&scratch), readings(3), "{reader}");
    }
}

#[test]
fn a_stack_trace_stays_in_its_record_however_many_lines_a_flowfile_has() {
    let trace = "broken\n  at a\n\n  at b";
    for (lines, reader) in [
        (1, r"{format: regex, pattern: '^(?P<n>\d+) (?P<text>.*)$'}"),
        (1000, r"{format: regex, pattern: '^(?P<n>\d+) (?P<text>.*)'}"),
        (1000, r"{format: regex, pattern: '(?s)^(?P<n>\d+) (?P<text>.*)'}"),
        (100_000, "{format: grok, pattern: '%{INT:n} %{GREEDYDATA:text}'}"),
    ] {
        let scratch =
            with_logs(&converting(&tail(&format!(r"lines: {lines}, entry_start: '^\d'")), reader));
        // The most are more than a reader holds at once.
        let entries =
            (0..lines.clamp(4, 20_000)).map(|n| (n, if n % 3 == 0 { "fine" } else { trace }));
        append(
            &scratch,
            "app.log",
            String::from_iter(entries.clone().map(|(n, text)| format!("{n} {text}\n"))),
        );
        scratch.once().exits(0);
        let expected =
            Vec::from_iter(entries.map(|(n, text)| json!({"n": n.to_string(), "text": text})));
        assert!(records(&scratch) == expected, "{reader}");
    }
}

#[test]
fn entries_do_not_share_a_flowfile_where_nothing_could_tell_them_apart() {
    let scratch = tailing(r"glob: app.log, entry_start: '^\d', lines: 1000, flush_after: 0s");
    append(&scratch, "app.log", "1 fine\n2 broken\n  at a\n3 fine\n");
    assert_eq!(added(&scratch), ["1 fine", "2 broken\n  at a", "3 fine"]);
}
