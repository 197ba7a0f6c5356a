//! The limit on the rate, and handlers that do not keep up.

use super::{ALERT, counts, failing, field, notices};
use crate::store::purge::assert_gone;
use crate::support::Scratch;

const HELD: &str = "t/on_failure[held]";

#[test]
fn a_flood_gives_a_few_notices_that_count_it_all() {
    let scratch = Scratch::with_flow(&failing(100_000, "{to: alert, per: 1h}", ALERT));
    scratch.once().exits(3);
    assert_eq!(counts(&scratch), [vec![1; 10], vec![99_990]].concat());
    let last = notices(&scratch).remove(10);
    assert_eq!(last["filename"], "f10");
    assert!(last["text"].as_str().unwrap().starts_with("t/parse made 99990 dead letters since "));
}

#[test]
fn dead_letters_that_one_input_makes_by_the_thousand_are_all_counted() {
    let scratch = Scratch::with_flow(&format!(
        "
on_failure: {{to: alert, limit: 2, per: 1h}}
processors:
  read: {{type: GetFile, properties: {{directory: in, min_age: 0s}}}}
  split: {{type: SplitText}}
  parse: {{type: EvaluateJsonPath, batch: 25000, concurrency: 2, properties: {{attributes: {{n: $.n}}}}, drop: [success]}}
  alert: {ALERT}
connections: [{{from: read, to: split}}, {{from: split, to: parse}}]"
    ));
    scratch.write("in/lines", "x\n{\"n\": 1}\n".repeat(25_000));
    scratch.once().exits(3);
    assert_eq!(counts(&scratch), [1, 1, 24_998]);
}

#[test]
fn the_count_is_sent_when_the_period_ends_though_nothing_else_fails() {
    let scratch = Scratch::with_flow(&failing(50, "{to: alert, limit: 2, per: 300ms}", ALERT));
    let mut engine = scratch.start(&[]);
    engine.until(|| counts(&scratch).iter().sum::<u64>() == 50);
    engine.stop().exits(0);
    assert_eq!(counts(&scratch), [1, 1, 48]);
}

#[test]
fn a_noisy_step_hides_no_other_and_a_restart_resets_no_limit() {
    let noisy = |count| failing(count, "{to: alert, limit: 1, per: 1h}", ALERT);
    let scratch = Scratch::with_flow(&noisy(500));
    let mut engine = scratch.start(&[]);
    engine.until(|| scratch.count("t/parse.failure") == 500 && notices(&scratch).len() == 1);
    engine.stop().exits(0);

    let other = "processors:\n  other: {type: GenerateFlowFile, drop: [success], \
                 properties: {text: '${generate.index:divide(0)}'}}";
    scratch.flow(&noisy(600).replace("processors:", other));
    let mut engine = scratch.start(&[]);
    engine.until(|| scratch.count("t/parse.failure") == 600 && notices(&scratch).len() >= 2);
    engine.stop().exits(0);
    assert_eq!(field(&scratch, "step"), ["parse", "other"]);
    scratch.once().exits(0);
    assert_eq!(counts(&scratch), [1, 1, 599]);
}

#[test]
fn a_handler_that_takes_nothing_blocks_nothing_and_its_backlog_is_bounded() {
    let unlimited = "{to: alert, limit: 10000, per: 1ms}";
    let scratch = Scratch::with_flow(&failing(15_000, unlimited, "{type: Hold}"));
    scratch.once().exits(3);
    assert_eq!(scratch.count("t/parse.failure"), 15_000);
    assert_eq!(scratch.count("t/on_failure.success:alert"), 10_000);
    assert_eq!(scratch.count("t/on_failure[pending]"), 0);

    scratch.flow(&failing(15_000, unlimited, ALERT));
    scratch.once().exits(0);
    assert_eq!(counts(&scratch), [vec![1; 10_000], vec![5000]].concat());
}

#[test]
fn once_tells_of_a_bin_that_fails_at_the_end_and_flushes_a_bin_of_notices() {
    let scratch = Scratch::with_flow(&format!(
        r#"
on_failure: {{to: gather, limit: 1, per: 1h}}
processors:
  make: {{type: GenerateFlowFile, properties: {{count: 3, text: x}}}}
  bin: {{type: MergeContent, properties: {{max_count: 2, max_age: 1h}}}}
  parse: {{type: EvaluateJsonPath, properties: {{attributes: {{n: $.n}}}}, drop: [success]}}
  gather: {{type: MergeContent, properties: {{separator: "\n", max_count: 100, max_age: 1h}}}}
  alert: {ALERT}
connections: [{{from: make, to: bin}}, {{from: bin, to: parse}}, {{from: gather, to: alert}}]"#
    ));
    let summary = scratch.once().exits(3).stdout;
    assert_eq!(counts(&scratch), [1, 1]);
    assert!(summary.contains(" 1 done"), "the notices did not share a bin: {summary}");
}

/// A store in which 5 dead letters have had one notice, and the other 4 wait as a count.
fn with_a_count() -> Scratch {
    let flow = failing(5, "{to: alert, limit: 1, per: 1h}", ALERT);
    let scratch = Scratch::with_flow(&flow.replace("'f$", "'secret-$"));
    let mut engine = scratch.start(&[]);
    engine.until(|| scratch.count(HELD) == 1 && notices(&scratch).len() == 1);
    engine.stop().exits(0);
    scratch
}

#[test]
fn a_purge_erases_what_a_count_says_of_its_first_dead_letter() {
    for is_sent in [true, false] {
        let scratch = with_a_count();
        if is_sent {
            scratch.once().exits(0);
            assert_eq!(field(&scratch, "filename"), ["secret-0", "secret-1"]);
        } else {
            scratch.run(["queue", "purge", HELD, "--yes"]).exits(0);
        }
        scratch.run(["replay", "--verify"]).exits(0);
        scratch.run(["queue", "purge", "t/parse.failure", "--yes"]).exits(0);
        assert_gone(&scratch, "secret-1");
        scratch.run(["store", "check"]).exits(0);

        // No later notice inherits the count.
        scratch.flow(&failing(6, "{to: alert, limit: 1, per: 1h}", ALERT));
        scratch.once().exits(3);
        assert_eq!(counts(&scratch), if is_sent { vec![1, 4, 1] } else { vec![1, 1] });
    }
}

#[test]
fn a_count_is_parked_while_the_flow_has_no_on_failure() {
    let scratch = with_a_count();
    let with = scratch.read("flow.yaml");
    let without = Vec::from_iter(with.lines().filter(|line| !line.contains("alert")));
    scratch.write("flow.yaml", without.join("\n"));
    let log = scratch.once().exits(0).stderr;
    assert!(log.contains(&format!("the queue {HELD} is parked")), "{log}");
    scratch.write("flow.yaml", with);
    scratch.once().exits(0);
    assert_eq!((counts(&scratch), scratch.count(HELD)), (vec![1, 4], 0));
}

#[test]
fn the_wait_for_the_limit_does_not_count_towards_the_age_of_a_notice() {
    let scratch = with_a_count();
    let held_until = jiff::Timestamp::now().as_millisecond();
    let dating = "{type: PutFile, properties: {directory: out, filename: '${entryDate}'}}";
    scratch.flow(&failing(5, "{to: alert, limit: 1, per: 1h}", dating));
    scratch.once().exits(0);
    let [entry_date] = &scratch.files("out")[..] else { panic!() };
    assert!(entry_date.parse::<i64>().unwrap() >= held_until);
}
