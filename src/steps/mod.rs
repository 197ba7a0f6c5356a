//! The processors that reach nothing outside the engine: one file each, in a folder for each family.

pub(crate) mod attributes;
pub(crate) mod content;
pub(crate) mod json;
pub(crate) mod records;
pub(crate) mod text;
pub(crate) mod traffic;
pub(crate) mod utility;

use crate::flow::{Code, Diagnostic, Name};

/// The finding that `name` is wrong in some way, such as "is listed twice".
fn bad_name(name: &Name, how: &str) -> Diagnostic {
    Diagnostic::error(Code::BadValue, format!("`{name}` {how}")).at(name.span())
}

/// That finding for each of `names` that repeats an earlier one.
fn repeats<'a>(names: impl IntoIterator<Item = &'a Name>, how: &str) -> Vec<Diagnostic> {
    let mut seen = foldhash::HashSet::default();
    names.into_iter().filter(|name| !seen.insert(*name)).map(|name| bad_name(name, how)).collect()
}
