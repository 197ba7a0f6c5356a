//! LookupRecord, through YAML and the binary. The tests of its databases are in `database::lookup`.

mod api;
mod checks;
mod file;

use serde_json::{Value, json};

use crate::support::Scratch;

pub const JSONL: &str = "reader: {format: jsonl}, writer: {format: jsonl}";

/// A flow in which files from `in` go to the step `look`. What each relationship gets is saved in a
/// folder of that name. For `failure`, that is the reason.
pub fn flow(services: &str, properties: &str) -> String {
    let mut savers = String::new();
    for name in ["success", "unmatched", "invalid", "failure"] {
        savers += &format!("  {name}: {{type: PutFile, properties: {{directory: {name}}}}}\n");
    }
    format!(
        "services: {{{services}}}
processors:
  read: {{type: GetFile, schedule: {{every: 20ms}}, properties: {{directory: in, min_age: 0s}}}}
  look:
    type: LookupRecord
    retry: {{backoff: 20ms, max_backoff: 100ms}}
    properties: {{{properties}}}
  why: {{type: ReplaceText, properties: {{text: '${{error.message}}'}}}}
{savers}connections:
  - {{from: read, to: look}}
  - {{from: look, to: success}}
  - {{from: look.unmatched, to: unmatched}}
  - {{from: look.invalid, to: invalid}}
  - {{from: look.failure, to: why}}
  - {{from: why, to: failure}}
"
    )
}

impl Scratch {
    /// Puts a file in `in`, with a record `{"k": KEY}` for each of `keys`.
    pub fn give_keys(&self, name: &str, keys: impl IntoIterator<Item = impl Into<Value>>) {
        let lines = keys.into_iter().map(|key| format!("{}\n", json!({"k": key.into()})));
        let staged = self.write("staged", String::from_iter(lines));
        std::fs::create_dir_all(self.path().join("in")).unwrap();
        std::fs::rename(staged, self.path().join("in").join(name)).unwrap();
    }

    /// The text of one field in each record of a file.
    pub fn column(&self, relative: &str, field: &str) -> Vec<String> {
        let text = |line: &String| match line.parse::<Value>().unwrap()[field].take() {
            Value::String(text) => text,
            other => other.to_string(),
        };
        self.lines(relative).iter().map(text).collect()
    }
}
