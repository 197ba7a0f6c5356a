//! Makes one time of the fields that were read.
//!
//! What the text leaves out is taken from 1970-01-01T00:00. Lenient rules follow Java in moving
//! 30 February back to the month's end and in dropping what they cannot place, such as an hour of
//! `hh` with no `a`. Under strict rules the result agrees with every field, or there is none, and a
//! month with no year is the latest such month.

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time as Clock};

use super::pattern::{DatePattern, Field, JULIAN_ZERO};
use super::read::DateFields;
use super::{MOST_AHEAD, Time, Zone};
use crate::expr::error::quote;
use crate::expr::{EvalError, Mode};

const DAY: SignedDuration = SignedDuration::from_hours(24);
/// After so many years, every date has fallen on every weekday.
const MOST_YEARS_BACK: i64 = 28;

impl DatePattern {
    /// The time that `text` names. Unless it names a zone or offset of its own, it is in `zone`.
    /// `now` is in milliseconds since 1970.
    pub fn read(&self, text: &str, zone: &Zone, mode: Mode, now: i64) -> Result<Time, EvalError> {
        let time = self.fields(text, mode).and_then(|fields| {
            let year = if mode == Mode::Strict { fields.year_near(now)? } else { 1970 };
            fields.time(zone, mode, year)
        });
        time.ok_or_else(|| self.refusal(text, zone, mode))
    }

    fn refusal(&self, text: &str, zone: &Zone, mode: Mode) -> EvalError {
        let source = quote(&self.source);
        let wanted = match self.objection(text, zone) {
            Some(why) if mode == Mode::Strict => format!("in the pattern {source}: {why}"),
            _ if self.fields(text, mode).is_none() => format!("in the pattern {source}"),
            _ => format!("a date that exists, when read with the pattern {source}"),
        };
        EvalError::not(text, &wanted)
    }

    /// Whether `text` names a date and time that exist.
    pub fn admits(&self, text: &str, zone: &Zone, mode: Mode) -> bool {
        // With no year given, 29 February may be in a leap year.
        self.fields(text, mode).is_some_and(|it| it.time(zone, Mode::Strict, 2000).is_some())
    }

    /// Why strict rules refuse a text that seems to fit.
    pub(super) fn objection(&self, text: &str, zone: &Zone) -> Option<&'static str> {
        let Some(fields) = self.fields(text, Mode::Strict) else {
            let why = "its year has too few digits, and only `yy` reads a year of two";
            return self.fields(text, Mode::Lenient).map(|_| why);
        };
        let why = "the abbreviation of its zone is unknown, so name a time zone that uses it";
        fields.offset_of(fields.local(Mode::Strict, 2000)?, zone).is_none().then_some(why)
    }
}

impl DateFields<'_> {
    /// Whether they have a month, but not its year.
    pub fn lack_year(&self) -> bool {
        self.has_any(&[Field::Month]) && !self.has_any(&Field::YEARS)
    }

    /// The year to take if they have none: the latest in which the date is at most [`MOST_AHEAD`]
    /// after `now`, and falls on any weekday that they give.
    pub fn year_near(&self, now: i64) -> Option<i64> {
        if !self.lack_year() {
            return Some(1970);
        }
        let Time(latest) = Time::from_millis(now)?.plus(MOST_AHEAD)?;
        let last = i64::from(latest.year());
        let weekday = self.get(Field::Day).and(self.get(Field::Weekday));
        let fits =
            |it: DateTime| it <= latest && weekday.is_none_or(|day| Field::Weekday.of(it) == day);
        (last - MOST_YEARS_BACK..=last)
            .rev()
            .find(|year| self.local(Mode::Strict, *year).is_some_and(fits))
    }

    fn time(&self, zone: &Zone, mode: Mode, default_year: i64) -> Option<Time> {
        let local = self.local(mode, default_year)?;
        let (offset, exists) = self.offset_of(local, zone)?;
        let time = Time(local).plus(SignedDuration::from_secs((-offset).into()));
        time.filter(|_| exists || mode == Mode::Lenient)
    }

    /// As [`Zone::offset_of`], in the zone that they name or else in `zone`.
    pub fn offset_of(&self, local: DateTime, zone: &Zone) -> Option<(i32, bool)> {
        match (self.offset, &self.zone) {
            (Some(offset), _) => Some((offset, true)),
            (None, Some(name)) => name.offset_of(local, zone),
            (None, None) => Some(zone.offset_of(local)),
        }
    }

    /// The date and time that they show, in whatever zone.
    pub fn local(&self, mode: Mode, default_year: i64) -> Option<DateTime> {
        if !self.all().all(|(field, value)| field.range().contains(&value)) {
            return None;
        }
        let (date, date_is_whole) = date_of(self, mode, default_year)?;
        let (clock, clock_is_whole) = clock_of(self, mode)?;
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
        if !self.all().all(agrees) {
            return None;
        }
        DateTime::from(date).checked_add(clock).ok()
    }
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
