//! The values of a FlowFile that make up a key, and what each was one step earlier.

use std::collections::BTreeMap;

use crate::expr::Template;
use crate::model::COMPUTED_ATTRIBUTES;
use crate::processor::fragments::LAYOUT;
use crate::processor::{Effect, FieldEffect, Gives, KeyPart, Lines, Relationship, Spec, Start};

/// The most attributes, fields and expressions in one value. A loop could make it grow for ever.
const MOST_TERMS: usize = 32;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Value {
    Attribute(String),
    Field(String),
    /// What the expression with this text gives for these values of what it reads.
    Computed(String, Vec<Value>),
    /// Texts, one after another.
    Joined(Vec<Value>),
}

/// The values that follow from a step's key. Each has its place in that key, such as `0` or `1.2`.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Known(BTreeMap<Value, String>);

/// One way through a step.
#[derive(Clone, Copy)]
pub(super) struct Passage<'a> {
    pub spec: &'a Spec,
    pub relationship: &'a Relationship,
}

impl Value {
    /// `None` if equal inputs can give different results.
    fn of(template: &Template) -> Option<Self> {
        if let Some(name) = template.bare_attribute() {
            return Some(Self::Attribute(name.into()));
        } else if let Some(path) = template.bare_field() {
            return Some(Self::Field(path.name.clone()));
        } else if template.source() == "${UUID()}" {
            // Like the FlowFile's own id, it is made on this engine and occurs on no other.
            return Some(Self::Attribute("uuid".into()));
        }
        let parts = template.parts();
        if parts.len() > 1 {
            return parts.iter().map(Self::of).collect::<Option<_>>().map(Self::Joined);
        }
        let typing = template.typing(&|_| None);
        let attributes = typing.reads.into_iter().map(|read| Self::Attribute(read.name));
        let fields = typing.fields.into_iter().map(|read| Self::Field(read.name));
        let source = template.constant().unwrap_or(template.source()).to_owned();
        template.is_pure().then(|| Self::Computed(source, attributes.chain(fields).collect()))
    }

    fn terms(&self) -> usize {
        match self {
            Self::Attribute(_) | Self::Field(_) => 1,
            Self::Computed(_, parts) | Self::Joined(parts) => {
                1 + parts.iter().map(Self::terms).sum::<usize>()
            }
        }
    }

    fn is_constant(&self) -> bool {
        Known::default().formula_for(self).is_some()
    }

    /// The same value in terms of what came into the step. `None` if the checker cannot tell.
    pub fn before(&self, passage: Passage) -> Option<Self> {
        let all_before = |parts: &[Self]| -> Option<Vec<_>> {
            parts.iter().map(|part| part.before(passage)).collect()
        };
        let before = match self {
            Self::Attribute(name) => passage.attribute_before(name)?,
            Self::Field(name) => passage.field_before(name)?,
            Self::Computed(source, reads) => Self::Computed(source.clone(), all_before(reads)?),
            Self::Joined(parts) => Self::Joined(all_before(parts)?),
        };
        (before.terms() <= MOST_TERMS).then_some(before)
    }
}

impl Known {
    pub fn of(key: &[KeyPart]) -> Self {
        let mut known = Self::default();
        for (place, part) in key.iter().enumerate() {
            let value = match part {
                KeyPart::Attribute(name) => Some(Value::Attribute(name.to_string())),
                KeyPart::Field(name) => Some(Value::Field(name.to_string())),
                KeyPart::Template(template) => Value::of(template),
            };
            known.add(value, place.to_string());
        }
        known
    }

    /// A key that is written as several texts stands for each of them.
    fn add(&mut self, value: Option<Value>, place: String) {
        let Some(value) = value.filter(|value| !value.is_constant()) else { return };
        if let Value::Joined(parts) = &value {
            for (at, part) in parts.iter().enumerate() {
                self.add(Some(part.clone()), format!("{place}.{at}"));
            }
        }
        self.0.entry(value).or_insert(place);
    }

    /// What follows from the key before the step, and whether the step changes any of it.
    pub fn before(&self, passage: Passage) -> (Self, bool) {
        let mut known = Self::default();
        let mut changes_any = false;
        for (value, place) in &self.0 {
            let before = value.before(passage);
            changes_any |= before.as_ref() != Some(value);
            known.add(before, place.clone());
        }
        (known, changes_any)
    }

    pub fn has_attribute(&self, name: &str) -> bool {
        self.0.contains_key(&Value::Attribute(name.into()))
    }

    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.0.keys()
    }

    /// How `value` is computed from the key. `None` if it does not follow from the key.
    pub fn formula_for(&self, value: &Value) -> Option<String> {
        if let Some(place) = self.0.get(value) {
            return Some(place.clone());
        }
        let (function, parts) = match value {
            Value::Attribute(_) | Value::Field(_) => return None,
            Value::Computed(source, reads) => (source.as_str(), reads),
            Value::Joined(parts) => ("", parts),
        };
        let parts: Vec<_> = parts.iter().map(|it| self.formula_for(it)).collect::<Option<_>>()?;
        Some(format!("{function:?}({})", parts.join(",")))
    }
}

impl Passage<'_> {
    /// Whether the step cuts its input into pieces. Other steps can set `fragment.identifier` too, to a
    /// value that another engine may also have.
    pub fn splits(&self) -> bool {
        matches!(self.change_of(LAYOUT), Some(Effect::Set(..)))
    }

    /// The last change that the step makes to the attribute `name`.
    fn change_of(&self, name: &str) -> Option<&Effect> {
        let changes = |it: &&Effect| it.attribute() == name && !matches!(it, Effect::Prove(_));
        self.relationship.effects.iter().rfind(changes)
    }

    fn attribute_before(&self, name: &str) -> Option<Value> {
        let relationship = self.relationship;
        match self.change_of(name) {
            Some(Effect::Compute(_, template)) => return Value::of(template),
            Some(_) => return None,
            None => {}
        }
        let is_kept = match &relationship.start {
            _ if relationship.held.is_some() || name == "uuid" => false,
            Start::Input if COMPUTED_ATTRIBUTES.contains(&name) => {
                matches!(relationship.gives, Gives::Same)
            }
            Start::Input => true,
            Start::Merged(equal) => equal.iter().any(|it| it.as_str() == name),
            Start::New => false,
        };
        is_kept.then(|| Value::Attribute(name.into()))
    }

    fn field_before(&self, name: &str) -> Option<Value> {
        let Some(effects) = &self.relationship.fields else {
            let is_kept = matches!(self.relationship.lines, Lines::Kept | Lines::Regrouped);
            return is_kept.then(|| Value::Field(name.into()));
        };
        let mut name = name.to_owned();
        for effect in effects.iter().rev() {
            match effect {
                FieldEffect::Compute(set, template) if *set == name => return Value::of(template),
                FieldEffect::Set(set, _) | FieldEffect::Compute(set, _) if overlap(set, &name) => {
                    return None;
                }
                FieldEffect::Rename(pairs) => match pairs.iter().find(|it| overlap(&it.1, &name)) {
                    Some((old, new)) if *new == name => name = old.to_string(),
                    Some(_) => return None,
                    None => {}
                },
                FieldEffect::Replace(_) | FieldEffect::Held(_) | FieldEffect::Derive(_) => {
                    return self.own_key_field(&name);
                }
                _ => {}
            }
        }
        Some(Value::Field(name))
    }

    /// A step that makes new records keeps the fields of its own key. It may nest them under the name
    /// of their input.
    fn own_key_field(&self, name: &str) -> Option<Value> {
        let is_input = |(input, _): &(&str, &str)| self.spec.input_named(input).is_some();
        let name = name.split_once('.').filter(is_input).map_or(name, |(_, inner)| inner);
        let is_it = |part: &KeyPart| matches!(part, KeyPart::Field(it) if it.as_str() == name);
        let keys = &self.spec.keys;
        let is_key = !keys.is_empty() && keys.iter().all(|key| key.parts.iter().any(is_it));
        is_key.then(|| Value::Field(name.into()))
    }
}

/// Whether two fields are the same, or one is inside the other.
fn overlap(one: &str, other: &str) -> bool {
    one.split('.').zip(other.split('.')).all(|(one, other)| one == other)
}
