//! Reads the dates and times in records, by a reader's `date_patterns` and `time_zone`.

use jiff::SignedDuration;
use jiff::civil::DateTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use super::pattern::{DatePattern, Field};
use super::read::DateFields;
use super::zone::offset_text;
use super::{Time, Zone};
use crate::expr::Mode;
use crate::expr::args::Compile;
use crate::expr::value::Value;
use crate::model::AttrType;

static UTC: Zone = Zone::UTC;

#[derive(Clone, Debug)]
pub(crate) struct DateReader {
    patterns: Vec<DatePattern>,
    zone: Option<Zone>,
    /// In milliseconds since 1970. Without it, a date that has no year cannot be read.
    now: Option<i64>,
}

impl DateReader {
    /// One with no pattern and no zone yet.
    pub fn new() -> Self {
        Self { patterns: Vec::new(), zone: None, now: None }
    }

    pub fn add_pattern(&mut self, source: &str) -> Result<(), String> {
        let pattern = DatePattern::compile(source)?;
        if let Some(mistake) = pattern.mistake() {
            return Err(mistake.to_string());
        }
        self.patterns.push(pattern);
        Ok(())
    }

    pub fn has_patterns(&self) -> bool {
        !self.patterns.is_empty()
    }

    /// Sets the zone of times that name none.
    pub fn set_zone(&mut self, name: &str) -> Result<(), String> {
        self.zone = Some(Zone::compile(name)?);
        Ok(())
    }

    fn zone(&self) -> &Zone {
        self.zone.as_ref().unwrap_or(&UTC)
    }

    /// This reader with the time `now`, if one of its patterns has a use for that.
    pub fn at(&self, now: i64) -> Option<Self> {
        let needs_year = self.patterns.iter().any(DatePattern::may_lack_year);
        needs_year.then(|| Self { now: Some(now), ..self.clone() })
    }

    /// The standard text of a `timestamp`.
    pub fn read(&self, text: &str) -> Option<String> {
        self.read_as(&AttrType::Timestamp, text)
    }

    /// The standard text of a `date`, `time`, `datetime` or `timestamp`, by the first pattern that
    /// `text` fits. With a zone, a `timestamp` may also be written as a `datetime`.
    pub fn read_as(&self, ty: &AttrType, text: &str) -> Option<String> {
        let read = |pattern: &DatePattern| self.standard(ty, &pattern.fields(text, Mode::Strict)?);
        self.patterns.iter().find_map(read).or_else(|| {
            let is_local = *ty == AttrType::Timestamp && AttrType::DateTime.admits(text);
            let zone = self.zone.as_ref().filter(|_| is_local)?;
            let local = text.parse().ok()?;
            timestamp(local, zone.offset_of(local))
        })
    }

    fn standard(&self, ty: &AttrType, fields: &DateFields) -> Option<String> {
        // One list of patterns serves all the fields, so a time of day must not pass for a date.
        let has_date = fields.has_any(&Field::YEARS)
            || fields.has_any(&[Field::Month, Field::ModifiedJulianDay]);
        let has_enough =
            if *ty == AttrType::Time { fields.has_any(&Field::HOURS) } else { has_date };
        if !has_enough {
            return None;
        }
        let year = if fields.lack_year() { fields.year_near(self.now?)? } else { 1970 };
        let local = fields.local(Mode::Strict, year)?;
        Some(match ty {
            AttrType::Date => local.date().to_string(),
            AttrType::Time => local.time().to_string(),
            AttrType::DateTime => local.to_string(),
            _ => timestamp(local, fields.offset_of(local, self.zone())?)?,
        })
    }

    /// Why `text` cannot be read, if it seems to fit a pattern.
    pub fn objection(&self, text: &str) -> Option<&'static str> {
        self.patterns.iter().find_map(|pattern| pattern.objection(text, self.zone()))
    }

    /// The date and time of `timestamp` in this reader's zone. They are the ones that its text shows
    /// if no zone is set, or if the zone would take them past the end of 9999.
    pub fn local(&self, timestamp: &str) -> Option<DateTime> {
        let pieces = Pieces::parse(timestamp).ok()?;
        let written = pieces.date().to_datetime(pieces.time()?);
        let ahead = pieces.to_numeric_offset()?.duration_since(Offset::UTC);
        let in_zone = |zone: &Zone| {
            let time = Time(written).plus(-ahead)?;
            time.plus(SignedDuration::from_secs(zone.offset_at(time).into()))
        };
        Some(self.zone.as_ref().and_then(in_zone).map_or(written, |Time(local)| local))
    }
}

/// `local` in RFC 3339, unless clocks skip it. It is in UTC if that has a year of four digits.
fn timestamp(local: DateTime, (offset, exists): (i32, bool)) -> Option<String> {
    let utc = Time(local).plus(SignedDuration::from_secs((-offset).into()));
    exists.then(|| match utc {
        Some(utc) if utc.0.year() >= 0 => Value::Instant(utc).to_string(),
        _ => format!("{local}{}", offset_text(offset, ":", true)),
    })
}
