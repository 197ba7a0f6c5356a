//! Writes the rows of a result as records.

use std::io::Write;
use std::sync::Arc;

use arrow_schema::{DataType, Field};
use bigdecimal::BigDecimal;

use super::connection::Fetch;
use super::sql_type::{Notation, SqlType};
use super::table::Column;
use super::values::base64;
use crate::model::AttrType;
use crate::model::time::{DAY, Moment};
use crate::processor::records::{Refuse, Target};
use crate::processor::{Error, Result};
use crate::record::{self, JsonKind, Layout, Record, Schema, Value, Writer, arrow};

/// The columns of a result, as a writer is to have them.
pub(super) struct ResultColumns {
    layout: Arc<Layout>,
    types: Vec<SqlType>,
    /// Whether the file has types. If not, it gets the database's own text.
    is_typed: bool,
}

impl ResultColumns {
    pub fn new(columns: &[Column], writer: &Writer) -> Result<Self> {
        let layout = Layout::new(columns.iter().map(|it| it.name.as_str()))
            .map_err(|why| Error::BadData(format!("the result needs an `AS`: {why}")))?;
        let types = columns.iter().map(|it| it.sql_type.clone()).collect();
        Ok(Self { layout, types, is_typed: writer.needs_types() })
    }

    pub fn schema(&self) -> Schema {
        let column = |(name, sql_type): (&str, _)| (name.into(), self.column(name, sql_type));
        let given = Schema::given(self.layout.names().zip(&self.types).map(column));
        Schema { is_one_table: true, ..given }
    }

    fn column(&self, name: &str, sql_type: &SqlType) -> record::Column {
        let element = match (sql_type.element(), &sql_type.notation) {
            // An enum may gain labels.
            (AttrType::OneOf(labels), _) if !labels.is_empty() => &AttrType::String,
            (_, Notation::Money(_)) if !self.is_typed => &AttrType::String,
            (element, _) => element,
        };
        let mut field = match &sql_type.width {
            Some(width) => Field::new(name, width.clone(), true),
            None => arrow::field_of(name, element),
        };
        let mut ty = element.clone();
        let mut outer = &sql_type.ty;
        while let AttrType::List(inner) = outer {
            field = Field::new(name, DataType::List(field.with_name("element").into()), true);
            ty = AttrType::List(Box::new(ty));
            outer = inner;
        }
        let needs_values = [AttrType::Decimal, AttrType::NOTHING].contains(element)
            || sql_type.notation == Notation::AsGiven;
        if needs_values { record::Column::of(ty) } else { record::Column::stored(field.into()) }
    }

    /// Writes all rows from `fetch` to `out`, and counts them. Values past the columns are left out.
    pub fn write(
        &self,
        target: &mut Target,
        fetch: Fetch,
        refuse: Refuse,
        out: &mut (impl Write + Send),
    ) -> Result<u64> {
        let is_respelt =
            |it: &SqlType| matches!(it.notation, Notation::Money(_) | Notation::AsGiven);
        if !self.types.iter().any(is_respelt) {
            return target.write_table(&self.layout, fetch, refuse, out);
        }
        let mut fetched = Record::default();
        let mut fetch_standard = |row: &mut Record| {
            if !fetch(&mut fetched)? {
                return Ok(false);
            }
            self.standardize(&fetched, row);
            Ok(true)
        };
        target.write_table(&self.layout, &mut fetch_standard, refuse, out)
    }

    /// Fills `row` with the `fetched` values of the columns, as a writer is to have them.
    pub fn standardize(&self, fetched: &Record, row: &mut Record) {
        row.clear();
        row.set_layout(&self.layout);
        for (at, sql_type) in self.types.iter().enumerate() {
            let value = fetched.value(at);
            row.push(&self.standard(&value, sql_type).unwrap_or(value));
        }
    }

    /// `value` in the standard text of its type, if the database has another text for it.
    fn standard(&self, value: &Value, sql_type: &SqlType) -> Option<Value<'static>> {
        match (&sql_type.notation, &sql_type.ty) {
            _ if !value.kind.has_value() => None,
            // A reader would take the text for Base64.
            (Notation::AsGiven, AttrType::Bytes) => {
                let is_blob = value.kind == JsonKind::Text && value.json.is_empty();
                (!is_blob).then(|| base64(value.text.as_bytes()))
            }
            _ if !self.is_typed => None,
            (Notation::AsGiven, ty) if value.kind == JsonKind::Text => sqlite_time(&value.text, ty),
            (Notation::Money(_), _) => amount(&value.text, sql_type.places?),
            _ => None,
        }
    }
}

/// As SQLite's own functions read it: a date is its midnight, and a time without an offset is in UTC.
fn sqlite_time(text: &str, ty: &AttrType) -> Option<Value<'static>> {
    let moment = Moment::read(text)?;
    let (has_time, has_offset) = match ty {
        AttrType::Date if moment.nanos % DAY == 0 && !moment.has_offset => (false, false),
        AttrType::DateTime => (true, false),
        AttrType::Timestamp => (true, true),
        _ => return None,
    };
    Some(Value::new(JsonKind::Text, Moment { has_time, has_offset, ..moment }.to_string()))
}

/// The number in PostgreSQL's text for `money`, such as `-$1,234.50` or `(1.234,50 €)`.
fn amount(text: &str, places: i32) -> Option<Value<'static>> {
    let sign = if text.contains(['-', '(']) { "-" } else { "" };
    let digits: String = text.chars().filter(char::is_ascii_digit).collect();
    let number = BigDecimal::new(format!("{sign}{digits}").parse().ok()?, places.into());
    Some(Value::new(JsonKind::Number, number.to_plain_string()))
}
