//! Notices messages that the stream dropped before the consumer had delivered them.
//!
//! The server skips them without notice. But it numbers both messages and deliveries, across all
//! engines. So if the message number has grown more than the delivery number, messages are missing.
//! A filter skips numbers anyway, so with one, only the stream's oldest message shows a loss.

use serde::{Deserialize, Serialize};

use crate::connectors::nats::consumer::{Consumer, ConsumerInfo, Stamp};
use crate::connectors::nats::stream::StreamInfo;
use crate::processor::state::{from_json, to_json};
use crate::processor::{Result, Session};

/// How far a consumer had got. The server decides what is delivered, and this only checks it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::connectors::nats) struct Progress {
    /// `STREAM.CONSUMER`, and when each of the two was created.
    path: String,
    stream_created: String,
    consumer_created: String,
    /// All messages up to this one were accounted for after this many deliveries.
    sequence: u64,
    deliveries: u64,
    /// Up to this message, the stream had gaps before we first saw it.
    gaps_until: u64,
    /// Whether the consumer is sent every number of the stream.
    takes_all: bool,
}

impl Progress {
    pub fn key(prefix: &str) -> Vec<u8> {
        format!("{prefix}mark").into_bytes()
    }

    pub fn load(prefix: &str, session: &Session) -> Result<Self> {
        session.state(&Self::key(prefix)).map_or(Ok(Self::default()), |it| from_json(&it))
    }

    /// The last message that the consumer at `path` is known to have had of this very stream.
    pub fn reached(&self, path: &str, stream: &StreamInfo) -> Option<u64> {
        (self.path == path && self.stream_created == stream.created).then_some(self.sequence)
    }

    /// The name of the stream that this progress belongs to, if that is not `stream`.
    pub fn other_stream(&self, stream: &StreamInfo) -> Option<&str> {
        let (name, _) = self.path.split_once('.')?;
        (self.stream_created != stream.created).then_some(name)
    }

    pub(super) fn save(&self, prefix: &str, session: &mut Session) -> Result<()> {
        let key = Self::key(prefix);
        let value = to_json(self);
        if session.state(&key).as_ref() == Some(&value) {
            return Ok(());
        }
        session.set_state(&key, value)
    }

    /// Reports what is missing before or between the messages that have come.
    pub(super) fn follow(&mut self, stamps: impl Iterator<Item = Stamp>, session: &mut Session) {
        let mut missing = 0;
        for Stamp { sequence, delivery, is_repeat, .. } in stamps {
            if is_repeat || sequence <= self.sequence {
                self.deliveries = (self.deliveries + 1).min(delivery);
                continue;
            }
            if self.is_exact() && delivery > self.deliveries {
                missing += (sequence - self.sequence).saturating_sub(delivery - self.deliveries);
            }
            self.sequence = sequence;
            self.deliveries = delivery;
        }
        self.report(missing, session);
    }

    /// Reports what the stream has dropped from its start. No request of ours may be open. At the
    /// first look, what an earlier run was sent and did not store counts as unread.
    pub(super) fn look(
        &mut self,
        consumer: &Consumer,
        is_first: bool,
        session: &mut Session,
    ) -> Result<()> {
        // In this order, a message that is taken meanwhile does not look dropped.
        let stream = consumer.stream.describe()?;
        let info = consumer.info()?;
        self.adopt(consumer, &stream, &info);
        let dropped = stream.state.dropped_until();
        let deliveries = info.delivered.consumer_seq;
        let mut sent = info.delivered.stream_seq.max(self.sequence);
        if self.is_exact() {
            // A purge moves the consumer on, with no delivery.
            sent = sent.min(self.sequence + (deliveries - self.deliveries));
        }
        let mut read = sent;
        if is_first && stream.keeps_what_is_read() && info.num_ack_pending > 0 {
            read = sent.min(self.sequence.max(info.ack_floor.stream_seq));
        }
        if dropped > read && (self.is_exact() || stream.keeps_what_is_read()) {
            self.report(dropped - read, session);
            self.sequence = dropped;
            self.deliveries = deliveries.saturating_sub(sent.saturating_sub(dropped));
        }
        if !self.takes_all && info.num_pending + info.num_ack_pending == 0 {
            self.sequence = self.sequence.max(stream.state.last_seq);
        }
        Ok(())
    }

    /// Starts from the beginning, unless this is the progress of the same consumer.
    fn adopt(&mut self, consumer: &Consumer, stream: &StreamInfo, info: &ConsumerInfo) {
        let reached = self.reached(&consumer.path, stream);
        let delivered = &info.delivered;
        let is_same = reached.is_some() && self.consumer_created == info.created;
        if !is_same || delivered.consumer_seq < self.deliveries {
            // A consumer that is created again starts no earlier than the oldest message.
            let reached = reached.filter(|_| delivered.consumer_seq == 0);
            let reached = reached.filter(|_| stream.keeps_what_is_read());
            let skips = consumer.settings.deliver_policy == "last_per_subject";
            let has_gaps = skips || stream.state.has_gaps();
            *self = Self {
                path: consumer.path.clone(),
                stream_created: stream.created.clone(),
                consumer_created: info.created.clone(),
                sequence: delivered.stream_seq.min(reached.unwrap_or(u64::MAX)),
                deliveries: delivered.consumer_seq,
                gaps_until: if has_gaps { stream.state.last_seq } else { 0 },
                takes_all: false,
            };
        }
        self.takes_all = stream.is_all_within(&consumer.filters());
    }

    fn is_exact(&self) -> bool {
        self.takes_all && self.sequence >= self.gaps_until
    }

    fn report(&self, missing: u64, session: &mut Session) {
        if missing > 0 {
            let (stream, consumer) = self.path.split_once('.').unwrap_or_default();
            let doubt = if self.takes_all { "" } else { " (the count includes other subjects)" };
            session.report(format!(
                "the stream `{stream}` dropped {missing} of its messages before the consumer \
                 `{consumer}` had read them{doubt}; check the stream's limits"
            ));
        }
    }
}
