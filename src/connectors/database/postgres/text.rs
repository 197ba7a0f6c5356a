//! Values in PostgreSQL's text format, which every type has, an extension's too.

use std::borrow::Cow;

use bytes::BytesMut;
use data_encoding::HEXLOWER;
use tokio_postgres::types::{self, Format, IsNull, ToSql, Type, to_sql_checked};

use super::array;
use super::binary::Coded;
use crate::connectors::database::values::{Cell, Class, base64, from_hex, in_utc};
use crate::record::{JsonKind, Value};

pub(super) fn class(ty: &Type) -> Class {
    match (ty.kind(), ty.name()) {
        (types::Kind::Domain(base), _) => class(base),
        (types::Kind::Enum(labels), _) => Class::Labels(labels.clone()),
        // Boxes are the one type with `;` between elements.
        (types::Kind::Array(element), _) if *element != Type::BOX => {
            Class::Array(class(element).into())
        }
        (_, "int2" | "int4" | "int8" | "oid") => Class::Int,
        (_, "numeric" | "float4" | "float8") => Class::Decimal,
        (_, "bool") => Class::Bool,
        (_, "timestamptz") => Class::Instant,
        (_, "timestamp") => Class::LocalTime,
        (_, "json" | "jsonb") => Class::Json,
        (_, "bytea") => Class::Bytes,
        (_, "text" | "varchar" | "bpchar" | "name" | "char" | "citext" | "xml") => Class::Text,
        // Empty text is a value of these too.
        (_, "tsvector" | "tsquery" | "hstore" | "ltree" | "varbit") => Class::Text,
        _ => Class::Other,
    }
}

/// What the server sent, in a session whose time zone is UTC and whose dates are ISO's.
pub(super) fn value<'a>(text: Option<&'a str>, class: &Class) -> Value<'a> {
    let Some(text) = text else { return Value::new(JsonKind::Null, "") };
    let respelt = match class {
        Class::Bool => Some(Value::new(JsonKind::Bool, if text == "t" { "true" } else { "false" })),
        Class::Instant => {
            text.strip_suffix("+00").map(|it| class.value((it.replacen(' ', "T", 1) + "Z").into()))
        }
        Class::LocalTime => Some(Value::new(JsonKind::Text, text.replacen(' ', "T", 1))),
        Class::Bytes => from_hex(text).map(|bytes| base64(&bytes)),
        Class::Array(element) => {
            array::to_json(text, element).map(|it| Value::new(JsonKind::Json, it))
        }
        _ => Some(class.value(text.into())),
    };
    respelt.unwrap_or(Value::new(JsonKind::Text, text))
}

/// `None` is NULL.
#[inline]
pub(super) fn of(cell: &Cell) -> Option<Cow<'_, str>> {
    Some(match cell {
        Cell::Null => return None,
        Cell::Bool(truth) => if *truth { "true" } else { "false" }.into(),
        Cell::Number(text) | Cell::Text(text) => text.into(),
        Cell::Bytes(bytes) => format!("\\x{}", HEXLOWER.encode(bytes)).into(),
    })
}

/// A parameter that the server reads as whatever type the statement needs.
#[derive(Debug)]
pub(super) struct Bound<'a>(pub &'a Cell);

impl ToSql for Bound<'_> {
    fn to_sql(&self, ty: &Type, out: &mut BytesMut) -> Coded<IsNull> {
        let Some(text) = of(self.0) else { return Ok(IsNull::Yes) };
        let text = if *ty == Type::TIMESTAMP { in_utc(&text) } else { Cow::Borrowed(&*text) };
        out.extend_from_slice(text.as_bytes());
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}
