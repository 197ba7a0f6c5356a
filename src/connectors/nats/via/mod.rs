//! A connection with `via`: a work queue on the broker, with a sender and a receiver on each engine.
//!
//! A FlowFile is always in a store or in the queue, and for a moment in both: the sender removes it
//! after the broker's receipt, and the receiver acknowledges after its commit is durable. It travels
//! in the `wire` format, in a message of its own or, if it is too large for one, in `objects`.

mod objects;
mod receiver;
mod sender;
mod wire;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Waker;

use parking_lot::Mutex;
use serde_json::json;

use super::Nats;
use super::consumer::sequence_before_reset;
use super::link::NatsLink;
use super::service::token_for;
use super::stream::NatsStream;
use crate::processor::broker::{Builder, ViaConnection};
use crate::processor::{Result, Session};

/// The one consumer, which all engines share.
const CONSUMER: &str = "engines";
/// The last token of the subject of a message that holds its FlowFile. Any other names an object.
const INLINE: &str = "inline";

/// What the two ends on one engine share.
struct ViaQueue {
    service: Arc<Nats>,
    connection: ViaConnection,
    /// The name of the stream, and of the bucket for its objects.
    name: String,
    /// How its subjects start.
    subject: String,
    /// The number of the latest message that the sender knows of, which `--once` waits for.
    sent: AtomicU64,
    /// Under `--once` each end wakes the other, since `--once` does not wait for outside events.
    sender: Mutex<Option<Waker>>,
    receiver: Mutex<Option<Waker>>,
}

pub(super) fn ends(service: Arc<Nats>, connection: ViaConnection) -> [Builder; 2] {
    let token = token_for(&connection.identity.each_ref().map(String::as_str));
    let prefix = &service.prefix;
    let name = format!("{prefix}_{token}");
    let subject = format!("{prefix}.via.{token}");
    let (sent, sender, receiver) = Default::default();
    let via = Arc::new(ViaQueue { service, connection, name, subject, sent, sender, receiver });
    let same = via.clone();
    [
        Box::new(move || sender::sender(via.clone())),
        Box::new(move || receiver::receiver(same.clone())),
    ]
}

impl ViaQueue {
    /// Connects, and creates the queue if it does not exist. `end` gets the waker of the caller.
    fn open(&self, session: &Session, end: &Mutex<Option<Waker>>) -> Result<NatsStream> {
        let link = NatsLink::connect(&self.service, &self.connection.service, session.waker())?;
        let queue = NatsStream { link: link.into(), name: self.name.clone() };
        let config = json!({"subjects": [self.subject_of("*")], "retention": "workqueue"});
        queue.ensure(&self.service, config)?;
        restore_sequence(&queue)?;
        *end.lock() = session.is_once().then(|| session.waker().clone());
        Ok(queue)
    }

    /// Makes `--once` continue until the message with this number is taken.
    fn reach(&self, sequence: u64) {
        if self.sent.fetch_max(sequence, Ordering::SeqCst) < sequence {
            wake(&self.receiver);
        }
    }

    fn subject_of(&self, last: &str) -> String {
        format!("{}.{last}", self.subject)
    }

    /// Whether a message in `queue` still stands for the object called `name`.
    fn refers_to(&self, name: &str, queue: &NatsStream) -> Result<bool> {
        Ok(queue.last(&self.subject_of(name))?.is_some())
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
