//! The type of a database's column.

use arrow_schema::DataType;

use crate::model::{AttrType, USUAL_PRECISION};

/// PostgreSQL and MySQL keep no more digits of a second.
pub(super) const MOST_SECOND_PLACES: i32 = 6;
/// With more places than this, a decimal of the usual precision has little room before its point.
const ROOMY_SCALE: i32 = 20;

/// The type of a column's values, and what else the database does with them. For an array, the other
/// fields describe its elements.
#[derive(Clone, Debug)]
pub(super) struct SqlType {
    /// It is [`AttrType::NOTHING`] if each value brings its own type.
    pub ty: AttrType,
    /// How a file stores a number that does not have the usual 64 bits.
    pub width: Option<DataType>,
    /// The database rounds a number, or the seconds of a time, to this many places.
    pub places: Option<i32>,
    pub notation: Notation,
}

/// How the database's text for a value differs from the standard text of its type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Notation {
    Standard,
    /// The database parses the text, which is never empty. Examples are an interval and an address.
    Parsed,
    /// The same, for a range whose bounds have this type.
    Range(AttrType),
    /// An amount in the server's locale, such as `$1,234.50`, with this decimal point.
    Money(char),
    /// A type that SQLite does not know. The column holds any text.
    Unknown,
    /// A time or a blob in SQLite, which keeps whichever text or number it is given.
    AsGiven,
}

impl Default for SqlType {
    fn default() -> Self {
        AttrType::NOTHING.into()
    }
}

impl From<AttrType> for SqlType {
    fn from(ty: AttrType) -> Self {
        Self::written(ty, Notation::Standard)
    }
}

impl SqlType {
    pub fn written(ty: AttrType, notation: Notation) -> Self {
        Self { ty, width: None, places: None, notation }
    }

    /// A type that records have only as text, and whose text the database judges.
    pub fn parsed() -> Self {
        Self::written(AttrType::String, Notation::Parsed)
    }

    /// An integer or a float.
    pub fn number(width: DataType) -> Self {
        let ty = if width.is_integer() { AttrType::Int } else { AttrType::Float };
        Self { width: Some(width), ..ty.into() }
    }

    /// `NUMERIC(precision, scale)`, whose scale may be negative or above its precision. The type has
    /// no more than the usual precision, since DuckDB would read a wider decimal as a float.
    pub fn decimal(precision: i32, scale: i32) -> Self {
        let fraction = scale.max(0);
        let digits = precision.saturating_sub(scale).max(0).saturating_add(fraction);
        let usual = i32::from(USUAL_PRECISION);
        let ty = if digits == 0 || digits > usual && fraction > ROOMY_SCALE {
            AttrType::Decimal
        } else {
            AttrType::FixedDecimal { precision: digits.min(usual) as u8, scale: fraction as u8 }
        };
        Self::rounded(ty, scale)
    }

    pub fn rounded(ty: AttrType, places: i32) -> Self {
        Self { places: Some(places), ..ty.into() }
    }

    /// An array of this type.
    pub fn list(self) -> Self {
        Self { ty: AttrType::List(Box::new(self.ty)), ..self }
    }

    /// The type of its single values, however many lists they lie in.
    pub fn element(&self) -> &AttrType {
        let mut ty = &self.ty;
        while let AttrType::List(element) = ty {
            ty = element;
        }
        ty
    }
}

/// The numbers in a declared type such as `decimal(10, 2)`.
pub(super) fn arguments(declared: &str) -> Vec<i32> {
    let inside = declared.split(['(', ')']).nth(1).unwrap_or_default();
    inside.split(',').map_while(|number| number.trim().parse().ok()).collect()
}

/// Whether it is a date, a time of day or both.
pub(super) fn is_temporal(ty: &AttrType) -> bool {
    matches!(ty.base(), AttrType::Date | AttrType::Time | AttrType::DateTime | AttrType::Timestamp)
}
