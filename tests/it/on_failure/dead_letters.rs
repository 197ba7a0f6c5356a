//! Each new dead letter gets one notice.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{ALERT, counts, failing, field, notices};
use crate::support::{Scratch, json_lines, sorted};
use crate::web::mock::{Mock, reply};

fn listed(scratch: &Scratch, queue: &str) -> Vec<Value> {
    let list = ["queue", "list", queue, "--json", "--limit", "100000"];
    json_lines(&scratch.run(list).exits(0).stdout)
}

#[test]
fn a_notice_names_the_dead_letter_which_stays() {
    let scratch = Scratch::with_flow(&failing(1, "alert", "{type: Hold}"));
    scratch.once().exits(3);
    let [letter] = &listed(&scratch, "t/parse.failure")[..] else { panic!() };
    let [notice] = &listed(&scratch, "t/on_failure.success:alert")[..] else { panic!() };

    scratch.flow(&failing(1, "alert", "{type: PutFile, properties: {directory: out}}"));
    scratch.once().exits(0);
    let content = scratch.read(&format!("out/{}.json", notice["uuid"].as_str().unwrap()));
    let content: Value = content.parse().unwrap();
    let reason = letter["attributes"]["error.message"].as_str().unwrap();
    let expected = json!({
        "kind": "dead_letter", "flow": "t", "step": "parse", "time": content["time"], "count": 1,
        "reason": reason, "queue": "t/parse.failure", "id": letter["id"], "uuid": letter["uuid"],
        "filename": "f0", "text": format!("t/parse made a dead letter: {reason} (in \"f0\")"),
    });
    assert_eq!(content, expected);
    for (name, value) in expected.as_object().unwrap() {
        let text = value.as_str().map_or_else(|| value.to_string(), String::from);
        assert_eq!(notice["attributes"][format!("notice.{name}")], text);
    }
    assert_eq!(scratch.count("t/parse.failure"), 1);
}

#[test]
fn invoke_http_posts_a_notice_as_it_is() {
    let mock = Mock::new(|_, _| reply(200, &[], ""));
    let post = format!("{{type: InvokeHTTP, properties: {{method: POST, url: '{}'}}}}", mock.url());
    Scratch::with_flow(&failing(1, "alert", &post)).once().exits(3);
    let [request] = &mock.seen()[..] else { panic!() };
    assert_eq!(request.header("content-type"), Some("application/json"));
    assert_eq!(request.text().parse::<Value>().unwrap()["step"], "parse");
    assert!(!request.text().contains("private"));
}

#[test]
fn every_way_to_become_a_dead_letter_counts_and_a_handled_failure_does_not() {
    let mock = Mock::new(|_, _| reply(503, &[], ""));
    let url = format!("http://me:hunter2@127.0.0.1:{}/?token=hunter2", mock.port);
    let parse = "type: EvaluateJsonPath, properties: {attributes: {n: $.n}}";
    let scratch = Scratch::with_flow(&format!(
        r#"
on_failure: alert
processors:
  make: {{type: GenerateFlowFile, properties: {{text: "n\nx\n"}}}}
  source: {{type: GenerateFlowFile, properties: {{text: "${{generate.index:divide(0)}}"}}, drop: [success]}}
  invalid:
    type: ValidateRecord
    properties: {{reader: {{format: csv, fields: {{n: int}}}}, writer: {{format: jsonl}}}}
    drop: [success]
  promise: {{type: ExtractText, properties: {{pattern: '(?<n>x)'}}, provides: {{n: int}}, drop: [success, unmatched]}}
  retries: {{type: InvokeHTTP, retry: {{attempts: 2, backoff: 1ms}}, properties: {{method: POST, url: '{url}'}}}}
  sink: {{type: PutFile, properties: {{directory: ., filename: flow.yaml}}}}
  dropped: {{{parse}, drop: [success, failure]}}
  handled: {{{parse}, drop: [success]}}
  end: {{type: Discard}}
  alert: {ALERT}
connections:
  - {{from: make, to: invalid}}
  - {{from: make, to: promise}}
  - {{from: make, to: retries}}
  - {{from: make, to: sink}}
  - {{from: make, to: dropped}}
  - {{from: make, to: handled}}
  - {{from: handled.failure, to: end}}"#
    ));
    scratch.once().exits(3);
    assert_eq!(
        sorted(field(&scratch, "step")),
        ["invalid", "promise", "retries", "sink", "source"]
    );
    assert_eq!(scratch.status()["dead_letters"], 5);
    assert!(!scratch.read("notices").contains("hunter2"));
}

#[test]
fn a_flowfile_that_fails_the_requirements_of_a_new_version_gets_a_notice() {
    let flow = |set: &str, end: &str| {
        format!(
            "
on_failure: alert
processors:
  make: {{type: GenerateFlowFile, properties: {{attributes: {{{set}}}}}}}
  end: {end}
  alert: {ALERT}
connections: [{{from: make, to: end}}]"
        )
    };
    let scratch = Scratch::with_flow(&flow("", "{type: Hold}"));
    scratch.once().exits(0);
    scratch.flow(&flow("region: north", "{type: Discard, requires: {region: string}}"));
    scratch.once().exits(3);
    let [reason] = &field(&scratch, "reason")[..] else { panic!() };
    assert!(reason.ends_with("but this version of the flow requires it"), "{reason}");
}

#[test]
fn a_flowfile_that_crashes_the_engine_gets_a_notice() {
    let scratch = Scratch::with_flow(&format!(
        "
on_failure: alert
processors:
  make: {{type: GenerateFlowFile}}
  risky: {{type: ExecuteCommand, properties: {{command: [sh, -c, 'kill -ABRT $PPID']}}, drop: [success]}}
  alert: {ALERT}
connections: [{{from: make, to: risky}}]"
    ));
    (0..3).for_each(|_| assert_eq!(scratch.once().code, None));
    scratch.once().exits(3);
    let [reason] = &field(&scratch, "reason")[..] else { panic!() };
    assert!(reason.contains("crashed repeatedly"), "{reason}");
}

#[test]
fn only_a_failure_under_on_failure_is_new() {
    let without = failing(2, "alert", "").replace("on_failure: alert", "").replace("  alert: ", "");
    let scratch = Scratch::with_flow(&without);
    scratch.once().exits(3);
    scratch.flow(&failing(2, "alert", ALERT));
    scratch.once().exits(0);
    assert!(!scratch.has("notices"));

    let named = |name: &str| format!("${{filename:equals('{name}')}}");
    scratch.run(["queue", "requeue", "t/parse.failure", "--where", &named("f1")]).exits(0);
    scratch.run(["queue", "purge", "t/parse.failure", "--yes"]).exits(0);
    scratch.flow(&failing(3, "alert", ALERT));
    scratch.once().exits(3);
    assert_eq!(field(&scratch, "filename"), ["f1", "f2"]);
    scratch.run(["queue", "purge", "t/parse.failure", "--yes", "--where", &named("f1")]).exits(0);
    scratch.once().exits(0);
    assert_eq!(counts(&scratch), [1, 1]);
}

#[test]
fn kills_neither_lose_a_notice_nor_repeat_one() {
    const COUNT: u64 = 3000;
    for limit in [10_000, 7] {
        let flow = failing(COUNT, &format!("{{to: alert, limit: {limit}, per: 1h}}"), ALERT);
        // The schedule spreads the work over all the kills.
        let paced = "    schedule: {every: 2ms}\n    properties: {per_tick: 5, ";
        let scratch = Scratch::with_flow(&flow.replace("    properties: {", paced));
        let mut made = 0;
        for _ in 0..8 {
            let mut engine = scratch.start(&[]);
            engine.until(|| made == COUNT || scratch.count("t/parse.failure") > made);
            drop(engine);
            made = scratch.count("t/parse.failure");
        }
        scratch.flow(&flow);
        scratch.once();
        assert_eq!(scratch.count("t/parse.failure"), COUNT);
        assert_eq!(counts(&scratch).iter().sum::<u64>(), COUNT);
        let ids = BTreeSet::from_iter(field(&scratch, "uuid"));
        assert_eq!(ids.len() as u64, COUNT.min(limit + 1));
        assert_eq!(ids.len(), notices(&scratch).len());
    }
}

#[test]
fn on_failure_can_be_added_changed_and_removed_while_the_flow_runs() {
    let flow = |on_failure: &str, alert: &str| {
        format!(
            "
{on_failure}
processors:
  read: {{type: GetFile, properties: {{directory: in, min_age: 0s}}}}
  parse: {{type: EvaluateJsonPath, properties: {{attributes: {{n: $.n}}}}, drop: [success]}}
  {alert}
connections: [{{from: read, to: parse}}]"
        )
    };
    let alert = &format!("alert: {ALERT}");
    let scratch = Scratch::with_flow(&flow("", ""));
    scratch.write("in/0", "not JSON");
    let mut engine = scratch.start(&[]);
    engine.until(|| scratch.count("t/parse.failure") == 1);
    let edits = [
        ("on_failure: {to: alert, limit: 1, per: 1h}", alert.as_str(), 1),
        ("on_failure: {to: alert, limit: 2, per: 1h}", alert, 2),
        ("", "", 2),
        ("on_failure: alert", alert, 3),
    ];
    for ((on_failure, alert, told), number) in edits.into_iter().zip(1..) {
        scratch.flow(&flow(on_failure, alert));
        engine.until(|| scratch.read(".stderr").matches("reloaded t:").count() == number);
        let file = scratch.path().join(format!("in/{number}"));
        std::fs::rename(scratch.write("in/.new", "not JSON"), file).unwrap();
        engine.until(|| scratch.count("t/parse.failure") == number as u64 + 1);
        engine.until(|| notices(&scratch).len() == told);
    }
    let log = engine.stop().exits(0).stderr;
    assert_eq!(field(&scratch, "filename"), ["1", "2", "4"]);
    assert!(!log.contains("parse restarts"), "{log}");
}

#[test]
fn a_notice_is_in_the_lineage_of_its_dead_letter_and_a_purge_erases_both() {
    let scratch = Scratch::with_flow(&failing(12, "alert", ALERT));
    scratch.once().exits(3);
    let id = &notices(&scratch)[0]["id"].to_string();
    let lineage = || scratch.run(["lineage", id, "--json"]).exits(0).json()["flowfiles"].take();
    let family = lineage();
    assert_eq!(family[1]["attributes"]["notice.filename"], "f0", "{family:#}");
    let steps = family[1]["steps"].as_array().unwrap().iter().map(|step| step["by"].clone());
    assert_eq!(Vec::from_iter(steps), ["t/parse", "t/on_failure", "t/alert"]);
    scratch.run(["replay", "--verify"]).exits(0);

    scratch.run(["queue", "purge", "t/parse.failure", "--id", id, "--yes"]).exits(0);
    let family = lineage();
    assert!(family[1]["erased"] == true && !family.to_string().contains("\"f0\""), "{family:#}");
}
