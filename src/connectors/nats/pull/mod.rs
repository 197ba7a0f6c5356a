//! Takes messages from a durable consumer, and acknowledges them once they are safe in the store.
//!
//! A source's run is [`Puller::acknowledge`], [`Puller::fetch`] and [`Puller::next`]. It never asks
//! for more than it has room for, and it takes whatever it is sent, so no message waits here. The
//! next request is out while a transaction is synced. Under `--once` or a schedule, it takes what is
//! there in rounds and leaves no request open.

mod gaps;
mod unreadable;

use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use async_nats::{Message, Subject, Subscriber};
use futures_util::StreamExt;
use serde_json::json;

pub(super) use self::gaps::Progress;
use super::consumer::{Consumer, Stamp};
use super::link::{MAX_IN_FLIGHT, NatsLink};
use crate::processor::{Next, Result, Session};

/// How long the server keeps a request open.
const REQUEST_TIME: Duration = Duration::from_secs(10);
/// The most bytes that one request asks for, unless a single message can be larger.
const REQUEST_BYTES: usize = 8 << 20;
/// How often `--once` looks whether the messages that others hold have come free.
const LOOK_AGAIN: Duration = Duration::from_millis(100);
/// The longest time between two looks for dropped messages, while the source keeps up.
const LOOK_FOR_GAPS: Duration = Duration::from_secs(1);
/// How long a source that ends may take to give messages back.
const CLOSE_TIME: Duration = Duration::from_secs(1);
const ACK: &str = "+ACK";
const NAK: &str = "-NAK";
const IN_PROGRESS: &str = "+WPI";

pub(super) struct Puller {
    pub consumer: Consumer,
    inbox: String,
    /// `None` only in `drop`, since the subscriber must be dropped inside the runtime.
    subscriber: Option<Subscriber>,
    /// How many messages the open request may still bring, and when it has surely ended.
    asked: usize,
    deadline: Instant,
    /// The most to ask for. It doubles with each request.
    pub window: usize,
    /// The reply subjects of the latest transaction's messages, and when their `ack_wait` began.
    held: Vec<Subject>,
    held_since: Instant,
    /// The reply subjects of durable messages, until the server confirms their acknowledgement.
    stored: Vec<Subject>,
    /// The last message that this round waits for.
    round_end: Option<u64>,
    /// Whether the round has more to wait for.
    is_waiting: bool,
    /// Whether the latest request has brought nothing yet.
    is_unanswered: bool,
    /// The next message is larger than the consumer lets a request name.
    is_next_large: bool,
    /// The number of our latest delivery, and whether any before it went to another client.
    last_delivery: u64,
    is_shared: bool,
    progress: Progress,
    /// How its keys in the state start.
    prefix: String,
    /// When to look for dropped messages next. `None` before the first look.
    next_look: Option<Instant>,
}

pub(super) struct Delivery {
    pub message: Message,
    pub stamp: Stamp,
    /// Why it must become a dead letter.
    pub flaw: Option<String>,
}

impl Puller {
    pub fn new(consumer: Consumer, prefix: String, session: &Session) -> Result<Self> {
        let link = consumer.link();
        let inbox = link.client.new_inbox();
        let now = Instant::now();
        let progress = Progress::load(&prefix, session)?;
        Ok(Self {
            subscriber: Some(link.wait(link.client.subscribe(inbox.clone()))?),
            last_delivery: consumer.earlier_deliveries,
            consumer,
            inbox,
            asked: 0,
            deadline: now,
            window: MAX_IN_FLIGHT,
            held: Vec::new(),
            held_since: now,
            stored: Vec::new(),
            round_end: None,
            is_waiting: false,
            is_unanswered: false,
            is_next_large: false,
            is_shared: false,
            progress,
            prefix,
            next_look: None,
        })
    }

    pub fn link(&self) -> &NatsLink {
        self.consumer.link()
    }

    /// Removes all that a puller keeps in the state.
    pub fn forget(prefix: &str, session: &mut Session) {
        session.remove_state(&Progress::key(prefix));
        session.remove_state(&unreadable::rejected_key(prefix));
    }

    /// Acknowledges the last run's messages, which are durable by now.
    pub fn acknowledge(&mut self) -> Result<()> {
        self.stored.append(&mut self.held);
        self.confirm(&self.stored, ACK)?;
        self.stored.clear();
        Ok(())
    }

    /// The messages for this transaction. A round also waits for the one numbered `sent`.
    pub fn fetch(&mut self, session: &mut Session, sent: u64) -> Result<Vec<Delivery>> {
        self.link().check()?;
        let deliveries = if !is_in_rounds(session) {
            self.arrived(session.waker())?
        } else if session.room() > 0 {
            self.take_round(session, sent)?
        } else {
            Vec::new()
        };
        if !deliveries.is_empty() {
            self.hold(&deliveries, session)?;
            self.progress.follow(deliveries.iter().map(|it| it.stamp), session);
            self.progress.save(&self.prefix, session)?;
        }
        Ok(deliveries)
    }

    /// Asks for more if there is room, and says when to run again.
    pub fn next(&mut self, session: &mut Session) -> Result<Next> {
        let asked = if is_in_rounds(session) { Ok(()) } else { self.keep_asking(session) };
        match asked {
            // What has come is committed, and the next run meets the lost connection.
            Err(_) if self.link().is_disconnected() => return Ok(Next::WhenDurable),
            other => other?,
        }
        if session.room() == 0 {
            self.look_soon();
        }
        Ok(if !self.held.is_empty() {
            Next::WhenDurable
        } else if self.asked > 0 {
            Next::After(self.deadline.saturating_duration_since(Instant::now()))
        } else if session.room() == 0 {
            Next::Now
        } else if self.is_waiting {
            Next::NotBefore(LOOK_AGAIN)
        } else {
            Next::Idle
        })
    }

    /// Leaves a message of this transaction to whoever asks next.
    pub fn give_back(&mut self, delivery: &Delivery) -> Result<()> {
        self.held.retain(|held| Some(held) != delivery.message.reply.as_ref());
        self.answer(delivery.message.reply.as_slice(), NAK)
    }

    /// In a long transaction, extends the `ack_wait` of its messages, and gives back new arrivals.
    pub fn extend_ack_wait(&mut self, waker: &Waker) -> Result<()> {
        if self.held_since.elapsed() > self.consumer.ack_wait() / 4 {
            self.held_since = Instant::now();
            self.answer(&self.held, IN_PROGRESS)?;
            self.arrived(waker)?.iter().try_for_each(|delivery| self.give_back(delivery))?;
        }
        Ok(())
    }

    fn hold(&mut self, deliveries: &[Delivery], session: &Session) -> Result<()> {
        self.held.extend(deliveries.iter().filter_map(|it| it.message.reply.clone()));
        self.held_since = Instant::now();
        session.check_room(deliveries.iter().map(|it| it.message.length as u64).sum())
    }

    fn keep_asking(&mut self, session: &mut Session) -> Result<()> {
        if self.asked > 0 && Instant::now() > self.deadline {
            // The server did not say that the request had ended. Is it still there?
            self.consumer.info()?;
            self.asked = 0;
        }
        let room = session.room_downstream().saturating_sub(self.held.len() as u64);
        if self.asked == 0 && room > 0 {
            self.look_if_due(session)?;
            self.ask(room.min(session.room() as u64) as usize, session)?;
        }
        Ok(())
    }

    fn look_soon(&mut self) {
        self.next_look = self.next_look.map(|_| Instant::now());
    }

    fn look_if_due(&mut self, session: &mut Session) -> Result<()> {
        if self.next_look.is_none_or(|due| Instant::now() >= due) {
            self.progress.look(&self.consumer, self.next_look.is_none(), session)?;
            self.progress.save(&self.prefix, session)?;
            self.next_look = Some(Instant::now() + LOOK_FOR_GAPS);
        }
        Ok(())
    }

    fn take_round(&mut self, session: &mut Session, sent: u64) -> Result<Vec<Delivery>> {
        let round_end = match self.round_end {
            Some(round_end) => round_end,
            None => {
                self.look_soon();
                self.consumer.stream.state()?.unwrap_or_default().last_seq
            }
        };
        self.look_if_due(session)?;
        let info = self.consumer.info()?;
        let mut deliveries = Vec::new();
        let has_more = info.ack_floor.stream_seq < round_end.max(sent);
        if has_more {
            self.ask(session.room(), session)?;
        }
        while self.asked > 0 {
            let subscriber = self.subscriber.as_mut();
            let next = async { subscriber?.next().await };
            let link = self.consumer.link();
            let message = link.wait(async { next.await.ok_or("the connection was closed") })?;
            deliveries.extend(self.classify(message)?);
            deliveries.append(&mut self.arrived(Waker::noop())?);
            if self.is_next_large {
                self.ask(1, session)?;
            }
        }
        // What a killed run had not acknowledged comes free within `ack_wait`.
        let patience = 2 * self.consumer.ack_wait();
        let is_patient = session.is_once() && self.held_since.elapsed() < patience;
        self.is_waiting = has_more && info.num_ack_pending > 0 && is_patient;
        self.round_end = Some(round_end).filter(|_| session.is_once() || !deliveries.is_empty());
        Ok(deliveries)
    }

    /// What has come. `waker` is woken when more does.
    fn arrived(&mut self, waker: &Waker) -> Result<Vec<Delivery>> {
        let mut context = Context::from_waker(waker);
        let mut deliveries = Vec::new();
        while let Some(Poll::Ready(message)) =
            self.subscriber.as_mut().map(|it| it.poll_next_unpin(&mut context))
        {
            let message = message.ok_or_else(|| self.link().error("the connection was closed"))?;
            deliveries.extend(self.classify(message)?);
        }
        Ok(deliveries)
    }

    /// Returns a message of the stream, or `None` for the server's status that a request has ended.
    fn classify(&mut self, message: Message) -> Result<Option<Delivery>> {
        if let Some(stamp) = message.reply.as_deref().and_then(Stamp::of) {
            self.asked = self.asked.saturating_sub(1);
            self.is_unanswered = false;
            self.is_shared |= stamp.delivery != self.last_delivery + 1;
            self.last_delivery = stamp.delivery;
            return Ok(Some(Delivery { message, stamp, flaw: None }));
        }
        self.asked = 0;
        let why = message.description.as_deref().unwrap_or("no answer");
        match (message.status.map_or(0, |status| status.as_u16()), why) {
            (404 | 408, _) | (409, "Batch Completed") => {}
            (409, "Message Size Exceeds MaxBytes") => self.is_next_large = self.is_unanswered,
            _ => {
                let consumer = &self.consumer.path;
                return Err(self.link().error(format!("the consumer {consumer}: {why}")));
            }
        }
        Ok(None)
    }

    /// Asks for up to `count` messages, within the consumer's own limits.
    fn ask(&mut self, count: usize, session: &Session) -> Result<()> {
        session.check_room(0)?;
        let link = self.consumer.link();
        let limits = &self.consumer.settings;
        let within =
            |wanted: u64, limit: i64| if limit > 0 { wanted.min(limit as u64) } else { wanted };
        let time = within(REQUEST_TIME.as_nanos() as u64, limits.max_expires);
        let mut request =
            if is_in_rounds(session) { json!({"no_wait": true}) } else { json!({"expires": time}) };
        let count = if std::mem::take(&mut self.is_next_large) {
            1
        } else {
            let bytes = REQUEST_BYTES.max(2 * link.client.max_payload());
            request["max_bytes"] = json!(within(bytes as u64, limits.max_bytes));
            within(count.min(self.window) as u64, limits.max_batch) as usize
        };
        request["batch"] = json!(count);
        let subject = format!("$JS.API.CONSUMER.MSG.NEXT.{}", self.consumer.path);
        let body = request.to_string().into();
        link.wait(link.client.publish_with_reply(subject, self.inbox.clone(), body))?;
        self.deadline = Instant::now() + Duration::from_nanos(time) + REQUEST_TIME / 4;
        self.asked = count;
        self.is_unanswered = true;
        self.window = (self.window * 2).min(MAX_IN_FLIGHT);
        Ok(())
    }

    /// Answers, and waits until the server confirms.
    fn confirm(&self, replies: &[Subject], word: &'static str) -> Result<()> {
        let Some((last, others)) = replies.split_last() else { return Ok(()) };
        self.answer(others, word)?;
        // The server takes them in order, so this one confirms all.
        self.link().wait(self.link().client.request(last.clone(), word.into())).map(drop)
    }

    fn answer(&self, replies: &[Subject], word: &'static str) -> Result<()> {
        self.link().wait(send_acks(self.link(), replies, word))
    }
}

/// Unacknowledged messages go to the next engine at once, and not after `ack_wait`.
impl Drop for Puller {
    fn drop(&mut self) {
        let link = self.consumer.link();
        let mut held = std::mem::take(&mut self.held);
        let Some(mut subscriber) = self.subscriber.take() else { return };
        if link.check().is_err() {
            // The client may have connected again by itself, and would give back only some.
            return link.runtime.block_on(async { drop(subscriber) });
        }
        let part = async move {
            subscriber.unsubscribe().await?;
            while let Some(message) = subscriber.next().await {
                held.extend(message.reply);
            }
            send_acks(link, &held, NAK).await?;
            Ok::<_, async_nats::Error>(link.client.flush().await?)
        };
        link.runtime.block_on(async { drop(tokio::time::timeout(CLOSE_TIME, part).await) });
    }
}

async fn send_acks(
    link: &NatsLink,
    replies: &[Subject],
    word: &'static str,
) -> Result<(), async_nats::Error> {
    for reply in replies {
        link.client.publish(reply.clone(), word.into()).await?;
    }
    Ok(())
}

fn is_in_rounds(session: &Session) -> bool {
    session.is_once() || session.is_scheduled()
}
