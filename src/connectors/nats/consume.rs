//! Takes messages from a JetStream stream.

use std::sync::Arc;

use async_nats::HeaderMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Nats;
use super::consumer::{Consumer, sequence_before_reset};
use super::link::NatsLink;
use super::publish::{misnamed_header, subject_problem};
use super::pull::{Delivery, Progress, Puller};
use super::service::misnamed;
use super::stream::NatsStream;
use crate::connectors::common::message::header_effects;
use crate::flow::{Code, Diagnostic, Name};
use crate::model::AttrType;
use crate::processor::{
    Config, Next, Processor, Relationship, Result, Route, Service, Session, Setup, Spec,
};

/// Takes messages from a NATS JetStream stream, each as one FlowFile.
///
/// A message is acknowledged only when it is durable in the store. After a crash a message may come
/// again, with the same `nats.sequence`. Engines that name the same `consumer` share its messages.
/// `--once`, and each tick of a `schedule`, takes the messages that the stream holds at that moment.
/// A message with an unreadable subject or header becomes a dead letter. If the stream has dropped
/// unread messages, the engine reports the loss, and `--once` ends with status 1.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ConsumeNats {
    /// The server.
    service: Service<Nats>,
    /// The stream, which must exist.
    stream: Name,
    /// The durable consumer, under which the server remembers what was taken. The engine creates
    /// the consumer if it does not exist.
    consumer: Name,
    /// Take only the messages with this subject, which may hold `*` and `>`.
    subject: Option<Name>,
    /// Where a new consumer starts.
    #[serde(default)]
    #[schemars(extend("default" = "earliest"))]
    start: Start,
    /// The headers to copy to attributes of the same names. Names match in any case.
    /// Several values are joined with `, `.
    #[serde(default)]
    headers: Vec<Name>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Start {
    /// At the oldest message in the stream.
    #[default]
    Earliest,
    /// After the newest message.
    Latest,
}

impl Config for ConsumeNats {
    const TYPE: &str = "ConsumeNats";
    const EXAMPLE: &str = r#"
service: bus
stream: ORDERS
consumer: billing
subject: orders.*.created
headers: [Trace-Id]
"#;

    fn describe(&self) -> Spec {
        Spec::positioned_source([Relationship::success()
            .sets("nats.subject", AttrType::String)
            .sets("nats.stream", AttrType::String)
            .sets("nats.sequence", AttrType::Int)
            .sets("nats.timestamp", AttrType::Timestamp)
            .with(header_effects(&self.headers))])
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        Box::new(Consuming { config: self, puller: None })
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let subject = self.subject.as_ref().and_then(|subject| {
            let message = format!("`subject` {}", subject_problem(subject, true)?);
            Some(Diagnostic::error(Code::BadValue, message).at(subject.span()))
        });
        let names = [misnamed("`stream`", &self.stream), misnamed("`consumer`", &self.consumer)];
        let headers = self.headers.iter().filter_map(misnamed_header);
        names.into_iter().flatten().chain(subject).chain(headers).collect()
    }
}

struct Consuming {
    config: Arc<ConsumeNats>,
    puller: Option<Puller>,
}

impl Processor for Consuming {
    fn run(&mut self, session: &mut Session) -> Result<Next> {
        let mut puller = self.puller.take().map_or_else(|| self.config.attach(session), Ok)?;
        let fetched = puller.acknowledge().and_then(|()| puller.fetch(session, 0));
        let (puller, deliveries) = match fetched {
            Ok(deliveries) => (puller, deliveries),
            Err(error) => puller.recover(error, session, |it| self.config.attach(it))?,
        };
        let puller = self.puller.insert(puller);
        for delivery in &deliveries {
            self.config.send(delivery, puller.link(), session)?;
        }
        puller.next(session)
    }

    fn blocks(&self) -> bool {
        true
    }
}

impl ConsumeNats {
    fn attach(&self, session: &mut Session) -> Result<Puller> {
        let service = self.service.config();
        let link = NatsLink::connect(service, self.service.name(), session.waker())?;
        let stream = NatsStream { link: link.into(), name: self.stream.to_string() };
        let subject = self.subject.as_ref().map_or("", |subject| subject.as_str());
        let mut config = self.start(&stream, session)?;
        config["filter_subject"] = json!(subject);
        let consumer = Consumer::attach(stream, &self.consumer, *service.takeover, config)?;
        let filter = consumer.settings.filter_subject.as_deref().unwrap_or(">");
        if ![filter, ""].contains(&subject) {
            return Err(consumer.link().error(format!(
                "the consumer `{}` takes `{filter}`, and not `{subject}`; name another `consumer`",
                self.consumer
            )));
        }
        if sequence_before_reset(&consumer.stream, &self.consumer)?.is_some() {
            session.report(format!(
                "the stream `{}` has reset its sequence numbers, so the consumer `{}` skips new \
                 messages; delete the consumer, or name another",
                self.stream, self.consumer
            ));
        }
        Puller::new(consumer, String::new(), session)
    }

    /// Where the consumer starts if it must be created. A consumer that the server has deleted does
    /// not skip to the end again.
    fn start(&self, stream: &NatsStream, session: &Session) -> Result<Value> {
        if matches!(self.start, Start::Earliest) {
            return Ok(json!({"deliver_policy": "all"}));
        }
        let path = format!("{}.{}", self.stream, self.consumer);
        Ok(match Progress::load("", session)?.reached(&path, &stream.describe()?) {
            Some(last) => json!({"deliver_policy": "by_start_sequence", "opt_start_seq": last + 1}),
            None => json!({"deliver_policy": "new"}),
        })
    }

    fn send(&self, delivery: &Delivery, link: &NatsLink, session: &mut Session) -> Result<()> {
        let Delivery { message, stamp, flaw } = delivery;
        let time = jiff::Timestamp::from_nanosecond(stamp.time.into()).unwrap_or_default();
        let mut flowfile = session.create();
        flowfile.set_content(session.write(&message.payload)?);
        flowfile.set("nats.subject", &message.subject);
        flowfile.set("nats.stream", &self.stream);
        flowfile.set("nats.sequence", &stamp.sequence.to_string());
        flowfile.set("nats.timestamp", &time.to_string());
        for name in &self.headers {
            let all = message.headers.iter().flat_map(HeaderMap::iter);
            let named = all.filter(|(theirs, _)| name.eq_ignore_ascii_case(theirs.as_ref()));
            let values: Vec<_> = named.flat_map(|(_, all)| all).map(|it| it.as_str()).collect();
            if !values.is_empty() {
                flowfile.set(name, &values.join(", "));
            }
        }
        session.received(&flowfile, format!("{}/{}", link.address, self.stream));
        match flaw {
            None => session.send(flowfile, Route::SUCCESS),
            Some(reason) => session.reject(flowfile, reason),
        }
        Ok(())
    }
}
