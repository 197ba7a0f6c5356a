//! Dates and times on their way into a column.

use std::borrow::Cow;

use super::Converter;
use super::forms::has_one_meaning;
use crate::connectors::database::dialect::Dialect;
use crate::connectors::database::sql_type::SqlType;
use crate::flow::words::quoted;
use crate::model::AttrType;
use crate::model::time::Moment;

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
            None if has_one_meaning(text, ty, self.dialect) => Ok(text.into()),
            None => Err(self.unclear(text, ty)),
        }
    }

    fn unclear(self, text: &str, ty: &AttrType) -> String {
        let example = match ty {
            AttrType::Date => "2024-04-03",
            AttrType::Time => "09:30:00",
            AttrType::DateTime => "2024-04-03T09:30:00",
            _ => "2024-04-03T09:30:00Z",
        };
        let advice = match self.reader {
            Some(_) => format!(
                "give the field the type `{ty}` in the reader's `fields`, and list its form in \
                 `date_patterns`"
            ),
            None => "convert the value with `toDate` and `format`".into(),
        };
        format!("is {}, which is not a {ty} such as `{example}`; {advice}", quoted(text))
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

    /// The date and time that the user's file showed. Processors pass times on in UTC, so only another
    /// offset is known to be the file's own.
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
}

/// How many digits of a second `text` has, without the zeros at their end.
#[inline]
fn second_places(text: &str) -> i64 {
    let Some((before, after)) = text.rsplit_once(['.', ',']) else { return 0 };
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
