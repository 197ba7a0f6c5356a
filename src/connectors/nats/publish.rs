//! Publishes FlowFiles to JetStream.

use std::collections::VecDeque;
use std::sync::Arc;

use async_nats::{HeaderMap, HeaderName, HeaderValue};
use bytes::Bytes;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Nats;
use super::link::{FORBIDDEN, Link, MESSAGE_ID, MOST_IN_FLIGHT, Outgoing, Receipt, message_id};
use crate::connectors::common::dry_run::dry_run;
use crate::connectors::common::message::{self, Denials};
use crate::expr::Context;
use crate::flow::words::quoted;
use crate::flow::{Code, Diagnostic, Name, Template};
use crate::model::FlowFile;
use crate::processor::{
    Batch, BatchSize, Config, Error, Item, Processor, Relationship, Remote, Result, Service, Setup,
    Spec,
};

/// A server closes the connection of a client whose command is past 4 KiB.
const MAX_SUBJECT_BYTES: usize = 2048;
/// The client has room for this many denials at once, and more.
const CAREFUL_FLIGHT: usize = 64;
/// JetStream's codes for what is wrong with one message: its size, the size of its headers, and what
/// its `Nats-Expected-*`, `Nats-Rollup` and `Nats-TTL` headers ask for.
const ABOUT_THE_MESSAGE: [u32; 11] =
    [10054, 10097, 10060, 10063, 10070, 10071, 10164, 10193, 10111, 10165, 10166];

/// Publishes each FlowFile as one message to a NATS JetStream stream.
///
/// A FlowFile is let go once the stream has confirmed it. Its message has the same `Nats-Msg-Id` on
/// every attempt, so the stream drops a repeat that comes within its duplicate window. One that is
/// larger than the server or the stream allows goes to `failure`. So does one for a subject that
/// this user is denied, if an expression named it and other subjects are allowed. If no stream takes
/// its subject, or the stream or the account is full, that is a transient error.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct PublishNats {
    /// The server.
    service: Service<Nats>,
    /// The subject. It cannot hold a space or a wildcard, and only what is written here can make it
    /// start with `$` or `_`, as the server's own subjects do.
    subject: Template,
    /// Headers to send, besides `flowfile.uuid` and `Nats-Msg-Id` or in their place. One that comes
    /// out empty is left out.
    #[serde(default)]
    headers: IndexMap<Name, Template>,
}

impl Config for PublishNats {
    const TYPE: &str = "PublishNats";
    const EXAMPLE: &str = r#"
service: bus
subject: files.arrived
headers: {File-Name: "${filename}"}
"#;

    fn describe(&self) -> Spec {
        Spec::sink(Relationship::success())
            .evaluates([&self.subject])
            .evaluates(self.headers.values())
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        Publishing { config: self, link: None, denials: Denials::default() }.into_processor()
    }

    fn build_for_test(self: Arc<Self>, _: &Setup) -> Option<Box<dyn Processor>> {
        dry_run(move |flowfile, context| self.envelope(flowfile, context).map(drop))
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let sample = message::sample(&self.subject);
        let subject = subject_fault(&sample, false).map(|why| {
            Diagnostic::error(Code::BadValue, format!("`subject` {why}")).at(self.subject.span())
        });
        subject.into_iter().chain(self.headers.keys().filter_map(misnamed_header)).collect()
    }
}

struct Publishing {
    config: Arc<PublishNats>,
    link: Option<Link>,
    denials: Denials,
}

impl Remote for Publishing {
    const BATCH: BatchSize = BatchSize::UpTo(1000);

    fn call(&mut self, batch: &mut Batch) -> Result<()> {
        let service = &self.config.service;
        let open = self.link.take();
        let open = open.filter(|link| link.check().is_ok());
        // The first may be the one that failed last time. Were others sent behind it on every try,
        // they would repeat once the stream had forgotten their ids.
        let first_flight = if open.is_some() { MOST_IN_FLIGHT } else { 1 };
        let connect = || Link::connect(service.config(), service.name(), batch.waker());
        let link = open.map_or_else(|| connect().map(Link::outlasting_denials), Ok)?;
        let sent = self.send_all(&link, first_flight, batch);
        self.link = Some(link);
        self.denials.settle(batch, &self.config.subject).and(sent)
    }
}

impl Publishing {
    fn send_all(&mut self, link: &Link, mut flight: usize, batch: &mut Batch) -> Result<()> {
        let mut due = VecDeque::from_iter(0..batch.len());
        while !due.is_empty() {
            let unanswered = self.send(link, due.drain(..flight.min(due.len())), batch)?;
            flight = match unanswered.is_empty() && flight != CAREFUL_FLIGHT {
                true => MOST_IN_FLIGHT,
                false => CAREFUL_FLIGHT,
            };
            unanswered.into_iter().rev().for_each(|at| due.push_front(at));
        }
        Ok(())
    }

    /// Sends the FlowFiles at `places`, and gives those that the server was not heard on.
    fn send(
        &mut self,
        link: &Link,
        places: impl Iterator<Item = usize>,
        batch: &mut Batch,
    ) -> Result<Vec<usize>> {
        let mut messages = Vec::new();
        let mut sent = Vec::new();
        let mut unanswered = Vec::new();
        for at in places {
            match self.config.message(batch.item(at), link) {
                Ok(message) => {
                    sent.push((at, message.subject.clone(), None));
                    messages.push(message);
                }
                Err(error) => batch.settle(at, Err(error))?,
            }
        }
        let published = link.publish_all(messages, |at, receipt| sent[at].2 = Some(receipt));
        for (at, subject, receipt) in sent {
            match receipt {
                Some(receipt) => self.settle(at, &subject, receipt, link, batch)?,
                None => unanswered.push(at),
            }
        }
        published.map(|()| unanswered)
    }

    fn settle(
        &mut self,
        at: usize,
        subject: &str,
        receipt: Receipt,
        link: &Link,
        batch: &mut Batch,
    ) -> Result<()> {
        let destination = format!("{}/{subject}", link.address);
        let Err(refusal) = receipt else {
            return self.denials.confirm(batch, at, destination);
        };
        let why = format!("cannot publish to {}: {}", quoted(subject), refusal.description);
        if refusal.code == FORBIDDEN {
            self.denials.deny(at, destination, link.fault(why).to_string());
            Ok(())
        } else if ABOUT_THE_MESSAGE.contains(&refusal.err_code) {
            batch.settle(at, Err(Error::BadData(why)))
        } else {
            Err(link.fault(why))
        }
    }
}

impl PublishNats {
    /// The subject and the headers.
    fn envelope(&self, flowfile: &FlowFile, context: &Context) -> Result<(String, HeaderMap)> {
        let subject = self.subject.eval(context)?.into_owned();
        let is_smuggled = self.subject.prefix().is_empty() && subject.starts_with(['$', '_']);
        let fault =
            subject_fault(&subject, false).or(is_smuggled.then_some("is one of the server's own"));
        if let Some(why) = fault {
            return Err(Error::BadData(format!("the subject {} {why}", quoted(&subject))));
        }
        let mut headers = HeaderMap::new();
        headers.insert(MESSAGE_ID, message_id(flowfile));
        for (name, value) in message::headers(&self.headers, flowfile, context)? {
            let broken = |_| Error::BadData(format!("the header `{name}` would hold a line end"));
            let value: HeaderValue = value.parse().map_err(broken)?;
            let is_id = name.eq_ignore_ascii_case(MESSAGE_ID);
            headers.insert(if is_id { MESSAGE_ID } else { name }, value);
        }
        Ok((subject, headers))
    }

    fn message(&self, item: &mut Item, link: &Link) -> Result<Outgoing> {
        let flowfile = item.input();
        let (subject, headers) = self.envelope(flowfile, &item.context())?;
        let size = flowfile.content.len();
        let room = link.room_beside(&headers);
        if size > room as u64 || room == 0 {
            return Err(Error::BadData(format!(
                "the content has {size} bytes, and the server's limit of {} leaves {room} beside the headers",
                link.client.max_payload()
            )));
        }
        Ok(Outgoing { subject, headers, payload: Bytes::copy_from_slice(&item.read_unlimited()?) })
    }
}

/// What is wrong with a subject, to follow its name.
pub(super) fn subject_fault(subject: &str, is_filter: bool) -> Option<&'static str> {
    let has = |token: &str| subject.split('.').any(|it| it == token);
    if subject.len() > MAX_SUBJECT_BYTES {
        Some("is longer than 2,048 bytes")
    } else if subject.contains(|c: char| c.is_whitespace() || c.is_control()) {
        Some("holds a space or a control character")
    } else if has("") {
        Some("has an empty part")
    } else if !is_filter && (has("*") || has(">")) {
        Some("holds a wildcard")
    } else {
        subject.split('.').rev().skip(1).any(|it| it == ">").then_some("has a part after `>`")
    }
}

pub(super) fn misnamed_header(name: &Name) -> Option<Diagnostic> {
    let is_wrong = name.is_empty() || name.contains(' ') || name.parse::<HeaderName>().is_err();
    let message = format!("{} cannot be the name of a header", quoted(name));
    let finding = Diagnostic::error(Code::BadValue, message).at(name.span());
    is_wrong.then(|| finding.help("write it in ASCII, with no space or `:`"))
}
