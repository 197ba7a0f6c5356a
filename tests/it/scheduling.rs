//! Order, back pressure, loops, expiry and schedules.

use crate::running::{numbers, sorted_numbers};
use crate::support::Scratch;

fn appending(file: &str) -> String {
    format!(
        r#"{{type: PutFile, properties: {{directory: out, filename: {file}, if_exists: append, terminator: "\n"}}}}"#
    )
}

fn making(count: u32) -> String {
    format!(
        "{{type: GenerateFlowFile, properties: {{count: {count}, text: '${{generate.index}}', attributes: {{laps: 0}}}}}}"
    )
}

/// A loop that each FlowFile goes round `laps` times, with queues of two.
fn looping(count: u32, condition: &str) -> String {
    format!(
        "
processors:
  make: {}
  lap: {{type: UpdateAttribute, properties: {{set: {{laps: '${{laps:plus(1)}}'}}}}}}
  gate: {{type: RouteOnAttribute, properties: {{routes: {{again: '{condition}'}}}}}}
  save: {}
connections:
  - {{from: make, to: lap, back_pressure: {{count: 2}}}}
  - {{from: lap, to: gate, back_pressure: {{count: 2}}}}
  - {{from: gate.again, to: lap, back_pressure: {{count: 2}}}}
  - {{from: gate.unmatched, to: save, back_pressure: {{count: 2}}}}
",
        making(count),
        appending("all")
    )
}

#[test]
fn a_full_loop_waits_out_a_fault_and_drains() {
    let scratch = Scratch::with_flow(&looping(100, "${laps:lt(5)}"));
    let obstacle = scratch.write("out", "a file where the folder belongs");
    let mut engine = scratch.start(&[]);
    engine.until_logged("trying again");
    let status = scratch.status();
    let held: u64 =
        status["queues"].as_array().unwrap().iter().filter_map(|it| it["count"].as_u64()).sum();
    assert!(held <= 10, "the entrance was not slowed: {status}");
    std::fs::remove_file(obstacle).unwrap();
    engine.until(|| scratch.lines("out/all").len() == 100);
    assert_eq!(sorted_numbers(scratch.lines("out/all")), numbers(100));
}

#[test]
fn a_loop_that_never_lets_go_still_stops_on_a_signal() {
    let scratch = Scratch::with_flow(&looping(100, "${laps:gt(0)}"));
    let mut engine = scratch.start(&[]);
    engine.until(|| scratch.count("t/make.success:lap") == 2);
    assert!(engine.stop().exits(0).stdout.contains("t/make has more to do"));
}

#[test]
fn a_loop_that_multiplies_makes_dead_letters_past_its_hard_limit() {
    let scratch = Scratch::with_flow(
        "
processors:
  make: {type: GenerateFlowFile}
  twice: {type: RouteOnAttribute, properties: {match: all, routes: {a: true, b: true}}, drop: [unmatched]}
connections:
  - {from: make, to: twice}
  - {from: twice.a, to: twice}
  - {from: twice.b, to: twice}
",
    );
    let mut engine = scratch.start(&[]);
    engine.until_logged("grew past 100000 FlowFiles");
    assert!(engine.log().contains("warning"), "no warning of the loop: {}", engine.log());
}

#[test]
fn a_stopped_branch_blocks_or_overflows_as_its_connection_says() {
    for (setting, delivered) in [("back_pressure: {count: 10}", 10), ("back_pressure: none", 50)] {
        let scratch = Scratch::with_flow(&format!(
            "
processors: {{make: {}, save: {}, stopped: {{type: Hold}}}}
connections:
  - {{from: make, to: save}}
  - {{from: make, to: stopped, {setting}}}
",
            making(50),
            appending("all")
        ));
        let said = scratch.once().exits(0).stdout;
        assert_eq!(scratch.lines("out/all"), numbers(delivered));
        assert_eq!(scratch.count("t/make.success:stopped"), delivered as u64);
        assert_eq!(said.contains("t/make.success:stopped is full"), delivered < 50, "{said}");
    }
}

#[test]
fn a_swapped_backlog_stays_on_disk_while_its_chain_is_stopped_unless_that_would_show() {
    const PIECES: u64 = 12_000;
    let mark = "{type: UpdateAttribute, properties: {set: {seen: 'true'}}}";
    for (setting, read_on) in [
        ("back_pressure: {count: 5000}", 0..2_000),
        ("back_pressure: none", PIECES - 100..PIECES),
        ("back_pressure: {count: 5000}, order: newest", 5000..5001),
        ("back_pressure: {count: 5000}, expire_after: 1 h", 5000..5001),
    ] {
        let scratch = Scratch::with_flow(&format!(
            "
processors:
  read: {{type: GetFile, properties: {{directory: in}}}}
  split: {{type: SplitText}}
  first: {mark}
  second: {mark}
  third: {mark}
  save: {}
connections:
  - {{from: read, to: split}}
  - {{from: split, to: first}}
  - {{from: first, to: second, {setting}}}
  - {{from: second, to: third, back_pressure: {{count: 50}}}}
  - {{from: third, to: save, back_pressure: {{count: 50}}}}
",
            appending("all")
        ));
        // The sink cannot make its folder, so the chain stops.
        let obstacle = scratch.write("out", "");
        scratch.write("in/numbers", numbers(PIECES as usize).join("\n"));
        // Only the sink gives up. The run ends once the other steps have done all that they can.
        let once = ["run", "--once", "flow.yaml", "--threads", "1", "--give-up-after", "100ms"];
        let said = scratch.run(once).exits(1).stdout;
        let waiting = scratch.count("t/first.success:second");
        assert!(read_on.contains(&waiting), "{setting}: {waiting}\n{said}");
        assert_eq!(said.contains("t/first has more to do"), waiting < PIECES - 100, "{said}");

        std::fs::remove_file(obstacle).unwrap();
        scratch.once().exits(0);
        assert!(
            sorted_numbers(scratch.lines("out/all")) == sorted_numbers(numbers(PIECES as usize)),
            "{setting}"
        );
    }
}

#[test]
fn expiry_frees_a_full_branch_and_is_counted() {
    let scratch = Scratch::with_flow(&format!(
        "
processors: {{make: {}, save: {}, stopped: {{type: Hold}}}}
connections:
  - {{from: make, to: save}}
  - {{from: make, to: stopped, back_pressure: {{count: 10}}, swap_threshold: 4, expire_after: 50ms}}
",
        making(50),
        appending("all")
    ));
    let mut engine = scratch.start(&[]);
    engine.until(|| {
        scratch.lines("out/all") == numbers(50) && scratch.count("t/make.success:stopped") == 0
    });
    assert!(engine.stop().exits(0).stdout.contains("50 expired"));
}

#[test]
fn a_schedule_makes_one_each_tick_and_fires_once_under_once() {
    for schedule in ["{every: 30ms}", "{cron: '* * * * * *'}"] {
        let scratch = Scratch::with_flow(&format!(
            "
processors:
  make: {{type: GenerateFlowFile, schedule: {schedule}, properties: {{text: '${{generate.index}}'}}}}
  save: {}
connections: [{{from: make, to: save}}]
",
            appending("all")
        ));
        scratch.once().exits(0);
        assert_eq!(scratch.lines("out/all"), ["0"]);
        let mut engine = scratch.start(&[]);
        engine.until(|| scratch.lines("out/all").len() >= 3);
        engine.stop().exits(0);
        let lines = scratch.lines("out/all");
        assert_eq!(lines, numbers(lines.len()));
    }
}

#[test]
fn a_chain_keeps_its_order_on_many_threads_and_concurrency_loses_nothing() {
    for concurrency in [1, 4] {
        let scratch = Scratch::with_flow(&format!(
            "
processors:
  make: {}
  mark: {{type: UpdateAttribute, concurrency: {concurrency}, properties: {{set: {{laps: 1}}}}}}
  save: {}
connections: [{{from: make, to: mark}}, {{from: mark, to: save}}]
",
            making(20_000),
            appending("all")
        ));
        scratch.run(["run", "--once", "flow.yaml", "--threads", "8"]).exits(0);
        let lines = scratch.lines("out/all");
        assert!(numbers(20_000) == if concurrency == 1 { lines } else { sorted_numbers(lines) });
    }
}

#[test]
fn a_split_that_is_staged_keeps_its_order_in_each_queue_on_any_number_of_threads() {
    for threads in ["1", "4"] {
        let scratch = Scratch::with_flow(&format!(
            "
processors:
  read: {{type: GetFile, properties: {{directory: in}}}}
  split: {{type: SplitText}}
  one: {}
  two: {}
connections: [{{from: read, to: split}}, {{from: split, to: one}}, {{from: split, to: two}}]
",
            appending("one"),
            appending("two")
        ));
        scratch.write("in/numbers", numbers(23_456).join("\n"));
        scratch.run(["run", "--once", "flow.yaml", "--threads", threads]).exits(0);
        assert!(scratch.lines("out/one") == numbers(23_456));
        assert!(scratch.lines("out/two") == numbers(23_456));
    }
}

#[test]
fn generated_content_differs_and_has_its_size() {
    let scratch = Scratch::with_flow(
        "
processors:
  make: {type: GenerateFlowFile, properties: {count: 2, size: 70001 B}}
  save: {type: PutFile, properties: {directory: out, filename: '${generate.index}'}}
  log: {type: LogAttribute}
connections: [{from: make, to: save}, {from: save, to: log}]
",
    );
    assert!(scratch.once().exits(0).stderr.contains("generate.index=\"1\""));
    let [first, second] =
        ["0", "1"].map(|name| std::fs::read(scratch.path().join("out").join(name)).unwrap());
    assert!(first.len() == 70_001 && second.len() == 70_001 && first != second);
}

#[test]
fn diff_shows_a_change_to_the_settings_of_a_connection_and_a_reload_applies_it() {
    let flow = |to: &str, settings: &str| {
        format!(
            "processors: {{make: {}, {to}: {{type: Hold}}}}
connections: [{{from: make, to: {to}, {settings}}}]",
            making(30)
        )
    };
    let scratch = Scratch::with_flow(&flow("end", "back_pressure: {count: 5}, expire_after: 1h"));
    let diff = |new: &str| {
        scratch.write("new.yaml", format!("version: 1\nname: t\n{new}"));
        scratch.run(["diff", "flow.yaml", "new.yaml"]).exits(0).stdout
    };
    let queue = "t/make.success:end";
    let mut engine = scratch.start(&[]);
    engine.until(|| scratch.count(queue) == 5);
    for (settings, effect, count) in [
        ("back_pressure: {count: 9}, expire_after: 1h", "is full at 9 FlowFiles or 1 GiB", 9),
        (
            "back_pressure: {count: 12, size: 1 MiB}, expire_after: 2h",
            "drops FlowFiles older than 2h instead of 1h; is full at 12 FlowFiles or 1 MiB",
            12,
        ),
        ("back_pressure: none", "no longer drops old FlowFiles; has no back pressure", 30),
        (
            "back_pressure: none, expire_after: 1ms",
            "drops FlowFiles older than 1ms, also those queued now",
            0,
        ),
    ] {
        let said = diff(&flow("end", settings));
        assert_eq!(said, format!("QUEUE\n{queue}  {effect}\n\n2 processors would not stop.\n"));
        scratch.flow(&flow("end", settings));
        engine.until(|| scratch.count(queue) == count);
    }
    assert!(engine.stop().exits(0).stdout.contains("30 expired"));

    let moved = flow("other", "back_pressure: none, expire_after: 1s, swap_threshold: 4");
    let said = diff(&moved.replace("type: Hold", "type: Discard"));
    let effects = "moves to t/make.success:other; drops FlowFiles older than 1s instead of 1ms; \
                   swaps to disk past 4 FlowFiles";
    assert!(said.contains(effects), "{said}");
}
