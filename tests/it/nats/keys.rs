//! Connections with `via` and `by`.

use std::ops::Range;

use rustix::process::Signal;

use super::{Broker, distinct, lines};
use crate::lineage::SAVE;
use crate::running::{Running, numbers, sorted_numbers};
use crate::support::{Output, Scratch, sorted};

const OUT: &str = "out/all";
const DETECT: &str = "{type: DetectDuplicate, properties: {key: '${key}'}, drop: [duplicate]}";
const PASS: &str = "{type: UpdateAttribute, properties: {set: {a: b}}}";
const KEYED: &str = "via: bus, by: [key]";

/// Each line of a file is its own key, and goes through `step`.
fn flow(step: &str, connection: &str) -> String {
    let output = if step == DETECT { "step.non-duplicate" } else { "step" };
    let last = if step.contains("Hold") { "name.unmatched" } else { output };
    let drop = if step.contains("Hold") { "" } else { "drop: [unmatched]" };
    format!(
        "
processors:
  read: {{type: GetFile, properties: {{directory: in, min_age: 0s, after: delete}}}}
  split: {{type: SplitText}}
  name: {{type: ExtractText, properties: {{pattern: '(?P<key>.+)'}}, {drop}}}
  step: {step}
  save: {SAVE}
connections:
  - {{from: read, to: split}}
  - {{from: split, to: name}}
  - {{from: name, to: step, {connection}}}
  - {{from: {last}, to: save}}"
    )
}

fn engines<const N: usize>(flow: &str) -> [Scratch; N] {
    [(); N].map(|()| {
        let node = Scratch::with_flow(flow);
        std::fs::create_dir(node.path().join("in")).unwrap();
        node
    })
}

fn feed(node: &Scratch, name: &str, keys: Range<usize>) {
    let new = node.write(".new", keys.map(|it| format!("{it}\n")).collect::<String>());
    std::fs::rename(new, node.path().join("in").join(name)).unwrap();
}

fn once_together(nodes: &[&Scratch]) -> Vec<Output> {
    std::thread::scope(|scope| {
        let runs: Vec<_> = nodes.iter().map(|node| scope.spawn(|| node.once())).collect();
        runs.into_iter().map(|run| run.join().unwrap()).collect()
    })
}

fn part_of(node: &Scratch) -> String {
    node.status()["partitions"][0]["description"].as_str().unwrap_or_default().into()
}

/// Waits until the engine's steps and the broker hold nothing.
fn settle(engine: &mut Running, broker: &Broker, nodes: &[&Scratch]) {
    let is_empty = |node: &&Scratch| {
        let status = node.status();
        node.files("in").is_empty()
            && status["queues"].as_array().unwrap().iter().all(|queue| queue["count"] == 0)
    };
    engine.until(|| nodes.iter().all(is_empty) && held(broker) == 0 && nodes.iter().all(is_empty));
}

/// How many messages all the queues of the flow hold.
fn held(broker: &Broker) -> u64 {
    let all = broker.api("STREAM.LIST", serde_json::Value::Null);
    let streams = all["streams"].as_array().into_iter().flatten();
    let queues = streams.filter(|it| it["config"]["retention"] == "workqueue");
    queues.map(|it| it["state"]["messages"].as_u64().unwrap()).sum()
}

#[test]
#[ignore = "needs nats-server"]
fn each_key_passes_once_on_three_engines_through_kills_and_a_late_engine() {
    let mut broker = Broker::start();
    let [a, b, c, late] = engines(&broker.flow("engines: 3, takeover: 2s", &flow(DETECT, KEYED)));
    let all = [&a, &b, &c, &late];
    feed(&a, "first", 0..5000);
    feed(&b, "first", 0..2500);
    let [mut first, mut second] = [&a, &b].map(|node| node.start(&[]));
    first.until_logged("the keys are divided when the service's 3 `engines` are running");
    let third = c.start(&[]);
    second.until(|| !c.lines(OUT).is_empty());
    drop((first, third));

    let mut fourth = late.start(&[]);
    fourth.until_logged("gets no keys");
    feed(&late, "again", 0..5000);
    fourth.until(|| part_of(&late).matches("which is not running").count() == 2);
    let mut restarted = [&a, &c].map(|node| node.start(&[]));
    restarted.iter_mut().for_each(|engine| engine.until_logged("owns partition"));
    feed(&c, "again", 0..5000);
    broker.server.restart();
    settle(&mut second, &broker, &all);

    assert_eq!(sorted_numbers(lines(&all, OUT)), numbers(5000));
    assert!([&a, &b, &c].iter().all(|node| node.lines(OUT).len() > 1400));
    assert!(late.lines(OUT).is_empty());
}

#[test]
#[ignore = "needs nats-server"]
fn a_receiver_that_is_killed_repeats_nothing_and_keeps_the_order() {
    let broker = Broker::start();
    let connection = "via: bus, by: [key], back_pressure: {count: 500}";
    let [node] = engines(&broker.flow("takeover: 1m", &flow(PASS, connection)));
    feed(&node, "a", 0..6000);
    for done in (1..6000).step_by(600) {
        node.start(&[]).until(|| node.lines(OUT).len() >= done);
    }
    node.once().exits(0);
    assert_eq!(node.lines(OUT), numbers(6000));
}

#[test]
#[ignore = "needs nats-server"]
fn runs_with_once_close_their_bins_only_when_all_have_sent() {
    let broker = Broker::start();
    let merge = "{type: MergeContent, properties: {by: [key], separator: ','}}";
    let body = flow(merge, "via: bus, by: [key], back_pressure: {count: 200}");
    let [a, b, idle] = engines(&broker.flow("engines: 3", &body));
    // The second engine takes longer than the others wait for engines to start.
    let slow = body.replace("to: split}", "to: slow}\n  - {from: slow, to: split}").replace(
        "  split:",
        "  slow: {type: ControlRate, properties: {max_count: 1, period: 3s}}\n  split:",
    );
    b.flow(&broker.flow("engines: 3", &slow));
    for round in 0..2 {
        let keys = round * 900..(round + 1) * 900;
        feed(&a, &format!("{round}"), keys.clone());
        feed(&b, &format!("{round}a"), keys.start..keys.start + 1);
        feed(&b, &format!("{round}b"), keys.start + 1..keys.end);
        once_together(&[&a, &b, &idle]).into_iter().for_each(|run| drop(run.exits(0)));
        let pairs = (0..keys.end).map(|key| format!("{key},{key}"));
        assert_eq!(sorted(lines(&[&a, &b, &idle], OUT)), sorted(pairs.collect()));
    }
    assert!(idle.lines(OUT).len() > 400);
}

#[test]
#[ignore = "needs nats-server"]
fn the_keys_of_an_absent_engine_wait_until_the_flow_lets_them_move() {
    let broker = Broker::start();
    let with = |more: &str| broker.flow(more, &flow(DETECT, KEYED));
    let [a, b] = engines(&with("engines: 2"));
    feed(&a, "first", 0..100);
    once_together(&[&a, &b]).into_iter().for_each(|run| drop(run.exits(0)));
    let own = a.lines(OUT).len();

    feed(&a, "again", 0..100);
    let log = a.once().exits(1).stderr;
    assert!(log.contains(&format!("the broker keeps {} FlowFiles", 100 - own)), "{log}");
    assert!(a.run(["status"]).stdout.contains("which is not running"));
    b.once().exits(0);
    assert_eq!(sorted_numbers(lines(&[&a, &b], OUT)), numbers(100));

    a.flow(&with("takeover: 1s, move_keys_after: 3s"));
    feed(&a, "third", 0..100);
    let log = a.once().exits(0).stderr;
    assert!(log.contains("the state of its keys has not moved"), "{log}");
    assert_eq!(sorted_numbers(a.lines(OUT)), numbers(100));
    assert!(b.once().exits(0).stderr.contains("has moved"));
    assert!(part_of(&a).contains("owns partitions 0, 1") && part_of(&b).contains("gets no keys"));
}

#[test]
#[ignore = "needs nats-server"]
fn an_engine_that_was_paused_past_a_move_takes_no_more() {
    let broker = Broker::start();
    let settings = "engines: 2, takeover: 1s, move_keys_after: 3s";
    let [a, b] = engines(&broker.flow(settings, &flow(PASS, KEYED)));
    let [mut first, mut second] = [&a, &b].map(|node| node.start(&[]));
    feed(&a, "first", 0..100);
    second.until_logged("owns partition");
    settle(&mut first, &broker, &[&a, &b]);
    let before = b.lines(OUT);
    second.signal(Signal::STOP);
    feed(&a, "second", 100..200);
    first.until(|| distinct(&[&a, &b], OUT).len() == 200);
    second.signal(Signal::CONT);
    first.until(|| part_of(&b).contains("gets no keys"));
    feed(&b, "third", 200..300);
    settle(&mut first, &broker, &[&a, &b]);
    assert_eq!(b.lines(OUT), before);
    assert_eq!(sorted_numbers(lines(&[&a, &b], OUT)), numbers(300));
}

#[test]
#[ignore = "needs nats-server"]
fn the_division_outlasts_a_broker_that_has_lost_its_data() {
    let [old, new, third] = [(); 3].map(|()| Broker::start());
    let body = flow(DETECT, KEYED);
    let [a, b, fresh] = engines(&old.flow("engines: 2", &body));
    feed(&a, "first", 0..100);
    once_together(&[&a, &b]).into_iter().for_each(|run| drop(run.exits(0)));

    [&a, &b, &fresh].iter().for_each(|node| node.flow(&new.flow("", &body)));
    feed(&fresh, "again", 0..100);
    a.once().exits(0);
    once_together(&[&a, &b, &fresh]).into_iter().for_each(|run| drop(run.exits(0)));
    assert_eq!(sorted_numbers(lines(&[&a, &b, &fresh], OUT)), numbers(100));

    // Here a store that knows no division comes first.
    let [other] = engines(&third.flow("", &body));
    feed(&other, "first", 0..1);
    other.once().exits(0);
    a.flow(&third.flow("", &body));
    a.start(&[]).until_logged("the broker divides the keys differently");
}

#[test]
#[ignore = "needs nats-server"]
fn adding_and_removing_by_strands_nothing() {
    let broker = Broker::start();
    let with = |step, connection| broker.flow("engines: 2", &flow(step, connection));
    let hold = "{type: Hold}";
    let [a, b] = engines(&with(hold, "via: bus, back_pressure: {count: 200}"));
    for node in [&a, &b] {
        feed(node, "first", 0..150);
        node.once().exits(0);
    }
    assert!(held(&broker) > 100);
    [&a, &b].iter().for_each(|node| node.flow(&with(DETECT, KEYED)));
    once_together(&[&a, &b]).into_iter().for_each(|run| drop(run.exits(0)));
    assert_eq!(sorted_numbers(lines(&[&a, &b], OUT)), numbers(150));

    feed(&a, "second", 150..300);
    a.once().exits(1);
    a.flow(&with(PASS, "via: bus"));
    a.once().exits(0);
    assert_eq!(sorted_numbers(lines(&[&a, &b], OUT)), numbers(300));
    assert!(!a.once().exits(0).stdout.contains("receive-by"));
    assert_eq!((held(&broker), part_of(&a)), (0, String::new()));
}

#[test]
#[ignore = "needs nats-server"]
fn two_connections_agree_on_the_engine_whatever_their_attributes_are_called() {
    let broker = Broker::start();
    let make = |name| {
        let index = "'${generate.index}'";
        format!(
            "{{type: GenerateFlowFile, properties: {{count: 200, text: {index}, attributes: {{{name}: {index}}}}}}}"
        )
    };
    let body = format!(
        "
processors:
  orders: {}
  payments: {}
  rename: {{type: UpdateAttribute, properties: {{set: {{key: '${{order}}'}}}}}}
  pair: {{type: MergeContent, properties: {{by: [key], separator: ','}}}}
  save: {SAVE}
connections:
  - {{from: orders, to: pair, via: bus, by: [key]}}
  - {{from: payments, to: rename, via: bus, by: [order]}}
  - {{from: rename, to: pair}}
  - {{from: pair, to: save}}",
        make("key"),
        make("order")
    );
    let [a, b] = engines(&broker.flow("engines: 2", &body));
    once_together(&[&a, &b]).into_iter().for_each(|run| drop(run.exits(0)));
    let all = (0..200).map(|key| format!("{key},{key},{key},{key}"));
    assert_eq!(sorted(lines(&[&a, &b], OUT)), sorted(all.collect()));
    assert!(a.lines(OUT).len() > 60 && b.lines(OUT).len() > 60);
}

#[test]
#[ignore = "needs nats-server"]
fn a_store_that_replaces_a_deleted_one_is_warned_and_can_take_the_keys() {
    let broker = Broker::start();
    let with = |more: &str| broker.flow(more, &flow(DETECT, KEYED));
    let [old, new] = engines(&with(""));
    feed(&old, "first", 0..100);
    assert!(old.once().exits(0).stderr.contains("which has all the keys"));

    feed(&new, "again", 0..100);
    let log = new.once().exits(1).stderr;
    let is_warning = |line: &str| line.contains("WARN") && line.contains("gets no keys, because");
    assert!(log.lines().any(is_warning), "{log}");
    new.start(&[]).until_logged("if its store is gone, set the service's `move_keys_after`");

    new.flow(&with("takeover: 1s, move_keys_after: 3s"));
    new.once().exits(0);
    assert_eq!(sorted_numbers(new.lines(OUT)), numbers(100));
}

#[test]
#[ignore = "needs nats-server"]
fn flows_that_share_a_broker_divide_their_keys_separately() {
    let broker = Broker::start();
    let [one, other] = engines(&broker.flow("", &flow(DETECT, KEYED)));
    other.write("flow.yaml", other.read("flow.yaml").replacen("name: t\n", "name: u\n", 1));
    for node in [&one, &other] {
        feed(node, "first", 0..100);
        node.once().exits(0);
        assert_eq!(sorted_numbers(node.lines(OUT)), numbers(100));
    }
}
