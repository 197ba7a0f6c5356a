//! A flow's `on_failure`.

mod checks;
mod dead_letters;
mod limits;
mod loops;
mod stuck;

use serde_json::Value;

use crate::support::Scratch;

/// A handler that appends each notice to the file `notices`.
const ALERT: &str = r#"{type: PutFile, properties: {directory: ., filename: notices, if_exists: append, terminator: "\n"}}"#;

/// The flow in which `parse` makes `count` dead letters, and `alert` is `handler`.
fn failing(count: u64, on_failure: &str, handler: &str) -> String {
    format!(
        "
on_failure: {on_failure}
processors:
  make:
    type: GenerateFlowFile
    properties: {{count: {count}, text: private, attributes: {{filename: 'f${{generate.index}}'}}}}
  parse: {{type: EvaluateJsonPath, properties: {{attributes: {{n: $.n}}}}, drop: [success]}}
  alert: {handler}
connections:
  - {{from: make, to: parse}}"
    )
}

/// The notices that `ALERT` has written whole.
fn notices(scratch: &Scratch) -> Vec<Value> {
    scratch.lines("notices").iter().map_while(|line| line.parse().ok()).collect()
}

fn counts(scratch: &Scratch) -> Vec<u64> {
    notices(scratch).iter().map(|notice| notice["count"].as_u64().unwrap()).collect()
}

/// One field of each notice.
fn field(scratch: &Scratch, name: &str) -> Vec<String> {
    notices(scratch).iter().map(|notice| notice[name].as_str().unwrap().into()).collect()
}
