//! Takes this engine's share of the queue.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use serde_json::json;

use super::objects::Objects;
use super::wire::{Header, MAX_HEADER_BYTES};
use super::{CONSUMER, INLINE, ViaQueue, wake};
use crate::connectors::nats::consumer::{Consumer, sequence_before_reset};
use crate::connectors::nats::pull::{Delivery, Progress, Puller};
use crate::connectors::nats::service::is_plain;
use crate::model::Content;
use crate::processor::broker::ViaConnection;
use crate::processor::{Error, Next, Processor, Requirement, Result, Route, Session};

/// The time between two looks for messages that the consumer has skipped.
const AUDIT_EVERY: Duration = Duration::from_secs(8);
/// How long a cluster may take to delete a message that is acknowledged.
const DELETION_TIME: Duration = Duration::from_millis(500);

pub(super) fn receiver(via: Arc<ViaQueue>) -> Box<dyn Processor> {
    Box::new(Receiver { via, receiving: None })
}

struct Receiver {
    via: Arc<ViaQueue>,
    receiving: Option<Receiving>,
}

struct Receiving {
    via: Arc<ViaQueue>,
    puller: Puller,
    objects: Objects,
    /// The object of the latest transaction, which is deleted once its message is acknowledged.
    taken: Option<String>,
    next_audit: Instant,
}

impl Processor for Receiver {
    fn run(&mut self, session: &mut Session) -> Result<Next> {
        let attach = |session: &mut Session| attach(&self.via, session);
        let start = |puller| Receiving::new(self.via.clone(), puller);
        let mut receiving = self.receiving.take().map_or_else(|| attach(session).map(start), Ok)?;
        let (receiving, deliveries) = match receiving.fetch(session) {
            Ok(deliveries) => (receiving, deliveries),
            Err(error) => {
                // It shares the lost connection, which must close first.
                drop(receiving.objects);
                let (puller, deliveries) = receiving.puller.recover(error, session, attach)?;
                (start(puller), deliveries)
            }
        };
        self.receiving.insert(receiving).take(&deliveries, session)
    }

    fn blocks(&self) -> bool {
        true
    }
}

fn attach(via: &ViaQueue, session: &Session) -> Result<Puller> {
    let queue = via.open(session, &via.receiver)?;
    if let Some(other) = Progress::load(session)?.other_stream(&queue.describe()?) {
        tracing::warn!(
            "{}: the queue on the broker is new; to receive what the earlier stream {other} still \
             holds, restore the service's `url` and `prefix`",
            session.processor()
        );
    }
    let config = json!({"deliver_policy": "all"});
    Puller::new(Consumer::attach(queue, CONSUMER, *via.service.takeover, config)?, session)
}

impl Receiving {
    fn new(via: Arc<ViaQueue>, puller: Puller) -> Self {
        let objects = Objects::of(&puller.consumer.stream);
        Self { via, puller, objects, taken: None, next_audit: Instant::now() }
    }

    fn fetch(&mut self, session: &mut Session) -> Result<Vec<Delivery>> {
        self.puller.acknowledge()?;
        self.taken.take().map_or(Ok(()), |name| self.objects.delete(&name))?;
        if Instant::now() >= self.next_audit {
            self.audit()?;
        }
        self.puller.fetch(session, self.via.sent.load(Ordering::SeqCst))
    }

    fn take(&mut self, deliveries: &[Delivery], session: &mut Session) -> Result<Next> {
        wake(&self.via.sender);
        for delivery in deliveries {
            let last = delivery.message.subject.rsplit('.').next().unwrap_or(INLINE);
            if let Some(reason) = &delivery.flaw {
                self.reject(session.write(&delivery.message.payload)?, reason, session);
            } else if last == INLINE || !last.chars().all(is_plain) {
                self.take_inline(delivery, session)?;
            } else if self.taken.is_some() {
                self.puller.give_back(delivery)?;
            } else {
                // A small message stands for much work, so the others are left to other engines.
                self.taken = Some(last.into());
                self.puller.window = 1;
                self.take_object(last, session)?;
            }
        }
        let key = ViaConnection::KEY.as_bytes();
        let may_be_over = self.via.connection.is_left && deliveries.is_empty();
        if may_be_over && session.state(key).is_some() && self.puller.consumer.is_drained()? {
            tracing::info!("{}: the queue on the broker is empty", session.processor());
            session.remove_state(key);
        }
        let next = self.puller.next(session)?;
        if self.via.connection.is_left && session.state(key).is_none() {
            Puller::forget(session);
        }
        Ok(next)
    }

    /// After the server resets the queue's sequence, new messages can get numbers that the consumer
    /// has passed, and are never delivered. Deleting the consumer mends that: a new consumer starts
    /// at the first message, and the queue holds only unacknowledged messages.
    fn audit(&mut self) -> Result<()> {
        let consumer = &self.puller.consumer;
        let passed = consumer.skipped_message()?;
        if passed.is_some() {
            std::thread::sleep(DELETION_TIME);
        }
        let is_ahead = sequence_before_reset(&consumer.stream, CONSUMER)?.is_some();
        if is_ahead || passed.is_some() && consumer.skipped_message()? == passed {
            consumer.delete()?;
            let what = "the queue's consumer had skipped messages, and will be created again";
            return Err(self.puller.link().error(what));
        }
        self.next_audit = Instant::now() + AUDIT_EVERY;
        Ok(())
    }

    fn take_inline(&self, delivery: &Delivery, session: &mut Session) -> Result<()> {
        let payload = &delivery.message.payload;
        match Header::read(payload) {
            Ok((head, content)) => self.admit(&head, session.write(content)?, session),
            Err(error) => self.reject(session.write(payload)?, &error.to_string(), session),
        }
        Ok(())
    }

    fn take_object(&mut self, name: &str, session: &mut Session) -> Result<()> {
        let result = self.download(name, session);
        let Err(Error::BadData(reason)) = &result else { return result };
        // If its message is gone too, this is a repeat that another engine has taken and deleted.
        if self.via.refers_to(name, &self.puller.consumer.stream)? {
            self.reject(Content::default(), reason, session);
        }
        Ok(())
    }

    fn download(&mut self, name: &str, session: &mut Session) -> Result<()> {
        let description = self.objects.describe(name)?;
        session.check_room(description.size)?;
        let mut line = Vec::new();
        let mut writer = session.writer();
        self.objects.get(name, &description, |mut chunk| {
            if line.last() != Some(&b'\n') && line.len() < MAX_HEADER_BYTES {
                let end = memchr::memchr(b'\n', chunk).map_or(chunk.len(), |at| at + 1);
                line.extend_from_slice(&chunk[..end]);
                chunk = &chunk[end..];
            }
            writer.write_all(chunk)?;
            self.puller.extend_ack_wait(session.waker())
        })?;
        let (head, _) = Header::read(&line)?;
        self.admit(&head, session.finish(writer)?, session);
        Ok(())
    }

    fn admit(&self, head: &Header, content: Content, session: &mut Session) {
        let mut flowfile = session.create();
        head.apply(&mut flowfile);
        flowfile.set_content(content);
        session.received(&flowfile, format!("{}/{}", self.source(), head.uuid));
        match Requirement::first_unmet(&self.via.connection.expects, &flowfile) {
            None => session.send(flowfile, Route::SUCCESS),
            Some(unmet) => {
                let reason =
                    format!("{unmet}; the sending engine runs another version of the flow");
                session.reject(flowfile, &reason);
            }
        }
    }

    fn reject(&self, content: Content, reason: &str, session: &mut Session) {
        let mut flowfile = session.create();
        flowfile.set_content(content);
        session.received(&flowfile, self.source());
        session.reject(flowfile, reason);
    }

    fn source(&self) -> String {
        format!("{}/{}", self.puller.link().address, self.via.name)
    }
}
