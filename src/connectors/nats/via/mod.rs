//! A connection with `via`: a work queue on the broker, with a sender and a receiver on each engine.
//!
//! A FlowFile is always in a store or in the queue, and for a moment in both: the sender lets go
//! after the broker's receipt, and the receiver acknowledges after its commit is durable. It travels
//! as a `letter`, in a message of its own or, if it is too large for one, in `objects`.

mod letter;
mod objects;
mod receiver;
mod sender;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Waker;

use parking_lot::Mutex;
use serde_json::json;

use self::objects::Objects;
use super::Nats;
use super::consumer::lost_count;
use super::link::Link;
use super::service::token_for;
use super::stream::Stream;
use crate::processor::Result;
use crate::processor::broker::{Builder, ViaConnection};

/// The one consumer, which all engines share.
const CONSUMER: &str = "engines";
/// The last token of the subject of a message that holds its letter. Any other names an object.
const INLINE: &str = "inline";

/// What the two ends on one engine share.
struct Way {
    service: Arc<Nats>,
    connection: ViaConnection,
    /// The name of the stream, and of the bucket for its objects.
    name: String,
    /// How its subjects start.
    subject: String,
    /// The number of the latest message that the sender knows of, which `--once` waits for.
    sent: AtomicU64,
    /// Under `--once` each end wakes the other, since that waits for nothing that comes from outside.
    sender: Mutex<Option<Waker>>,
    receiver: Mutex<Option<Waker>>,
}

pub(super) fn ends(service: Arc<Nats>, connection: ViaConnection) -> [Builder; 2] {
    let token = token_for(&connection.identity.each_ref().map(String::as_str));
    let prefix = service.prefix();
    let name = format!("{prefix}_{token}");
    let subject = format!("{prefix}.via.{token}");
    let (sent, sender, receiver) = Default::default();
    let way = Arc::new(Way { service, connection, name, subject, sent, sender, receiver });
    let same = way.clone();
    [
        Box::new(move || Box::new(sender::Sender::new(way.clone()))),
        Box::new(move || Box::new(receiver::Receiver::new(same.clone()))),
    ]
}

impl Way {
    /// Connects, and makes the queue if it is not there.
    fn open(&self, waker: &Waker) -> Result<(Stream, Objects)> {
        let link = Arc::new(Link::connect(&self.service, &self.connection.service, waker)?);
        let queue = Stream { link: link.clone(), name: self.name.clone() };
        let config = json!({"subjects": [self.subject_of("*")], "retention": "workqueue"});
        queue.ensure(&self.service, config)?;
        restore_count(&queue)?;
        Ok((queue, Objects::new(link, &self.name)))
    }

    /// Has `--once` go on until the message with this number is taken.
    fn reach(&self, sequence: u64) {
        if self.sent.fetch_max(sequence, Ordering::SeqCst) < sequence {
            wake(&self.receiver);
        }
    }

    fn subject_of(&self, last: &str) -> String {
        format!("{}.{last}", self.subject)
    }

    /// Whether a message in `queue` still stands for the object called `name`.
    fn refers_to(&self, name: &str, queue: &Stream) -> Result<bool> {
        Ok(queue.last(&self.subject_of(name))?.is_some())
    }
}

/// An older server that is killed just as a work queue empties takes the queue's count back
/// (nats-server issue 6881). Version 2.9 also remembers which of the later numbers were acknowledged,
/// and drops the new messages that get them. So nothing may be sent before this.
///
/// A purge up to a number moves the count there, and cannot touch what is sent after it.
fn restore_count(queue: &Stream) -> Result<()> {
    if let Some(reached) = lost_count(queue, CONSUMER)?
        && queue.state()?.is_some_and(|state| state.messages == 0)
    {
        tracing::warn!(
            "the stream {} had lost its count, which goes on from {reached}",
            queue.name
        );
        queue.purge("", Some(reached + 1))?;
    }
    Ok(())
}

fn wake(end: &Mutex<Option<Waker>>) {
    let waker = end.lock().clone();
    waker.into_iter().for_each(Waker::wake);
}
