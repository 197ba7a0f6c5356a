//! Properties that several configs share, and that a flow writes beside each config's own.
//!
//! serde's `flatten` cannot do this. It copies the values into a buffer before their types are
//! known, which loses their positions and the exact text of a number. It also hides the field names
//! that "did you mean" needs. So to serde a [`Group`] is an ordinary field: the reader finds such
//! fields before it reads a config, and gives each one the keys that belong to it.

use std::borrow::Cow;
use std::cell::Cell;
use std::iter::once;
use std::ops::Deref;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::value::{Error, MapDeserializer};
use serde::de::{DeserializeOwned, Deserializer, IntoDeserializer, Visitor};

/// The name that serde has for [`Group`].
pub(super) const GROUP: &str = "$flowfile::Group";

/// A struct whose fields a flow writes as if they were fields of the config itself.
///
/// Declare it as `#[schemars(flatten)] client: Group<Client>`, without `#[serde(flatten)]`. It can be
/// a field of a processor's or a service's config, of another group, or of a struct in a `Spanned`.
/// An `Option<Group<T>>` is `None` if the flow writes none of the group's keys.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(rename = "$flowfile::Group")]
pub struct Group<T>(pub T);

impl<T> Deref for Group<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: JsonSchema> JsonSchema for Group<T> {
    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        T::json_schema(generator)
    }
}

/// A field of the type [`Group`].
pub(super) struct GroupField {
    pub name: &'static str,
    /// The keys that a flow can write for this group.
    pub keys: Vec<&'static str>,
    pub groups: Vec<GroupField>,
    pub is_optional: bool,
}

/// The keys that a flow can write for a struct: its `fields`, with each group's keys in its place.
pub(super) fn keys(fields: &[&'static str], groups: &[GroupField]) -> Vec<&'static str> {
    let mut keys = Vec::new();
    for field in fields {
        match groups.iter().find(|group| group.name == *field) {
            Some(group) => keys.extend(&group.keys),
            None => keys.push(*field),
        }
    }
    keys
}

/// The groups among the fields of `T`.
pub(super) fn groups_of<T: DeserializeOwned>() -> Vec<GroupField> {
    let fields_at = |path: &[&'static str]| {
        let found = Cell::new(None);
        let _ = T::deserialize(Probe { path, is_field: false, is_optional: false, found: &found });
        found.get()
    };
    find(&fields_at, "", &[]).map(|whole| whole.groups).unwrap_or_default()
}

type Fields = &'static [&'static str];
/// The fields of a group, and whether the group is optional.
type Found = (Fields, bool);

/// Describes the group that the field names in `path` lead to, if they lead to one.
fn find(
    fields_at: &dyn Fn(&[&'static str]) -> Option<Found>,
    name: &'static str,
    path: &[&'static str],
) -> Option<GroupField> {
    let (fields, is_optional) = fields_at(path)?;
    let inner = |field: &&'static str| find(fields_at, field, &[path, &[*field]].concat());
    let groups: Vec<_> = fields.iter().filter_map(inner).collect();
    Some(GroupField { name, keys: keys(fields, &groups), groups, is_optional })
}

/// A deserializer that reads no value. It follows `path` through groups, notes the fields of the
/// struct that it arrives at, and then fails.
#[derive(Clone, Copy)]
struct Probe<'a> {
    path: &'a [&'static str],
    /// Whether it stands at a field that is not yet known to be a group.
    is_field: bool,
    is_optional: bool,
    found: &'a Cell<Option<Found>>,
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(serde::de::Error::custom(""))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(Self { is_optional: true, ..self })
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(Self { is_field: self.is_field && name != GROUP, ..self })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: Fields,
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.path {
            _ if self.is_field => {}
            [] => self.found.set(Some((fields, self.is_optional))),
            [field, path @ ..] => {
                let value = Self { path, is_field: true, is_optional: false, ..self };
                return visitor.visit_map(MapDeserializer::new(once((*field, value))));
            }
        }
        self.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit
        unit_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

impl IntoDeserializer<'_> for Probe<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
