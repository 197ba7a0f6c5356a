//! Streaming readers and writers of records. A record step has a [`Reader`] and a [`Writer`] among
//! its properties: see [`RecordTransform`](crate::processor::RecordTransform).
//!
//! A reader cuts its input into chunks of whole records, which is quick and done in order. The
//! chunks are then parsed, worked on and encoded on any thread, and the results joined in order.
//!
//! Invariants:
//! - A field borrows its text from the chunk. A value that no step changes keeps that exact text.
//! - A value never changes to fit a column's type. A record that does not fit is invalid.
//! - A record that cannot be read affects no other. An [`io::Error`] means that the content as a
//!   whole cannot be read, or that the store has failed.
//! - The result depends neither on where chunks are cut nor on the number of threads.

pub(crate) mod arrow;
mod avro;
mod guard;
mod json;
mod keys;
mod layout;
mod numbers;
mod packed;
mod parallel;
mod read;
mod rejects;
mod row;
mod schema;
mod spelling;
mod write;

use std::fmt::Display;
use std::io;

pub(crate) use guard::Guard;
pub(crate) use json::{edited, push_string};
pub(crate) use layout::Layout;
pub(crate) use numbers::OddNumber;
pub(crate) use packed::Unpacker;
pub(crate) use parallel::{Reread, in_order, in_order_rereading, read_with, threads};
pub use read::Reader;
pub(crate) use read::{
    Dialect, Entry, Form, Groups, Input, Matcher, Objects, Reading, Reguarded, Source,
};
pub(crate) use rejects::{Place, Rejects, Report, Reports};
pub(crate) use row::{JsonKind, Record, Value};
pub(crate) use schema::{
    Column, MOST_MEMBERS, Remembered, SCHEMA, Scan, Schema, Settled, Settling,
};
pub use write::Writer;
pub(crate) use write::{Encoder, RecordWriter, ScriptWriter};

/// The byte-order mark of UTF-8.
pub(crate) const BOM: &[u8] = "\u{feff}".as_bytes();
/// The most fields in a record, which is as many columns as Excel has.
pub(crate) const MAX_FIELDS: usize = 16_384;
/// How deep values may lie inside one another in a record.
const MAX_DEPTH: usize = 64;

/// Whether every format can have a field with this name. Avro has the strictest rule.
pub(crate) fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Why the content as a whole cannot be read or written.
pub(crate) fn unfit(reason: impl Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.to_string())
}
