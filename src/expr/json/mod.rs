//! JSON paths (RFC 9535), run on the text of a document.
//!
//! A document takes 12 bytes for each value besides its text, and a search keeps nothing but its
//! matches. The libraries for this need a tree some fifty times the size of the text, keep every
//! value that each step passes, and cannot be stopped.

mod document;
mod parse;
mod path;
mod search;
#[cfg(test)]
mod tests;

pub(crate) use document::{Document, Json, Kind};
pub(crate) use path::{Path, Selector};
