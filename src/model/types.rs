//! The one type system, for attributes, the fields of records and the columns of files and tables.
//!
//! A value is text, and its type is a promise about that text.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::number::Digits;
use super::time::Moment;

/// What the text of an attribute or a field looks like.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AttrType {
    /// Any text.
    String,
    /// A whole number that fits 64 bits, with an optional sign.
    Int,
    /// An exact number, with an optional fraction and exponent.
    Decimal,
    /// `decimal(P,S)`: an exact number with a limited number of digits.
    FixedDecimal {
        /// The most digits in all.
        precision: u8,
        /// How many of those digits come after the point.
        scale: u8,
    },
    /// An inexact number of 64 bits, which can also be `NaN`, `inf` or `-inf`.
    Float,
    /// `true` or `false`.
    Bool,
    /// A day, such as `2024-04-03`.
    Date,
    /// A time of day, such as `09:30:00`.
    Time,
    /// A day and a time with no zone, such as `2024-04-03T09:30:00`.
    DateTime,
    /// `datetime(9)`: a `DateTime` that files hold in nanoseconds.
    DateTimeNanos,
    /// A point in time, in RFC 3339.
    Timestamp,
    /// `timestamp(9)`: a `Timestamp` that files hold in nanoseconds.
    TimestampNanos,
    /// A UUID with hyphens.
    Uuid,
    /// Any bytes, in Base64.
    Bytes,
    /// One JSON value.
    Json,
    /// A JSON array whose elements are null or of this type.
    List(Box<AttrType>),
    /// A JSON object with no other members than these, each of which may be null or absent.
    Object(Vec<(String, AttrType)>),
    /// One of these words.
    OneOf(Vec<String>),
}

impl AttrType {
    /// The type of no value. It fits every type, and stands where nothing is known yet.
    pub(crate) const NOTHING: Self = Self::OneOf(Vec::new());

    /// Whether `text` keeps this promise.
    pub fn admits(&self, text: &str) -> bool {
        match self {
            Self::String => true,
            Self::Int => text.parse::<i64>().is_ok(),
            Self::Decimal => text.parse::<f64>().is_ok_and(f64::is_finite),
            Self::FixedDecimal { precision, scale } => {
                Digits::of(text).is_some_and(|digits| digits.fit(*precision, *scale))
            }
            Self::Float => matches!(text, "NaN" | "inf" | "-inf") || Self::Decimal.admits(text),
            Self::Bool => matches!(text, "true" | "false"),
            Self::Time => text.get(2..3) == Some(":") && super::time::time_of_day(text).is_some(),
            Self::Date
            | Self::DateTime
            | Self::DateTimeNanos
            | Self::Timestamp
            | Self::TimestampNanos => self.admits_moment(text),
            Self::Uuid => text.parse::<uuid::fmt::Hyphenated>().is_ok(),
            Self::Bytes => STANDARD.decode(text).is_ok(),
            Self::Json => serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok(),
            Self::List(element) => serde_json::from_str::<Vec<&RawValue>>(text)
                .is_ok_and(|elements| elements.iter().all(|it| element.admits_inner(it))),
            Self::Object(_) => {
                serde_json::from_str::<IndexMap<String, &RawValue>>(text).is_ok_and(|members| {
                    let is_admitted = |(name, value): (&String, &&RawValue)| {
                        self.member(name).is_some_and(|ty| ty.admits_inner(value))
                    };
                    members.iter().all(is_admitted)
                })
            }
            Self::OneOf(words) => words.iter().any(|word| word == text),
        }
    }

    fn admits_moment(&self, text: &str) -> bool {
        // The parser also takes ISO 8601's forms without separators or seconds, and longer years.
        let separators = [(4, b'-'), (7, b'-'), (13, b':'), (16, b':')];
        let needed = match self.base() {
            Self::Date => 2,
            Self::DateTime => 3,
            _ => 4,
        };
        let is_in_nanos = matches!(self, Self::DateTimeNanos | Self::TimestampNanos);
        separators[..needed].iter().all(|(at, byte)| text.as_bytes().get(*at) == Some(byte))
            && Moment::read(text).is_some_and(|moment| {
                moment.ty() == *self.base() && (!is_in_nanos || i64::try_from(moment.nanos).is_ok())
            })
    }

    /// Whether a value inside a list or an object is null or of this type.
    fn admits_inner(&self, json: &RawValue) -> bool {
        match json.get() {
            "null" => true,
            _ if *self == Self::Json => true,
            string if string.starts_with('"') => {
                !self.is_nested()
                    && serde_json::from_str::<String>(string).is_ok_and(|text| self.admits(&text))
            }
            other => self.admits(other),
        }
    }

    /// Whether every text of this type is also of type `wanted`.
    pub fn fits(&self, wanted: &Self) -> bool {
        match (self, wanted) {
            (_, Self::String) | (Self::List(_) | Self::Object(_), Self::Json) => true,
            (Self::OneOf(words), _) => words.iter().all(|word| wanted.admits(word)),
            (
                Self::Int | Self::FixedDecimal { .. } | Self::Decimal,
                Self::Decimal | Self::Float,
            ) => true,
            (_, Self::FixedDecimal { precision, scale }) => {
                self.digits().is_some_and(|digits| digits.fit(*precision, *scale))
            }
            (Self::List(ours), Self::List(theirs)) => ours.fits(theirs),
            (Self::Object(members), Self::Object(_)) => members
                .iter()
                .all(|(name, ours)| wanted.member(name).is_some_and(|theirs| ours.fits(theirs))),
            _ => self == wanted || self.base() == wanted,
        }
    }

    /// The narrowest type that both fit.
    pub(crate) fn join(&self, other: &Self) -> Self {
        match (self, other) {
            _ if other.fits(self) => return self.clone(),
            _ if self.fits(other) => return other.clone(),
            (Self::OneOf(ours), Self::OneOf(theirs)) => {
                let new = theirs.iter().filter(|word| !ours.contains(word));
                return Self::OneOf(ours.iter().chain(new).cloned().collect());
            }
            _ => {}
        }
        let digits = self.digits().zip(other.digits()).map(|(ours, theirs)| ours.max(theirs));
        let mut wider = digits
            .and_then(Digits::narrowest_type)
            .into_iter()
            .chain([Self::Decimal, Self::Float, Self::Json])
            .filter(|ty| self.fits(ty) && other.fits(ty));
        wider.next().unwrap_or(Self::String)
    }

    /// This type without its number of digits.
    pub(crate) fn base(&self) -> &Self {
        match self {
            Self::FixedDecimal { .. } => &Self::Decimal,
            Self::DateTimeNanos => &Self::DateTime,
            Self::TimestampNanos => &Self::Timestamp,
            other => other,
        }
    }

    /// The most digits of a number of this type, if they are limited.
    pub(crate) fn digits(&self) -> Option<Digits> {
        match *self {
            Self::Int => Some(Digits { whole: i64::MAX.ilog10() + 1, fraction: 0 }),
            Self::FixedDecimal { precision, scale } => Some(Digits {
                whole: precision.saturating_sub(scale).into(),
                fraction: scale.into(),
            }),
            _ => None,
        }
    }

    /// Whether its text is JSON.
    pub(crate) fn is_nested(&self) -> bool {
        matches!(self, Self::Json | Self::List(_) | Self::Object(_))
    }

    /// The type of the member with this name, or of the element with this number.
    pub(crate) fn member(&self, step: &str) -> Option<&Self> {
        match self {
            Self::Object(members) => members.iter().find(|it| it.0 == step).map(|it| &it.1),
            Self::List(element) if step.parse::<usize>().is_ok() => Some(element),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::AttrType;

    fn ty(text: &str) -> AttrType {
        text.parse().unwrap()
    }

    #[test]
    fn a_type_admits_its_own_texts_only() {
        let uuid = "6ba7b810-9dad-11d1-80b4-00c04fd430c8";
        let cases: [(&str, &[&str], &[&str]); 14] = [
            ("int", &["007", "-3"], &["", "1.0", " 1", "9223372036854775808"]),
            ("decimal", &["1.10", "1e3", "-4"], &["NaN", "inf", "1e999", "1,5"]),
            ("decimal(4,2)", &["-99.99", "1.500", "0012", "1e1", "125e-2"], &["100", "1.005", "."]),
            ("float", &["1e308", "NaN", "-inf"], &["1e999", "nan", ""]),
            (
                "date",
                &["2024-02-29", "9999-12-31"],
                &["2023-02-29", "20240229", "2024-02-29T00:00"],
            ),
            ("time", &["09:30", "23:59:59.999999"], &["9:30", "0930", "09:30:00Z", "09:30+01:00"]),
            ("datetime", &["2024-04-03 09:30"], &["2024-04-03", "2024-04-03T09:30:00Z"]),
            (
                "timestamp",
                &["2026-01-02T03:04:05.6+01:00", "9999-12-31T23:59:59Z"],
                &["2026-01-02", "20260102T030405Z", "2026-01-02T03:04:05"],
            ),
            ("timestamp(9)", &["2026-01-02T03:04:05.123456789Z"], &["9999-12-31T23:59:59Z"]),
            ("uuid", &[uuid], &["6ba7b8109dad11d180b400c04fd430c8"]),
            ("bytes", &["", "AQID"], &["AQI", "é"]),
            ("json", &["{\"a\": [1]}", "3"], &["{", "1 2"]),
            ("list<date>", &["[]", r#"["2024-04-03", null]"#], &["[1]", "{}", r#"["3 April"]"#]),
            ("{a: list<int>}", &["{}", r#"{"a": [1]}"#], &[r#"{"b": 1}"#, r#"{"a": "[1]"}"#]),
        ];
        for (name, good, bad) in cases {
            good.iter().for_each(|text| assert!(ty(name).admits(text), "{name} {text}"));
            bad.iter().for_each(|text| assert!(!ty(name).admits(text), "{name} {text}"));
        }
    }

    #[test]
    fn paths_meet_in_the_narrowest_type() {
        for [ours, theirs, both] in [
            ["int", "decimal", "decimal"],
            ["int", "bool", "string"],
            ["[a, c]", "[b, a]", "[a, c, b]"],
            ["[1.5]", "int", "decimal"],
            ["decimal(10,2)", "decimal(6,4)", "decimal(12,4)"],
            ["int", "decimal(4,2)", "decimal(21,2)"],
            ["decimal(38,0)", "decimal(38,20)", "decimal"],
            ["float", "decimal(4,2)", "float"],
            ["timestamp(9)", "timestamp", "timestamp"],
            ["date", "timestamp", "string"],
            ["list<int>", "list<decimal>", "list<decimal>"],
            ["list<int>", "{a: int}", "json"],
        ] {
            assert_eq!(ty(ours).join(&ty(theirs)), ty(both), "{ours} and {theirs}");
        }
    }
}
