//! A report names the record's place in the user's file, whatever steps lie between.

use super::{Step, flow};
use crate::support::{Scratch, json_lines};

/// 120 rows below a header. Each of three columns is bad in one row, at the lines 12, 52 and 102.
fn orders() -> String {
    let row = |line: u64| {
        let [a, b, c] = [12, 52, 102].map(|bad| if bad == line { "x" } else { "1" });
        format!("{line},{a},{b},{c}\n")
    };
    "n,a,b,c\n".to_owned() + &String::from_iter((2..122).map(row))
}

/// The file and the line of each report in the folder `invalid`, and the `raw` of each.
fn reported(step: &Step) -> Vec<(String, u64, String)> {
    let files = std::fs::read_dir(step.0.path().join("invalid")).unwrap();
    let reports =
        files.flat_map(|it| json_lines(&std::fs::read_to_string(it.unwrap().path()).unwrap()));
    let text = |value: &serde_json::Value| value.as_str().unwrap_or_default().to_owned();
    let mut all: Vec<_> = reports
        .map(|it| (text(&it["file"]), it["line"].as_u64().unwrap(), text(&it["raw"])))
        .collect();
    all.sort();
    all
}

fn run(steps: &[(&str, &str)], files: &[(&str, &[u8])]) -> Step {
    let flow = flow(steps, &["success"], "${uuid}");
    Step::of(
        &flow.replace("invalid, filename: \"${filename}\"", "invalid, filename: \"${uuid}\""),
        files,
    )
}

fn places(step: &Step) -> Vec<String> {
    reported(step).iter().map(|(file, line, _)| format!("{file}:{line}")).collect()
}

#[test]
fn each_step_reports_the_line_of_the_source_through_any_format() {
    for format in ["csv", "json", "jsonl", "avro", "parquet"] {
        let convert = |from: &str, field: &str| {
            format!(
                "reader: {{format: {from}, fields: {{{field}: int}}}}, writer: {{format: {format}}}"
            )
        };
        let steps = [convert("csv", "a"), convert(format, "b"), convert(format, "c")];
        let steps = steps.each_ref().map(|it| ("ConvertRecord", it.as_str()));
        let step = run(&steps, &[("orders.csv", orders().as_bytes())]);
        assert_eq!(places(&step), ["orders.csv:12", "orders.csv:52", "orders.csv:102"], "{format}");
    }
}

#[test]
fn places_survive_splits_partitions_and_merges() {
    let plain = "reader: {format: csv}, writer: {format: csv}";
    let check =
        ("ConvertRecord", "reader: {format: csv, fields: {b: int, c: int}}, writer: {format: csv}");
    let split = format!("{plain}, records: 7");
    let partition = format!("{plain}, by: {{last: \"${{.n:toNumber():mod(3)}}\"}}");
    let merge = format!("{plain}, max_age: 1h");
    let other = format!("\n\n{}", orders());
    let files = [("a.csv", orders()), ("b.csv", other)];
    for before in [
        &[("SplitRecord", &*split)][..],
        &[("PartitionRecord", &partition)],
        &[("PartitionRecord", &partition), ("SplitRecord", &split), ("MergeRecord", &merge)],
        &[("SplitText", "lines: 25"), ("SplitText", "lines: 4"), ("ConvertRecord", plain)],
    ] {
        let mut text = flow(&[before, &[check]].concat(), &["success"], "${uuid}");
        for at in (1..=before.len()).filter(|at| before[at - 1].0 == "SplitText") {
            text = text.replace(&format!("  - {{from: p{at}.invalid, to: invalid}}\n"), "");
        }
        let text =
            text.replace("invalid, filename: \"${filename}\"", "invalid, filename: \"${uuid}\"");
        let step = Step::of(&text, &files.each_ref().map(|(name, text)| (*name, text.as_bytes())));
        assert_eq!(places(&step), ["a.csv:52", "a.csv:102", "b.csv:54", "b.csv:104"], "{before:?}");
    }
}

#[test]
fn a_filter_over_many_chunks_keeps_the_place_of_each_record() {
    let row = |line: u64| {
        let keep = line.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 63;
        format!("{line},{keep},{}\n", if line.is_multiple_of(9973) { "x" } else { "1" })
    };
    let text = "n,keep,v\n".to_owned() + &String::from_iter((2..100_000).map(row));
    let scratch = Scratch::new();
    scratch.write("in/big.csv", &text);
    scratch.write(
        "flow.yaml",
        r#"version: 1
name: filter
processors:
  read: {type: GetFile, properties: {directory: in}}
  route:
    type: RouteRecord
    properties: {reader: {format: csv}, writer: {format: jsonl}, routes: {kept: "${.keep:equals('1')}"}}
    drop: [unmatched]
  check:
    type: ConvertRecord
    properties: {reader: {format: jsonl, fields: {v: int}}, writer: {format: jsonl}}
    drop: [success]
  invalid: {type: PutFile, properties: {directory: invalid}}
connections:
  - {from: read, to: route}
  - {from: route.kept, to: check}
  - {from: check.invalid, to: invalid}
"#,
    );
    scratch.run(["run", "flow.yaml", "--once"]).exits(0);
    let reports = reported(&Step(scratch));
    assert_eq!(reports.len(), text.matches(",1,x").count());
    assert!(reports.len() > 1);
    for (_, line, raw) in reports {
        assert!(raw.starts_with(&format!("{{\"n\":\"{line}\"")), "{line} {raw}");
    }
}

#[test]
fn no_file_is_named_once_a_step_has_edited_the_text() {
    let steps = [
        ("ConvertRecord", "reader: {format: csv, fields: {a: int}}, writer: {format: jsonl}"),
        ("ReplaceText", r#"pattern: '\{"n":"2",.*\n', replacement: ''"#),
        ("ConvertRecord", "reader: {format: jsonl, fields: {b: int}}, writer: {format: jsonl}"),
    ];
    let text =
        flow(&steps, &["success"], "${uuid}").replace("  - {from: p2.invalid, to: invalid}\n", "");
    let text = text.replace("invalid, filename: \"${filename}\"", "invalid, filename: \"${uuid}\"");
    let step = Step::of(&text, &[("orders.csv", orders().as_bytes())]);
    assert_eq!(places(&step), [":49", "orders.csv:12"]);

    let first = [("ReplaceText", r"pattern: '\n2,.*', replacement: ''"), steps[0]];
    let text =
        flow(&first, &["success"], "${uuid}").replace("  - {from: p1.invalid, to: invalid}\n", "");
    assert_eq!(places(&Step::of(&text, &[("orders.csv", orders().as_bytes())])), [":11"]);
}

#[test]
fn a_requeued_record_keeps_its_place_after_decompression() {
    let flow = |ty: &str| {
        format!(
            "version: 1
name: t
processors:
  read: {{type: GetFile, properties: {{directory: in}}}}
  open: {{type: DecompressContent}}
  step: {{type: ConvertRecord, properties: {{reader: {{format: csv, fields: {{b: {ty}}}}}, writer: {{format: jsonl}}}}, drop: [success]}}
connections:
  - {{from: read, to: open}}
  - {{from: open, to: step}}
"
        )
    };
    let scratch = Scratch::new();
    scratch.write("in/a.gz", crate::support::gzip(orders()));
    for ty in ["int", "decimal"] {
        scratch.write("flow.yaml", flow(ty));
        scratch.run(["run", "flow.yaml", "--once"]);
        let report = scratch.run(["queue", "show", "t/step.failure", "--content"]).exits(0).json();
        assert_eq!((&report["file"], &report["line"]), (&"a.gz".into(), &52.into()), "{ty}");
        scratch.run(["queue", "requeue", "t/step.failure"]).exits(0);
    }
}
