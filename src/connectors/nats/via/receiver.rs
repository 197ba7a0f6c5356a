//! Takes this engine's share of one queue.

use std::io::Write;
use std::time::{Duration, Instant};

use serde_json::json;

use super::committed::Committed;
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

pub(super) struct Receiver {
    queue: ViaQueue,
    receiving: Option<Receiving>,
    /// Whether the latest run got no message.
    is_idle: bool,
}

struct Receiving {
    queue: ViaQueue,
    puller: Puller,
    objects: Objects,
    /// Only for a partition.
    committed: Option<Committed>,
    /// The object of the latest transaction, which is deleted once its message is acknowledged.
    taken: Option<String>,
    next_audit: Instant,
}

impl Processor for Receiver {
    fn run(&mut self, session: &mut Session) -> Result<Next> {
        let next = self.receive(session)?;
        if self.queue.via.connection.is_left {
            end_if_drained([&*self].into_iter(), session)?;
        }
        Ok(next)
    }

    fn blocks(&self) -> bool {
        true
    }
}

impl Receiver {
    pub fn new(queue: ViaQueue) -> Self {
        Self { queue, receiving: None, is_idle: false }
    }

    pub fn receive(&mut self, session: &mut Session) -> Result<Next> {
        let queue = &self.queue;
        let mut receiving = match self.receiving.take() {
            Some(receiving) => receiving,
            None => Receiving::new(queue, attach_first(queue, session)?, session)?,
        };
        let (receiving, deliveries) = match receiving.fetch(session) {
            Ok(deliveries) => (receiving, deliveries),
            Err(error) => {
                // It shares the lost connection, which must close first.
                drop(receiving.objects);
                let attach = |session: &mut Session| pull(queue, attach(queue, session)?, session);
                let (puller, deliveries) = receiving.puller.recover(error, session, attach)?;
                (Receiving::new(queue, puller, session)?, deliveries)
            }
        };
        self.is_idle = deliveries.is_empty();
        self.receiving.insert(receiving).take(&deliveries, session)
    }

    /// Acknowledges the messages of the last run, for a receiver that runs no more.
    pub fn acknowledge(&mut self) -> Result<()> {
        self.receiving.as_mut().map_or(Ok(()), Receiving::acknowledge)
    }

    fn is_drained(&self) -> Result<bool> {
        let receiving = self.receiving.as_ref().filter(|_| self.is_idle);
        receiving.map_or(Ok(false), |it| it.puller.consumer.is_drained())
    }
}

/// For a connection that was removed: once all its queues are empty, removes what their `receivers`
/// keep in the state. Says whether they are.
pub(super) fn end_if_drained<'a>(
    receivers: impl Iterator<Item = &'a Receiver> + Clone,
    session: &mut Session,
) -> Result<bool> {
    let key = ViaConnection::KEY.as_bytes();
    if session.state(key).is_some() {
        for receiver in receivers.clone() {
            if !receiver.is_drained()? {
                return Ok(false);
            }
        }
        tracing::info!("{}: the queue on the broker is empty", session.processor());
        session.remove_state(key);
    }
    for prefix in receivers.map(|receiver| receiver.queue.state_prefix()) {
        Puller::forget(&prefix, session);
        session.remove_state(&Committed::key(&prefix));
    }
    Ok(true)
}

fn attach(queue: &ViaQueue, session: &Session) -> Result<Consumer> {
    let via = &queue.via;
    let stream = queue.open(&via.connect(session, &via.receiver)?)?;
    let progress = Progress::load(&queue.state_prefix(), session)?;
    if let Some(other) = progress.other_stream(&stream.describe()?) {
        tracing::warn!(
            "{}: the queue on the broker is new; to receive what the earlier stream {other} still \
             holds, restore the service's `url` and `prefix`",
            session.processor()
        );
    }
    Consumer::attach(stream, CONSUMER, *via.service.takeover, json!({"deliver_policy": "all"}))
}

/// The messages that a killed owner of a partition had not acknowledged would come again only after
/// `takeover`, behind newer ones. A new consumer starts with them.
fn attach_first(queue: &ViaQueue, session: &Session) -> Result<Puller> {
    let mut consumer = attach(queue, session)?;
    let is_owner = queue.partition.is_some() && !queue.via.connection.is_left;
    if is_owner && consumer.info()?.num_ack_pending > 0 {
        std::thread::sleep(DELETION_TIME);
        consumer.delete()?;
        consumer = attach(queue, session)?;
    }
    pull(queue, consumer, session)
}

fn pull(queue: &ViaQueue, consumer: Consumer, session: &Session) -> Result<Puller> {
    Puller::new(consumer, queue.state_prefix(), session)
}

impl Receiving {
    fn new(queue: &ViaQueue, puller: Puller, session: &Session) -> Result<Self> {
        let objects = Objects::of(&puller.consumer.stream);
        let committed = queue.partition.map(|_| Committed::load(&queue.state_prefix(), session));
        let committed = committed.transpose()?;
        let queue = queue.clone();
        Ok(Self { queue, puller, objects, committed, taken: None, next_audit: Instant::now() })
    }

    fn acknowledge(&mut self) -> Result<()> {
        self.puller.acknowledge()?;
        self.taken.take().map_or(Ok(()), |name| self.objects.delete(&name))
    }

    fn fetch(&mut self, session: &mut Session) -> Result<Vec<Delivery>> {
        self.acknowledge()?;
        if Instant::now() >= self.next_audit {
            self.audit()?;
        }
        self.puller.fetch(session, self.queue.awaited())
    }

    fn take(&mut self, deliveries: &[Delivery], session: &mut Session) -> Result<Next> {
        wake(&self.queue.via.sender);
        let mut stamps = Vec::with_capacity(deliveries.len());
        for delivery in deliveries {
            let last = delivery.message.subject.rsplit('.').next().unwrap_or(INLINE);
            if self.committed.as_ref().is_some_and(|it| it.contains(delivery.stamp)) {
                continue;
            } else if let Some(reason) = &delivery.flaw {
                self.reject(session.write(&delivery.message.payload)?, reason, session);
            } else if last == INLINE || !last.chars().all(is_plain) {
                self.take_inline(delivery, session)?;
            } else if self.taken.is_some() {
                self.puller.give_back(delivery)?;
                continue;
            } else {
                // A small message stands for much work, so the others are left to other engines.
                self.taken = Some(last.into());
                self.puller.window = 1;
                self.take_object(last, session)?;
            }
            stamps.push(delivery.stamp);
        }
        if let Some(committed) = self.committed.as_ref().filter(|_| !stamps.is_empty()) {
            committed.save(&stamps, session)?;
        }
        self.puller.next(session)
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
        if let Some(committed) = &mut self.committed {
            committed.forget_until(consumer.stream.describe()?.state.dropped_until());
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
        if self.queue.refers_to(name, &self.puller.consumer.stream)? {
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
        match Requirement::first_unmet(&self.queue.via.connection.expects, &flowfile) {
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
        format!("{}/{}", self.puller.link().address, self.queue.name)
    }
}
