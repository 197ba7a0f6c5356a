//! Converts the values of records to the values of columns.
//!
//! A value is refused if the database would have to guess what it means, or would round it.

mod forms;
mod times;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bigdecimal::{BigDecimal, Zero};

pub(super) use self::times::in_utc;
use super::dialect::Dialect;
use super::postgres::array;
use super::sql_type::{Notation, SqlType, is_temporal};
use super::values::from_hex;
use crate::flow::words::quoted;
use crate::model::{AttrType, Digits};
use crate::record::{JsonKind, Reader, Value};

/// The types that JSON writes as strings, and whose text is not meant as JSON.
const JSON_STRINGS: [AttrType; 6] = [
    AttrType::Timestamp,
    AttrType::DateTime,
    AttrType::Date,
    AttrType::Time,
    AttrType::Uuid,
    AttrType::Float,
];

/// A value on its way into a database.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Cell {
    Null,
    Bool(bool),
    /// With its digits as they were written.
    Number(String),
    Text(String),
    Bytes(Vec<u8>),
}

impl Cell {
    /// `value`, where no column says which type it should have.
    pub fn untyped(value: &Value) -> Self {
        match value.kind {
            JsonKind::Absent | JsonKind::Null => Self::Null,
            JsonKind::Number => Self::Number(value.text.to_string()),
            JsonKind::Bool => Self::Bool(value.text == "true"),
            JsonKind::Text | JsonKind::Json => Self::Text(value.text.to_string()),
        }
    }

    /// The bytes that `text` spells, or else what is wrong with it.
    pub fn bytes(text: &str) -> Result<Self, String> {
        let bytes = from_hex(text).or_else(|| STANDARD.decode(text).ok());
        bytes.map(Self::Bytes).ok_or_else(|| is_not(text, "bytes in base64, or in hex after `\\x`"))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Converter<'a> {
    pub dialect: Dialect,
    /// What read the values, if they come from records. It knows their time zone.
    pub reader: Option<&'a Reader>,
    /// Whether the database may round a value to its column's places.
    pub may_round: bool,
}

impl Converter<'_> {
    /// For values that are bound to a statement, whose SQL decides about rounding.
    pub fn for_statement(dialect: Dialect) -> Self {
        Self { dialect, reader: None, may_round: true }
    }

    /// `value` for a column, or else what is wrong with it.
    #[inline]
    pub fn cell(self, value: &Value, column: &SqlType) -> Result<Cell, String> {
        self.cell_of_type(value, &column.ty, column)
    }

    /// The same for a part of a column's value, such as an element, that has the type `ty`.
    #[inline]
    pub fn cell_of_type(
        self,
        value: &Value,
        ty: &AttrType,
        column: &SqlType,
    ) -> Result<Cell, String> {
        let text = &*value.text;
        let trimmed = text.trim();
        let is_json_string = value.kind == JsonKind::Text && !value.json.is_empty();
        Ok(match (ty.base(), &column.notation) {
            _ if !value.kind.has_value() => Cell::Null,
            (AttrType::OneOf(labels), _) if labels.is_empty() => Cell::untyped(value),
            (AttrType::String, Notation::Standard) => Cell::Text(text.into()),
            (AttrType::Json, _) if !value.json.is_empty() => Cell::Text(value.json.to_string()),
            (AttrType::Bytes, _) if is_json_string && text.is_empty() => Cell::Bytes(Vec::new()),
            (_, Notation::Unknown) if is_json_string || !text.is_empty() => Cell::Text(text.into()),
            (AttrType::OneOf(_), _) if ty.admits(text) => Cell::Text(text.into()),
            // MySQL would take it as the number of a label.
            (AttrType::OneOf(_), _) if trimmed.parse::<i128>().is_ok() && !ty.admits(trimmed) => {
                return Err(is_not(text, "one of the column's labels"));
            }
            // CSV has no other way to leave a value out.
            _ if trimmed.is_empty() => Cell::Null,
            (AttrType::Int, _) => Cell::Number(whole_number(trimmed)?),
            (AttrType::Decimal, Notation::Money(point)) => self.money(value, *point, column)?,
            (AttrType::Decimal | AttrType::Float, _) => Cell::Number(self.number(trimmed, column)?),
            (AttrType::Bool, _) => {
                Cell::Bool(truth(trimmed).ok_or_else(|| is_not(text, "true or false"))?)
            }
            (AttrType::Json, _) => Cell::Text(json(value)?),
            (AttrType::Bytes, _) => Cell::bytes(trimmed)?,
            (AttrType::List(_), _) => Cell::Text(array::from_text(trimmed, column, self)?),
            (_, Notation::Range(bound)) => Cell::Text(self.literal(trimmed, bound, column)?),
            (ty, _) if is_temporal(ty) => Cell::Text(self.time(trimmed, ty, column)?),
            _ => Cell::Text(trimmed.into()),
        })
    }

    /// PostgreSQL's own `text` for an array or a range, once each date or decimal in it is checked.
    pub fn literal(self, text: &str, part: &AttrType, column: &SqlType) -> Result<String, String> {
        if !is_temporal(part) && *part.base() != AttrType::Decimal {
            return Ok(text.into());
        }
        let single = SqlType { places: column.places, ..part.clone().into() };
        // An array may start with its bounds, as in `[0:1]={1,2}`.
        let values = text.rsplit('=').next().unwrap_or(text);
        for value in values.split(['{', '}', '[', ']', '(', ')', ',', '"']).map(str::trim) {
            if !["null", "empty"].iter().any(|word| value.eq_ignore_ascii_case(word)) {
                let checked = self.cell(&Value::new(JsonKind::Text, value), &single);
                checked.map_err(|how| format!("has an element that {how}"))?;
            }
        }
        Ok(text.into())
    }

    #[inline]
    fn number(self, text: &str, column: &SqlType) -> Result<String, String> {
        if text.parse::<f64>().is_err() {
            return Err(is_not(text, "a number"));
        }
        let places = || match column.places {
            // The column rounds to tens, hundreds and so on.
            Some(..0) => {
                let number = text.parse::<BigDecimal>().ok().filter(|it| !it.is_zero())?;
                Some(number.normalized().fractional_digit_count())
            }
            _ => Digits::of(text).map(|digits| digits.fraction.into()),
        };
        self.check_places(text, column, places)?;
        Ok(text.into())
    }

    /// The server reads an amount in its own locale, where `.` may stand between thousands.
    fn money(self, value: &Value, point: char, column: &SqlType) -> Result<Cell, String> {
        let text = value.text.trim();
        let is_number =
            value.kind == JsonKind::Number || point == '.' && Digits::of(text).is_some();
        if !is_number {
            return Ok(Cell::Text(text.into()));
        }
        Ok(Cell::Text(self.number(text, column)?.replace('.', &point.to_string())))
    }

    /// Fails if `text` has more `places` than its column keeps.
    #[inline]
    fn check_places(
        self,
        text: &str,
        column: &SqlType,
        places: impl FnOnce() -> Option<i64>,
    ) -> Result<(), String> {
        match column.places.filter(|_| !self.may_round) {
            Some(most) if places().is_some_and(|places| places > most.into()) => Err(format!(
                "is {}, which has more digits than its column keeps; to let the database round it, \
                 set `extra_digits: round`",
                quoted(text)
            )),
            _ => Ok(()),
        }
    }
}

fn is_not(text: &str, what: &str) -> String {
    format!("is {}, which is not {what}", quoted(text))
}

fn whole_number(text: &str) -> Result<String, String> {
    if text.parse::<i128>().is_ok() {
        return Ok(text.into());
    }
    // MySQL's booleans are integers.
    match ["false", "true"].iter().position(|word| text.eq_ignore_ascii_case(word)) {
        Some(number) => Ok(number.to_string()),
        None => Value::typed(&AttrType::Int, text.into()).map(|it| it.text.into()),
    }
}

fn truth(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "on" | "1" => Some(true),
        "false" | "f" | "no" | "n" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// Text that does not come from a JSON string is read as JSON, since CSV has JSON only as text.
fn json(value: &Value) -> Result<String, String> {
    let text = &*value.text;
    if value.kind != JsonKind::Text || AttrType::Json.admits(text) {
        Ok(text.into())
    } else if JSON_STRINGS.iter().any(|ty| ty.admits(text)) {
        Ok(value.to_json())
    } else {
        Err(is_not(text, "JSON"))
    }
}
