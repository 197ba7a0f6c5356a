//! The running part of PublishKafka.
//!
//! A broker refuses a record batch as a whole, with no word on which message is at fault. The client
//! is set to stop there, so that nothing overtakes it. A new one then sends the rest in ever smaller
//! parts, until that message is alone.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};

use super::{Complaint, LastHiccup, cause, denial, fault, settings, word};
use crate::connectors::common::message::Denials;
use crate::connectors::kafka::PublishKafka;
use crate::processor::{Batch, BatchSize, Error, Item, Processor, Remote, Result};

/// The most messages that are sent before their reports are awaited.
const MOST_AT_ONCE: usize = 5000;
/// Room in a record batch for a message's key, headers and framing, beyond `max_size`.
const ENVELOPE_BYTES: u64 = 16 << 10;
/// The shortest and the longest poll. One does not return early.
const POLL_TIMES: [Duration; 2] = [Duration::from_millis(1), Duration::from_millis(50)];
/// How long after its own timeout the client may take to give up on a message.
const SLACK: Duration = Duration::from_secs(3);

type Client = BaseProducer<Reports>;

pub fn producer(config: Arc<PublishKafka>) -> Box<dyn Processor> {
    let (client, has_delivered, denials) = Default::default();
    Producer { config, client, has_delivered, at_once: MOST_AT_ONCE, denials }.into_processor()
}

struct Producer {
    config: Arc<PublishKafka>,
    client: Option<Client>,
    /// Whether it has reached the cluster. If so, the client sits out an outage as long as it can,
    /// since only the same client can try again without a repeat.
    has_delivered: bool,
    at_once: usize,
    denials: Denials,
}

#[derive(Default)]
struct Reports {
    /// By place in the batch, with the error if there is one.
    delivered: Mutex<Vec<(usize, Option<Code>)>>,
    complaint: Mutex<Option<Complaint>>,
    hiccup: LastHiccup,
}

impl Remote for Producer {
    const BATCH: BatchSize = BatchSize::UpTo(MOST_AT_ONCE);

    fn call(&mut self, batch: &mut Batch) -> Result<()> {
        let sent = self.send_all(batch);
        self.denials.settle(batch, &self.config.topic).and(sent)
    }
}

impl Producer {
    fn send_all(&mut self, batch: &mut Batch) -> Result<()> {
        self.client.take_if(|client| !is_sound(client));
        let (mut due, mut destinations): (VecDeque<_>, _) =
            ((0..batch.len()).collect(), vec![String::new(); batch.len()]);
        while !due.is_empty() {
            let client = self.client.take().map_or_else(|| self.connect(), Ok)?;
            let part = self.at_once.min(due.len());
            let mut sent = 0;
            for at in due.drain(..part) {
                match self.send(&client, batch.item(at), at) {
                    Ok(destination) => (destinations[at], sent) = (destination, sent + 1),
                    Err(error) => batch.settle(at, Err(error))?,
                }
            }
            let undelivered = self.await_reports(&client, sent, batch, &destinations)?;
            if undelivered.is_empty() {
                self.at_once = (self.at_once + self.at_once / 4 + 1).min(MOST_AT_ONCE);
            } else {
                let again = self.judge(undelivered, &client, batch, &destinations)?;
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
            .set("compression.type", word(self.config.compression))
            .set("linger.ms", "2")
            .set("message.max.bytes", max_bytes.min(1_000_000_000).to_string())
            .set("batch.size", self.config.max_size.bytes().clamp(1, 1_000_000).to_string())
            .set("message.timeout.ms", timeout_ms.to_string())
            // How long a topic that is not there may take to appear.
            .set("topic.metadata.propagation.max.ms", (timeout_ms / 4).to_string())
            .create_with_context(Reports::default())
            .map_err(|error| fault(&self.config.service, cause(&error)))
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
                return Err(Error::bad_data("its key and headers take it past `max_size`"));
            }
            Err(code) => client.context().delivered.lock().push((at, Some(code))),
        }
        Ok(self.config.service.config().url_of(&envelope.topic))
    }

    /// Settles the messages that were delivered, and gives the others in order.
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
            match reports.complaint.lock().take() {
                Some(Complaint::Refused(why)) => return Err(denial(service, why)),
                Some(Complaint::Unreachable(why)) if !self.has_delivered => {
                    return Err(fault(service, why));
                }
                _ if due > 0 && start.elapsed() > **service.config().timeout + SLACK => {
                    return Err(fault(service, reports.hiccup.explain("no answer in time")));
                }
                _ => {}
            }
        }
        undelivered.sort_by_key(|(at, _)| *at);
        Ok(undelivered)
    }

    /// Fails the messages that are known to be at fault, and gives those to send again.
    fn judge(
        &mut self,
        undelivered: Vec<(usize, Code)>,
        client: &Client,
        batch: &mut Batch,
        destinations: &[String],
    ) -> Result<Vec<usize>> {
        let suspects = undelivered.iter().filter(|(_, code)| refuses_a_batch(*code)).count();
        if suspects == 0 && !undelivered.iter().any(|(_, code)| self.is_misaddressed(*code)) {
            let (at, code) = undelivered[0];
            let why = match client.client().fatal_error() {
                Some((_, why)) => why,
                None if code == Code::MessageTimedOut => client.context().hiccup.explain(code),
                None => code.to_string(),
            };
            let why = format!("cannot publish to {}: {why}", destinations[at]);
            let is_denied =
                denies(code) || client.client().fatal_error().is_some_and(|it| denies(it.0));
            let service = &self.config.service;
            return Err(if is_denied { denial(service, why) } else { fault(service, why) });
        } else if suspects > 1 {
            self.at_once = suspects / 2;
        }
        let mut again = Vec::new();
        for (at, code) in undelivered {
            if self.is_misaddressed(code) || suspects == 1 && refuses_a_batch(code) {
                let why = format!("the cluster refused the message for {}", destinations[at]);
                let why = format!("{why}: {code}");
                if denies(code) {
                    self.denials.deny(at, destinations[at].clone(), why);
                } else {
                    batch.settle(at, Err(Error::BadData(why)))?;
                }
            } else {
                again.push(at);
            }
        }
        Ok(again)
    }

    /// Whether a FlowFile's attributes named a place that cannot be written to. Where the flow
    /// itself did, that is a fault which holds up all of them until it is put right.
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

fn denies(code: Code) -> bool {
    use Code::{
        Authentication, ClusterAuthorizationFailed, SaslAuthenticationFailed,
        TopicAuthorizationFailed,
    };
    matches!(
        code,
        Authentication
            | SaslAuthenticationFailed
            | ClusterAuthorizationFailed
            | TopicAuthorizationFailed
    )
}

fn refuses_a_batch(code: Code) -> bool {
    use Code::{InvalidRecord, InvalidTimestamp, MessageBatchTooLarge, MessageSizeTooLarge};
    matches!(code, MessageSizeTooLarge | MessageBatchTooLarge | InvalidRecord | InvalidTimestamp)
}

/// Whether a client that has lain idle met no trouble meanwhile.
fn is_sound(client: &Client) -> bool {
    // Each poll takes one of the events that this counts.
    (0..client.in_flight_count()).for_each(|_| client.poll(Duration::ZERO));
    client.context().complaint.lock().take().is_none()
}

fn code_of(error: &KafkaError) -> Code {
    error.rdkafka_error_code().unwrap_or(Code::Unknown)
}

impl ClientContext for Reports {
    fn log(&self, _: RDKafkaLogLevel, _: &str, _: &str) {}

    fn error(&self, error: KafkaError, reason: &str) {
        let mut complaint = self.complaint.lock();
        // A refusal also leaves no broker to reach, and says more.
        if !matches!(*complaint, Some(Complaint::Refused(_))) {
            *complaint = self.hiccup.hear(&error, reason).or(complaint.take());
        }
    }
}

impl ProducerContext for Reports {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult, at: usize) {
        self.delivered.lock().push((at, result.as_ref().err().map(|(error, _)| code_of(error))));
    }
}
