//! One connection to a server, with calls that block.
//!
//! It does not outlive a disconnection or an error from the server: whatever waits on it fails at
//! once, with the reason, instead of waiting for answers that will not come.

use std::collections::HashSet;
use std::fmt::Display;
use std::pin::pin;
use std::sync::atomic::Ordering;
use std::task::Waker;
use std::time::Duration;

use async_nats::client::RequestErrorKind;
use async_nats::{Client, ConnectErrorKind, Event, HeaderMap, Message, StatusCode, Subject};
use bytes::Bytes;
use futures_util::StreamExt;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::runtime::Handle;
use tokio::sync::watch;

use super::Nats;
use crate::connectors::common::tls::refuses_certificate;
use crate::model::FlowFile;
use crate::net;
use crate::processor::{Error, Result};

/// The most messages that are published before their answers are read. The client drops what does
/// not fit the 65,536 places of a subscription.
pub(super) const MAX_IN_FLIGHT: usize = 10_000;
/// The header by which a stream recognises a duplicate.
pub(super) const MESSAGE_ID: &str = "Nats-Msg-Id";
/// The code of a [`Refusal`] for a subject that this user may not publish to.
pub(super) const FORBIDDEN: u16 = 403;
const NOT_FOUND: u16 = 404;
const DISCONNECTED: &str = "the connection was lost";
/// How the server's errors about a user's credentials or rights read, in lower case.
const DENIALS: [&str; 4] = [
    "authorization violation",
    "authentication expired",
    "authentication revoked",
    "permissions violation",
];
/// The client drops some of a flood of denials. After one, receipts are awaited only this long.
const QUIET_TIME: Duration = Duration::from_millis(200);

pub(super) struct NatsLink {
    pub client: Client,
    pub runtime: Handle,
    /// `nats://HOST:PORT` of the first server, for lineage.
    pub address: String,
    /// What the flow calls the service.
    name: String,
    timeout: Duration,
    /// Why the link cannot be used any more.
    lost: watch::Receiver<Option<String>>,
    /// The subjects that were denied lately. With `None`, a denial ends the link.
    denied: watch::Sender<Option<HashSet<String>>>,
}

pub(super) struct Outgoing {
    pub subject: String,
    pub headers: HeaderMap,
    pub payload: Bytes,
}

/// An error response of JetStream.
#[derive(Debug, Deserialize)]
pub(super) struct Refusal {
    /// As in HTTP.
    pub code: u16,
    #[serde(default)]
    pub err_code: u32,
    #[serde(default)]
    pub description: String,
}

/// A message's number in its stream, or why it is not there.
pub(super) type Receipt = Result<u64, Refusal>;

impl NatsLink {
    /// `waker` is woken when the link is lost.
    pub fn connect(service: &Nats, name: &str, waker: &Waker) -> Result<Self> {
        let servers = service.servers().map_err(Error::try_again)?;
        let address = format!("nats://{}:{}", servers[0].host(), servers[0].port());
        let (loses, lost) = watch::channel(None);
        let waker = waker.clone();
        let denied = watch::Sender::new(None::<HashSet<String>>);
        let denies = denied.clone();
        let on_event = move |event| {
            let why = match event {
                Event::Disconnected => Some(DISCONNECTED.to_owned()),
                Event::ServerError(error) => {
                    Some(error.to_string()).filter(|why| !note_denial(&denies, why))
                }
                _ => None,
            };
            if why.is_some() && loses.borrow().is_none() {
                loses.send_replace(why);
                waker.wake_by_ref();
            }
            std::future::ready(())
        };
        let timeout = *service.timeout;
        // One try for each server. With no limit, a client that is dropped would try for ever.
        let options = service.options()?.max_reconnects(servers.len()).ignore_discovered_servers();
        let options = options.name("flowfile").connection_timeout(timeout).request_timeout(None);
        let runtime = net::runtime().map_err(Error::try_again)?;
        let connected = runtime.block_on(options.event_callback(on_event).connect(servers));
        let client = connected.map_err(|error| match error.kind() {
            ConnectErrorKind::AuthorizationViolation => {
                Error::Denied(format!("`{name}` refused the credentials: authorization violation"))
            }
            _ => connection_error(format!("cannot connect to `{name}` at {address}: {error}")),
        })?;
        Ok(Self { client, runtime, address, name: name.into(), timeout, lost, denied })
    }

    /// After this, a denied subject fails only its own messages, and does not end the link.
    pub fn outlasting_denials(self) -> Self {
        self.denied.send_replace(Some(HashSet::new()));
        self
    }

    /// A transient error that names the service.
    pub fn error(&self, what: impl Display) -> Error {
        Error::TryAgain(format!("`{}`: {what}", self.name))
    }

    /// Fails if the link is lost.
    pub fn check(&self) -> Result<()> {
        let lost = self.lost.borrow();
        lost.as_ref().map_or(Ok(()), |why| Err(connection_error(format!("`{}`: {why}", self.name))))
    }

    /// Whether the connection has ended with no word from the server.
    pub fn is_disconnected(&self) -> bool {
        self.lost.borrow().as_deref() == Some(DISCONNECTED)
    }

    /// Waits for `work`, for as long as the server keeps sending.
    pub fn wait<T, E: Display>(&self, work: impl Future<Output = Result<T, E>>) -> Result<T> {
        let statistics = self.client.statistics();
        let mut lost = self.lost.clone();
        let heard = || statistics.in_messages.load(Ordering::Relaxed);
        self.check()?;
        self.runtime.block_on(async {
            let mut work = pin!(work);
            loop {
                let before = heard();
                tokio::select! {
                    biased;
                    done = &mut work => return done.map_err(|error| self.error(error)),
                    _ = lost.changed() => {
                        return self.check().and(Err(self.error("the connection was closed")));
                    }
                    () = tokio::time::sleep(self.timeout) => if heard() == before {
                        return Err(self.error(format!("no answer in {:?}", self.timeout)));
                    }
                }
            }
        })
    }

    /// Calls JetStream's API. `None` if what it names is not there.
    pub fn ask<T: DeserializeOwned>(&self, call: &str, body: Value) -> Result<Option<T>> {
        let body = if body.is_null() { Bytes::new() } else { body.to_string().into() };
        let reply = self.wait(async {
            let reply = self.client.request(format!("$JS.API.{call}"), body).await;
            reply.map_err(|error| match error.kind() {
                RequestErrorKind::NoResponders => {
                    "JetStream does not answer; the server must be started with it (`-js`)".into()
                }
                _ => error.to_string(),
            })
        })?;
        match answer(&reply.payload) {
            Ok(answer) => Ok(Some(answer)),
            Err(refusal) if refusal.code == NOT_FOUND => Ok(None),
            Err(refusal) => Err(self.error(format!("{} ({call})", refusal.description))),
        }
    }

    /// Publishes all of `messages` in order, and then hands each one's index and receipt to `take`.
    /// Where the link [outlasts denials](Self::outlasting_denials) and meets one, some may get none.
    pub fn publish_all(
        &self,
        messages: Vec<Outgoing>,
        mut take: impl FnMut(usize, Receipt),
    ) -> Result<()> {
        let client = &self.client;
        let inbox = self.client.new_inbox();
        self.denied.send_modify(|all| all.iter_mut().for_each(HashSet::clear));
        let mut denied = self.denied.subscribe();
        let mut has_denial = false;
        self.wait(async {
            let mut replies = client.subscribe(format!("{inbox}.*")).await?;
            let mut awaited = Vec::with_capacity(messages.len());
            for (at, Outgoing { subject, headers, payload }) in messages.into_iter().enumerate() {
                let subject = Subject::from(subject);
                let reply = format!("{inbox}.{at}");
                awaited.push(Some(subject.clone()));
                client.publish_with_reply_and_headers(subject, reply, headers, payload).await?;
            }
            let mut left = awaited.len();
            while left > 0 {
                tokio::select! {
                    biased;
                    reply = replies.next() => {
                        let reply = reply.ok_or("the connection was closed")?;
                        // Another subscriber to the subject may answer too.
                        if let Some((at, receipt)) = receipt(&reply)
                            && awaited.get_mut(at).and_then(Option::take).is_some()
                        {
                            take(at, receipt);
                            left -= 1;
                        }
                    }
                    _ = denied.changed() => {
                        let all = denied.borrow_and_update();
                        let is_denied = |it: &mut Subject| all.iter().any(|all| all.contains(it.as_str()));
                        for (at, subject) in awaited.iter_mut().enumerate() {
                            if subject.take_if(is_denied).is_some() {
                                take(at, Err(Refusal::new(FORBIDDEN, "permissions violation")));
                                left -= 1;
                                has_denial = true;
                            }
                        }
                    }
                    () = async { tokio::time::sleep(QUIET_TIME).await }, if has_denial => break,
                }
            }
            Ok::<_, async_nats::Error>(())
        })
    }

    pub fn publish(&self, message: Outgoing) -> Result<Receipt> {
        let mut only = None;
        self.publish_all(vec![message], |_, receipt| only = Some(receipt))?;
        only.ok_or_else(|| self.error("the stream did not acknowledge the message"))
    }

    /// The message's number in its stream. Any refusal becomes a transient error.
    pub fn accepted(&self, receipt: Receipt) -> Result<u64> {
        receipt.map_err(|refusal| self.error(refusal.description))
    }

    /// How many bytes of payload fit in a message with these headers.
    pub fn room_beside(&self, headers: &HeaderMap) -> usize {
        let lines = headers.iter().flat_map(|(name, values)| {
            let name: &str = name.as_ref();
            values.iter().map(move |value| name.len() + value.as_str().len() + ": \r\n".len())
        });
        self.client.max_payload().saturating_sub(lines.sum::<usize>() + "NATS/1.0\r\n\r\n".len())
    }
}

impl Refusal {
    fn new(code: u16, description: impl Into<String>) -> Self {
        Self { code, err_code: 0, description: description.into() }
    }
}

impl Outgoing {
    pub fn plain(subject: String, payload: impl Into<Bytes>) -> Self {
        Self { subject, headers: HeaderMap::new(), payload: payload.into() }
    }
}

/// The same on every attempt to send a FlowFile, and different on each pass through a loop. The time
/// keeps apart the FlowFiles of a store that was restored from a copy, which repeats its `uuid`s.
pub(super) fn message_id(flowfile: &FlowFile) -> String {
    format!("{}.{}.{}", flowfile.uuid(), flowfile.steps, flowfile.entry_date)
}

/// The error for a connection that failed or ended for this reason.
fn connection_error(why: String) -> Error {
    let lower = why.to_lowercase();
    let is_denied = DENIALS.iter().any(|words| lower.contains(words)) || refuses_certificate(&why);
    if is_denied { Error::Denied(why) } else { Error::TryAgain(why) }
}

/// Adds the subject to `denied` if `error` denies one and the link outlasts denials. Says if it did.
fn note_denial(denied: &watch::Sender<Option<HashSet<String>>>, error: &str) -> bool {
    // The server quotes the subject as Go does, which JSON reads.
    let quoted = error.split_once("Permissions Violation for Publish to ").map_or("", |it| it.1);
    let Ok(subject) = serde_json::from_str::<String>(quoted) else { return false };
    denied.send_if_modified(|all| all.as_mut().map(|it| it.insert(subject)).is_some())
}

fn answer<T: DeserializeOwned>(payload: &[u8]) -> Result<T, Refusal> {
    #[derive(Deserialize)]
    struct Failed {
        error: Refusal,
    }
    if let Ok(Failed { error }) = serde_json::from_slice(payload) {
        return Err(error);
    }
    let unread = |error| Refusal::new(0, format!("the server's answer cannot be read: {error}"));
    serde_json::from_slice(payload).map_err(unread)
}

/// The index of the message that `reply` is about, and its receipt. `None` unless a stream sent it.
fn receipt(reply: &Message) -> Option<(usize, Receipt)> {
    #[derive(Deserialize)]
    struct PubAck {
        seq: u64,
    }
    let at = reply.subject.rsplit('.').next()?.parse().ok()?;
    if reply.status == Some(StatusCode::NO_RESPONDERS) {
        return Some((at, Err(Refusal::new(503, "no stream takes the subject"))));
    }
    match answer(&reply.payload) {
        Ok(PubAck { seq }) => Some((at, Ok(seq))),
        Err(refusal) => (refusal.code > 0).then_some((at, Err(refusal))),
    }
}
