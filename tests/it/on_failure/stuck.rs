//! A step that is stuck gets one notice for each outage, and a step that waits gets none.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{ALERT, field, notices};
use crate::servers::free_port;
use crate::support::Scratch;
use crate::web::mock::{Mock, hang, reply};

const QUICK_RETRY: &str = "retry: {backoff: 20ms, max_backoff: 20ms}";

/// The flow in which `make` feeds `call`, which posts to `url`.
fn calling(count: u32, url: &str, on_failure: &str) -> String {
    format!(
        "
on_failure: {on_failure}
processors:
  make: {{type: GenerateFlowFile, properties: {{count: {count}}}}}
  call: {{type: InvokeHTTP, {QUICK_RETRY}, properties: {{method: POST, url: '{url}'}}}}
  alert: {ALERT}
connections: [{{from: make, to: call, back_pressure: {{count: 1}}}}]"
    )
}

#[test]
fn a_step_that_keeps_retrying_gets_one_notice_for_each_outage() {
    let is_up = Arc::new(AtomicBool::new(false));
    let seen_by_server = is_up.clone();
    // It lets one request through each time that it is switched on.
    let status = move || if seen_by_server.swap(false, Relaxed) { 200 } else { 503 };
    let mock = Mock::new(move |_, _| reply(status(), &[], ""));
    let scratch = Scratch::with_flow(&calling(5, &mock.url(), "{to: alert, stuck_after: 500ms}"));
    let mut engine = scratch.start(&[]);
    for outages in [1, 2] {
        engine.until(|| notices(&scratch).len() >= outages);
        let tries = mock.seen().len();
        engine.until(|| mock.seen().len() > tries + 60);
        // `make` has only waited for room.
        assert_eq!(field(&scratch, "step"), vec!["call"; outages]);
        is_up.store(true, Relaxed);
    }
    let notice = notices(&scratch).remove(0);
    assert!(notice["kind"] == "stuck" && notice.get("id").is_none(), "{notice}");
    assert!(notice["reason"].as_str().unwrap().contains("503"), "{notice}");
    assert_eq!(scratch.status()["dead_letters"], 0);
}

#[test]
fn the_notice_does_not_wait_for_the_next_retry_or_for_the_pause_that_a_server_asks_for() {
    let mock = Mock::new(|_, _| reply(429, &["Retry-After: 250"], ""));
    let flow = calling(1, &mock.url(), "{to: alert, stuck_after: 500ms}");
    for retry in [QUICK_RETRY, "retry: {backoff: 1h}"] {
        let scratch = Scratch::with_flow(&flow.replace(QUICK_RETRY, retry));
        scratch.start(&[]).until(|| notices(&scratch).len() == 1);
        assert_eq!(field(&scratch, "step"), ["call"]);
    }
}

#[test]
fn a_call_that_hangs_gets_a_notice_also_if_on_failure_is_added_meanwhile() {
    let mock = Mock::new(|_, _| hang());
    let flow = calling(1, &mock.url(), "{to: alert, stuck_after: 500ms}")
        .replace("method: POST", "method: POST, timeout: 1h");
    let lines = flow.lines().filter(|line| !line.contains("alert"));
    let scratch = Scratch::with_flow(&Vec::from_iter(lines).join("\n"));
    let mut engine = scratch.start(&[]);
    engine.until(|| mock.seen().len() == 1);
    scratch.flow(&flow);
    engine.until(|| notices(&scratch).len() == 1);
    drop(engine);
    scratch.start(&[]).until(|| notices(&scratch).len() == 2);
    assert_eq!(field(&scratch, "reason"), ["one call has not returned within 500ms"; 2]);
}

#[test]
fn a_source_that_keeps_failing_gets_a_notice() {
    let closed = format!("http://127.0.0.1:{}", free_port());
    let scratch = Scratch::with_flow(&format!(
        "
on_failure: {{to: alert, stuck_after: 500ms}}
processors:
  poll: {{type: PollHTTP, {QUICK_RETRY}, properties: {{url: '{closed}'}}, drop: [success]}}
  read: {{type: GetFile, {QUICK_RETRY}, properties: {{directory: flow.yaml/in}}, drop: [success]}}
  alert: {ALERT}"
    ));
    scratch.start(&[]).until(|| notices(&scratch).len() >= 2);
    assert_eq!(crate::support::sorted(field(&scratch, "step")), ["poll", "read"]);
}

#[test]
fn a_source_that_logs_the_same_problem_in_each_poll_gets_a_notice() {
    let mock = Mock::new(|request, _| match request.target() {
        "/" => reply(200, &["Link: </2>; rel=\"next\""], "[1]"),
        _ => reply(404, &[], ""),
    });
    let scratch = Scratch::with_flow(&format!(
        "
on_failure: {{to: alert, stuck_after: 1s}}
processors:
  poll: {{type: PollHTTP, schedule: {{every: 50ms}}, properties: {{url: '{}', pages: link}}, drop: [success]}}
  alert: {ALERT}",
        mock.url()
    ));
    scratch.start(&[]).until(|| !notices(&scratch).is_empty());
    let [reason] = &field(&scratch, "reason")[..] else { panic!() };
    assert!(reason.contains("404"), "{reason}");
}

#[test]
fn a_step_that_waits_or_soon_recovers_is_not_stuck() {
    let mock = Mock::new(|_, before| reply(if before == 0 { 503 } else { 200 }, &[], ""));
    let scratch = Scratch::with_flow(&format!(
        r#"
on_failure: {{to: alert, stuck_after: 3s}}
processors:
  make: {{type: GenerateFlowFile, properties: {{count: 3}}}}
  blocked: {{type: GenerateFlowFile, properties: {{count: 3}}}}
  hold: {{type: Hold}}
  later: {{type: Discard, schedule: {{cron: '0 0 29 2 *'}}}}
  bin: {{type: MergeContent, properties: {{max_count: 100, max_age: 1h}}, drop: [success]}}
  rate: {{type: ControlRate, properties: {{max_count: 1, period: 1h}}, drop: [success]}}
  call: {{type: InvokeHTTP, {QUICK_RETRY}, properties: {{method: POST, url: '{}'}}}}
  clock: {{type: GenerateFlowFile, schedule: {{every: 100ms}}}}
  ticks: {{type: PutFile, properties: {{directory: ., filename: ticks, if_exists: append, terminator: "\n"}}}}
  alert: {ALERT}
connections:
  - {{from: blocked, to: hold, back_pressure: {{count: 1}}}}
  - {{from: make, to: later}}
  - {{from: make, to: bin}}
  - {{from: make, to: rate}}
  - {{from: make, to: call}}
  - {{from: clock, to: ticks}}"#,
        mock.url()
    ));
    let mut engine = scratch.start(&[]);
    engine.until(|| scratch.lines("ticks").len() > 45);
    engine.stop().exits(0);
    assert_eq!((mock.seen().len(), notices(&scratch)), (4, vec![]));
}

#[test]
fn once_tells_of_a_step_that_gives_up() {
    let closed = format!("http://127.0.0.1:{}", free_port());
    let scratch = Scratch::with_flow(&calling(1, &closed, "alert"));
    scratch.run(["run", "--once", "flow.yaml", "--give-up-after", "100ms"]).exits(1);
    let [text] = &field(&scratch, "text")[..] else { panic!() };
    assert!(text.starts_with("t/call has been stuck since "), "{text}");
}
