//! Connections that go through the broker.

use std::ops::Range;

use async_nats::Request;
use rustix::process::Signal;
use serde_json::json;

use super::{Broker, distinct, lines};
use crate::lineage::SAVE;
use crate::running::{Running, numbers, sorted_numbers};
use crate::support::{Scratch, case};

const OUTBOUND: &str = "t/make.success:bus/send/make/end";
const INBOUND: &str = "t/bus/receive/make/end.success:end";

/// `make` numbers `count` FlowFiles for `end`.
pub fn pair(count: usize, end: &str, connection: &str) -> String {
    format!(
        "
processors:
  make: {{type: GenerateFlowFile, properties: {{count: {count}, text: '${{generate.index}}'}}}}
  end: {end}
connections: [{{from: make, to: end, {connection}}}]"
    )
}

/// The subject in the queue of the flow `t` that ends in `last`.
pub fn subject(broker: &Broker, last: &str) -> String {
    broker.stream("flowfile_t")["config"]["subjects"][0].as_str().unwrap().replace('*', last)
}

fn feed(node: &Scratch, numbers: Range<usize>) {
    let name = format!("in/{}", numbers.start);
    let new = node.write(".new", numbers.map(|it| format!("{it}\n")).collect::<String>());
    std::fs::rename(new, node.path().join(name)).unwrap();
}

#[test]
#[ignore = "needs nats-server"]
fn three_engines_share_the_work_through_kills_and_a_restart_of_the_broker() {
    const OUT: &str = "out/lines.txt";
    const QUEUE: &str = "flowfile_shared-work";
    let flow = case("flows/shared-work.yaml");
    let mut broker = Broker::start();
    let (url, [a, b, c]) = (format!("broker={}", broker.url()), [(); 3].map(|()| Scratch::new()));
    let start = |node| -> Running {
        let mut command = Scratch::command(node);
        std::fs::create_dir_all(node.path().join("in")).unwrap();
        node.spawn(command.arg("run").arg(&flow).args([
            "-p",
            "input=in",
            "-p",
            "output=out",
            "-p",
            &url,
        ]))
    };
    let ([mut first, mut second, third], all) = ([&a, &b, &c].map(start), [&a, &b, &c]);
    first.until(|| broker.engines(QUEUE)["num_waiting"] == 3);
    feed(&a, 0..900);
    first.until(|| distinct(&all, OUT).len() == 900 && broker.holds(QUEUE) == 0);
    for node in all {
        assert!(node.lines(OUT).len() >= 150, "{} of 900", node.lines(OUT).len());
    }

    // The third is sent its share, and dies with it. The others take that up without it.
    first.until(|| broker.engines(QUEUE)["num_waiting"] == 3);
    third.signal(Signal::STOP);
    feed(&b, 900..1800);
    first.until(|| distinct(&all, OUT).len() > 900);
    drop(third);
    first.until(|| distinct(&all, OUT).len() == 1800);
    assert!(broker.engines(QUEUE)["config"]["ack_wait"].as_u64().unwrap() <= 15_000_000_000);

    // In full flow: the engine that sends is killed, and then the broker.
    feed(&a, 1800..12_000);
    second.until(|| b.lines(OUT).len() > 1500 || distinct(&all, OUT).len() > 4000);
    drop(first);
    let mut first = start(&a);
    second.until(|| distinct(&all, OUT).len() > 6000);
    broker.server.restart();
    first.until(|| distinct(&all, OUT).len() == 12_000);
    assert_eq!(distinct(&all, OUT), (0..12_000).collect());
    [first, second].into_iter().for_each(|engine| drop(engine.stop().exits(0)));
}

#[test]
#[ignore = "needs nats-server"]
fn once_takes_all_that_it_sends_through_a_small_queue_and_repeats_nothing() {
    let broker = Broker::start();
    let flow = pair(500, SAVE, "via: bus, back_pressure: {count: 100}");
    let scratch = Scratch::with_flow(&broker.flow("takeover: 1m", &flow));
    let table = scratch.once().exits(0).stdout;
    assert!(table.contains("bus/send/make/end") && table.contains("ViaReceiver"), "{table}");
    assert!(scratch.once().exits(0).stdout.contains("Nothing was new"));
    assert_eq!(sorted_numbers(scratch.lines("out/all")), numbers(500));
    assert_eq!(broker.holds("flowfile_t_make_success_end"), 0);
}

#[test]
#[ignore = "needs nats-server"]
fn engines_that_run_once_together_leave_nothing_behind() {
    let broker = Broker::start();
    let flow =
        broker.flow("takeover: 1m", &pair(600, SAVE, "via: bus, back_pressure: {count: 200}"));
    let nodes = [(); 3].map(|()| Scratch::with_flow(&flow));
    std::thread::scope(|scope| {
        nodes.iter().for_each(|node| drop(scope.spawn(|| node.once().exits(0))));
    });
    let thrice = [numbers(600), numbers(600), numbers(600)].concat();
    assert_eq!(sorted_numbers(lines(&nodes.each_ref(), "out/all")), sorted_numbers(thrice));
}

#[test]
#[ignore = "needs nats-server"]
fn nothing_is_passed_over_when_the_broker_loses_its_count() {
    let mut broker = Broker::start();
    let scratch = Scratch::new();
    let run = |broker: &Broker, count| {
        scratch.flow(&broker.flow("takeover: 1m", &pair(count, SAVE, "via: bus")));
        scratch.once().exits(0);
    };
    run(&broker, 20);
    broker.lose_count("flowfile_t", &["blk", "idx", "db"]);
    run(&broker, 25);
    // The count can also have overtaken the consumer by the time that a receiver looks.
    broker.lose_count("flowfile_t", &["blk", "idx", "db"]);
    let head = json!({"uuid": "u", "entry_date": 1, "lineage_start": 1, "attributes": {}});
    let letters: Vec<_> = (25..60).map(|number| format!("{head}\n{number}")).collect();
    broker.publish(&subject(&broker, "inline"), &Default::default(), &letters);
    run(&broker, 25);
    assert_eq!(sorted_numbers(scratch.lines("out/all")), numbers(60));
}

#[test]
#[ignore = "needs nats-server"]
fn nothing_is_dropped_under_a_number_that_was_acknowledged_before_the_count_was_lost() {
    let mut broker = Broker::start();
    let flow = |count| {
        broker.flow("takeover: 1m", &pair(count, SAVE, "via: bus, back_pressure: {count: 100}"))
    };
    let (scratch, more) = (Scratch::with_flow(&flow(20)), flow(150));
    scratch.once().exits(0);
    // The server's index comes to say that all but the first of a hundred are acknowledged.
    broker.publish(&subject(&broker, "inline"), &Default::default(), &numbers(100));
    let name = broker.stream("flowfile_t")["config"]["name"].take();
    let next = format!("$JS.API.CONSUMER.MSG.NEXT.{}.engines", name.as_str().unwrap());
    broker.client(async |client| {
        for number in 0..100 {
            let one = Request::new().payload("1".into()).inbox(client.new_inbox());
            let reply = client.send_request(next.clone(), one).await.unwrap().reply.unwrap();
            if number > 0 {
                client.request(reply, "+ACK".into()).await.unwrap();
            }
        }
    });
    broker.lose_count("flowfile_t", &["blk"]);
    scratch.flow(&more);
    scratch.once().exits(0);
    assert_eq!(sorted_numbers(scratch.lines("out/all")), numbers(150));
}

#[test]
#[ignore = "needs nats-server"]
fn back_pressure_reaches_the_source_across_the_broker() {
    let broker = Broker::start();
    let flow = pair(1000, "{type: Hold}", "via: bus, back_pressure: {count: 50}");
    let scratch = Scratch::with_flow(&broker.flow("", &flow));
    let report = scratch.once().exits(0).stdout;
    assert!(report.contains(&format!("t/make has more to do, but {OUTBOUND} is full")), "{report}");
    let held = || [scratch.count(OUTBOUND), broker.holds("flowfile_t"), scratch.count(INBOUND)];
    assert_eq!(held(), [50, 50, 5]);
}

#[test]
#[ignore = "needs nats-server"]
fn attributes_age_and_lineage_cross_to_another_engine() {
    let broker = Broker::start();
    let flow = |count: u8, end: &str| {
        let body = format!(
            r#"
processors:
  make:
    type: GenerateFlowFile
    properties: {{count: {count}, text: "a\nb", attributes: {{total: 1.10, note: "é \"x\"\n"}}}}
  stamp:
    type: UpdateAttribute
    properties: {{set: {{was: "${{uuid}} ${{filename}} ${{lineageStartDate}}", id: "${{uuid}}"}}}}
  end: {end}
connections: [{{from: make, to: stamp}}, {{from: stamp, to: end, via: bus, back_pressure: {{count: 9}}}}]"#
        );
        broker.flow("", &body)
    };
    // The sender parks one, which is all its share, and leaves the other on the broker.
    let sender = Scratch::with_flow(&flow(2, "{type: Hold}"));
    sender.once().exits(0);
    let name = "${was:equals(${id:append(' '):append(${filename}):append(' '):append(${lineageStartDate})})}";
    let save = format!(
        r#"{{type: PutFile, properties: {{directory: out, filename: "{name}-${{total:plus(1)}}"}}}}"#
    );
    let receiver = Scratch::with_flow(&flow(0, &save));
    receiver.once().exits(0);
    assert_eq!(receiver.files("out"), ["true-2.10"]);
    assert_eq!(receiver.read("out/true-2.10"), "a\nb");

    let told = receiver.run(["lineage", "--attr", "note=é \"x\"\n"]).exits(0).stdout;
    let source = told.split_once("received from ").unwrap().1.split([',', ' ']).next().unwrap();
    let (stream, uuid) = source.rsplit_once('/').unwrap();
    let before = sender.run(["lineage", uuid]).exits(0).stdout;
    assert!(
        before.contains(&format!("sent to {stream}")) && before.contains("t/stamp"),
        "{before}"
    );
}

#[test]
#[ignore = "needs nats-server"]
fn what_another_version_or_a_stranger_sends_becomes_a_dead_letter() {
    let broker = Broker::start();
    let flow = "
processors:
  make: {type: GenerateFlowFile, properties: {count: 0, attributes: {total: 1, id: a}}}
  end: {type: Discard, requires: {total: int}}
connections: [{from: make, to: end, via: bus, type: {attributes: {id: string}}}]";
    let scratch = Scratch::with_flow(&broker.flow("", flow));
    scratch.once().exits(0);
    let letter = |attributes| {
        let head = json!({"uuid": "u", "entry_date": 1, "lineage_start": 1, "attributes": attributes, "new": 1});
        format!("{head}\ntext")
    };
    let letters = [
        letter(json!({"total": "many", "id": "a"})),
        letter(json!({"total": "1"})),
        "junk".into(),
        letter(json!({"id": "a"})),
        letter(json!({"total": "1", "id": "a", "other": "x"})),
    ];
    broker.publish(&subject(&broker, "inline"), &Default::default(), &letters);
    broker.publish(&subject(&broker, "gone"), &Default::default(), &[String::new()]);
    assert!(scratch.once().exits(3).stdout.contains("1 done"));
    let dead =
        scratch.run(["queue", "list", "--json", "t/bus/receive/make/end.failure"]).exits(0).stdout;
    for reason in
        ["not of type `int`", "`id` is missing", "not a FlowFile", "object gone, is missing"]
    {
        assert!(dead.contains(reason), "{reason}: {dead}");
    }
    assert_eq!([scratch.count("t/end.failure"), broker.holds("flowfile_t")], [1, 0]);
}

#[test]
#[ignore = "needs nats-server"]
fn content_and_attributes_past_the_message_limit_cross_and_are_cleaned_up() {
    let broker = Broker::with(Scratch::new(), "max_payload: 64KB");
    let flow = "
processors:
  read: {type: GetFile, properties: {directory: in}}
  copy: {type: ExtractText, properties: {pattern: '^(?<all>w*)'}, drop: [unmatched]}
  save: {type: PutFile, properties: {directory: out, filename: '${filename}-${all:length()}'}}
connections: [{from: read, to: copy}, {from: copy, to: save, via: bus}]";
    let scratch = Scratch::with_flow(&broker.flow("takeover: 1m", flow));
    // Sizes on both sides of what just fits a message, and of a whole number of chunks.
    let sizes = (64_900..65_600).step_by(50).chain([0, 1, 3_000_000]);
    let text = |size| (0..).flat_map(|n: u32| format!("{n}\n").into_bytes()).take(size).collect();
    let mut files: Vec<(String, usize, Vec<u8>)> =
        sizes.map(|it| (format!("f{it}"), 0, text(it))).collect();
    files.push(("wide".into(), 200_000, vec![b'w'; 200_000]));
    files.iter().for_each(|(name, _, bytes)| drop(scratch.write(&format!("in/{name}"), bytes)));
    scratch.once().exits(0);
    for (name, width, bytes) in &files {
        assert!(scratch.read(&format!("out/{name}-{width}")).as_bytes() == bytes, "{name}");
    }
    assert!(broker.stream("OBJ_flowfile_t")["state"]["last_seq"].as_u64().unwrap() > 50);
    assert_eq!([broker.holds("OBJ_flowfile_t"), broker.holds("flowfile_t")], [0, 0]);
}

#[test]
#[ignore = "needs nats-server"]
fn an_upload_that_a_kill_cut_short_is_deleted_and_made_again() {
    let broker = Broker::with(Scratch::new(), "max_payload: 8KB");
    let flow = "
processors:
  make: {type: GenerateFlowFile, properties: {size: 8 MB}}
  save: {type: PutFile, properties: {directory: out, filename: big, if_exists: replace}}
connections: [{from: make, to: save, via: bus}]";
    let scratch = Scratch::with_flow(&broker.flow("takeover: 2s", flow));
    let mut engine = scratch.start(&[]);
    engine.until(|| broker.holds("OBJ_flowfile_t") > 0 || scratch.has("out/big"));
    drop(engine);
    scratch.once().exits(0);
    assert_eq!(scratch.path().join("out/big").metadata().unwrap().len(), 8_000_000);
    assert_eq!(broker.holds("OBJ_flowfile_t"), 0);
}

#[test]
#[ignore = "needs nats-server"]
fn a_loop_through_a_full_broker_keeps_draining_and_a_merge_after_it_is_flushed_last() {
    let broker = Broker::start();
    let flow = r#"
processors:
  make: {type: GenerateFlowFile, properties: {count: 60, text: x, attributes: {round: 0}}}
  count: {type: UpdateAttribute, properties: {set: {round: "${round:plus(1)}"}}}
  test: {type: RouteOnAttribute, properties: {routes: {go.on: "${round:lt(3)}"}}}
  all: {type: MergeContent, properties: {max_count: 1000}}
  some: {type: MergeContent, properties: {max_count: 25}}
  save: {type: PutFile, properties: {directory: out}}
connections:
  - {from: make, to: count}
  - {from: count, to: test}
  - {from: test.go.on, to: count, via: bus, back_pressure: {count: 10}}
  - {from: test.unmatched, to: some}
  - {from: some, to: all, via: bus}
  - {from: all, to: save}"#;
    let scratch = Scratch::with_flow(&broker.flow("takeover: 1m", flow));
    scratch.once().exits(0);
    scratch.run(["replay", "--verify"]).exits(0);
    let [only] = scratch.files("out").try_into().unwrap();
    assert_eq!(scratch.read(&format!("out/{only}")).matches('x').count(), 60);
}

#[test]
#[ignore = "needs nats-server"]
fn each_instance_of_a_sub_flow_has_its_own_shared_queue_and_lease() {
    let broker = Broker::start();
    let instances = "
processors:
  a: {use: part.yaml, with: {bus: bus, word: a}}
  b: {use: part.yaml, with: {bus: bus, word: b}}";
    let scratch = Scratch::with_flow(&broker.flow("", instances));
    scratch.write("part.yaml", r#"version: 1
name: part
parameters: {bus: {}, word: {}}
processors:
  make: {type: GenerateFlowFile, lease: '#{bus}', properties: {count: 20, text: '#{word}'}}
  end: {type: PutFile, properties: {directory: ., filename: '#{word}', if_exists: append, terminator: "\n"}}
connections: [{from: make, to: end, via: '#{bus}'}]"#);
    let mut engine = scratch.start(&[]);
    engine.until(|| ["a", "b"].iter().all(|word| scratch.lines(word).len() >= 20));
    engine.stop().exits(0);
    for word in ["a", "b"] {
        assert_eq!(scratch.lines(word), vec![word; 20]);
    }
}
