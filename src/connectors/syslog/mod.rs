//! Takes syslog messages from the network.

mod frames;
mod inbox;
mod message;
mod rfc3164;
mod server;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Deserialize;
use socket2::Type;

use self::inbox::{Arrival, INBOX_BYTES};
use self::message::Message;
use self::server::{Server, Settings};
use crate::connectors::common::sockets::{self, HeldPort};
use crate::connectors::common::tls::Tls;
use crate::flow::words::{counted, quoted};
use crate::flow::{Address, Code, Diagnostic, Name, Size, Spanned, defaults};
use crate::model::AttrType;
use crate::processor::{
    Config, Error, Next, Opening, Processor, Relationship, Result, Route, Session, Setup, Spec,
};

const INVALID: Route = Route(1);
const SENDER: &str = "syslog.sender";
const PROTOCOL: &str = "syslog.protocol";
const DEFAULT_MAX_BYTES: u64 = 64 << 10;
/// The greatest `max_size`. Each connection may hold this much.
const MAX_BYTES: u64 = 1 << 20;
/// The time between looks at a disk that is full.
const FULL_DISK_PAUSE: Duration = Duration::from_secs(1);

/// Listens for syslog messages, and makes a FlowFile of each.
///
/// It reads RFC 5424 and RFC 3164. Over TCP, each message has a length before it or a line end after
/// it. The content is the unchanged message, and its parts become attributes. A message that cannot
/// be parsed or is too long goes to `invalid`.
///
/// Syslog has no acknowledgement, so messages in flight are lost when the engine stops or is killed.
/// Under back pressure a TCP sender is made to wait, and UDP messages are dropped and counted.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListenSyslog {
    /// Where to listen: a port on loopback, or `HOST:PORT` such as `0.0.0.0:514`.
    address: Address,
    /// Listen with only this protocol. By default both are used, or only TCP if `tls` is set.
    protocol: Option<Protocol>,
    /// Makes TCP connections use TLS.
    tls: Option<Tls>,
    /// The zone of times that are written without one, such as `Europe/Paris`. By default UTC.
    time_zone: Option<Name>,
    /// A longer message goes to `invalid`, over TCP in pieces of this size. By default 64 KiB.
    max_size: Option<Spanned<Size>>,
    /// The most TCP connections. Further connections wait.
    #[serde(default = "defaults::number::<NonZeroUsize, 256>")]
    max_connections: NonZeroUsize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Protocol {
    /// Datagrams, with one message in each.
    Udp,
    /// Connections, with any number of messages on each.
    Tcp,
}

impl Protocol {
    fn name(self) -> &'static str {
        if self == Self::Udp { "udp" } else { "tcp" }
    }
}

impl Config for ListenSyslog {
    const TYPE: &str = "ListenSyslog";
    const EXAMPLE: &str = "
address: 5514
time_zone: Europe/Paris
";

    fn describe(&self) -> Spec {
        let protocols = AttrType::OneOf(vec!["tcp".into(), "udp".into()]);
        let ways = [
            Message::described(Relationship::success()),
            Relationship::new(Relationship::INVALID).blamed(),
        ];
        Spec::source(
            ways.map(|it| it.sets(SENDER, AttrType::String).sets(PROTOCOL, protocols.clone())),
        )
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        let zone = self.zone().unwrap_or(TimeZone::UTC);
        Box::new(Listener { config: self, zone, ports: Vec::new(), tls: None, lacks_disk: false })
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let bad = |message: String| Diagnostic::error(Code::BadValue, message);
        let mut found = Vec::new();
        if let Some(size) =
            self.max_size.as_ref().filter(|it| !(1..=MAX_BYTES).contains(&it.bytes()))
        {
            let message = format!("`max_size` must be from 1 B to {}", Size(MAX_BYTES));
            found.push(bad(message).at(size.span()));
        }
        if let Some(zone) = &self.time_zone
            && zone.sure().is_some()
            && self.zone().is_none()
        {
            let finding = bad(format!("{} is not a time zone", quoted(zone))).at(zone.span());
            found.push(finding.help("name one such as `Europe/Paris` or `UTC`"));
        }
        if self.tls.is_some() && self.protocol == Some(Protocol::Udp) {
            found.push(bad("`tls` needs TCP, but `protocol` is `udp`".into()));
        } else {
            found.extend(self.tls.as_ref().and_then(Tls::listener_mistakes));
        }
        found
    }
}

impl ListenSyslog {
    fn zone(&self) -> Option<TimeZone> {
        TimeZone::get(self.time_zone.as_ref().map_or("UTC", |name| name.as_str())).ok()
    }
}

struct Listener {
    config: Arc<ListenSyslog>,
    zone: TimeZone,
    ports: Vec<(Protocol, HeldPort<Server>)>,
    tls: Option<Arc<rustls::ServerConfig>>,
    lacks_disk: bool,
}

impl Processor for Listener {
    fn open(&mut self, opening: &Opening) -> Result<()> {
        let ListenSyslog { address, protocol, tls, .. } = &*self.config;
        if opening.is_once {
            return Ok(());
        }
        self.tls = tls.as_ref().map(Tls::server).transpose()?.map(Arc::new);
        if *protocol != Some(Protocol::Udp) {
            let port = sockets::hold(Type::STREAM, address, opening, Server::tcp)?;
            self.ports.push((Protocol::Tcp, port));
        }
        if *protocol != Some(Protocol::Tcp) && tls.is_none() {
            let port = sockets::hold(Type::DGRAM, address, opening, Server::udp)?;
            self.ports.push((Protocol::Udp, port));
        }
        Ok(())
    }

    fn load(&mut self, session: &Session) -> Result<()> {
        let max_size = self.config.max_size.as_ref().map_or(DEFAULT_MAX_BYTES, |it| it.bytes());
        for (protocol, HeldPort { server, .. }) in &self.ports {
            let actor = session.processor();
            let name = protocol.name();
            server.inbox.wakes(session.waker().clone());
            server.settings.send_replace(Settings {
                actor: actor.into(),
                max_bytes: max_size as usize,
                max_connections: self.config.max_connections.get(),
                tls: self.tls.clone(),
            });
            tracing::info!("{actor}: listening on {name}://{}", server.address);
        }
        Ok(())
    }

    /// What has been read is stored even under back pressure, since no one would send it again. It
    /// is the reading that waits for room, so a queue overshoots by two inboxes at most.
    fn run(&mut self, session: &mut Session) -> Result<Next> {
        // An error would close the sockets, and drop what the inboxes hold.
        if let Err(error) = session.check_room(INBOX_BYTES as u64) {
            if !std::mem::replace(&mut self.lacks_disk, true) {
                session.report(format!("{error}; the listener resumes when there is room"));
            }
            return Ok(Next::NotBefore(FULL_DISK_PAUSE));
        }
        self.lacks_disk = false;
        let has_room = !session.is_full();
        for (protocol, HeldPort { server, .. }) in &self.ports {
            for arrival in server.inbox.take() {
                self.send(arrival, *protocol, session)?;
            }
            let dropped = if has_room { server.inbox.reopen() } else { 0 };
            if dropped > 0 {
                let messages = counted(dropped, "UDP message");
                session.report(format!("dropped {messages} that the flow had no room for"));
            }
        }
        Ok(if has_room || self.ports.is_empty() { Next::Idle } else { Next::Now })
    }
}

impl Listener {
    fn send(&self, arrival: Arrival, protocol: Protocol, session: &mut Session) -> Result<()> {
        let mut flowfile = session.create();
        let sender = arrival.sender.to_canonical().to_string();
        flowfile.set_content(session.write(&arrival.frame.bytes)?);
        flowfile.set(SENDER, &sender);
        flowfile.set(PROTOCOL, protocol.name());
        session.received(&flowfile, format!("syslog+{}://{sender}", protocol.name()));
        let now = Timestamp::from_millisecond(session.now()).map_err(Error::bad_data)?;
        let text = String::from_utf8_lossy(&arrival.frame.bytes);
        match arrival.frame.problem.map_or_else(|| Message::parse(&text, now, &self.zone), Err) {
            Ok(message) => {
                message.describe(&mut flowfile, now, &sender);
                session.send(flowfile, Route::SUCCESS);
            }
            Err(why) => {
                session.blame(&mut flowfile, &format!("the message from {sender} {why}"));
                session.send(flowfile, INVALID);
            }
        }
        Ok(())
    }
}
