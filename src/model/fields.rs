//! What is known of the fields of the records inside some content.

use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;

use super::AttrType;

/// The fields that have a name in the flow, and whether there are others. A clone is cheap.
///
/// A name with dots may stand for a value inside a field that holds JSON.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Fields {
    known: Arc<IndexMap<String, Field>>,
    /// Whether the records have no other fields.
    pub closed: bool,
    /// If the content is a log whose entries may have several lines, the regular expression for the
    /// first line of each.
    pub entry_start: Option<Arc<str>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Field {
    pub ty: AttrType,
    pub presence: Presence,
}

/// Whether records have a field, from the strongest guarantee to the weakest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Presence {
    Always,
    /// Not declared. The flow may read the field, and a record that lacks it is then invalid.
    Unchecked,
    /// It may be absent, so a read needs a guard.
    Optional,
}

impl Field {
    /// A field whose type and presence are known only at run time.
    pub const UNKNOWN: Self = Self { ty: AttrType::String, presence: Presence::Unchecked };

    pub fn new(ty: AttrType, optional: bool) -> Self {
        Self { ty, presence: if optional { Presence::Optional } else { Presence::Always } }
    }

    /// What holds of a field that is either this or `other`.
    pub fn join(&self, other: &Self) -> Self {
        Self { ty: self.ty.join(&other.ty), presence: self.presence.max(other.presence) }
    }
}

/// As a flow writes it.
impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.ty, if self.presence == Presence::Optional { "?" } else { "" })
    }
}

impl Fields {
    /// These fields, and no others.
    pub fn exactly(fields: impl IntoIterator<Item = (String, Field)>) -> Self {
        Self { known: Arc::new(fields.into_iter().collect()), closed: true, entry_start: None }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Field)> {
        self.known.iter().map(|(name, field)| (name.as_str(), field))
    }

    /// What the flow says of this very name.
    pub fn named(&self, name: &str) -> Option<&Field> {
        self.known.get(name)
    }

    /// What a read of `name` finds. `None` if no record has it.
    pub fn get(&self, name: &str) -> Option<Field> {
        let may_hold_it = |(dot, _)| {
            let outer = self.named(&name[..dot]);
            outer.is_some_and(|it| matches!(it.ty, AttrType::Json | AttrType::String))
        };
        self.named(name).cloned().or_else(|| {
            let is_possible = !self.closed
                || name.match_indices('.').any(may_hold_it)
                || self.known.keys().any(|inner| is_within(inner, name));
            is_possible.then_some(Field::UNKNOWN)
        })
    }

    pub fn type_of(&self, name: &str) -> Option<AttrType> {
        self.get(name).map(|field| field.ty)
    }

    /// Adds or updates a field. An existing field keeps its position.
    pub fn insert(&mut self, name: &str, field: Field) {
        Arc::make_mut(&mut self.known).insert(name.into(), field);
    }

    /// Gives a field a new value, and forgets the fields that were nested in it.
    pub fn replace(&mut self, name: &str, field: Field) {
        self.retain(|other| !is_within(other, name));
        self.insert(name, field);
    }

    pub fn remove(&mut self, name: &str) {
        self.retain(|other| other != name && !is_within(other, name));
    }

    fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        Arc::make_mut(&mut self.known).retain(|name, _| keep(name));
    }

    /// What holds where two paths meet.
    pub fn join(&self, other: &Self) -> Self {
        if self == other {
            return self.clone();
        }
        let joined = |name: &String| {
            let field = match (self.named(name), other.named(name)) {
                (Some(ours), Some(theirs)) => ours.join(theirs),
                // The other side may have it in any type.
                (ours, theirs) if self.get(name).and(other.get(name)).is_some() => {
                    ours.or(theirs).filter(|_| self.closed && other.closed)?.join(&Field::UNKNOWN)
                }
                (ours, theirs) => Field::new(ours.or(theirs)?.ty.clone(), true),
            };
            Some((name.clone(), field))
        };
        let known = self.known.keys().chain(other.known.keys()).filter_map(joined).collect();
        let entry_start =
            self.entry_start.clone().filter(|_| self.entry_start == other.entry_start);
        Self { known: Arc::new(known), closed: self.closed && other.closed, entry_start }
    }
}

fn is_within(inner: &str, outer: &str) -> bool {
    inner.strip_prefix(outer).is_some_and(|rest| rest.starts_with('.'))
}
