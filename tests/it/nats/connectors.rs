//! ConsumeNats and PublishNats.

use async_nats::HeaderMap;
use serde_json::{Value, json};

use super::via::pair;
use super::{Broker, distinct};
use crate::lineage::SAVE;
use crate::running::numbers;
use crate::servers::certificates;
use crate::support::Scratch;

pub const OUT: &str = "out/all";
const PUBLISH: &str = "{type: PublishNats, batch: 100, properties: {service: bus, subject: n.all}}";

pub fn consumer(more: &str) -> String {
    format!(
        "
processors:
  take: {{type: ConsumeNats, batch: 100, properties: {{service: bus, stream: N, consumer: c, {more}}}}}
  save: {SAVE}
connections: [{{from: take, to: save}}]"
    )
}

#[test]
#[ignore = "needs nats-server"]
fn a_numbered_stream_survives_kills_of_both_engines_and_an_outage_of_the_server() {
    const COUNT: usize = 6000;
    let mut broker = Broker::start();
    broker.create("N", "n.>");
    let giver = Scratch::with_flow(&broker.flow("", &pair(COUNT, PUBLISH, "")));
    let taker = Scratch::with_flow(&broker.flow("takeover: 2s", &consumer("")));
    let got = || distinct(&[&taker], OUT).len();
    for (round, enough) in [500, 1500, 3000, COUNT].into_iter().enumerate() {
        let (_giving, mut taking) = (giver.start(&[]), taker.start(&[]));
        taking.until(|| got() >= enough);
        if round == 1 {
            broker.server.kill();
            taking.until_logged("cannot connect to `bus`");
            broker.server.restart();
            let before = got();
            taking.until(|| got() > before || before == COUNT);
        }
    }
    assert_eq!(distinct(&[&taker], OUT), (0..COUNT).collect());
}

#[test]
#[ignore = "needs nats-server"]
fn order_subjects_and_headers_are_kept_and_once_repeats_nothing() {
    let broker = Broker::start();
    broker.create("N", "n.>");
    let publish = r#"{type: PublishNats, properties: {service: bus, subject: "n.${generate.index:mod(2)}", headers: {trace-id: "é ${generate.index}"}}}"#;
    Scratch::with_flow(&broker.flow("", &pair(600, publish, ""))).once().exits(0);
    let mut twice = HeaderMap::new();
    ["a", "b"].into_iter().for_each(|value| twice.append("Trace-Id", value));
    broker.publish("n.1", &twice, &["last".into()]);

    let taker = Scratch::with_flow(
        &broker.flow("takeover: 1m", &consumer("subject: n.1, headers: [Trace-Id]")),
    );
    taker.once().exits(0);
    assert!(taker.once().exits(0).stdout.contains("Nothing was new"));
    let odd = numbers(600).into_iter().skip(1).step_by(2);
    assert_eq!(taker.lines(OUT), Vec::from_iter(odd.chain(["last".into()])));
    for (header, sequence) in [("é 7", 8), ("a, b", 601)] {
        let told = taker.run(["lineage", "--attr", &format!("Trace-Id={header}")]).stdout;
        assert!(told.contains(&format!("nats.sequence = {sequence}\n")), "{told}");
        assert!(
            told.contains("nats.subject = n.1") && told.contains("nats.timestamp = 2"),
            "{told}"
        );
    }

    taker.flow(&broker.flow("", &consumer("subject: n.0")));
    taker.start(&[]).until_logged("the consumer `c` takes `n.1`, and not `n.0`");
    taker.flow(&broker.flow("", &consumer("").replace("stream: N", "stream: M")));
    taker.start(&[]).until_logged("there is no stream `M`");
}

#[test]
#[ignore = "needs nats-server"]
fn a_schedule_takes_what_came_since_its_last_tick() {
    let broker = Broker::start();
    broker.create("N", "n.>");
    broker.publish("n.a", &HeaderMap::new(), &["old".into()]);
    let flow = consumer("start: latest").replace("batch: 100", "batch: 7, schedule: {every: 50ms}");
    let taker = Scratch::with_flow(&broker.flow("takeover: 1m", &flow));
    let mut engine = taker.start(&[]);
    engine.until(|| broker.api("CONSUMER.INFO.N.c", Value::Null)["error"].is_null());
    for part in numbers(60).chunks(30) {
        broker.publish("n.a", &HeaderMap::new(), part);
        engine.until(|| taker.lines(OUT).last() == part.last());
    }
    assert_eq!(taker.lines(OUT), numbers(60));
}

#[test]
#[ignore = "needs nats-server"]
fn what_cannot_be_published_fails_alone() {
    let broker = Broker::start();
    broker.create("N", "n.>");
    let flow = r#"
processors:
  read: {type: GetFile, properties: {directory: in}}
  send:
    type: PublishNats
    retry: {attempts: 2, backoff: 1ms}
    properties: {service: bus, subject: "${filename:substringBefore('+')}", headers: {Name: "${filename}"}}
connections: [{from: read, to: send}]"#;
    let scratch = Scratch::with_flow(&broker.flow("", flow));
    let cases = [
        ("n.a b", 1, "holds a space"),
        ("n.>", 1, "holds a wildcard"),
        ("n..a", 1, "has an empty part"),
        ("$KV.b.k", 1, "is one of the server's own"),
        ("n.a+\nOther: x", 1, "would hold a line end"),
        ("n.server", 2_000_000, "the server's limit of 1048576"),
        ("n.stream", 200_000, "exceeds maximum"),
        ("elsewhere", 1, "no stream takes the subject"),
    ];
    for (name, size, _) in cases.iter().chain(&[("n.first", 0, ""), ("n.second", 9, "")]) {
        scratch.write(&format!("in/{name}"), vec![b'x'; *size]);
    }
    scratch.once().exits(3);
    let dead = scratch.run(["queue", "list", "--json", "t/send.failure"]).exits(0).stdout;
    cases.iter().for_each(|(_, _, reason)| assert!(dead.contains(reason), "{reason}: {dead}"));
    assert_eq!([scratch.count("t/send.failure"), broker.holds("N")], [8, 2]);
}

#[test]
#[ignore = "needs nats-server"]
fn a_header_can_give_the_id_by_which_repeats_are_dropped() {
    let broker = Broker::start();
    broker.create("N", "n.>");
    let publish =
        PUBLISH.replace("n.all", "n.all, headers: {nats-msg-id: '${generate.index:mod(3)}'}");
    Scratch::with_flow(&broker.flow("", &pair(10, &publish, ""))).once().exits(0);
    assert_eq!(broker.api("STREAM.INFO.N", Value::Null)["state"]["messages"], json!(3));
}

#[test]
#[ignore = "needs nats-server"]
fn a_wrong_password_gives_a_clear_message_without_the_secret() {
    let settings = "authorization {user: me, password: right-marker}";
    let broker = Broker::with(Scratch::new(), settings);
    for (flow, name) in [(consumer(""), "take"), (pair(1, PUBLISH, ""), "end")] {
        let scratch = Scratch::with_flow(&broker.flow("user: me, password: wrong-marker", &flow));
        let mut engine = scratch.start(&["--log-level", "debug"]);
        engine.until_logged(&format!("t/{name}: `bus` refused the credentials"));
        assert!(!format!("{:?}", engine.stop().exits(0)).contains("-marker"));
    }
    let right = broker.flow("user: me, password: right-marker", &pair(1, SAVE, "via: bus"));
    assert!(Scratch::with_flow(&right).once().exits(0).stdout.contains("1 done"));
}

#[test]
#[ignore = "needs nats-server"]
fn tls_is_verified_both_ways() {
    let folder = Scratch::new();
    certificates(&folder);
    let settings = "tls {cert_file: server.pem, key_file: server.key, ca_file: ca.pem, verify: true, timeout: 60}";
    let broker = Broker::with(folder, settings);
    let flow = |ca: &str| {
        let tls = format!("tls: {{ca: {ca}.pem, cert: client.pem, key: client.key}}");
        broker.flow(&tls, &pair(3, SAVE, "via: bus"))
    };
    let scratch = &broker.folder;
    scratch.flow(&flow("other-ca"));
    let mut engine = scratch.start(&[]);
    engine.until_logged("invalid peer certificate");
    scratch.flow(&flow("ca"));
    engine.until(|| distinct(&[scratch], OUT).len() == 3);
}
