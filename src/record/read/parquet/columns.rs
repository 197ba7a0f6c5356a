//! The columns of a Parquet file, as Arrow's fields.

use std::sync::Arc;

use arrow_schema::extension::{Json, Uuid};
use arrow_schema::{DataType, Field, Fields, IntervalUnit, TimeUnit};
use parquet::arrow::{
    FieldLevels, ProjectionMask, parquet_to_arrow_field_levels, parquet_to_arrow_schema,
};
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::survey::Survey;
use crate::record::arrow::{Form, Note, plain, with_leaves};
use crate::record::write::parquet::{EDGE_ALGORITHMS, like};
use crate::record::{MAX_DEPTH, json};

pub(super) struct Columns {
    /// As the rest of the flow knows them.
    pub stored: Fields,
    /// As they are decoded.
    pub decoded: Fields,
    pub levels: FieldLevels,
}

impl Columns {
    pub fn of(survey: &Survey) -> Result<Self> {
        let file = survey.footer.file_metadata();
        let mut notes = Vec::new();
        let schema = SchemaDescriptor::new(readable(file.schema(), &mut notes)?);
        // Arrow's schema in the metadata only refines the types, so a wrong one does no harm.
        let refined = parquet_to_arrow_schema(&schema, file.key_value_metadata())
            .or_else(|_| parquet_to_arrow_schema(&schema, None))?;
        let mut leaves = notes.into_iter().enumerate();
        let mut failure = None;
        let mut stored = Vec::new();
        let mut decoded = Vec::new();
        for field in refined.fields() {
            let field = with_leaves(field, &mut |leaf| {
                let Some((column, note)) = leaves.next() else { return leaf };
                let stored = stored_leaf(leaf.clone(), survey, column, note);
                stored.map_err(|error| failure = Some(error)).unwrap_or(leaf)
            });
            if let Some(error) = failure {
                return Err(error);
            }
            let simplest = field.clone().with_data_type(plain(field.data_type()));
            if depth(simplest.data_type()) > MAX_DEPTH {
                return Err(ParquetError::General(json::too_deep()));
            }
            decoded.push(with_leaves(&simplest, &mut decoded_leaf));
            stored.push(field);
        }
        let decoded = Fields::from(decoded);
        let levels = parquet_to_arrow_field_levels(&schema, ProjectionMask::all(), Some(&decoded))?;
        Ok(Self { stored: stored.into(), decoded, levels })
    }
}

/// `ty`, changed so that the crate decodes all of each value. Adds to `notes` for each leaf.
fn readable(ty: &Type, notes: &mut Vec<Option<Note>>) -> Result<TypePtr> {
    if let Type::GroupType { basic_info, fields } = ty {
        let first = notes.len();
        let fields = fields.iter().map(|it| readable(it, notes)).collect::<Result<_>>()?;
        if let Some(LogicalType::Variant(variant)) = basic_info.logical_type_ref()
            && let Some(note) = notes.get_mut(first)
        {
            *note = Some(Note::Variant { version: variant.specification_version });
        }
        return Ok(Arc::new(Type::GroupType { basic_info: basic_info.clone(), fields }));
    }
    let note = note_of(ty);
    let is_unknown =
        matches!(ty.get_basic_info().logical_type_ref(), Some(LogicalType::_Unknown { .. }));
    let changed = match (&note, ty) {
        (Some(Note::Int96 | Note::Interval), _) => {
            like(ty, Physical::FIXED_LEN_BYTE_ARRAY).with_length(12).build()?
        }
        (Some(Note::ParquetEnum), _) => {
            like(ty, Physical::BYTE_ARRAY).with_logical_type(Some(LogicalType::String)).build()?
        }
        // A logical type from a later version of the format is passed over.
        (None, Type::PrimitiveType { physical_type, type_length, .. }) if is_unknown => {
            like(ty, *physical_type).with_length(*type_length).build()?
        }
        _ => ty.clone(),
    };
    notes.push(note);
    Ok(Arc::new(changed))
}

fn note_of(leaf: &Type) -> Option<Note> {
    let info = leaf.get_basic_info();
    Some(match (info.logical_type_ref(), info.converted_type()) {
        (None, _) if leaf.get_physical_type() == Physical::INT96 => Note::Int96,
        (_, ConvertedType::INTERVAL) => Note::Interval,
        (_, ConvertedType::ENUM) => Note::ParquetEnum,
        (_, ConvertedType::BSON) => Note::Bson,
        (None, ConvertedType::TIMESTAMP_MILLIS | ConvertedType::TIMESTAMP_MICROS) => {
            Note::OldTimestamp
        }
        (Some(LogicalType::Time(time)), _) if time.is_adjusted_to_u_t_c => Note::UtcTime,
        (Some(LogicalType::Geometry(it)), _) => Note::Geometry { crs: it.crs.clone() },
        (Some(LogicalType::Geography(it)), _) => Note::Geography {
            crs: it.crs.clone(),
            algorithm: EDGE_ALGORITHMS.iter().position(|known| Some(*known) == it.algorithm),
        },
        _ => return None,
    })
}

/// `leaf`, which is the file's `column`, with all that the file says of its type.
fn stored_leaf(leaf: Field, survey: &Survey, column: usize, note: Option<Note>) -> Result<Field> {
    let ty = survey.footer.file_metadata().schema_descr().column(column);
    let note = match note {
        None if leaf.dict_is_ordered() == Some(true)
            && plain(leaf.data_type()) == DataType::Utf8 =>
        {
            survey.categories(column)?.map(Note::Categories)
        }
        note => note,
    };
    let leaf = Note::take_off(Form::take_off(leaf));
    let leaf = match (&note, ty.logical_type_ref(), plain(leaf.data_type())) {
        // Microseconds reach the year 9999, and nanoseconds do not.
        (Some(Note::Int96), ..) => {
            let unit = if survey.has_nanos(column)? {
                TimeUnit::Nanosecond
            } else {
                TimeUnit::Microsecond
            };
            leaf.with_data_type(DataType::Timestamp(unit, Some("UTC".into())))
        }
        (Some(Note::Interval), ..) => {
            leaf.with_data_type(DataType::Interval(IntervalUnit::MonthDayNano))
        }
        // The crate leaves these out when the file has Arrow's schema.
        (_, Some(LogicalType::Uuid), DataType::FixedSizeBinary(16)) => {
            leaf.with_data_type(DataType::FixedSizeBinary(16)).with_extension_type(Uuid)
        }
        (_, Some(LogicalType::Json), DataType::Utf8) => {
            leaf.with_data_type(DataType::Utf8).with_extension_type(Json::default())
        }
        _ => leaf,
    };
    Ok(match note {
        Some(note) => note.put_on(leaf),
        None => leaf,
    })
}

fn decoded_leaf(leaf: Field) -> Field {
    match Note::of(&leaf) {
        Some(Note::Int96) => Form::Int96.field(leaf.name(), leaf.is_nullable()),
        Some(Note::Interval) => Form::Interval.field(leaf.name(), leaf.is_nullable()),
        _ => leaf,
    }
}

/// How many lists and objects lie inside one another in the text of a value.
fn depth(ty: &DataType) -> usize {
    match ty {
        DataType::List(element) => 1 + depth(element.data_type()),
        DataType::Map(entry, _) => depth(entry.data_type()),
        DataType::Struct(members) => {
            1 + members.iter().map(|it| depth(it.data_type())).max().unwrap_or(0)
        }
        _ => 0,
    }
}
