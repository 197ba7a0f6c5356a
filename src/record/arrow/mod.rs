//! Between records, which are text, and Arrow, which Parquet, Avro and SQL work on.
//!
//! On the way to Arrow, each record is first *packed*: checked against the columns' types, and
//! turned into binary values. That can run on any thread, and a record that does not fit affects no
//! other. A [`BatchBuilder`] then only copies packed rows into arrays.
//!
//! Invariant: a value of any Arrow type comes back unchanged from its text.

mod branches;
mod build;
mod forms;
mod notes;
mod pack;
mod scalar;
mod types;
mod unpack;

pub(crate) use build::BatchBuilder;
pub(super) use forms::Form;
pub(super) use notes::Note;
pub(crate) use pack::{Packer, packed_rows};
pub(super) use types::{USUAL_SCALE, is_json, is_uuid, plain, plain_field, with_leaves};
pub(crate) use types::{field_of, keeping, type_of};
pub(crate) use unpack::BatchRows;

#[cfg(test)]
mod tests;
