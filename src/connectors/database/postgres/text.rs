//! Values in PostgreSQL's text format, which every type has, an extension's too.

use std::borrow::Cow;

use bytes::BytesMut;
use data_encoding::HEXLOWER;
use tokio_postgres::types::{Format, IsNull, ToSql, Type, to_sql_checked};

use super::array;
use super::binary::Coded;
use crate::connectors::database::cells::{Cell, in_utc};
use crate::connectors::database::sql_type::{Notation, SqlType};
use crate::connectors::database::values::{base64, from_hex, of_type};
use crate::model::AttrType;
use crate::record::{JsonKind, Value};

/// What the server sent for a value of type `ty` in `column`. The session's time zone is UTC, and its
/// dates are ISO's.
pub(super) fn value<'a>(text: Option<&'a str>, ty: &AttrType, column: &SqlType) -> Value<'a> {
    let Some(text) = text else { return Value::new(JsonKind::Null, "") };
    let with_t = |text: &str| text.replacen(' ', "T", 1);
    let respelt = match ty {
        _ if column.notation != Notation::Standard && !ty.is_nested() => None,
        AttrType::Bool => {
            Some(Value::new(JsonKind::Bool, if text == "t" { "true" } else { "false" }))
        }
        AttrType::Timestamp => {
            text.strip_suffix("+00").map(|it| Value::new(JsonKind::Text, with_t(it) + "Z"))
        }
        AttrType::DateTime => Some(Value::new(JsonKind::Text, with_t(text))),
        AttrType::Bytes => from_hex(text).map(|bytes| base64(&bytes)),
        AttrType::List(_) => array::to_json(text, column).map(|it| Value::new(JsonKind::Json, it)),
        _ => Some(of_type(ty, text.into())),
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
