//! An Avro schema as Arrow's fields.

use arrow_schema::{DataType, Field, Fields, IntervalUnit, TimeUnit, UnionMode};

use super::{Schema, Shape, Type};
use crate::model::AttrType;
use crate::record::arrow::{Form, Note, field_of};

/// What a field is made for.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    /// The rest of the flow, and the writers of other formats.
    Stored,
    /// The arrays that `arrow-avro` decodes and encodes.
    Encoded,
}

impl Schema {
    /// Whether its values are records of one type. If not, they are taken as a record's only field.
    pub fn has_columns(&self) -> bool {
        matches!(self.root.shape, Shape::Record(_))
    }

    pub fn stored_fields(&self) -> Fields {
        self.columns().into_iter().map(|(name, ty)| ty.field(name, Use::Stored)).collect()
    }

    pub fn encoded_fields(&self) -> Fields {
        self.columns().into_iter().map(|(name, ty)| ty.field(name, Use::Encoded)).collect()
    }

    pub(super) fn columns(&self) -> Vec<(&str, &Type)> {
        match &self.root.shape {
            Shape::Record(fields) => fields.iter().map(|(name, ty)| (name.as_str(), ty)).collect(),
            _ => vec![("value", &self.root)],
        }
    }
}

impl Type {
    fn field(&self, name: &str, usage: Use) -> Field {
        let is_stored = usage == Use::Stored;
        let field = |ty| Field::new(name, ty, false);
        let of_type = |ty| field_of(name, &ty).with_nullable(false);
        let named = |ty| Note::AvroName(self.name.clone()).put_on(field(ty));
        if let Some((precision, scale)) = self.digits {
            return of_type(AttrType::FixedDecimal { precision, scale });
        }
        match (&self.shape, self.logical.as_str()) {
            _ if self.is_recursive && is_stored => field_of(name, &AttrType::Json),
            (Shape::Null, _) => Field::new(name, DataType::Null, true),
            (Shape::Boolean, _) => field(DataType::Boolean),
            (Shape::Int, _) => field(self.time().unwrap_or(DataType::Int32)),
            (Shape::Long, _) => field(self.time().unwrap_or(DataType::Int64)),
            (Shape::Float, _) => field(DataType::Float32),
            (Shape::Double, _) => field(DataType::Float64),
            (Shape::String, "json") => of_type(AttrType::Json),
            (Shape::String | Shape::Fixed(16), "uuid") if is_stored => of_type(AttrType::Uuid),
            (Shape::String, _) => field(DataType::Utf8),
            (Shape::Bytes, _) => field(DataType::Binary),
            (Shape::Fixed(16), "uuid") => Form::Uuid.field(name, false),
            (Shape::Fixed(12), "duration") if is_stored => {
                Note::Interval.put_on(field(DataType::Interval(IntervalUnit::MonthDayNano)))
            }
            (Shape::Fixed(12), "duration") => Form::Interval.field(name, false),
            (Shape::Fixed(size), _) => named(DataType::FixedSizeBinary(*size as i32)),
            (Shape::Enum(symbols), _) if is_stored => {
                let note = Note::AvroEnum { name: self.name.clone(), symbols: symbols.clone() };
                note.put_on(field(DataType::Utf8))
            }
            (Shape::Enum(symbols), _) => Form::enum_field(name, symbols),
            (Shape::Array(item), _) => field(DataType::List(item.field("element", usage).into())),
            (Shape::Map(value), _) => {
                let key = Field::new("key", DataType::Utf8, false);
                Field::new_map(name, "key_value", key, value.field("value", usage), false, false)
            }
            (Shape::Record(fields), _) => {
                let members = fields.iter().map(|(name, ty)| ty.field(name, usage));
                named(DataType::Struct(members.collect()))
            }
            (Shape::TooDeep, _) => field(DataType::Struct(Fields::empty())),
            (Shape::Union(branches), _) => union_field(name, branches, usage),
        }
    }

    /// Its type, if it is a number that stands for a date or a time.
    pub(super) fn time(&self) -> Option<DataType> {
        let (kind, unit) = self.logical.rsplit_once('-').unwrap_or((&self.logical, ""));
        let unit = match unit {
            "millis" => Some(TimeUnit::Millisecond),
            "micros" => Some(TimeUnit::Microsecond),
            "nanos" => Some(TimeUnit::Nanosecond),
            _ => None,
        };
        Some(match (&self.shape, kind, unit) {
            (Shape::Int, ..) if self.logical == "date" => DataType::Date32,
            (Shape::Int, "time", Some(unit @ TimeUnit::Millisecond)) => DataType::Time32(unit),
            (Shape::Long, "time", Some(unit @ TimeUnit::Microsecond)) => DataType::Time64(unit),
            (Shape::Long, "timestamp", Some(unit)) => DataType::Timestamp(unit, Some("UTC".into())),
            (Shape::Long, "local-timestamp", Some(unit)) => DataType::Timestamp(unit, None),
            _ => return None,
        })
    }
}

fn union_field(name: &str, branches: &[Type], usage: Use) -> Field {
    let values = Vec::from_iter(branches.iter().filter(|it| !matches!(it.shape, Shape::Null)));
    let is_nullable = values.len() < branches.len();
    // The crate keeps a union of one branch.
    if let [only] = values[..]
        && (branches.len() == 2 || usage == Use::Stored)
    {
        return only.field(name, usage).with_nullable(is_nullable);
    }
    let numbered = (0..=i8::MAX).zip(branches);
    let fields = numbered.map(|(id, branch)| (id, branch.field(&id.to_string(), usage).into()));
    Field::new(name, DataType::Union(fields.collect(), UnionMode::Dense), is_nullable)
}
