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
    /// Whether the flow gives it that type. If not, the type is `string`, which any value fits.
    pub is_declared: bool,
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
    pub const UNKNOWN: Self =
        Self { ty: AttrType::String, presence: Presence::Unchecked, is_declared: false };

    pub fn new(ty: AttrType, optional: bool) -> Self {
        let presence = if optional { Presence::Optional } else { Presence::Always };
        Self { ty, presence, is_declared: true }
    }

    /// A field that has this type wherever a record has it.
    pub fn unchecked(ty: AttrType) -> Self {
        Self { ty, presence: Presence::Unchecked, is_declared: true }
    }

    /// What holds of a field that is either this or `other`.
    pub fn join(&self, other: &Self) -> Self {
        let ty = self.ty.join(&other.ty);
        let is_declared = self.is_declared && other.is_declared;
        Self { ty, presence: self.presence.max(other.presence), is_declared }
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
        Self { known: Arc::new(fields.into_iter().collect()), closed: true, ..Self::default() }
    }

    /// Records that have one object for each of `parts`, with that name and those fields.
    pub fn nested<'a>(parts: impl Iterator<Item = (&'a str, Self)>) -> Self {
        let mut known = IndexMap::new();
        for (outer, part) in parts {
            if !part.closed {
                known.insert(outer.into(), Field { presence: Presence::Always, ..Field::UNKNOWN });
            }
            known.extend(part.iter().map(|(name, it)| (format!("{outer}.{name}"), it.clone())));
        }
        Self::exactly(known)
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
        if let Some(field) = self.named(name) {
            return Some(field.clone());
        }
        let outers = name.match_indices('.').map(|(dot, _)| (&name[..dot], &name[dot + 1..]));
        let mut may_be_inside = false;
        for (outer, steps) in outers {
            match self.named(outer).map(|field| &field.ty) {
                Some(ty @ (AttrType::List(_) | AttrType::Object(_))) => return inside(ty, steps),
                Some(AttrType::Json | AttrType::String) => may_be_inside = true,
                _ => {}
            }
        }
        let holds_another = || self.known.keys().any(|inner| is_within(inner, name));
        (!self.closed || may_be_inside || holds_another()).then_some(Field::UNKNOWN)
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
        self.open_up(name);
        self.insert(name, field);
    }

    /// The known fields inside `name`, under the names that they have once it is called `new`.
    pub fn inside_as(&self, name: &str, new: &str) -> Vec<(String, Field)> {
        let inside = self.iter().filter(|(inner, _)| is_within(inner, name));
        inside
            .map(|(inner, field)| (format!("{new}{}", &inner[name.len()..]), field.clone()))
            .collect()
    }

    pub fn extend(&mut self, fields: Vec<(String, Field)>) {
        Arc::make_mut(&mut self.known).extend(fields);
    }

    pub fn remove(&mut self, name: &str) {
        self.retain(|other| other != name && !is_within(other, name));
        self.open_up(name);
    }

    /// Forgets all but these fields and what lies inside them.
    pub fn keep_only<'a>(&mut self, names: impl Iterator<Item = &'a str> + Clone) {
        self.retain(|known| names.clone().any(|name| known == name || is_within(known, name)));
        self.closed = true;
    }

    /// Before a change to `name`, replaces each list or object around it by what holds afterwards: an
    /// object's members under their own names, and no type for the whole.
    fn open_up(&mut self, name: &str) {
        for (dot, _) in name.match_indices('.') {
            let outer = &name[..dot];
            let Some(field) = self.named(outer).cloned() else { continue };
            let members = match field.ty {
                AttrType::Object(members) => members,
                AttrType::List(_) => Vec::new(),
                _ => continue,
            };
            self.insert(outer, Field { presence: field.presence, ..Field::UNKNOWN });
            for (member, ty) in members {
                let inner = format!("{outer}.{member}");
                if inner != name && self.named(&inner).is_none() {
                    self.insert(&inner, Field::unchecked(ty));
                }
            }
        }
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
                (ours, theirs) => {
                    Field { presence: Presence::Optional, ..ours.or(theirs)?.clone() }
                }
            };
            Some((name.clone(), field))
        };
        let known = self.known.keys().chain(other.known.keys()).filter_map(joined).collect();
        let entry_start =
            self.entry_start.clone().filter(|_| self.entry_start == other.entry_start);
        let closed = self.closed && other.closed;
        Self { known: Arc::new(known), closed, entry_start }
    }
}

/// What the dotted `steps` lead to in a value of type `ty`.
fn inside(mut ty: &AttrType, steps: &str) -> Option<Field> {
    for step in steps.split('.') {
        if *ty == AttrType::Json {
            return Some(Field::UNKNOWN);
        }
        ty = ty.member(step)?;
    }
    Some(Field::unchecked(ty.clone()))
}

fn is_within(inner: &str, outer: &str) -> bool {
    inner.strip_prefix(outer).is_some_and(|rest| rest.starts_with('.'))
}
