//! Makes the changes to fields that a relationship declares.
//!
//! Where each field comes from is worked out once for each layout, not for each record.

use std::sync::Arc;

use indexmap::IndexMap;

use super::new_values::NewValues;
use crate::expr::FieldPath;
use crate::flow::{Name, Template};
use crate::model::AttrType;
use crate::processor::{Error, FieldEffect, Result, Route};
use crate::record::{Column, Layout, Record, Schema, Value, edited};

/// How many shapes a thread remembers.
const MOST_PLANS: usize = 32;

/// The changes that a processor declares, for each of its relationships.
#[derive(Default)]
pub(super) struct FieldChanges {
    /// The effects, and the number of the first field that they set.
    routes: Vec<(Vec<FieldEffect>, usize)>,
    /// The fields that the effects set, numbered in the order of their declaration.
    pub new_fields: Arc<[(String, AttrType)]>,
    /// Whether the input's format has objects. Setting `a.b` then creates the object `a`.
    pub nests: bool,
}

impl FieldChanges {
    /// Adds the next relationship.
    pub fn push(&mut self, effects: &[FieldEffect], type_of: &dyn Fn(&Template) -> AttrType) {
        let mut new_fields = self.new_fields.to_vec();
        let mut effects = effects.to_vec();
        effects.retain(|it| {
            use FieldEffect::{Derive, Held, Prove, Replace};
            !matches!(it, Prove(_) | Replace(_) | Held(_) | Derive(_))
        });
        let first = new_fields.len();
        for effect in &effects {
            match effect {
                FieldEffect::Set(name, field) => new_fields.push((name.clone(), field.ty.clone())),
                FieldEffect::Compute(name, value) => {
                    new_fields.push((name.clone(), type_of(value)))
                }
                _ => {}
            }
        }
        self.routes.push((effects, first));
        self.new_fields = new_fields.into();
    }

    /// The fields of the input that are renamed or selected.
    pub fn needed(&self) -> Vec<String> {
        let mut needed = Vec::new();
        let mut made: Vec<_> = self.new_fields.iter().map(|(name, _)| name).collect();
        for effect in self.routes.iter().flat_map(|(effects, _)| effects) {
            if let FieldEffect::Rename(pairs) = effect {
                needed.extend(pairs.iter().map(|(old, _)| old.to_string()));
                made.extend(pairs.iter().map(|(_, new)| new));
            } else if let FieldEffect::Select(names) = effect {
                needed.extend(names.iter().map(Name::to_string).filter(|it| !made.contains(&it)));
            }
        }
        needed
    }

    /// The shape on `route` of the records that were read with `layout`.
    fn shape(&self, route: Route, layout: &Layout) -> Shape {
        let fields = layout.names().enumerate().map(|(at, name)| (name.into(), Origin::Field(at)));
        let mut shape = Shape { fields: fields.collect(), nests: self.nests };
        let (ref effects, mut number) = self.routes[route.0];
        for effect in effects {
            match effect {
                FieldEffect::Set(name, _) | FieldEffect::Compute(name, _) => {
                    shape.set(name, Origin::New(number));
                    number += 1;
                }
                FieldEffect::Rename(pairs) => shape.rename(pairs, layout),
                FieldEffect::Remove(name) => shape.remove(name),
                FieldEffect::Select(names) => {
                    shape.fields = names.iter().map(|it| (it.to_string(), shape.get(it))).collect();
                }
                FieldEffect::Prove(_)
                | FieldEffect::Replace(_)
                | FieldEffect::Held(_)
                | FieldEffect::Derive(_) => {}
            }
        }
        shape
    }

    /// The schema on `route` of the records that were read with the schema `read`. The fields that
    /// the processor sets are the columns `added`, as far as there are any.
    pub fn schema(&self, route: Route, read: Schema, added: &[Column]) -> Result<Schema> {
        let (effects, _) = &self.routes[route.0];
        if effects.is_empty() {
            return Ok(read);
        }
        let shape = self.shape(route, &*Layout::new(read.names()).map_err(Error::BadData)?);
        let mut new = vec![Column::UNKNOWN; self.routes[route.0].1];
        let mut removed = Vec::new();
        for effect in effects {
            match effect {
                FieldEffect::Set(..) => {
                    new.push(added.get(new.len()).cloned().unwrap_or(Column::UNKNOWN))
                }
                FieldEffect::Compute(_, value) => {
                    new.push(value.bare_field().map_or(Column::UNKNOWN, |path| read.column(path)));
                }
                FieldEffect::Rename(pairs) => {
                    removed.extend(pairs.iter().map(|it| it.0.to_string()))
                }
                FieldEffect::Remove(name) => removed.push(name.to_string()),
                FieldEffect::Select(_)
                | FieldEffect::Prove(_)
                | FieldEffect::Replace(_)
                | FieldEffect::Held(_)
                | FieldEffect::Derive(_) => {}
            }
        }
        // Where records name their own fields, a field of the shape need not be in any of them.
        let columns = shape.fields.iter().map(|(name, it)| (name.clone(), it.column(&read, &new)));
        let is_complete =
            read.is_complete || effects.iter().any(|it| matches!(it, FieldEffect::Select(_)));
        let is_listed = |column: &Column| is_complete || *column != Column::UNKNOWN;
        let columns = columns.filter(|(_, column)| is_listed(column)).collect();
        Ok(Schema { columns, is_complete, removed, ..read })
    }

    #[inline]
    pub fn any_on(&self, route: Route) -> bool {
        !self.routes[route.0].0.is_empty()
    }
}

/// Where a value comes from.
#[derive(Clone)]
enum Origin {
    Nothing,
    /// The field at this index of the record that was read.
    Field(usize),
    /// The new value with this number.
    New(usize),
    /// A value inside another.
    Within(Box<Origin>, Vec<String>),
    /// The first value, with the second put in at this path.
    Edited(Box<[Origin; 2]>, Arc<FieldPath>),
}

impl Origin {
    /// What the source says of the values. The flow declares the types of those that it computes.
    fn column(&self, read: &Schema, new: &[Column]) -> Column {
        match self {
            Self::Nothing => Column::UNKNOWN,
            Self::Field(at) => read.columns[*at].clone(),
            Self::New(number) => new[*number].clone(),
            Self::Within(outer, steps) => outer.column(read, new).within(steps),
            Self::Edited(both, path) => {
                let inner = both[1].column(read, new).ty;
                let inner = Some(&inner).filter(|_| !matches!(both[1], Self::Nothing));
                both[0].column(read, new).edited(&path.steps[1..], inner)
            }
        }
    }

    fn value<'r>(&self, read: &'r Record, new: &'r NewValues) -> Result<Value<'r>> {
        Ok(match self {
            Self::Nothing => Value::default(),
            Self::Field(at) => read.value(*at),
            Self::New(number) => new.get(*number)?,
            Self::Within(outer, steps) => outer.value(read, new)?.within(steps),
            Self::Edited(both, path) => {
                let outer = both[0].value(read, new)?;
                let inner = both[1].value(read, new)?;
                let why = || format!("`{}` cannot be set: what it lies in is no object", path.name);
                edited(outer, &path.steps[1..], &inner).ok_or_else(|| Error::BadData(why()))?
            }
        })
    }
}

/// The fields of the new records, in order. A name such as `a.b` means the field `a.b` if there is
/// one, and otherwise `b` inside the field `a`.
struct Shape {
    fields: IndexMap<String, Origin>,
    nests: bool,
}

impl Shape {
    fn layout(&self) -> Result<Arc<Layout>> {
        Layout::new(self.fields.keys()).map_err(Error::BadData)
    }

    fn get(&self, name: &str) -> Origin {
        let inner = || {
            let (outer, rest) = name.split_once('.')?;
            let outer = self.fields.get(outer)?.clone();
            Some(Origin::Within(Box::new(outer), FieldPath::dotted(rest).steps))
        };
        self.fields.get(name).cloned().or_else(inner).unwrap_or(Origin::Nothing)
    }

    fn set(&mut self, name: &str, origin: Origin) {
        if let Some((outer, _)) = name.split_once('.')
            && self.nests
            && !self.fields.contains_key(name)
        {
            self.fields.entry(outer.into()).or_insert(Origin::Nothing);
        }
        match self.holder(name) {
            Some(outer) => {
                let both = Box::new([std::mem::replace(outer, Origin::Nothing), origin]);
                *outer = Origin::Edited(both, FieldPath::dotted(name).into());
            }
            None => _ = self.fields.insert(name.into(), origin),
        }
    }

    fn remove(&mut self, name: &str) {
        match self.holder(name) {
            Some(_) => self.set(name, Origin::Nothing),
            None => _ = self.fields.shift_remove(name),
        }
    }

    /// Renames all the fields at once. They were read with `layout`.
    fn rename(&mut self, pairs: &[(Name, String)], layout: &Layout) {
        let moved: Vec<_> = pairs.iter().map(|(old, _)| self.get(old)).collect();
        for (old, _) in pairs.iter().filter(|(old, _)| layout.position(old).is_none()) {
            self.remove(old);
        }
        // A new name takes the place of the old one, unless it leads into another field.
        for (name, origin) in std::mem::take(&mut self.fields) {
            let is_outer = |(outer, _)| self.nests || layout.position(outer).is_some();
            match pairs.iter().find(|(old, _)| **old == name) {
                Some((_, new)) if new.split_once('.').is_some_and(is_outer) => {}
                Some((_, new)) => _ = self.fields.insert(new.clone(), origin),
                None if pairs.iter().any(|(_, new)| *new == name) => {}
                None => _ = self.fields.insert(name, origin),
            }
        }
        for ((_, new), origin) in pairs.iter().zip(moved) {
            self.set(new, origin);
        }
    }

    /// The field that `name` leads into.
    fn holder(&mut self, name: &str) -> Option<&mut Origin> {
        let (outer, _) = name.split_once('.').filter(|_| !self.fields.contains_key(name))?;
        self.fields.get_mut(outer)
    }
}

/// One thread's record to write into, and the shapes that it has used lately.
#[derive(Default)]
pub(super) struct Reshaper {
    /// The latest first.
    plans: Vec<Plan>,
    record: Record<'static>,
}

struct Plan {
    route: Route,
    read: Arc<Layout>,
    shape: Shape,
    written: Arc<Layout>,
}

impl Reshaper {
    /// `read`, with the changes that `route` declares.
    pub fn apply(
        &mut self,
        changes: &FieldChanges,
        route: Route,
        read: &Record,
        new: &NewValues,
    ) -> Result<&Record<'static>> {
        let layout = read.layout();
        match self.plans.iter().position(|it| it.route == route && Arc::ptr_eq(&it.read, layout)) {
            Some(at) => self.plans[..=at].rotate_right(1),
            None => {
                let shape = changes.shape(route, layout);
                let written = shape.layout()?;
                self.plans.insert(0, Plan { route, read: layout.clone(), shape, written });
                self.plans.truncate(MOST_PLANS);
            }
        }
        self.record.clear();
        self.record.set_layout(&self.plans[0].written);
        self.record.keep_branches_of(read);
        for origin in self.plans[0].shape.fields.values() {
            self.record.push(&origin.value(read, new)?);
        }
        Ok(&self.record)
    }
}
