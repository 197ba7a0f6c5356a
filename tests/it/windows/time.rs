//! When windows close, and which records are late.

use std::time::Duration;

use serde_json::{Value, json};

use super::{add, at, flow, records, run};
use crate::support::Scratch;

const YEAR: i64 = 365 * 86_400;

fn counting(window: &str) -> String {
    format!("reader: {{format: jsonl}}, window: {{time: t, {window}}}, values: {{n: count}}")
}

fn events(seconds: impl IntoIterator<Item = i64>) -> Vec<Value> {
    seconds.into_iter().map(|second| json!({"t": at(second)})).collect()
}

fn counts(scratch: &Scratch) -> Vec<u64> {
    records(scratch, "success").iter().map(|row| row["n"].as_u64().unwrap()).collect()
}

#[test]
fn a_record_is_late_once_time_is_past_its_window_by_the_lateness() {
    let scratch = run(&counting("size: 1m, lateness: 30s"), events([10, 89, 59, 90, 58, 60]));
    assert_eq!(counts(&scratch), [2, 3]);
    assert_eq!(records(&scratch, "late"), events([58]));
}

#[test]
fn a_few_wrong_times_make_no_other_record_late_wherever_they_stand() {
    // Ahead of the others, in the future of the engine's clock, and in 1970.
    for wrong in [YEAR, 900 * YEAR, -super::START] {
        for (place, count) in [(0, 1), (0, 5), (1, 1), (150, 5)] {
            let mut seconds = Vec::from_iter(0..300);
            seconds.splice(place..place, wrong..wrong + count);
            // This one shows that time has still moved on.
            seconds.push(0);
            let scratch = run(&counting("size: 1m"), events(seconds));
            let late = records(&scratch, "late");
            let mut expected = events((wrong..wrong + count).filter(|_| wrong < 0 && place > 60));
            expected.extend(events([0]));
            assert_eq!(late, expected, "{wrong} at {place}");
            let counted: u64 = counts(&scratch).iter().sum();
            assert_eq!(counted + late.len() as u64, 301 + count as u64, "{wrong} at {place}");
        }
    }
}

#[test]
fn no_number_of_records_from_the_future_makes_the_present_late() {
    let seconds = [0].into_iter().chain(900 * YEAR..900 * YEAR + 600).chain([1]);
    assert_eq!(records(&run(&counting("size: 1m"), events(seconds)), "late"), events([]));
}

#[test]
fn a_true_jump_and_a_sparse_stream_close_windows() {
    let scratch = Scratch::with_flow(&flow(&counting("size: 1m, idle: 1d"), 1));
    let mut engine = scratch.start(&[]);
    add(&scratch, events((0..5).chain(40_000..40_010)));
    engine.until(|| counts(&scratch) == [5]);
    add(&scratch, events((20..32).map(|hour| hour * 3600)));
    engine.until(|| counts(&scratch) == [5, 10, 1, 1]);
}

#[test]
fn thirty_errors_in_two_bursts_are_seen_when_the_input_goes_quiet() {
    let scratch = Scratch::with_flow(&flow(&counting("size: 1m, slide: 10s, idle: 500ms"), 15));
    add(&scratch, events([50; 15].into_iter().chain([70; 15])));
    let mut engine = scratch.start(&[]);
    engine.until(|| counts(&scratch) == [15, 15, 30, 30, 30, 30, 15, 15]);
    add(&scratch, events([71, 200]));
    engine.until(|| counts(&scratch).len() == 14);
    assert_eq!(records(&scratch, "late"), events([71]));
}

#[test]
fn neither_downtime_nor_a_backlog_upstream_is_quiet() {
    let open = flow(&counting("size: 1m, idle: 1s"), 1000);
    // The step `held` runs once a year.
    let held = open.replace(
        "connections:\n",
        "  held: {type: UpdateAttribute, schedule: {cron: '0 0 29 2 *'}, properties: {set: {a: b}}}
connections:\n  - {from: cut, to: held}\n  - {from: held, to: sum}\n",
    );
    let scratch = Scratch::with_flow(&held);
    add(&scratch, events([1, 2]));
    let mut engine = scratch.start(&[]);
    engine.until(|| scratch.run(["state", "show", "t/sum"]).stdout.contains("progress"));
    std::thread::sleep(Duration::from_secs(2));
    engine.stop().exits(0);
    scratch.flow(&held.replace("schedule: {cron: '0 0 29 2 *'}, ", ""));
    let mut engine = scratch.start(&[]);
    engine.until(|| !counts(&scratch).is_empty());
    assert_eq!(counts(&scratch), [4]);
}

#[test]
fn a_second_run_writes_no_window_again() {
    let properties = counting("size: 1m, lateness: 1m") + ", by: [g]";
    let event = |second, group| json!({"t": at(second), "g": group});
    let scratch = run(&properties, [event(10, "a"), event(900 * YEAR, "a")]);
    add(&scratch, [event(20, "a"), event(20, "b"), event(70, "a"), event(900 * YEAR, "a")]);
    scratch.once().exits(0);
    assert_eq!(counts(&scratch), [1, 1, 1, 1]);
    assert_eq!(records(&scratch, "late"), [event(20, "a"), event(900 * YEAR, "a")]);
}

#[test]
fn closed_windows_leave_nothing_in_the_state() {
    for window in ["size: 10s", "size: 10s, slide: 3s", "gap: 2s"] {
        let properties = counting(window).replace("count", "{distinct: t}") + ", by: [g]";
        let of = |group: &'static str| move |n: i64| json!({"t": at(n * n % 5 + n), "g": group});
        let scratch = run(&properties, (0..50).map(of("earlier")));
        add(&scratch, (70..120).map(of("later")));
        scratch.once().exits(0);
        let state = scratch.run(["state", "show", "t/sum"]).exits(0).stdout;
        assert!(state.contains("later") && !state.contains("earlier"), "{window}: {state}");
    }
}

#[test]
fn once_closes_a_chain_and_a_diamond_of_steps_from_the_top() {
    let step = |time: &str, size: &str, value: &str| {
        format!(
            "{{type: AggregateRecord, properties: {{reader: {{format: jsonl}}, writer: {{format: jsonl}},
              window: {{time: {time}, size: {size}, lateness: 1h}}, values: {{n: {value}}}}}}}"
        )
    };
    let scratch = Scratch::with_flow(&format!(
        "processors:
  total: {}
  minutes: {}
  tens: {}
  direct: {}
  read: {{type: GetFile, properties: {{directory: in}}}}
  save: {{type: PutFile, properties: {{directory: out, filename: success, if_exists: append}}}}
connections:
  - {{from: read, to: tens}}
  - {{from: read, to: direct}}
  - {{from: tens, to: minutes}}
  - {{from: minutes, to: total}}
  - {{from: direct, to: total}}
  - {{from: total, to: save, back_pressure: {{count: 1}}}}
",
        step("window_start", "1h", "{sum: n}"),
        step("window_start", "1m", "{sum: n}"),
        step("t", "10s", "count"),
        step("t", "1m", "count"),
    ));
    add(&scratch, events(0..500));
    scratch.once().exits(0);
    assert_eq!(counts(&scratch), [1000]);
}

#[test]
fn more_groups_than_memory_holds_drain_under_back_pressure() {
    let properties = counting("size: 1m") + ", by: [g]";
    let narrow = flow(&properties, 1_000_000)
        .replace("to: success}", "to: success, back_pressure: {count: 1}}");
    let scratch = Scratch::with_flow(&narrow);
    add(&scratch, (0..80_000).map(|n| json!({"t": at(0), "g": n % 40_000})));
    scratch.once().exits(0);
    assert_eq!(counts(&scratch), [2; 40_000]);
}

#[test]
fn other_properties_are_refused_while_windows_are_open() {
    let minutes = flow(&counting("size: 1m"), 1000);
    let hours = flow(&counting("size: 1h"), 1000);
    let scratch = Scratch::with_flow(&minutes);
    add(&scratch, events([0, 60]));
    let mut engine = scratch.start(&[]);
    engine.until(|| counts(&scratch) == [1]);
    scratch.flow(&hours);
    engine
        .until_logged("windows are open that were made with `by: [], window: {time: t, size: 1m}");
    engine.stop();
    scratch.flow(&minutes);
    scratch.once().exits(0);
    scratch.flow(&hours);
    add(&scratch, events([3600, 7000]));
    scratch.once().exits(0);
    assert_eq!(counts(&scratch), [1, 1, 2]);
}

#[test]
fn a_record_that_overtakes_the_engines_clock_makes_no_other_late() {
    let now = jiff::Timestamp::now().as_second() - super::START;
    // Each is ahead by less than `max_jump`.
    for (size, ahead) in [("1m", 400), ("1h", 9 * 3600), ("1d", 7 * 86_400)] {
        for place in [0, 50] {
            let mut seconds = Vec::from_iter(now - 100..now);
            seconds.insert(place, now + ahead);
            let scratch = run(&counting(&format!("size: {size}")), events(seconds));
            assert_eq!(counts(&scratch).iter().sum::<u64>(), 101, "{size} at {place}");
        }
    }
}

#[test]
fn windows_close_at_once_after_a_first_record_that_was_far_ahead() {
    let scratch = Scratch::with_flow(&flow(&counting("size: 1m, idle: 1d"), 1000));
    add(&scratch, events([YEAR]));
    let mut engine = scratch.start(&[]);
    engine.until(|| scratch.run(["state", "show", "t/sum"]).stdout.contains("progress"));
    add(&scratch, events([0, 1, 60]));
    engine.until(|| counts(&scratch) == [2]);
}

#[test]
fn the_reason_for_a_late_record_says_what_closed_its_window() {
    for window in ["size: 1m", "gap: 1m"] {
        let unconnected = flow(&counting(window), 1000)
            .replace("  - {from: sum.late, to: late}", "  - {from: sum, to: late}");
        let scratch = Scratch::with_flow(&unconnected);
        add(&scratch, events([0, 200, 1]));
        let said = scratch.once().stderr;
        assert!(said.contains(&format!("a record before it had {}", at(200))), "{said}");
        add(&scratch, events([201]));
        let said = scratch.once().stderr;
        assert!(said.contains("closed when the input went quiet or `run --once` ended"), "{said}");
    }
}

#[test]
fn removing_the_step_warns_only_while_windows_are_open() {
    const WARNING: &str = "t/sum has left the flow, but its state still holds records";
    let with = flow(&counting("size: 1m, idle: 1d"), 1000);
    let without = "processors:
  read: {type: GetFile, properties: {directory: in}, drop: [success]}
";
    let scratch = Scratch::with_flow(&with);
    add(&scratch, events([0, 60]));
    let mut engine = scratch.start(&[]);
    engine.until(|| counts(&scratch) == [1]);
    scratch.flow(without);
    engine.until_logged(WARNING);
    engine.stop();
    scratch.flow(&with);
    scratch.once().exits(0);
    assert_eq!(counts(&scratch), [1, 1]);
    scratch.flow(without);
    assert!(!scratch.once().stderr.contains(WARNING));
}
