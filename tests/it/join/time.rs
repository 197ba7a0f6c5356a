//! When records stop waiting, in an engine that keeps running.

use std::time::Duration;

use rustix::process::Signal;

use super::{JSON, flow, folder, output, pair, put};
use crate::support::Scratch;

const ONE: &str = r#"{"id":1}"#;
const TWO: &str = r#"{"id":2}"#;

const MORE: &str = "processors:
  hold: {type: Hold}
  c: {type: GetFile, properties: {directory: a, glob: none}}";

fn within(time: &str) -> String {
    flow(&JSON.replace("1h", time))
}

fn holds_a_record(scratch: &Scratch) -> bool {
    scratch.run(["state", "show", "t/match"]).stdout.contains("record/")
}

#[test]
fn a_record_leaves_when_its_time_is_up_and_is_then_no_partner() {
    for step in ["type: JoinRecord", "type: JoinRecord, schedule: {every: 300ms}"] {
        let scratch = folder(&within("200ms").replace("type: JoinRecord", step));
        put(&scratch, "a/1", ONE);
        let mut engine = scratch.start(&[]);
        engine.until(|| output(&scratch, "left") == [ONE]);
        put(&scratch, "b/1", ONE);
        engine.until(|| output(&scratch, "right") == [ONE]);
        assert_eq!(scratch.files("pairs").len(), 0);
    }
}

#[test]
fn a_record_that_had_a_partner_expires_without_being_unmatched() {
    let scratch = folder(&within("1s"));
    put(&scratch, "a/1", format!("{ONE}\n{TWO}"));
    put(&scratch, "b/1", ONE);
    let mut engine = scratch.start(&[]);
    engine.until(|| output(&scratch, "left") == [TWO] && !holds_a_record(&scratch));
    engine.stop().exits(0);
    assert_eq!(output(&scratch, "pairs"), [pair(ONE, ONE)]);
    assert_eq!(output(&scratch, "left"), [TWO]);
    assert_eq!(scratch.files("right").len(), 0);
}

#[test]
fn downtime_and_a_pause_do_not_count() {
    for is_killed in [true, false] {
        let scratch = folder(&within("3s"));
        put(&scratch, "a/1", ONE);
        let mut engine = scratch.start(&[]);
        engine.until(|| holds_a_record(&scratch));
        engine.signal(if is_killed { Signal::KILL } else { Signal::STOP });
        std::thread::sleep(Duration::from_millis(3500));
        if is_killed {
            engine = scratch.start(&[]);
        } else {
            engine.signal(Signal::CONT);
        }
        // The join gets to look at its clock before the partner comes.
        engine.until(|| holds_a_record(&scratch) || scratch.has("left"));
        put(&scratch, "b/1", ONE);
        engine.until(|| scratch.has("pairs") || scratch.has("left"));
        assert!(!scratch.has("left"));
        engine.until(|| output(&scratch, "pairs") == [pair(ONE, ONE)]);
    }
}

#[test]
fn a_backlog_further_upstream_does_not_count() {
    // With a small limit, most of the backlog stays outside the flow.
    for limit in ["", ", back_pressure: {count: 2}"] {
        let slow =
            "processors:\n  slow: {type: ControlRate, properties: {max_count: 1, period: 250ms}}";
        let body = within("500ms")
            .replace("processors:", slow)
            .replace("{from: b,", &format!("{{from: b, to: slow{limit}}}, {{from: slow,"));
        let scratch = folder(&body);
        let records = Vec::from_iter((0..10).map(|id| format!("{{\"id\":{id}}}")));
        put(&scratch, "a/all", records.join("\n") + "\n{\"id\":-1}");
        for (name, record) in records.iter().enumerate() {
            put(&scratch, &format!("b/{name}"), record);
        }
        let mut engine = scratch.start(&[]);
        engine.until(|| !output(&scratch, "left").is_empty());
        assert_eq!(output(&scratch, "left"), [r#"{"id":-1}"#]);
        engine.until(|| output(&scratch, "pairs").len() == 10);
    }
}

#[test]
fn the_time_in_which_a_source_fails_does_not_count() {
    let scratch = folder(&within("200ms"));
    std::fs::remove_dir(scratch.path().join("b")).unwrap();
    put(&scratch, "a/1", ONE);
    let mut engine = scratch.start(&[]);
    engine.until(|| holds_a_record(&scratch) || scratch.has("left"));
    std::thread::sleep(Duration::from_secs(1));
    scratch.write("new/1", ONE);
    std::fs::rename(scratch.path().join("new"), scratch.path().join("b")).unwrap();
    engine.until(|| scratch.has("pairs") || scratch.has("left"));
    assert!(!scratch.has("left"));
}

#[test]
fn an_edit_keeps_the_waiting_records_unless_it_changes_the_key() {
    let scratch = folder(&within("1h"));
    put(&scratch, "a/1", format!("{ONE}\n{TWO}"));
    let mut engine = scratch.start(&[]);
    engine.until(|| holds_a_record(&scratch));
    engine.stop().exits(0);

    put(&scratch, "b/1", ONE);
    scratch.flow(&within("1h").replace("key: [id]", "key: [other]"));
    let mut engine = scratch.start(&[]);
    engine
        .until_logged("the join holds 2 records by left.id = right.id, and the flow now joins by");
    engine.until(|| scratch.count("t/b.success:match.right") == 1);
    engine.stop();

    // With another name and other properties, it is another processor until `was` says otherwise.
    let renamed = |time| within(time).replace("match", "renamed").replace("unrenamed", "unmatch");
    scratch.flow(
        &renamed("2h")
            .replace(
                "{from: b, to: renamed.right}",
                "{from: b, to: hold}, {from: c, to: renamed.right}",
            )
            .replace("processors:", MORE),
    );
    let mut engine = scratch.start(&[]);
    engine.until_logged("t/match has left the flow, but its state still holds records");
    engine.stop().exits(0);
    assert_eq!(scratch.status()["waiting"][0]["processor"], "t/match");

    let renamed = |time| renamed(time).replace("type: JoinRecord", "type: JoinRecord, was: match");
    scratch.flow(&renamed("2h"));
    let mut engine = scratch.start(&[]);
    engine.until(|| output(&scratch, "pairs") == [pair(ONE, ONE)]);
    assert!(scratch.status()["waiting"][0].is_null());
    scratch.flow(&renamed("10ms"));
    engine.signal(Signal::HUP);
    engine.until(|| output(&scratch, "left") == [TWO]);
}

#[test]
fn the_inputs_cannot_be_swapped_while_records_wait() {
    let scratch = folder(&within("1h"));
    put(&scratch, "a/1", ONE);
    let mut engine = scratch.start(&[]);
    engine.until(|| holds_a_record(&scratch));
    let crossed = "{from: a, to: match.right}, {from: b, to: match.left}";
    let swapped = within("1h").replace(super::CONNECTIONS, crossed);
    scratch.flow(&swapped);
    engine.signal(Signal::HUP);
    engine.until_logged(
        "came from `a` to its input `left`, and that connection now leads to `right`",
    );
    engine.stop().exits(0);
    assert!(scratch.once().exits(1).stderr.contains("t/match cannot start"));

    scratch.flow(&within("1h"));
    scratch.once().exits(0);
    assert_eq!(output(&scratch, "left"), [ONE]);
    scratch.flow(&swapped);
    scratch.once().exits(0);
}

#[test]
fn a_flow_test_sees_a_given_flowfile_at_each_input_that_it_reaches() {
    let both = "{from: a, to: match.left}, {from: a, to: match.right}, {from: b, to: right}";
    let scratch = folder(&within("1h").replace(super::CONNECTIONS, both));
    let test = format!(
        "flow: flow.yaml\ntests:\n  - name: both\n    given: {{a: [{{content: '{ONE}'}}]}}\n    expect: {{match: [{{}}, {{}}]}}\n"
    );
    scratch.write("flow.test.yaml", test);
    scratch.run(["test", "flow.test.yaml"]).exits(0);
}
