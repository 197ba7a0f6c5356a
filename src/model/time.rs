//! The standard texts of dates and times, to and from nanoseconds since 1970.
//!
//! Files hold years that jiff does not, such as a `9999-12-31T23:59:59Z` or Spark's year 290000. The
//! calendar repeats every 400 years, so such a date is moved into jiff's range and back.

use std::fmt;

use jiff::SignedDuration;
use jiff::civil::{DateTime, Time, datetime};
use jiff::fmt::temporal::Pieces;

use super::AttrType;

pub(crate) const SECOND: i128 = 1_000_000_000;
pub(crate) const DAY: i128 = 86_400 * SECOND;
const CYCLE_YEARS: i128 = 400;
const CYCLE: i128 = 146_097 * DAY;
const EPOCH: DateTime = datetime(1970, 1, 1, 0, 0, 0, 0);

/// A date, a date with a time, or a point in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Moment {
    /// Since the start of 1970, in UTC if it has an offset.
    pub nanos: i128,
    pub has_time: bool,
    pub has_offset: bool,
}

impl Moment {
    /// Reads ISO 8601, in which a year outside 0000 to 9999 has a sign.
    pub fn read(text: &str) -> Option<Self> {
        if text.starts_with(['+', '-']) {
            let (year, rest) = text.split_at(1 + text[1..].find('-')?);
            let year = i128::from(year.parse::<i64>().ok()?);
            let near = Self::read(&format!("{:04}{rest}", year.rem_euclid(CYCLE_YEARS)))?;
            return Some(Self { nanos: near.nanos + year.div_euclid(CYCLE_YEARS) * CYCLE, ..near });
        }
        let pieces = Pieces::parse(text).ok()?;
        let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        let offset = pieces.to_numeric_offset();
        let ahead = i128::from(offset.map_or(0, |it| it.seconds())) * SECOND;
        let nanos = local.duration_since(EPOCH).as_nanos() - ahead;
        Some(Self { nanos, has_time: pieces.time().is_some(), has_offset: offset.is_some() })
    }

    /// `date`, `datetime` or `timestamp`.
    pub fn ty(self) -> AttrType {
        match (self.has_time, self.has_offset) {
            (false, _) => AttrType::Date,
            (true, false) => AttrType::DateTime,
            (true, true) => AttrType::Timestamp,
        }
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let near = EPOCH + SignedDuration::from_nanos_i128(self.nanos.rem_euclid(CYCLE));
        match i128::from(near.year()) + self.nanos.div_euclid(CYCLE) * CYCLE_YEARS {
            year @ 0..=9999 => write!(f, "{year:04}")?,
            year => write!(f, "{year:+07}")?,
        }
        write!(f, "-{:02}-{:02}", near.month(), near.day())?;
        if self.has_time {
            write!(f, "T{}{}", near.time(), if self.has_offset { "Z" } else { "" })?;
        }
        Ok(())
    }
}

/// SQL's times of day include the end of the day.
const END_OF_DAY: &str = "24:00:00";

/// The nanoseconds since midnight.
pub(crate) fn time_of_day(text: &str) -> Option<i128> {
    if text == END_OF_DAY {
        return Some(DAY);
    }
    // The parser would pass over a date in front and an offset behind.
    let is_bare = text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b':' | b'.'));
    let time = text.parse::<Time>().ok().filter(|_| is_bare)?;
    Some(time.duration_since(Time::midnight()).as_nanos())
}

/// `None` if no day has so many nanoseconds.
pub(crate) fn time_of_day_text(nanos: i128) -> Option<String> {
    if nanos == DAY {
        return Some(END_OF_DAY.into());
    }
    let time = Time::midnight().checked_add(SignedDuration::try_from_nanos_i128(nanos)?);
    time.ok().map(|time| time.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::mix;

    #[test]
    fn any_microsecond_of_64_bits_comes_back_from_its_text() {
        let random = (0..2_000).map(|seed| mix(seed).cast_signed() >> (seed % 40));
        for micros in random.chain([i64::MIN, -1, 0, i64::MAX]) {
            let nanos = i128::from(micros) * 1000;
            let moment = Moment { nanos, has_time: true, has_offset: true };
            let text = moment.to_string();
            assert_eq!(Moment::read(&text), Some(moment), "{text}");
            if let Ok(known) = jiff::Timestamp::from_microsecond(micros) {
                assert_eq!(text, known.to_string());
            }
        }
    }
}
