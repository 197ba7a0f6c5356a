//! Flows around one processor, whose relationships each end in a file of their own.

use crate::support::{self, Scratch};

/// The body of a flow in which `source` feeds `step`. For each FlowFile that leaves by one of
/// `exits`, a relationship, the template beside it is added as a line to `out/RELATIONSHIP`.
pub fn flow(source: &str, step: &str, exits: &[(&str, &str)]) -> String {
    let mut processors = format!("processors:\n  source: {source}\n  step: {step}\n");
    let mut connections = "connections:\n  - {from: source, to: step}\n".to_owned();
    for (exit, line) in exits {
        processors += &format!(
            r#"  say-{exit}: {{type: ReplaceText, properties: {{text: "{line}"}}}}
  put-{exit}:
    type: PutFile
    properties: {{directory: out, filename: {exit}, if_exists: append, terminator: "\n"}}
"#
        );
        connections += &format!("  - {{from: step.{exit}, to: say-{exit}}}\n");
        connections += &format!("  - {{from: say-{exit}, to: put-{exit}}}\n");
    }
    processors + &connections
}

pub const FILES: &str = "{type: GetFile, properties: {directory: in}}";

/// A source of `count` FlowFiles, each of which has its `generate.index` as its content.
pub fn counter(count: usize) -> String {
    format!(
        "{{type: GenerateFlowFile, properties: {{count: {count}, text: '${{generate.index}}'}}}}"
    )
}

/// Runs `files` through such a flow.
#[track_caller]
pub fn run(step: &str, exits: &[(&str, &str)], files: &[(&str, &[u8])]) -> Scratch {
    let scratch = Scratch::with_flow(&flow(FILES, step, exits));
    files.iter().for_each(|(name, content)| drop(scratch.write(&format!("in/{name}"), content)));
    scratch.once().exits(0);
    scratch
}

/// What took a relationship, in alphabetical order.
pub fn sorted(scratch: &Scratch, exit: &str) -> Vec<String> {
    support::sorted(scratch.lines(&format!("out/{exit}")))
}

/// Asserts that `step` has a finding with `words` in it, at the place that `§` marks.
#[track_caller]
pub fn refused_in(scratch: &Scratch, step: &str, words: &str) {
    scratch.flow(&flow(FILES, &step.replace('§', ""), &[]));
    let report = scratch.run(["validate", "--format", "json", "flow.yaml"]).exits(1).json();
    let mut findings = report["diagnostics"].as_array().unwrap().iter();
    let found = findings.find(|it| it["message"].as_str().unwrap().contains(words));
    let found = found.unwrap_or_else(|| panic!("{step}: {report:#}"));
    if let Some(at) = step.find('§') {
        assert_eq!(found["column"], "  step: ".len() + at + 1, "{step}: {found}");
    }
}

#[track_caller]
pub fn refused(step: &str, words: &str) {
    refused_in(&Scratch::new(), step, words);
}
