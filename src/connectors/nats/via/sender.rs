//! Hands FlowFiles to the queue, for as long as that has room.
//!
//! Back pressure is the sender's own: it looks at the queue before each batch. A limit on the stream
//! would have to be changed with each edit of the flow, and by engines that disagree about it.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use async_nats::HeaderMap;

use super::objects::Objects;
use super::wire::Header;
use super::{INLINE, ViaQueue};
use crate::connectors::nats::link::{MESSAGE_ID, Outgoing, message_id};
use crate::connectors::nats::stream::NatsStream;
use crate::processor::{
    Batch, BatchSize, Error, Item, Next, Processor, Remote, RemoteAdapter, Result, Route, Session,
};

/// The shortest and the longest wait between two looks at a full queue.
const MIN_PAUSE: Duration = Duration::from_millis(5);
const MAX_PAUSE: Duration = Duration::from_secs(1);

pub(super) fn sender(via: Arc<ViaQueue>) -> Box<dyn Processor> {
    Box::new(Sender { via, open: None, pause: MIN_PAUSE })
}

struct Sender {
    via: Arc<ViaQueue>,
    open: Option<RemoteAdapter<Sending>>,
    pause: Duration,
}

struct Sending {
    via: Arc<ViaQueue>,
    queue: NatsStream,
    objects: Objects,
    /// For lineage.
    destination: String,
}

impl Sender {
    fn connect(&self, session: &Session) -> Result<RemoteAdapter<Sending>> {
        let via = self.via.clone();
        let queue = via.open(session, &via.sender)?;
        let objects = Objects::of(&queue);
        // What a crash left: an upload that was not sent, or one that was taken and not deleted.
        for name in objects.written_by(session.storage().id())? {
            if !via.refers_to(&name, &queue)? {
                objects.delete(&name)?;
            }
        }
        let destination = format!("{}/{}", queue.link.address, queue.name);
        Ok(RemoteAdapter::new(Sending { via, queue, objects, destination }))
    }
}

impl Processor for Sender {
    fn run(&mut self, session: &mut Session) -> Result<Next> {
        let open = self.open.take().map_or_else(|| self.connect(session), Ok)?;
        let adapter = self.open.insert(open);
        adapter.remote.queue.link.check()?;
        let room = if session.has_input() { adapter.remote.room()? } else { u64::MAX };
        if room == 0 {
            let pause = self.pause;
            self.pause = (pause * 2).min(MAX_PAUSE);
            // `--once` leaves the rest queued, unless this engine's receiver gets further.
            let is_stuck = session.is_once() && pause == MAX_PAUSE;
            return Ok(if is_stuck { Next::WhenWoken } else { Next::NotBefore(pause) });
        }
        self.pause = MIN_PAUSE;
        adapter.run_up_to(room as usize, session)
    }

    fn blocks(&self) -> bool {
        true
    }
}

impl Remote for Sending {
    const BATCH: BatchSize = BatchSize::UpTo(5000);

    /// Sends the FlowFiles up to the first large one, or else that one alone.
    fn call(&mut self, batch: &mut Batch) -> Result<()> {
        let link = &self.queue.link;
        let subject = self.via.subject_of(INLINE);
        let mut messages = Vec::new();
        let mut sent = Vec::new();
        for at in 0..batch.len() {
            let item = batch.item(at);
            let flowfile = item.input();
            let mut headers = HeaderMap::new();
            headers.insert(MESSAGE_ID, message_id(flowfile));
            let mut payload = Header::write(flowfile);
            if payload.len() as u64 + flowfile.content.len() > link.room_beside(&headers) as u64 {
                if at > 0 {
                    break;
                }
                let stored = self.send_large(&payload, item);
                return self.settle(batch, at, stored);
            }
            match item.read_unlimited() {
                Ok(content) => {
                    payload.extend_from_slice(&content);
                    messages
                        .push(Outgoing { headers, ..Outgoing::plain(subject.clone(), payload) });
                    sent.push((at, None));
                }
                Err(error) => batch.settle(at, Err(error))?,
            }
        }
        let published = link.publish_all(messages, |at, receipt| sent[at].1 = Some(receipt));
        for (at, receipt) in sent {
            let Some(receipt) = receipt else { break };
            self.settle(batch, at, link.accepted(receipt))?;
        }
        published
    }
}

impl Sending {
    /// How many more FlowFiles the queue takes.
    fn room(&self) -> Result<u64> {
        let Some(limit) = self.via.connection.limit else { return Ok(u64::MAX) };
        let queue = self.queue.state()?.unwrap_or_default();
        self.via.reach(queue.last_seq);
        let room = limit.count.get().saturating_sub(queue.messages);
        if room == 0 || queue.messages == 0 {
            return Ok(room);
        }
        let bytes = queue.bytes + self.objects.stream.state()?.unwrap_or_default().bytes;
        Ok(if bytes < limit.size.bytes() { room } else { 0 })
    }

    /// The message has no `Nats-Msg-Id`. With one, the broker could drop a retry and keep only the
    /// first message, whose object may have been deleted as abandoned while that was in flight.
    fn send_large(&self, head: &[u8], item: &Item) -> Result<u64> {
        let link = &self.queue.link;
        let name = Objects::new_name(item.storage().id());
        let put = self.objects.put(&self.via.service, &name, head.chain(item.stream()));
        if matches!(put, Err(Error::BadData(_))) {
            self.objects.delete(&name)?;
        }
        put?;
        link.accepted(link.publish(Outgoing::plain(self.via.subject_of(&name), Vec::new()))?)
    }

    fn settle(&self, batch: &mut Batch, at: usize, stored: Result<u64>) -> Result<()> {
        if let Ok(sequence) = stored {
            self.via.reach(sequence);
            batch.item(at).sent_to(self.destination.clone());
        }
        batch.settle(at, stored.map(|_| Route::SUCCESS))
    }
}
