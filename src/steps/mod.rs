//! The processors that reach nothing outside the engine: one file each, in a folder for each family.

pub(crate) mod attributes;
pub(crate) mod content;
pub(crate) mod json;
pub(crate) mod records;
pub(crate) mod text;
pub(crate) mod traffic;
pub(crate) mod utility;
