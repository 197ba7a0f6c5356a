//! Gets past a message that the server stores and the client cannot parse.
//!
//! The client hangs up at such a message, and does not say why. So after a lost connection, the
//! messages that wait for an acknowledgement are read through the stream's API, which encodes them.
//! Those that cannot be parsed become dead letters, and are acknowledged like any other.

use std::time::{Duration, Instant};

use async_nats::{HeaderMap, HeaderName, HeaderValue, Message, StatusCode, Subject};

use super::{Delivery, GIVE_BACK, Puller, REQUEST_BYTES};
use crate::connectors::nats::consumer::{Info, Stamp};
use crate::connectors::nats::link::MOST_IN_FLIGHT;
use crate::connectors::nats::stream::Stored;
use crate::processor::state::{from_json, to_json};
use crate::processor::{Error, Result, Session};

/// The number and time of each message that is a dead letter already, and may be met again.
pub(super) const REJECTED: &[u8] = b"rejected";
/// How much of a header a reason shows.
const SHOWN_BYTES: usize = 200;
/// How long the server may take to close the request of a lost connection, and how often to look.
const CLOSING_TIME: Duration = Duration::from_secs(3);
const LOOK_AGAIN: Duration = Duration::from_millis(10);

/// What outlasts a lost connection.
pub(in crate::connectors::nats) struct Cut {
    error: Error,
    /// Messages that are durable, and not acknowledged.
    stored: Vec<Subject>,
    held_since: Instant,
    is_shared: bool,
}

impl Puller {
    /// Takes an error of [`Self::acknowledge`] or [`Self::fetch`], and gives it back unless the
    /// connection was lost.
    pub fn cut(mut self, error: Error) -> Result<Cut> {
        if !self.link().is_cut() {
            return Err(error);
        }
        let stored = std::mem::take(&mut self.stored);
        Ok(Cut { error, stored, held_since: self.held_since, is_shared: self.is_shared })
    }

    /// In place of a fetch, on a new connection. Gives the messages that cannot be parsed, or else
    /// the error of `cut`.
    pub fn recover(&mut self, cut: Cut, session: &mut Session) -> Result<Vec<Delivery>> {
        self.is_shared = cut.is_shared;
        // Later on, their numbers may stand for other messages.
        if cut.held_since.elapsed() < self.consumer.ack_wait() {
            self.stored = cut.stored;
            self.acknowledge()?;
        }
        let info = self.await_closing()?;
        let (mut unreadable, others) = self.unacknowledged(&info)?;
        if unreadable.is_empty() {
            return Err(cut.error);
        }
        // Alone, we know that the others were lost with the connection, and can keep their order.
        if !self.is_shared {
            self.confirm(&others, GIVE_BACK)?;
        }
        self.hold(&unreadable, session)?;
        let known: Vec<(u64, u64)> =
            session.state(REJECTED).map_or(Ok(Vec::new()), |it| from_json(&it))?;
        let identity = |it: &Delivery| (it.stamp.sequence, it.stamp.time);
        session.set_state(REJECTED, to_json(&Vec::from_iter(unreadable.iter().map(identity))))?;
        unreadable.retain(|it| !known.contains(&identity(it)));
        Ok(unreadable)
    }

    /// Waits until no more can be sent to the lost connection. A request that stays open is another
    /// client's.
    fn await_closing(&mut self) -> Result<Info> {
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
    fn unacknowledged(&self, info: &Info) -> Result<(Vec<Delivery>, Vec<Subject>)> {
        let consumer = &self.consumer;
        let mut unreadable = Vec::new();
        let mut others = Vec::new();
        let mut bytes = 0;
        for filter in consumer.filters().into_iter().filter(|_| info.num_ack_pending > 0) {
            let mut sequence = info.ack_floor.stream_seq;
            while unreadable.len() + others.len() < 2 * MOST_IN_FLIGHT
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

/// As much of a message as can be read, and what the client would hang up at.
fn parse(stored: Stored, reply: Subject) -> (Message, Option<String>) {
    let Stored { sequence, subject, headers: block, payload, .. } = stored;
    let (headers, bad_line) = parse_headers(&block);
    // The server's JSON has the first in place of bytes that are not UTF-8.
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
                let value = value.trim().parse::<HeaderValue>();
                value.into_iter().for_each(|value| headers.append(name.clone(), value));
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
