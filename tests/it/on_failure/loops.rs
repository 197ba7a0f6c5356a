//! Trouble with a notice gives no further notice.

use super::{ALERT, failing, field, notices};
use crate::support::{Scratch, sorted};

/// `handler` gets data from `make` as well as notices, and `alert` sees all that it is given.
fn shared(on_failure: &str, handler: &str) -> Scratch {
    Scratch::with_flow(&format!(
        "
on_failure: {on_failure}
processors:
  make: {{type: GenerateFlowFile, properties: {{text: data}}}}
  copy: {{type: UpdateAttribute, properties: {{delete: [notice.flow, notice.kind, notice.step]}}}}
  handler: {handler}
  alert: {ALERT}
connections: [{{from: make, to: handler}}, {{from: copy, to: handler}}, {{from: copy, to: alert}}]"
    ))
}

#[test]
fn a_notice_that_fails_is_a_dead_letter_with_no_notice() {
    let refuses = "{type: ExecuteCommand, properties: {command: ['false']}, drop: [success]}";
    let scratch = Scratch::with_flow(&failing(2, "alert", refuses));
    scratch.once().exits(3);
    assert_eq!([scratch.count("t/parse.failure"), scratch.count("t/alert.failure")], [2, 2]);

    let scratch = shared("copy", refuses);
    scratch.once().exits(3);
    assert_eq!(field(&scratch, "step"), ["handler"]);
    assert_eq!(scratch.count("t/handler.failure"), 2);
}

#[test]
fn once_ends_even_if_a_step_removes_the_mark_of_a_notice() {
    let refuses = "{type: PutFile, properties: {directory: ., filename: flow.yaml}}";
    let scratch = shared("copy", refuses);
    scratch.write("flow.yaml", scratch.read("flow.yaml").replace("notice.flow", "notice.origin"));
    let log = scratch.once().exits(1).stderr;
    assert!(log.contains("notices keep causing dead letters"), "{log}");
}

#[test]
fn a_handler_that_is_slow_on_every_notice_comes_to_rest() {
    let slow = "{type: ExecuteCommand, properties: {command: [sleep, '0.4']}, drop: [success]}";
    let scratch = Scratch::with_flow(&failing(1, "{to: alert, stuck_after: 100ms}", slow));
    let summary = scratch.once().exits(3).stdout;
    assert!(summary.contains("1 success (dropped)"), "{summary}");

    let scratch = shared("{to: copy, stuck_after: 100ms}", slow);
    scratch.once().exits(0);
    assert_eq!(field(&scratch, "step").iter().filter(|step| *step == "handler").count(), 1);
}

#[test]
fn notices_that_pass_a_step_do_not_end_its_outage() {
    let script = "[ \"$(cat)\" != data ] || { echo >> tries; exit 75; }";
    let scratch = shared(
        "{to: copy, stuck_after: 1s}",
        &format!(
            "{{type: ExecuteCommand, retry: {{backoff: 50ms, max_backoff: 50ms}}, drop: [success], \
             properties: {{command: [sh, -c, '{script}'], retry_statuses: [75]}}}}"
        ),
    );
    let mut engine = scratch.start(&[]);
    engine.until(|| !notices(&scratch).is_empty());
    let tries = scratch.lines("tries").len();
    engine.until(|| scratch.lines("tries").len() > tries + 50);
    engine.stop().exits(0);
    assert_eq!(sorted(field(&scratch, "kind")), ["stuck"]);
}
