//! Text that must not be shown or stored.

use std::fmt;

use serde::{Deserialize, Deserializer};

use super::text_schema;
use crate::flow::frozen::HIDDEN;
use crate::flow::read::{Here, Text};

/// A password or the like. Only a field of this type can use a `secret` parameter. It has no
/// `Display`, its `Debug` hides it, and it is no part of the flow's hash.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    /// The text, to hand to whatever asked for it and to nothing else.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// The text, for a check of its form. `None` where it is not to be had: in `validate` without
    /// its parameter, and in a version of the flow that comes from the store.
    pub fn known(&self) -> Option<&str> {
        Some(self.expose()).filter(|text| !["", HIDDEN].contains(text))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let here = Here::deserialize(deserializer)?;
        here.mark_secret();
        Ok(Self(here.text("text", Text::Secret).unwrap_or_default().into_owned()))
    }
}

text_schema!(Secret, "secret");
