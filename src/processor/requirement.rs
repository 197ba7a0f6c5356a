//! What `requires` and `provides` come to at run time.

use crate::model::{AttrType, FlowFile};

/// The most characters of a value that a reason quotes.
const QUOTED_CHARS: usize = 60;

/// An attribute that a FlowFile must have, in some type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Requirement {
    /// The attribute.
    pub name: String,
    /// Its type.
    pub ty: AttrType,
    /// Whether it may be absent.
    pub optional: bool,
}

impl Requirement {
    /// Whether `flowfile` meets this.
    #[inline]
    pub fn is_met(&self, flowfile: &FlowFile) -> bool {
        flowfile.get(&self.name).map_or(self.optional, |text| self.ty.admits(&text))
    }

    /// Whether every FlowFile does.
    pub(crate) fn is_trivial(&self) -> bool {
        self.ty == AttrType::String && (self.optional || self.is_met(&FlowFile::default()))
    }

    /// Says how `flowfile` falls short of the first of `all` that it does not meet.
    #[inline]
    pub(crate) fn first_unmet(all: &[Self], flowfile: &FlowFile) -> Option<String> {
        let mut stored = flowfile.attributes().in_turn();
        let mut is_met = |it: &Self| {
            stored(&it.name).map_or_else(|| it.is_met(flowfile), |text| it.ty.admits(text))
        };
        let Self { name, ty, .. } = all.iter().find(|it| !is_met(it))?;
        Some(match flowfile.get(name) {
            None => format!("`{name}` is missing"),
            Some(text) => {
                let start: String = text.chars().take(QUOTED_CHARS).collect();
                let more = if start.len() < text.len() { "..." } else { "" };
                format!("`{name}` is {start:?}{more}, which is not of type `{ty}`")
            }
        })
    }
}
