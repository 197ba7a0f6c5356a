//! Makes one time of the fields that were read.
//!
//! What the text leaves out is taken from 1970-01-01T00:00. Lenient rules follow Java in moving
//! 30 February back to the month's end and in dropping what they cannot place, such as an hour of
//! `hh` with no `a`. Under strict rules the result agrees with every field, or there is none.

use jiff::SignedDuration;
use jiff::civil::{Date, Time as Clock};

use super::pattern::{DatePattern, Field, JULIAN_ZERO};
use super::read::DateFields;
use super::{Time, Zone};
use crate::expr::error::quote;
use crate::expr::{EvalError, Mode};

const DAY: SignedDuration = SignedDuration::from_hours(24);

impl DatePattern {
    /// The time that `text` names. Unless it names a zone or offset of its own, it is in `zone`.
    pub fn read(&self, text: &str, zone: &Zone, mode: Mode) -> Result<Time, EvalError> {
        let not = |what| EvalError::not(text, &format!("{what} {}", quote(&self.source)));
        let fields = self.fields(text).ok_or_else(|| not("in the pattern"))?;
        resolve(&fields, zone, mode, 1970)
            .ok_or_else(|| not("a date that exists, when read with the pattern"))
    }

    /// Whether `text` names a date and time that exist.
    pub fn admits(&self, text: &str, zone: &Zone) -> bool {
        // With no year given, 29 February may be in a leap year.
        self.fields(text).is_some_and(|fields| resolve(&fields, zone, Mode::Strict, 2000).is_some())
    }
}

fn resolve(fields: &DateFields, zone: &Zone, mode: Mode, default_year: i64) -> Option<Time> {
    if !fields.all().all(|(field, value)| field.range().contains(&value)) {
        return None;
    }
    let (date, date_is_whole) = date_of(fields, mode, default_year)?;
    let (clock, clock_is_whole) = clock_of(fields, mode)?;
    let shown = date.to_datetime(Clock::midnight().wrapping_add(clock));
    let is_whole = |field| if is_of_clock(field) { clock_is_whole } else { date_is_whole };
    let agrees = |(field, value): (Field, i64)| match field {
        Field::Day if mode == Mode::Lenient => true,
        Field::Weekday if !date_is_whole => true,
        Field::Hour | Field::HourFrom1 => field.of(shown) % 24 == value % 24,
        _ if mode == Mode::Lenient && !is_whole(field) => true,
        Field::HalfDayHourFrom1 => field.of(shown) % 12 == value % 12,
        _ => field.of(shown) == value,
    };
    if !fields.all().all(agrees) {
        return None;
    }
    let local = Time(date.into()).plus(clock)?;
    let (offset, exists) = match fields.offset {
        Some(offset) => (offset, true),
        None => fields.zone.as_ref().unwrap_or(zone).offset_of(local.0),
    };
    local
        .plus(SignedDuration::from_secs((-offset).into()))
        .filter(|_| exists || mode == Mode::Lenient)
}

fn is_of_clock(field: Field) -> bool {
    field as usize >= Field::AmPm as usize
}

/// The date, and whether the fields name one day by themselves.
fn date_of(fields: &DateFields, mode: Mode, default_year: i64) -> Option<(Date, bool)> {
    let get = |field| fields.get(field);
    let after = |start: Date, days: i64| start.checked_add(DAY * i32::try_from(days).ok()?).ok();
    let first = |year: i64, month: i64| Date::new(year as i16, month as i8, 1).ok();
    if let Some(days) = get(Field::ModifiedJulianDay) {
        return Some((after(JULIAN_ZERO, days)?, true));
    }
    let of_era = |year| if get(Field::Era) == Some(0) { 1 - year } else { year };
    let year = get(Field::Year).or(get(Field::YearOfEra).map(of_era));
    if let (Some(year), Some(day)) = (year, get(Field::DayOfYear)) {
        return Some((after(first(year, 1)?, day - 1)?, true));
    }
    if let (Some(year), Some(week), Some(weekday)) =
        (get(Field::WeekYear), get(Field::Week), get(Field::Weekday))
    {
        let start = first(year, 1)?;
        let days = (week - 1) * 7 + weekday - Field::Weekday.of(start.into());
        return Some((after(start, days)?, true));
    }
    let is_whole = year.and(get(Field::Month)).and(get(Field::Day)).is_some();
    let month = first(year.unwrap_or(default_year), get(Field::Month).unwrap_or(1))?;
    let day = get(Field::Day).unwrap_or(1);
    let last = month.days_in_month().into();
    if day > last && !(is_whole && mode == Mode::Lenient) {
        return None;
    }
    Some((after(month, day.min(last) - 1)?, is_whole))
}

/// The time since midnight, which is a whole day for 24:00, and whether the fields name the hour.
fn clock_of(fields: &DateFields, mode: Mode) -> Option<(SignedDuration, bool)> {
    let get = |field| fields.get(field);
    if let Some(nanos) = get(Field::NanoOfDay).or(get(Field::MilliOfDay).map(|n| n * 1_000_000)) {
        return Some((SignedDuration::from_nanos(nanos), true));
    }
    let half = get(Field::AmPm).or((mode == Mode::Strict).then_some(0));
    let in_half = get(Field::HalfDayHour).or(get(Field::HalfDayHourFrom1));
    let hour = (get(Field::Hour).or(get(Field::HourFrom1).map(|hour| hour % 24)))
        .or(half.zip(in_half).map(|(half, hour)| half * 12 + hour % 12));
    let [minute, second, nano] =
        [Field::Minute, Field::Second, Field::Nano].map(|field| get(field).unwrap_or(0));
    let clock = SignedDuration::new(hour.unwrap_or(0) * 3600 + minute * 60 + second, nano as i32);
    (clock <= DAY).then_some((clock, hour.is_some()))
}
