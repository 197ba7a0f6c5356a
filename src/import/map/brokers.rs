//! Kafka and MQTT.

use super::connections::{ONE_EACH, SSL, add_service, tls};
use super::http::{from_attributes, matching_names};
use super::records;
use crate::import::Converted;
use crate::import::mapping::{Mapping, port, success};
use crate::import::properties::Properties;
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
fn cluster(processor: &Properties, m: &mut Mapping, step: usize) -> Converted {
    const PASSWORD: &str = "SASL Password";
    const USER: &str = "SASL Username";
    const MECHANISM: &str = "SASL Mechanism";
    let service = processor.service("Kafka Connection Service")?;
    let p = service.as_ref().unwrap_or(processor);
    p.skip(&[
        "Transaction Isolation Level|isolation.level",
        "Max Poll Records",
        "Client Timeout|default.api.timeout.ms",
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
        let tls = tls(p, m, true)?.filter(|it| !it.is_empty());
        properties.set("tls", tls.unwrap_or(Yaml::Raw("{}".into())));
    }
    if has_sasl {
        let mechanisms = ["GSSAPI", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"].map(|it| (it, it));
        let mechanism = p.choice(MECHANISM, &mechanisms)?;
        if mechanism == "GSSAPI" {
            return Err("Kerberos is not supported".into());
        }
        let sasl = map! {"mechanism" => mechanism, "username" => p.required(USER, Properties::text)?, "password" => p.secret(PASSWORD, "password")};
        properties.set("sasl", sasl);
    }
    add_service(m, step, "kafka", "Kafka", properties);
    service.map_or(Ok(()), |service| m.finish(&service))
}

fn key_encoding(p: &Properties) -> Converted<Option<&'static str>> {
    p.choice(KEY_ENCODING, &[("utf-8|do-not-add", None), ("hex", Some("hex"))])
}

pub(super) fn consume_kafka(p: &Properties, m: &mut Mapping) -> Converted {
    p.skip(&["Max Uncommitted Time|max-uncommit-offset-wait", "Max Uncommitted Size"]);
    p.skip(&["Separate By Key", "Key Format", "Key Record Reader"]);
    p.skip(&["Honor Transactions", "Acknowledgement Mode", "Schema Conflict Resolution"]);
    p.only("Topic Format|Topic Name Format|topic_type", "names")?;
    p.only("Group Type", "CONSUMER")?;
    p.only("Commit Offsets", "true")?;
    let headers =
        matching_names(p, m, "Header Name Pattern|header-name-regex", p.node.read_later())?;
    p.only_if(!headers.is_empty(), "Header Format", "string")?;
    p.only_if(!headers.is_empty(), "Header Encoding|Message Header Encoding", "UTF-8")?;
    let strategy = p.word("Processing Strategy", "")?;
    let has_records = p.component.kind().contains("Record") || strategy == "record";
    p.only_if(has_records, "Output Strategy", "USE_VALUE")?;
    if p.raw(DEMARCATOR).is_some() && strategy != "flowfile" || has_records {
        m.note(ONE_EACH);
    }
    let topics = p.required("Topics|Topic Name(s)|topic", |p, keys| p.text_or_list(keys))?;
    let starts = [("latest", Some("latest")), ("earliest", None)];
    let properties = map! {
        "topics" => topics,
        "group" => p.required("Group ID", Properties::text)?,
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
        let (properties, mime_type) = records::reader_and_writer(p, m, false)?;
        let converter = m.after("success", "records", "ConvertRecord", properties);
        // The name of this relationship differs between NiFi's releases.
        let is_used = |name| p.node.is_connected(name) || p.node.is_terminated(name);
        let failure = if is_used("parse failure") { "parse failure" } else { "parse.failure" };
        m.outlet(failure, port(converter, "failure"));
        m.gives("success", "mime.type", mime_type);
    } else {
        p.skip(&["Record Reader", "Record Writer"]);
    }
    cluster(p, m, step)
}

pub(super) fn publish_kafka(p: &Properties, m: &mut Mapping) -> Converted {
    const PARTITIONER: &str = "Partitioner Class";
    p.skip(&["Transactions Enabled|use-transactions", "Transactional ID Prefix"]);
    p.skip(&["Delivery Guarantee|acks", "Record Metadata Strategy", "Record Key Writer"]);
    p.only("Header Encoding|Message Header Encoding", "UTF-8")?;
    p.only("Publish Strategy", "USE_VALUE")?;
    let partitioner = p.word(PARTITIONER, "DefaultPartitioner")?;
    // Only the other partitioners read this, and they go by Java's hash of its text.
    p.skip(&["Partition"]);
    if partitioner.ends_with("roundrobinpartitioner") {
        m.note("this step chooses the partition by the message key, not round robin");
    } else if !partitioner.ends_with("defaultpartitioner") {
        return Err(p.unsupported(PARTITIONER));
    }
    let has_records = p.raw("Record Reader").is_some();
    let field = p.fixed("Message Key Field")?.filter(|_| has_records);
    let earlier = p.node.set_earlier();
    let consumers = p.node.nearest_earlier(|it| it.kind().starts_with("ConsumeKafka"));
    let inherits_key = earlier.iter().any(|it| it == "kafka.key") || !consumers.is_empty();
    let may_have_key = if has_records { field.is_some() } else { inherits_key };
    let key = p.template("Kafka Key").filter(|_| field.is_none());
    let key = key.or(may_have_key.then(|| "${kafka.key:replaceNull('')}".into()));
    let headers =
        matching_names(p, m, "FlowFile Attribute Header Pattern|attribute-name-regex", earlier)?;
    let codecs = ["none", "gzip", "snappy", "lz4", "zstd"].map(|it| (it, it));
    let properties = map! {
        "topic" => p.required_template("Topic Name|topic")?,
        "key" => key,
        "key_encoding" => key_encoding(p)?,
        "headers" => Yaml::from_iter(from_attributes(headers)),
        "compression" => Some(p.choice("Compression Type", &codecs)?).filter(|it| *it != "none"),
        "max_size" => p.size("Max Request Size")?.filter(|it| it != "1 MiB"),
    };
    let step = m.step("PublishKafka", properties);
    m.outlet("success", success(step));
    m.gives("success", "msg.count", "1");
    let ends = messages(p, m, field)?;
    if p.choice("Failure Strategy", &[("Route to Failure", true), ("Rollback", false)])? {
        m.transient = vec!["failure".into()];
        for step in ends.into_iter().chain([step]) {
            m.same(step, &["failure"]);
        }
    } else {
        m.never(&["failure"]);
    }
    cluster(p, m, step)
}

/// Adds the steps that split a FlowFile into messages, if any are needed, and returns them.
fn messages(p: &Properties, m: &mut Mapping, key_field: Option<String>) -> Converted<Vec<usize>> {
    let mut steps = Vec::new();
    match (p.raw("Record Reader"), p.raw(DEMARCATOR)) {
        (None, None) => return Ok(steps),
        (None, Some("\n" | "\r\n")) => {
            steps.push(m.before("lines", "SplitText", map! {"skip_blank" => true}))
        }
        (None, Some(_)) => return Err(p.unsupported(DEMARCATOR)),
        (Some(_), _) => {
            let (properties, _) = records::reader_and_writer(p, m, false)?;
            let writer = properties.get("writer").clone();
            let is_json = matches!(writer.get("format").text(), Some("json" | "jsonl"));
            if let Some(field) = key_field {
                if !is_json {
                    return Err("`Message Key Field` is supported only with a JSON writer".into());
                }
                let key = map! {"kafka.key" => format!("$[{}]", expression::literal(&field))};
                steps.push(m.before("key", "EvaluateJsonPath", map! {"attributes" => key}));
            }
            if is_json {
                steps.push(m.before("messages", "SplitJson", map! {"path" => "$[*]"}));
                let writer = map! {"format" => "json", "columns" => writer.get("columns").clone()};
                steps.push(m.before("records", "ConvertRecord", properties.with("writer", writer)));
            } else {
                steps.push(m.before("records", "SplitRecord", properties));
            }
        }
    }
    if p.node.is_connected("success") || p.node.is_connected("failure") {
        m.note(
            "later steps receive one FlowFile per message; NiFi passes on the original FlowFile",
        );
    }
    Ok(steps)
}

/// Gives `step` its broker.
fn broker(p: &Properties, m: &mut Mapping, step: usize) -> Converted {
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
        m.note("this step uses QoS 1 instead of QoS 2, so a message may arrive twice");
    }
    let keeps_parameters = p.raw(URI).is_some_and(|it| it.contains("://"));
    let uri =
        p.required(URI, if keeps_parameters { Properties::text } else { Properties::fixed })?;
    let url = match uri.trim().split_once("://") {
        Some(("tcp", rest)) if !rest.contains([',', '@']) => format!("mqtt://{rest}"),
        Some(("ssl", rest)) if !rest.contains([',', '@']) => format!("mqtts://{rest}"),
        _ => {
            return Err(p.refusal(URI, "must be one `tcp://` or `ssl://` address, without a login"));
        }
    };
    let username = p.text("Username")?;
    let properties = map! {
        "url" => url,
        "username" => username.clone(),
        "password" => username.map(|_| p.secret("Password", "password")),
        "tls" => tls(p, m, true)?,
        "version" => p.choice("MQTT Specification Version", &[("0|4", Some("v3")), ("5", None)])?,
    };
    add_service(m, step, "mqtt", "Mqtt", properties);
    Ok(())
}

pub(super) fn consume_mqtt(p: &Properties, m: &mut Mapping) -> Converted {
    p.skip(&["Max Queue Size", "Add attributes as fields"]);
    let topic = p.required("Topic Filter", Properties::text)?;
    let topic =
        p.text("Group ID")?.map_or(topic.clone(), |group| format!("$share/{group}/{topic}"));
    let properties = map! {"topics" => vec![topic], "client_id" => p.text("Client ID")?};
    let step = m.add("", "ConsumeMQTT", properties);
    m.outlet("Message", success(step));
    m.never(&["parse.failure"]);
    if p.raw(DEMARCATOR).is_some() {
        m.note(ONE_EACH);
    }
    if p.flag("Session State", true)? {
        m.note("unlike NiFi's clean session, this MQTT session is persistent: the step also receives messages that were published while it was offline");
    }
    broker(p, m, step)
}

pub(super) fn publish_mqtt(p: &Properties, m: &mut Mapping) -> Converted {
    let properties = map! {
        "topic" => p.required_template("Topic")?,
        "retain" => p.flag("Retain Message", false)?,
        "client_id" => p.text("Client ID")?,
    };
    let step = m.simple("PublishMQTT", properties);
    for splitter in messages(p, m, None)? {
        m.same(splitter, &["failure"]);
    }
    m.transient = vec!["failure".into()];
    broker(p, m, step)
}
