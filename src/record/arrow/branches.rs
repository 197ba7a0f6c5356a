//! Which branch of a union a value goes to.
//!
//! Text does not always tell: bytes look like a string, and two records may have the same fields. So a
//! record that is read from Avro notes the branches that its values took, and a writer follows them.

use arrow_schema::{DataType, Field, UnionFields};

use crate::record::{JsonKind, Record, Value};

/// Ends the branches of one column. No union has so many.
pub(super) const END_OF_COLUMN: u8 = u8::MAX;

impl Record<'_> {
    /// Makes this a changed copy of `read`, whose unchanged columns keep their branches.
    #[inline]
    pub fn keep_branches_of(&mut self, read: &Record) {
        self.branches.clone_from(&read.branches);
    }
}

/// The part of a record's `branches` for each column of its source.
#[inline]
pub(super) fn by_column(branches: &[u8]) -> Vec<&[u8]> {
    branches.split_inclusive(|branch| *branch == END_OF_COLUMN).collect()
}

/// Whether the branch of a value that is not null is noted.
pub(super) fn is_noted(union: &UnionFields) -> bool {
    union.len() > 1
}

/// The branches in the order in which to try them, with their numbers. The `known` one comes first.
pub(super) fn choices<'u>(
    union: &'u UnionFields,
    known: Option<u8>,
    value: &Value,
) -> Vec<(u8, &'u Field)> {
    let mut choices = Vec::from_iter((0..).zip(union.iter().map(|(_, branch)| &**branch)));
    choices.sort_by_key(|(number, branch)| (Some(*number) != known, distance(branch, value)));
    choices
}

/// How far a branch of a union is from the obvious place for `value`.
fn distance(branch: &Field, value: &Value) -> u8 {
    let is_whole = || value.text.parse::<i64>().is_ok();
    match (value.kind, branch.data_type()) {
        (JsonKind::Text, DataType::Utf8) | (JsonKind::Bool, DataType::Boolean) => 0,
        (JsonKind::Json, DataType::List(_) | DataType::Struct(_) | DataType::Map(..)) => 0,
        (JsonKind::Number, ty) if ty.is_integer() && is_whole() => 0,
        (JsonKind::Number, DataType::Float64) => 1,
        (JsonKind::Number, ty) if ty.is_numeric() => 2,
        (JsonKind::Text, ty) if !ty.is_numeric() => 3,
        _ => 4,
    }
}
