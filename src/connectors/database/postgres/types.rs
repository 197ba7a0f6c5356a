//! The types of PostgreSQL's columns.

use arrow_schema::DataType;
use tokio_postgres::types::{Kind, Type};

use super::Postgres;
use crate::connectors::database::connection::DbError;
use crate::connectors::database::dialect::{Dialect, joined};
use crate::connectors::database::sql_type::{MOST_SECOND_PLACES, Notation, SqlType, is_temporal};
use crate::connectors::database::table::Column;
use crate::model::AttrType;

/// The type modifier of a type that was declared without arguments.
pub(super) const NO_MODIFIER: i32 = -1;
/// An amount of `money` is an integer of 64 bits.
const MONEY_PRECISION: i32 = 19;
/// An array has no more dimensions, however many were declared.
const MOST_DIMENSIONS: i32 = 6;

impl Postgres {
    /// The columns of a statement's result.
    pub(super) fn columns(&self, of: &tokio_postgres::Statement) -> Result<Vec<Column>, DbError> {
        of.columns().iter().map(|column| self.column(column)).collect()
    }

    fn column(&self, column: &tokio_postgres::Column) -> Result<Column, DbError> {
        let ty = column.type_();
        let mut sql_type = match *ty {
            Type::MONEY => self.money()?,
            _ => sql_type(ty, column.type_modifier()),
        };
        if matches!(sql_type.ty, AttrType::List(_)) {
            for _ in 1..self.dimensions(column)?.min(MOST_DIMENSIONS) {
                sql_type = sql_type.list();
            }
        }
        let declared = joined([ty.schema(), ty.name()].map(|it| Dialect::Postgres.quote(it)), ".");
        Ok(Column { declared, ..Column::new(column.name(), sql_type) })
    }

    /// The session's locale decides the places and the point of `money`.
    fn money(&self) -> Result<SqlType, DbError> {
        let row = self.wait(self.client.query_typed_one("SELECT concat(0::money)", &[]))?;
        let zero: &str = row.get(0);
        let places = zero.matches('0').count().saturating_sub(1) as i32;
        let point = zero.split_once('0').and_then(|(_, rest)| rest.chars().next());
        let point = point.filter(|_| places > 0).unwrap_or('.');
        Ok(SqlType {
            notation: Notation::Money(point),
            ..SqlType::decimal(MONEY_PRECISION, places)
        })
    }

    /// How many dimensions an array was declared with. That is 0 unless it is a table's column.
    fn dimensions(&self, column: &tokio_postgres::Column) -> Result<i32, DbError> {
        const DIMENSIONS: &str =
            "SELECT attndims::int FROM pg_attribute WHERE attrelid = $1 AND attnum = $2";
        let Some((table, number)) = column.table_oid().zip(column.column_id()) else {
            return Ok(0);
        };
        let rows = self.wait(
            self.client.query_typed(DIMENSIONS, &[(&table, Type::OID), (&number, Type::INT2)]),
        )?;
        Ok(rows.first().map_or(0, |row| row.get(0)))
    }
}

/// `modifier` holds the arguments of a type such as `numeric(10,2)`.
pub(super) fn sql_type(ty: &Type, modifier: i32) -> SqlType {
    let time = |ty| SqlType::rounded(ty, if modifier < 0 { MOST_SECOND_PLACES } else { modifier });
    match (ty.kind(), ty.name()) {
        (Kind::Domain(base), _) => sql_type(base, modifier),
        (Kind::Enum(labels), _) if !labels.is_empty() => AttrType::OneOf(labels.clone()).into(),
        // Boxes are the one type with `;` between elements.
        (Kind::Array(element), _) if *element != Type::BOX => sql_type(element, modifier).list(),
        (Kind::Range(bound) | Kind::Multirange(bound), _) => {
            match sql_type(bound, NO_MODIFIER).ty {
                bound if is_temporal(&bound) => {
                    SqlType::written(AttrType::String, Notation::Range(bound))
                }
                _ => SqlType::parsed(),
            }
        }
        (_, "int2") => SqlType::number(DataType::Int16),
        (_, "int4") => SqlType::number(DataType::Int32),
        (_, "int8" | "oid") => AttrType::Int.into(),
        (_, "float4") => SqlType::number(DataType::Float32),
        (_, "float8") => AttrType::Float.into(),
        (_, "numeric") => numeric(modifier),
        (_, "bool") => AttrType::Bool.into(),
        (_, "date") => AttrType::Date.into(),
        (_, "time") => time(AttrType::Time),
        (_, "timestamp") => time(AttrType::DateTime),
        (_, "timestamptz") => time(AttrType::Timestamp),
        (_, "uuid") => AttrType::Uuid.into(),
        (_, "json" | "jsonb") => AttrType::Json.into(),
        (_, "bytea") => AttrType::Bytes.into(),
        (_, "text" | "varchar" | "bpchar" | "name" | "char" | "citext" | "xml") => {
            AttrType::String.into()
        }
        // Empty text is a value of these too.
        (_, "tsvector" | "tsquery" | "hstore" | "ltree" | "varbit") => AttrType::String.into(),
        _ => SqlType::parsed(),
    }
}

/// The modifier is 4 more than the precision in its upper half and a signed scale in its last 11 bits.
fn numeric(modifier: i32) -> SqlType {
    const SCALE_BITS: u32 = 11;
    match modifier - 4 {
        ..0 => AttrType::Decimal.into(),
        packed => {
            let unused = i32::BITS - SCALE_BITS;
            SqlType::decimal(packed >> 16, packed << unused >> unused)
        }
    }
}
