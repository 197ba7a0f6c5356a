//! ConsumeKafka and PublishKafka, against librdkafka's mock cluster.

use std::collections::BTreeSet;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::message::{Header, Headers, OwnedHeaders, OwnedMessage};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde_json::json;

use super::gate::{Gate, server_tls};
use super::harness::{
    Broker, HELD, PASSWORD, assert_refused, assert_stops_and_power_cuts_lose_nothing,
    assert_stream_survives, assert_waits, listed, reasons, try_once,
};
use crate::running::numbers;
use crate::servers::certificates;
use crate::support::{PATIENCE, Scratch};

/// The mock makes each rebalance last about as long as the session's timeout.
const TOPICS: [&str; 2] = ["topic: n", "topics: [n], group: g, session_timeout: 4s"];

struct Cluster {
    mock: MockCluster<'static, DefaultProducerContext>,
    port: u16,
}

fn at(port: u16) -> Broker {
    Broker { types: ["Kafka", "Kafka"], settings: format!("brokers: '127.0.0.1:{port}'") }
}

impl Cluster {
    /// One broker, with the topic `n`.
    fn new(partitions: i32) -> Self {
        let mock = MockCluster::new(1).unwrap();
        mock.create_topic("n", partitions, 1).unwrap();
        let port = mock.bootstrap_servers().strip_prefix("127.0.0.1:").unwrap().parse().unwrap();
        Self { mock, port }
    }

    fn client<T: rdkafka::config::FromClientConfig>(&self) -> T {
        let mut settings = ClientConfig::new();
        settings.set("bootstrap.servers", self.mock.bootstrap_servers()).set("group.id", "g");
        settings.set("enable.auto.commit", "false").create().unwrap()
    }

    /// With another client than ours.
    fn produce<'a>(&self, records: impl IntoIterator<Item = BaseRecord<'a, [u8], str>>) {
        let producer: BaseProducer = self.client();
        records.into_iter().for_each(|it| producer.send(it).map_err(|it| it.0).unwrap());
        producer.flush(PATIENCE).unwrap();
    }

    /// All that one partition holds.
    fn messages(&self, topic: &str, partition: i32) -> Vec<OwnedMessage> {
        let (consumer, mut list) = (self.client::<BaseConsumer>(), TopicPartitionList::new());
        list.add_partition_offset(topic, partition, Offset::Beginning).unwrap();
        consumer.assign(&list).unwrap();
        let count = consumer.fetch_watermarks(topic, partition, PATIENCE).unwrap().1;
        (0..count).map(|_| consumer.poll(PATIENCE).unwrap().unwrap().detach()).collect()
    }

    /// The sum of the group's offsets in `n`.
    fn committed(&self, partitions: i32) -> u64 {
        let mut list = TopicPartitionList::new();
        list.add_partition_range("n", 0, partitions - 1);
        let list = self.client::<BaseConsumer>().committed_offsets(list, PATIENCE).unwrap();
        list.elements().iter().map(|it| it.offset().to_raw().unwrap().max(0) as u64).sum()
    }
}

fn values(messages: &[OwnedMessage]) -> Vec<String> {
    messages.iter().map(|it| it.payload_view::<str>().unwrap().unwrap().trim().into()).collect()
}

#[test]
fn a_numbered_stream_survives_kills_and_an_outage() {
    let Cluster { mock, port } = Cluster::new(1);
    let set_up = |is_up| if is_up { mock.broker_up(1) } else { mock.broker_down(1) }.unwrap();
    assert_stream_survives(&at(port).with("timeout: 3s"), TOPICS, set_up);
}

#[test]
#[ignore = "needs root, to mount a file system"]
fn a_stop_repeats_nothing_and_a_power_cut_loses_nothing() {
    let cluster = Cluster::new(1);
    assert_stops_and_power_cuts_lose_nothing(&at(cluster.port), TOPICS);
}

#[test]
fn a_login_over_tls_works_and_a_wrong_password_is_named_and_not_shown() {
    let (cluster, home) = (Cluster::new(1), Scratch::new());
    certificates(&home);
    let gate = Gate { tls: Some(server_tls(&home)), password: Some(PASSWORD), ..Gate::default() };
    let port = gate.open(cluster.port);
    let login = |ca: &str, mechanism: &str| {
        let sasl = format!("{{mechanism: {mechanism}, username: me, password: '#{{password}}'}}");
        at(port).with(&format!("tls: {{ca: {:?}}}, sasl: {sasl}", home.path().join(ca)))
    };
    for mechanism in ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] {
        let words = format!("invalid credentials with {mechanism}");
        assert_refused(&login("ca.pem", mechanism), TOPICS, "n0t-this-one", &words);
    }
    assert_refused(&login("other-ca.pem", "PLAIN"), TOPICS, PASSWORD, "certificate verify failed");

    let broker = login("ca.pem", "PLAIN");
    try_once(&Scratch::with_flow(&broker.counting(100, TOPICS[0])), PASSWORD).exits(0);
    let to = Scratch::with_flow(&broker.saving(TOPICS[1]));
    try_once(&to, PASSWORD).exits(0);
    assert_eq!(to.lines("all"), numbers(100));
}

#[test]
fn a_topic_that_is_denied_and_a_cluster_that_is_down_are_named() {
    let Cluster { mock, port } = Cluster::new(1);
    mock.topic_error("n", RDKafkaRespErr::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED).unwrap();
    assert_refused(&at(port), TOPICS, PASSWORD, "Topic authorization failed");
    mock.broker_down(1).unwrap();
    assert_refused(&at(port), TOPICS, PASSWORD, "Connection refused");
}

#[test]
fn keys_headers_and_tombstones_become_attributes_and_once_takes_each_message_once() {
    let cluster = Cluster::new(3);
    cluster.mock.create_topic("o", 2, 1).unwrap();
    let header = |key, value: &[u8]| OwnedHeaders::new().insert(Header { key, value: Some(value) });
    let to = |topic| BaseRecord::to(topic).partition(1).timestamp(1234);
    cluster.produce([
        to("n").key("é".as_bytes()).payload("a").headers(header("trace", b"t-1")),
        to("n").key(&b"gone"[..]).headers(header("other", b"\xff")),
        to("n").key(&b"\xff\x01"[..]).payload("b"),
        to("n").payload("c").headers(header("trace", b"\xfe")),
        to("o").payload(""),
    ]);
    let consume = "topics: [o, n], group: g, headers: [trace], session_timeout: 4s";
    let scratch = Scratch::with_flow(&at(cluster.port).holding(consume, 100));
    scratch.once().exits(3);
    scratch.once().exits(0);
    let names = ["topic", "partition", "offset", "timestamp", "key", "tombstone"];
    let facts = |it: serde_json::Value| {
        json!([names.map(|name| &it[format!("kafka.{name}")]), it["trace"], it["other"]])
    };
    let wanted = json!([
        [["n", "1", "0", "1234", "é", "false"], "t-1", null],
        [["n", "1", "1", "1234", "gone", "true"], null, null],
        [["o", "1", "0", "1234", null, "false"], null, null]
    ]);
    assert_eq!(json!(Vec::from_iter(listed(&scratch, HELD).into_iter().map(facts))), wanted);
    let why = [
        "the key is not UTF-8 text; set `key_encoding: hex`",
        "the header `trace` is not UTF-8 text",
    ];
    assert_eq!(reasons(&scratch, "take"), why);
    assert_eq!(listed(&scratch, "t/take.failure")[0]["kafka.key"], "ff01");
}

#[test]
fn keys_headers_and_tombstones_are_published() {
    let cluster = Cluster::new(2);
    let publish = "topic: n, partition: '${generate.index:divide(3):multiply(7):plus(1)}', \
        key: 'ff0${generate.index}', key_encoding: hex, tombstone: '${generate.index:equals(1)}', \
        headers: {n: '#${generate.index}', none: ''}, compression: zstd";
    let scratch = Scratch::with_flow(&at(cluster.port).counting(4, publish));
    scratch.once().exits(3);
    assert!(reasons(&scratch, "send")[0].contains("Unknown partition"));
    let messages = cluster.messages("n", 1);
    assert_eq!(messages.len(), 3);
    for (message, at) in messages.iter().zip(0u8..) {
        assert_eq!(message.key().unwrap(), [0xff, at]);
        assert_eq!(message.payload(), (at != 1).then_some(&[b'0' + at][..]));
        let headers = Vec::from_iter(message.headers().unwrap().iter());
        assert_eq!(Vec::from_iter(headers.iter().map(|it| it.key)), ["n", "flowfile.uuid"]);
        assert_eq!(headers[0].value.unwrap(), [b'#', b'0' + at]);
    }
}

#[test]
fn a_message_that_is_too_large_for_us_or_the_broker_fails_alone_and_order_holds() {
    let cluster = Cluster::new(1);
    cluster.mock.apiversion(RDKafkaApiKey::Produce, Some(3), Some(7)).unwrap();
    let port = Gate { max_bytes: Some(5000), ..Gate::default() }.open(cluster.port);
    let width =
        "${generate.index:equals(3):ifElse(20000, ${generate.index:equals(9):ifElse(6000, 2)})}";
    let make =
        format!(r#"properties: {{count: 16, text: '${{generate.index:padRight({width}, " ")}}'}}"#);
    let scratch = Scratch::with_flow(&at(port).publishing(&make, "topic: n, max_size: 15 KB"));
    scratch.once().exits(3);
    let reasons = reasons(&scratch, "send");
    assert_eq!(reasons[0], "the content has 20000 bytes, and `max_size` allows 15000");
    assert!(reasons.len() == 2 && reasons[1].contains("Message size too large"), "{reasons:?}");
    let mut others = numbers(16);
    others.retain(|number| number != "3" && number != "9");
    assert_eq!(values(&cluster.messages("n", 0)), others);
}

#[test]
fn a_group_that_starts_at_the_end_misses_nothing_between_two_runs() {
    let cluster = Cluster::new(1);
    cluster.produce([BaseRecord::to("n").payload("before")]);
    let to = Scratch::with_flow(&at(cluster.port).saving(&format!("{}, start: latest", TOPICS[1])));
    to.once().exits(0);
    cluster.produce([BaseRecord::to("n").payload("between")]);
    to.once().exits(0);
    assert_eq!(to.lines("all"), ["between"]);
}

#[test]
fn a_partition_that_is_new_to_a_group_that_starts_at_the_end_is_read_from_its_start() {
    let (cluster, mut known) = (Cluster::new(4), TopicPartitionList::new());
    known.add_partition_range("n", 0, 2);
    known.set_all_offsets(Offset::Offset(0)).unwrap();
    cluster.client::<BaseConsumer>().commit(&known, CommitMode::Sync).unwrap();
    let all = numbers(4);
    cluster.produce((0..4).map(|at| BaseRecord::to("n").partition(at as i32).payload(&*all[at])));
    let to = Scratch::with_flow(&at(cluster.port).saving(&format!("{}, start: latest", TOPICS[1])));
    to.once().exits(0);
    assert_eq!(BTreeSet::from_iter(to.lines("all")), BTreeSet::from_iter(all));
}

#[test]
fn a_group_that_has_lost_its_offsets_does_not_skip_to_the_end_again() {
    let cluster = Cluster::new(1);
    let flow = at(cluster.port).saving(&format!("{}, start: latest", TOPICS[1]));
    let to = Scratch::with_flow(&flow);
    to.once().exits(0);
    // The mock never lets offsets expire, so the state is made to speak of a group that has none.
    let state = to.run(["state", "show", "--json", "t/take"]).exits(0).json();
    let key = state["key"].as_str().unwrap().replace("/g/", "/idle/");
    to.run(["state", "set", "t/take", &key, "true"]).exits(0);
    to.flow(&flow.replace("group: g", "group: idle"));
    cluster.produce([BaseRecord::to("n").payload("meanwhile")]);
    assert!(to.once().exits(1).stderr.contains("has lost its offsets in `n`"));
    assert_eq!(to.lines("all"), ["meanwhile"]);
}

#[test]
fn credentials_that_are_refused_or_may_publish_nothing_leave_the_queue_waiting() {
    let cluster = Cluster::new(1);
    let port = Gate { password: Some(PASSWORD), ..Gate::default() }.open(cluster.port);
    let sasl = "sasl: {mechanism: PLAIN, username: me, password: '#{password}'}";
    assert_waits(&at(port).with(sasl), TOPICS[0], "n0t-this-one");
    let denied = RDKafkaRespErr::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
    ["n", "n0"].iter().for_each(|topic| cluster.mock.topic_error(topic, denied).unwrap());
    for topic in ["topic: n", "topic: 'n${generate.index:mod(1)}'"] {
        assert_waits(&at(cluster.port), topic, PASSWORD);
    }
    cluster.mock.create_topic("n1", 1, 1).unwrap();
    let some =
        Scratch::with_flow(&at(cluster.port).counting(4, "topic: 'n${generate.index:mod(2)}'"));
    some.once().exits(3);
    assert_eq!(reasons(&some, "send").len(), 2);
    assert_eq!(values(&cluster.messages("n1", 0)), ["1", "3"]);
}

#[test]
fn under_back_pressure_it_commits_only_what_it_stored_and_shares_with_an_engine_that_joins() {
    const COUNT: usize = 12_000;
    let cluster = Cluster::new(4);
    let (broker, all) = (at(cluster.port), numbers(COUNT));
    let record = |at: usize| BaseRecord::to("n").partition(at as i32 % 4).payload(all[at].as_str());
    cluster.produce((0..COUNT).map(record));
    let slow = Scratch::with_flow(&broker.holding(TOPICS[1], 7));
    let mut first = slow.start(&[]);
    first.until(|| cluster.committed(4) > 0);
    assert_eq!((cluster.committed(4), slow.count(HELD)), (7, 7));

    let fast = Scratch::with_flow(&broker.saving(TOPICS[1]));
    let mut second = fast.start(&[]);
    second.until(|| fast.lines("all").len() >= COUNT / 2 - 7);
    slow.flow(&broker.saving(TOPICS[1]));
    let seen = || BTreeSet::from_iter(slow.lines("all").into_iter().chain(fast.lines("all")));
    first.until(|| seen().len() == COUNT && cluster.committed(4) == COUNT as u64);
    assert!(slow.lines("all").len() > 7, "it lost its place in the group:\n{}", first.log());
}
