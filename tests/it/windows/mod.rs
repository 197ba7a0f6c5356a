//! AggregateRecord, through YAML and the binary.

mod checks;
mod model;
mod orders;
mod time;
mod values;

use serde_json::Value;

use crate::support::{Scratch, json_lines};

/// 2020-01-01T00:00:00Z.
const START: i64 = 1_577_836_800;

/// The time so many seconds after [`START`].
fn at(seconds: i64) -> String {
    jiff::Timestamp::from_second(START + seconds).unwrap().to_string()
}

/// A seeded source of numbers.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: i64) -> i64 {
        self.0 += 1;
        (xxhash_rust::xxh3::xxh3_64(&self.0.to_le_bytes()) % bound as u64) as i64
    }
}

/// A flow in which the files of `in` go, in pieces of so many `lines`, to an AggregateRecord with
/// these `properties`. Its `success`, `late` and `invalid` are appended to files in `out`.
fn flow(properties: &str, lines: i64) -> String {
    let mut text = format!(
        "processors:
  read: {{type: GetFile, properties: {{directory: in}}}}
  cut: {{type: SplitText, properties: {{lines: {lines}}}}}
  sum: {{type: AggregateRecord, properties: {{writer: {{format: jsonl}}, {properties}}}}}
"
    );
    let mut connections =
        "connections:\n  - {from: read, to: cut}\n  - {from: cut, to: sum}\n".to_owned();
    for route in ["success", "late", "invalid"] {
        let properties = format!("directory: out, filename: {route}, if_exists: append");
        text += &format!("  {route}: {{type: PutFile, properties: {{{properties}}}}}\n");
        connections += &format!("  - {{from: sum.{route}, to: {route}}}\n");
    }
    text + &connections
}

/// Adds a file of `lines` to `in`.
fn add(scratch: &Scratch, lines: impl IntoIterator<Item = impl ToString>) {
    let text: String = lines.into_iter().map(|line| line.to_string() + "\n").collect();
    let new = scratch.write(".new", text);
    std::fs::create_dir_all(scratch.path().join("in")).unwrap();
    std::fs::rename(new, scratch.path().join(format!("in/{}", scratch.files("in").len()))).unwrap();
}

/// Runs [`flow`] once on `lines`.
#[track_caller]
fn run(properties: &str, lines: impl IntoIterator<Item = impl ToString>) -> Scratch {
    let scratch = Scratch::with_flow(&flow(properties, 1000));
    add(&scratch, lines);
    scratch.once().exits(0);
    scratch
}

/// The whole records that `route` has got so far.
fn records(scratch: &Scratch, route: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(scratch.path().join("out").join(route)).unwrap_or_default();
    json_lines(&text[..text.rfind('\n').map_or(0, |end| end + 1)])
}
