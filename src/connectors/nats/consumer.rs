//! The calls on one durable consumer.

use std::time::Duration;

use async_nats::Subject;
use serde::Deserialize;
use serde_json::{Value, json};

use super::link::NatsLink;
use super::stream::NatsStream;
use crate::processor::Result;

pub(super) struct Consumer {
    pub stream: NatsStream,
    /// `STREAM.CONSUMER`.
    pub path: String,
    pub settings: Settings,
    /// How many deliveries it had made when we attached.
    pub earlier_deliveries: u64,
}

#[derive(Deserialize)]
pub(super) struct ConsumerInfo {
    config: Settings,
    /// This distinguishes it from an earlier consumer of the same name.
    #[serde(default)]
    pub created: String,
    pub delivered: StreamPosition,
    /// All up to here is acknowledged.
    pub ack_floor: StreamPosition,
    pub num_pending: u64,
    pub num_ack_pending: u64,
    /// How many requests are open.
    #[serde(default)]
    pub num_waiting: u64,
}

/// Times are in nanoseconds, and a limit of 0 is none.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Settings {
    pub filter_subject: Option<String>,
    filter_subjects: Vec<String>,
    pub deliver_policy: String,
    ack_policy: String,
    ack_wait: u64,
    deliver_subject: Option<String>,
    /// The most that one request may ask for.
    pub max_batch: i64,
    pub max_bytes: i64,
    pub max_expires: i64,
}

#[derive(Deserialize)]
pub(super) struct StreamPosition {
    pub stream_seq: u64,
    /// Every delivery takes the next of these numbers, a repeated one too.
    pub consumer_seq: u64,
}

/// What a message's reply subject says about the message.
#[derive(Clone, Copy)]
pub(super) struct Stamp {
    /// Its number in the stream.
    pub sequence: u64,
    /// The number of this delivery among all of the consumer's.
    pub delivery: u64,
    pub is_repeat: bool,
    /// When it was stored, in nanoseconds since 1970.
    pub time: u64,
}

impl Consumer {
    /// Attaches to the consumer called `name`, and creates it with `config` if it does not exist.
    pub fn attach(
        stream: NatsStream,
        name: &str,
        ack_wait: Duration,
        mut config: Value,
    ) -> Result<Self> {
        let link = &stream.link;
        let path = format!("{}.{name}", stream.name);
        config["durable_name"] = json!(name);
        config["ack_policy"] = json!("explicit");
        config["ack_wait"] = json!(ack_wait.as_nanos() as u64);
        // Each engine bounds what it holds by what it asks for.
        config["max_ack_pending"] = json!(-1);
        let create = || {
            let body = json!({"stream_name": stream.name, "config": config});
            link.ask(&format!("CONSUMER.DURABLE.CREATE.{path}"), body)
        };
        let info = match info(link, &path)? {
            // Another engine may have been first.
            None => create().or_else(|error| info(link, &path)?.map(Some).ok_or(error))?,
            found => found,
        };
        let ConsumerInfo { config: settings, delivered, .. } =
            info.ok_or_else(|| stream.missing())?;
        if settings.ack_policy != "explicit" || settings.deliver_subject.is_some() {
            let wanted = "a pull consumer with explicit acknowledgements";
            return Err(link.error(format!("the consumer `{name}` is not {wanted}")));
        }
        Ok(Self { stream, path, settings, earlier_deliveries: delivered.consumer_seq })
    }

    pub fn link(&self) -> &NatsLink {
        &self.stream.link
    }

    pub fn info(&self) -> Result<ConsumerInfo> {
        let gone = || self.link().error(format!("the consumer {} no longer exists", self.path));
        info(self.link(), &self.path)?.ok_or_else(gone)
    }

    pub fn ack_wait(&self) -> Duration {
        Duration::from_nanos(self.settings.ack_wait)
    }

    /// The subjects that it takes. There is at least one.
    pub fn filters(&self) -> Vec<&str> {
        match &self.settings.filter_subjects[..] {
            [] => vec![self.settings.filter_subject.as_deref().unwrap_or(">")],
            several => several.iter().map(String::as_str).collect(),
        }
    }

    /// Whether every message has been acknowledged, by one engine or another.
    pub fn is_drained(&self) -> Result<bool> {
        self.info().map(|info| info.num_pending + info.num_ack_pending == 0)
    }

    /// In a work queue, the first message, if the consumer wrongly counts it as acknowledged.
    pub fn skipped_message(&self) -> Result<Option<u64>> {
        let floor = self.info()?.ack_floor.stream_seq;
        let state = self.stream.state()?.filter(|state| state.messages > 0);
        Ok(state.map(|state| state.first_seq).filter(|first| *first <= floor))
    }

    pub fn delete(&self) -> Result<()> {
        self.link().ask::<Value>(&format!("CONSUMER.DELETE.{}", self.path), Value::Null).map(drop)
    }

    /// Where to answer for a message that was sent and did not arrive.
    pub fn reply_to(&self, Stamp { sequence, delivery, time, .. }: Stamp) -> Subject {
        format!("$JS.ACK.{}.1.{sequence}.{delivery}.{time}.0", self.path).into()
    }
}

impl Stamp {
    /// Reads `$JS.ACK.[DOMAIN.ACCOUNT.]STREAM.CONSUMER.TRIES.SEQUENCE.DELIVERY.TIME.PENDING[.MORE]`.
    pub fn of(reply: &str) -> Option<Self> {
        let tokens = reply.strip_prefix("$JS.ACK.")?.split('.');
        let mut tokens = tokens.clone().skip(if tokens.count() == 7 { 2 } else { 4 });
        let mut number = || tokens.next()?.parse::<u64>().ok();
        let is_repeat = number()? > 1;
        Some(Self { is_repeat, sequence: number()?, delivery: number()?, time: number()? })
    }
}

/// The number of the last message that `consumer` has delivered, if the stream's sequence has been
/// reset to a lower number. The consumer would then skip new messages.
pub(super) fn sequence_before_reset(stream: &NatsStream, consumer: &str) -> Result<Option<u64>> {
    let path = format!("{}.{consumer}", stream.name);
    let Some(ConsumerInfo { delivered, .. }) = info(&stream.link, &path)? else { return Ok(None) };
    let is_behind = stream.state()?.is_some_and(|state| state.last_seq < delivered.stream_seq);
    Ok(is_behind.then_some(delivered.stream_seq))
}

fn info(link: &NatsLink, path: &str) -> Result<Option<ConsumerInfo>> {
    link.ask(&format!("CONSUMER.INFO.{path}"), Value::Null)
}
