//! A connection with `via`: work queues on the broker, with a sender and a receiver on each engine.
//!
//! A FlowFile is always in a store or in a queue, and for a moment in both: the sender removes it
//! after the broker's receipt, and the receiver acknowledges after its commit is durable. It travels
//! in the `wire` format, in a message of its own or, if it is too large for one, in `objects`.
//!
//! Without `by` there is one queue, which all engines read. With `by` there is one for each of the
//! `partitions`, which only its owner reads.

mod committed;
mod objects;
mod partitions;
mod receiver;
mod sender;
mod wire;

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::task::Waker;

use parking_lot::Mutex;
use serde_json::json;

use self::partitions::{KeyedReceiver, Membership};
use self::receiver::Receiver;
use super::Nats;
use super::consumer::sequence_before_reset;
use super::link::NatsLink;
use super::service::token_for;
use super::stream::NatsStream;
use crate::processor::broker::{Builder, ViaConnection};
use crate::processor::{Processor, Result, Session};

/// The one consumer of each queue, which all engines share.
const CONSUMER: &str = "engines";
/// The last token of the subject of a message that holds its FlowFile. Any other names an object.
const INLINE: &str = "inline";

/// What the two ends on one engine share.
struct Via {
    service: Arc<Nats>,
    connection: ViaConnection,
    /// What the broker knows the connection by.
    token: String,
    /// For each queue, the number of the latest message that `--once` waits for.
    awaited: Mutex<BTreeMap<Option<usize>, u64>>,
    /// Under `--once` each end wakes the other, since `--once` does not wait for outside events.
    sender: Mutex<Option<Waker>>,
    receiver: Mutex<Option<Waker>>,
    /// It lasts while either end runs.
    membership: Mutex<Weak<Membership>>,
}

/// One work queue.
#[derive(Clone)]
struct ViaQueue {
    via: Arc<Via>,
    /// `None` for a connection without `by`.
    partition: Option<usize>,
    /// The name of the stream, and of the bucket for its objects.
    name: String,
    /// How its subjects start.
    subject: String,
}

pub(super) fn ends(service: Arc<Nats>, connection: ViaConnection) -> [Builder; 2] {
    let token = token_for(&connection.identity.each_ref().map(String::as_str));
    let (awaited, sender, receiver, membership) = Default::default();
    let via = Arc::new(Via { service, connection, token, awaited, sender, receiver, membership });
    let same = via.clone();
    let receiver = move || -> Box<dyn Processor> {
        match same.connection.by {
            Some(_) => Box::new(KeyedReceiver::new(same.clone())),
            None => Box::new(Receiver::new(same.queue(None))),
        }
    };
    [Box::new(move || sender::sender(via.clone())), Box::new(receiver)]
}

impl Via {
    fn queue(self: &Arc<Self>, partition: Option<usize>) -> ViaQueue {
        let prefix = &self.service.prefix;
        let token = match partition {
            Some(partition) => format!("{}_{partition}", self.token),
            None => self.token.clone(),
        };
        let name = format!("{prefix}_{token}");
        ViaQueue { via: self.clone(), partition, name, subject: format!("{prefix}.via.{token}") }
    }

    /// `end` gets the waker of the caller.
    fn connect(&self, session: &Session, end: &Mutex<Option<Waker>>) -> Result<Arc<NatsLink>> {
        let link = NatsLink::connect(&self.service, &self.connection.service, session.waker())?;
        *end.lock() = session.is_once().then(|| session.waker().clone());
        Ok(link.into())
    }

    /// This engine's membership, which starts again if the last one has failed.
    fn join(&self, session: &Session) -> Result<Arc<Membership>> {
        let mut known = self.membership.lock();
        if let Some(membership) = known.upgrade().filter(|it| it.view().is_ok()) {
            return Ok(membership);
        }
        let membership = Arc::new(Membership::join(self, session)?);
        *known = Arc::downgrade(&membership);
        Ok(membership)
    }
}

impl ViaQueue {
    fn stream(&self, link: &Arc<NatsLink>) -> NatsStream {
        NatsStream { link: link.clone(), name: self.name.clone() }
    }

    /// Creates the queue if it does not exist.
    fn open(&self, link: &Arc<NatsLink>) -> Result<NatsStream> {
        let stream = self.stream(link);
        let config = json!({"subjects": [self.subject_of("*")], "retention": "workqueue"});
        stream.ensure(&self.via.service, config)?;
        restore_sequence(&stream)?;
        Ok(stream)
    }

    /// Makes `--once` continue until the message with this number is taken.
    fn reach(&self, sequence: u64) {
        let mut all = self.via.awaited.lock();
        let awaited = all.entry(self.partition).or_default();
        if *awaited < sequence {
            *awaited = sequence;
            drop(all);
            wake(&self.via.receiver);
        }
    }

    fn awaited(&self) -> u64 {
        self.via.awaited.lock().get(&self.partition).copied().unwrap_or(0)
    }

    /// How the keys start that the receiver keeps for this queue.
    fn state_prefix(&self) -> String {
        self.partition.map_or(String::new(), |partition| format!("partition {partition}/"))
    }

    fn subject_of(&self, last: &str) -> String {
        format!("{}.{last}", self.subject)
    }

    /// Whether a message in `stream` still stands for the object called `name`.
    fn refers_to(&self, name: &str, stream: &NatsStream) -> Result<bool> {
        Ok(stream.last(&self.subject_of(name))?.is_some())
    }
}

/// An older server that is killed just as a work queue empties resets the queue's sequence
/// (nats-server issue 6881). Version 2.9 also remembers which of the later numbers were acknowledged,
/// and drops the new messages that get them. So nothing may be sent before this.
///
/// A purge up to a number moves the sequence there, and cannot touch what is sent after it.
fn restore_sequence(queue: &NatsStream) -> Result<()> {
    if let Some(reached) = sequence_before_reset(queue, CONSUMER)?
        && queue.state()?.is_some_and(|state| state.messages == 0)
    {
        let name = &queue.name;
        tracing::warn!("the stream {name} had reset its sequence; continuing from {reached}");
        queue.purge("", Some(reached + 1))?;
    }
    Ok(())
}

fn wake(end: &Mutex<Option<Waker>>) {
    let waker = end.lock().clone();
    if let Some(waker) = waker {
        waker.wake();
    }
}
