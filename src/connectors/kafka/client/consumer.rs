//! The running part of ConsumeKafka. One run takes the messages in the inbox. The next run starts
//! when they are durable, and stores their offsets.

use std::sync::Arc;
use std::time::Duration;

use data_encoding::HEXLOWER;
use rdkafka::message::OwnedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::group::Group;
use super::member::{Inbox, Member, headers};
use crate::connectors::kafka::ConsumeKafka;
use crate::model::FlowFile;
use crate::processor::{Error, Next, Processor, Result, Route, Session};

/// Under `--once`, how long the group may take to hand out partitions, beyond the time that it
/// waits for a member that has died.
const JOIN_TIME: Duration = Duration::from_secs(45);

pub fn consumer(config: Arc<ConsumeKafka>) -> Box<dyn Processor> {
    Box::new(Consumer { config, group: None, taken: Vec::new(), is_done: false })
}

struct Consumer {
    config: Arc<ConsumeKafka>,
    group: Option<Group>,
    /// The partitions that the last run took from.
    taken: Vec<NextOffset>,
    is_done: bool,
}

struct NextOffset {
    topic: String,
    partition: i32,
    next_offset: i64,
    /// For lineage.
    source: String,
}

impl Processor for Consumer {
    fn run(&mut self, session: &mut Session) -> Result<Next> {
        self.store_offsets()?;
        if self.is_done {
            return Ok(Next::Idle);
        } else if session.is_full() {
            // A client that has failed is not polled, and must not stay to hold up its group.
            return self.group.as_ref().map_or(Ok(()), |it| it.check(session)).map(|()| Next::Now);
        }
        session.check_room(0)?;
        let member = || Member::new(self.config.clone(), session);
        let group = self.group.take().map_or_else(|| Group::join(member()), Ok)?;
        let is_drained = session.is_once() && self.await_messages(&group)?;
        group.check(session)?;
        if is_drained {
            self.is_done = true;
            return group.commit().map(|()| Next::Idle);
        }
        while !session.is_full() {
            let Some(message) = group.member.inbox.lock().take() else { break };
            self.take(&message, session)?;
        }
        group.member.changed.notify_all();
        self.group = Some(group);
        Ok(match (self.taken.is_empty(), session.is_once()) {
            (false, _) => Next::WhenDurable,
            (true, true) => Next::Now,
            (true, false) => Next::Idle,
        })
    }

    fn blocks(&self) -> bool {
        true
    }
}

impl Consumer {
    fn store_offsets(&mut self) -> Result<()> {
        let Some(group) = self.group.as_ref().filter(|_| !self.taken.is_empty()) else {
            return Ok(());
        };
        let mut offsets = TopicPartitionList::new();
        for NextOffset { topic, partition, next_offset, .. } in self.taken.drain(..) {
            let offset = Offset::Offset(next_offset);
            offsets.add_partition_offset(&topic, partition, offset).map_err(Error::try_again)?;
        }
        group.store(&offsets);
        Ok(())
    }

    /// Under `--once`. Returns whether the whole backlog has been taken.
    fn await_messages(&self, group: &Group) -> Result<bool> {
        let mut inbox = group.member.inbox.lock();
        let is_idle = |it: &mut Inbox| it.is_empty() && !it.is_complete && it.fatal_error.is_none();
        let time_limit = JOIN_TIME + **self.config.session_timeout;
        if group.member.changed.wait_while_for(&mut inbox, is_idle, time_limit).timed_out() {
            let why = format!("the group `{}` received no messages in time", self.config.group);
            return Err(group.error(group.member.last_failure.explain(why)));
        }
        Ok(inbox.is_complete && inbox.is_empty())
    }

    fn take(&mut self, message: &OwnedMessage, session: &mut Session) -> Result<()> {
        let mut flowfile = session.create();
        flowfile.set_content(session.write(message.payload().unwrap_or_default())?);
        let unreadable = self.describe(message, &mut flowfile);
        let position = self.position(message);
        position.next_offset = message.offset() + 1;
        session.received(&flowfile, &position.source);
        match unreadable {
            None => session.send(flowfile, Route::SUCCESS),
            Some(reason) => session.reject(flowfile, &reason),
        }
        Ok(())
    }

    /// Sets the attributes. A header or key that is not UTF-8 is set in hexadecimal, and the
    /// result is then the reason for a dead letter.
    fn describe(&self, message: &OwnedMessage, flowfile: &mut FlowFile) -> Option<String> {
        let mut unreadable = None;
        let is_wanted = |name: &str| self.config.headers.iter().any(|it| **it == name);
        for header in headers(message).filter(|header| is_wanted(header.key)) {
            let name = header.key;
            let value = header.value.unwrap_or_default();
            if let Ok(text) = str::from_utf8(value) {
                flowfile.set(name, text);
            } else {
                flowfile.set(name, &HEXLOWER.encode(value));
                unreadable = Some(format!("the header `{name}` is not UTF-8 text"));
            }
        }
        if let Some(key) = message.key() {
            let text = self.config.key_encoding.text(key).unwrap_or_else(|| {
                unreadable = Some("the key is not UTF-8 text; set `key_encoding: hex`".into());
                HEXLOWER.encode(key).into()
            });
            flowfile.set("kafka.key", &text);
        }
        let mut number = itoa::Buffer::new();
        let time = message.timestamp().to_millis();
        flowfile.set("kafka.topic", message.topic());
        flowfile.set("kafka.partition", number.format(message.partition()));
        flowfile.set("kafka.offset", number.format(message.offset()));
        flowfile.set("kafka.timestamp", number.format(time.unwrap_or(-1)));
        flowfile.set("kafka.tombstone", if message.payload().is_none() { "true" } else { "false" });
        unreadable
    }

    fn position(&mut self, message: &OwnedMessage) -> &mut NextOffset {
        let topic = message.topic();
        let partition = message.partition();
        let known =
            self.taken.iter().rposition(|it| it.partition == partition && it.topic == topic);
        let at = known.unwrap_or_else(|| {
            let source = self.config.service.config().url_of(topic);
            self.taken.push(NextOffset { topic: topic.into(), partition, next_offset: 0, source });
            self.taken.len() - 1
        });
        &mut self.taken[at]
    }
}
