//! Kafka and MQTT: what needs no broker, and what the tests of both do with one.

#[cfg(feature = "kafka")]
mod gate;
#[cfg(any(feature = "kafka", feature = "mqtt"))]
mod harness;
#[cfg(feature = "kafka")]
mod kafka;
#[cfg(feature = "mqtt")]
mod mqtt;

use crate::support::Scratch;

/// The Kafka tests use the client library that comes with the feature, so this build cannot compile
/// them. This test shows in the report that they did not run.
#[cfg(not(feature = "kafka"))]
#[test]
#[ignore = "needs the feature `kafka`"]
fn the_kafka_tests() {
    panic!("the Kafka tests need `--features kafka`");
}

/// The same for the MQTT tests.
#[cfg(not(feature = "mqtt"))]
#[test]
#[ignore = "needs the feature `mqtt`"]
fn the_mqtt_tests() {
    panic!("the MQTT tests need `--features mqtt`");
}

fn validate(service: &str, processor: &str) -> crate::support::Output {
    let other = if processor.contains("Consume") {
        "b: {type: Discard}}\nconnections: [{from: a, to: b}]"
    } else {
        "b: {type: GenerateFlowFile}}\nconnections: [{from: b, to: a}]"
    };
    let parameters = "parameters: {unset: {type: string}}";
    let flow =
        format!("{parameters}\nservices: {{s: {service}}}\nprocessors: {{a: {processor}, {other}");
    Scratch::with_flow(&flow).run(["validate", "flow.yaml"])
}

/// Each case is the service's properties, the processor's type and other properties, and words of
/// the one finding; or no words, where there is none.
fn assert_findings(service: &str, cases: &[(&str, &str, &str, &str)]) {
    for (settings, kind, properties, words) in cases {
        let output = validate(
            &format!("{{type: {service}, properties: {{{settings}}}}}"),
            &format!("{{type: {kind}, properties: {{service: s, {properties}}}}}"),
        );
        let errors = usize::from(!words.is_empty());
        let said = output.exits(errors as i32).stdout;
        assert!(said.contains(words) && said.matches("error[").count() == errors, "{said}");
    }
}

#[test]
fn mistakes_in_mqtt_settings_are_found_with_no_broker() {
    let (url, consume, publish) = ("url: mqtt://h", "ConsumeMQTT", "PublishMQTT");
    assert_findings(
        "Mqtt",
        &[
            ("url: ' MQTTS://[::1]:8883/ '", consume, "topics: ['#', +/a/#, $share/g/a]", ""),
            ("url: '#{unset}', tls: {}", consume, "topics: ['#{unset}']", ""),
            (url, publish, "topic: '#{unset}'", ""),
            (url, publish, "topic: '$aws/${filename:replace(\"+\", \"_\")}'", ""),
            ("url: localhost:1883", publish, "topic: a", "starts with `mqtt://`"),
            ("url: mqtt://me@h", publish, "topic: a", "as `username` and `password`"),
            ("url: mqtt://h/a/b", publish, "topic: a", "a processor names its topics"),
            ("url: mqtt://h, tls: {}", publish, "topic: a", "`mqtts://`"),
            (url, publish, "topic: 'a/+/${filename}'", "are wildcards"),
            (url, publish, "topic: ''", "it is empty"),
            (url, consume, "topics: [a/#/b]", "must be the last level"),
            (url, consume, "topics: [a+]", "a whole level"),
            (url, consume, "topics: []", "`topics` is empty"),
            (url, consume, "topics: [a], client_id: ''", "it is empty"),
            ("url: mqtt://h, version: v3", consume, "topics: [a], user_properties: [b]", "v5"),
        ],
    );
}

#[test]
fn mistakes_in_kafka_settings_are_found_with_no_cluster() {
    let (at, consume, publish) = ("brokers: h", "ConsumeKafka", "PublishKafka");
    assert_findings(
        "Kafka",
        &[
            ("brokers: 'a:1, [::1]:2,b,'", consume, "topics: [a.b_c-1], group: g", ""),
            ("brokers: '#{unset}'", consume, "topics: ['#{unset}'], group: '#{unset}'", ""),
            ("brokers: SASL_SSL://h:1", publish, "topic: a", "leave out the scheme"),
            ("brokers: 'a:1;b:2'", publish, "topic: a", "with commas between them"),
            ("brokers: h, timeout: 0s", publish, "topic: a", "from `1s` to `5m`"),
            (at, publish, "topic: 'a/${filename}'", "only ASCII letters"),
            (at, publish, "topic: a, key: '${kafka.key}'", "missing-attribute"),
            (at, consume, "topics: ['^a.*'], group: g", "only ASCII letters"),
            (at, consume, "topics: [a], group: ''", "`group` needs a name"),
            (at, consume, "topics: [a], group: g, headers: [uuid]", "`uuid`"),
        ],
    );
}
