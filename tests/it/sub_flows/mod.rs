//! Sub-flows, and parameters from a file.

mod edits;
mod findings;
mod params;
mod running;
mod secrets;

use serde_json::Value;

use crate::support::Scratch;

/// Sets `tag` to its parameter, and passes each FlowFile on.
const TAG: &str = "
parameters: {tag: {}}
inputs: {in: {}}
outputs: {out: {attributes: {tag: string}}}
processors:
  set: {type: UpdateAttribute, properties: {set: {tag: '#{tag}'}}}
connections: [{from: in, to: set}, {from: set, to: out}]
";

impl Scratch {
    /// Saves `parts/NAME.yaml` by a rename. Its keys, but for `version` and `name`, are `body`.
    fn part(&self, name: &str, body: &str) {
        let new = self.write("parts/.new", format!("version: 1\nname: {name}\n{body}"));
        std::fs::rename(new, self.path().join(format!("parts/{name}.yaml"))).unwrap();
    }

    fn diagnostics(&self, args: &[&str]) -> Vec<Value> {
        let output = self.run(["validate", "--format", "json"].iter().chain(args));
        output.json()["diagnostics"].as_array().unwrap().clone()
    }

    /// Each finding as `CODE FILE:LINE`.
    fn findings(&self, args: &[&str]) -> Vec<String> {
        let brief = |it: &Value| format!("{} {}", it["code"].as_str().unwrap(), place(it));
        self.diagnostics(args).iter().map(brief).collect()
    }
}

fn place(finding: &Value) -> String {
    format!("{}:{}", finding["file"].as_str().unwrap(), finding["line"])
}
