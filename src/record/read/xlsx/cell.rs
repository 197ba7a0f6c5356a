//! What one cell holds. A workbook stores a date as a number of days, which only its format tells
//! from any other number.

use std::borrow::Cow;

use calamine::DataRef;
use jiff::SignedDuration;

use crate::model::time::{DAY, Moment, time_of_day, time_of_day_text};
use crate::record::write::xlsx::{DAY_ZERO, DIGITS, MILLISECOND};

/// Stands for the result of a formula that was saved without one.
pub(super) const NO_RESULT: &str = "#NO_RESULT";
/// Stands for a date that no calendar has.
pub(super) const NO_DATE: &str = "#NO_DATE";
/// How many days later the dates of the 1904 system start.
const DAYS_TO_1904: f64 = 1462.0;
/// The day after 9999-12-31.
const END_OF_DAYS: f64 = 2_958_466.0;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Cell {
    /// It is empty only as the writer's mark of a record with no values.
    Text(String),
    /// In plain digits.
    Number(String),
    Bool(bool),
    Moment(Moment),
    /// Nanoseconds since midnight.
    Time(i128),
    /// Such as `#N/A`.
    Error(String),
}

/// What the number formats of a column say of its cells.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Notation {
    /// Whether any of its dates has a time, so that all are given one.
    pub dates_have_times: bool,
    /// Whether any cell shows only a time of day.
    pub has_times: bool,
    /// The width that its whole numbers are filled to with zeros, as postcodes are.
    pub padding: usize,
}

impl Cell {
    /// `None` if the cell is empty.
    pub fn read(value: DataRef, notation: Notation, is_1904: bool) -> Option<Self> {
        let cell = match value {
            DataRef::Empty => return None,
            DataRef::SharedString(text) => Self::Text(text.into()),
            DataRef::String(text) | DataRef::DurationIso(text) => Self::Text(text),
            DataRef::Bool(value) => Self::Bool(value),
            DataRef::Int(number) => Self::Number(number.to_string()),
            DataRef::Float(number) => Self::number(number, notation.padding),
            DataRef::DateTime(days) if days.is_duration() => Self::duration(days.as_f64()),
            DataRef::DateTime(days) => Self::date(days.as_f64(), notation, is_1904),
            DataRef::DateTimeIso(text) => match (Moment::read(&text), time_of_day(&text)) {
                (Some(it), _) => Self::Moment(Moment {
                    has_time: it.has_time || notation.dates_have_times,
                    ..it
                }),
                (None, Some(nanos)) => Self::Time(nanos),
                (None, None) => Self::Text(text),
            },
            DataRef::Error(error) => Self::Error(error.to_string()),
        };
        Some(cell).filter(|cell| !matches!(cell, Self::Text(text) if text.is_empty()))
    }

    /// With the significant digits that Excel shows. Any further ones are left by binary arithmetic.
    fn number(number: f64, padding: usize) -> Self {
        if !number.is_finite() {
            return Self::Error("#NUM!".into());
        }
        // Adding zero turns -0 into 0.
        let mut digits = (number + 0.0).to_string();
        if digits.len() > DIGITS {
            let rounded = format!("{number:.*e}", DIGITS - 1).parse::<f64>().ok();
            digits = rounded.filter(|it| it.is_finite()).unwrap_or(number).to_string();
        }
        if padding > 0 && digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return Self::Text(format!("{digits:0>padding$}"));
        }
        Self::Number(digits)
    }

    fn duration(days: f64) -> Self {
        match nanos_in(days).and_then(SignedDuration::try_from_nanos_i128) {
            Some(duration) => Self::Text(duration.to_string()),
            None => Self::Error(NO_DATE.into()),
        }
    }

    fn date(days: f64, notation: Notation, is_1904: bool) -> Self {
        let is_time = if notation.has_times {
            (0.0..=1.0).contains(&days)
        } else {
            !is_1904 && days > 0.0 && days < 1.0
        };
        // Excel's calendar has a 0 January and a 29 February in 1900.
        let since_day_zero = match days {
            _ if is_time => return Self::Time(nanos_in(days).unwrap_or_default()),
            _ if is_1904 => Some(days + DAYS_TO_1904),
            0.0..1.0 | 60.0..61.0 => None,
            1.0..60.0 => Some(days + 1.0),
            _ => Some(days),
        };
        let Some(nanos) = since_day_zero.and_then(nanos_in) else {
            return Self::Error(NO_DATE.into());
        };
        let has_time = notation.dates_have_times || nanos % DAY != 0;
        Self::Moment(Moment { nanos: DAY_ZERO + nanos, has_time, has_offset: false })
    }

    /// Its standard text.
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Text(text) | Self::Number(text) | Self::Error(text) => text.into(),
            Self::Bool(value) => value.to_string().into(),
            Self::Moment(moment) => moment.to_string().into(),
            Self::Time(nanos) => time_of_day_text(*nanos).unwrap_or_default().into(),
        }
    }
}

/// To the millisecond, which is the finest time that Excel keeps.
fn nanos_in(days: f64) -> Option<i128> {
    let millis = (days * (DAY / MILLISECOND) as f64).round();
    (days.abs() < END_OF_DAYS).then(|| millis as i128 * MILLISECOND)
}

/// The name that Excel gives a cell, such as `C7`. Both numbers count from 0.
pub(super) fn address(row: u32, column: u32) -> String {
    rust_xlsxwriter::utility::row_col_to_cell(row, column as u16)
}
