//! Durations and sizes.

use std::fmt;
use std::ops::Deref;

use bytesize::ByteSize;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::text_schema;
use crate::flow::read::Here;

const DAY_MS: u64 = 86_400_000;
const UNITS_MS: [(&str, u64); 5] =
    [("d", DAY_MS), ("h", 3_600_000), ("m", 60_000), ("s", 1_000), ("ms", 1)];
/// The longest duration, in days. Any clock can add this much without overflowing.
const MAX_DAYS: u64 = 36_500;

/// A length of time, written `500ms`, `30s`, `5m`, `2h` or `7d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Duration(pub std::time::Duration);

impl Duration {
    /// So many milliseconds.
    pub const fn from_millis(millis: u64) -> Self {
        Self(std::time::Duration::from_millis(millis))
    }

    fn parse(text: &str) -> Result<Self, Option<String>> {
        let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
        let number: f64 = text[..end].parse().map_err(|_| None)?;
        let unit = match UNITS_MS.iter().find(|(name, _)| *name == text[end..].trim_start()) {
            Some((_, millis)) => *millis,
            None if text == "0" => 1,
            None => return Err(Some("the units are `ms`, `s`, `m`, `h` and `d`".into())),
        };
        let millis = (number * unit as f64).round() as u64;
        if millis > MAX_DAYS * DAY_MS {
            return Err(Some(format!("the longest duration is `{MAX_DAYS}d`")));
        }
        Ok(Self::from_millis(millis))
    }
}

impl std::str::FromStr for Duration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text).map_err(|why| why.unwrap_or("write a duration such as `30s`".into()))
    }
}

impl Deref for Duration {
    type Target = std::time::Duration;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let millis = self.0.as_millis() as u64;
        let whole = |(_, unit): &(&str, u64)| millis >= *unit && millis.is_multiple_of(*unit);
        let (name, unit) = UNITS_MS.into_iter().find(whole).unwrap_or(("s", 1));
        write!(f, "{}{name}", millis / unit)
    }
}

impl<'de> Deserialize<'de> for Duration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parsed =
            Here::deserialize(deserializer)?.parse("a duration such as `30s`", Self::parse);
        Ok(parsed.unwrap_or(Self::from_millis(1)))
    }
}

impl Serialize for Duration {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

text_schema!(Duration, "time-span", "pattern": r"^(0|[0-9.]+ *(ms|s|m|h|d))$");

/// A number of bytes, written `256 B`, `10 MB` or `1 GiB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

impl Size {
    /// The number of bytes.
    pub fn bytes(self) -> u64 {
        self.0
    }
}

impl std::str::FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let units = "the units are `B`, `KB`, `MB`, `GB`, `TB`, and `KiB` to `TiB`";
        text.parse::<ByteSize>().map(|size| Self(size.0)).map_err(|_| units.into())
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&ByteSize(self.0).to_string().replace(".0 ", " "))
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parse = |text: &str| text.parse().map_err(Some);
        let parsed = Here::deserialize(deserializer)?.parse("a size such as `10 MB`", parse);
        Ok(parsed.unwrap_or(Self(1)))
    }
}

impl Serialize for Size {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

text_schema!(Size, "size", "pattern": r"^[0-9.]+ *([KkMmGgTtPpEe][Ii]?)?[Bb]?$");
