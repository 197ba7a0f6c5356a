//! JoinRecord, and the named inputs that it is built on.

mod checks;
mod formats;
mod inputs;
mod results;
mod time;

use crate::support::{Scratch, sorted};

const JSON: &str = "reader: {format: jsonl}, writer: {format: jsonl}, key: [id], within: 1h";
const CONNECTIONS: &str = "{from: a, to: match.left}, {from: b, to: match.right}";

/// A flow that joins the folders `a` and `b` with these `properties`. Each result goes to a folder.
fn flow(properties: &str) -> String {
    format!(
        "
processors:
  a: {{type: GetFile, properties: {{directory: a, min_age: 0s}}}}
  b: {{type: GetFile, properties: {{directory: b, min_age: 0s}}}}
  match: {{type: JoinRecord, properties: {{{properties}}}}}
  pairs: {{type: PutFile, properties: {{directory: pairs}}}}
  left: {{type: PutFile, properties: {{directory: left}}}}
  right: {{type: PutFile, properties: {{directory: right}}}}
connections: [{CONNECTIONS}, {{from: match, to: pairs}},
  {{from: match.unmatched_left, to: left}}, {{from: match.unmatched_right, to: right}}]
"
    )
}

fn folder(body: &str) -> Scratch {
    let scratch = Scratch::with_flow(body);
    for side in ["a", "b"] {
        std::fs::create_dir(scratch.path().join(side)).unwrap();
    }
    scratch
}

/// Puts a whole file where a running engine finds it.
fn put(scratch: &Scratch, path: &str, content: impl AsRef<[u8]>) {
    std::fs::rename(scratch.write(".new", content), scratch.path().join(path)).unwrap();
}

/// Joins one file of each side under `--once`.
fn joined(properties: &str, left: &str, right: &str) -> Scratch {
    let scratch = folder(&flow(properties));
    put(&scratch, "a/1", left);
    put(&scratch, "b/1", right);
    scratch.once().exits(0);
    scratch
}

/// The lines of all the finished files in a folder, sorted.
fn output(scratch: &Scratch, folder: &str) -> Vec<String> {
    let files = scratch.files(folder).into_iter().filter(|name| !name.starts_with('.'));
    sorted(files.flat_map(|name| scratch.lines(&format!("{folder}/{name}"))).collect())
}

fn pair(left: &str, right: &str) -> String {
    format!(r#"{{"left":{left},"right":{right}}}"#)
}
