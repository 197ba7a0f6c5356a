//! The pattern language of Java's `DateTimeFormatter`, compiled to a flat list of items.

use std::ops::RangeInclusive;

use jiff::civil::{Date, DateTime};

use super::mistakes::Mistake;
use crate::expr::args::Compile;
use crate::expr::error::quote;

#[derive(Clone, Debug)]
pub(in crate::expr) struct DatePattern {
    pub(super) source: String,
    pub(super) items: Vec<Item>,
}

#[derive(Clone, Debug)]
pub(super) enum Item {
    Literal(char),
    /// A number of at least `width` digits, or of just that many if it is `fixed`.
    Number {
        field: Field,
        width: usize,
        fixed: bool,
    },
    /// The last two digits of a year.
    ShortYear(Field),
    /// This many digits of the fraction of a second.
    Fraction(usize),
    /// A field by name. `style` picks from its short, full and one-letter names.
    Name {
        field: Field,
        style: usize,
    },
    /// An offset, as `count` of the letter `X` write it, and what stands for no offset.
    Offset {
        count: usize,
        zero: &'static str,
    },
    /// `GMT+8`, or in full `GMT+08:00`.
    GmtOffset {
        full: bool,
    },
    ZoneId,
    ZoneName {
        long: bool,
    },
    /// Fills the next item with spaces to this width.
    Pad(usize),
    /// `[`: the text may lack what follows, up to the matching `]`.
    Open,
    Close,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Field {
    Era,
    Year,
    YearOfEra,
    WeekYear,
    Quarter,
    Month,
    Week,
    WeekOfMonth,
    /// 1 for days 1 to 7, 2 for days 8 to 14, and so on.
    AlignedWeek,
    DayOfYear,
    Day,
    ModifiedJulianDay,
    /// From 1 for Sunday.
    Weekday,
    AmPm,
    Hour,
    HourFrom1,
    HalfDayHour,
    HalfDayHourFrom1,
    Minute,
    Second,
    Nano,
    MilliOfDay,
    NanoOfDay,
}

impl Compile for DatePattern {
    fn compile(source: &str) -> Result<Self, String> {
        let items = items_of(source).map_err(|reason| {
            let mistake = Mistake::find(source).filter(|it| items_of(&it.corrected).is_ok());
            let reason = mistake.map_or(reason, |mistake| mistake.help());
            format!("{} is not a date pattern: {reason}", quote(source))
        })?;
        Ok(Self { source: source.to_owned(), items })
    }
}

impl DatePattern {
    /// What its writer most likely got wrong, if anything.
    pub fn mistake(&self) -> Option<Mistake> {
        Mistake::find(&self.source)
    }

    /// Whether it can match a text that has no year.
    pub(super) fn may_lack_year(&self) -> bool {
        let mut depth = 0;
        for item in &self.items {
            match item {
                Item::Open => depth += 1,
                Item::Close => depth -= 1,
                Item::Number { field, .. } | Item::ShortYear(field)
                    if depth == 0 && Field::YEARS.contains(field) =>
                {
                    return false;
                }
                _ => {}
            }
        }
        true
    }
}

fn items_of(source: &str) -> Result<Vec<Item>, String> {
    let mut items = Vec::new();
    let mut open = 0_usize;
    let mut chars = source.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            'a'..='z' | 'A'..='Z' => {
                let count = 1 + std::iter::from_fn(|| chars.next_if_eq(&c)).count();
                let item = item_of(c, count).ok_or_else(|| {
                    let run = quote(c.to_string().repeat(count));
                    format!("{run} is not a date field; put literal letters in single quotes")
                })?;
                items.push(item);
            }
            '\'' if chars.next_if_eq(&'\'').is_some() => items.push(Item::Literal('\'')),
            '\'' => loop {
                match chars.next().ok_or("a quote is never closed")? {
                    '\'' if chars.next_if_eq(&'\'').is_none() => break,
                    c => items.push(Item::Literal(c)),
                }
            },
            '[' => {
                open += 1;
                items.push(Item::Open);
            }
            ']' => {
                open = open.checked_sub(1).ok_or("a `]` has no `[`")?;
                items.push(Item::Close);
            }
            '{' | '}' | '#' => return Err(format!("`{c}` must be in single quotes")),
            _ => items.push(Item::Literal(c)),
        }
    }
    if let Some(Item::Pad(_)) = items.last() {
        return Err("`p` pads the next field, and there is none".to_owned());
    }
    items.extend(std::iter::repeat_n(Item::Close, open));
    Ok(items)
}

fn item_of(letter: char, count: usize) -> Option<Item> {
    use Field::*;
    let number = |field| Item::Number { field, width: count, fixed: count == 2 };
    let loose = |field| Item::Number { field, width: count, fixed: false };
    let name = |field| Item::Name { field, style: count.saturating_sub(3) };
    let year = |field| if count == 2 { Item::ShortYear(field) } else { loose(field) };
    Some(match (letter, count) {
        ('G', ..=5) => name(Era),
        ('u', ..=19) => year(Year),
        ('y', ..=19) => year(YearOfEra),
        ('Y', ..=19) => year(WeekYear),
        ('Q' | 'q', ..=2) => number(Quarter),
        ('Q' | 'q', ..=5) => name(Quarter),
        ('M' | 'L', ..=2) => number(Month),
        ('M' | 'L', ..=5) => name(Month),
        ('w', ..=2) => number(Week),
        ('W', 1) => loose(WeekOfMonth),
        ('F', 1) => loose(AlignedWeek),
        ('D', ..=3) => Item::Number { field: DayOfYear, width: count, fixed: count == 3 },
        ('d', ..=2) => number(Day),
        ('g', ..=19) => loose(ModifiedJulianDay),
        ('e', ..=2) | ('c', 1) => number(Weekday),
        ('E' | 'e', ..=5) | ('c', 3..=5) => name(Weekday),
        ('a', 1) => name(AmPm),
        ('H', ..=2) => number(Hour),
        ('k', ..=2) => number(HourFrom1),
        ('K', ..=2) => number(HalfDayHour),
        ('h', ..=2) => number(HalfDayHourFrom1),
        ('m', ..=2) => number(Minute),
        ('s', ..=2) => number(Second),
        ('S', ..=9) => Item::Fraction(count),
        ('n', ..=19) => loose(Nano),
        ('A', ..=19) => loose(MilliOfDay),
        ('N', ..=19) => loose(NanoOfDay),
        ('V', 2) => Item::ZoneId,
        ('z', ..=4) => Item::ZoneName { long: count == 4 },
        ('O', 1 | 4) | ('Z', 4) => Item::GmtOffset { full: count == 4 },
        ('X', ..=5) | ('Z', 5) => Item::Offset { count, zero: "Z" },
        ('x', ..=5) => {
            Item::Offset { count, zero: ["+00", "+0000", "+00:00", "+0000", "+00:00"][count - 1] }
        }
        ('Z', ..=3) => Item::Offset { count: 2, zero: "+0000" },
        ('p', _) => Item::Pad(count),
        _ => return None,
    })
}

impl Field {
    pub const COUNT: usize = Self::NanoOfDay as usize + 1;
    /// The fields that say which year it is.
    pub const YEARS: [Self; 3] = [Self::Year, Self::YearOfEra, Self::WeekYear];
    /// The same for the hour.
    pub const HOURS: [Self; 6] = [
        Self::Hour,
        Self::HourFrom1,
        Self::HalfDayHour,
        Self::HalfDayHourFrom1,
        Self::MilliOfDay,
        Self::NanoOfDay,
    ];

    /// The value that has the first name, and the short, full and one-letter names from there on.
    pub fn names(self) -> (i64, [&'static str; 3]) {
        match self {
            Self::Era => (0, ["BC,AD", "Before Christ,Anno Domini", "B,A"]),
            Self::AmPm => (0, ["AM,PM"; 3]),
            Self::Quarter => {
                (1, ["Q1,Q2,Q3,Q4", "1st quarter,2nd quarter,3rd quarter,4th quarter", "1,2,3,4"])
            }
            Self::Weekday => {
                let full = "Sunday,Monday,Tuesday,Wednesday,Thursday,Friday,Saturday";
                (1, ["Sun,Mon,Tue,Wed,Thu,Fri,Sat", full, "S,M,T,W,T,F,S"])
            }
            _ => {
                let short = "Jan,Feb,Mar,Apr,May,Jun,Jul,Aug,Sep,Oct,Nov,Dec";
                let full = "January,February,March,April,May,June,July,August,September,October,\
                            November,December";
                (1, [short, full, "J,F,M,A,M,J,J,A,S,O,N,D"])
            }
        }
    }

    /// Its value on a clock that shows `local`.
    pub fn of(self, local: DateTime) -> i64 {
        let year = i64::from(local.year());
        let day = i64::from(local.day());
        let hour = i64::from(local.hour());
        let day_of_year = || i64::from(local.day_of_year());
        let weekday = || i64::from(local.weekday().to_sunday_zero_offset());
        // American weeks start on Sunday, and week 1 is the one that has 1 January in it.
        let in_next_year = || day_of_year() + 6 - weekday() > i64::from(local.days_in_year());
        let since_midnight = || local.time().duration_since(jiff::civil::Time::midnight());
        match self {
            Self::Era => i64::from(year > 0),
            Self::Year => year,
            Self::YearOfEra => year.max(1 - year),
            Self::WeekYear => year + i64::from(in_next_year()),
            Self::Quarter => (i64::from(local.month()) + 2) / 3,
            Self::Month => local.month().into(),
            Self::Week if in_next_year() => 1,
            Self::Week => (day_of_year() + 12 - weekday()) / 7,
            Self::WeekOfMonth => (day + 12 - weekday()) / 7,
            Self::AlignedWeek => (day + 6) / 7,
            Self::DayOfYear => day_of_year(),
            Self::Day => day,
            Self::ModifiedJulianDay => local.date().duration_since(JULIAN_ZERO).as_hours() / 24,
            Self::Weekday => weekday() + 1,
            Self::AmPm => hour / 12,
            Self::Hour => hour,
            Self::HourFrom1 => (hour + 23) % 24 + 1,
            Self::HalfDayHour => hour % 12,
            Self::HalfDayHourFrom1 => (hour + 11) % 12 + 1,
            Self::Minute => local.minute().into(),
            Self::Second => local.second().into(),
            Self::Nano => local.subsec_nanosecond().into(),
            Self::MilliOfDay => since_midnight().as_millis() as i64,
            Self::NanoOfDay => since_midnight().as_nanos() as i64,
        }
    }

    /// The values that it may be read with. Java lets hours be one past their usual ends.
    pub fn range(self) -> RangeInclusive<i64> {
        match self {
            Self::Era | Self::AmPm => 0..=1,
            Self::Year | Self::WeekYear => -9999..=9999,
            Self::YearOfEra => 1..=9999,
            Self::Quarter => 1..=4,
            Self::Month => 1..=12,
            Self::Week => 1..=53,
            Self::WeekOfMonth | Self::AlignedWeek => 1..=6,
            Self::DayOfYear => 1..=366,
            Self::Day => 1..=31,
            Self::ModifiedJulianDay => -5_000_000..=5_000_000,
            Self::Weekday => 1..=7,
            Self::Hour | Self::HourFrom1 => 0..=24,
            Self::HalfDayHour => 0..=11,
            Self::HalfDayHourFrom1 => 0..=12,
            Self::Minute | Self::Second => 0..=59,
            Self::Nano => 0..=999_999_999,
            Self::MilliOfDay => 0..=86_399_999,
            Self::NanoOfDay => 0..=86_399_999_999_999,
        }
    }
}

/// Day 0 of the modified Julian calendar.
pub(super) const JULIAN_ZERO: Date = jiff::civil::date(1858, 11, 17);
