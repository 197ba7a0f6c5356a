//! Checks records against the types of their columns, and packs them.
//!
//! A packed row is its length and then its values. A value is [`NULL`], or [`PRESENT`] followed by:
//! - for a type of a fixed width, its bytes as an array holds them;
//! - for text and bytes, their length and then they themselves;
//! - for a list or a map, the number of its elements and then each;
//! - for an object, each member; for a union, the number of its branch and then the value.

use std::fmt;

use arrow_schema::{DataType, Field, FieldRef, Fields, UnionFields};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::value::RawValue;

use super::scalar;
use super::types::{is_json, is_uuid, plain_field, type_of};
use crate::flow::words::quoted;
use crate::model::AttrType;
use crate::record::{JsonKind, Value, json};

pub(super) const NULL: u8 = 0;
const PRESENT: u8 = 1;
pub(super) type Length = u32;

pub(crate) struct Packer {
    columns: Vec<FieldRef>,
}

/// Why a value does not fit its column.
#[derive(Debug)]
pub(crate) struct Misfit {
    /// The number of the column.
    pub column: usize,
    /// The way to the value, from the inside out.
    path: Vec<String>,
    how: String,
}

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path: Vec<_> = self.path.iter().rev().map(String::as_str).collect();
        write!(f, "`{}` {}", path.join("."), self.how)
    }
}

impl Misfit {
    fn new(how: String) -> Self {
        Self { column: 0, path: Vec::new(), how }
    }

    fn within(mut self, step: impl ToString) -> Self {
        self.path.push(step.to_string());
        self
    }
}

impl Packer {
    pub fn new(columns: &Fields) -> Self {
        Self { columns: columns.iter().map(plain_field).collect() }
    }

    /// As [`Self::push`], for a record that knows its [branches](crate::record::Record::branches).
    #[inline]
    pub fn push_with_branches<'v>(
        &self,
        values: impl Iterator<Item = Value<'v>>,
        _branches: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<(), Misfit> {
        self.push(values, out)
    }

    /// Appends the row that has these `values`, one for each column, or else nothing.
    #[inline]
    pub fn push<'v>(
        &self,
        values: impl Iterator<Item = Value<'v>>,
        out: &mut Vec<u8>,
    ) -> Result<(), Misfit> {
        let start = out.len();
        push_length(0, out);
        for (column, (field, value)) in self.columns.iter().zip(values).enumerate() {
            if let Err(misfit) = push(field, &value, out) {
                out.truncate(start);
                return Err(Misfit { column, ..misfit.within(field.name()) });
            }
        }
        let (length, row) = out[start..].split_at_mut(size_of::<Length>());
        length.copy_from_slice(&(row.len() as Length).to_ne_bytes());
        Ok(())
    }
}

/// Each of the rows that a [`Packer`] has made.
pub(crate) fn packed_rows(mut rows: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length;
        (length, rows) = rows.split_first_chunk()?;
        rows.split_off(..Length::from_ne_bytes(*length) as usize)
    })
}

#[inline]
fn push_length(length: usize, out: &mut Vec<u8>) {
    out.extend((length as Length).to_ne_bytes());
}

#[inline]
fn push(field: &Field, value: &Value, out: &mut Vec<u8>) -> Result<(), Misfit> {
    if !value.kind.has_value() {
        out.push(NULL);
        let may_be_null = field.is_nullable()
            || matches!(field.data_type(), DataType::Null | DataType::Union(..));
        let refusal = || Misfit::new("has no value, and its column takes no null".into());
        return if may_be_null { Ok(()) } else { Err(refusal()) };
    }
    out.push(PRESENT);
    let text = &*value.text;
    let misfit = || {
        let ty = type_of(field);
        Misfit::new(format!("is {}, which does not fit its column of type `{ty}`", quoted(text)))
    };
    match field.data_type() {
        DataType::Utf8 if is_json(field) => push_bytes(value.to_json().as_bytes(), out),
        DataType::Utf8 => push_bytes(text.as_bytes(), out),
        DataType::Boolean => out.push(text.parse::<bool>().map_err(|_| misfit())?.into()),
        DataType::Binary => push_bytes(&STANDARD.decode(text).map_err(|_| misfit())?, out),
        DataType::FixedSizeBinary(_) if is_uuid(field) => {
            out.extend(uuid::Uuid::try_parse(text).map_err(|_| misfit())?.as_bytes());
        }
        DataType::FixedSizeBinary(width) => {
            let bytes = STANDARD.decode(text).ok().filter(|it| it.len() == *width as usize);
            out.extend(bytes.ok_or_else(misfit)?);
        }
        DataType::List(element) => {
            let elements: Vec<&RawValue> = serde_json::from_str(text).map_err(|_| misfit())?;
            push_length(elements.len(), out);
            for (at, json) in elements.iter().enumerate() {
                push_json(element, json.get(), out).map_err(|it| it.within(at))?;
            }
        }
        DataType::Struct(members) => {
            push_object(members, json::members(text).ok_or_else(misfit)?, out)?;
        }
        DataType::Map(entry, _) => {
            let (DataType::Struct(pair), Some(members)) = (entry.data_type(), json::members(text))
            else {
                return Err(misfit());
            };
            push_length(members.len(), out);
            for (key, json) in members {
                out.push(PRESENT);
                push(&pair[0], &Value::new(JsonKind::Text, &*key), out)
                    .and_then(|()| push_json(&pair[1], json, out))
                    .map_err(|it| it.within(key))?;
            }
        }
        DataType::Union(branches, _) => push_branch(branches, value, out).ok_or_else(misfit)?,
        number if number.is_numeric() => {
            number_in(value).and_then(|it| scalar::pack(number, it, out)).ok_or_else(misfit)?;
        }
        DataType::Null => return Err(misfit()),
        other => scalar::pack(other, text, out)
            .or_else(|| scalar::pack(other, &with_signed_year(text)?, out))
            .ok_or_else(misfit)?,
    }
    Ok(())
}

#[inline]
fn push_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    push_length(bytes.len(), out);
    out.extend_from_slice(bytes);
}

/// Text is a number only as JSON would write one, since a code such as `01067` would lose its zero.
#[inline]
fn number_in<'v>(value: &'v Value) -> Option<&'v str> {
    let text = &*value.text;
    let is_number = value.kind == JsonKind::Number
        || matches!(text, "NaN" | "inf" | "-inf")
        || text.parse::<serde_json::Number>().is_ok();
    match text {
        "Infinity" => Some("inf"),
        "-Infinity" => Some("-inf"),
        _ => is_number.then_some(text),
    }
}

/// A date that PostgreSQL writes as `0044-03-15 BC` or `10000-01-01`, as ISO 8601 writes it.
fn with_signed_year(text: &str) -> Option<String> {
    let (year, rest) = text.split_once('-').filter(|(year, _)| year.len() >= 4)?;
    let year: i32 = year.parse().ok()?;
    Some(match rest.strip_suffix(" BC") {
        Some(rest) => format!("{:+}-{rest}", 1 - year),
        None => format!("{year:+}-{rest}"),
    })
}

fn push_json(field: &Field, json: &str, out: &mut Vec<u8>) -> Result<(), Misfit> {
    push(field, &Value::from_json(json).map_err(Misfit::new)?, out)
}

fn push_object(members: &Fields, given: json::Members, out: &mut Vec<u8>) -> Result<(), Misfit> {
    let mut given: foldhash::HashMap<_, _> = given.into_iter().collect();
    for member in members {
        let json = given.remove(member.name().as_str()).unwrap_or("null");
        push_json(member, json, out).map_err(|it| it.within(member.name()))?;
    }
    match given.keys().min() {
        Some(other) => {
            Err(Misfit::new("is not a member of its column's type".into()).within(other))
        }
        None => Ok(()),
    }
}

/// Takes the first branch that holds the value, and that JSON writes in the same way.
fn push_branch(branches: &UnionFields, value: &Value, out: &mut Vec<u8>) -> Option<()> {
    let start = out.len();
    for (at, (_, branch)) in branches.iter().enumerate() {
        let ty = type_of(branch);
        // A float branch would take a whole number too.
        let is_alike = JsonKind::of(&ty) == value.kind
            && !(ty == AttrType::Float && value.text.parse::<i64>().is_ok());
        out.push(at as u8);
        if is_alike && push(branch, value, out).is_ok() {
            return Some(());
        }
        out.truncate(start);
    }
    branches.iter().enumerate().find_map(|(at, (_, branch))| {
        out.truncate(start);
        out.push(at as u8);
        push(branch, value, out).ok()
    })
}
