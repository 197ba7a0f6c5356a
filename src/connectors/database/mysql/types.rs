//! MySQL's types and values.

use std::borrow::Cow;

use mysql::consts::ColumnType;

use crate::connectors::database::dialect::Dialect;
use crate::connectors::database::table::Column;
use crate::connectors::database::values::{Cell, Class, base64};
use crate::processor::{Error, Result};
use crate::record::{JsonKind, Value};

/// The number of the character set of bytes.
const BINARY: u16 = 63;
/// The endings of the names of binary and spatial types.
const BINARY_TYPES: [&str; 5] = ["blob", "binary", "point", "string", "polygon"];

/// To MariaDB, JSON is text with a check.
pub(super) fn is_json(definition: &str, column: &str) -> bool {
    definition.contains(&format!("CHECK (json_valid({}))", Dialect::Mysql.quote(column)))
}

/// The class of a table's column, from a type such as `int(11) unsigned`.
pub(super) fn declared_class(ty: &str) -> Class {
    match ty.split(['(', ' ']).next().unwrap_or_default() {
        "tinyint" | "smallint" | "mediumint" | "int" | "bigint" | "bit" | "year" => Class::Int,
        "decimal" => Class::Decimal,
        "datetime" | "timestamp" => Class::LocalTime,
        "json" => Class::Json,
        "char" | "varchar" => Class::Text,
        "enum" => Class::Labels(labels(ty).collect()),
        "set" => Class::Labels(labels(ty).chain([String::new()]).collect()),
        name if name.ends_with("text") => Class::Text,
        name if BINARY_TYPES.iter().any(|it| name.ends_with(it)) => Class::Bytes,
        name if name.starts_with("geom") => Class::Bytes,
        _ => Class::Other,
    }
}

/// The labels of a type such as `enum('a','b')`.
fn labels(ty: &str) -> impl Iterator<Item = String> {
    let list = ty.split_once("('").and_then(|(_, rest)| rest.rsplit_once("')"));
    list.unwrap_or_default().0.split("','").map(|it| it.replace("''", "'"))
}

pub(super) fn result_class(column: &mysql::Column) -> Class {
    use ColumnType::*;
    match column.column_type() {
        MYSQL_TYPE_TINY | MYSQL_TYPE_SHORT | MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG => Class::Int,
        MYSQL_TYPE_LONGLONG | MYSQL_TYPE_YEAR | MYSQL_TYPE_BIT => Class::Int,
        MYSQL_TYPE_NEWDECIMAL | MYSQL_TYPE_FLOAT | MYSQL_TYPE_DOUBLE => Class::Decimal,
        MYSQL_TYPE_TIMESTAMP => Class::Instant,
        MYSQL_TYPE_DATETIME => Class::LocalTime,
        MYSQL_TYPE_DATE | MYSQL_TYPE_TIME | MYSQL_TYPE_NULL => Class::Other,
        MYSQL_TYPE_JSON => Class::Json,
        _ if column.character_set() == BINARY => Class::Bytes,
        _ => Class::Text,
    }
}

pub(super) fn value<'a>(
    cell: &'a mysql::Value,
    column: &Column,
    ty: ColumnType,
) -> Result<Value<'a>> {
    let fraction = |micros: u32| format!(".{micros:06}").trim_end_matches(['0', '.']).to_owned();
    let text: Cow<str> = match *cell {
        mysql::Value::NULL => return Ok(Value::new(JsonKind::Null, "")),
        mysql::Value::Bytes(ref bytes) if column.class == Class::Bytes => return Ok(base64(bytes)),
        mysql::Value::Bytes(ref bits) if ty == ColumnType::MYSQL_TYPE_BIT => {
            bits.iter().fold(0_u64, |all, byte| all << 8 | u64::from(*byte)).to_string().into()
        }
        mysql::Value::Bytes(ref bytes) => str::from_utf8(bytes).map_err(Error::bad_data)?.into(),
        mysql::Value::Int(number) => number.to_string().into(),
        mysql::Value::UInt(number) => number.to_string().into(),
        mysql::Value::Float(number) => format!("{number:?}").into(),
        mysql::Value::Double(number) => format!("{number:?}").into(),
        mysql::Value::Date(year, month, day, hour, minute, second, micros) => {
            let date = format!("{year:04}-{month:02}-{day:02}");
            let time = format!("T{hour:02}:{minute:02}:{second:02}{}", fraction(micros));
            match column.class {
                // The zero date is no point in time, and is read back only without a zone.
                Class::Instant if month > 0 => date + &time + "Z",
                Class::Instant | Class::LocalTime => date + &time,
                _ => date,
            }
            .into()
        }
        mysql::Value::Time(is_negative, days, hours, minute, second, micros) => {
            let sign = if is_negative { "-" } else { "" };
            let hours = days * 24 + u32::from(hours);
            format!("{sign}{hours:02}:{minute:02}:{second:02}{}", fraction(micros)).into()
        }
    };
    Ok(column.class.value(text))
}

pub(super) fn bound(cell: &Cell) -> mysql::Value {
    match cell {
        Cell::Null => mysql::Value::NULL,
        Cell::Bool(truth) => mysql::Value::Int((*truth).into()),
        Cell::Number(text) => {
            let whole = text.parse().map(mysql::Value::Int);
            whole.or_else(|_| text.parse().map(mysql::Value::UInt)).unwrap_or_else(|_| text.into())
        }
        Cell::Text(text) => text.into(),
        Cell::Bytes(bytes) => bytes.into(),
    }
}
