//! Points in time, and Java's patterns for writing and reading them.
//!
//! The default zone is UTC and names are American English, whatever the machine's settings.

mod pattern;
mod read;
mod resolve;
mod write;
mod zone;

use std::fmt;

use jiff::SignedDuration;
use jiff::civil::{DateTime, datetime};
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
pub(super) use pattern::DatePattern;
pub(super) use zone::Zone;

use super::Mode;
use super::args::Compile;

const EPOCH: DateTime = datetime(1970, 1, 1, 0, 0, 0, 0);

/// Reads times by any of several patterns.
#[derive(Clone, Debug)]
pub(crate) struct DateReader {
    patterns: Vec<DatePattern>,
    zone: Option<Zone>,
}

impl DateReader {
    /// One with no pattern yet, in UTC.
    pub fn new() -> Self {
        Self { patterns: Vec::new(), zone: None }
    }

    pub fn add_pattern(&mut self, pattern: &str) -> Result<(), String> {
        self.patterns.push(DatePattern::compile(pattern)?);
        Ok(())
    }

    /// Sets the zone of times that name none.
    pub fn set_zone(&mut self, name: &str) -> Result<(), String> {
        self.zone = Some(Zone::compile(name)?);
        Ok(())
    }

    /// `text` in RFC 3339, by the first pattern that it fits.
    pub fn read(&self, text: &str) -> Option<String> {
        let utc = Zone::UTC;
        let zone = self.zone.as_ref().unwrap_or(&utc);
        let read = |pattern: &DatePattern| pattern.read(text, zone, Mode::Strict).ok();
        self.patterns.iter().find_map(read).map(|it| super::value::Value::Instant(it).to_string())
    }

    /// The date and time of `timestamp` in this reader's zone, or as written if no zone is set.
    pub fn local(&self, timestamp: &str) -> Option<DateTime> {
        let pieces = Pieces::parse(timestamp).ok()?;
        let written = pieces.date().to_datetime(pieces.time()?);
        let ahead = pieces.to_numeric_offset()?.duration_since(Offset::UTC);
        let Some(zone) = &self.zone else { return Some(written) };
        let time = Time(written).plus(-ahead)?;
        Some(time.plus(SignedDuration::from_secs(zone.offset_at(time).into()))?.0)
    }
}

/// A point in time, held as its date and time in UTC.
// Not a `jiff::Timestamp`, which ends a day before 9999-12-31: a date that data often has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Time(pub DateTime);

impl Time {
    pub fn from_millis(millis: i64) -> Option<Self> {
        Self(EPOCH).plus(SignedDuration::from_millis(millis))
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
