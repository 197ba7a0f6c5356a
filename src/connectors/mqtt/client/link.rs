//! One client's connection to a broker, in packets, for a thread that may wait.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::task::Waker;
use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};
use parking_lot::{Condvar, Mutex};

use super::packet::{DENIALS, Incoming, Terms, keep_alive_seconds, reason};
use super::pipe::Pipe;
use crate::connectors::common::tls::refuses_certificate;
use crate::connectors::mqtt::{Mqtt, Version};
use crate::processor::{Error, Result, Service};

/// How long a client waits for its predecessor in a reload to disconnect.
const HANDOVER_TIME: Duration = Duration::from_secs(5);

pub struct MqttLink {
    pub service: Service<Mqtt>,
    pub version: Version,
    pub terms: Terms,
    /// Packets to send. They go out before the next wait, or with [`Self::flush`].
    pub output: BytesMut,
    input: BytesMut,
    is_connected: bool,
    pings: u64,
    pongs: u64,
    pipe: Pipe,
    /// After `pipe`, so that it is given up once that has closed.
    _lock: ClientIdLock,
}

impl MqttLink {
    /// Connects and logs in. With `session_seconds` the session outlasts the connection.
    pub fn open(
        service: &Service<Mqtt>,
        client_id: &str,
        session_seconds: Option<u32>,
        waker: &Waker,
    ) -> Result<Self> {
        let config = service.config();
        let in_use = || format!("another processor is connected with `client_id` {client_id}");
        let lock = ClientIdLock::take(format!("{} {client_id}", config.url))
            .ok_or_else(|| transient(service, in_use()))?;
        let tls = config.url.is_tls.then(|| config.tls.clone().unwrap_or_default().client());
        let keep_alive = keep_alive_seconds(config);
        let pipe = Pipe::open(&config.url, tls.transpose()?, *config.timeout, keep_alive, waker)
            .map_err(|error| transient(service, format!("cannot connect: {error}")))?;
        let mut link = Self {
            service: service.clone(),
            version: config.version,
            terms: Terms::default(),
            output: BytesMut::new(),
            input: BytesMut::new(),
            is_connected: false,
            pings: 0,
            pongs: 0,
            pipe,
            _lock: lock,
        };
        let written = link.version.connect(config, client_id, session_seconds, &mut link.output);
        written.map_err(|why| link.error(why))?;
        let Incoming::Connected(terms) = link.expect()? else {
            return Err(link.error("the server's answer is not MQTT"));
        };
        link.pipe.set_keep_alive(terms.keep_alive_seconds.unwrap_or(keep_alive));
        link.terms = terms;
        link.is_connected = true;
        Ok(link)
    }

    pub fn error(&self, why: impl Display) -> Error {
        transient(&self.service, why)
    }

    pub fn flush(&mut self) {
        if !self.output.is_empty() {
            self.pipe.send(self.output.split().freeze());
        }
    }

    /// Asks for an answer that comes after all that the broker has ready to send.
    pub fn ping(&mut self) {
        self.flush();
        self.pings = self.pipe.ping();
    }

    pub fn awaits_pong(&self) -> bool {
        self.pongs < self.pings
    }

    /// The next packet, unless nothing arrives for `wait`.
    pub fn next(&mut self, wait: Duration) -> Result<Option<Incoming>> {
        loop {
            if let Some(packet) = self.version.read(&mut self.input).map_err(|it| self.error(it))? {
                if let Incoming::Disconnected(code) = packet {
                    return Err(self.disconnect_error(code));
                }
                self.pongs += u64::from(matches!(packet, Incoming::Pong));
                return Ok(Some(packet));
            } else if !self.fill(wait)? {
                return Ok(None);
            }
        }
    }

    /// The next packet, which must arrive within the service's `timeout`.
    pub fn expect(&mut self) -> Result<Incoming> {
        self.next(self.timeout())?.ok_or_else(|| self.timed_out())
    }

    /// The next part of a large payload, of which `rest` bytes are due.
    pub fn part(&mut self, rest: usize) -> Result<Bytes> {
        if self.input.is_empty() && !self.fill(self.timeout())? {
            return Err(self.timed_out());
        }
        Ok(self.input.split_to(rest.min(self.input.len())).freeze())
    }

    /// Waits for a packet that is due and is not a pong, which shows only that the broker is there.
    pub fn expect_answer(&mut self) -> Result<Incoming> {
        let mut first_pong = None;
        loop {
            match self.expect()? {
                Incoming::Pong => {}
                other => return Ok(other),
            }
            if first_pong.get_or_insert_with(Instant::now).elapsed() >= self.timeout() {
                return Err(self.timed_out());
            }
        }
    }

    /// Whether a connection that was idle still seems to be open.
    pub fn is_alive(&mut self) -> bool {
        !self.pipe.is_stalled()
            && std::iter::from_fn(|| self.next(Duration::ZERO).transpose()).all(|it| it.is_ok())
    }

    fn fill(&mut self, wait: Duration) -> Result<bool> {
        self.flush();
        let arrived = self.pipe.receive(wait).map_err(|error| self.error(error))?;
        self.input.extend_from_slice(arrived.as_deref().unwrap_or_default());
        Ok(arrived.is_some())
    }

    fn disconnect_error(&self, code: u8) -> Error {
        let verb = if self.is_connected { "closed" } else { "refused" };
        let error = self.error(format!("the broker {verb} the connection: {}", reason(code)));
        if DENIALS.contains(&code) { Error::Denied(error.to_string()) } else { error }
    }

    fn timeout(&self) -> Duration {
        *self.service.config().timeout
    }

    fn timed_out(&self) -> Error {
        self.error(format!("no answer in {}", self.service.config().timeout))
    }
}

fn transient(service: &Service<Mqtt>, why: impl Display) -> Error {
    let why = format!("`{}` at {}: {why}", service.name(), service.config().url);
    if refuses_certificate(&why) { Error::Denied(why) } else { Error::TryAgain(why) }
}

/// The right to use one client id at one broker. A broker disconnects a client when another connects
/// with the same id, so two processors would disconnect each other for ever.
struct ClientIdLock(String);

static TAKEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
static FREED: Condvar = Condvar::new();

impl ClientIdLock {
    fn take(name: String) -> Option<Self> {
        let mut taken = TAKEN.lock();
        FREED.wait_while_for(&mut taken, |taken| taken.contains(&name), HANDOVER_TIME);
        taken.insert(name.clone()).then(|| Self(name))
    }
}

impl Drop for ClientIdLock {
    fn drop(&mut self) {
        TAKEN.lock().remove(&self.0);
        FREED.notify_all();
    }
}
