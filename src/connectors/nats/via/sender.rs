//! Hands FlowFiles to the queues, for as long as those have room.
//!
//! Back pressure is the sender's own: it looks at the queues before each batch. A limit on a stream
//! would have to be changed with each edit of the flow, and by engines that disagree about it.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use async_nats::HeaderMap;

use super::objects::Objects;
use super::partitions::{ABSENCE_HELP, Membership, View, partition_of};
use super::wire::Header;
use super::{INLINE, Via, ViaQueue};
use crate::connectors::nats::link::{MESSAGE_ID, NatsLink, Outgoing, message_id};
use crate::connectors::nats::stream::NatsStream;
use crate::model::FlowFile;
use crate::processor::{
    Batch, BatchSize, Error, Item, Next, Processor, Remote, RemoteAdapter, Result, Route, Session,
};

/// The shortest and the longest wait between two looks at a full queue.
const MIN_PAUSE: Duration = Duration::from_millis(5);
const MAX_PAUSE: Duration = Duration::from_secs(1);
/// The wait between two looks whether the keys have been divided.
const DIVISION_PAUSE: Duration = Duration::from_millis(50);

pub(super) fn sender(via: Arc<Via>) -> Box<dyn Processor> {
    Box::new(Sender { via, membership: None, open: None, pause: MIN_PAUSE })
}

struct Sender {
    via: Arc<Via>,
    /// Only with `by`.
    membership: Option<Arc<Membership>>,
    open: Option<RemoteAdapter<Sending>>,
    pause: Duration,
}

struct Sending {
    via: Arc<Via>,
    link: Arc<NatsLink>,
    /// One for each partition, or the only one.
    targets: Vec<Target>,
}

struct Target {
    queue: ViaQueue,
    stream: NatsStream,
    objects: Objects,
    /// For lineage.
    address: String,
}

impl Processor for Sender {
    fn run(&mut self, session: &mut Session) -> Result<Next> {
        let view = self.view(session)?;
        let partitions = view.as_ref().map(View::partitions);
        if let Some(view) = view.as_ref().filter(|view| view.partitions() == 0) {
            return self.await_division(view, session);
        }
        let open = self.open.take().filter(|it| it.remote.targets.len() == partitions.unwrap_or(1));
        let open = open.map_or_else(|| self.connect(partitions, session), Ok)?;
        let adapter = self.open.insert(open);
        adapter.remote.link.check()?;
        // A whole batch may have one key, so it must fit the queue that has the least room.
        let mut room = u64::MAX;
        for (partition, target) in adapter.remote.targets.iter().enumerate() {
            if session.has_input() {
                room = room.min(target.room()?);
            }
            if room == 0 {
                return self.await_room(partition, view.as_ref(), session);
            }
        }
        self.pause = MIN_PAUSE;
        adapter.run_up_to(room as usize, session)
    }

    fn blocks(&self) -> bool {
        true
    }
}

impl Sender {
    /// `None` without `by`.
    fn view(&mut self, session: &Session) -> Result<Option<View>> {
        if self.via.connection.by.is_none() {
            return Ok(None);
        }
        let membership = self.membership.take().map_or_else(|| self.via.join(session), Ok)?;
        self.membership.insert(membership).view().map(Some)
    }

    fn connect(&self, count: Option<usize>, session: &Session) -> Result<RemoteAdapter<Sending>> {
        let via = self.via.clone();
        let link = via.connect(session, &via.sender)?;
        let partitions: Vec<_> = count.map_or(vec![None], |count| (0..count).map(Some).collect());
        let targets = partitions.into_iter().map(|it| Target::open(via.queue(it), &link, session));
        let targets = targets.collect::<Result<_>>()?;
        Ok(RemoteAdapter::new(Sending { via, link, targets }))
    }

    fn await_division(&mut self, view: &View, session: &Session) -> Result<Next> {
        let Some(membership) = self.membership.as_ref().filter(|_| session.has_input()) else {
            return Ok(Next::Idle);
        };
        membership.divide();
        let wanted = self.via.service.engines;
        let running = view.engines();
        if running < wanted.get() && !view.is_starting {
            return Err(Error::TryAgain(format!(
                "the keys are divided when the service's {wanted} `engines` are running, and the \
                 broker knows of {running}"
            )));
        }
        Ok(Next::NotBefore(DIVISION_PAUSE))
    }

    fn await_room(&mut self, full: usize, view: Option<&View>, session: &Session) -> Result<Next> {
        let pause = self.pause;
        self.pause = (pause * 2).min(MAX_PAUSE);
        if pause < MAX_PAUSE {
            return Ok(Next::NotBefore(pause));
        }
        match view.map(|view| view.absence(full)) {
            Some(Some(absence)) => Err(Error::TryAgain(format!(
                "{absence}, and the partition is full; {ABSENCE_HELP}"
            ))),
            // A run that ended here would close bins and windows that lack the FlowFiles still queued.
            Some(None) if session.is_once() => Err(Error::TryAgain(format!(
                "partition {full} is full, and its engine takes nothing"
            ))),
            // `--once` leaves the rest queued, unless this engine's receiver gets further.
            None if session.is_once() => Ok(Next::WhenWoken),
            _ => Ok(Next::NotBefore(pause)),
        }
    }
}

impl Remote for Sending {
    const BATCH: BatchSize = BatchSize::UpTo(5000);

    /// Sends the FlowFiles up to the first large one, or else that one alone.
    fn call(&mut self, batch: &mut Batch) -> Result<()> {
        let link = &self.link;
        let mut messages = Vec::new();
        let mut sent = Vec::new();
        for at in 0..batch.len() {
            let item = batch.item(at);
            let flowfile = item.input();
            let target = self.target_of(flowfile);
            let mut headers = HeaderMap::new();
            headers.insert(MESSAGE_ID, message_id(flowfile));
            let mut payload = Header::write(flowfile);
            if payload.len() as u64 + flowfile.content.len() > link.room_beside(&headers) as u64 {
                if at > 0 {
                    break;
                }
                let stored = target.send_large(&payload, item);
                return target.settle(batch, at, stored);
            }
            match item.read_unlimited() {
                Ok(content) => {
                    payload.extend_from_slice(&content);
                    let subject = target.queue.subject_of(INLINE);
                    messages.push(Outgoing { headers, ..Outgoing::plain(subject, payload) });
                    sent.push((at, target, None));
                }
                Err(error) => batch.settle(at, Err(error))?,
            }
        }
        let published = link.publish_all(messages, |at, receipt| sent[at].2 = Some(receipt));
        for (at, target, receipt) in sent {
            let Some(receipt) = receipt else { break };
            target.settle(batch, at, link.accepted(receipt))?;
        }
        published
    }
}

impl Sending {
    fn target_of(&self, flowfile: &FlowFile) -> &Target {
        match &self.via.connection.by {
            Some(by) => &self.targets[partition_of(flowfile, by, self.targets.len())],
            None => &self.targets[0],
        }
    }
}

impl Target {
    fn open(queue: ViaQueue, link: &Arc<NatsLink>, session: &Session) -> Result<Self> {
        let stream = queue.open(link)?;
        let objects = Objects::of(&stream);
        // What a crash left: an upload that was not sent, or one that was taken and not deleted.
        for name in objects.written_by(session.storage().id())? {
            if !queue.refers_to(&name, &stream)? {
                objects.delete(&name)?;
            }
        }
        let address = format!("{}/{}", link.address, stream.name);
        Ok(Self { queue, stream, objects, address })
    }

    /// How many more FlowFiles the queue takes.
    fn room(&self) -> Result<u64> {
        let Some(limit) = self.queue.via.connection.limit else { return Ok(u64::MAX) };
        let state = self.stream.state()?.unwrap_or_default();
        self.queue.reach(state.last_seq);
        let room = limit.count.get().saturating_sub(state.messages);
        if room == 0 || state.messages == 0 {
            return Ok(room);
        }
        let bytes = state.bytes + self.objects.stream.state()?.unwrap_or_default().bytes;
        Ok(if bytes < limit.size.bytes() { room } else { 0 })
    }

    /// The message has no `Nats-Msg-Id`. With one, the broker could drop a retry and keep only the
    /// first message, whose object may have been deleted as abandoned while that was in flight.
    fn send_large(&self, head: &[u8], item: &Item) -> Result<u64> {
        let link = &self.stream.link;
        let name = Objects::new_name(item.storage().id());
        let put = self.objects.put(&self.queue.via.service, &name, head.chain(item.stream()));
        if matches!(put, Err(Error::BadData(_))) {
            self.objects.delete(&name)?;
        }
        put?;
        link.accepted(link.publish(Outgoing::plain(self.queue.subject_of(&name), Vec::new()))?)
    }

    fn settle(&self, batch: &mut Batch, at: usize, stored: Result<u64>) -> Result<()> {
        if let Ok(sequence) = stored {
            self.queue.reach(sequence);
            batch.item(at).sent_to(self.address.clone());
        }
        batch.settle(at, stored.map(|_| Route::SUCCESS))
    }
}
