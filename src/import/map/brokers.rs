//! Kafka and MQTT.

use super::connections::{ONE_EACH, serve, tls};
use super::http::{chosen, from_attributes};
use super::records;
use crate::import::Carried;
use crate::import::canvas::Component;
use crate::import::mapping::{Mapping, port, success};
use crate::import::properties::Properties;
use crate::import::surroundings::Surroundings;
use crate::import::syntax::expression;
use crate::import::yaml::{Yaml, map};

const DEMARCATOR: &str = "Message Demarcator";
const KEY_ENCODING: &str = "Key Attribute Encoding|Kafka Key Attribute Encoding";
/// Settings of Kafka's client that a user may add, and that only tune it.
const CLIENT_SETTINGS: [&str; 16] = [
    "batch.size",
    "buffer.memory",
    "client.id",
    "connections.max.idle.ms",
    "delivery.timeout.ms",
    "enable.idempotence",
    "fetch.max.bytes",
    "fetch.max.wait.ms",
    "fetch.min.bytes",
    "heartbeat.interval.ms",
    "linger.ms",
    "max.in.flight.requests.per.connection",
    "max.partition.fetch.bytes",
    "max.poll.interval.ms",
    "request.timeout.ms",
    "session.timeout.ms",
];

/// Gives `step` its cluster. NiFi 1 has these settings in each processor, and NiFi 2 in a service.
fn cluster(processor: &Properties, m: &mut Mapping, step: usize) -> Carried {
    const SSL: &str = "SSL Context Service";
    const PASSWORD: &str = "SASL Password";
    const USER: &str = "SASL Username";
    const MECHANISM: &str = "SASL Mechanism";
    let service = processor.service("Kafka Connection Service")?;
    let p = service.as_ref().unwrap_or(processor);
    p.skip(&[
        "Transaction Isolation Level|isolation.level",
        "Max Poll Records",
        "Client Timeout|default.api.timeout.ms",
    ]);
    p.skip(&[
        "Max Metadata Wait Time|max.block.ms",
        "Acknowledgment Wait Time|ack.wait.time",
        "Communications Timeout",
    ]);
    p.skip(&[SSL, PASSWORD, USER, MECHANISM, "Kerberos Service Name|sasl.kerberos.service.name"]);
    p.skip(&["AWS Role Source", "AWS Web Identity Session Time"]);
    p.skip_added(&CLIENT_SETTINGS);
    p.only("Token Authentication|sasl.token.auth", "false")?;
    let protocols = [
        ("PLAINTEXT", (false, false)),
        ("SSL", (true, false)),
        ("SASL_PLAINTEXT", (false, true)),
        ("SASL_SSL", (true, true)),
    ];
    let (has_tls, has_sasl) = p.choice("Security Protocol", &protocols)?;
    let brokers = p.text("Bootstrap Servers|Kafka Brokers")?.unwrap_or("localhost:9092".into());
    let mut properties = map! {"brokers" => brokers.replace("PLAINTEXT://", "")};
    if has_tls {
        properties.set(
            "tls",
            tls(p, m, SSL, true)?.filter(|it| !it.is_empty()).unwrap_or(Yaml::Raw("{}".into())),
        );
    }
    if has_sasl {
        let mechanisms = [
            ("GSSAPI", None),
            ("PLAIN", Some("PLAIN")),
            ("SCRAM-SHA-256", Some("SCRAM-SHA-256")),
            ("SCRAM-SHA-512", Some("SCRAM-SHA-512")),
        ];
        let mechanism = p.choice(MECHANISM, &mechanisms)?.ok_or("it logs in with Kerberos")?;
        let sasl = map! {"mechanism" => mechanism, "username" => p.needed(USER, Properties::text)?, "password" => p.secret(PASSWORD, "password")};
        properties.set("sasl", sasl);
    }
    serve(m, step, "kafka", "Kafka", properties);
    service.map_or(Ok(()), |service| m.finish(&service))
}

fn key_encoding(p: &Properties) -> Carried<Option<&'static str>> {
    p.choice(KEY_ENCODING, &[("utf-8|do-not-add", None), ("hex", Some("hex"))])
}

pub(super) fn consume_kafka(p: &Properties, m: &mut Mapping, place: Surroundings) -> Carried {
    p.skip(&[
        "Max Uncommitted Time|max-uncommit-offset-wait",
        "Max Uncommitted Size",
        "Honor Transactions",
    ]);
    p.skip(&[
        "Separate By Key",
        "Key Format",
        "Key Record Reader",
        "Acknowledgement Mode",
        "Schema Conflict Resolution",
    ]);
    p.only("Topic Format|Topic Name Format|topic_type", "names")?;
    p.only("Group Type", "CONSUMER")?;
    p.only("Commit Offsets", "true")?;
    let headers = chosen(p, m, "Header Name Pattern|header-name-regex", place.read_later())?;
    p.only_if(!headers.is_empty(), "Header Format", "string")?;
    p.only_if(!headers.is_empty(), "Header Encoding|Message Header Encoding", "UTF-8")?;
    let strategy = p.word("Processing Strategy", "")?;
    let has_records = p.component.kind().contains("Record") || strategy == "record";
    p.only_if(has_records, "Output Strategy", "USE_VALUE")?;
    if p.raw(DEMARCATOR).is_some() && strategy != "flowfile" || has_records {
        m.note(ONE_EACH);
    }
    let topics = p.needed("Topics|Topic Name(s)|topic", |p, keys| p.text_or_list(keys))?;
    let starts = [("latest", Some("latest")), ("earliest", None)];
    let properties = map! {
        "topics" => topics,
        "group" => p.needed("Group ID", Properties::text)?,
        "start" => p.choice("Auto Offset Reset|Offset Reset", &starts)?,
        "headers" => headers,
        "key_encoding" => key_encoding(p)?,
    };
    let step = m.listener("ConsumeKafka", properties);
    m.gives("success", "kafka.count", "1");
    if p.word(KEY_ENCODING, "")? == "donotadd" {
        m.extra("success", &["kafka.key"]);
    }
    if has_records {
        let (properties, mime_type) = records::both(p, m, place, false)?;
        let converter = m.after("success", "records", "ConvertRecord", properties);
        let failure = if place.is_connected("parse failure") || place.is_terminated("parse failure")
        {
            "parse failure"
        } else {
            "parse.failure"
        };
        m.outlet(failure, port(converter, "failure"));
        m.gives("success", "mime.type", mime_type);
    } else {
        p.skip(&["Record Reader", "Record Writer"]);
    }
    cluster(p, m, step)
}

pub(super) fn publish_kafka(p: &Properties, m: &mut Mapping, place: Surroundings) -> Carried {
    const PARTITIONER: &str = "Partitioner Class";
    p.skip(&[
        "Delivery Guarantee|acks",
        "Transactions Enabled|use-transactions",
        "Transactional ID Prefix",
    ]);
    p.skip(&["Record Metadata Strategy", "Record Key Writer"]);
    p.only("Header Encoding|Message Header Encoding", "UTF-8")?;
    p.only("Publish Strategy", "USE_VALUE")?;
    let partitioner = p.word(PARTITIONER, "DefaultPartitioner")?;
    // Only the other partitioners read this, and they go by Java's hash of its text.
    p.skip(&["Partition"]);
    if partitioner.ends_with("roundrobinpartitioner") {
        m.note("it picks a partition by the key, and not in turn");
    } else if !partitioner.ends_with("defaultpartitioner") {
        return p.unmatched(PARTITIONER);
    }
    let has_records = p.raw("Record Reader").is_some();
    let field = p.fixed("Message Key Field")?.filter(|_| has_records);
    let may_have_key = field.is_some()
        || !has_records && place.set_earlier().iter().any(|it| it == "kafka.key")
        || !has_records
            && !place
                .nearest_earlier(|it: &Component| it.kind().starts_with("ConsumeKafka"))
                .is_empty();
    let key = p
        .template("Kafka Key")
        .filter(|_| field.is_none())
        .or(may_have_key.then(|| "${kafka.key:replaceNull('')}".into()));
    let headers = chosen(
        p,
        m,
        "FlowFile Attribute Header Pattern|attribute-name-regex",
        place.set_earlier(),
    )?;
    let packings = [
        ("none", None),
        ("gzip", Some("gzip")),
        ("snappy", Some("snappy")),
        ("lz4", Some("lz4")),
        ("zstd", Some("zstd")),
    ];
    let properties = map! {
        "topic" => p.needed_template("Topic Name|topic")?,
        "key" => key,
        "key_encoding" => key_encoding(p)?,
        "headers" => Yaml::from_iter(from_attributes(headers)),
        "compression" => p.choice("Compression Type", &packings)?,
        "max_size" => p.size("Max Request Size")?.filter(|it| it != "1 MiB"),
    };
    let step = m.step("PublishKafka", properties);
    m.outlet("success", success(step));
    m.gives("success", "msg.count", "1");
    let ends = messages(p, m, place, field)?;
    if p.choice("Failure Strategy", &[("Route to Failure", true), ("Rollback", false)])? {
        m.faults = vec!["failure".into()];
        ends.into_iter().chain([step]).for_each(|it| m.same(it, &["failure"]));
    } else {
        m.never(&["failure"]);
    }
    cluster(p, m, step)
}

/// Adds the steps that cut a FlowFile into messages, if it is to be cut, and gives them.
fn messages(
    p: &Properties,
    m: &mut Mapping,
    place: Surroundings,
    key_field: Option<String>,
) -> Carried<Vec<usize>> {
    let mut steps = Vec::new();
    match (p.raw("Record Reader"), p.raw(DEMARCATOR)) {
        (None, None) => return Ok(steps),
        (None, Some("\n" | "\r\n")) => {
            steps.push(m.before("lines", "SplitText", map! {"skip_blank" => true}))
        }
        (None, Some(_)) => return p.unmatched(DEMARCATOR),
        (Some(_), _) => {
            let (properties, _) = records::both(p, m, place, false)?;
            let writer = properties.get("writer").clone();
            if !matches!(writer.get("format").text(), Some("json" | "jsonl")) {
                if key_field.is_some() {
                    return p.unmatched("Message Key Field");
                }
                steps.push(m.before("records", "SplitRecord", properties));
            } else {
                if let Some(field) = key_field {
                    let attributes =
                        map! {"kafka.key" => format!("$[{}]", expression::literal(&field))};
                    steps.push(m.before(
                        "key",
                        "EvaluateJsonPath",
                        map! {"attributes" => attributes},
                    ));
                }
                steps.push(m.before("messages", "SplitJson", map! {"path" => "$[*]"}));
                let writer = map! {"format" => "json", "columns" => writer.get("columns").clone()};
                steps.push(m.before("records", "ConvertRecord", properties.with("writer", writer)));
            }
        }
    }
    if place.is_connected("success") || place.is_connected("failure") {
        m.note("each message goes on as a FlowFile of its own, where NiFi passes on the whole");
    }
    Ok(steps)
}

/// Gives `step` its broker.
fn broker(p: &Properties, m: &mut Mapping, step: usize) -> Carried {
    const URI: &str = "Broker URI";
    p.skip(&[
        "Connection Timeout (seconds)|Connection Timeout",
        "Keep Alive Interval (seconds)|Keep Alive",
    ]);
    p.skip(&["Session State", "Session Expiry Interval", "Password"]);
    if p.raw("Last Will Message").is_none() {
        p.skip(&["Last Will Topic", "Last Will Retain", "Last Will QoS Level"]);
    }
    if p.word("Quality of Service(QoS)|Quality of Service", "0")? == "2" {
        m.note("it uses QoS 1, so a message may come twice");
    }
    let uri = p.needed(
        URI,
        if p.raw(URI).is_some_and(|it| it.contains("://")) {
            Properties::text
        } else {
            Properties::fixed
        },
    )?;
    let url = match uri.trim().split_once("://") {
        Some(("tcp", rest)) if !rest.contains([',', '@']) => format!("mqtt://{rest}"),
        Some(("ssl", rest)) if !rest.contains([',', '@']) => format!("mqtts://{rest}"),
        _ => return Err(p.refusal(URI, "is of a form that has no counterpart")),
    };
    let username = p.text("Username")?;
    let properties = map! {
        "url" => url,
        "username" => username.clone(),
        "password" => username.map(|_| p.secret("Password", "password")),
        "tls" => tls(p, m, "SSL Context Service", true)?,
        "version" => p.choice("MQTT Specification Version", &[("0|4", Some("v3")), ("5", None)])?,
    };
    serve(m, step, "mqtt", "Mqtt", properties);
    Ok(())
}

pub(super) fn consume_mqtt(p: &Properties, m: &mut Mapping, _: Surroundings) -> Carried {
    p.skip(&["Max Queue Size", "Add attributes as fields"]);
    let topic = p.needed("Topic Filter", Properties::text)?;
    let topic =
        p.text("Group ID")?.map_or(topic.clone(), |group| format!("$share/{group}/{topic}"));
    let step = m.add(
        "",
        "ConsumeMQTT",
        map! {"topics" => vec![topic], "client_id" => p.text("Client ID")?},
    );
    m.outlet("Message", success(step));
    m.never(&["parse.failure"]);
    if p.raw(DEMARCATOR).is_some() {
        m.note(ONE_EACH);
    }
    if p.flag("Session State", true)? {
        m.note("its session lasts, so it also gets what was sent while it was away");
    }
    broker(p, m, step)
}

pub(super) fn publish_mqtt(p: &Properties, m: &mut Mapping, place: Surroundings) -> Carried {
    let properties = map! {
        "topic" => p.needed_template("Topic")?,
        "retain" => p.flag("Retain Message", false)?,
        "client_id" => p.text("Client ID")?,
    };
    let step = m.simple("PublishMQTT", properties);
    messages(p, m, place, None)?.into_iter().for_each(|it| m.same(it, &["failure"]));
    m.faults = vec!["failure".into()];
    broker(p, m, step)
}
