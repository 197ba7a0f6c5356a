//! What a server's limits and rights, and other clients' messages, do to a flow.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use async_nats::HeaderMap;
use serde_json::{Value, json};

use super::Broker;
use super::connectors::{OUT, consumer};
use super::via::{pair, subject};
use crate::lineage::SAVE;
use crate::running::{numbers, sorted_numbers};
use crate::support::{Output, Scratch};

/// The subject and the header block of messages that the server stores and the client cannot parse.
const UNREADABLE: [(&[u8], &[u8]); 6] = [
    (b"n.a", b"NATS/1.0\r\nWho: Jos\xe9\r\n\r\n"),
    (b"n.a", "NATS/1.0\r\nGröße: 1\r\n\r\n".as_bytes()),
    (b"n.a", b"NATS/1.0\r\nno colon\r\n\r\n"),
    (b"n.a", b"NATS/1.0 x\r\nA: b\r\n\r\n"),
    (b"n.caf\xe9", b"NATS/1.0\r\nA: b\r\n\r\n"),
    ("n.a\u{a0}b".as_bytes(), b"NATS/1.0\r\nA: b\r\n\r\n"),
];

impl Broker {
    fn create_with(&self, mut config: Value) {
        (config["name"], config["subjects"]) = (json!("N"), json!(["n.>"]));
        assert_eq!(self.api("STREAM.CREATE.N", config)["error"], Value::Null);
    }

    fn count(&self, subject: &str, range: std::ops::Range<usize>) {
        self.publish(subject, &HeaderMap::new(), &numbers(range.end)[range.start..]);
    }

    /// Publishes the payload `odd` as a client does that checks nothing, and waits for the receipt.
    fn publish_raw(&self, subject: &[u8], headers: &[u8]) {
        let mut stream = TcpStream::connect(("127.0.0.1", self.server.port)).unwrap();
        let start = b"CONNECT {\"headers\":true,\"verbose\":false}\r\nSUB r 1\r\nHPUB ";
        let sizes = format!(" r {} {}\r\n", headers.len(), headers.len() + 3);
        stream
            .write_all(&[start, subject, sizes.as_bytes(), headers, b"odd\r\n"].concat())
            .unwrap();
        assert!(BufReader::new(stream).lines().any(|line| line.unwrap().contains("\"seq\"")));
    }
}

fn briefly(scratch: &Scratch) -> Output {
    scratch.run(["run", "--once", "flow.yaml", "--give-up-after", "500ms"])
}

fn publisher(count: usize, subject: &str) -> String {
    let properties = format!("{{service: bus, subject: '{subject}'}}");
    let retry = "{attempts: 2, backoff: 1ms}";
    pair(count, &format!("{{type: PublishNats, retry: {retry}, properties: {properties}}}"), "")
}

/// A server whose one user may not publish to `denied`, and the stream `N`.
fn denying(denied: &str) -> Broker {
    let user = format!("{{user: me, password: x, permissions: {{publish: {{deny: '{denied}'}}}}}}");
    let settings = format!("authorization {{users: [{user}]}}\nno_auth_user: me");
    let broker = Broker::with(Scratch::new(), &settings);
    broker.create("N", "n.>");
    broker
}

#[test]
#[ignore = "needs nats-server"]
fn messages_that_the_stream_dropped_unread_are_counted_once() {
    for (limits, purges, dropped, kept) in [
        (json!({"max_msgs": 3}), false, 5, &["0", "6", "7", "8"][..]),
        (json!({"max_msgs_per_subject": 2}), false, 6, &["0", "7", "8"]),
        (json!({}), true, 8, &["0"]),
    ] {
        let broker = Broker::start();
        broker.create_with(limits);
        let taker = Scratch::with_flow(&broker.flow("", &consumer("")));
        broker.count("n.first", 0..1);
        taker.once().exits(0);
        broker.count("n.a", 1..9);
        if purges {
            broker.api("STREAM.PURGE.N", Value::Null);
        }
        let log = taker.once().exits(1).stderr;
        assert!(
            log.contains(&format!("the stream `N` dropped {dropped} of its messages")),
            "{log}"
        );
        taker.once().exits(0);
        assert_eq!(taker.lines(OUT), kept);
    }
}

#[test]
#[ignore = "needs nats-server"]
fn a_consumer_with_a_subject_is_told_only_of_drops_that_it_had_not_looked_at() {
    let broker = Broker::start();
    broker.create_with(json!({"max_msgs": 3}));
    broker.count("n.mine", 0..5);
    let taker = Scratch::with_flow(&broker.flow("", &consumer("subject: n.mine")));
    for _ in 0..3 {
        taker.once().exits(0);
        broker.count("n.other", 0..3);
    }
    broker.count("n.mine", 5..9);
    assert!(taker.once().exits(1).stderr.contains("the count includes other subjects"));
    assert_eq!(taker.lines(OUT), ["2", "3", "4", "6", "7", "8"]);
}

#[test]
#[ignore = "needs nats-server"]
fn what_another_engine_took_or_another_server_holds_is_no_gap() {
    let (one, other) = (Broker::start(), Broker::start());
    [&one, &other].iter().for_each(|it| it.create_with(json!({"max_msgs": 3})));
    let nodes = [(); 2].map(|()| Scratch::with_flow(&one.flow("", &consumer(""))));
    for (turn, node) in nodes.iter().cycle().take(4).enumerate() {
        one.count("n.a", 3 * turn..3 * turn + 3);
        node.once().exits(0);
    }
    other.count("n.a", 0..30);
    for broker in [&other, &one] {
        nodes[0].flow(&broker.flow("", &consumer("")));
        nodes[0].once().exits(0);
    }
    assert_eq!(nodes[0].lines(OUT), ["0", "1", "2", "6", "7", "8", "27", "28", "29"]);
}

#[test]
#[ignore = "needs nats-server"]
fn a_consumer_that_was_deleted_does_not_skip_to_the_end_again() {
    let broker = Broker::start();
    broker.create("N", "n.>");
    broker.count("n.a", 0..2);
    let taker = Scratch::with_flow(&broker.flow("", &consumer("start: latest")));
    taker.once().exits(0);
    broker.api("CONSUMER.DELETE.N.c", Value::Null);
    broker.count("n.a", 2..4);
    taker.once().exits(0);
    assert_eq!(taker.lines(OUT), ["2", "3"]);
}

#[test]
#[ignore = "needs nats-server"]
fn flowfiles_that_were_purged_from_a_via_are_reported() {
    let broker = Broker::start();
    let flow = |end| broker.flow("", &pair(100, end, "via: bus, back_pressure: {count: 50}"));
    let scratch = Scratch::with_flow(&flow("{type: Hold}"));
    scratch.once().exits(0);
    let name = broker.stream("flowfile_t")["config"]["name"].take();
    broker.api(&format!("STREAM.PURGE.{}", name.as_str().unwrap()), Value::Null);
    scratch.flow(&flow(SAVE));
    assert!(scratch.once().exits(1).stderr.contains("dropped 50 of its messages"));
}

#[test]
#[ignore = "needs nats-server"]
fn a_message_that_cannot_be_parsed_is_one_dead_letter_and_the_others_keep_their_order() {
    let broker = Broker::start();
    broker.create("N", "n.>");
    let flow = broker.flow("takeover: 1h", &consumer(""));
    let (running, once) = (Scratch::with_flow(&flow), Scratch::new());
    let mut engine = running.start(&[]);
    for (at, (subject, headers)) in UNREADABLE.into_iter().enumerate() {
        broker.count("n.a", 60 * at..60 * at + 30);
        broker.publish_raw(subject, headers);
        broker.count("n.a", 60 * at + 30..60 * at + 60);
    }
    engine.until(|| running.lines(OUT).len() >= 360 && running.count("t/take.failure") >= 6);
    engine.stop().exits(0);
    once.flow(&flow.replace("consumer: c", "consumer: d"));
    briefly(&once).exits(3);
    for scratch in [running, once] {
        briefly(&scratch).exits(0);
        assert_eq!((scratch.lines(OUT), scratch.count("t/take.failure")), (numbers(360), 6));
        let dead = scratch.run(["queue", "list", "--json", "t/take.failure"]).exits(0).stdout;
        assert!(
            dead.contains(r"message 31 has a header that cannot be read: `Who: Jos\\xe9`"),
            "{dead}"
        );
    }
}

#[test]
#[ignore = "needs nats-server"]
fn a_message_that_cannot_be_parsed_does_not_stop_a_via() {
    let broker = Broker::start();
    let flow = |count| broker.flow("takeover: 1h", &pair(count, SAVE, "via: bus"));
    let scratch = Scratch::with_flow(&flow(2));
    scratch.once().exits(0);
    broker.publish_raw(subject(&broker, "inline").as_bytes(), UNREADABLE[0].1);
    let alert = "on_failure: alert\nprocessors:\n  alert: {type: Hold}";
    scratch.flow(&flow(5).replace("processors:", alert));
    briefly(&scratch).exits(3);
    assert_eq!(scratch.count("t/on_failure.success:alert"), 1);
    assert_eq!((sorted_numbers(scratch.lines(OUT)), broker.holds("flowfile_t")), (numbers(5), 0));
}

#[test]
#[ignore = "needs nats-server"]
fn requests_keep_within_the_limits_of_the_consumer() {
    let broker = Broker::start();
    broker.create("N", "n.>");
    let mut messages = numbers(30);
    messages[10] = "x".repeat(5000);
    broker.publish("n.a", &HeaderMap::new(), &messages);
    for name in ["c", "d"] {
        let config = json!({
            "durable_name": name, "ack_policy": "explicit",
            "max_batch": 7, "max_expires": 2_000_000_000u64, "max_bytes": 1000,
        });
        let body = json!({"stream_name": "N", "config": config});
        assert!(broker.api(&format!("CONSUMER.DURABLE.CREATE.N.{name}"), body)["error"].is_null());
    }
    let flow = broker.flow("", &consumer(""));
    let once = Scratch::with_flow(&flow);
    briefly(&once).exits(0);
    let running = Scratch::with_flow(&flow.replace("consumer: c", "consumer: d"));
    running.start(&[]).until(|| running.lines(OUT).len() >= 30);
    assert_eq!([once.lines(OUT), running.lines(OUT)], [messages.clone(), messages]);
}

#[test]
#[ignore = "needs nats-server"]
fn a_via_keeps_within_the_limits_of_the_server() {
    let settings = "jetstream {store_dir: js, limits {max_request_batch: 16}}";
    let broker = Broker::with(Scratch::new(), settings);
    let scratch = Scratch::with_flow(&broker.flow("", &pair(100, SAVE, "via: bus")));
    briefly(&scratch).exits(0);
    assert_eq!(sorted_numbers(scratch.lines(OUT)), numbers(100));
}

#[test]
#[ignore = "needs nats-server"]
fn a_denied_subject_that_an_expression_named_fails_alone() {
    for (denied, subject, count, failed) in [
        ("n.2", "n.${generate.index}", 5, 1),
        ("n.0", "n.${generate.index}", 5, 1),
        ("n.0.*", "n.${generate.index:mod(2)}.${generate.index}", 900, 450),
    ] {
        let broker = denying(denied);
        let scratch = Scratch::with_flow(&broker.flow("", &publisher(count, subject)));
        let log = briefly(&scratch).exits(3).stderr;
        assert!(log.contains("permissions violation") && !log.contains("trying again"), "{log}");
        assert_eq!(
            [scratch.count("t/end.failure"), broker.holds("N")],
            [failed, count as u64 - failed]
        );
    }
}

#[test]
#[ignore = "needs nats-server"]
fn credentials_that_are_refused_or_may_publish_nothing_leave_the_queue_waiting() {
    let broker = denying("n.>");
    for (login, subject, words) in [
        ("", "n.all", "permissions violation"),
        ("", "n.${generate.index}", "permissions violation"),
        ("user: me, password: wrong", "n.all", "refused the credentials"),
    ] {
        let scratch = Scratch::with_flow(&broker.flow(login, &publisher(5, subject)));
        let Output { stdout, stderr, .. } = briefly(&scratch).exits(1);
        assert!((stdout + &stderr).contains(words), "{stderr}");
        assert_eq!([scratch.count("t/make.success:end"), scratch.count("t/end.failure")], [5, 0]);
    }
}

#[test]
#[ignore = "needs nats-server"]
fn a_full_account_leaves_the_queue_waiting() {
    let settings = "accounts {A {jetstream {max_file: 20000}, users: [{user: me, password: x}]}}
no_auth_user: me";
    let broker = Broker::with(Scratch::new(), settings);
    broker.create("N", "n.>");
    let flow = pair(50, "{type: PublishNats, properties: {service: bus, subject: n.all}}", "");
    let flow = flow.replace("text: '${generate.index}'", "size: 1 KiB");
    let scratch = Scratch::with_flow(&broker.flow("", &flow));
    briefly(&scratch).exits(1);
    assert_eq!(scratch.count("t/end.failure"), 0);
    assert_eq!(scratch.count("t/make.success:end") + broker.holds("N"), 50);
}
