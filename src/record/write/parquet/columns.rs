//! How Parquet stores each of Arrow's types.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields, TimeUnit};
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::{
    ConvertedType, EdgeInterpolationAlgorithm as Edges, LogicalType, Type as Physical,
};
use parquet::errors::Result;
use parquet::schema::types::{PrimitiveTypeBuilder, Type, TypePtr};

use crate::model::AttrType;
use crate::record::Schema;
use crate::record::arrow::{Form, Note, field_of, plain, plain_field, with_leaves};

/// A [`Note::Geography`] has an index into these.
pub(in crate::record) const EDGE_ALGORITHMS: [Edges; 5] =
    [Edges::SPHERICAL, Edges::VINCENTY, Edges::THOMAS, Edges::ANDOYER, Edges::KARNEY];

/// The columns as the crate gets them to encode.
pub(super) fn encoded_fields(schema: &Schema) -> Fields {
    let encoded = |field: &Arc<Field>| {
        with_leaves(&plain_field(field), &mut |leaf| match Note::of(&leaf) {
            Some(Note::Int96) => in_form(Form::Int96, leaf),
            Some(Note::Interval) => in_form(Form::Interval, leaf),
            _ => storable(leaf),
        })
    };
    schema.to_arrow().fields().iter().map(encoded).collect()
}

fn in_form(form: Form, leaf: Field) -> Field {
    let field = form.field(leaf.name(), leaf.is_nullable());
    let mut metadata = leaf.metadata().clone();
    metadata.extend(field.metadata().clone());
    field.with_metadata(metadata)
}

/// `leaf`, with the nearest type that Parquet has and that holds all its values.
pub(super) fn storable(leaf: Field) -> Field {
    let ty = match plain(leaf.data_type()) {
        DataType::Null => return leaf.with_nullable(true),
        DataType::Union(..) => return field_of(leaf.name(), &AttrType::Json),
        DataType::Struct(members) if members.is_empty() => {
            return field_of(leaf.name(), &AttrType::Json);
        }
        DataType::Date64 => DataType::Date32,
        DataType::Time32(TimeUnit::Second) => DataType::Time32(TimeUnit::Millisecond),
        DataType::Timestamp(TimeUnit::Second, zone) => {
            DataType::Timestamp(TimeUnit::Millisecond, zone)
        }
        DataType::Decimal128(precision, scale @ ..0)
        | DataType::Decimal256(precision, scale @ ..0) => {
            let precision = precision.saturating_add(scale.unsigned_abs());
            return field_of(leaf.name(), &AttrType::FixedDecimal { precision, scale: 0 });
        }
        // Parquet's own has no negative parts, and nothing below a millisecond.
        DataType::Interval(_) | DataType::FixedSizeBinary(0) => DataType::Utf8,
        _ => return leaf,
    };
    leaf.with_data_type(ty)
}

/// The schema of a file, and the schema that its values are encoded with. The crate cannot encode
/// `INT96`, so the second has twelve bytes in its place, which are stored in the same way.
pub(super) fn types(schema: &Schema, encoded: &Fields) -> Result<[TypePtr; 2]> {
    let mut notes = Vec::new();
    for field in schema.to_arrow().fields() {
        with_leaves(&plain_field(field), &mut |leaf| {
            notes.push(Note::of(&leaf));
            leaf
        });
    }
    let usual = ArrowSchemaConverter::new().convert(&arrow_schema::Schema::new(encoded.clone()))?;
    let of_file = annotated(usual.root_schema(), &mut &notes[..])?;
    for note in &mut notes {
        note.take_if(|note| *note == Note::Int96);
    }
    Ok([of_file, annotated(usual.root_schema(), &mut &notes[..])?])
}

/// `ty`, with what the `notes` say of its leaves. Takes those notes off the list.
fn annotated(ty: &Type, notes: &mut &[Option<Note>]) -> Result<TypePtr> {
    let info = ty.get_basic_info();
    if let Type::GroupType { fields, .. } = ty {
        let first = notes.first().cloned().flatten();
        let is_pair = fields.len() > 1 && fields[0].is_primitive() && info.has_repetition();
        let fields = fields.iter().map(|it| annotated(it, notes)).collect::<Result<_>>()?;
        return Ok(Arc::new(match first {
            Some(Note::Variant { version }) if is_pair => Type::group_type_builder(ty.name())
                .with_repetition(info.repetition())
                .with_id(info.has_id().then(|| info.id()))
                .with_logical_type(Some(LogicalType::variant(version)))
                .with_fields(fields)
                .build()?,
            _ => Type::GroupType { basic_info: info.clone(), fields },
        }));
    }
    let bare = like(ty, ty.get_physical_type());
    let leaf = match (notes.split_off_first().cloned().flatten(), info.logical_type_ref()) {
        (Some(Note::Int96), _) => like(ty, Physical::INT96),
        (Some(Note::Interval), _) => {
            bare.with_length(12).with_converted_type(ConvertedType::INTERVAL)
        }
        (Some(Note::OldTimestamp), _) if info.converted_type() != ConvertedType::NONE => {
            bare.with_converted_type(info.converted_type())
        }
        (Some(Note::UtcTime), Some(LogicalType::Time(time))) => {
            bare.with_logical_type(Some(LogicalType::time(true, time.unit)))
        }
        (Some(Note::ParquetEnum), _) => bare.with_logical_type(Some(LogicalType::Enum)),
        (Some(Note::Bson), _) => bare.with_logical_type(Some(LogicalType::Bson)),
        (Some(Note::Geometry { crs }), _) => {
            bare.with_logical_type(Some(LogicalType::geometry(crs)))
        }
        (Some(Note::Geography { crs, algorithm }), _) => {
            let algorithm = algorithm.and_then(|at| EDGE_ALGORITHMS.get(at).copied());
            bare.with_logical_type(Some(LogicalType::geography(crs, algorithm)))
        }
        _ => return Ok(Arc::new(ty.clone())),
    };
    leaf.build().map(Arc::new)
}

/// A leaf with the name, the repetition and the id of `leaf`.
pub(in crate::record) fn like(leaf: &Type, physical: Physical) -> PrimitiveTypeBuilder<'_> {
    let info = leaf.get_basic_info();
    Type::primitive_type_builder(leaf.name(), physical)
        .with_repetition(info.repetition())
        .with_id(info.has_id().then(|| info.id()))
}
