//! Why bins close, and very many bins at once.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::http::{listen, run};
use crate::support::{Scratch, sorted};

/// A flow that merges lines of the form `KEY:TEXT` by their keys. Each result is a line of `merged`,
/// with its reason first.
fn merging(properties: &str) -> String {
    format!(
        r#"
processors:
  read: {{type: GetFile, properties: {{directory: in, min_age: 0s}}}}
  split: {{type: SplitText}}
  name: {{type: ExtractText, properties: {{pattern: '^(?P<key>\w+):(?P<text>\w*)'}}, drop: [unmatched]}}
  merge: {{type: MergeContent, properties: {{separator: ',', {properties}}}}}
  why: {{type: ReplaceText, properties: {{prepend: '${{merge.reason}} '}}}}
  save: {{type: PutFile, properties: {{directory: ., filename: merged, if_exists: append, terminator: "\n"}}}}
connections:
  - {{from: read, to: split}}
  - {{from: split, to: name}}
  - {{from: name, to: merge}}
  - {{from: merge, to: why}}
  - {{from: why, to: save}}
"#
    )
}

fn feed(scratch: &Scratch, name: &str, lines: impl IntoIterator<Item = String>) {
    let text: String = lines.into_iter().map(|line| line + "\n").collect();
    std::fs::create_dir_all(scratch.path().join("in")).unwrap();
    std::fs::rename(scratch.write(".new", text), scratch.path().join("in").join(name)).unwrap();
}

/// One line with `text` for each of the first `count` keys.
fn each_key(count: usize, text: &str) -> impl DoubleEndedIterator<Item = String> {
    (0..count).map(move |key| format!("{key}:{text}"))
}

fn pairs(count: usize) -> Vec<String> {
    sorted((0..count).map(|key| format!("max_count {key}:order,{key}:paid")).collect())
}

/// A running engine's store with `count` open bins, of one order each. The engine is then killed.
fn with_open_bins(count: usize, properties: &str) -> Scratch {
    let scratch = Scratch::with_flow(&merging(properties));
    feed(&scratch, "orders", each_key(count, "order"));
    scratch.start(&[]).until(|| scratch.count("t/merge[bins]") == count as u64);
    scratch
}

const PAIRING: &str = "by: [key], max_count: 2";

#[test]
fn each_result_says_why_its_bin_closed() {
    for (properties, merged) in [
        ("max_count: 2", &["max_count a:1,b:2", "end_of_input a:3"][..]),
        ("max_size: 7 B", &["max_size a:1,b:2", "end_of_input a:3"]),
        ("max_size: 8 B", &["max_size a:1,b:2", "end_of_input a:3"]),
        ("by: [key], min_count: 2", &["minimum a:1,a:3", "end_of_input b:2"]),
        ("by: [key], max_bins: 1", &["max_bins a:1", "max_bins b:2", "end_of_input a:3"]),
        ("defragment: true", &["complete a:1,b:2,a:3"]),
    ] {
        let scratch = Scratch::with_flow(&merging(properties));
        feed(&scratch, "a", ["a:1", "b:2", "a:3"].map(String::from));
        let log = scratch.once().exits(0).stderr;
        assert_eq!(scratch.lines("merged"), merged, "{properties}");
        let warnings = log.matches("the `max_bins` of 1 was reached").count();
        assert_eq!(warnings, usize::from(properties.contains("max_bins")), "{log}");
        scratch.run(["replay", "--verify"]).exits(0);
    }
}

#[test]
fn all_orders_meet_their_payments_when_the_payments_come_last() {
    let scratch = Scratch::with_flow(&merging(PAIRING));
    feed(&scratch, "a", each_key(2700, "order").chain(each_key(2700, "paid").rev()));
    scratch.once().exits(0);
    assert_eq!(sorted(scratch.lines("merged")), pairs(2700));
    assert!(!scratch.run(["replay", "--verify"]).exits(0).stdout.contains("could not be joined"));
    let state = scratch.run(["state", "show", "t/merge"]).exits(0).stdout;
    assert!(!state.contains("shared") && !state.contains("bin"), "{state}");
}

#[test]
fn many_bins_swap_and_outlast_kills() {
    const COUNT: usize = 6000;
    const SMALL: &[&str] = &["--queue-memory", "1MB"];
    let scratch = Scratch::with_flow(&merging(PAIRING));
    feed(&scratch, "orders", each_key(COUNT, "order"));
    scratch.start(SMALL).until(|| scratch.count("t/merge[bins]") == COUNT as u64);
    assert!(scratch.queue("t/merge[bins]")["swapped"].as_u64().unwrap() > 0);
    feed(&scratch, "payments", each_key(COUNT, "paid").rev());
    for done in [1, 1500, 3000, COUNT] {
        scratch.start(SMALL).until(|| scratch.lines("merged").len() >= done);
    }
    scratch.once().exits(0);
    assert_eq!(sorted(scratch.lines("merged")), pairs(COUNT));
}

#[test]
fn the_bins_of_a_step_are_one_line_and_one_queue() {
    let scratch = with_open_bins(1500, PAIRING);
    let status = scratch.run(["status"]).exits(0).stdout;
    let lines: Vec<_> = status.lines().filter(|line| line.contains("t/merge[")).collect();
    assert!(lines.len() == 1 && lines[0].ends_with("1,500 open bins"), "{status}");

    let (mut engine, client) = listen(&scratch, &mut run(&scratch));
    let metrics = client.get("/metrics").text();
    assert!(metrics.contains(r#"open_bins{flow="t",processor="merge"} 1500"#), "{metrics}");
    assert!(!metrics.contains("[bin"), "{metrics}");

    // One of these has a queue of its own, and the other shares one.
    let filter = "${key:equals('7'):or(${key:equals('1400')})}";
    scratch.run(["queue", "purge", "t/merge[bins]", "--where", filter, "--yes"]).exits(0);
    feed(&scratch, "payments", each_key(1500, "paid"));
    engine.until(|| scratch.lines("merged").len() == 1498);
    engine.stop().exits(0);
    scratch.once().exits(0);
    let (paired, alone): (Vec<_>, Vec<_>) =
        scratch.lines("merged").into_iter().partition(|line| line.starts_with("max_count"));
    assert_eq!(paired.len(), 1498);
    assert_eq!(sorted(alone), ["end_of_input 1400:paid", "end_of_input 7:paid"]);
}

#[test]
fn any_number_of_bins_close_at_their_age_their_minimum_and_max_bins() {
    let scratch = with_open_bins(2500, PAIRING);
    scratch.flow(&merging("by: [key], max_age: 1ms"));
    scratch.start(&[]).until(|| scratch.lines("merged").len() == 2500);
    assert!(scratch.lines("merged").iter().all(|line| line.starts_with("max_age ")));

    let scratch = with_open_bins(2500, "by: [key], min_count: 2");
    feed(&scratch, "payments", each_key(2500, "paid"));
    scratch.start(&[]).until(|| scratch.lines("merged").len() == 2500);
    let expected = pairs(2500).into_iter().map(|line| line.replace("max_count", "minimum"));
    assert_eq!(sorted(scratch.lines("merged")), Vec::from_iter(expected));

    let scratch = Scratch::with_flow(&merging("by: [key], max_bins: 1200"));
    feed(&scratch, "orders", each_key(3000, "order"));
    scratch.once().exits(0);
    let early = scratch.lines("merged").into_iter().filter(|line| line.starts_with("max_bins "));
    assert_eq!(early.count(), 1800);
}

#[test]
fn an_edit_or_a_reset_mixes_no_keys_and_loses_no_member() {
    for is_reset in [false, true] {
        let scratch = with_open_bins(1500, PAIRING);
        if is_reset {
            scratch.run(["state", "reset", "t/merge", "--yes"]).exits(0);
        } else {
            scratch.flow(&merging("by: [text, key], max_count: 2"));
        }
        scratch.once().exits(0);
        let closed = if is_reset { "unknown" } else { "flow_changed" };
        let reason = |key| if key < 1000 { closed } else { "end_of_input" };
        let expected = (0..1500).map(|key| format!("{} {key}:order", reason(key)));
        assert_eq!(sorted(scratch.lines("merged")), sorted(expected.collect()));
    }
}

#[test]
fn the_bins_of_a_removed_merger_all_go_on() {
    let scratch = with_open_bins(1500, PAIRING);
    let flow = merging("").replace(
        "MergeContent, properties: {separator: ',', }",
        "ControlRate, properties: {max_count: 9999}",
    );
    scratch.flow(&flow.replace("${merge.reason} ", "-"));
    scratch.once().exits(0);
    let expected = each_key(1500, "order").map(|line| format!("-{line}"));
    assert_eq!(sorted(scratch.lines("merged")), sorted(expected.collect()));
}

#[test]
fn a_bin_that_grows_large_among_many_keeps_its_order() {
    let scratch = Scratch::with_flow(&merging("by: [key]"));
    let large = || (0..10_500).map(|number| format!("large:{number}"));
    feed(&scratch, "a", each_key(1100, "").chain(large()));
    scratch.once().exits(0);
    let merged = scratch.lines("merged");
    assert_eq!(merged.len(), 1101);
    assert!(merged.contains(&format!("end_of_input {}", Vec::from_iter(large()).join(","))));
}

#[test]
fn the_bins_of_each_key_are_those_of_a_simple_model_and_in_its_order() {
    let mut runner = TestRunner::deterministic();
    let key = prop_oneof![4 => 0..3000usize, 1 => 2990..3000usize];
    for most in [2, 3, 7] {
        let keys = proptest::collection::vec(key.clone(), 8000).new_tree(&mut runner).unwrap();
        let lines: Vec<_> = keys.current().into_iter().enumerate().collect();
        let scratch = Scratch::with_flow(&merging(&format!("by: [key], max_count: {most}")));
        feed(&scratch, "a", lines.iter().map(|(at, key)| format!("{key}:{at}")));
        scratch.once().exits(0);

        let mut members: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for (at, key) in lines {
            members.entry(key.to_string()).or_default().push(format!("{key}:{at}"));
        }
        let mut bins: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for line in scratch.lines("merged") {
            let (_, bin) = line.split_once(' ').unwrap();
            bins.entry(bin.split_once(':').unwrap().0.into()).or_default().push(bin.into());
        }
        for (key, members) in members {
            assert_eq!(bins[&key], Vec::from_iter(members.chunks(most).map(|it| it.join(","))));
        }
    }
}
