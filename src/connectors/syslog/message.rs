//! The parts of a syslog message.
//!
//! RFC 5424 is a grammar, and a message that claims to follow it must do so. RFC 3164 only describes
//! common practice, so [`rfc3164`] is lenient.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Map, Value};

use super::rfc3164;
use crate::model::{AttrType, FlowFile};
use crate::processor::{Effect, Relationship};

/// Facility 23, at severity 7.
const MAX_PRIORITY: u8 = 191;

const NUMBERS: [&str; 3] = ["syslog.priority", "syslog.facility", "syslog.severity"];
const NAMES: [&str; 3] = ["syslog.appName", "syslog.procid", "syslog.messageid"];
const TIMESTAMP: &str = "syslog.timestamp";
const HOSTNAME: &str = "syslog.hostname";
const DATA: &str = "syslog.structured.data";
const BODY: &str = "syslog.body";

#[derive(Default)]
pub(super) struct Message<'a> {
    pub priority: u8,
    pub time: Option<Timestamp>,
    pub hostname: Option<&'a str>,
    pub app: Option<&'a str>,
    pub process: Option<&'a str>,
    pub id: Option<&'a str>,
    pub data: Map<String, Value>,
    pub body: &'a str,
}

impl<'a> Message<'a> {
    /// Declares what [`Self::describe`] sets.
    pub fn described(relationship: Relationship) -> Relationship {
        relationship
            .with(NUMBERS.map(|name| Effect::Set(name.into(), AttrType::Int)))
            .sets(TIMESTAMP, AttrType::Timestamp)
            .sets(HOSTNAME, AttrType::String)
            .with(NAMES.map(|name| Effect::MaySet(name.into(), AttrType::String)))
            .with([Effect::MaySet(DATA.into(), AttrType::Json)])
            .sets(BODY, AttrType::String)
    }

    /// Sets the attributes. Like a relay, it fills in a missing time and host from the arrival.
    pub fn describe(self, flowfile: &mut FlowFile, now: Timestamp, sender: &str) {
        let numbers = [self.priority, self.priority / 8, self.priority % 8];
        for (name, number) in NUMBERS.into_iter().zip(numbers) {
            flowfile.set(name, itoa::Buffer::new().format(number));
        }
        flowfile.set(TIMESTAMP, &self.time.unwrap_or(now).to_string());
        flowfile.set(HOSTNAME, self.hostname.unwrap_or(sender));
        for (name, value) in NAMES.into_iter().zip([self.app, self.process, self.id]) {
            if let Some(value) = value {
                flowfile.set(name, value);
            }
        }
        if !self.data.is_empty() {
            flowfile.set(DATA, &Value::Object(self.data).to_string());
        }
        flowfile.set(BODY, self.body);
    }

    /// The error completes "the message ...".
    pub fn parse(text: &'a str, now: Timestamp, zone: &TimeZone) -> Result<Self, &'static str> {
        let split = text.strip_prefix('<').and_then(|rest| rest.split_once('>'));
        let (priority, rest) = split
            .and_then(|(digits, rest)| Some((number(digits, 3)?.try_into().ok()?, rest)))
            .filter(|(priority, _)| *priority <= MAX_PRIORITY)
            .ok_or("does not start with a priority from `<0>` to `<191>`")?;
        // A bare message may start with a 1 too, but then no time follows.
        let versioned =
            rest.strip_prefix("1 ").filter(|it| it.starts_with("- ") || starts_with_year(it));
        let message = match versioned {
            Some(rest) => Self::structured(rest)?,
            None => rfc3164::read(rest.trim_start_matches(' '), now, zone),
        };
        Ok(Self { priority, ..message })
    }

    fn structured(text: &'a str) -> Result<Self, &'static str> {
        let mut parts = text.splitn(6, ' ');
        let mut part =
            || parts.next().filter(|it| !it.is_empty()).ok_or("lacks a part of its header");
        let header = [part()?, part()?, part()?, part()?, part()?];
        let [time, hostname, app, process, id] = header.map(|it| (it != "-").then_some(it));
        let time =
            time.map(|it| rfc_3339(it).ok_or("has a time that is not RFC 3339")).transpose()?;
        let (data, body) = structured_data(part()?).ok_or("has broken structured data")?;
        let body = body.strip_prefix('\u{feff}').unwrap_or(body);
        Ok(Self { priority: 0, time, hostname, app, process, id, data, body })
    }
}

pub(super) fn number(digits: &str, most: usize) -> Option<i16> {
    let is_plain = digits.len() <= most && digits.bytes().all(|it| it.is_ascii_digit());
    digits.parse().ok().filter(|_| is_plain)
}

fn starts_with_year(text: &str) -> bool {
    matches!(text.as_bytes(), [b'0'..=b'9', _, _, _, b'-', ..])
}

pub(super) fn rfc_3339(text: &str) -> Option<Timestamp> {
    let time: Timestamp = starts_with_year(text).then(|| text.parse().ok())??;
    AttrType::Timestamp.admits(&time.to_string()).then_some(time)
}

/// `-` or `[id name="value"]...`, and the body after it. A repeated name gets a list.
fn structured_data(text: &str) -> Option<(Map<String, Value>, &str)> {
    let mut data = Map::new();
    let mut rest = text;
    while let Some(element) = rest.strip_prefix('[') {
        let id;
        (id, rest) = element.split_at(element.find([' ', ']'])?);
        let values = data.entry(id).or_insert_with(|| Map::new().into()).as_object_mut()?;
        while let Some(parameter) = rest.strip_prefix(' ') {
            let (name, value) =
                parameter.split_once("=\"").filter(|it| !it.0.contains([' ', ']']))?;
            let (value, after) = quoted_value(value)?;
            match values.get_mut(name) {
                Some(Value::Array(all)) => all.push(value.into()),
                Some(first) => *first = Value::Array(vec![first.take(), value.into()]),
                None => drop(values.insert(name.into(), value.into())),
            }
            rest = after;
        }
        rest = rest.strip_prefix(']')?;
    }
    let rest = if data.is_empty() { rest.strip_prefix('-')? } else { rest };
    Some((data, if rest.is_empty() { rest } else { rest.strip_prefix(' ')? }))
}

/// The value up to its closing quote, and the text after that.
fn quoted_value(text: &str) -> Option<(String, &str)> {
    let mut value = String::new();
    let mut chars = text.chars();
    loop {
        match chars.next()? {
            '"' => return Some((value, chars.as_str())),
            '\\' if chars.as_str().starts_with(['"', '\\', ']']) => value.extend(chars.next()),
            other => value.push(other),
        }
    }
}
