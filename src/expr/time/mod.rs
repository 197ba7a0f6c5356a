//! Points in time, and Java's patterns for writing and reading them.
//!
//! The default zone is UTC and names are American English, whatever the machine's settings.

mod mistakes;
mod pattern;
mod read;
mod reader;
mod resolve;
mod write;
mod zone;

use std::fmt;

use jiff::SignedDuration;
use jiff::civil::{DateTime, datetime};
pub(super) use pattern::DatePattern;
pub(crate) use reader::DateReader;
pub(super) use zone::Zone;

const EPOCH: DateTime = datetime(1970, 1, 1, 0, 0, 0, 0);

/// How far ahead of now a date with no year may be. One that lies further on is from the year before.
pub(crate) const MOST_AHEAD: SignedDuration = SignedDuration::from_hours(31 * 24);

/// A point in time, held as its date and time in UTC.
// Not a `jiff::Timestamp`, which ends a day before 9999-12-31: a date that data often has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Time(pub DateTime);

impl Time {
    pub fn from_millis(millis: i64) -> Option<Self> {
        Self(EPOCH).plus(SignedDuration::from_millis(millis))
    }

    pub fn from_nanos(nanos: i128) -> Option<Self> {
        Self(EPOCH).plus(SignedDuration::try_from_nanos_i128(nanos)?)
    }

    pub fn plus(self, duration: SignedDuration) -> Option<Self> {
        self.0.checked_add(duration).ok().map(Self)
    }

    /// Nanoseconds since 1970.
    pub fn nanos(self) -> i128 {
        self.0.duration_since(EPOCH).as_nanos()
    }

    /// Milliseconds since 1970, rounded down.
    pub fn millis(self) -> i64 {
        self.nanos().div_euclid(1_000_000) as i64
    }

    /// Writes it as Java writes a `Date`.
    pub fn write_date(self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.0.strftime("%a %b %d %H:%M:%S UTC"), self.0.year())
    }

    /// Writes it as Java writes an `Instant`: RFC 3339, with the fraction in groups of three.
    pub fn write_instant(self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = match self.0.subsec_nanosecond() {
            0 => 0,
            nanos if nanos % 1_000_000 == 0 => 3,
            nanos if nanos % 1_000 == 0 => 6,
            _ => 9,
        };
        write!(f, "{:.digits$}Z", self.0)
    }
}
