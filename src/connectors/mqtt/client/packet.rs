//! The few packets that a client with QoS 1 needs, the same for both versions of the protocol.

use bytes::{Buf, Bytes, BytesMut};
use rumqttc::mqttbytes::{self as frame, PacketType, v4 as v3};
use rumqttc::v5::mqttbytes::{QoS, v5};

use crate::connectors::mqtt::publish::Envelope;
use crate::connectors::mqtt::{Mqtt, Version};

pub const PING: &[u8] = &[0xc0, 0];
pub const DISCONNECT: &[u8] = &[0xe0, 0];
/// Reason codes from here up are refusals.
pub const FIRST_REFUSAL: u8 = 0x80;
/// The reason code for what this user may not do.
pub const NOT_AUTHORIZED: u8 = 0x87;
/// The reason codes of both versions for a login that is wrong, not authorized, banned, or of a
/// kind that the broker does not take.
pub const DENIALS: [u8; 6] = [4, 5, 0x86, NOT_AUTHORIZED, 0x8a, 0x8c];
/// A larger message is handed over in parts. Its topic and properties must fit in the first.
const WHOLE_BYTES: usize = 1 << 20;
/// The protocol's own limit.
const MAX_PACKET_BYTES: usize = 268_435_455;
/// How many messages a broker may send ahead of the acknowledgements: two batches, so that one
/// arrives while the other is synced.
const RECEIVE_WINDOW: u16 = 2000;
/// How many messages are sent ahead to a broker that names no lower limit.
const SEND_WINDOW: u16 = 100;
/// Bits of the first byte of a PUBLISH packet.
const DUPLICATE_FLAG: u8 = 8;
const RETAIN_FLAG: u8 = 1;

/// An error is what to tell the user.
type Result<T> = std::result::Result<T, String>;

pub enum Incoming {
    Connected(Terms),
    /// It ends with a reason code for each topic.
    Subscribed(Bytes),
    Message(Message),
    /// The packet id, and the reason code.
    Acknowledged(u16, u8),
    /// The broker refuses or ends the connection, with this reason code.
    Disconnected(u8),
    Pong,
    Other,
}

/// The contents of the broker's CONNACK.
#[derive(Clone, Copy, Default)]
pub struct Terms {
    pub has_session: bool,
    pub window: usize,
    pub max_packet_bytes: usize,
    pub keep_alive_seconds: Option<u16>,
}

#[derive(Default)]
pub struct Message {
    pub topic: String,
    /// The packet id to acknowledge. With QoS 0 there is none.
    pub id: Option<u16>,
    pub is_duplicate: bool,
    pub is_retained: bool,
    pub user_properties: Vec<(String, String)>,
    pub payload: Bytes,
    /// How many more bytes of the payload follow in the stream.
    pub rest: usize,
    /// Why it must become a dead letter.
    pub flaw: Option<String>,
}

impl Version {
    /// With `session_seconds` it asks for a session that outlasts the connection.
    pub(super) fn connect(
        self,
        service: &Mqtt,
        client_id: &str,
        session_seconds: Option<u32>,
        out: &mut BytesMut,
    ) -> Result<usize> {
        let keep_alive = keep_alive_seconds(service);
        let is_clean = session_seconds.is_none();
        let user = service.username.as_deref().filter(|name| !name.is_empty());
        let password = service.password.as_ref().map_or("", |it| it.expose());
        if self == Self::V3 {
            let login = user.map(|user| v3::Login::new(user, password));
            let named = v3::Connect::new(client_id);
            let connect = v3::Connect { keep_alive, clean_session: is_clean, login, ..named };
            return connect.write(out).map_err(unwritable);
        }
        let properties = Some(v5::ConnectProperties {
            session_expiry_interval: session_seconds,
            receive_maximum: Some(RECEIVE_WINDOW),
            ..v5::ConnectProperties::new()
        });
        let connect = v5::Connect {
            keep_alive,
            client_id: client_id.into(),
            clean_start: is_clean,
            properties,
        };
        let login = user.map(|user| v5::Login::new(user, password));
        connect.write(&None, &login, out).map_err(unwritable)
    }

    pub(super) fn subscribe(self, topics: &[String], out: &mut BytesMut) -> Result<usize> {
        let topics = topics.iter().cloned();
        if self == Self::V3 {
            let filter = |topic| v3::SubscribeFilter::new(topic, frame::QoS::AtLeastOnce);
            let filters = topics.map(filter).collect();
            return v3::Subscribe { pkid: 1, filters }.write(out).map_err(unwritable);
        }
        let filter = |topic| v5::Filter {
            retain_forward_rule: v5::RetainForwardRule::OnNewSubscribe,
            ..v5::Filter::new(topic, QoS::AtLeastOnce)
        };
        let filters = topics.map(filter).collect();
        v5::Subscribe { pkid: 1, filters, properties: None }.write(out).map_err(unwritable)
    }

    pub(super) fn unsubscribe(self, topics: Vec<String>, out: &mut BytesMut) -> Result<usize> {
        match self {
            Self::V3 => v3::Unsubscribe { pkid: 2, topics }.write(out).map_err(unwritable),
            Self::V5 => v5::Unsubscribe { pkid: 2, filters: topics, properties: None }
                .write(out)
                .map_err(unwritable),
        }
    }

    pub(super) fn publish(
        self,
        pkid: u16,
        envelope: &Envelope,
        retain: bool,
        payload: Bytes,
        out: &mut BytesMut,
    ) -> Result<usize> {
        let topic = &*envelope.topic;
        if self == Self::V3 {
            let publish = v3::Publish::from_bytes(topic, frame::QoS::AtLeastOnce, payload);
            return v3::Publish { pkid, retain, ..publish }.write(out).map_err(unwritable);
        }
        let pairs = envelope.user_properties.iter();
        let user_properties = pairs.map(|it| (it.0.to_owned(), it.1.to_string())).collect();
        let properties = v5::PublishProperties { user_properties, ..Default::default() };
        let publish = v5::Publish::new(topic, QoS::AtLeastOnce, payload, Some(properties));
        v5::Publish { pkid, retain, ..publish }.write(out).map_err(unwritable)
    }

    /// Takes the next packet off `input`, if enough of it is there.
    pub(super) fn read(self, input: &mut BytesMut) -> Result<Option<Incoming>> {
        let (body_len, is_large) = match frame::check(input.iter(), WHOLE_BYTES) {
            Ok(header) => (header.frame_length() - header_len(input), false),
            Err(frame::Error::PayloadSizeLimitExceeded(len)) if input.len() >= WHOLE_BYTES => {
                (len, true)
            }
            Err(frame::Error::InsufficientBytes(_) | frame::Error::PayloadSizeLimitExceeded(_)) => {
                return Ok(None);
            }
            Err(error) => return Err(unreadable(error)),
        };
        let first = input[0];
        let start = header_len(input);
        let packet = input.split_to(input.len().min(start + body_len)).freeze();
        let old = frame::FixedHeader::new(first, start - 1, body_len);
        let new = v5::FixedHeader::new(first, start - 1, body_len);
        let body = packet.slice(start..);
        let rest = start + body_len - packet.len();
        Ok(Some(match (old.packet_type().map_err(unreadable)?, &body[..]) {
            (PacketType::Publish, _) if first >> 1 & 3 > 1 => {
                return Err("the broker sent a QoS 2 message; use another `client_id`".into());
            }
            (PacketType::Publish, _) => {
                let parsed = match self {
                    Self::V3 => v3_message(old, packet),
                    Self::V5 => v5_message(new, packet),
                };
                let message = parsed.or_else(|why| salvage(first, body.clone()).ok_or(why))?;
                let is_duplicate = first & DUPLICATE_FLAG != 0;
                let is_retained = first & RETAIN_FLAG != 0;
                Incoming::Message(Message { is_duplicate, is_retained, rest, ..message })
            }
            _ if is_large => return Err(unreadable("a packet is too large")),
            // Brokers use reason codes, and forms of these packets, that the library refuses.
            (PacketType::ConnAck, [_, code @ 1..=255, ..])
            | (PacketType::Disconnect, [code, ..]) => Incoming::Disconnected(*code),
            (PacketType::ConnAck, [flags, ..]) => {
                let read = || v5::ConnAck::read(new, packet).map_err(unreadable);
                let properties = if self == Self::V5 { read()?.properties } else { None };
                Incoming::Connected(terms(flags & 1 == 1, properties.as_ref()))
            }
            (PacketType::PubAck, [high, low, more @ ..]) => {
                let code = more.first().copied().unwrap_or(0);
                Incoming::Acknowledged(u16::from_be_bytes([*high, *low]), code)
            }
            (PacketType::SubAck, _) => Incoming::Subscribed(body.clone()),
            (PacketType::PingResp, _) => Incoming::Pong,
            _ => Incoming::Other,
        }))
    }
}

/// The same in both versions.
pub fn acknowledge(id: u16, out: &mut BytesMut) -> Result<usize> {
    v3::PubAck::new(id).write(out).map_err(unwritable)
}

pub fn keep_alive_seconds(service: &Mqtt) -> u16 {
    service.keep_alive.as_secs().clamp(1, u16::MAX.into()) as u16
}

/// What a reason code of either version means.
pub fn reason(code: u8) -> String {
    let known = match code {
        1 | 0x84 => "the broker does not support this `version` of MQTT",
        2 | 0x85 => "the `client_id` is not accepted",
        3 | 0x88 | 0x89 => "the broker is not available",
        4 | 0x86 => "the `username` or `password` is wrong",
        5 | 0x87 => "not authorized; check `username` and `password`, and what that user may do",
        0x80 | 0x83 => "no reason was given",
        0x8a => "this client is banned",
        0x8b => "the broker is shutting down",
        0x8d => "`keep_alive` ran out",
        0x8e => "another client has connected with the same `client_id`",
        0x8f | 0x90 => "the topic is not accepted",
        0x95 => "the message is too large",
        0x96 | 0x97 | 0x9f => "a quota is used up",
        0x99 => "the payload is not accepted",
        0x9a => "the broker does not support `retain`",
        0x9b => "the broker does not support QoS 1",
        0x9e | 0xa2 => "the broker does not support this kind of subscription",
        _ => return format!("reason code {code:#04x}"),
    };
    known.into()
}

/// The type's byte, and the length in groups of seven bits.
fn header_len(input: &[u8]) -> usize {
    2 + input[1..].iter().take_while(|byte| **byte >= 0x80).count()
}

fn v3_message(header: frame::FixedHeader, packet: Bytes) -> Result<Message> {
    let publish = v3::Publish::read(header, packet).map_err(unreadable)?;
    Ok(message(publish.topic, publish.pkid, publish.payload))
}

fn v5_message(header: v5::FixedHeader, packet: Bytes) -> Result<Message> {
    let publish = v5::Publish::read(header, packet).map_err(unreadable)?;
    let topic = String::from_utf8(publish.topic.into()).map_err(unreadable)?;
    let user_properties = publish.properties.unwrap_or_default().user_properties;
    Ok(Message { user_properties, ..message(topic, publish.pkid, publish.payload) })
}

/// A message that the library cannot read, with all that follows its id as the payload. Unless it
/// is acknowledged, the broker sends it first on every connection.
fn salvage(first: u8, mut body: Bytes) -> Option<Message> {
    let length = usize::from(body.try_get_u16().ok()?);
    let topic = String::from_utf8_lossy(body.get(..length)?).into_owned();
    body.advance(length);
    let id = if first >> 1 & 3 == 0 { 0 } else { body.try_get_u16().ok()? };
    let flaw = "the message's topic or properties are not UTF-8 text, or do not fit in 1 MiB";
    Some(Message { flaw: Some(flaw.into()), ..message(topic, id, body) })
}

fn message(topic: String, id: u16, payload: Bytes) -> Message {
    Message { topic, id: (id != 0).then_some(id), payload, ..Message::default() }
}

fn terms(has_session: bool, said: Option<&v5::ConnAckProperties>) -> Terms {
    let window = said.and_then(|it| it.receive_max).unwrap_or(SEND_WINDOW);
    let max_packet_bytes = said.and_then(|it| it.max_packet_size);
    Terms {
        has_session,
        window: window.clamp(1, SEND_WINDOW).into(),
        max_packet_bytes: max_packet_bytes.map_or(MAX_PACKET_BYTES, |bytes| bytes as usize),
        keep_alive_seconds: said.and_then(|it| it.server_keep_alive).filter(|it| *it > 0),
    }
}

fn unreadable(error: impl std::fmt::Display) -> String {
    format!("the server's answer is not MQTT: {error}")
}

fn unwritable(error: impl std::fmt::Display) -> String {
    format!("MQTT cannot carry this: {error}")
}
