//! A FlowFile keeps its input through queues, edits and the commands.

use super::{CONNECTIONS, JSON, flow, folder, output, pair, put};
use crate::support::{Scratch, json_lines, sorted};

const ONE: &str = r#"{"id":1,"side":"a"}"#;
const OTHER: &str = r#"{"id":1,"side":"b"}"#;

fn dead_letters(scratch: &Scratch) -> Vec<serde_json::Value> {
    let listed = scratch.run(["queue", "list", "t/match.failure", "--json"]).exits(0);
    json_lines(&listed.stdout)
}

/// The id of the FlowFile that a source made of the file `1`.
fn first_with_filename(scratch: &Scratch) -> String {
    let found = scratch.run(["lineage", "--attr", "filename=1", "--json"]).exits(0);
    let ids = json_lines(&found.stdout).into_iter().map(|it| it["id"].as_u64().unwrap());
    ids.min().unwrap().to_string()
}

#[test]
fn one_source_can_feed_both_inputs() {
    let body = flow(&format!("{JSON}, right_key: [boss]"))
        .replace("{from: b, to: match.right}", "{from: a, to: match.right}, {from: b, to: left}");
    let scratch = folder(&body);
    let [ann, bob] = [r#"{"id":1}"#, r#"{"id":2,"boss":1}"#];
    put(&scratch, "a/1", format!("{ann}\n{bob}"));
    scratch.once().exits(0);
    assert_eq!(output(&scratch, "pairs"), [pair(ann, bob)]);
    assert_eq!(output(&scratch, "left"), [bob]);
    assert_eq!(output(&scratch, "right"), [ann]);
}

#[test]
fn invalid_records_are_requeued_to_their_own_input_in_its_format() {
    let readers = |fields: &str| {
        flow(&format!(
            "reader: {{format: jsonl, fields: {{{fields}}}}}, writer: {{format: jsonl}}, key: [id],
             right_reader: {{format: csv, fields: {{{fields}}}}}, within: 1h"
        ))
    };
    let scratch = folder(&readers("side: int"));
    put(&scratch, "a/1", ONE);
    put(&scratch, "b/1", "id,side\n1,b\n");
    scratch.once().exits(3);
    let inputs =
        dead_letters(&scratch).into_iter().map(|it| it["attributes"]["error.input"].to_string());
    assert_eq!(sorted(inputs.collect()), ["\"left\"", "\"right\""]);

    scratch.flow(&readers(""));
    scratch.run(["queue", "requeue", "t/match.failure"]).exits(0);
    assert_eq!(scratch.count("t/a.success:match.left"), 1);
    assert_eq!(scratch.count("t/b.success:match.right"), 1);
    scratch.once().exits(0);
    assert_eq!(output(&scratch, "pairs"), [pair(ONE, r#"{"id":"1","side":"b"}"#)]);
}

#[test]
fn unmatched_records_are_dead_letters_that_go_back_to_their_own_input() {
    let properties =
        JSON.replace("writer: {format: jsonl}", "writer: {format: csv, header: false}");
    let right = "right_reader: {format: csv, delimiter: ';'}";
    let scratch = folder(&format!(
        "
processors:
  a: {{type: GetFile, properties: {{directory: a}}}}
  b: {{type: GetFile, properties: {{directory: b}}}}
  match: {{type: JoinRecord, properties: {{{properties}, {right}}}}}
  pairs: {{type: PutFile, properties: {{directory: pairs}}}}
connections: [{CONNECTIONS}, {{from: match, to: pairs}}]"
    ));
    put(&scratch, "b/1", "id;side\n1;=b\n");
    scratch.once().exits(3);
    let reason = &scratch.queue("t/match.failure")["reason"];
    assert!(reason.to_string().contains("no record of `left` had the same key"), "{reason}");
    put(&scratch, "a/1", ONE);
    scratch.once().exits(3);
    scratch.run(["queue", "requeue", "t/match.failure"]).exits(0);
    scratch.once().exits(0);
    assert_eq!(output(&scratch, "pairs"), ["1,a,1,\"'=b\""]);
}

#[test]
fn a_pair_that_the_writer_refuses_is_kept_and_belongs_to_no_input() {
    let scratch = folder(&flow(&JSON.replace("writer: {format: jsonl}", "writer: {format: xml}")));
    put(&scratch, "a/1", r#"{"id":1,"no name":2}"#);
    put(&scratch, "b/1", format!("{OTHER}\n{}", r#"{"id":5,"no name":2}"#));
    scratch.once().exits(3);
    assert_eq!(scratch.count("t/match.failure"), 2);
    scratch.run(["queue", "requeue", "t/match.failure"]).exits(1);
    assert_eq!(scratch.count("t/b.success:match.right"), 1);
    assert_eq!(scratch.count("t/a.success:match.left"), 0);
    let reason = scratch.queue("t/match.failure")["reason"].to_string();
    assert!(reason.contains("the writer refuses these records for `success`"), "{reason}");
}

#[test]
fn a_replay_goes_to_the_same_input_and_a_requeue_does_not_guess() {
    let held = flow(JSON)
        .replace("{from: b, to: match.right}", "{from: b, to: match.right}, {from: b, to: hold}");
    let body = held.replace("processors:", "processors:\n  hold: {type: Hold}");
    let scratch = folder(&body);
    put(&scratch, "b/1", OTHER);
    scratch.once();
    let id = first_with_filename(&scratch);
    let replayed = scratch.run(["replay", &id, "--at", "match", "--json"]).exits(0).json();
    assert_eq!(replayed["to"], "t/b.success:match.right");

    scratch.run(["queue", "move", "t/b.success:hold", "t/match.failure"]).exits(0);
    let refused = scratch.run(["queue", "requeue", "t/match.failure"]).exits(1);
    assert!(refused.stderr.contains("names no input of `match`"), "{}", refused.stderr);
    assert_eq!(scratch.count("t/match.failure"), 1);
}

#[test]
fn the_queue_of_a_removed_connection_drains_into_its_input_or_is_parked() {
    let more = "processors:\n  c: {type: GetFile, properties: {directory: b, glob: none}}";
    let old = flow(JSON);
    let scratch = folder(&old);
    put(&scratch, "b/1", OTHER);
    scratch.once().exits(0);
    scratch.write("old.yaml", scratch.read("flow.yaml"));
    scratch.run(["replay", &first_with_filename(&scratch), "--at", "match"]).exits(0);

    let plain = "
processors:
  a: {type: GetFile, properties: {directory: a}}
  match: {type: Discard}
connections: [{from: a, to: match}]";
    scratch.flow(plain);
    let diff = scratch.run(["diff", "old.yaml", "flow.yaml"]).stdout;
    assert!(
        diff.lines().any(|it| it.contains("match.right") && it.contains("is parked")),
        "{diff}"
    );

    let new = old.replace("processors:", more).replace("{from: b,", "{from: c,");
    scratch.flow(&new.replace("min_age: 0s}}\n  match", "min_age: 0s}, drop: [success]}\n  match"));
    let diff = scratch.run(["diff", "old.yaml", "flow.yaml"]).stdout;
    assert!(diff.contains("drains into match.right"), "{diff}");
    put(&scratch, "a/1", ONE);
    scratch.once().exits(0);
    assert_eq!(output(&scratch, "pairs"), [pair(ONE, OTHER)]);
}

#[test]
fn the_ports_of_a_sub_flow_lead_to_inputs() {
    let scratch = folder(
        "
processors:
  a: {type: GetFile, properties: {directory: a}}
  b: {type: GetFile, properties: {directory: b}}
  both: {use: part.yaml}
  pairs: {type: PutFile, properties: {directory: pairs}}
connections: [{from: a, to: both.one}, {from: b, to: both.other}, {from: both, to: pairs}]",
    );
    scratch.write(
        "part.yaml",
        format!(
            "version: 1
name: part
inputs: {{one: {{}}, other: {{}}}}
outputs: {{success: {{}}}}
processors: {{match: {{type: JoinRecord, properties: {{{JSON}}}}}}}
connections: [{{from: one, to: match.left}}, {{from: other, to: match.right}}, {{from: match, to: success}}]"
        ),
    );
    scratch.run(["validate", "--deny-warnings", "part.yaml"]).exits(0);
    put(&scratch, "a/1", ONE);
    put(&scratch, "b/1", OTHER);
    scratch.once().exits(0);
    assert_eq!(output(&scratch, "pairs"), [pair(ONE, OTHER)]);
    assert_eq!(scratch.queue("t/b.success:both/match.right")["count"], 0);
}

#[test]
fn explain_and_graph_show_each_input() {
    let scratch = folder(&flow(
        &JSON.replace("reader: {format: jsonl", "reader: {format: jsonl, fields: {id: int}"),
    ));
    let explained = scratch.run(["explain", "flow.yaml", "match"]).exits(0).stdout;
    for line in ["a.success -> match.left\n", "b.success -> match.right\n", "left.id: int"] {
        assert!(explained.contains(line), "{explained}");
    }
    let graph = scratch.run(["graph", "flow.yaml"]).exits(0).stdout;
    assert!(graph.contains("n1 -->|\"right"), "{graph}");
    let entry = scratch.run(["processors", "JoinRecord"]).exits(0).stdout;
    assert!(entry.contains("`right` takes `jsonl` content"), "{entry}");
}
