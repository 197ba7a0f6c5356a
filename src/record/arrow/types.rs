//! Between our types and Arrow's, which also say how a value is stored.

use std::sync::Arc;

use arrow_schema::extension::{ExtensionType, Json, Uuid};
use arrow_schema::{DataType, Field, FieldRef, TimeUnit};

use crate::model::{AttrType, USUAL_PRECISION};

/// The places of a `decimal` of which nothing more is known. A quotient has as many.
pub(in crate::record) const USUAL_SCALE: u8 = 20;

/// How a column of type `ty` is stored, unless its source says otherwise.
pub(crate) fn field_of(name: &str, ty: &AttrType) -> Field {
    let field = |stored| Field::new(name, stored, true);
    let utc = || Some("UTC".into());
    field(match ty {
        AttrType::String | AttrType::OneOf(_) => DataType::Utf8,
        AttrType::Int => DataType::Int64,
        AttrType::Decimal => DataType::Decimal128(USUAL_PRECISION, USUAL_SCALE as i8),
        AttrType::FixedDecimal { precision: precision @ ..=USUAL_PRECISION, scale } => {
            DataType::Decimal128(*precision, *scale as i8)
        }
        AttrType::FixedDecimal { precision, scale } => {
            DataType::Decimal256(*precision, *scale as i8)
        }
        AttrType::Float => DataType::Float64,
        AttrType::Bool => DataType::Boolean,
        AttrType::Date => DataType::Date32,
        AttrType::Time => DataType::Time64(TimeUnit::Microsecond),
        AttrType::DateTime => DataType::Timestamp(TimeUnit::Microsecond, None),
        AttrType::DateTimeNanos => DataType::Timestamp(TimeUnit::Nanosecond, None),
        AttrType::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, utc()),
        AttrType::TimestampNanos => DataType::Timestamp(TimeUnit::Nanosecond, utc()),
        AttrType::Bytes => DataType::Binary,
        AttrType::Uuid => return field(DataType::FixedSizeBinary(16)).with_extension_type(Uuid),
        AttrType::Json => return field(DataType::Utf8).with_extension_type(Json::default()),
        // Parquet's own name for it.
        AttrType::List(element) => DataType::List(field_of("element", element).into()),
        AttrType::Object(members) => {
            DataType::Struct(members.iter().map(|(name, ty)| field_of(name, ty)).collect())
        }
    })
}

/// The type of the values in a column that is stored as `field`.
pub(crate) fn type_of(field: &Field) -> AttrType {
    let fixed = |precision, scale: i8| match u8::try_from(scale) {
        Ok(scale) => AttrType::FixedDecimal { precision, scale },
        Err(_) => AttrType::Decimal,
    };
    match plain(field.data_type()) {
        DataType::Boolean => AttrType::Bool,
        DataType::UInt64 => fixed(u64::MAX.ilog10() as u8 + 1, 0),
        integer if integer.is_integer() => AttrType::Int,
        float if float.is_floating() => AttrType::Float,
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
            fixed(precision, scale)
        }
        DataType::Date32 | DataType::Date64 => AttrType::Date,
        DataType::Time32(_) | DataType::Time64(_) => AttrType::Time,
        DataType::Timestamp(TimeUnit::Nanosecond, None) => AttrType::DateTimeNanos,
        DataType::Timestamp(TimeUnit::Nanosecond, Some(_)) => AttrType::TimestampNanos,
        DataType::Timestamp(_, None) => AttrType::DateTime,
        DataType::Timestamp(_, Some(_)) => AttrType::Timestamp,
        DataType::FixedSizeBinary(16) if is_uuid(field) => AttrType::Uuid,
        DataType::Binary | DataType::FixedSizeBinary(_) => AttrType::Bytes,
        DataType::Utf8 if is_json(field) => AttrType::Json,
        DataType::List(element) => AttrType::List(Box::new(type_of(&element))),
        DataType::Struct(members) if !members.is_empty() => {
            AttrType::Object(members.iter().map(|it| (it.name().clone(), type_of(it))).collect())
        }
        DataType::Struct(_) | DataType::Map(..) | DataType::Union(..) => AttrType::Json,
        _ => AttrType::String,
    }
}

/// As [`field_of`], but each part of `ty` that `stored` also has is stored as it is there.
pub(crate) fn keeping(stored: &Field, name: &str, ty: &AttrType) -> Field {
    if type_of(stored) == *ty {
        return stored.clone().with_name(name);
    }
    let (DataType::Struct(earlier), AttrType::Object(members)) = (stored.data_type(), ty) else {
        return field_of(name, ty);
    };
    let member = |(name, ty): &(String, AttrType)| match earlier.find(name) {
        Some((_, stored)) => keeping(stored, name, ty),
        None => field_of(name, ty),
    };
    Field::new_struct(name, Vec::from_iter(members.iter().map(member)), true)
}

pub(in crate::record) fn is_uuid(field: &Field) -> bool {
    field.extension_type_name() == Some(Uuid::NAME)
}

pub(in crate::record) fn is_json(field: &Field) -> bool {
    field.extension_type_name() == Some(Json::NAME)
}

/// The simplest of Arrow's several layouts for the same values. Arrays are cast to it and back.
pub(in crate::record) fn plain(stored: &DataType) -> DataType {
    match stored {
        DataType::Dictionary(_, values) => plain(values),
        DataType::RunEndEncoded(_, values) => plain(values.data_type()),
        DataType::LargeUtf8 | DataType::Utf8View => DataType::Utf8,
        DataType::LargeBinary | DataType::BinaryView => DataType::Binary,
        DataType::Decimal32(precision, scale) | DataType::Decimal64(precision, scale) => {
            DataType::Decimal128(*precision, *scale)
        }
        DataType::List(element)
        | DataType::LargeList(element)
        | DataType::ListView(element)
        | DataType::LargeListView(element)
        | DataType::FixedSizeList(element, _) => DataType::List(plain_field(element)),
        DataType::Struct(members) => DataType::Struct(members.iter().map(plain_field).collect()),
        DataType::Map(entry, is_sorted) => DataType::Map(plain_field(entry), *is_sorted),
        other => other.clone(),
    }
}

pub(in crate::record) fn plain_field(field: &FieldRef) -> FieldRef {
    Arc::new(Field::clone(field).with_data_type(plain(field.data_type())))
}

/// `field`, with what `change` makes of each field in it that has no members, in order. A union counts
/// as one such field.
pub(in crate::record) fn with_leaves(
    field: &Field,
    change: &mut impl FnMut(Field) -> Field,
) -> Field {
    let mut inner = |field: &FieldRef| Arc::new(with_leaves(field, change));
    let ty = match field.data_type() {
        DataType::List(element) => DataType::List(inner(element)),
        DataType::LargeList(element) => DataType::LargeList(inner(element)),
        DataType::ListView(element) => DataType::ListView(inner(element)),
        DataType::LargeListView(element) => DataType::LargeListView(inner(element)),
        DataType::FixedSizeList(element, size) => DataType::FixedSizeList(inner(element), *size),
        DataType::Map(entry, is_sorted) => DataType::Map(inner(entry), *is_sorted),
        DataType::Struct(members) if !members.is_empty() => {
            DataType::Struct(members.iter().map(inner).collect())
        }
        _ => return change(field.clone()),
    };
    field.clone().with_data_type(ty)
}
