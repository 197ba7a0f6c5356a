//! The rows of an Arrow batch, as records.

use std::borrow::Cow;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType, Field, FieldRef, Fields};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::branches::{END_OF_COLUMN, is_noted};
use super::types::{is_json, is_uuid, plain_field, type_of};
use super::{Form, scalar};
use crate::model::AttrType;
use crate::record::{JsonKind, Record, Value, json};

pub(crate) struct BatchRows {
    columns: Vec<(FieldRef, ArrayRef)>,
    len: usize,
    /// The text of a row is given up once it is longer than this.
    max_bytes: usize,
}

impl BatchRows {
    pub fn new(batch: &RecordBatch) -> Result<Self, ArrowError> {
        let mut columns = Vec::new();
        for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            let field = plain_field(field);
            let array = cast(array, field.data_type())?;
            columns.push((field, array));
        }
        Ok(Self { columns, len: batch.num_rows(), max_bytes: usize::MAX })
    }

    /// The rows of a file's `batch`. `fields` have its layout, and say what its values mean.
    pub(in crate::record) fn read_as(fields: &Fields, batch: &RecordBatch, max: usize) -> Self {
        let columns = fields.iter().cloned().zip(batch.columns().iter().cloned()).collect();
        Self { columns, len: batch.num_rows(), max_bytes: max }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Adds a cell to `record` for each column. `scratch` is left with the text of the row, which
    /// is longer than the limit if that is why this fails.
    #[inline]
    pub fn fill(
        &self,
        row: usize,
        record: &mut Record,
        scratch: &mut Vec<u8>,
    ) -> Result<(), String> {
        scratch.clear();
        let mut branches = std::mem::take(&mut record.branches);
        branches.clear();
        let mut texts = Texts { out: scratch, branches: &mut branches, max_bytes: self.max_bytes };
        for (field, array) in &self.columns {
            let start = texts.out.len();
            if matches!(field.data_type(), DataType::Utf8) && is_json(field) && array.is_valid(row)
            {
                let value = json_value(array.as_string::<i32>().value(row));
                texts.out.extend_from_slice(value.text.as_bytes());
                record.push(&value);
            } else {
                let kind = texts.push_text(field, array, row).ok_or_else(|| no_text(field))?;
                let text = str::from_utf8(&texts.out[start..]).map_err(|_| no_text(field))?;
                record.push(&Value::new(kind, text));
            }
            texts.branches.push(END_OF_COLUMN);
        }
        // Most rows have no union, and then a writer has nothing to look through.
        if branches.len() == self.columns.len() {
            branches.clear();
        }
        record.branches = branches;
        Ok(())
    }

    /// The row as a JSON object, in which a value that has no text is null.
    pub fn to_json(&self, row: usize) -> String {
        let mut out = vec![b'{'];
        let mut texts =
            Texts { out: &mut out, branches: &mut Vec::new(), max_bytes: self.max_bytes };
        for (field, array) in &self.columns {
            texts.push_key(field.name().as_bytes());
            let start = texts.out.len();
            if texts.push_json(field, array, row).is_none() {
                texts.out.splice(start.., *b"null,");
            }
        }
        texts.close(b'}');
        String::from_utf8_lossy(&out).into()
    }
}

fn no_text(field: &Field) -> String {
    format!("`{}` has a value that is impossible in its type, `{}`", field.name(), type_of(field))
}

/// Text that is said to be JSON is the value that it spells, if it does.
fn json_value(text: &str) -> Value<'_> {
    if !AttrType::Json.admits(text) {
        return Value::new(JsonKind::Text, text);
    }
    match Value::from_json(text.trim()) {
        // JSON's `null` is a value, and so differs from a column's null.
        Ok(value) if value.kind == JsonKind::Null => Value::new(JsonKind::Json, "null"),
        // An object that spans lines keeps its text, and JSON gets it on one line.
        Ok(Value { kind: JsonKind::Json, text: Cow::Owned(one_line), .. }) => {
            Value { kind: JsonKind::Json, text: text.trim().into(), json: one_line.into() }
        }
        value => value.unwrap_or(Value::new(JsonKind::Text, text)),
    }
}

/// The texts of one row's values.
struct Texts<'a> {
    out: &'a mut Vec<u8>,
    branches: &'a mut Vec<u8>,
    max_bytes: usize,
}

impl Texts<'_> {
    /// Appends the text of a value, with no quotes around it. `None` if the value has no text.
    fn push_text(&mut self, field: &Field, array: &dyn Array, row: usize) -> Option<JsonKind> {
        if self.out.len() > self.max_bytes {
            return None;
        } else if array.is_null(row) {
            return Some(JsonKind::Null);
        } else if let Some(form) = Form::of(field) {
            return self.push(JsonKind::Text, &form.text(field, array, row)?);
        }
        let span =
            |offsets: &[i32]| -> Range<usize> { offsets[row] as usize..offsets[row + 1] as usize };
        match field.data_type() {
            DataType::Null => Some(JsonKind::Null),
            DataType::Boolean if array.as_boolean().value(row) => self.push(JsonKind::Bool, "true"),
            DataType::Boolean => self.push(JsonKind::Bool, "false"),
            DataType::Utf8 if is_json(field) => {
                let value = json_value(array.as_string::<i32>().value(row));
                let is_respelt = value.kind == JsonKind::Json && !value.json.is_empty();
                self.push(value.kind, if is_respelt { &value.json } else { &value.text })
            }
            DataType::Utf8 => self.push(JsonKind::Text, array.as_string::<i32>().value(row)),
            DataType::Binary => {
                self.push(JsonKind::Text, &STANDARD.encode(array.as_binary::<i32>().value(row)))
            }
            DataType::FixedSizeBinary(16) if is_uuid(field) => {
                self.push(JsonKind::Text, &Form::Uuid.text(field, array, row)?)
            }
            DataType::FixedSizeBinary(_) => {
                self.push(JsonKind::Text, &STANDARD.encode(array.as_fixed_size_binary().value(row)))
            }
            DataType::List(element) => {
                let list = array.as_list::<i32>();
                self.out.push(b'[');
                for at in span(list.value_offsets()) {
                    self.push_json(element, list.values(), at)?;
                }
                Some(self.close(b']'))
            }
            DataType::Struct(members) => {
                self.out.push(b'{');
                for (member, array) in members.iter().zip(array.as_struct().columns()) {
                    self.push_key(member.name().as_bytes());
                    self.push_json(member, array, row)?;
                }
                Some(self.close(b'}'))
            }
            DataType::Map(entry, _) => {
                let DataType::Struct(pair) = entry.data_type() else { return None };
                let map = array.as_map();
                self.out.push(b'{');
                for at in span(map.value_offsets()) {
                    let start = self.out.len();
                    self.push_text(&pair[0], map.keys(), at)?;
                    let key = self.out.split_off(start);
                    self.push_key(&key);
                    self.push_json(&pair[1], map.values(), at)?;
                }
                Some(self.close(b'}'))
            }
            DataType::Union(branches, _) => {
                let union = array.as_union();
                let number = branches.iter().position(|(id, _)| id == union.type_id(row))?;
                let (id, branch) = branches.iter().nth(number)?;
                if is_noted(branches) && *branch.data_type() != DataType::Null {
                    self.branches.push(number as u8);
                }
                self.push_text(branch, union.child(id), union.value_offset(row))
            }
            _ => scalar::unpack(array, row, self.out),
        }
    }

    fn push(&mut self, kind: JsonKind, text: &str) -> Option<JsonKind> {
        self.out.extend_from_slice(text.as_bytes());
        Some(kind)
    }

    /// Appends a value as JSON, with a comma after it.
    fn push_json(&mut self, field: &Field, array: &dyn Array, row: usize) -> Option<()> {
        let start = self.out.len();
        match self.push_text(field, array, row)? {
            JsonKind::Null => self.out.extend_from_slice(b"null"),
            JsonKind::Text => json::push_string(self.out.split_off(start), self.out),
            _ => {}
        }
        self.out.push(b',');
        Some(())
    }

    fn push_key(&mut self, name: &[u8]) {
        json::push_string(name, self.out);
        self.out.push(b':');
    }

    /// Ends an array or an object.
    fn close(&mut self, bracket: u8) -> JsonKind {
        self.out.pop_if(|last| *last == b',');
        self.out.push(bracket);
        JsonKind::Json
    }
}
