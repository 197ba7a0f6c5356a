//! The running part of PublishKafka.
//!
//! A broker refuses a record batch as a whole, and does not say which message is wrong. The client is
//! set to stop there, so that no later message overtakes the batch. A new client then sends the rest
//! in ever smaller parts, until the wrong message is alone.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};

use super::{ErrorKind, LastFailure, cause, denial, name_of, settings, transient};
use crate::connectors::common::message::Denials;
use crate::connectors::kafka::PublishKafka;
use crate::processor::{Batch, BatchSize, Error, Item, Processor, Remote, Result};

/// The most messages that are sent before their reports are awaited.
const MAX_IN_FLIGHT: usize = 5000;
/// Room in a record batch for a message's key, headers and framing, beyond `max_size`.
const ENVELOPE_BYTES: u64 = 16 << 10;
/// The shortest and the longest poll. A poll does not return early.
const POLL_TIMES: [Duration; 2] = [Duration::from_millis(1), Duration::from_millis(50)];
/// How long after its own timeout the client may take to give up on a message.
const SLACK: Duration = Duration::from_secs(3);
/// The errors about the flow's own credentials or rights.
const DENIALS: [Code; 4] = [
    Code::Authentication,
    Code::SaslAuthenticationFailed,
    Code::ClusterAuthorizationFailed,
    Code::TopicAuthorizationFailed,
];

type Client = BaseProducer<Reports>;

pub fn producer(config: Arc<PublishKafka>) -> Box<dyn Processor> {
    let denials = Denials::default();
    Producer { config, client: None, has_delivered: false, window: MAX_IN_FLIGHT, denials }
        .into_processor()
}

struct Producer {
    config: Arc<PublishKafka>,
    client: Option<Client>,
    /// Whether the client has reached the cluster. If so, it waits out an outage as long as it can,
    /// since only the same client can retry without a duplicate.
    has_delivered: bool,
    window: usize,
    denials: Denials,
}

#[derive(Default)]
struct Reports {
    /// By index in the batch, with the error if there is one.
    delivered: Mutex<Vec<(usize, Option<Code>)>>,
    client_error: Mutex<Option<(ErrorKind, String)>>,
    last_failure: LastFailure,
}

impl Remote for Producer {
    const BATCH: BatchSize = BatchSize::UpTo(MAX_IN_FLIGHT);

    fn call(&mut self, batch: &mut Batch) -> Result<()> {
        let sent = self.send_all(batch);
        self.denials.settle(batch, &self.config.topic).and(sent)
    }
}

impl Producer {
    fn send_all(&mut self, batch: &mut Batch) -> Result<()> {
        self.client.take_if(|client| !is_healthy(client));
        let mut due = VecDeque::from_iter(0..batch.len());
        let mut destinations = vec![String::new(); batch.len()];
        while !due.is_empty() {
            let client = self.client.take().map_or_else(|| self.connect(), Ok)?;

            let mut sent = 0;
            for at in due.drain(..self.window.min(due.len())) {
                match self.send(&client, batch.item(at), at) {
                    Ok(destination) => (destinations[at], sent) = (destination, sent + 1),
                    Err(error) => batch.settle(at, Err(error))?,
                }
            }
            let undelivered = self.await_reports(&client, sent, batch, &destinations)?;
            if undelivered.is_empty() {
                self.window = (self.window + self.window / 4 + 1).min(MAX_IN_FLIGHT);
            } else {
                let again = self.triage(undelivered, &client, batch, &destinations)?;
                again.into_iter().rev().for_each(|at| due.push_front(at));
            }
            self.client = Some(client).filter(|it| it.client().fatal_error().is_none());
        }
        Ok(())
    }

    fn connect(&mut self) -> Result<Client> {
        self.has_delivered = false;
        let service = self.config.service.config();
        let timeout_ms = service.timeout.as_millis();
        let max_bytes = self.config.max_size.bytes().saturating_add(ENVELOPE_BYTES);
        settings(service)?
            .set("enable.idempotence", "true")
            .set("enable.gapless.guarantee", "true")
            .set("partitioner", "murmur2_random")
            .set("compression.type", name_of(self.config.compression))
            .set("linger.ms", "2")
            .set("message.max.bytes", max_bytes.min(1_000_000_000).to_string())
            .set("batch.size", self.config.max_size.bytes().clamp(1, 1_000_000).to_string())
            .set("message.timeout.ms", timeout_ms.to_string())
            // How long a topic that is not there may take to appear.
            .set("topic.metadata.propagation.max.ms", (timeout_ms / 4).to_string())
            .create_with_context(Reports::default())
            .map_err(|error| transient(&self.config.service, cause(&error)))
    }

    /// Hands one message to the client, and says where it is going. A report will follow.
    fn send(&self, client: &Client, item: &mut Item, at: usize) -> Result<String> {
        let envelope = self.config.envelope(item.input(), &item.context())?;
        let content = (!envelope.is_tombstone).then(|| item.read_unlimited()).transpose()?;
        let headers = envelope.headers.iter().fold(OwnedHeaders::new(), |all, (key, value)| {
            all.insert(Header { key, value: Some(value.as_bytes()) })
        });
        let record = BaseRecord {
            topic: &envelope.topic,
            partition: envelope.partition,
            payload: content.as_deref(),
            key: envelope.key.as_deref(),
            timestamp: None,
            headers: Some(headers),
            delivery_opaque: at,
        };
        match client.send(record).map_err(|(error, _)| code_of(&error)) {
            Ok(()) => {}
            Err(Code::MessageSizeTooLarge) => {
                return Err(Error::bad_data("content, key and headers exceed `max_size`"));
            }
            Err(code) => client.context().delivered.lock().push((at, Some(code))),
        }
        Ok(self.config.service.config().url_of(&envelope.topic))
    }

    /// Settles the messages that were delivered, and returns the others in order.
    fn await_reports(
        &mut self,
        client: &Client,
        mut due: usize,
        batch: &mut Batch,
        destinations: &[String],
    ) -> Result<Vec<(usize, Code)>> {
        let service = &self.config.service;
        let reports = client.context();
        let start = Instant::now();
        let mut undelivered = Vec::new();
        while due > 0 {
            client.poll((start.elapsed() / 8).clamp(POLL_TIMES[0], POLL_TIMES[1]));
            for (at, error) in reports.delivered.lock().drain(..) {
                due -= 1;
                self.has_delivered |= error.is_none();
                match error {
                    None => self.denials.confirm(batch, at, destinations[at].clone())?,
                    Some(code) => undelivered.push((at, code)),
                }
            }
            match reports.client_error.lock().take() {
                Some((ErrorKind::Refused, why)) => return Err(denial(service, why)),
                Some((ErrorKind::Unreachable, why)) if !self.has_delivered => {
                    return Err(transient(service, why));
                }
                _ if due > 0 && start.elapsed() > **service.config().timeout + SLACK => {
                    let why = reports.last_failure.explain("no answer in time");
                    return Err(transient(service, why));
                }
                _ => {}
            }
        }
        undelivered.sort_by_key(|(at, _)| *at);
        Ok(undelivered)
    }

    /// Fails the messages that are known to be wrong, and returns those to send again.
    fn triage(
        &mut self,
        undelivered: Vec<(usize, Code)>,
        client: &Client,
        batch: &mut Batch,
        destinations: &[String],
    ) -> Result<Vec<usize>> {
        let suspects = undelivered.iter().filter(|(_, code)| refuses_a_batch(*code)).count();
        if suspects == 0 && !undelivered.iter().any(|(_, code)| self.is_misaddressed(*code)) {
            let (at, code) = undelivered[0];
            let last_failure = &client.context().last_failure;
            let (last_code, why) = match client.client().fatal_error() {
                Some(fatal) => fatal,
                None if code == Code::MessageTimedOut => (code, last_failure.explain(code)),
                None => (code, code.to_string()),
            };
            let why = format!("cannot publish to {}: {why}", destinations[at]);
            let is_denied = DENIALS.contains(&code) || DENIALS.contains(&last_code);
            let service = &self.config.service;
            return Err(if is_denied { denial(service, why) } else { transient(service, why) });
        } else if suspects > 1 {
            self.window = suspects / 2;
        }
        let mut again = Vec::new();
        for (at, code) in undelivered {
            if self.is_misaddressed(code) || suspects == 1 && refuses_a_batch(code) {
                let destination = &destinations[at];
                let why = format!("the cluster refused the message for {destination}: {code}");
                if DENIALS.contains(&code) {
                    self.denials.deny(at, destination.clone(), why);
                } else {
                    batch.settle(at, Err(Error::BadData(why)))?;
                }
            } else {
                again.push(at);
            }
        }
        Ok(again)
    }

    /// Whether a FlowFile's attributes named a topic or partition that cannot be written to. If the
    /// flow names it as a constant, the error is transient, and the whole queue waits.
    fn is_misaddressed(&self, code: Code) -> bool {
        let is_topic_free = self.config.topic.constant().is_none();
        match code {
            Code::UnknownTopic
            | Code::UnknownTopicOrPartition
            | Code::InvalidTopic
            | Code::TopicAuthorizationFailed => is_topic_free,
            Code::UnknownPartition => {
                is_topic_free || self.config.partition.iter().any(|it| it.constant().is_none())
            }
            _ => false,
        }
    }
}

fn refuses_a_batch(code: Code) -> bool {
    use Code::{InvalidRecord, InvalidTimestamp, MessageBatchTooLarge, MessageSizeTooLarge};
    matches!(code, MessageSizeTooLarge | MessageBatchTooLarge | InvalidRecord | InvalidTimestamp)
}

/// Whether a client had no error while it was idle.
fn is_healthy(client: &Client) -> bool {
    // Each poll takes one of the events that this counts.
    (0..client.in_flight_count()).for_each(|_| client.poll(Duration::ZERO));
    client.context().client_error.lock().take().is_none()
}

fn code_of(error: &KafkaError) -> Code {
    error.rdkafka_error_code().unwrap_or(Code::Unknown)
}

impl ClientContext for Reports {
    fn log(&self, _: RDKafkaLogLevel, _: &str, _: &str) {}

    fn error(&self, error: KafkaError, reason: &str) {
        let mut client_error = self.client_error.lock();
        // "No broker can be reached" follows a refusal, and must not hide it.
        if !matches!(*client_error, Some((ErrorKind::Refused, _))) {
            *client_error = self.last_failure.classify(&error, reason).or(client_error.take());
        }
    }
}

impl ProducerContext for Reports {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult, at: usize) {
        self.delivered.lock().push((at, result.as_ref().err().map(|(error, _)| code_of(error))));
    }
}
