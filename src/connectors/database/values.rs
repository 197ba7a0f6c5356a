//! Converts between the values of records and the values of columns.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::postgres::array;
use crate::flow::words::quoted;
use crate::model::AttrType;
use crate::record::{JsonKind, Value};

/// As much of a column's type as decides how its values are spelt.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) enum Class {
    Text,
    Int,
    Decimal,
    Bool,
    /// A point in time.
    Instant,
    /// A date and time for which the database takes no offset.
    LocalTime,
    Json,
    Bytes,
    Array(Box<Self>),
    /// The database reads and writes its text, which is never empty.
    Other,
    /// An enum or a set, with its labels.
    Labels(Vec<String>),
    /// A type that SQLite does not know. It holds any text.
    Unknown,
    /// It has no type, so each value brings its own.
    #[default]
    Any,
}

impl Class {
    /// The type of its values in a record.
    pub fn attr_type(&self) -> AttrType {
        match self {
            Self::Int => AttrType::Int,
            Self::Decimal => AttrType::Decimal,
            Self::Bool => AttrType::Bool,
            Self::Instant => AttrType::Timestamp,
            Self::Json | Self::Array(_) => AttrType::Json,
            _ => AttrType::String,
        }
    }

    /// `text` in that type. A value that does not fit, such as `NaN` or `infinity`, stays text.
    pub fn value<'a>(&self, text: Cow<'a, str>) -> Value<'a> {
        match (self, Value::typed(&self.attr_type(), text.clone())) {
            (_, Ok(value)) => value,
            // It may be past 63 bits.
            (Self::Int, Err(_)) => Self::Decimal.value(text),
            (_, Err(_)) => Value::new(JsonKind::Text, text),
        }
    }
}

/// Bytes in a record.
pub(super) fn base64(bytes: &[u8]) -> Value<'static> {
    Value::new(JsonKind::Text, STANDARD.encode(bytes))
}

/// A value on its way into a database.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Cell {
    Null,
    Bool(bool),
    /// With its digits as they were written.
    Number(String),
    Text(String),
    Bytes(Vec<u8>),
}

impl Cell {
    /// `value` for a column of `class`, or else what is wrong with it.
    #[inline]
    pub fn new(value: &Value, class: &Class) -> Result<Self, String> {
        let text = &*value.text;
        let trimmed = value.text.trim();
        let is_json_string = value.kind == JsonKind::Text && !value.json.is_empty();
        let is_not = |what: &str| format!("is {}, which is not {what}", quoted(text));
        Ok(match (class, value.kind) {
            (_, JsonKind::Absent | JsonKind::Null) => Self::Null,
            (Class::Any, JsonKind::Number) => Self::Number(text.into()),
            (Class::Any, JsonKind::Bool) => Self::Bool(text == "true"),
            (Class::Text | Class::Any, _) => Self::Text(text.into()),
            (Class::Json, _) if !value.json.is_empty() => Self::Text(value.json.to_string()),
            (Class::Bytes, _) if is_json_string && text.is_empty() => Self::Bytes(Vec::new()),
            (Class::Unknown, _) if is_json_string || !text.is_empty() => Self::Text(text.into()),
            (Class::Labels(labels), _) if labels.iter().any(|it| it == text) => {
                Self::Text(text.into())
            }
            // MySQL would take it as the number of a label.
            (Class::Labels(labels), _)
                if trimmed.parse::<i128>().is_ok() && labels.iter().all(|it| it != trimmed) =>
            {
                return Err(is_not("one of the column's labels"));
            }
            // CSV has no other way to leave a value out.
            _ if trimmed.is_empty() => Self::Null,
            (Class::Int, _) => Self::Number(whole_number(trimmed)?),
            (Class::Decimal, _) if trimmed.parse::<f64>().is_ok() => Self::Number(trimmed.into()),
            (Class::Decimal, _) => return Err(is_not("a number")),
            (Class::Bool, _) => Self::Bool(truth(trimmed).ok_or_else(|| is_not("true or false"))?),
            (Class::Json, JsonKind::Text) if !AttrType::Json.admits(text) => {
                return Err(is_not("JSON"));
            }
            (Class::Bytes, _) => {
                let bytes = from_hex(trimmed).or_else(|| STANDARD.decode(trimmed).ok());
                Self::Bytes(bytes.ok_or_else(|| is_not("bytes in base64, or in hex after `\\x`"))?)
            }
            (Class::Array(element), _) => Self::Text(array::from_json(trimmed, element)?),
            (Class::LocalTime, _) => Self::Text(in_utc(trimmed).into()),
            (Class::Json, _) => Self::Text(text.into()),
            (Class::Instant | Class::Other | Class::Labels(_) | Class::Unknown, _) => {
                Self::Text(trimmed.into())
            }
        })
    }
}

fn whole_number(text: &str) -> Result<String, String> {
    if text.parse::<i128>().is_ok() {
        return Ok(text.into());
    }
    // MySQL's booleans are integers.
    match ["false", "true"].iter().position(|word| text.eq_ignore_ascii_case(word)) {
        Some(number) => Ok(number.to_string()),
        None => Value::typed(&AttrType::Int, text.into()).map(|it| it.text.into()),
    }
}

fn truth(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "on" | "1" => Some(true),
        "false" | "f" | "no" | "n" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// A time that has an offset, as it is in UTC. A database would drop the offset, or refuse it.
pub(super) fn in_utc(text: &str) -> Cow<'_, str> {
    match text.parse::<jiff::Timestamp>() {
        Ok(time) => jiff::tz::Offset::UTC.to_datetime(time).to_string().into(),
        Err(_) => text.into(),
    }
}

/// Decodes PostgreSQL's hex format for bytes.
pub(super) fn from_hex(text: &str) -> Option<Vec<u8>> {
    data_encoding::HEXLOWER_PERMISSIVE.decode(text.strip_prefix("\\x")?.as_bytes()).ok()
}
