//! Sources that run on one engine at a time.

use std::io::Write;

use rustix::process::Signal;

use super::{Broker, distinct, lines};
use crate::lineage::SAVE;
use crate::running::{Running, numbers, sorted_numbers};
use crate::support::Scratch;

const HOLDS: &str = "t/make: this engine holds the lease";
const WAITS: &str = "t/make: another engine holds the lease";
const OUT: &str = "out/all";

/// A flow that counts up to `count`, with `more` keys in its source.
fn counter(count: usize, more: &str) -> String {
    format!(
        "
processors:
  make:
    {{type: GenerateFlowFile, lease: bus, properties: {{count: {count}, text: '${{generate.index}}'}}, {more}}}
  save: {SAVE}
connections: [{{from: make, to: save}}]"
    )
}

/// Two engines on a counter that ticks. The first holds the lease, and has got some way.
fn holder_and_standby<'a>(broker: &Broker, nodes: &'a [Scratch; 2]) -> [Running<'a>; 2] {
    // The holder's `takeover` counts, and the other's says how often it looks.
    let flow = |takeover| broker.flow(takeover, &counter(1_000_000, "schedule: {every: 20ms}"));
    nodes.iter().zip(["takeover: 4s", "takeover: 2s"]).for_each(|(node, it)| node.flow(&flow(it)));
    let mut holder = nodes[0].start(&[]);
    holder.until(|| nodes[0].lines(OUT).len() >= 10);
    let mut standby = nodes[1].start(&[]);
    standby.until_logged(WAITS);
    [holder, standby]
}

/// Asserts that the numbers have no gap, and that at most one transaction came twice.
#[track_caller]
fn assert_unbroken(nodes: &[Scratch; 2]) {
    let (all, distinct) = (lines(&nodes.each_ref(), OUT), distinct(&nodes.each_ref(), OUT));
    assert_eq!(distinct, (0..distinct.len()).collect());
    assert!(all.len() <= distinct.len() + 1, "{all:?}");
}

/// Has an engine deliver what its store holds, without its source.
fn drain(node: &Scratch) {
    node.flow(&counter(0, "").replace("lease: bus,", ""));
    node.once().exits(0);
}

#[test]
#[ignore = "needs nats-server"]
fn when_the_holder_is_killed_another_goes_on_from_its_cursor() {
    let broker = Broker::start();
    let nodes = [(); 2].map(|()| Scratch::new());
    let [holder, mut standby] = holder_and_standby(&broker, &nodes);
    drop(holder);
    standby.until(|| nodes[1].lines(OUT).len() >= 10);
    standby.stop().exits(0);
    assert!(nodes[1].lines(OUT)[0].parse::<usize>().unwrap() >= 9);
    nodes.iter().for_each(drain);
    assert_unbroken(&nodes);
}

#[test]
#[ignore = "needs nats-server"]
fn a_holder_that_was_only_paused_cannot_move_the_cursor() {
    let broker = Broker::start();
    let nodes = [(); 2].map(|()| Scratch::new());
    let [mut holder, mut standby] = holder_and_standby(&broker, &nodes);
    holder.signal(Signal::STOP);
    standby.until(|| nodes[1].lines(OUT).len() >= 20);
    // With the successor gone, whatever the old holder wrote would be the last word.
    standby.stop().exits(0);
    drain(&nodes[1]);
    let reached = *distinct(&[&nodes[1]], OUT).last().unwrap();
    holder.signal(Signal::CONT);
    holder.until(|| distinct(&[&nodes[0]], OUT).contains(&(reached + 5)));
    assert!(holder.stop().exits(0).stderr.matches(HOLDS).count() >= 2);
    drain(&nodes[0]);
    assert_unbroken(&nodes);
}

#[test]
#[ignore = "needs nats-server"]
fn the_cursor_outlives_a_restart_of_the_broker() {
    let mut broker = Broker::start();
    let nodes = [(); 2].map(|()| Scratch::new());
    let [mut holder, standby] = holder_and_standby(&broker, &nodes);
    broker.server.restart();
    let before = distinct(&nodes.each_ref(), OUT).len();
    holder.until(|| distinct(&nodes.each_ref(), OUT).len() > before + 10);
    [standby, holder].into_iter().for_each(|engine| drop(engine.stop().exits(0)));
    nodes.iter().for_each(drain);
    assert_unbroken(&nodes);
}

#[test]
#[ignore = "needs nats-server"]
fn once_leaves_the_source_to_a_holder_that_is_alive() {
    let broker = Broker::start();
    let nodes = ["takeover: 8s", "takeover: 1s"]
        .map(|it| Scratch::with_flow(&broker.flow(it, &counter(5, ""))));
    let mut holder = nodes[0].start(&[]);
    holder.until_logged(HOLDS);
    let log = nodes[1].once().exits(0).stderr;
    assert!(log.contains(WAITS) && !log.contains(HOLDS), "{log}");
}

#[test]
#[ignore = "needs nats-server"]
fn the_state_follows_a_new_lease_a_rename_and_a_command() {
    let broker = Broker::start();
    let [a, b] = [(); 2].map(|()| Scratch::new());
    let run = |node: &Scratch, flow: &str| {
        node.flow(&broker.flow("takeover: 1h", flow));
        node.once().exits(0);
    };
    run(&a, &counter(3, "").replace("lease: bus,", ""));
    run(&a, &counter(6, ""));
    run(&b, &counter(9, ""));
    let renamed =
        |count| counter(count, "was: it").replace("make", "count").replace("was: it", "was: make");
    run(&a, &renamed(12));
    assert_eq!(sorted_numbers(lines(&[&a, &b], OUT)), numbers(12));
    a.run(["state", "set", "t/count", "made", "100", "--yes"]).exits(0);
    run(&a, &renamed(101));
    run(&b, &renamed(102));
    assert_eq!(b.lines(OUT), ["6", "7", "8", "101"]);
}

#[test]
#[ignore = "needs nats-server"]
fn a_lease_follows_a_rename_there_and_back_with_no_was() {
    let broker = Broker::start();
    let nodes = [(); 2].map(|()| Scratch::new());
    let files = Scratch::new();
    let flow = format!(
        "
processors:
  NAME: {{type: GetFile, lease: bus, properties: {{directory: {:?}}}}}
  save: {SAVE}
connections: [{{from: NAME, to: save}}]",
        files.path()
    );
    // The second engine keeps the first name for one turn too long.
    let turns = [(0, "a"), (1, "a"), (0, "b"), (1, "a"), (0, "b"), (1, "b"), (0, "a"), (1, "a")];
    for (turn, (node, name)) in turns.into_iter().enumerate() {
        files.write(&turn.to_string(), turn.to_string());
        nodes[node].flow(&broker.flow("takeover: 1h", &flow.replace("NAME", name)));
        nodes[node].once().exits(0);
    }
    assert_eq!(sorted_numbers(lines(&nodes.each_ref(), OUT)), numbers(turns.len()));
}

#[test]
#[ignore = "needs nats-server"]
fn a_renamed_source_waits_for_the_holder_of_its_earlier_lease() {
    let broker = Broker::start();
    let nodes = [(); 2].map(|()| Scratch::new());
    let [holder, mut standby] = holder_and_standby(&broker, &nodes);
    let renamed = counter(1_000_000, "schedule: {every: 20ms}, was: it").replace("make", "count");
    nodes[1].flow(&broker.flow("takeover: 2s", &renamed.replace("was: it", "was: make")));
    standby.until_logged("t/count: another engine holds the lease");
    holder.stop().exits(0);
    standby.until(|| nodes[1].lines(OUT).len() >= 10);
    standby.stop().exits(0);
    drain(&nodes[0]);
    assert_eq!(lines(&nodes.each_ref(), OUT).len(), distinct(&nodes.each_ref(), OUT).len());
}

#[test]
#[ignore = "needs nats-server"]
fn engines_take_turns_at_a_log_a_listing_and_a_table() {
    let broker = Broker::start();
    let common = Scratch::new();
    let database = rusqlite::Connection::open(common.path().join("db")).unwrap();
    database.execute_batch("create table t (id integer primary key)").unwrap();
    let flow = format!(
        "
processors:
  tail: {{type: TailFile, lease: bus, properties: {{directory: COMMON, glob: log}}}}
  list: {{type: ListFile, lease: bus, properties: {{directory: COMMON/files}}}}
  name: {{type: ReplaceText, properties: {{text: '${{filename}}'}}}}
  query:
    type: QueryDatabaseTable
    lease: bus
    properties: {{service: db, table: t, cursor: id, writer: {{format: jsonl}}}}
  id: {{type: ExtractText, properties: {{pattern: '(?<filename>[0-9]+)'}}, drop: [unmatched]}}
  save: {SAVE}
connections:
  - {{from: tail, to: save}}
  - {{from: list, to: name}}
  - {{from: query, to: id}}
  - {{from: id, to: name}}
  - {{from: name, to: save}}"
    );
    let flow = broker
        .flow("takeover: 1h", &flow)
        .replace("{bus:", "{db: {type: Database, properties: {url: 'sqlite:COMMON/db'}}, bus:")
        .replace("COMMON", common.path().to_str().unwrap());
    let nodes = [(); 2].map(|()| Scratch::with_flow(&flow));
    let mut log = std::fs::File::create(common.path().join("log")).unwrap();
    for (first, node) in (0..12).step_by(3).zip(nodes.iter().cycle()) {
        writeln!(log, "{first}").unwrap();
        common.write(&format!("files/{}", first + 1), "");
        database.execute("insert into t values (?)", [first + 2]).unwrap();
        node.once().exits(0);
    }
    assert_eq!(sorted_numbers(lines(&nodes.each_ref(), OUT)), numbers(12));
}

#[test]
#[ignore = "needs nats-server"]
fn a_state_far_past_the_message_limit_passes_between_engines_and_leaves_no_litter() {
    let broker = Broker::with(Scratch::new(), "max_payload: 4KB");
    let files = Scratch::new();
    let flow = format!(
        "
processors:
  read: {{type: GetFile, lease: bus, batch: 20, properties: {{directory: {:?}}}}}
  save: {SAVE}
connections: [{{from: read, to: save}}]",
        files.path()
    );
    let nodes = [(); 2].map(|()| Scratch::with_flow(&broker.flow("takeover: 1h", &flow)));
    for (turn, node) in nodes.iter().cycle().take(4).enumerate() {
        (turn * 100..turn * 100 + 100)
            .for_each(|it| drop(files.write(&it.to_string(), it.to_string())));
        node.once().exits(0);
    }
    assert_eq!(sorted_numbers(lines(&nodes.each_ref(), OUT)), numbers(400));
    assert!(broker.holds("KV_flowfile_leases") > 5);
    files.files("")[1..]
        .iter()
        .for_each(|name| std::fs::remove_file(files.path().join(name)).unwrap());
    nodes.iter().for_each(|node| drop(node.once().exits(0)));
    assert_eq!(broker.holds("KV_flowfile_leases"), 1);
    let state = nodes[1].run(["state", "show", "t/read"]).exits(0).stdout;
    assert_eq!(state.matches(files.path().to_str().unwrap()).count(), 1, "{state}");
}
