//! The types of the fields on their way into a script, and of the columns on their way out.
//!
//! JSON carries the values, and has no dates or bytes. So the worker gets a *plan* of what to
//! convert, and tells the *shape* of its results. A column keeps its type for as long as the script
//! gives it values of that kind. Any other column gets its type from the Python values.

use std::collections::BTreeSet;

use arrow_schema::DataType;
use foldhash::HashSet;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::model::{AttrType, Fields};
use crate::record::{Column, MAX_FIELDS, MOST_MEMBERS, Schema, is_identifier};

/// The kind of a Python value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Int,
    Decimal,
    Float,
    String,
    Bool,
    Date,
    Time,
    DateTime,
    Timestamp,
    Bytes,
    Uuid,
    List,
    Object,
}

/// What some values have in common. `shape_of` in `flowfile_writing.py` makes it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Shape {
    kinds: BTreeSet<Kind>,
    element: Option<Box<Shape>>,
    members: IndexMap<String, Shape>,
}

impl Shape {
    pub fn absorb(&mut self, other: Self) {
        self.kinds.extend(other.kinds);
        if let Some(element) = other.element {
            self.element.get_or_insert_default().absorb(*element);
        }
        for (name, member) in other.members {
            if self.members.len() < MAX_FIELDS || self.members.contains_key(&name) {
                self.members.entry(name).or_default().absorb(member);
            }
        }
    }

    /// Whether any of the values is of the kind that a script gets for `ty`.
    fn has_values_of(&self, ty: &AttrType) -> bool {
        let has = |kind| self.kinds.contains(&kind);
        match ty.base() {
            AttrType::OneOf(words) => !words.is_empty() && has(Kind::String),
            AttrType::String => has(Kind::String),
            AttrType::Int => has(Kind::Int),
            AttrType::Decimal => has(Kind::Decimal) || has(Kind::Int),
            AttrType::Float => has(Kind::Float) || has(Kind::Int),
            AttrType::Bool => has(Kind::Bool),
            AttrType::Date => has(Kind::Date),
            AttrType::Time => has(Kind::Time),
            AttrType::DateTime => has(Kind::DateTime),
            AttrType::Timestamp => has(Kind::Timestamp),
            AttrType::Bytes => has(Kind::Bytes),
            AttrType::Uuid => has(Kind::Uuid),
            AttrType::List(_) => has(Kind::List),
            AttrType::Object(_) => has(Kind::Object),
            _ => true,
        }
    }
}

/// The types that the source gave, and that the flow declares.
pub(super) struct SourceTypes {
    pub schema: Schema,
    declared: Fields,
    /// As `converter` in `flowfile_reading.py` takes it. It is empty if there is nothing to convert.
    pub plan: String,
    floats: HashSet<String>,
}

impl SourceTypes {
    pub fn new(schema: Schema, declared: Fields) -> Self {
        let mut plan = Map::new();
        for (name, column) in &schema.columns {
            // Its type is `decimal(20,0)`, but its values are integers.
            let is_unsigned =
                column.stored.as_ref().is_some_and(|it| *it.data_type() == DataType::UInt64);
            plan.extend(
                plan_of(&column.ty, false).filter(|_| !is_unsigned).map(|it| (name.clone(), it)),
            );
        }
        for (name, field) in declared.iter().filter(|(_, field)| field.is_declared) {
            // The reader respells a field of the record, but leaves alone what lies inside one.
            match plan_of(&field.ty, field.ty.is_nested()) {
                Some(whole) => drop(plan.insert(name.into(), whole)),
                None => drop(plan.remove(name)),
            }
            if let Some(inner) = plan_of(&field.ty, true).filter(|_| name.contains('.')) {
                put_inside(&mut plan, name, inner);
            }
        }
        let floats =
            plan.iter().filter(|(_, it)| *it == "float").map(|(name, _)| name.clone()).collect();
        let plan = if plan.is_empty() { String::new() } else { Value::Object(plan).to_string() };
        Self { schema, declared, plan, floats }
    }

    #[inline]
    pub fn is_float(&self, name: &str) -> bool {
        !self.floats.is_empty() && self.floats.contains(name)
    }

    /// The columns of results with this `shape`. The input had numbers in the fields `numeric`.
    pub fn after(&self, shape: &Shape, numeric: &HashSet<String>) -> Schema {
        if shape.members.is_empty() {
            return Schema { nests: true, ..Schema::default() };
        }
        let column = |(name, shape): (&String, &Shape)| {
            // A column that had only nulls says nothing of the values that the script puts there.
            let has_values =
                |it: &&Column| it.stored.as_ref().is_none_or(|it| !it.data_type().is_null());
            let given =
                self.schema.columns.get(name).filter(|it| has_values(it) || shape.kinds.is_empty());
            let given = given.cloned().unwrap_or(Column::UNKNOWN);
            let source = self.source_type(name, &given.ty);
            let is_untyped = *source == AttrType::NOTHING && numeric.contains(name);
            let ty = self.type_of(shape, name, &given.ty, is_untyped);
            let is_kept = *source != AttrType::NOTHING
                && (shape.kinds.is_empty() || shape.has_values_of(source));
            let column = if is_kept {
                Column { ty, ..given }
            } else {
                Column { is_inferred: true, ..Column::of(ty) }
            };
            (name.clone(), column)
        };
        let columns = shape.members.iter().map(column).collect();
        Schema { columns, nests: true, ..self.schema.clone() }
    }

    fn source_type<'a>(&'a self, path: &str, given: &'a AttrType) -> &'a AttrType {
        let declared = self.declared.named(path).filter(|it| it.is_declared).map(|it| &it.ty);
        declared.filter(|ty| *ty != given.base()).unwrap_or(given)
    }

    /// The type of the values at `path`. It is `NOTHING` where the writer can infer it from JSON.
    /// In a field that `is_untyped`, a Decimal is only a number of the input, as any step sees it.
    fn type_of(&self, shape: &Shape, path: &str, given: &AttrType, is_untyped: bool) -> AttrType {
        let source = self.source_type(path, given);
        if shape.kinds.is_empty() {
            return source.clone();
        }
        let source = if shape.has_values_of(source) { source } else { &UNKNOWN };
        let kinds = Vec::from_iter(shape.kinds.iter().copied());
        match (source, &kinds[..]) {
            (AttrType::List(element), _) => self.list_type(shape, element, is_untyped),
            (AttrType::Object(_), _) => self.object_type(shape, path, source, is_untyped),
            _ if *source != UNKNOWN => source.clone(),
            (_, [Kind::List]) => self.list_type(shape, &UNKNOWN, is_untyped),
            (_, [Kind::Object]) => self.object_type(shape, path, source, is_untyped),
            (_, [Kind::Decimal] | [Kind::Int, Kind::Decimal]) if !is_untyped => AttrType::Decimal,
            (_, [Kind::Float] | [Kind::Int, Kind::Float]) => AttrType::Float,
            (_, [Kind::Date]) => AttrType::Date,
            (_, [Kind::Time]) => AttrType::Time,
            (_, [Kind::DateTime]) => AttrType::DateTime,
            (_, [Kind::Timestamp]) => AttrType::Timestamp,
            (_, [Kind::Bytes]) => AttrType::Bytes,
            (_, [Kind::Uuid]) => AttrType::Uuid,
            _ => AttrType::NOTHING,
        }
    }

    fn list_type(&self, shape: &Shape, given: &AttrType, is_untyped: bool) -> AttrType {
        // No declared name leads to all the elements.
        let element = shape.element.as_ref().map(|it| self.type_of(it, "\0", given, is_untyped));
        let element = element.filter(|ty| *ty != UNKNOWN);
        element.map_or(AttrType::NOTHING, |ty| AttrType::List(ty.into()))
    }

    fn object_type(
        &self,
        shape: &Shape,
        path: &str,
        source: &AttrType,
        is_untyped: bool,
    ) -> AttrType {
        let names = || shape.members.keys();
        // Keys that are data, such as ids, would give a column each.
        let is_map = *source == UNKNOWN && !names().all(|name| is_identifier(name));
        if is_map || names().len() > MOST_MEMBERS {
            return AttrType::NOTHING;
        }
        let member = |(name, shape): (&String, &Shape)| {
            let given = source.member(name).unwrap_or(&UNKNOWN);
            (name.clone(), self.type_of(shape, &format!("{path}.{name}"), given, is_untyped))
        };
        let members = Vec::from_iter(shape.members.iter().map(member));
        if members.is_empty() {
            source.clone()
        } else if members.iter().all(|(_, ty)| *ty == UNKNOWN) {
            AttrType::NOTHING
        } else {
            AttrType::Object(members)
        }
    }
}

static UNKNOWN: AttrType = AttrType::NOTHING;

/// How the worker converts a value of type `ty`, if it must. A number or a boolean that
/// `may_be_text` needs that too.
fn plan_of(ty: &AttrType, may_be_text: bool) -> Option<Value> {
    Some(match ty.base() {
        AttrType::Int | AttrType::Bool if !may_be_text => return None,
        AttrType::List(element) => json!([plan_of(element, may_be_text)?]),
        AttrType::Object(members) => {
            let plan = |(name, ty): &(String, _)| Some((name.clone(), plan_of(ty, may_be_text)?));
            let members = Map::from_iter(members.iter().filter_map(plan));
            return (!members.is_empty()).then_some(members.into());
        }
        AttrType::String | AttrType::OneOf(_) | AttrType::Json => return None,
        AttrType::Timestamp => "datetime".into(),
        scalar => scalar.to_string().into(),
    })
}

/// Puts `inner` where the dotted `path` leads.
fn put_inside(plan: &mut Map<String, Value>, path: &str, inner: Value) {
    match path.split_once('.') {
        None => drop(plan.insert(path.into(), inner)),
        Some((outer, rest)) => {
            if let Value::Object(members) = plan.entry(outer).or_insert(json!({})) {
                put_inside(members, rest, inner);
            }
        }
    }
}
