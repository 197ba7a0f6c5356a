//! Takes this engine's share of the queue.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use serde_json::json;

use super::letter::{Head, MAX_HEAD_BYTES};
use super::objects::Objects;
use super::{CONSUMER, INLINE, Way, wake};
use crate::connectors::nats::consumer::{Consumer, lost_count};
use crate::connectors::nats::pull::{Delivery, Mark, Puller};
use crate::connectors::nats::service::is_plain;
use crate::model::Content;
use crate::processor::broker::ViaConnection;
use crate::processor::{Error, Next, Processor, Requirement, Result, Route, Session};

/// The time between two looks for messages that the consumer has passed over.
const AUDIT_EVERY: Duration = Duration::from_secs(8);
/// How long a cluster may take to delete a message that is acknowledged.
const DELETION_TIME: Duration = Duration::from_millis(500);

pub(super) struct Receiver {
    way: Arc<Way>,
    inlet: Option<Inlet>,
}

struct Inlet {
    way: Arc<Way>,
    puller: Puller,
    objects: Objects,
    /// The object of the latest transaction, which is deleted once its message is acknowledged.
    taken: Option<String>,
    next_audit: Instant,
}

impl Receiver {
    pub fn new(way: Arc<Way>) -> Self {
        Self { way, inlet: None }
    }

    fn connect(&self, session: &Session) -> Result<Inlet> {
        let (way, (queue, objects)) = (self.way.clone(), self.way.open(session.waker())?);
        *way.receiver.lock() = session.is_once().then(|| session.waker().clone());
        if let Some(other) = Mark::load(session)?.other_stream(&queue.describe()?) {
            tracing::warn!(
                "{}: its queue is a new one; what the earlier stream {other} still holds comes only \
                 if the service's `url` and `prefix` lead there again",
                session.processor()
            );
        }
        let config = json!({"deliver_policy": "all"});
        let consumer = Consumer::attach(queue, CONSUMER, *way.service.takeover, config)?;
        let puller = Puller::new(consumer, session)?;
        Ok(Inlet { way, puller, objects, taken: None, next_audit: Instant::now() })
    }
}

impl Processor for Receiver {
    fn run(&mut self, session: &mut Session) -> Result<Next> {
        let mut inlet = self.inlet.take().map_or_else(|| self.connect(session), Ok)?;
        let deliveries = match inlet.fetch(session) {
            Ok(deliveries) => deliveries,
            Err(error) => {
                let cut = inlet.puller.cut(error)?;
                inlet = self.connect(session)?;
                inlet.puller.recover(cut, session)?
            }
        };
        self.inlet.insert(inlet).take(&deliveries, session)
    }

    fn blocks(&self) -> bool {
        true
    }
}

impl Inlet {
    fn fetch(&mut self, session: &mut Session) -> Result<Vec<Delivery>> {
        self.puller.acknowledge()?;
        self.taken.take().map_or(Ok(()), |name| self.objects.delete(&name))?;
        if Instant::now() >= self.next_audit {
            self.audit()?;
        }
        self.puller.fetch(session, self.way.sent.load(Ordering::SeqCst))
    }

    fn take(&mut self, deliveries: &[Delivery], session: &mut Session) -> Result<Next> {
        wake(&self.way.sender);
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
        let may_be_over = self.way.connection.is_left && deliveries.is_empty();
        if may_be_over && session.state(key).is_some() && self.puller.consumer.is_drained()? {
            tracing::info!("{}: the broker holds no more for it", session.processor());
            session.remove_state(key);
        }
        let next = self.puller.next(session)?;
        if self.way.connection.is_left && session.state(key).is_none() {
            Puller::forget(session);
        }
        Ok(next)
    }

    /// Messages that were stored under numbers that the consumer has passed, before anyone could
    /// restore the queue's count, are never delivered. A new consumer starts at the first
    /// message, and the queue holds only what is still to do.
    fn audit(&mut self) -> Result<()> {
        let consumer = &self.puller.consumer;
        let passed = consumer.passed_over()?;
        if passed.is_some() {
            std::thread::sleep(DELETION_TIME);
        }
        let is_ahead = lost_count(&consumer.stream, CONSUMER)?.is_some();
        if is_ahead || passed.is_some() && consumer.passed_over()? == passed {
            consumer.delete()?;
            let what = "the queue's consumer had passed over messages, and is made again";
            return Err(self.puller.link().fault(what));
        }
        self.next_audit = Instant::now() + AUDIT_EVERY;
        Ok(())
    }

    fn take_inline(&self, delivery: &Delivery, session: &mut Session) -> Result<()> {
        let payload = &delivery.message.payload;
        match Head::read(payload) {
            Ok((head, content)) => self.admit(&head, session.write(content)?, session),
            Err(error) => self.reject(session.write(payload)?, &error.to_string(), session),
        }
        Ok(())
    }

    fn take_object(&mut self, name: &str, session: &mut Session) -> Result<()> {
        match self.download(name, session) {
            // Without its message it is a repeat, which another engine has taken and deleted.
            Err(Error::BadData(reason)) => {
                if self.way.refers_to(name, &self.puller.consumer.stream)? {
                    self.reject(Content::default(), &reason, session);
                }
                Ok(())
            }
            other => other,
        }
    }

    fn download(&mut self, name: &str, session: &mut Session) -> Result<()> {
        let description = self.objects.describe(name)?;
        session.check_room(description.size)?;
        let mut line = Vec::new();
        let mut writer = session.writer();
        self.objects.get(name, &description, |mut chunk| {
            if line.last() != Some(&b'\n') && line.len() < MAX_HEAD_BYTES {
                let end = memchr::memchr(b'\n', chunk).map_or(chunk.len(), |at| at + 1);
                line.extend_from_slice(&chunk[..end]);
                chunk = &chunk[end..];
            }
            writer.write_all(chunk)?;
            self.puller.keep_hold(session.waker())
        })?;
        let (head, _) = Head::read(&line)?;
        self.admit(&head, session.finish(writer)?, session);
        Ok(())
    }

    fn admit(&self, head: &Head, content: Content, session: &mut Session) {
        let mut flowfile = session.create();
        head.apply(&mut flowfile);
        flowfile.set_content(content);
        session.received(&flowfile, format!("{}/{}", self.source(), head.uuid));
        match Requirement::first_unmet(&self.way.connection.expects, &flowfile) {
            None => session.send(flowfile, Route::SUCCESS),
            Some(unmet) => {
                let reason =
                    format!("{unmet}; the engine that sent it runs another version of the flow");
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
        format!("{}/{}", self.puller.link().address, self.way.name)
    }
}
