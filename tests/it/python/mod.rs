//! ExecutePython, through YAML and the binary.

mod checks;
mod flowfiles;
mod records;
mod values;
mod workers;

use serde_json::Value;

use crate::support::{Scratch, json_lines};

const JSONL: &str = "reader: {format: jsonl}, writer: {format: jsonl}";

/// The body of a flow in which the files of `in` go through `script.py`. The records, the reports
/// and the reasons for `failure` are appended to `out/good`, `out/bad` and `out/failed`.
fn record_flow(keys: &str, properties: &str) -> String {
    let append = |name: &str| {
        let properties = format!("directory: out, filename: {name}, if_exists: append");
        format!("{name}: {{type: PutFile, properties: {{{properties}}}}}")
    };
    format!(
        r#"processors:
  read: {{type: GetFile, properties: {{directory: in}}}}
  step: {{type: ExecutePython, properties: {{file: script.py, {properties}}}, {keys}}}
  why: {{type: ReplaceText, properties: {{text: "${{error.message}}\n"}}}}
  {}
  {}
  {}
connections:
  - {{from: read, to: step}}
  - {{from: step, to: good}}
  - {{from: step.invalid, to: bad}}
  - {{from: step.failure, to: why}}
  - {{from: why, to: failed}}
"#,
        append("good"),
        append("bad"),
        append("failed"),
    )
}

/// A folder with a flow, `script.py` and the input `in/a`.
fn prepared(flow: &str, script: &str, input: impl AsRef<[u8]>) -> Scratch {
    let scratch = Scratch::with_flow(flow);
    scratch.write("script.py", script);
    scratch.write("in/a", input);
    scratch
}

/// Runs `input` through a [`record_flow`].
#[track_caller]
fn run(properties: &str, script: &str, input: impl AsRef<[u8]>) -> Scratch {
    let scratch = prepared(&record_flow("", properties), script, input);
    scratch.once().exits(0);
    scratch
}

/// `{"n":0}`, `{"n":1}` and so on, each on its line.
fn numbered(numbers: impl IntoIterator<Item = usize>) -> String {
    numbers.into_iter().map(|n| format!("{{\"n\":{n}}}\n")).collect()
}

fn reports(scratch: &Scratch) -> Vec<Value> {
    json_lines(&scratch.lines("out/bad").join("\n"))
}

/// Asserts the line, and some words of the reason, of each report.
#[track_caller]
fn assert_rejects(scratch: &Scratch, expected: &[(u64, &str)]) {
    let found = reports(scratch);
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    for (report, (line, words)) in found.iter().zip(expected) {
        assert_eq!(report["line"], *line, "{report}");
        assert!(report["reason"].as_str().unwrap().contains(words), "{words}: {report}");
    }
}
