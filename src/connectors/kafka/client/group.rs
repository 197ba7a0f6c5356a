//! Membership of a consumer group, kept by a thread that polls the client.
//!
//! A client that is not polled holds up every rebalance of its group, and is then expelled. So
//! under back pressure the thread pauses the partitions and polls on. Offsets are stored only when
//! the processor says so, and librdkafka commits what is stored: often, before it gives up a
//! partition, and as it closes.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, TopicPartitionList};

use super::backlog::Backlog;
use super::member::{Client, Inbox, Member};
use super::{cause, settings, start, transient};
use crate::connectors::kafka::ConsumeKafka;
use crate::processor::{Error, Result, Session};

/// The longest wait of one poll. The thread notices no other change meanwhile.
const POLL_TIME: Duration = Duration::from_millis(250);
/// How long the inbox is full before the partitions are paused, which throws away what was fetched.
const PAUSE_AFTER: Duration = Duration::from_secs(1);
/// How long the processor waits for the client to commit and leave the group.
const CLOSE_TIME: Duration = Duration::from_secs(3);
/// How long the first try at reaching the cluster waits. Each further try waits twice as long.
const FIRST_TRY: Duration = Duration::from_millis(200);

pub struct Group {
    pub member: Arc<Member>,
    client: Arc<Client>,
    /// Dropped after `client`, so that the thread closes the client, however long that takes.
    _thread: PollThread,
}

struct PollThread {
    member: Arc<Member>,
    /// Disconnects when the thread ends.
    ended: mpsc::Receiver<()>,
}

impl Group {
    /// Returns once the cluster has shown that it knows the topics and the group.
    pub fn join(member: Member) -> Result<Self> {
        let config = member.config.clone();
        let trouble = |why| transient(&config.service, why);
        let client = consumer_settings(&config, member.is_once)?.create_with_context(member);
        let client: Arc<Client> = Arc::new(client.map_err(|error| trouble(cause(&error)))?);
        check_cluster(&client).map_err(trouble)?;
        let topics: Vec<_> = config.topics.iter().map(|topic| topic.as_str()).collect();
        client.subscribe(&topics).map_err(|error| trouble(cause(&error)))?;
        let member = client.context().clone();
        let polled = client.clone();
        let (running, ended) = mpsc::channel();
        let serve = move || {
            let member = polled.context();
            let work = || poll(&polled).map_err(|error| Error::TryAgain(cause(&error)));
            Error::catching(work).unwrap_or_else(|error| member.fail(error.to_string()));
            member.changed.wait_while(&mut member.inbox.lock(), |inbox| !inbox.is_closing);
            drop((polled, running));
        };
        std::thread::Builder::new().name("kafka".into()).spawn(serve).map_err(Error::try_again)?;
        Ok(Self { client, _thread: PollThread { member: member.clone(), ended }, member })
    }

    /// Everything before these offsets is durable.
    pub fn store(&self, offsets: &TopicPartitionList) {
        // This fails for a partition that was revoked. Its new owner repeats the messages.
        drop(self.client.store_offsets(offsets));
        self.member.inbox.lock().is_in_flight = false;
        self.member.changed.notify_all();
    }

    /// Waits until the cluster has the stored offsets.
    pub fn commit(&self) -> Result<()> {
        match self.client.commit_consumer_state(CommitMode::Sync) {
            Ok(()) | Err(KafkaError::ConsumerCommit(Code::NoOffset)) => Ok(()),
            Err(error) => Err(self.error(format!("cannot commit offsets: {}", cause(&error)))),
        }
    }

    /// Reports the client's errors, and saves which topics it has started to read.
    pub fn check(&self, session: &mut Session) -> Result<()> {
        let mut inbox = self.member.inbox.lock();
        start::save(&inbox.started, session)?;
        inbox.problems.drain(..).for_each(|why| session.report(self.error(why).to_string()));
        inbox.fatal_error.clone().map_or(Ok(()), |why| Err(self.error(why)))
    }

    pub fn error(&self, why: String) -> Error {
        transient(&self.member.config.service, why)
    }
}

impl Drop for PollThread {
    fn drop(&mut self) {
        self.member.inbox.lock().is_closing = true;
        self.member.changed.notify_all();
        let _ = self.ended.recv_timeout(CLOSE_TIME);
    }
}

fn consumer_settings(config: &ConsumeKafka, is_once: bool) -> Result<ClientConfig> {
    let session_ms = config.session_timeout.as_millis();
    let mut settings = settings(config.service.config())?;
    settings
        .set("group.id", config.group.as_str())
        .set("session.timeout.ms", session_ms.to_string())
        .set("heartbeat.interval.ms", (session_ms / 4).min(3000).to_string())
        .set("enable.auto.offset.store", "false")
        .set("auto.commit.interval.ms", "250")
        .set("auto.offset.reset", "earliest")
        .set("enable.partition.eof", is_once.to_string())
        .set("check.crcs", "true")
        // What is fetched ahead, and how soon it looks again once that is full.
        .set("queued.min.messages", "20000")
        .set("queued.max.messages.kbytes", "16384")
        .set("fetch.queue.backoff.ms", "10");
    Ok(settings)
}

/// The client by itself would wait in silence for a broker, a topic or a group that is not there.
fn check_cluster(client: &Client) -> Result<(), String> {
    let config = &client.context().config;
    let mut first = TopicPartitionList::new();
    for topic in &config.topics {
        let metadata = retry(client, |wait| client.fetch_metadata(Some(topic), wait))?;
        if let Some(error) = metadata.topics().iter().find_map(|it| it.error()) {
            return Err(format!("cannot read the topic `{topic}`: {}", Code::from(error)));
        }
        first.add_partition(topic, 0);
    }
    let offsets = retry(client, |wait| client.committed_offsets(first.clone(), wait));
    offsets.map(drop).map_err(|why| format!("cannot join the group `{}`: {why}", config.group))
}

/// Retries a call with growing timeouts, so that a client error between two tries ends it early.
fn retry<T>(client: &Client, call: impl Fn(Duration) -> KafkaResult<T>) -> Result<T, String> {
    let member = client.context();
    let end = Instant::now() + **member.config.service.config().timeout;
    let mut wait = FIRST_TRY;
    loop {
        let error = match call(wait) {
            Ok(answer) => return Ok(answer),
            Err(error) => error,
        };
        while client.poll(FIRST_TRY / 4).is_some() && Instant::now() < end {}
        member.inbox.lock().fatal_error.take().map_or(Ok(()), Err)?;
        wait = (wait * 2).min(end.saturating_duration_since(Instant::now()));
        let is_denied = error.rdkafka_error_code() == Some(Code::GroupAuthorizationFailed);
        if wait.is_zero() || is_denied {
            return Err(member.last_failure.explain(cause(&error)));
        }
    }
}

/// Fills the inbox, until the processor is dropped or the client fails.
fn poll(client: &Client) -> KafkaResult<()> {
    let member = client.context();
    let mut backlog = None::<Backlog>;
    let mut is_paused = false;
    let mut topics_left = None;
    loop {
        let mut inbox = member.inbox.lock();
        if !is_paused {
            let waits = |inbox: &mut Inbox| inbox.is_full() && !inbox.is_closing;
            member.changed.wait_while_for(&mut inbox, waits, PAUSE_AFTER);
        }
        if inbox.is_closing || inbox.fatal_error.is_some() {
            return Ok(());
        }
        let is_full = inbox.is_full();
        let is_reassigned = std::mem::take(&mut inbox.is_reassigned);
        drop(inbox);
        if is_reassigned && member.is_once {
            backlog = Some(Backlog::of(client, client.assignment()?)?);
        }
        let left = backlog.as_ref().map(Backlog::topics);
        if is_reassigned || is_full != is_paused || left != topics_left {
            is_paused = is_full;
            topics_left = left;
            // All are paused first, since a pause outlasts a rebalance and only it sets the position.
            let assigned = client.assignment()?;
            client.pause(&assigned)?;
            if !is_paused {
                client.resume(&backlog.as_ref().map_or(assigned, Backlog::wanted))?;
            }
            if left == Some(0) {
                member.update(|inbox| inbox.is_complete = true);
            }
        }
        match (client.poll(POLL_TIME), &mut backlog) {
            (Some(Ok(message)), backlog) => {
                let is_wanted = backlog.as_mut().is_none_or(|backlog| backlog.admits(&message));
                if is_wanted {
                    member.deliver(message.detach());
                }
            }
            (Some(Err(KafkaError::PartitionEOF(at))), Some(backlog)) => backlog.finish(at),
            (Some(Err(fatal @ KafkaError::MessageConsumptionFatal(_))), _) => return Err(fatal),
            // Any other error has gone to `Member::error`.
            _ => {}
        }
    }
}
