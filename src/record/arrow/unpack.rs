//! The rows of an Arrow batch, as records.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType, Field, FieldRef};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::scalar;
use super::types::{is_json, is_uuid, plain_field};
use crate::model::AttrType;
use crate::record::{JsonKind, Record, Value, json};

pub(crate) struct BatchRows {
    columns: Vec<(FieldRef, ArrayRef)>,
    len: usize,
}

impl BatchRows {
    pub fn new(batch: &RecordBatch) -> Result<Self, ArrowError> {
        let mut columns = Vec::new();
        for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            let field = plain_field(field);
            let array = cast(array, field.data_type())?;
            columns.push((field, array));
        }
        Ok(Self { columns, len: batch.num_rows() })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Adds a cell to `record` for each column. `scratch` is only room to work in.
    #[inline]
    pub fn fill(
        &self,
        row: usize,
        record: &mut Record,
        scratch: &mut Vec<u8>,
    ) -> Result<(), String> {
        for (field, array) in &self.columns {
            if *field.data_type() == DataType::Utf8 && array.is_valid(row) {
                record.push(&text_value(field, array.as_string::<i32>().value(row)));
                continue;
            }
            scratch.clear();
            let kind = push_text(field, array, row, scratch).ok_or_else(|| no_text(field))?;
            record.push(&Value::new(kind, String::from_utf8_lossy(scratch)));
        }
        Ok(())
    }

    /// The row as a JSON object, in which a value that has no text is null.
    pub fn to_json(&self, row: usize) -> String {
        let mut out = vec![b'{'];
        for (field, array) in &self.columns {
            push_key(field.name().as_bytes(), &mut out);
            let start = out.len();
            if push_json(field, array, row, &mut out).is_none() {
                out.splice(start.., *b"null");
            }
            out.push(b',');
        }
        close(b'}', &mut out);
        String::from_utf8_lossy(&out).into()
    }
}

fn no_text(field: &Field) -> String {
    format!("`{}` has a value that is impossible in its type, {}", field.name(), field.data_type())
}

/// Text that is said to be JSON is the value that it spells, if it does.
fn text_value<'a>(field: &Field, text: &'a str) -> Value<'a> {
    if !is_json(field) || !AttrType::Json.admits(text) {
        return Value::new(JsonKind::Text, text);
    }
    match Value::from_json(text.trim()) {
        // JSON's `null` is a value, and so differs from a column's null.
        Ok(value) if value.kind == JsonKind::Null => Value::new(JsonKind::Json, "null"),
        value => value.unwrap_or(Value::new(JsonKind::Text, text)),
    }
}

/// Appends the text of a value, with no quotes around it. `None` if the value has no text.
fn push_text(field: &Field, array: &dyn Array, row: usize, out: &mut Vec<u8>) -> Option<JsonKind> {
    if array.is_null(row) {
        return Some(JsonKind::Null);
    }
    let span =
        |offsets: &[i32]| -> Range<usize> { offsets[row] as usize..offsets[row + 1] as usize };
    let mut text = |kind, text: &str| {
        out.extend_from_slice(text.as_bytes());
        Some(kind)
    };
    match field.data_type() {
        DataType::Null => Some(JsonKind::Null),
        DataType::Boolean => {
            text(JsonKind::Bool, if array.as_boolean().value(row) { "true" } else { "false" })
        }
        DataType::Utf8 => {
            let value = text_value(field, array.as_string::<i32>().value(row));
            text(value.kind, &value.text)
        }
        DataType::Binary => {
            text(JsonKind::Text, &STANDARD.encode(array.as_binary::<i32>().value(row)))
        }
        DataType::FixedSizeBinary(_) => {
            let bytes = array.as_fixed_size_binary().value(row);
            let uuid = uuid::Uuid::from_slice(bytes).ok().filter(|_| is_uuid(field));
            text(JsonKind::Text, &uuid.map_or_else(|| STANDARD.encode(bytes), |it| it.to_string()))
        }
        DataType::List(element) => {
            let list = array.as_list::<i32>();
            out.push(b'[');
            for at in span(list.value_offsets()) {
                push_json(element, list.values(), at, out)?;
                out.push(b',');
            }
            Some(close(b']', out))
        }
        DataType::Struct(members) => {
            out.push(b'{');
            for (member, array) in members.iter().zip(array.as_struct().columns()) {
                push_key(member.name().as_bytes(), out);
                push_json(member, array, row, out)?;
                out.push(b',');
            }
            Some(close(b'}', out))
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let (keys, values) = map.entries_fields();
            out.push(b'{');
            for at in span(map.value_offsets()) {
                let mut key = Vec::new();
                push_text(keys, map.keys(), at, &mut key)?;
                push_key(&key, out);
                push_json(values, map.values(), at, out)?;
                out.push(b',');
            }
            Some(close(b'}', out))
        }
        DataType::Union(branches, _) => {
            let union = array.as_union();
            let (id, branch) = branches.iter().find(|(id, _)| *id == union.type_id(row))?;
            push_text(branch, union.child(id), union.value_offset(row), out)
        }
        _ => scalar::unpack(array, row, out),
    }
}

fn push_json(field: &Field, array: &dyn Array, row: usize, out: &mut Vec<u8>) -> Option<()> {
    let start = out.len();
    match push_text(field, array, row, out)? {
        JsonKind::Null => out.extend_from_slice(b"null"),
        JsonKind::Text => json::push_string(out.split_off(start), out),
        _ => {}
    }
    Some(())
}

fn push_key(name: &[u8], out: &mut Vec<u8>) {
    json::push_string(name, out);
    out.push(b':');
}

/// Ends an array or an object, each of whose members has a comma after it.
fn close(bracket: u8, out: &mut Vec<u8>) -> JsonKind {
    out.pop_if(|last| *last == b',');
    out.push(bracket);
    JsonKind::Json
}
