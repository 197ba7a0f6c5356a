//! The values of records, as the drivers give them.
//!
//! QueryDatabaseTable's state holds positions and checksums of these values. So their spelling is
//! part of the store's format, and what a writer needs otherwise is done in [`super::results`].

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::model::AttrType;
use crate::record::{JsonKind, Value};

/// A database's `text` for a value of type `ty`. What JSON has no other way to write stays text,
/// such as `NaN`.
pub(super) fn of_type<'a>(ty: &AttrType, text: Cow<'a, str>) -> Value<'a> {
    let widest = match JsonKind::of(ty) {
        // An integer may be past 63 bits.
        JsonKind::Number => AttrType::Decimal,
        JsonKind::Json => AttrType::Json,
        _ => return Value::new(JsonKind::Text, text),
    };
    Value::typed(&widest, text.clone()).unwrap_or(Value::new(JsonKind::Text, text))
}

/// Bytes in a record.
pub(super) fn base64(bytes: &[u8]) -> Value<'static> {
    Value::new(JsonKind::Text, STANDARD.encode(bytes))
}

/// Decodes PostgreSQL's hex format for bytes.
pub(super) fn from_hex(text: &str) -> Option<Vec<u8>> {
    data_encoding::HEXLOWER_PERMISSIVE.decode(text.strip_prefix("\\x")?.as_bytes()).ok()
}
