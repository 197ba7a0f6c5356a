//! MySQL's types and values.

use std::borrow::Cow;

use arrow_schema::DataType;
use mysql::consts::{ColumnFlags, ColumnType};

use crate::connectors::database::cells::Cell;
use crate::connectors::database::dialect::Dialect;
use crate::connectors::database::sql_type::{SqlType, arguments};
use crate::connectors::database::table::Column;
use crate::connectors::database::values::{base64, of_type};
use crate::model::AttrType;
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

/// The type of a table's column, from a declaration such as `int(11) unsigned`.
pub(super) fn declared_type(declared: &str) -> SqlType {
    let time = |ty| SqlType::rounded(ty, arguments(declared).first().copied().unwrap_or(0));
    let name = declared.split(['(', ' ']).next().unwrap_or_default();
    match (name, &arguments(declared)[..]) {
        ("tinyint" | "smallint" | "mediumint" | "int" | "bigint" | "bit" | "year", _) => {
            AttrType::Int.into()
        }
        ("decimal", &[precision, scale]) => SqlType::decimal(precision, scale),
        ("float" | "double", &[_, places]) => SqlType::rounded(AttrType::Float, places),
        ("float" | "double", _) => AttrType::Float.into(),
        ("date", _) => AttrType::Date.into(),
        ("time", _) => time(AttrType::Time),
        ("datetime", _) => time(AttrType::DateTime),
        ("timestamp", _) => time(AttrType::Timestamp),
        ("json", _) => AttrType::Json.into(),
        ("char" | "varchar", _) => AttrType::String.into(),
        ("enum", _) => AttrType::OneOf(labels(declared).collect()).into(),
        ("set", _) => AttrType::OneOf(labels(declared).chain([String::new()]).collect()).into(),
        _ if name.ends_with("text") => AttrType::String.into(),
        _ if BINARY_TYPES.iter().any(|it| name.ends_with(it)) => AttrType::Bytes.into(),
        _ if name.starts_with("geom") => AttrType::Bytes.into(),
        _ => SqlType::parsed(),
    }
}

/// The labels of a type such as `enum('a','b')`.
fn labels(ty: &str) -> impl Iterator<Item = String> {
    let list = ty.split_once("('").and_then(|(_, rest)| rest.rsplit_once("')"));
    list.unwrap_or_default().0.split("','").map(|it| it.replace("''", "'"))
}

/// The type of a result's column, or of a statement's parameter.
pub(super) fn result_type(column: &mysql::Column) -> SqlType {
    use ColumnType::*;
    let is_unsigned = column.flags().contains(ColumnFlags::UNSIGNED_FLAG);
    let integer = |signed, unsigned| SqlType::number(if is_unsigned { unsigned } else { signed });
    match column.column_type() {
        MYSQL_TYPE_TINY => integer(DataType::Int8, DataType::UInt8),
        MYSQL_TYPE_SHORT => integer(DataType::Int16, DataType::UInt16),
        MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG => integer(DataType::Int32, DataType::UInt32),
        MYSQL_TYPE_LONGLONG => integer(DataType::Int64, DataType::UInt64),
        MYSQL_TYPE_YEAR => SqlType::number(DataType::Int16),
        MYSQL_TYPE_BIT if column.column_length() < u64::BITS => AttrType::Int.into(),
        MYSQL_TYPE_BIT => SqlType::number(DataType::UInt64),
        MYSQL_TYPE_NEWDECIMAL => {
            // The length has room for the point and the sign.
            let scale = i32::from(column.decimals());
            let length = i32::try_from(column.column_length()).unwrap_or(i32::MAX);
            SqlType::decimal(length - i32::from(scale > 0) - i32::from(!is_unsigned), scale)
        }
        MYSQL_TYPE_FLOAT => SqlType::number(DataType::Float32),
        MYSQL_TYPE_DOUBLE => AttrType::Float.into(),
        MYSQL_TYPE_DATE => AttrType::Date.into(),
        MYSQL_TYPE_TIME => AttrType::Time.into(),
        MYSQL_TYPE_DATETIME => AttrType::DateTime.into(),
        MYSQL_TYPE_TIMESTAMP => AttrType::Timestamp.into(),
        MYSQL_TYPE_JSON => AttrType::Json.into(),
        MYSQL_TYPE_NULL => AttrType::String.into(),
        _ if column.character_set() == BINARY => AttrType::Bytes.into(),
        _ => AttrType::String.into(),
    }
}

pub(super) fn value<'a>(
    cell: &'a mysql::Value,
    column: &Column,
    ty: ColumnType,
) -> Result<Value<'a>> {
    let wanted = &column.sql_type.ty;
    let fraction = |micros: u32| format!(".{micros:06}").trim_end_matches(['0', '.']).to_owned();
    let text: Cow<str> = match *cell {
        mysql::Value::NULL => return Ok(Value::new(JsonKind::Null, "")),
        mysql::Value::Bytes(ref bytes) if *wanted == AttrType::Bytes => return Ok(base64(bytes)),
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
            match wanted {
                // The zero date is no point in time, and is read back only without a zone.
                AttrType::Timestamp if month > 0 => date + &time + "Z",
                AttrType::Timestamp | AttrType::DateTime => date + &time,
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
    Ok(of_type(wanted, text))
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
