//! ConsumeMQTT and PublishMQTT, against Mosquitto.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::Command;

use bytes::BytesMut;
use rumqttc::v5::mqttbytes::v5::Packet;
use rumqttc::{Client, Event, Incoming, MqttOptions, Outgoing, QoS};
use rustix::process::Signal;
use serde_json::json;

use super::harness::{
    Broker, HELD, PASSWORD, assert_refused, assert_stops_and_power_cuts_lose_nothing,
    assert_stream_survives, assert_waits, distinct, goes_on, listed, reasons, try_once,
};
use crate::running::numbers;
use crate::servers::{Server, certificates, free_port, installed};
use crate::support::{Output, Scratch, repo};

const TOPICS: [&str; 2] = ["topic: n/1", "topics: [n/#]"];
const OPEN: &str = "allow_anonymous true";
const VERSIONS: [&str; 2] = ["version: v5", "version: v3"];

/// `settings` may name files in `home` as `HOME/name`.
fn mosquitto(home: &Scratch, settings: &str) -> (Server, Broker) {
    let (mut command, port) = (Command::new(installed("mosquitto")), free_port());
    let settings = format!(
        "user root\nlistener {port} 127.0.0.1\nmax_queued_messages 0\nset_tcp_nodelay true
persistence true\npersistence_location HOME/\n{settings}\n"
    );
    let settings = settings.replace("HOME", home.path().to_str().unwrap());
    command.arg("-c").arg(home.write("mosquitto.conf", settings));
    (Server::start(command, port, home), at("mqtt", port))
}

fn at(scheme: &str, port: u16) -> Broker {
    Broker { types: ["Mqtt", "MQTT"], settings: format!("url: '{scheme}://127.0.0.1:{port}'") }
}

/// Publishes with another client than ours.
fn publish(server: &Server, topic: &str, qos: QoS, retain: bool, payload: &[u8]) {
    let mut options = MqttOptions::new("other", "127.0.0.1", server.port);
    options.set_max_packet_size(1 << 10, 64 << 20);
    let (client, mut connection) = Client::new(options, 1);
    client.publish(topic, qos, retain, payload).unwrap();
    let is_done = |event: Event| match event {
        Event::Incoming(Incoming::PubAck(_)) => true,
        Event::Outgoing(Outgoing::Publish(_)) => qos == QoS::AtMostOnce,
        _ => false,
    };
    assert!(connection.iter().map(Result::unwrap).any(is_done));
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_numbered_stream_survives_kills_and_an_outage() {
    for version in VERSIONS {
        let home = Scratch::new();
        let (mut server, broker) = mosquitto(&home, OPEN);
        // Mosquitto keeps its queues in memory, and saves them when it is told to stop.
        let set_up = |is_up| if is_up { server.restart() } else { server.end(Signal::TERM) };
        assert_stream_survives(&broker.with(version), TOPICS, set_up);
    }
}

#[test]
#[ignore = "needs Mosquitto, and root, to mount a file system"]
fn a_stop_repeats_nothing_and_a_power_cut_loses_nothing() {
    let home = Scratch::new();
    let (_server, broker) = mosquitto(&home, OPEN);
    assert_stops_and_power_cuts_lose_nothing(&broker, TOPICS);
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_wrong_password_is_named_and_not_shown() {
    let home = Scratch::new();
    let passwd = installed("mosquitto_passwd");
    let file = home.write("passwords", "");
    Output::of(Command::new(passwd).arg("-b").arg(file).args(["me", PASSWORD])).exits(0);
    let (_server, broker) = mosquitto(&home, "password_file HOME/passwords");
    for version in VERSIONS {
        let broker = broker.with(version).with("username: me, password: '#{password}'");
        assert_refused(&broker, TOPICS, "n0t-this-one", "check `username` and `password`");
        try_once(&Scratch::with_flow(&broker.counting(3, TOPICS[0])), PASSWORD).exits(0);
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn tls_verifies_both_sides() {
    let home = Scratch::new();
    certificates(&home);
    let files = "cafile HOME/ca.pem\ncertfile HOME/server.pem\nkeyfile HOME/server.key";
    let settings = format!("{OPEN}\n{files}\nrequire_certificate true");
    let (server, _) = mosquitto(&home, &settings);
    let tls = |files: &str| {
        let files = files.replace("HOME", home.path().to_str().unwrap());
        at("mqtts", server.port).with(&format!("tls: {{{files}}}"))
    };
    let broker = tls("ca: HOME/ca.pem, cert: HOME/client.pem, key: HOME/client.key");
    let to = Scratch::with_flow(&broker.saving(TOPICS[1]));
    to.once().exits(0);
    Scratch::with_flow(&broker.counting(500, TOPICS[0])).once().exits(0);
    to.once().exits(0);
    assert_eq!(to.lines("all"), numbers(500));

    assert_refused(&tls("ca: HOME/other-ca.pem"), TOPICS, PASSWORD, "UnknownIssuer");
    assert_refused(&tls("ca: HOME/ca.pem"), TOPICS, PASSWORD, "`s` at mqtts://127.0.0.1:");
    assert_refused(&tls("ca: HOME/absent.pem"), TOPICS, PASSWORD, "absent.pem");
}

#[test]
#[ignore = "needs Mosquitto"]
fn once_takes_the_backlog_and_then_nothing() {
    let home = Scratch::new();
    let (_server, broker) = mosquitto(&home, OPEN);
    for (version, count) in VERSIONS.into_iter().zip([4500, 70]) {
        let (broker, to) = (broker.with(version), Scratch::new());
        to.flow(&broker.saving(TOPICS[1]));
        to.once().exits(0);
        Scratch::with_flow(&broker.counting(count, TOPICS[0])).once().exits(0);
        for _ in 0..2 {
            to.once().exits(0);
            assert_eq!(to.lines("all"), numbers(count));
        }
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn messages_of_any_size_and_kind_arrive_with_their_attributes() {
    let large: Vec<u8> = (0..5_000_003u32).map(|at| (at % 251) as u8).collect();
    for version in VERSIONS {
        let home = Scratch::new();
        let (server, broker) = mosquitto(&home, OPEN);
        publish(&server, "n/kept é", QoS::AtLeastOnce, true, b"old");
        let to = Scratch::with_flow(&broker.with(version).holding(TOPICS[1], 100));
        let mut engine = to.start(&[]);
        engine.until(|| to.count(HELD) == 1);
        publish(&server, "n/large", QoS::AtLeastOnce, false, &large);
        publish(&server, "n/empty", QoS::AtMostOnce, false, b"");
        engine.until(|| to.count(HELD) == 3);
        let facts = |it: &serde_json::Value| {
            json!([it["mqtt.topic"], it["mqtt.qos"], it["mqtt.isRetained"], it["mqtt.isDuplicate"]])
        };
        let wanted = json!([
            ["n/kept é", "1", "true", "false"],
            ["n/large", "1", "false", "false"],
            ["n/empty", "0", "false", "false"]
        ]);
        assert_eq!(json!(Vec::from_iter(listed(&to, HELD).iter().map(facts))), wanted);
        to.run(["queue", "export", HELD, "out"]).exits(0);
        let read = |name| std::fs::read(to.path().join("out").join(name)).unwrap();
        assert!(to.files("out").into_iter().any(|name| read(name) == large));
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_message_that_cannot_be_published_fails_alone() {
    let home = Scratch::new();
    home.write("acl", "topic readwrite n/#\n");
    let limits = "acl_file HOME/acl\nmax_packet_size 900\nmessage_size_limit 300";
    let (_server, broker) = mosquitto(&home, &format!("{OPEN}\n{limits}"));
    let to = Scratch::with_flow(&broker.holding("topics: [n/#], user_properties: [note]", 100));
    to.once().exits(0);
    let deep = format!("n{}", "/".repeat(200));
    let cases = [
        ("n/+", 1, "are wildcards"),
        ("n/#", 1, "are wildcards"),
        ("$SYS/n", 1, "`$` must be written in the flow"),
        ("n/\\t", 1, "a control character"),
        (&deep, 1, "more than 200 levels"),
        ("private", 1, "not authorized"),
        ("n/a", 500, "the message is too large"),
        ("n/a", 1000, "the broker takes 900"),
        ("n/a", 3000, "`max_size` allows 2000"),
    ];
    let line = |topic: &str, size| format!(r#"{{"to": "{topic}", "x": "{}"}}"#, "x".repeat(size));
    let lines = cases.iter().flat_map(|it| [line(it.0, it.1), line("n/good", 1)]);
    let from = Scratch::with_flow(&format!(
        "services: {{s: {{type: Mqtt, properties: {{{}}}}}}}
processors:
  read: {{type: GetFile, properties: {{directory: in}}}}
  split: {{type: SplitText}}
  look: {{type: EvaluateJsonPath, properties: {{attributes: {{to: $.to}}}}, provides: {{to: string}}}}
  send:
    type: PublishMQTT
    properties: {{service: s, topic: '${{to}}', max_size: 2 KB, user_properties: {{note: '${{fragment.index}}'}}}}
connections: [{{from: read, to: split}}, {{from: split, to: look}}, {{from: look, to: send}}]",
        broker.settings
    ));
    from.write("in/lines", Vec::from_iter(lines).join("\n"));
    from.once().exits(3);
    let reasons = reasons(&from, "send");
    assert_eq!(reasons.len(), cases.len());
    reasons.iter().zip(cases).for_each(|(said, case)| assert!(said.contains(case.2), "{said}"));
    to.once().exits(0);
    let notes = listed(&to, HELD).into_iter().map(|it| it["note"].clone());
    assert!(notes.eq((0..cases.len()).map(|at| json!((2 * at + 1).to_string()))));
}

#[test]
fn only_what_the_broker_acknowledged_is_let_go_and_a_repeat_has_the_same_id() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let broker = at("mqtt", listener.local_addr().unwrap().port());
    // Reads `count` messages, acknowledges those at `places`, and gives their payloads and ids.
    let serve = move |count: usize, places: &[usize]| {
        let (mut stream, mut input) = (listener.accept().unwrap().0, BytesMut::new());
        let mut messages = Vec::new();
        while messages.len() < count {
            match Packet::read(&mut input, None) {
                Ok(Packet::Connect(..)) => stream.write_all(&[0x20, 3, 0, 0, 0]).unwrap(),
                Ok(Packet::Publish(message)) => messages.push(message),
                _ => {
                    let mut byte = [0];
                    stream.read_exact(&mut byte).unwrap();
                    input.extend(byte);
                }
            }
        }
        for at in places {
            stream.write_all(&[0x40, 2, 0, messages[*at].pkid as u8]).unwrap();
        }
        Vec::from_iter(messages.into_iter().map(|it| (it.payload, it.properties.unwrap())))
    };
    let server = std::thread::spawn(move || (serve(5, &[0, 1, 3]), serve(3, &[2, 1, 0])));
    let from = Scratch::with_flow(&broker.counting(5, TOPICS[0]));
    from.once().exits(0);
    let (first, second) = server.join().unwrap();
    assert_eq!(first[2..], second);
    assert_eq!(second[0].1.user_properties[0].0, "flowfile.uuid");
    assert_ne!(second[0].1, second[1].1);
}

#[test]
#[ignore = "needs Mosquitto"]
fn under_back_pressure_it_stays_connected_and_acknowledges_only_what_it_has_stored() {
    let home = Scratch::new();
    let (server, broker) = mosquitto(&home, &format!("{OPEN}\nlog_type all"));
    let (slow, consume) = (broker.with("keep_alive: 4s"), "topics: [n/#], client_id: slow");
    let to = Scratch::with_flow(&slow.holding(consume, 5));
    let mut engine = to.start(&[]);
    engine.until(|| server.log().contains("Sending SUBACK to slow"));
    Scratch::with_flow(&broker.counting(300, TOPICS[0])).once().exits(0);
    let logged = |text: &str| server.log().matches(text).count();
    engine.until(|| logged("PINGREQ from slow") >= 2 && logged("PUBACK from slow") >= 5);
    assert_eq!((to.count(HELD), logged("PUBACK from slow")), (5, 5));
    to.flow(&slow.saving(consume));
    engine.until(|| to.lines("all").len() >= 300);
    assert_eq!((to.lines("all"), logged(" as slow ")), (numbers(300), 1));
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_reload_hands_the_session_over_and_drops_the_topics_that_were_removed() {
    let home = Scratch::new();
    let (server, broker) = mosquitto(&home, OPEN);
    let to = Scratch::with_flow(&broker.saving("topics: [n/#, old]"));
    to.once().exits(0);
    let from = Scratch::with_flow(&broker.streaming(TOPICS[0]));
    let (_sender, mut engine) = (from.start(&[]), to.start(&[]));
    for new in ["a", "b", "c"] {
        goes_on(&mut engine, &to);
        to.flow(&broker.saving(&format!("topics: [n/#, {new}]")));
        let topics = format!(r#"["n/#","{new}"],"confirmed":true"#);
        let state = || to.run(["state", "show", "t/take"]).stdout.replace([' ', '\n'], "");
        engine.until(|| state().contains(&topics));
    }
    publish(&server, "old", QoS::AtLeastOnce, false, b"old");
    publish(&server, "c", QoS::AtLeastOnce, false, b"new");
    engine.until(|| to.lines("all").contains(&"new".into()));
    let log = engine.stop().exits(0).stderr;
    let mut lines = distinct(&to);
    lines.retain(|line| line != "new");
    assert_eq!(lines, numbers(lines.len()));
    assert!(!log.contains("trying again"), "{log}");
    assert!(!server.log().contains("already connected"), "{}", server.log());
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_session_that_the_broker_has_lost_is_reported() {
    let home = Scratch::new();
    let (mut server, broker) = mosquitto(&home, OPEN);
    let to = Scratch::with_flow(&broker.saving(TOPICS[1]));
    to.once().exits(0);
    server.restart();
    assert!(to.once().exits(1).stderr.contains("the broker has not kept the session"));
    to.once().exits(0);
}

#[test]
#[ignore = "needs Mosquitto"]
fn credentials_that_are_refused_or_may_publish_nothing_leave_the_queue_waiting() {
    let [closed, read_only] = [Scratch::new(), Scratch::new()];
    let (_server, broker) = mosquitto(&closed, "allow_anonymous false");
    VERSIONS.iter().for_each(|version| assert_waits(&broker.with(version), TOPICS[0], PASSWORD));
    read_only.write("acl", "topic read #\n");
    let settings = format!("{OPEN}\nacl_file HOME/acl");
    let (_server, broker) = mosquitto(&read_only, &settings);
    for topic in [TOPICS[0], "topic: 'n/${generate.index}'"] {
        assert_waits(&broker, topic, PASSWORD);
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn each_broker_has_its_own_session() {
    let homes = [Scratch::new(), Scratch::new()];
    let [(server, first), (_other, second)] = homes.each_ref().map(|it| mosquitto(it, OPEN));
    let to = Scratch::with_flow(&first.saving("topics: [n/#, old]"));
    to.once().exits(0);
    to.flow(&second.saving(TOPICS[1]));
    to.once().exits(0);
    publish(&server, "n/1", QoS::AtLeastOnce, false, b"meanwhile");
    to.flow(&first.saving(TOPICS[1]));
    to.once().exits(0);
    publish(&server, "old", QoS::AtLeastOnce, false, b"old");
    to.once().exits(0);
    assert_eq!(to.lines("all"), ["meanwhile"]);
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_session_whose_state_names_no_broker_goes_on() {
    let home = Scratch::new();
    let (server, broker) = mosquitto(&home, OPEN);
    let to = Scratch::with_flow(&broker.saving("topics: [n/#], client_id: kept"));
    to.once().exits(0);
    let state = r#"{"client_id":"kept","topics":["n/#"],"confirmed":true}"#;
    to.run(["state", "set", "t/take", "session", state, "--yes"]).exits(0);
    publish(&server, "n/1", QoS::AtLeastOnce, false, b"meanwhile");
    to.flow(&broker.saving(TOPICS[1]));
    to.once().exits(0);
    assert_eq!(to.lines("all"), ["meanwhile"]);
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_message_whose_properties_cannot_be_read_is_a_dead_letter() {
    let home = Scratch::new();
    let (_server, broker) = mosquitto(&home, OPEN);
    let to = Scratch::with_flow(&broker.saving(TOPICS[1]));
    to.once().exits(0);
    let value = "'${generate.index:padRight(${generate.index:equals(1):ifElse(60000, 1)})}'";
    let many = Vec::from_iter((0..20).map(|at| format!("p{at}: {value}"))).join(", ");
    let publish = format!("{}, user_properties: {{{many}}}", TOPICS[0]);
    Scratch::with_flow(&broker.counting(3, &publish)).once().exits(0);
    try_once(&to, PASSWORD).exits(3);
    assert_eq!(to.lines("all"), ["0", "2"]);
    assert!(reasons(&to, "take")[0].contains("do not fit in 1 MiB"));
}

#[test]
#[ignore = "needs Mosquitto"]
fn the_example_stores_while_the_central_broker_is_down_and_then_forwards() {
    let [plant, centre] = [Scratch::new(), Scratch::new()];
    let (local, _) = mosquitto(&plant, OPEN);
    let (mut central, broker) = mosquitto(&centre, OPEN);
    centre.flow(&broker.saving("topics: [sites/plant-7/sensors/boiler]"));
    centre.once().exits(0);
    central.end(Signal::TERM);
    let run = |more: &[&str]| {
        let mut command = plant.command();
        command.arg("run").arg(repo("flows/store-and-forward.yaml")).args(more);
        for (name, port) in [("local", local.port), ("central", central.port)] {
            command.args(["-p", &format!("{name}=mqtt://127.0.0.1:{port}")]);
        }
        command
    };
    let (mut once, mut always) = (run(&["--once"]), run(&[]));
    Output::of(&mut once).exits(0);
    let readings = Vec::from_iter((0..20).map(|value| format!(r#"{{"value": {value}}}"#)));
    for reading in &readings {
        publish(&local, "sensors/boiler", QoS::AtLeastOnce, false, reading.as_bytes());
    }
    let mut engine = plant.spawn(&mut always);
    engine.until(|| plant.count("store-and-forward/check.success:forward") == 20);
    drop(engine);
    central.restart();
    Output::of(&mut once).exits(0);
    centre.once().exits(0);
    assert_eq!(distinct(&centre), readings);
    assert_eq!(plant.verified(), ["check"]);
}
