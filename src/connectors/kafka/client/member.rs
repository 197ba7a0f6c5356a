//! What the processor, the polling thread and librdkafka's callbacks share: a bounded inbox.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::message::{Header, Headers, OwnedMessage};
use rdkafka::{ClientContext, Message, Offset, TopicPartitionList};

use super::start::{self, skip_new_topics};
use super::{ErrorKind, LastFailure, cause};
use crate::connectors::kafka::consume::{ConsumeKafka, Start};
use crate::processor::{Error, Session};

/// The most messages, and about the most bytes of them, that wait for the processor.
const MAX_MESSAGES: usize = 4000;
const MAX_BYTES: usize = 8 << 20;
/// How long a revocation waits for the batch in flight to become durable. After that, the
/// partitions' next owner repeats the batch.
const HANDOVER_TIME: Duration = Duration::from_secs(5);
/// The most problems that wait to be reported.
const MAX_PROBLEMS: usize = 16;

pub type Client = BaseConsumer<Member>;

pub struct Member {
    pub config: Arc<ConsumeKafka>,
    pub is_once: bool,
    pub inbox: Mutex<Inbox>,
    pub changed: Condvar,
    pub last_failure: LastFailure,
    waker: Waker,
}

#[derive(Default)]
pub struct Inbox {
    messages: VecDeque<OwnedMessage>,
    bytes: usize,
    /// The processor has messages whose offsets are not stored yet.
    pub is_in_flight: bool,
    /// The group has assigned partitions, and the polling thread has not handled that yet.
    pub is_reassigned: bool,
    /// Under `--once`: no more will be added.
    pub is_complete: bool,
    pub is_closing: bool,
    /// Why this client cannot be used any more.
    pub fatal_error: Option<String>,
    pub problems: Vec<String>,
    last_problem: String,
    pub started: BTreeSet<String>,
}

impl Inbox {
    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.messages.len() >= MAX_MESSAGES || self.bytes >= MAX_BYTES
    }

    pub fn take(&mut self) -> Option<OwnedMessage> {
        let message = self.messages.pop_front()?;
        self.bytes -= size_in_bytes(&message);
        self.is_in_flight = true;
        Some(message)
    }
}

impl Member {
    pub fn new(config: Arc<ConsumeKafka>, session: &Session) -> Self {
        let inbox = Inbox { started: start::load(session), ..Inbox::default() };
        Self {
            config,
            is_once: session.is_once(),
            inbox: Mutex::new(inbox),
            changed: Condvar::new(),
            last_failure: LastFailure::default(),
            waker: session.waker().clone(),
        }
    }

    pub fn deliver(&self, message: OwnedMessage) {
        let mut inbox = self.inbox.lock();
        let was_empty = inbox.is_empty();
        inbox.bytes += size_in_bytes(&message);
        inbox.messages.push_back(message);
        drop(inbox);
        if was_empty {
            self.update(|_| {});
        }
    }

    pub fn fail(&self, why: String) {
        self.update(|inbox| _ = inbox.fatal_error.get_or_insert(why));
    }

    /// Makes a change that the processor must see.
    pub fn update(&self, change: impl FnOnce(&mut Inbox)) {
        change(&mut self.inbox.lock());
        self.changed.notify_all();
        self.waker.wake_by_ref();
    }

    pub fn report(&self, problem: String) {
        self.update(|inbox| {
            if inbox.last_problem != problem && inbox.problems.len() < MAX_PROBLEMS {
                inbox.last_problem.clone_from(&problem);
                inbox.problems.push(problem);
            }
        });
    }
}

/// Gives each partition the offset that follows its last message.
pub fn ends(
    client: &Client,
    mut partitions: TopicPartitionList,
) -> KafkaResult<TopicPartitionList> {
    partitions.set_all_offsets(Offset::End)?;
    let timeout = **client.context().config.service.config().timeout;
    let ends = client.offsets_for_times(partitions, timeout)?;
    ends.elements().iter().try_for_each(|it| it.error())?;
    Ok(ends)
}

/// The headers whose names are UTF-8. The library panics at any other.
pub fn headers(message: &OwnedMessage) -> impl Iterator<Item = Header<'_, &[u8]>> {
    let all = message.headers().into_iter();
    all.flat_map(|all| (0..all.count()).flat_map(move |at| Error::catching(|| Ok(all.get(at)))))
}

fn size_in_bytes(message: &OwnedMessage) -> usize {
    let len = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
    let headers: usize = headers(message).map(|it| it.key.len() + len(it.value)).sum();
    len(message.payload()) + len(message.key()) + headers
}

impl ClientContext for Member {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, line: &str) {
        // The only sign that the cluster deleted messages before the group had read them.
        if facility == "OFFSET" {
            self.report(line.split_once("]: ").map_or(line, |(_, rest)| rest).into());
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        match self.last_failure.classify(&error, reason) {
            Some((ErrorKind::Other, why)) if !self.is_once => self.report(why),
            Some((_, why)) => self.fail(why),
            None => {}
        }
    }
}

impl ConsumerContext for Member {
    fn pre_rebalance(&self, client: &Client, rebalance: &Rebalance) {
        if let Rebalance::Assign(partitions) = rebalance {
            if self.config.start == Start::Latest
                && partitions.count() > 0
                && let Err(error) = skip_new_topics(client)
            {
                self.fail(format!("cannot start at the end: {}", cause(&error)));
            }
            self.inbox.lock().is_reassigned = true;
            return;
        }
        // Their next owner starts at the stored offsets, which librdkafka commits after this.
        let mut inbox = self.inbox.lock();
        inbox.messages.clear();
        inbox.bytes = 0;
        inbox.is_complete = false;
        let is_due = |inbox: &mut Inbox| inbox.is_in_flight && !inbox.is_closing;
        self.changed.wait_while_for(&mut inbox, is_due, HANDOVER_TIME);
    }
}
