//! Types of attributes and of content. An attribute is text; its type is a promise about that text.

use std::fmt;

/// What an attribute's text looks like.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AttrType {
    /// Any text.
    String,
    /// A whole number that fits 64 bits, with an optional sign.
    Int,
    /// A finite number, with an optional fraction and exponent.
    Decimal,
    /// `true` or `false`.
    Bool,
    /// RFC 3339.
    Timestamp,
    /// A UUID with hyphens.
    Uuid,
    /// One JSON value.
    Json,
    /// One of these words.
    OneOf(Vec<String>),
}

impl AttrType {
    /// The types that have a name, with it.
    pub(crate) const NAMED: [(&'static str, Self); 7] = [
        ("string", Self::String),
        ("int", Self::Int),
        ("decimal", Self::Decimal),
        ("bool", Self::Bool),
        ("timestamp", Self::Timestamp),
        ("uuid", Self::Uuid),
        ("json", Self::Json),
    ];

    /// Whether `text` keeps this promise.
    pub fn admits(&self, text: &str) -> bool {
        match self {
            Self::String => true,
            Self::Int => text.parse::<i64>().is_ok(),
            Self::Decimal => text.parse::<f64>().is_ok_and(f64::is_finite),
            Self::Bool => matches!(text, "true" | "false"),
            // The parser also takes ISO 8601's forms without separators or seconds.
            Self::Timestamp => {
                let separators = [(4, b'-'), (7, b'-'), (13, b':'), (16, b':')];
                separators.iter().all(|(at, byte)| text.as_bytes().get(*at) == Some(byte))
                    && text.parse::<jiff::Timestamp>().is_ok()
            }
            Self::Uuid => text.parse::<uuid::fmt::Hyphenated>().is_ok(),
            Self::Json => serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok(),
            Self::OneOf(words) => words.iter().any(|word| word == text),
        }
    }

    /// Whether every text of this type is also of type `wanted`.
    pub fn fits(&self, wanted: &Self) -> bool {
        match (self, wanted) {
            (_, Self::String) | (Self::Int, Self::Decimal) => true,
            (Self::OneOf(words), _) => words.iter().all(|word| wanted.admits(word)),
            _ => self == wanted,
        }
    }

    /// The narrowest type that both fit.
    pub(crate) fn join(&self, other: &Self) -> Self {
        match (self, other) {
            _ if other.fits(self) => self.clone(),
            _ if self.fits(other) => other.clone(),
            (Self::OneOf(ours), Self::OneOf(theirs)) => {
                let new = theirs.iter().filter(|word| !ours.contains(word));
                Self::OneOf(ours.iter().chain(new).cloned().collect())
            }
            _ if self.fits(&Self::Decimal) && other.fits(&Self::Decimal) => Self::Decimal,
            _ => Self::String,
        }
    }
}

impl fmt::Display for AttrType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OneOf(words) => write!(f, "[{}]", words.join(", ")),
            _ => f.write_str(name_in(&Self::NAMED, self)),
        }
    }
}

/// The format of a FlowFile's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "each is the format of that name")]
#[non_exhaustive]
pub enum ContentType {
    Text,
    Json,
    Jsonl,
    Csv,
    Xml,
    Avro,
    Parquet,
    Gzip,
    Zstd,
    Zip,
    Tar,
    Bytes,
}

impl ContentType {
    /// Every content type, with its name.
    pub(crate) const NAMED: [(&'static str, Self); 12] = [
        ("text", Self::Text),
        ("json", Self::Json),
        ("jsonl", Self::Jsonl),
        ("csv", Self::Csv),
        ("xml", Self::Xml),
        ("avro", Self::Avro),
        ("parquet", Self::Parquet),
        ("gzip", Self::Gzip),
        ("zstd", Self::Zstd),
        ("zip", Self::Zip),
        ("tar", Self::Tar),
        ("bytes", Self::Bytes),
    ];

    /// Whether content of this type can be read as `wanted`.
    pub fn fits(self, wanted: Self) -> bool {
        use ContentType::{Bytes, Csv, Json, Jsonl, Text, Xml};
        self == wanted
            || matches!(
                (self, wanted),
                (_, Bytes) | (Json | Jsonl | Csv | Xml, Text) | (Json, Jsonl)
            )
    }
}

impl fmt::Display for ContentType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(name_in(&Self::NAMED, self))
    }
}

fn name_in<T: PartialEq>(names: &[(&'static str, T)], value: &T) -> &'static str {
    names.iter().find(|(_, named)| named == value).map_or("", |(name, _)| name)
}

#[cfg(test)]
mod tests {
    use super::AttrType::{self, *};

    #[test]
    fn a_type_admits_its_own_texts_only() {
        let cases: [(AttrType, &[&str], &[&str]); 5] = [
            (Int, &["007", "-3"], &["", "1.0", " 1", "9223372036854775808"]),
            (Decimal, &["1.10", "1e3", "-4"], &["NaN", "inf", "1e999", "1,5"]),
            (Timestamp, &["2026-01-02T03:04:05.6+01:00"], &["2026-01-02", "20260102T030405Z"]),
            (
                Uuid,
                &["6ba7b810-9dad-11d1-80b4-00c04fd430c8"],
                &["6ba7b8109dad11d180b400c04fd430c8"],
            ),
            (Json, &["{\"a\": [1]}", "3"], &["{", "1 2"]),
        ];
        for (ty, good, bad) in cases {
            assert!(good.iter().all(|text| ty.admits(text)), "{ty}");
            assert!(!bad.iter().any(|text| ty.admits(text)), "{ty}");
        }
    }

    #[test]
    fn paths_meet_in_the_narrowest_type() {
        let words = |list: &[&str]| OneOf(list.iter().map(|word| word.to_string()).collect());
        assert_eq!(Int.join(&Decimal), Decimal);
        assert_eq!(Int.join(&Bool), String);
        assert_eq!(words(&["a", "c"]).join(&words(&["b", "a"])), words(&["a", "c", "b"]));
        assert_eq!(words(&["1.5"]).join(&Int), Decimal);
    }
}
