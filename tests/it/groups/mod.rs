//! An instance of a sub-flow is a group that opens, and its name stands for its steps.

mod commands;
mod diagrams;
mod status;

use crate::support::Scratch;

const CHECK: &str = "
version: 1
name: check
inputs: {in: {}}
outputs: {good: {attributes: {total: string}}}
processors:
  parse:
    type: EvaluateJsonPath
    properties: {attributes: {total: $.total}}
    provides: {total: string}
  mark: {type: UpdateAttribute, properties: {set: {checked: 'yes'}}}
connections:
  - {from: in, to: parse}
  - {from: parse, to: mark}
  - {from: mark, to: good}
";

const INTAKE: &str = "
version: 1
name: intake
description: Tags and checks one partner's orders.
parameters:
  partner: {type: string}
inputs: {raw: {}}
outputs: {rows: {attributes: {partner: string}}}
processors:
  tag: {type: UpdateAttribute, properties: {set: {partner: '#{partner}'}}}
  check: {use: check.yaml}
  once: {type: DetectDuplicate, drop: [duplicate], properties: {key: '${total}'}}
  note: {type: UpdateAttribute, properties: {set: {seen: 'yes'}}}
  audit: {type: Hold}
connections:
  - {from: raw, to: tag}
  - {from: raw, to: audit}
  - {from: tag, to: check}
  - {from: check.good, to: once}
  - {from: once.non-duplicate, to: note}
  - {from: note, to: rows}
";

/// The flow `t`, with an instance of `intake` for each name. Each instance gets two FlowFiles, holds
/// a copy of both, and passes one on. Those of a name that starts with `bolt` fail in `check/parse`.
pub fn partners(names: &[&str]) -> Scratch {
    let mut processors = String::from("processors:\n  save: {type: Hold}\n");
    let mut connections = String::from("connections:\n");
    for (number, name) in names.iter().enumerate() {
        let text = if name.starts_with("bolt") { "oops" } else { r#"{"total": 1}"# };
        processors += &format!(
            "  read{number}: {{type: GenerateFlowFile, properties: {{count: 2, text: '{text}'}}}}
  '{name}': {{use: intake.yaml, with: {{partner: '{name}'}}}}\n"
        );
        connections += &format!(
            "  - {{from: read{number}, to: '{name}'}}\n  - {{from: '{name}.rows', to: save}}\n"
        );
    }
    let scratch = Scratch::with_flow(&(processors + &connections));
    scratch.write("check.yaml", CHECK);
    scratch.write("intake.yaml", INTAKE);
    scratch
}

/// What a command prints. Its arguments hold no spaces.
#[track_caller]
fn printed(scratch: &Scratch, command: &str) -> String {
    scratch.run(command.split(' ')).exits(0).stdout
}

/// Asserts that a command fails with `code`, and says `words`.
#[track_caller]
fn refuses(scratch: &Scratch, command: &str, code: i32, words: &str) {
    let error = scratch.run(command.split(' ')).exits(code).stderr;
    assert!(error.contains(words), "{error}");
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
