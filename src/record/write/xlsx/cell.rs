//! What a value becomes in a sheet. It is a number or a date only if Excel keeps all of it, and is
//! otherwise text. Text is never a formula.

use std::borrow::Cow;

use crate::model::time::{DAY, Moment, SECOND, time_of_day};
use crate::model::{AttrType, Digits};
use crate::record::JsonKind;

/// How many significant digits Excel keeps.
pub(in crate::record) const DIGITS: usize = 15;
/// The finest time that Excel keeps.
pub(in crate::record) const MILLISECOND: i128 = SECOND / 1000;
/// 1899-12-30, from which a sheet counts its days.
pub(in crate::record) const DAY_ZERO: i128 = -25_569 * DAY;
/// The formula that marks a record with no values, since readers pass over an empty row.
pub(in crate::record) const NO_VALUES: &str = "\"\"";
/// From 1900-03-01 to 9999-12-31. Spreadsheets disagree about the days before.
const DAYS: std::ops::Range<i128> = 61 * DAY..2_958_466 * DAY;
/// The most characters in a cell, counted in UTF-16.
const MAX_CHARS: usize = 32_767;
/// Excel's general format shows a longer number with an exponent.
const GENERAL_DIGITS: usize = 11;
/// The most decimal places in a number format.
const MAX_PLACES: usize = 30;

#[derive(bincode::Encode, bincode::BorrowDecode)]
pub(in crate::record) enum Cell<'a> {
    Empty,
    /// It looks empty, and makes a record of a row that has nothing else: see [`NO_VALUES`].
    NoValues,
    Text(Cow<'a, str>),
    /// The name of a column.
    Name(&'a str),
    /// With how it is shown, and in how many characters.
    Number(f64, Shown, u8),
    Bool(bool),
    /// Such as `#N/A`.
    Error(&'a str),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, bincode::Encode, bincode::Decode)]
pub(in crate::record) enum Shown {
    General,
    Places(u8),
    Date,
    Time { has_millis: bool },
    DateTime { has_millis: bool, is_utc: bool },
}

impl<'a> Cell<'a> {
    /// The cell for a value in a column of type `ty`, or why no cell can hold the value.
    pub fn of(kind: JsonKind, text: &'a str, ty: &AttrType) -> Result<Self, String> {
        let typed = match (kind, ty.base()) {
            _ if text.is_empty() => Some(Self::Empty),
            (JsonKind::Number, _) => Self::number(text),
            (JsonKind::Bool, _) => Some(Self::Bool(text == "true")),
            (_, AttrType::Date | AttrType::DateTime | AttrType::Timestamp) => {
                Moment::read(text).and_then(Self::moment)
            }
            (_, AttrType::Time) => time_of_day(text).and_then(Self::time),
            _ => None,
        };
        typed.map_or_else(|| check_length(text).map(|()| Self::Text(text.into())), Ok)
    }

    pub fn number(text: &str) -> Option<Self> {
        let mantissa = text.split(['e', 'E']).next()?;
        let significant = mantissa.trim_matches(['+', '-', '.', '0']);
        let number: f64 = text.parse().ok()?;
        let is_in_range = (1e-307..1e308).contains(&number.abs()) || significant.is_empty();
        if significant.bytes().filter(u8::is_ascii_digit).count() > DIGITS || !is_in_range {
            return None;
        }
        let places = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len());
        let is_long = Digits::of(text)?.whole as usize > GENERAL_DIGITS;
        let is_plain = mantissa == text && places <= MAX_PLACES && text.len() <= 2 * MAX_PLACES;
        if is_plain && (places > 0 || is_long) {
            return Some(Self::Number(number, Shown::Places(places as u8), text.len() as u8));
        }
        Some(Self::Number(number, Shown::General, text.len().min(GENERAL_DIGITS) as u8))
    }

    pub fn moment(moment: Moment) -> Option<Self> {
        let nanos = Some(moment.nanos - DAY_ZERO).filter(|nanos| DAYS.contains(nanos))?;
        let shown = Shown::DateTime { has_millis: nanos % SECOND != 0, is_utc: moment.has_offset };
        Self::days(nanos, if moment.has_time { shown } else { Shown::Date })
    }

    pub fn time(nanos: i128) -> Option<Self> {
        Self::days(nanos, Shown::Time { has_millis: nanos % SECOND != 0 }).filter(|_| nanos < DAY)
    }

    fn days(nanos: i128, shown: Shown) -> Option<Self> {
        let days = (nanos / MILLISECOND) as f64 / (DAY / MILLISECOND) as f64;
        (nanos % MILLISECOND == 0).then(|| Self::Number(days, shown, shown.code().len() as u8))
    }
}

impl Shown {
    /// Excel's number format.
    pub(super) fn code(self) -> Cow<'static, str> {
        let millis = |has_millis| if has_millis { ".000" } else { "" };
        match self {
            Self::General => "General".into(),
            Self::Places(0) => "0".into(),
            Self::Places(places) => format!("0.{}", "0".repeat(places.into())).into(),
            Self::Date => "yyyy-mm-dd".into(),
            Self::Time { has_millis } => format!("hh:mm:ss{}", millis(has_millis)).into(),
            Self::DateTime { has_millis, is_utc } => {
                let zone = if is_utc { " \"UTC\"" } else { "" };
                format!("yyyy-mm-dd hh:mm:ss{}{zone}", millis(has_millis)).into()
            }
        }
    }
}

pub(super) fn check_length(text: &str) -> Result<(), String> {
    if text.len() > MAX_CHARS && text.encode_utf16().count() > MAX_CHARS {
        return Err(format!(
            "has more than {MAX_CHARS} characters, which is all that a cell holds"
        ));
    }
    Ok(())
}
