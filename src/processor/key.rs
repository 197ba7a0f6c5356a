//! What a processor declares when its result depends on seeing every FlowFile or record of a key.

use super::Spec;
use crate::flow::{Name, Template};

/// One of the values that make up a key.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum KeyPart {
    /// An attribute.
    Attribute(Name),
    /// A field of the record as it is read.
    Field(Name),
    /// What a template gives.
    Template(Template),
}

/// The key by which a processor gathers what arrives at one input.
#[derive(Clone, Debug)]
pub(crate) struct Key {
    /// `None` stands for every input.
    pub input: Option<Name>,
    /// With no parts, everything has the same key.
    pub parts: Vec<KeyPart>,
}

impl Spec {
    /// Its result is right only if everything with equal values for `parts` reaches the same engine.
    /// With no parts, that is everything.
    pub fn gathers_by(mut self, parts: impl IntoIterator<Item = KeyPart>) -> Self {
        self.keys.push(Key { input: None, parts: parts.into_iter().collect() });
        self
    }

    /// As [`Self::gathers_by`], for one named input. The parts of all inputs match by position.
    pub fn gathers_input_by(
        mut self,
        input: &str,
        parts: impl IntoIterator<Item = KeyPart>,
    ) -> Self {
        self.keys.push(Key { input: Some(input.into()), parts: parts.into_iter().collect() });
        self
    }
}
