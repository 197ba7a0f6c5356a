//! A value that remembers where it was written, so that a finding can point at it.

use std::borrow::{Borrow, Cow};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{Deserialize, DeserializeOwned, Deserializer};

use crate::flow::Span;
use crate::flow::read::Here;

/// A `T` with its place in the flow's file. It compares and hashes as the `T` alone.
#[derive(Clone, Debug)]
pub struct Spanned<T> {
    value: T,
    span: Span,
    sure: bool,
}

/// The name of an attribute, a route or the like.
pub type Name = Spanned<String>;

impl<T> Spanned<T> {
    pub(crate) fn new(value: T, span: Span) -> Self {
        Self { value, span, sure: true }
    }

    /// Where it was written.
    pub fn span(&self) -> Span {
        self.span
    }

    /// The value.
    pub fn into_inner(self) -> T {
        self.value
    }

    /// Another value in the same place.
    pub(crate) fn with_value<U>(&self, value: U) -> Spanned<U> {
        Spanned { value, span: self.span, sure: self.sure }
    }

    /// The value, unless some of it had to be guessed.
    pub(crate) fn sure(&self) -> Option<&T> {
        self.sure.then_some(&self.value)
    }
}

impl<T> Deref for Spanned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// A name that a processor chooses itself, and that is written nowhere.
impl From<&str> for Name {
    fn from(name: &str) -> Self {
        Self::new(name.into(), Span::default())
    }
}

impl From<&Name> for Name {
    fn from(name: &Name) -> Self {
        name.clone()
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.value
    }
}

impl<T: PartialEq> PartialEq for Spanned<T> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl<T: Eq> Eq for Spanned<T> {}

impl<T: Hash> Hash for Spanned<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.value.hash(state);
    }
}

impl<T: fmt::Display> fmt::Display for Spanned<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Spanned<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let here = Here::deserialize(deserializer)?;
        let (value, sure) = here.watching(Here::nested);
        Ok(Self { value: value?, span: here.node.span, sure })
    }
}

impl<T: JsonSchema> JsonSchema for Spanned<T> {
    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}
