//! The columns of some records, and their types.
//!
//! A column of an output has the type that the flow declares, or else the type that its source gave,
//! or else an inferred one. A writer remembers what it inferred, so that its files read as one table.

mod remembered;
mod scan;
mod settle;

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields, TimeUnit};
use indexmap::IndexMap;
use parquet::file::metadata::KeyValue;

pub(crate) use self::remembered::Remembered;
pub(crate) use self::scan::{MOST_MEMBERS, Scan};
pub(crate) use self::settle::{Settled, Settling};
use super::arrow;
use crate::expr::FieldPath;
use crate::model::AttrType;

/// The attribute that carries a source's types along with JSON, which cannot hold them.
pub(crate) const SCHEMA: &str = "record.schema";

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Schema {
    pub columns: IndexMap<String, Column>,
    /// Whether these are all the columns. If not, each record names its own fields.
    pub is_complete: bool,
    /// Whether they come from a source that has types: Parquet, Avro or a database.
    pub is_given: bool,
    /// Whether the source is the same table each time, so that its files must keep their types.
    pub is_one_table: bool,
    /// Whether a name with dots leads into an object.
    pub nests: bool,
    /// The fields that the processor has taken out of the records.
    pub removed: Vec<String>,
    /// The file that the columns were read from, if it has a schema of its own.
    pub origin: Option<Arc<Origin>>,
}

/// How a file described its columns. A file with the same columns is described in the same words.
#[derive(Debug, PartialEq)]
pub(crate) struct Origin {
    pub fields: Fields,
    pub header: Header,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Header {
    /// The text of the schema.
    Avro(String),
    /// The metadata, in which pandas, Spark and Arrow keep their own types.
    Parquet(Vec<KeyValue>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Column {
    /// It is [`AttrType::NOTHING`] wherever the type is not known.
    pub ty: AttrType,
    /// How the source stores it, which also says such things as the width of an integer.
    pub stored: Option<FieldRef>,
    /// Whether the writer chose any part of the type.
    pub is_inferred: bool,
}

impl Schema {
    /// All the columns of a source that has types.
    pub fn given(columns: impl IntoIterator<Item = (String, Column)>) -> Self {
        let columns = columns.into_iter().collect();
        Self { columns, is_complete: true, is_given: true, nests: true, ..Self::default() }
    }

    /// The columns of an Arrow schema.
    pub fn stored(fields: &Fields) -> Self {
        Self::given(
            fields.iter().map(|field| (field.name().clone(), Column::stored(field.clone()))),
        )
    }

    /// The columns of a file that describes them in `header`.
    pub(super) fn of_file(fields: Fields, header: Header) -> Self {
        let schema = Self::stored(&fields);
        Self { origin: Some(Arc::new(Origin { fields, header })), ..schema }
    }

    /// The header of the file that the columns were read from, if they are all as they were there.
    pub(super) fn unchanged_header(&self) -> Option<&Header> {
        let origin = self.origin.as_deref()?;
        (origin.fields == *self.to_arrow().fields()).then_some(&origin.header)
    }

    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.columns.keys().map(String::as_str)
    }

    /// The column that `path` names or leads to.
    pub fn column(&self, path: &FieldPath) -> Column {
        let inner = || Some(self.columns.get(path.steps.first()?)?.within(&path.steps[1..]));
        self.columns.get(&path.name).cloned().or_else(inner).unwrap_or(Column::UNKNOWN)
    }

    /// How Arrow holds these columns.
    pub fn to_arrow(&self) -> arrow_schema::SchemaRef {
        let fields = self.columns.iter().map(|(name, column)| column.to_arrow(name));
        Arc::new(arrow_schema::Schema::new(Vec::from_iter(fields)))
    }

    /// The value of [`SCHEMA`]: an object with the type of each column that has one.
    pub fn to_attribute(&self) -> String {
        // `time` stands for microseconds, so a finer time stays text.
        let too_fine = DataType::Time64(TimeUnit::Nanosecond);
        let has_name = |column: &Column| {
            column.ty != AttrType::NOTHING
                && column.stored.as_ref().is_none_or(|field| *field.data_type() != too_fine)
        };
        let known = self.columns.iter().filter(|(_, column)| has_name(column));
        let types = known.map(|(name, column)| (name.clone(), column.ty.to_string().into()));
        serde_json::Value::Object(types.collect()).to_string()
    }

    pub fn from_attribute(text: &str) -> Result<Self, String> {
        let types: IndexMap<String, String> =
            serde_json::from_str(text).map_err(|error| error.to_string())?;
        let mut columns = Vec::new();
        for (name, ty) in types {
            columns.push((name, Column::of(ty.parse().map_err(|error| format!("{error}"))?)));
        }
        Ok(Self { is_complete: false, ..Self::given(columns) })
    }

    /// Makes this the schema of its own records together with those of `other`.
    pub fn merge(&mut self, other: &Self) {
        for (name, column) in &mut self.columns {
            match other.columns.get(name) {
                Some(theirs) => column.merge(theirs),
                None if other.is_complete => column.allow_null(),
                None => *column = Column::UNKNOWN,
            }
        }
        for (name, column) in &other.columns {
            if !self.columns.contains_key(name) {
                let mut column = if self.is_complete { column.clone() } else { Column::UNKNOWN };
                column.allow_null();
                self.columns.insert(name.clone(), column);
            }
        }
        if self.origin != other.origin {
            self.origin = None;
        }
        self.is_complete &= other.is_complete;
        self.is_given &= other.is_given;
    }
}

impl Column {
    pub const UNKNOWN: Self = Self::of(AttrType::NOTHING);

    pub const fn of(ty: AttrType) -> Self {
        Self { ty, stored: None, is_inferred: false }
    }

    pub fn stored(field: FieldRef) -> Self {
        Self { ty: arrow::type_of(&field), stored: Some(field), is_inferred: false }
    }

    fn to_arrow(&self, name: &str) -> Field {
        match &self.stored {
            Some(stored) => arrow::keeping(stored, name, &self.ty),
            None => arrow::field_of(name, &self.ty),
        }
    }

    /// The column of the values that `steps` lead to inside this one.
    pub fn within(&self, steps: &[String]) -> Self {
        let Some((step, rest)) = steps.split_first() else { return self.clone() };
        let stored = self.stored.as_ref().and_then(|outer| match outer.data_type() {
            DataType::Struct(members) => members.find(step).map(|(_, member)| member.clone()),
            DataType::List(element) => Some(element.clone()),
            _ => None,
        });
        let Some(ty) = self.ty.member(step) else { return Self::UNKNOWN };
        let mut inner = Self { stored, ..Self::of(ty.clone()) };
        inner.allow_null();
        inner.within(rest)
    }

    /// This column, with values of type `new` at the end of `steps`, or with nothing there.
    pub fn edited(&self, steps: &[String], new: Option<&AttrType>) -> Self {
        let stored = self.stored.as_ref().map(|field| without(field, steps).into());
        Self { stored, ..Self::of(edited(&self.ty, steps, new)) }
    }

    fn merge(&mut self, other: &Self) {
        if self == other {
            return;
        }
        let has_only_nulls =
            |it: &Self| it.stored.as_ref().is_some_and(|field| field.data_type().is_null());
        let (ours, theirs) = (self.clone().nullable(), other.clone().nullable());
        *self = if ours == theirs || has_only_nulls(other) {
            ours
        } else if has_only_nulls(self) {
            theirs
        } else {
            Self::of(merged(&self.ty, &other.ty))
        };
    }

    pub fn nullable(mut self) -> Self {
        self.allow_null();
        self
    }

    fn allow_null(&mut self) {
        if let Some(field) = &mut self.stored {
            Arc::make_mut(field).set_nullable(true);
        }
    }
}

/// The type for the values of both. Those that only `string` or `json` would hold are left to inference.
fn merged(ours: &AttrType, theirs: &AttrType) -> AttrType {
    match (ours, theirs) {
        _ if ours == theirs => ours.clone(),
        (AttrType::List(ours), AttrType::List(theirs)) => {
            AttrType::List(merged(ours, theirs).into())
        }
        (AttrType::Object(ours), AttrType::Object(theirs)) => {
            let mut members: IndexMap<_, _> = ours.iter().cloned().collect();
            for (name, ty) in theirs {
                members
                    .entry(name.clone())
                    .and_modify(|it| *it = merged(it, ty))
                    .or_insert(ty.clone());
            }
            AttrType::Object(members.into_iter().collect())
        }
        _ if [ours, theirs].contains(&&AttrType::NOTHING) => AttrType::NOTHING,
        _ => match ours.join(theirs) {
            AttrType::String | AttrType::Json => AttrType::NOTHING,
            ty => ty,
        },
    }
}

fn edited(outer: &AttrType, steps: &[String], new: Option<&AttrType>) -> AttrType {
    let (AttrType::Object(members), [step, rest @ ..]) = (outer, steps) else {
        // A map or JSON takes any member. Of a list, only the values can tell.
        return if *outer == AttrType::Json { AttrType::Json } else { AttrType::NOTHING };
    };
    let mut members: IndexMap<_, _> = members.iter().cloned().collect();
    match (members.get(step), new) {
        (Some(inner), _) if !rest.is_empty() => members[step] = edited(inner, rest, new),
        (_, None) => _ = members.shift_remove(step),
        (_, Some(ty)) if rest.is_empty() => _ = members.insert(step.clone(), ty.clone()),
        (_, Some(_)) => _ = members.insert(step.clone(), AttrType::NOTHING),
    }
    if members.is_empty() {
        AttrType::Json
    } else {
        AttrType::Object(members.into_iter().collect())
    }
}

/// `field` without the member that `steps` lead to, so that a new value there is stored afresh.
fn without(field: &Field, steps: &[String]) -> Field {
    let (DataType::Struct(members), [step, rest @ ..]) = (field.data_type(), steps) else {
        return arrow::field_of(field.name(), &AttrType::Json);
    };
    let kept = members.iter().filter(|member| member.name() != step || !rest.is_empty());
    let kept = kept.map(|it| if it.name() == step { without(it, rest).into() } else { it.clone() });
    field.clone().with_data_type(DataType::Struct(kept.collect::<Vec<FieldRef>>().into()))
}
