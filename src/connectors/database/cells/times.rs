//! Dates and times on their way into a column.

use std::borrow::Cow;

use super::Converter;
use crate::connectors::database::dialect::Dialect;
use crate::connectors::database::sql_type::SqlType;
use crate::flow::words::quoted;
use crate::model::AttrType;
use crate::model::time::Moment;

/// PostgreSQL's names for single points in time.
const SPECIAL: [&str; 5] = ["infinity", "+infinity", "-infinity", "epoch", "now"];
const MONTHS: &str = "january february march april may june july august september october \
    november december";
/// The other words in a date that have only one meaning.
const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday";
const MARKERS: [&str; 5] = ["t", "am", "pm", "ad", "bc"];
const UTC: [&str; 3] = ["z", "utc", "gmt"];

impl Converter<'_> {
    /// `text` for a date, a time of day or both, as `ty` says.
    #[inline]
    pub(super) fn time(
        self,
        text: &str,
        ty: &AttrType,
        column: &SqlType,
    ) -> Result<String, String> {
        self.check_places(text, column, || Some(second_places(text)))?;
        match Moment::read(text) {
            Some(moment) => Ok(self.standard_time(text, moment, ty)),
            None if self.has_one_meaning(text, ty) => Ok(text.into()),
            None => {
                let (what, example) = match ty {
                    AttrType::Date => ("date", "2024-04-03"),
                    AttrType::Time => ("time", "09:30:00"),
                    AttrType::DateTime => ("datetime", "2024-04-03T09:30:00"),
                    _ => ("timestamp", "2024-04-03T09:30:00Z"),
                };
                let advice = match self.reader {
                    Some(_) => format!(
                        "give it the type `{what}` in the reader's `fields`, and its form in \
                         `date_patterns`"
                    ),
                    None => "convert it with `toDate` and `format`".into(),
                };
                let text = quoted(text);
                Err(format!("is {text}, which is not a {what} such as `{example}`; {advice}"))
            }
        }
    }

    /// What to send for `text`, which is `moment` in ISO 8601.
    #[inline]
    fn standard_time(self, text: &str, moment: Moment, ty: &AttrType) -> String {
        let has_odd_year = text.starts_with(['+', '-']) || text.starts_with("0000");
        let sent = match (ty, self.dialect) {
            (AttrType::Date, _) if moment.has_offset => {
                Moment { has_time: false, ..self.on_wall_clock(text, moment) }
            }
            // SQLite keeps the text, with its offset.
            (_, Dialect::Sqlite) => return text.into(),
            (AttrType::Date, _) => Moment { has_time: false, ..moment },
            (AttrType::Time, _) if moment.has_time => {
                let local = self.on_wall_clock(text, moment).to_string();
                return local.split_once('T').unwrap_or_default().1.into();
            }
            // A database would drop the offset, or refuse it.
            (AttrType::DateTime, _) if moment.has_offset => self.in_readers_zone(moment),
            // The session's zone is UTC.
            (AttrType::Timestamp, Dialect::Mysql) => Moment { has_offset: false, ..moment },
            _ if has_odd_year => moment,
            _ => return text.into(),
        };
        match self.dialect {
            Dialect::Postgres if has_odd_year => with_era(&sent.to_string()),
            _ => sent.to_string(),
        }
    }

    /// The date and time that the user's file showed. A reader gives the times that it has parsed in
    /// UTC, so only another offset is the file's own.
    fn on_wall_clock(self, text: &str, moment: Moment) -> Moment {
        if !moment.has_offset {
            return moment;
        }
        let written = text.rsplit_once(['+', '-']).and_then(|(before, _)| Moment::read(before));
        match written.filter(|it| it.has_time && it.nanos != moment.nanos) {
            Some(written) => written,
            None => self.in_readers_zone(moment),
        }
    }

    /// `moment`, which has an offset, as a date and time in the reader's `time_zone` or else in UTC.
    fn in_readers_zone(self, moment: Moment) -> Moment {
        let local = self.reader.and_then(|reader| reader.local(&moment.to_string()));
        let local = local.and_then(|local| Moment::read(&local.to_string()));
        local.unwrap_or(Moment { has_offset: false, ..moment })
    }

    /// Whether `text`, which is not in ISO 8601, means the same under any setting of a database.
    fn has_one_meaning(self, text: &str, ty: &AttrType) -> bool {
        let text = text.to_ascii_lowercase();
        let numbers = || text.split(|c: char| !c.is_ascii_digit());
        let leading_digits = numbers().next().unwrap_or_default().len();
        if SPECIAL.contains(&text.as_str()) {
            return true;
        } else if self.dialect == Dialect::Sqlite && AttrType::Decimal.admits(&text) {
            // SQLite's date functions take Unix times and Julian days.
            return true;
        } else if *ty == AttrType::Time {
            return text.contains(':') || leading_digits == "HHMMSS".len();
        }
        // PostgreSQL knows zones such as `Europe/Berlin`, whose names hold any words.
        let is_region = |last: &str| last.starts_with(char::is_alphabetic) && last.contains('/');
        let region = text.rsplit_once(' ').filter(|(_, last)| is_region(last));
        let text = region.map_or(text.as_str(), |(before, _)| before);
        let words = || text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
        let is_among = |names: &str, word: &str| {
            word.len() >= 3 && names.split(' ').any(|name| name.starts_with(word))
        };
        // An abbreviation such as `CST` stands for several zones.
        let is_clear = |word: &str| {
            is_among(MONTHS, word)
                || is_among(WEEKDAYS, word)
                || MARKERS.contains(&word)
                || UTC.contains(&word)
        };
        let after_hour = text.split_once(':').unwrap_or_default().1;
        let drops_zone =
            *ty == AttrType::DateTime && (region.is_some() || after_hour.contains(['+', '-']));
        let starts_with_year = match text.as_bytes().get(leading_digits) {
            Some(b'-') => leading_digits >= 4,
            Some(b'/' | b'.') => leading_digits == 4,
            _ => leading_digits == "YYYYMMDDHHMMSS".len(),
        };
        // Only a year of four digits can be told from the day.
        let before_minutes = text.split([':', '+']).next().unwrap_or_default();
        let has_year = |part: &str| part.split(|c: char| !c.is_ascii_digit()).any(|n| n.len() == 4);
        let ends_with_year = text
            .rsplit(' ')
            .next()
            .is_some_and(|last| last.len() == 4 && last.bytes().all(|byte| byte.is_ascii_digit()));
        let names_month = words().any(|word| is_among(MONTHS, word));
        let has_clear_day =
            starts_with_year || names_month && (has_year(before_minutes) || ends_with_year);
        has_clear_day && words().all(is_clear) && !drops_zone
    }
}

/// How many digits of a second `text` has, without the zeros at their end.
#[inline]
fn second_places(text: &str) -> i64 {
    let Some((before, after)) = text.rsplit_once('.') else { return 0 };
    let follows_seconds = before.contains([':', 'T']);
    let digits = after.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
    if follows_seconds { digits.trim_end_matches('0').len() as i64 } else { 0 }
}

/// PostgreSQL has no year 0 and no sign: ISO 8601's `-000043-03-15` is `0044-03-15 BC`.
fn with_era(standard: &str) -> String {
    let year_end = standard[1..].find('-').map_or(0, |at| at + 1);
    let (year, rest) = standard.split_at(year_end);
    match year.parse::<i64>() {
        Ok(year @ ..=0) => format!("{:04}{rest} BC", 1 - year),
        Ok(year) => format!("{year:04}{rest}"),
        Err(_) => standard.into(),
    }
}

/// A time that has an offset, as it is in UTC. A database would drop the offset, or refuse it.
pub(in crate::connectors::database) fn in_utc(text: &str) -> Cow<'_, str> {
    match Moment::read(text).filter(|moment| moment.has_offset) {
        Some(moment) => Moment { has_offset: false, ..moment }.to_string().into(),
        None => text.into(),
    }
}
