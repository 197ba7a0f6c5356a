//! Gets past a message that the server stores and the client cannot parse.
//!
//! The client disconnects at such a message, and does not say why. So after a lost connection, the
//! messages that wait for an acknowledgement are read through the stream's API, which encodes them.
//! Those that cannot be parsed become dead letters, and are acknowledged like any other.

use std::time::{Duration, Instant};

use async_nats::{HeaderMap, HeaderName, HeaderValue, Message, StatusCode, Subject};

use super::{ACK, Delivery, NAK, Puller, REQUEST_BYTES};
use crate::connectors::nats::consumer::{ConsumerInfo, Stamp};
use crate::connectors::nats::link::MAX_IN_FLIGHT;
use crate::connectors::nats::stream::StoredMessage;
use crate::processor::state::{from_json, to_json};
use crate::processor::{Error, Result, Session};

/// How much of a header a reason shows.
const SHOWN_BYTES: usize = 200;
/// How long the server may take to close the request of a lost connection, and how often to look.
const CLOSING_TIME: Duration = Duration::from_secs(3);
const LOOK_AGAIN: Duration = Duration::from_millis(10);

/// The key for the number and time of each message that is a dead letter already, and may be met again.
pub(super) fn rejected_key(prefix: &str) -> Vec<u8> {
    format!("{prefix}rejected").into_bytes()
}

impl Puller {
    /// Handles an error of [`Self::acknowledge`] or [`Self::fetch`]. If the connection was lost,
    /// `attach` replaces this puller. Returns the messages that cannot be parsed, or else `error`.
    pub fn recover(
        mut self,
        error: Error,
        session: &mut Session,
        attach: impl FnOnce(&mut Session) -> Result<Self>,
    ) -> Result<(Self, Vec<Delivery>)> {
        if !self.link().is_disconnected() {
            return Err(error);
        }
        let stored = std::mem::take(&mut self.stored);
        let Self { held_since, is_shared, .. } = self;
        drop(self);
        let mut new = attach(session)?;
        new.is_shared = is_shared;
        // Later on, their numbers may stand for other messages.
        if held_since.elapsed() < new.consumer.ack_wait() {
            new.confirm(&stored, ACK)?;
        }
        let info = new.await_closing()?;
        let (mut unreadable, others) = new.unacknowledged(&info)?;
        if unreadable.is_empty() {
            return Err(error);
        }
        // With no other client, the rest were lost with the connection. A NAK keeps their order.
        if !new.is_shared {
            new.confirm(&others, NAK)?;
        }
        new.hold(&unreadable, session)?;
        let key = rejected_key(&new.prefix);
        let known: Vec<(u64, u64)> =
            session.state(&key).map_or(Ok(Vec::new()), |it| from_json(&it))?;
        let identity = |it: &Delivery| (it.stamp.sequence, it.stamp.time);
        session.set_state(&key, to_json(&Vec::from_iter(unreadable.iter().map(identity))))?;
        unreadable.retain(|it| !known.contains(&identity(it)));
        Ok((new, unreadable))
    }

    /// Waits until no more can be sent to the lost connection. A request that stays open is another
    /// client's.
    fn await_closing(&mut self) -> Result<ConsumerInfo> {
        let start = Instant::now();
        loop {
            let info = self.consumer.info()?;
            self.is_shared |= start.elapsed() > CLOSING_TIME;
            if info.num_waiting == 0 || self.is_shared {
                self.last_delivery = info.delivered.consumer_seq;
                return Ok(info);
            }
            std::thread::sleep(LOOK_AGAIN);
        }
    }

    /// From the first message that is not acknowledged to the last that was sent: those that cannot
    /// be parsed, and where to answer for the others.
    fn unacknowledged(&self, info: &ConsumerInfo) -> Result<(Vec<Delivery>, Vec<Subject>)> {
        let consumer = &self.consumer;
        let mut unreadable = Vec::new();
        let mut others = Vec::new();
        let mut bytes = 0;
        for filter in consumer.filters().into_iter().filter(|_| info.num_ack_pending > 0) {
            let mut sequence = info.ack_floor.stream_seq;
            while unreadable.len() + others.len() < 2 * MAX_IN_FLIGHT
                && bytes < REQUEST_BYTES
                && let Some(stored) = consumer.stream.next(filter, sequence)?
                && stored.sequence <= info.delivered.stream_seq
            {
                sequence = stored.sequence;
                let delivery = info.delivered.consumer_seq;
                let stamp = Stamp { sequence, delivery, is_repeat: true, time: stored.time };
                let (message, flaw) = parse(stored, consumer.reply_to(stamp));
                if flaw.is_some() {
                    bytes += message.length;
                    unreadable.push(Delivery { message, stamp, flaw });
                } else {
                    others.extend(message.reply);
                }
            }
        }
        Ok((unreadable, others))
    }
}

/// As much of a message as can be read, and what the client would disconnect at.
fn parse(stored: StoredMessage, reply: Subject) -> (Message, Option<String>) {
    let StoredMessage { sequence, subject, headers: block, payload, .. } = stored;
    let (headers, bad_line) = parse_headers(&block);
    // The server's JSON has U+FFFD in place of bytes that are not UTF-8.
    let is_odd =
        |c: char| c == char::REPLACEMENT_CHARACTER || c.is_whitespace() && !block.is_empty();
    let flaw = match bad_line {
        Some(line) => {
            let line = line[..line.len().min(SHOWN_BYTES)].escape_ascii();
            Some(format!("message {sequence} has a header that cannot be read: `{line}`"))
        }
        None if subject.contains(is_odd) => {
            Some(format!("message {sequence} has a subject that cannot be read"))
        }
        None => None,
    };
    let message = Message {
        length: subject.len() + block.len() + payload.len(),
        subject: subject.into(),
        reply: Some(reply),
        payload: payload.into(),
        headers: Some(headers),
        status: None,
        description: None,
    };
    (message, flaw)
}

/// The headers that are well formed, and the first line that is not.
fn parse_headers(block: &[u8]) -> (HeaderMap, Option<&[u8]>) {
    let mut lines =
        block.split(|byte| *byte == b'\n').map(|it| it.strip_suffix(b"\r").unwrap_or(it));
    let mut bad = lines.next().filter(|first| !block.is_empty() && !is_version_line(first));
    let mut headers = HeaderMap::new();
    let mut may_continue = false;
    for line in lines {
        let text = str::from_utf8(line).ok();
        if may_continue && text.is_some_and(|text| text.starts_with(char::is_whitespace)) {
            continue;
        }
        may_continue = !line.is_empty();
        let pair = text.and_then(|text| text.split_once(':'));
        match pair.and_then(|(name, value)| Some((name.parse::<HeaderName>().ok()?, value))) {
            Some((name, value)) => {
                if let Ok(value) = value.trim().parse::<HeaderValue>() {
                    headers.append(name, value);
                }
            }
            None if line.is_empty() => {}
            None => bad = bad.or(Some(line)),
        }
    }
    (headers, bad)
}

fn is_version_line(line: &[u8]) -> bool {
    let rest = str::from_utf8(line).ok().and_then(|line| line.strip_prefix("NATS/1.0"));
    let status = rest.and_then(|rest| rest.trim().split(' ').next()).map(str::trim);
    status.is_some_and(|status| status.is_empty() || status.parse::<StatusCode>().is_ok())
}
