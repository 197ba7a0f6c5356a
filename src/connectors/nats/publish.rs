//! Publishes FlowFiles to JetStream.

use std::collections::VecDeque;
use std::sync::Arc;

use async_nats::{HeaderMap, HeaderName, HeaderValue};
use bytes::Bytes;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Nats;
use super::link::{FORBIDDEN, MAX_IN_FLIGHT, MESSAGE_ID, NatsLink, Outgoing, Refusal, message_id};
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
/// How many messages are sent at once after a denial. The client can report this many denials.
const WINDOW_AFTER_DENIAL: usize = 64;
/// JetStream's codes for what is wrong with one message: its size, the size of its headers, and what
/// its `Nats-Expected-*`, `Nats-Rollup` and `Nats-TTL` headers ask for.
const ABOUT_THE_MESSAGE: [u32; 11] =
    [10054, 10097, 10060, 10063, 10070, 10071, 10164, 10193, 10111, 10165, 10166];

/// Publishes each FlowFile as one message to a NATS JetStream stream.
///
/// A FlowFile is done when the stream has acknowledged its message. The `Nats-Msg-Id` is the same on
/// every attempt, so the stream drops a repeat within its duplicate window. A FlowFile goes to
/// `failure` if it is larger than the server or the stream allows. It also fails if an expression
/// named a subject that the user may not publish to, while other subjects are allowed. A subject that
/// no stream takes, and a full stream or account, are transient errors.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct PublishNats {
    /// The server.
    service: Service<Nats>,
    /// The subject. It cannot hold a space or a wildcard. A leading `$` or `_` marks the server's
    /// own subjects, so it must be written here and cannot come from an expression.
    subject: Template,
    /// Headers to send, in addition to `flowfile.uuid` and `Nats-Msg-Id`, which you may override. A
    /// header whose value is empty is not sent.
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
        let subject = subject_problem(&sample, false).map(|why| {
            Diagnostic::error(Code::BadValue, format!("`subject` {why}")).at(self.subject.span())
        });
        subject.into_iter().chain(self.headers.keys().filter_map(misnamed_header)).collect()
    }
}

struct Publishing {
    config: Arc<PublishNats>,
    link: Option<NatsLink>,
    denials: Denials,
}

impl Remote for Publishing {
    const BATCH: BatchSize = BatchSize::UpTo(1000);

    fn call(&mut self, batch: &mut Batch) -> Result<()> {
        let service = &self.config.service;
        let open = self.link.take().filter(|link| link.check().is_ok());
        // The first FlowFile may be the one that failed last time. If others were sent behind it on
        // every retry, they would be duplicated once the stream had forgotten their ids.
        let first_window = if open.is_some() { MAX_IN_FLIGHT } else { 1 };
        let connect = || NatsLink::connect(service.config(), service.name(), batch.waker());
        let link = open.map_or_else(|| connect().map(NatsLink::outlasting_denials), Ok)?;
        let sent = self.send_all(&link, first_window, batch);
        self.link = Some(link);
        self.denials.settle(batch, &self.config.subject).and(sent)
    }
}

impl Publishing {
    fn send_all(&mut self, link: &NatsLink, mut window: usize, batch: &mut Batch) -> Result<()> {
        let mut due = VecDeque::from_iter(0..batch.len());
        while !due.is_empty() {
            let unanswered = self.send(link, due.drain(..window.min(due.len())), batch)?;
            let was_denied = !unanswered.is_empty() || window == WINDOW_AFTER_DENIAL;
            window = if was_denied { WINDOW_AFTER_DENIAL } else { MAX_IN_FLIGHT };
            unanswered.into_iter().rev().for_each(|at| due.push_front(at));
        }
        Ok(())
    }

    /// Sends the FlowFiles at `indexes`, and returns those that got no answer.
    fn send(
        &mut self,
        link: &NatsLink,
        indexes: impl Iterator<Item = usize>,
        batch: &mut Batch,
    ) -> Result<Vec<usize>> {
        let mut messages = Vec::new();
        let mut sent = Vec::new();
        let mut unanswered = Vec::new();
        for at in indexes {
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
            let destination = format!("{}/{subject}", link.address);
            match receipt {
                None => unanswered.push(at),
                Some(Ok(_)) => self.denials.confirm(batch, at, destination)?,
                Some(Err(Refusal { code, err_code, description })) => {
                    let why = format!("cannot publish to {}: {description}", quoted(&subject));
                    if code == FORBIDDEN {
                        self.denials.deny(at, destination, link.error(why).to_string());
                    } else if ABOUT_THE_MESSAGE.contains(&err_code) {
                        batch.settle(at, Err(Error::BadData(why)))?;
                    } else {
                        return Err(link.error(why));
                    }
                }
            }
        }
        published.map(|()| unanswered)
    }
}

impl PublishNats {
    /// The subject and the headers.
    fn envelope(&self, flowfile: &FlowFile, context: &Context) -> Result<(String, HeaderMap)> {
        let subject = self.subject.eval(context)?.into_owned();
        let is_reserved = self.subject.prefix().is_empty() && subject.starts_with(['$', '_']);
        let reserved = is_reserved.then_some("is one of the server's own");
        if let Some(why) = subject_problem(&subject, false).or(reserved) {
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

    fn message(&self, item: &mut Item, link: &NatsLink) -> Result<Outgoing> {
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

/// What is wrong with a subject, as words that follow the subject in a message.
pub(super) fn subject_problem(subject: &str, is_filter: bool) -> Option<&'static str> {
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
