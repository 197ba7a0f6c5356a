//! The keys and values in a Parquet file's footer.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields, TimeUnit};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, encode_arrow_schema, parquet_to_arrow_schema};
use parquet::basic::LogicalType;
use parquet::errors::Result;
use parquet::file::metadata::KeyValue;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::columns::storable;
use crate::record::Schema;
use crate::record::arrow::{Note, with_leaves};
use crate::record::schema::{Header, Origin};

/// The metadata of a file with the schema `ty`. The source's own is kept as far as it is still true.
pub(super) fn of(schema: &Schema, ty: &TypePtr) -> Result<Vec<KeyValue>> {
    if let Some(Header::Parquet(metadata)) = schema.unchanged_header() {
        return Ok(metadata.clone());
    }
    let mut metadata = Vec::new();
    // Polars reads some types in another way once a file has Arrow's schema, even the usual one.
    let mut had_arrow_schema = false;
    if let Some(Origin { fields, header: Header::Parquet(earlier) }) = schema.origin.as_deref() {
        let holds = |it: &&KeyValue| is_true_geo(it, fields, schema) || is_crs(&it.key, ty);
        metadata.extend(earlier.iter().filter(holds).cloned());
        had_arrow_schema = earlier.iter().any(|entry| entry.key == ARROW_SCHEMA_META_KEY);
    }
    let refined = |field: &Arc<Field>| {
        with_leaves(field, &mut |leaf| {
            // The types that Arrow's readers give these.
            let leaf = match Note::of(&leaf) {
                Some(Note::Int96) => {
                    leaf.with_data_type(DataType::Timestamp(TimeUnit::Nanosecond, None))
                }
                Some(Note::Interval) => leaf.with_data_type(DataType::FixedSizeBinary(12)),
                _ => storable(leaf),
            };
            Note::take_off(leaf)
        })
    };
    let refined = Fields::from_iter(schema.to_arrow().fields().iter().map(refined));
    let usual = parquet_to_arrow_schema(&SchemaDescriptor::new(ty.clone()), None)?;
    if had_arrow_schema || says_more(&refined, usual.fields()) {
        let text = encode_arrow_schema(&arrow_schema::Schema::new(refined));
        metadata.push(KeyValue::new(ARROW_SCHEMA_META_KEY.into(), text));
    }
    Ok(metadata)
}

/// Whether Arrow's schema has something that Parquet's lacks, such as a time zone or a dictionary.
fn says_more(refined: &Fields, usual: &Fields) -> bool {
    refined.iter().zip(usual).any(|(refined, usual)| {
        !refined.data_type().equals_datatype(usual.data_type())
            || refined.extension_type_name() != usual.extension_type_name()
    })
}

/// Whether `entry` is GeoParquet's, and the columns that it describes are still the `earlier` ones.
fn is_true_geo(entry: &KeyValue, earlier: &Fields, schema: &Schema) -> bool {
    let text = entry.value.as_deref().filter(|_| entry.key == "geo").unwrap_or_default();
    let geo: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
    let is_kept = |name: &String| {
        let now = schema.columns.get(name).and_then(|column| column.stored.as_ref());
        now.is_some() && now == earlier.find(name).map(|(_, field)| field)
    };
    geo["columns"].as_object().is_some_and(|columns| columns.keys().all(is_kept))
}

/// Whether a column in `ty` has its coordinate system in the metadata, under `key`.
fn is_crs(key: &str, ty: &Type) -> bool {
    let crs = match (ty, ty.get_basic_info().logical_type_ref()) {
        (Type::GroupType { fields, .. }, _) => return fields.iter().any(|it| is_crs(key, it)),
        (_, Some(LogicalType::Geometry(it))) => it.crs.as_deref(),
        (_, Some(LogicalType::Geography(it))) => it.crs.as_deref(),
        _ => None,
    };
    crs.and_then(|crs| crs.strip_prefix("projjson:")) == Some(key)
}
