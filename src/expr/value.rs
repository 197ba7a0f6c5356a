//! What passes from one function to the next. Text is borrowed for as long as it is unchanged.

use std::borrow::Cow;
use std::fmt::{self, Write};

use super::Mode;
use super::number::{Decimal, Number};
use super::time::Time;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Value<'a> {
    /// An absent attribute, or no result. It is written as empty text.
    Null,
    Text(Cow<'a, str>),
    Int(i64),
    Decimal(Decimal),
    /// With the rules by which it is written.
    Float(f64, Mode),
    Bool(bool),
    /// A time to the millisecond.
    Date(Time),
    /// A time to the nanosecond.
    Instant(Time),
}

impl<'a> Value<'a> {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// A copy that borrows its text.
    #[inline]
    pub fn borrowed(&self) -> Value<'_> {
        match self {
            Self::Text(text) => Value::Text(Cow::Borrowed(text)),
            Self::Int(n) => Value::Int(*n),
            other => other.clone(),
        }
    }

    #[inline]
    pub fn into_text(self) -> Cow<'a, str> {
        match self {
            Self::Text(text) => text,
            Self::Null => "".into(),
            Self::Bool(truth) => if truth { "true" } else { "false" }.into(),
            Self::Int(n) => itoa::Buffer::new().format(n).to_owned().into(),
            other => other.to_string().into(),
        }
    }

    /// Lends its text, without allocating for an int.
    #[inline]
    pub fn with_text<T>(&self, read: impl FnOnce(&str) -> T) -> T {
        match self {
            Self::Text(text) => read(text),
            Self::Int(n) => read(itoa::Buffer::new().format(*n)),
            other => read(&other.borrowed().into_text()),
        }
    }

    #[inline]
    pub fn push_to(&self, out: &mut String) {
        match self {
            // Writing to a `String` cannot fail.
            Self::Decimal(_) | Self::Float(..) => _ = write!(out, "{self}"),
            _ => self.with_text(|text| out.push_str(text)),
        }
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => Ok(()),
            Self::Text(text) => f.write_str(text),
            Self::Int(n) => n.fmt(f),
            Self::Decimal(decimal) => decimal.fmt(f),
            // Java uses an exponent for numbers as ordinary as 12000000.
            Self::Float(x, Mode::Strict) if (1e-7..1e21).contains(&x.abs()) => {
                write!(f, "{x}{}", if x.fract() == 0.0 { ".0" } else { "" })
            }
            Self::Float(x, _) => Number::Float(*x).fmt(f),
            Self::Bool(truth) => truth.fmt(f),
            Self::Date(time) => time.write_date(f),
            Self::Instant(time) => time.write_instant(f),
        }
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value<'_> {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl<'a> From<Cow<'a, str>> for Value<'a> {
    fn from(text: Cow<'a, str>) -> Self {
        Self::Text(text)
    }
}

impl From<bool> for Value<'_> {
    fn from(truth: bool) -> Self {
        Self::Bool(truth)
    }
}

/// Java's `trim`, which takes spaces and control characters and leaves Unicode's other blanks.
pub(super) fn trim(text: &str) -> &str {
    text.trim_matches(|c| c <= ' ')
}
