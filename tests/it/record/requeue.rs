//! Dead letters from `invalid`, and their way back.

use std::process::Command;

use serde_json::json;

use crate::support::{Output, Scratch, json_lines, public_data, repo};

const DEAD: &str = "t/step.failure";
const INPUT: &str = "t/read.success:step";

/// Files from `in` go to `step`, and what that gives on `route` is appended to `out/all`.
fn flow(kind: &str, properties: &str, route: &str) -> String {
    format!(
        "processors:
  read: {{type: GetFile, properties: {{directory: in, min_age: 0s}}}}
  step: {{type: {kind}, properties: {{{properties}}}}}
  save: {{type: PutFile, properties: {{directory: out, filename: all, if_exists: append}}}}
connections:
  - {{from: read, to: step}}
  - {{from: step.{route}, to: save}}
"
    )
}

fn converting(reader: &str) -> String {
    flow("ConvertRecord", &format!("reader: {{{reader}}}, writer: {{format: jsonl}}"), "success")
}

fn first_run(flow: &str, input: impl AsRef<[u8]>) -> Scratch {
    let scratch = Scratch::with_flow(flow);
    scratch.write("in/a.data", input);
    scratch.once();
    scratch
}

/// Puts `flow` in place, requeues, and gives the lines that came of it.
#[track_caller]
fn mend(scratch: &Scratch, flow: &str) -> Vec<String> {
    let before = scratch.lines("out/all").len();
    scratch.flow(flow);
    scratch.run(["queue", "requeue", DEAD]).exits(0);
    scratch.once();
    scratch.lines("out/all").split_off(before)
}

/// Reads `input` with the first reader, and mends that to the second.
#[track_caller]
fn mended(input: impl AsRef<[u8]>, [before, after]: [&str; 2]) -> Vec<String> {
    let scratch = first_run(&converting(before), input);
    let late = mend(&scratch, &converting(after));
    assert_eq!(scratch.count(DEAD), 0, "{}", scratch.run(["queue", "show", DEAD]).stdout);
    late
}

/// The same for a reader whose `n` was an `int`, and becomes text.
#[track_caller]
fn loosened(input: impl AsRef<[u8]>, reader: &str) -> Vec<String> {
    mended(input, [&format!("{reader}, fields: {{n: int}}"), reader])
}

fn reports(scratch: &Scratch) -> Vec<serde_json::Value> {
    json_lines(&scratch.run(["queue", "show", DEAD, "--content"]).exits(0).stdout)
}

#[test]
fn refused_rows_come_back_under_their_header_however_the_file_was_saved() {
    let late = [r#"{"n":"x","s":"é\n2"}"#, r#"{"n":"y","s":"4"}"#];
    let plain = "n,s\n1,a\nx,\"é\n2\"\n\n3,c\ny,4";
    assert_eq!(loosened(plain, "format: csv"), late);
    assert_eq!(loosened(format!("\u{feff}{plain}"), "format: csv, encoding: koi8-r"), late);
    let wide: Vec<_> = plain.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(loosened([&[0xFF, 0xFE], &wide[..]].concat(), "format: csv"), late);
    assert_eq!(loosened(&wide, "format: csv, encoding: utf-16le"), late);
    let excel = b"sep=;\r\nStock\r\n\r\nn;s\r\n1;a\r\nx;\"\xe9\n2\"\r3;c\ry;4\r\n5;e\r\n";
    assert_eq!(loosened(excel, "format: csv, skip_rows: 2, encoding: windows-1252"), late);
    assert_eq!(loosened(&plain[4..], "format: csv, header: false, columns: [n, s]"), late);
}

#[test]
fn refused_records_come_back_from_every_format_of_text() {
    let late = [r#"{"n":"x"}"#, r#"{"n":"é"}"#];
    let objects = "{\"n\":1}\n{\"n\":\"x\"}\n{\"n\":3}\n{\"n\":\"é\"}\n";
    assert_eq!(loosened(objects, "format: jsonl"), late);
    assert_eq!(loosened(objects.replace('\n', " "), "format: json"), late);
    let array = b"[{\"n\":1},{\n\"n\":\"x\"\n},{\"n\":3},{\"n\":\"\xe9\"}]";
    assert_eq!(loosened(array, "format: json, encoding: latin1"), late);
    let log = "n=1\nn=x\nn=3\r\nn=é";
    assert_eq!(loosened(log, "format: regex, pattern: 'n=(?P<n>.+)'"), late);
    assert_eq!(loosened(log, "format: grok, pattern: 'n=%{GREEDYDATA:n}'"), late);
    let xml = "<?xml version='1.0'?><a xmlns:p='u'><b> <p:r n='1'/><p:r n='x'/>\n\
               <p:r><n>3</n></p:r> <p:r><n>&#233;</n></p:r></b></a>";
    assert_eq!(loosened(xml, "format: xml, element: r"), late);
    assert_eq!(loosened("<a><r n='1'/><r n='x'/><r n='é'/></a>", "format: xml"), late);
}

#[test]
fn the_mend_may_be_in_how_the_reader_takes_the_bytes() {
    let latin = b"{\"s\":\"a\"}\n{\"s\":\"\xe9 \\\\xE9\"}\n";
    let encodings = ["format: jsonl", "format: jsonl, encoding: windows-1252"];
    assert_eq!(mended(latin, encodings), [r#"{"s":"é \\xE9"}"#]);
    let patterns =
        [r"format: regex, pattern: '^(?P<n>\d+)$'", "format: regex, pattern: '(?P<n>.+)'"];
    assert_eq!(mended("1\n-2\n3\n", patterns), [r#"{"n":"-2"}"#]);
    let quotes = ["format: csv", "format: csv, quote: none"];
    assert_eq!(mended("n,s\n1,\"a\n2,b\n", quotes), [r#"{"n":"1","s":"\"a"}"#]);
    let comma = "format: csv, delimiter: ';', fields: {n: decimal}";
    let commas = [comma, &format!("{comma}, decimal_comma: true")];
    assert_eq!(mended("n;s\n1;a\n2,5;b\n", commas), [r#"{"n":2.5,"s":"b"}"#]);
}

#[test]
fn rows_that_are_refused_again_stay_apart_and_hold_up_no_other() {
    let good = "1,\"ok\"\n".repeat(9);
    // Side by side, the second and third rows would be one, and most would be too wide.
    let bad = ["5,a,b", "6,\"open", "x,12\"", "7,a,b", "8,a,b", "9,a,b"];
    let input = bad.iter().fold("n,s\n".to_owned(), |all, row| format!("{all}{good}{row}\n"));
    let scratch = first_run(&converting("format: csv, fields: {n: int}"), input);
    let raws = || Vec::from_iter(reports(&scratch).iter().map(|it| it["raw"].clone()));
    assert_eq!(raws(), bad);
    assert_eq!(mend(&scratch, &converting("format: csv, fields: {n: int}")), [""; 0]);
    assert_eq!(raws(), bad);
    assert_eq!(mend(&scratch, &converting("format: csv")), [r#"{"n":"x","s":"12\""}"#]);
    assert_eq!(raws(), ["5,a,b", "6,\"open", "7,a,b", "8,a,b", "9,a,b"]);
    let wider = mend(&scratch, &converting("format: csv, columns: [n, s, t]"));
    assert_eq!((wider.len(), raws()), (4, vec![json!("6,\"open")]));
}

#[test]
fn each_row_of_a_large_file_comes_once_over_several_requeues() {
    let row = |n: u64| format!("{n},\"{}\"\r\n", "line\r\n".repeat(n as usize % 3));
    let input: String = std::iter::once("n,s\r\n".into()).chain((0..40_000).map(row)).collect();
    let allowing = |most: u64| {
        let rule = format!("rules: {{low: '${{.n:multiply(7919):mod(101):lt({most})}}'}}");
        let records = "reader: {format: csv, fields: {n: int}}, writer: {format: jsonl}";
        flow("ValidateRecord", &format!("{records}, {rule}"), "success")
    };
    let scratch = first_run(&allowing(40), input);
    assert!(
        !mend(&scratch, &allowing(99)).is_empty() && !mend(&scratch, &allowing(101)).is_empty()
    );
    let mut all = json_lines(&scratch.read("out/all"));
    all.sort_by_key(|it| it["n"].as_u64());
    let expected = (0..40_000).map(|n| json!({"n": n, "s": "line\r\n".repeat(n % 3)}));
    assert!(all.into_iter().eq(expected));
}

#[test]
#[cfg_attr(not(feature = "sql"), ignore = "needs the feature `sql`")]
fn every_processor_gives_its_refused_records_back() {
    let steps = [
        ("RouteRecord", "routes: {none: '${.s:isEmpty()}'}", "unmatched"),
        ("UpdateRecord", "set: {s: '${.s}'}", "success"),
        ("PartitionRecord", "by: {part: '${.s}'}", "success"),
        ("SplitRecord", "records: 1", "success"),
        ("MergeRecord", "max_count: 1", "success"),
        ("QueryRecord", "queries: {all: 'SELECT * FROM records'}", "all"),
    ];
    for (kind, more, route) in steps {
        let with = |fields: &str| {
            let records = format!("reader: {{format: csv{fields}}}, writer: {{format: jsonl}}");
            flow(kind, &format!("{records}, {more}"), route)
                .replace("RouteRecord,", "RouteRecord, drop: [none],")
        };
        let scratch = first_run(&with(", fields: {n: int}"), "n,s\n1,a\nx,b\n3,c\n");
        assert_eq!(scratch.lines("out/all").len(), 2, "{kind}");
        assert_eq!(mend(&scratch, &with("")), [r#"{"n":"x","s":"b"}"#], "{kind}");
    }
}

#[test]
fn a_document_that_fits_its_mended_schema_loses_its_errors() {
    let with = |schema: &str| {
        let flow = flow("ValidateJson", &format!("schema: {schema}"), "valid");
        flow.replace("processors:", "processors:\n  held: {type: Hold}")
            + "  - {from: step.valid, to: held}\n"
    };
    let scratch = first_run(&with("{required: [id]}"), "{\"n\": 1}\n");
    assert_eq!(mend(&scratch, &with("{required: [n]}")), ["{\"n\": 1}"]);
    assert!(!scratch.run(["queue", "show", "t/step.valid:held"]).exits(0).stdout.contains("error"));
}

#[test]
fn rows_that_a_table_refused_are_loaded_once_it_is_mended_with_the_engine_running() {
    let scratch = Scratch::with_flow(
        "services:
  db: {type: Database, properties: {url: 'sqlite:rows.db'}}
processors:
  read: {type: GetFile, properties: {directory: in, min_age: 0s}}
  step: {type: PutDatabaseRecord, properties: {service: db, table: t, reader: {format: csv}}}
connections: [{from: read, to: step}]",
    );
    let db = rusqlite::Connection::open(scratch.path().join("rows.db")).unwrap();
    let refuse = |condition: &str| {
        let sql = format!(
            "CREATE TABLE IF NOT EXISTS t (n INTEGER, s TEXT); DROP TRIGGER IF EXISTS no;
             CREATE TRIGGER no BEFORE INSERT ON t WHEN {condition}
             BEGIN SELECT RAISE(ABORT, 'too high'); END"
        );
        db.execute_batch(&sql).unwrap();
    };
    let loaded = || {
        let all = "SELECT coalesce(group_concat(n || s, ' '), '') FROM t";
        db.query_row(all, [], |row| row.get::<_, String>(0)).unwrap()
    };
    refuse("new.n > 2");
    scratch.write("in/a.csv", "n,s\n4,d\n1,a\n3,c\n2,b\n");
    scratch.once();
    assert_eq!((loaded(), reports(&scratch).len()), ("1a 2b".into(), 2));
    let mut engine = scratch.start(&[]);
    engine.until(|| scratch.status()["running"] == true);
    refuse("new.n > 3");
    scratch.run(["queue", "requeue", DEAD]).exits(0);
    engine.until(|| scratch.count(DEAD) == 1);
    assert_eq!(loaded(), "1a 2b 3c");
    refuse("false");
    scratch.run(["queue", "move", DEAD, INPUT]).exits(0);
    engine.until(|| scratch.count(INPUT) == 0);
    assert_eq!((loaded(), scratch.count(DEAD)), ("1a 2b 3c 4d".into(), 0));
}

#[test]
fn the_rest_of_a_file_is_saved_beside_the_part_that_went_before() {
    for if_exists in ["fail", "replace", "skip"] {
        let with = |reader| {
            converting(reader)
                .replace("filename: all, if_exists: append", &format!("if_exists: {if_exists}"))
        };
        let scratch = first_run(&with("format: csv, fields: {n: int}"), "n\n1\nx\n");
        let id = scratch.run(["queue", "list", DEAD, "--json"]).json()["id"].clone();
        mend(&scratch, &with("format: csv"));
        assert_eq!(scratch.read("out/a.data"), "{\"n\":1}\n");
        assert_eq!(scratch.read(&format!("out/a-requeued-{id}.data")), "{\"n\":\"x\"}\n");
    }
}

#[test]
fn the_rest_of_a_piece_does_not_wait_for_a_set_that_has_gone() {
    let with = |fields: &str| {
        format!(
            "processors:
  read: {{type: GetFile, properties: {{directory: in, min_age: 0s}}}}
  split: {{type: SplitText, properties: {{lines: 2, header_lines: 1}}}}
  step: {{type: ConvertRecord, properties: {{reader: {{format: csv{fields}}}, writer: {{format: jsonl}}}}}}
  join: {{type: MergeRecord, properties: {{reader: {{format: jsonl}}, writer: {{format: jsonl}}, defragment: true}}}}
  save: {{type: PutFile, properties: {{directory: out, filename: all, if_exists: append}}}}
connections: [{{from: read, to: split}}, {{from: split, to: step}}, {{from: step, to: join}}, {{from: join, to: save}}]"
        )
    };
    let scratch = first_run(&with(", fields: {n: int}"), "n\n1\n2\n3\n4\n5\nx\n");
    assert_eq!(scratch.lines("out/all").len(), 5);
    assert_eq!(mend(&scratch, &with("")), [r#"{"n":"x"}"#]);
}

#[test]
fn an_operator_and_a_connected_invalid_get_the_reports() {
    let typed = converting("format: csv, fields: {n: int}");
    let scratch = first_run(&typed, "n\n1\nx\n");
    let report = "{\"line\":3,\"raw\":\"x\",\"reason\":\"`n` is `x`, which is not of type `int`\",\"file\":\"a.data\"}\n";
    assert_eq!(scratch.run(["queue", "show", DEAD, "--content"]).exits(0).stdout, report);
    assert_eq!(scratch.run(["queue", "list", DEAD, "--json"]).json()["size"], report.len());
    scratch.flow(&format!("{typed}  - {{from: step.invalid, to: save}}\n"));
    scratch.once();
    scratch.run(["queue", "move", DEAD, "t/step.invalid:save"]).exits(0);
    scratch.once().exits(0);
    assert_eq!(scratch.read("out/all"), format!("{{\"n\":1}}\n{report}"));
}

/// A dead letter with nothing but reports, made with these arguments of `run`.
fn reports_alone(reader: &str, input: &[u8], args: &[&str]) -> Scratch {
    let flow = converting(&format!("{reader}, fields: {{n: int}}"))
        .replace("processors:", "processors:\n  held: {type: Hold}");
    let scratch = Scratch::with_flow(&format!("{flow}  - {{from: step.invalid, to: held}}\n"));
    scratch.write("in/a.data", input);
    scratch.run([&["run", "--once", "flow.yaml"], args].concat()).exits(0);
    scratch.run(["queue", "move", "t/step.invalid:held", DEAD]).exits(0);
    scratch
}

const NO_HISTORY: [&str; 2] = ["--history-size", "0"];

#[test]
fn reports_alone_give_their_records_where_they_or_the_history_say_enough() {
    let cases: [(&str, &[u8], &[&str]); 6] = [
        ("format: jsonl", "{\"n\":1}\n{\"n\":\"é\"}".as_bytes(), &NO_HISTORY),
        ("format: json, encoding: latin1", b"[{\"n\":1},{\"n\":\"\xe9\"}]", &NO_HISTORY),
        ("format: regex, pattern: '(?P<n>.+)'", "1\né".as_bytes(), &NO_HISTORY),
        ("format: xml", "<a><r n='1'/><r n='é'/></a>".as_bytes(), &NO_HISTORY),
        ("format: csv, skip_rows: 1, columns: [n]", "title\nm\n1\né".as_bytes(), &NO_HISTORY),
        ("format: csv", "n\n1\né".as_bytes(), &[]),
    ];
    for (reader, input, args) in cases {
        let scratch = reports_alone(reader, input, args);
        assert_eq!(mend(&scratch, &converting(reader)), [r#"{"n":"é"}"#], "{reader}");
    }
}

#[test]
fn a_replay_on_a_stopped_store_rebuilds_the_records_from_their_reports() {
    let scratch = reports_alone("format: jsonl", b"{\"n\":1}\n{\"n\":\"x\"}\n", &[]);
    let id = scratch.run(["queue", "list", DEAD, "--json"]).json()["id"].to_string();
    scratch.run(["replay", &id, "--at", "queue move", "--to", INPUT]).exits(0);
    let queued = scratch.run(["queue", "show", INPUT, "--content"]).exits(0).stdout;
    assert_eq!(queued.trim_end(), r#"{"n":"x"}"#);
}

#[test]
fn reports_that_say_too_little_stay_where_they_are() {
    let cases: [(&str, &[u8], &str); 2] = [
        ("format: csv", b"n\n1\nx\n", "lack the header"),
        ("format: jsonl", b"{\"n\":\"\xe9\"}\n", "not UTF-8"),
    ];
    for (reader, input, cause) in cases {
        let scratch = reports_alone(reader, input, &NO_HISTORY);
        let before = scratch.run(["queue", "show", DEAD]).exits(0).stdout;
        for command in [&["queue", "requeue", DEAD][..], &["queue", "move", DEAD, INPUT]] {
            let said = scratch.run(command).exits(1).stderr;
            assert!(said.contains(cause) && said.contains("1 FlowFile stayed"), "{said}");
        }
        assert_eq!(scratch.run(["queue", "show", DEAD]).exits(0).stdout, before);
    }
}

/// Refuses about half of the records of each file in `in`, and requeues those. They must come out as
/// they do when none is refused. The requeued files themselves are kept in `late`.
fn halve(format: &str, scratch: &Scratch) {
    let with = |rule: &str, folder: &str, original: &str| {
        format!(
            "processors:
  read: {{type: GetFile, properties: {{directory: {folder}, min_age: 0s, after: keep}}}}
  step:
    type: ValidateRecord
    properties: {{reader: {{format: {format}}}, writer: {{format: jsonl}}, rules: {{r: '{rule}'}}}}
  save: {{type: PutFile, properties: {{directory: out, if_exists: append}}}}
  keep: {{type: PutFile, properties: {{directory: {original}, if_exists: replace}}}}
  end: {{type: Discard}}
connections:
  - {{from: read, to: step}}
  - {{from: step, to: save}}
  - {{from: step.original, to: keep}}
  - {{from: step.failure, to: end}}"
        )
    };
    let (all, half) = ("${literal(1):equals(1)}", "${random():mod(2):equals(0)}");
    let folder = scratch.path().join("in").display().to_string();
    let whole = Scratch::with_flow(&with(all, &folder, "whole"));
    whole.once();
    scratch.flow(&with(half, &folder, "whole"));
    scratch.once();
    assert!(scratch.count(DEAD) > 0);
    mend(scratch, &with(all, &folder, "late"));
    assert_eq!(scratch.files("out"), whole.files("out"));
    for name in whole.files("out") {
        let [ours, theirs] = [scratch, &whole].map(|it| {
            let mut lines = it.lines(&format!("out/{name}"));
            lines.sort();
            lines
        });
        assert!(ours == theirs, "{name}");
    }
}

#[test]
#[ignore = "needs Python's fastavro, pyarrow and cramjam"]
fn avro_and_parquet_come_back_with_their_own_schema() {
    let python = |script: &str, args: &[&std::path::Path]| {
        let mut command = Command::new("python3");
        Output::of(command.args(["-c", script]).args(args))
    };
    let schemas = [
        (
            "avro",
            "import fastavro; schema = lambda it: fastavro.reader(open(it, 'rb')).writer_schema",
        ),
        ("parquet", "from pyarrow.parquet import read_schema as schema"),
    ];
    for (format, schema) in schemas {
        let (made, scratch) = (Scratch::new(), Scratch::new());
        let mut peer = Command::new("python3");
        Output::of(peer.arg(repo("tests/it/record/peers.py")).arg(format).arg(made.path()))
            .exits(0);
        let input = scratch.write("in/snappy", std::fs::read(made.path().join("snappy")).unwrap());
        halve(format, &scratch);
        let same =
            format!("{schema}\nimport sys; assert schema(sys.argv[1]) == schema(sys.argv[2])");
        python(&same, &[&input, &scratch.path().join("late/snappy")]).exits(0);
    }
}

#[test]
#[ignore = "needs the public data in ../shared/data"]
fn rows_of_the_public_parquet_files_come_back_as_they_were() {
    const MOST_BYTES: u64 = 40_000;
    let folder = public_data("parquet-testing");
    let scratch = Scratch::new();
    for file in folder.read_dir().unwrap().map(Result::unwrap) {
        let name = file.file_name().into_string().unwrap();
        if name.ends_with(".parquet") && file.metadata().unwrap().len() < MOST_BYTES {
            scratch.write(&format!("in/{name}"), std::fs::read(file.path()).unwrap());
        }
    }
    halve("parquet", &scratch);
}
