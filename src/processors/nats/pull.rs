//! Takes messages from a durable consumer, and acknowledges them once they are safe in the store.
//!
//! A source's run is [`Puller::acknowledge`], [`Puller::fetch`] and [`Puller::next`]. It never asks
//! for more than it has room for, and it takes whatever it is sent, so no message waits here. The
//! next request is out while a transaction is synced. Under `--once` or a schedule, it takes what is
//! there in rounds and leaves no request open.

use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use async_nats::{Message, Subject, Subscriber};
use futures_util::StreamExt;
use serde::Deserialize;
use serde_json::{Value, json};

use super::link::{Link, MOST_IN_FLIGHT};
use super::stream::Stream;
use crate::processor::{Next, Result, Session};

/// How long the server keeps a request open.
const REQUEST_TIME: Duration = Duration::from_secs(10);
/// The most bytes that one request asks for, unless a single message can be larger.
const REQUEST_BYTES: usize = 8 << 20;
/// How often `--once` looks whether the messages that others hold have come free.
const LOOK_AGAIN: Duration = Duration::from_millis(100);
/// How long a source that ends may take to give messages back.
const PARTING_TIME: Duration = Duration::from_secs(1);
const ACK: &str = "+ACK";
const GIVE_BACK: &str = "-NAK";
const IN_PROGRESS: &str = "+WPI";

pub(super) struct Puller {
    pub stream: Stream,
    /// `STREAM.CONSUMER`.
    consumer: String,
    pub config: ConsumerConfig,
    inbox: String,
    /// Only dropping takes it, since that must be done inside the runtime.
    subscriber: Option<Subscriber>,
    /// How many messages the open request may still bring, and when it has surely ended.
    asked: usize,
    deadline: Instant,
    /// The most to ask for. It doubles with each request.
    pub window: usize,
    /// Where to answer for the messages of the latest transaction, and when they last heard of us.
    held: Vec<Subject>,
    held_since: Instant,
    /// The last message that this round waits for.
    horizon: Option<u64>,
    /// Whether the round has more to wait for.
    is_waiting: bool,
}

pub(super) struct Delivery {
    pub message: Message,
    /// Its number in the stream.
    pub sequence: u64,
    /// When it was stored, in nanoseconds since 1970.
    pub time: u64,
}

#[derive(Deserialize)]
struct Info {
    config: ConsumerConfig,
    delivered: Place,
    /// All up to here is acknowledged.
    ack_floor: Place,
    num_pending: u64,
    num_ack_pending: u64,
}

#[derive(Deserialize)]
pub(super) struct ConsumerConfig {
    pub filter_subject: Option<String>,
    ack_policy: String,
    /// In nanoseconds.
    #[serde(default)]
    ack_wait: u64,
    deliver_subject: Option<String>,
}

#[derive(Deserialize)]
struct Place {
    stream_seq: u64,
}

impl Puller {
    /// Attaches to the consumer called `name`, which is made with `config` if it is not there.
    pub fn attach(
        stream: Stream,
        name: &str,
        ack_wait: Duration,
        mut config: Value,
    ) -> Result<Self> {
        let (link, consumer) = (&stream.link, format!("{}.{name}", stream.name));
        let look = || link.ask::<Info>(&format!("CONSUMER.INFO.{consumer}"), Value::Null);
        config["durable_name"] = json!(name);
        config["ack_policy"] = json!("explicit");
        config["ack_wait"] = json!(ack_wait.as_nanos() as u64);
        // Each engine bounds what it holds by what it asks for.
        config["max_ack_pending"] = json!(-1);
        let create = || {
            let body = json!({"stream_name": stream.name, "config": config});
            link.ask(&format!("CONSUMER.DURABLE.CREATE.{consumer}"), body)
        };
        let info = match look()? {
            // Another engine may have been first.
            None => create().or_else(|error| look()?.map(Some).ok_or(error))?,
            found => found,
        };
        let missing = || link.fault(format!("there is no stream `{}`", stream.name));
        let config = info.ok_or_else(missing)?.config;
        if config.ack_policy != "explicit" || config.deliver_subject.is_some() {
            let wanted = "a pull consumer with explicit acknowledgements";
            return Err(link.fault(format!("the consumer `{name}` is not {wanted}")));
        }
        let (inbox, now) = (link.client.new_inbox(), Instant::now());
        Ok(Self {
            subscriber: Some(link.wait(link.client.subscribe(inbox.clone()))?),
            stream,
            consumer,
            config,
            inbox,
            asked: 0,
            deadline: now,
            window: MOST_IN_FLIGHT,
            held: Vec::new(),
            held_since: now,
            horizon: None,
            is_waiting: false,
        })
    }

    pub fn link(&self) -> &Link {
        &self.stream.link
    }

    /// Lets go of the last run's messages, which are durable by now.
    pub fn acknowledge(&mut self) -> Result<()> {
        let Some((last, others)) = self.held.split_last() else { return Ok(()) };
        self.answer(others, ACK)?;
        // The server takes them in order, so this one confirms all.
        self.link().wait(self.link().client.request(last.clone(), ACK.into()))?;
        self.held.clear();
        Ok(())
    }

    /// The messages for this transaction. A round also waits for the one numbered `sent`.
    pub fn fetch(&mut self, session: &Session, sent: u64) -> Result<Vec<Delivery>> {
        self.link().check()?;
        let deliveries = match is_in_rounds(session) {
            true if session.room() == 0 => Vec::new(),
            true => self.take_round(session, sent)?,
            false => self.arrived(session.waker())?,
        };
        if !deliveries.is_empty() {
            self.held.extend(deliveries.iter().filter_map(|it| it.message.reply.clone()));
            self.held_since = Instant::now();
            session.check_room(deliveries.iter().map(|it| it.message.length as u64).sum())?;
        }
        Ok(deliveries)
    }

    /// Asks for more if there is room, and says when to run again.
    pub fn next(&mut self, session: &Session) -> Result<Next> {
        if !is_in_rounds(session) {
            if self.asked > 0 && Instant::now() > self.deadline {
                // The server did not say that the request had ended. Is it still there?
                self.info()?;
                self.asked = 0;
            }
            let room = session.turn.room.saturating_sub(self.held.len() as u64);
            let has_room = room > 0 && session.changes.bytes < session.turn.byte_room;
            if self.asked == 0 && has_room {
                let count = room.min(session.room() as u64) as usize;
                self.ask(count, json!({"expires": REQUEST_TIME.as_nanos() as u64}), session)?;
            }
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

    /// Whether every message has been acknowledged, by one engine or another.
    pub fn is_drained(&self) -> Result<bool> {
        self.info().map(|info| info.num_pending + info.num_ack_pending == 0)
    }

    /// In a work queue, the first message if the consumer takes it for acknowledged.
    pub fn passed_over(&self) -> Result<Option<u64>> {
        let floor = self.info()?.ack_floor.stream_seq;
        let state = self.stream.state()?.filter(|state| state.messages > 0);
        Ok(state.map(|state| state.first_seq).filter(|first| *first <= floor))
    }

    pub fn delete_consumer(&self) -> Result<()> {
        self.link()
            .ask::<Value>(&format!("CONSUMER.DELETE.{}", self.consumer), Value::Null)
            .map(drop)
    }

    /// Leaves a message of this transaction to whoever asks next.
    pub fn give_back(&mut self, delivery: &Delivery) -> Result<()> {
        self.held.retain(|held| Some(held) != delivery.message.reply.as_ref());
        self.answer(delivery.message.reply.as_slice(), GIVE_BACK)
    }

    /// In a long transaction, keeps its messages from going to another engine, and lets new ones go.
    pub fn keep_hold(&mut self, waker: &Waker) -> Result<()> {
        if self.held_since.elapsed() > self.ack_wait() / 4 {
            self.held_since = Instant::now();
            self.answer(&self.held, IN_PROGRESS)?;
            self.arrived(waker)?.iter().try_for_each(|delivery| self.give_back(delivery))?;
        }
        Ok(())
    }

    fn take_round(&mut self, session: &Session, sent: u64) -> Result<Vec<Delivery>> {
        let horizon = match self.horizon {
            Some(horizon) => horizon,
            None => self.stream.state()?.unwrap_or_default().last_seq,
        };
        let (info, mut deliveries) = (self.info()?, Vec::new());
        let has_more = info.ack_floor.stream_seq < horizon.max(sent);
        if has_more {
            self.ask(session.room(), json!({"no_wait": true}), session)?;
        }
        while self.asked > 0 {
            let subscriber = self.subscriber.as_mut();
            let next = async { subscriber?.next().await };
            let link = &self.stream.link;
            let message = link.wait(async { next.await.ok_or("the connection was closed") })?;
            deliveries.extend(self.sort(message)?);
            deliveries.append(&mut self.arrived(Waker::noop())?);
        }
        // What a killed run had not acknowledged comes free within `ack_wait`.
        let is_patient = session.is_once() && self.held_since.elapsed() < 2 * self.ack_wait();
        self.is_waiting = has_more && info.num_ack_pending > 0 && is_patient;
        self.horizon = Some(horizon).filter(|_| session.is_once() || !deliveries.is_empty());
        Ok(deliveries)
    }

    /// What has come. `waker` is woken when more does.
    fn arrived(&mut self, waker: &Waker) -> Result<Vec<Delivery>> {
        let (mut context, mut deliveries) = (Context::from_waker(waker), Vec::new());
        while let Some(Poll::Ready(message)) =
            self.subscriber.as_mut().map(|it| it.poll_next_unpin(&mut context))
        {
            let message = message.ok_or_else(|| self.link().fault("the connection was closed"))?;
            deliveries.extend(self.sort(message)?);
        }
        Ok(deliveries)
    }

    /// Tells a message of the stream from the server's word that a request has ended.
    fn sort(&mut self, message: Message) -> Result<Option<Delivery>> {
        if let Some((sequence, time)) = message.reply.as_deref().and_then(numbers) {
            self.asked = self.asked.saturating_sub(1);
            return Ok(Some(Delivery { message, sequence, time }));
        }
        self.asked = 0;
        let why = message.description.as_deref().unwrap_or("it does not answer");
        match (message.status.map_or(0, |status| status.as_u16()), why) {
            (404 | 408, _) => Ok(None),
            (409, "Message Size Exceeds MaxBytes" | "Batch Completed") => Ok(None),
            _ => Err(self.link().fault(format!("the consumer {}: {why}", self.consumer))),
        }
    }

    fn ask(&mut self, count: usize, mut request: Value, session: &Session) -> Result<()> {
        session.check_room(0)?;
        let (link, count) = (self.link(), count.min(self.window));
        request["batch"] = json!(count);
        request["max_bytes"] = json!(REQUEST_BYTES.max(2 * link.client.max_payload()));
        let subject = format!("$JS.API.CONSUMER.MSG.NEXT.{}", self.consumer);
        let body = request.to_string().into();
        link.wait(link.client.publish_with_reply(subject, self.inbox.clone(), body))?;
        (self.asked, self.deadline) = (count, Instant::now() + REQUEST_TIME + REQUEST_TIME / 4);
        self.window = (self.window * 2).min(MOST_IN_FLIGHT);
        Ok(())
    }

    fn info(&self) -> Result<Info> {
        let info = self.link().ask(&format!("CONSUMER.INFO.{}", self.consumer), Value::Null)?;
        info.ok_or_else(|| self.link().fault(format!("the consumer {} is gone", self.consumer)))
    }

    fn ack_wait(&self) -> Duration {
        Duration::from_nanos(self.config.ack_wait)
    }

    fn answer(&self, replies: &[Subject], word: &'static str) -> Result<()> {
        self.link().wait(say(self.link(), replies, word))
    }
}

/// What it holds goes to the next engine at once, and not after `ack_wait`.
impl Drop for Puller {
    fn drop(&mut self) {
        let (link, mut held) = (&*self.stream.link, std::mem::take(&mut self.held));
        let Some(mut subscriber) = self.subscriber.take() else { return };
        let time = if link.check().is_ok() { PARTING_TIME } else { Duration::ZERO };
        let part = async move {
            subscriber.unsubscribe().await?;
            while let Some(message) = subscriber.next().await {
                held.extend(message.reply);
            }
            say(link, &held, GIVE_BACK).await?;
            Ok::<_, async_nats::Error>(link.client.flush().await?)
        };
        link.runtime.block_on(async { drop(tokio::time::timeout(time, part).await) });
    }
}

/// The number of the last message that `consumer` has delivered, if the stream has lost its count
/// and is now before that. The consumer would pass over new messages.
pub(super) fn lost_count(stream: &Stream, consumer: &str) -> Result<Option<u64>> {
    let call = format!("CONSUMER.INFO.{}.{consumer}", stream.name);
    let Some(Info { delivered, .. }) = stream.link.ask(&call, Value::Null)? else {
        return Ok(None);
    };
    let is_behind = stream.state()?.is_some_and(|state| state.last_seq < delivered.stream_seq);
    Ok(is_behind.then_some(delivered.stream_seq))
}

async fn say(
    link: &Link,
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

/// A message's number and time, from the subject that acknowledges it:
/// `$JS.ACK.[DOMAIN.ACCOUNT.]STREAM.CONSUMER.DELIVERIES.NUMBER.CONSUMER_NUMBER.TIME.PENDING[.MORE]`.
fn numbers(reply: &str) -> Option<(u64, u64)> {
    let tokens = reply.strip_prefix("$JS.ACK.")?.split('.');
    let mut tokens = tokens.clone().skip(if tokens.count() == 7 { 3 } else { 5 });
    Some((tokens.next()?.parse().ok()?, tokens.nth(1)?.parse().ok()?))
}
