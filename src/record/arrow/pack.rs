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

use super::types::{field_of, is_json, is_uuid, plain_field, type_of};
use super::{Form, branches, scalar};
use crate::flow::words::quoted;
use crate::record::{JsonKind, Value, json};

pub(super) const NULL: u8 = 0;
pub(super) const PRESENT: u8 = 1;
pub(super) type Length = u32;

pub(crate) struct Packer {
    columns: Vec<FieldRef>,
    /// For each column that may have unions and is as its source had it, its number there.
    sources: Vec<Option<usize>>,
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

    fn of(field: &Field, text: &str) -> Self {
        let ty = type_of(field);
        let column = match (Form::of(field), field.data_type()) {
            (Some(form), _) => form.description().into(),
            (_, DataType::Union(..)) => "a union's types".into(),
            (_, DataType::Null) => "nulls".into(),
            (_, stored) if stored.is_nested() || stored == field_of("", &ty).data_type() => {
                format!("type `{ty}`")
            }
            (_, stored) => format!("type `{ty}`, stored as {stored}"),
        };
        Self::new(format!("is {}, which does not fit its column of {column}", quoted(text)))
    }

    fn within(mut self, step: impl ToString) -> Self {
        self.path.push(step.to_string());
        self
    }
}

impl Packer {
    pub fn new(columns: &Fields) -> Self {
        Self { columns: columns.iter().map(plain_field).collect(), sources: Vec::new() }
    }

    pub(in crate::record) fn with_sources(self, sources: Vec<Option<usize>>) -> Self {
        Self { sources, ..self }
    }

    /// Appends the row that has these `values`, one for each column, or else nothing.
    #[inline]
    pub fn push<'v>(
        &self,
        values: impl Iterator<Item = Value<'v>>,
        out: &mut Vec<u8>,
    ) -> Result<(), Misfit> {
        self.push_with_branches(values, &[], out)
    }

    /// The same, for a record that may have `noted` the branches of its unions.
    #[inline]
    pub fn push_with_branches<'v>(
        &self,
        values: impl Iterator<Item = Value<'v>>,
        noted: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<(), Misfit> {
        let start = out.len();
        let mut row = Row { out, branches: &[] };
        row.push_length(0);
        let noted = branches::by_column(noted);
        for (column, (field, value)) in self.columns.iter().zip(values).enumerate() {
            let source = self.sources.get(column).copied().flatten();
            row.branches = source.and_then(|source| noted.get(source)).copied().unwrap_or_default();
            if let Err(misfit) = row.push(field, &value) {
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

/// A row that is being packed.
struct Row<'a> {
    out: &'a mut Vec<u8>,
    /// The branches of the unions that are still to come, if they are known.
    branches: &'a [u8],
}

impl Row<'_> {
    #[inline]
    fn push(&mut self, field: &Field, value: &Value) -> Result<(), Misfit> {
        if !value.kind.has_value() {
            self.out.push(NULL);
            let may_be_null = field.is_nullable() || *field.data_type() == DataType::Null;
            let refusal = || Misfit::new("has no value, and its column takes no null".into());
            return if may_be_null { Ok(()) } else { Err(refusal()) };
        }
        self.out.push(PRESENT);
        let text = &*value.text;
        let misfit = || Misfit::of(field, text);
        if let Some(form) = Form::of(field) {
            return form.pack(field, text, self.out).ok_or_else(misfit);
        }
        match field.data_type() {
            DataType::Utf8 if is_json(field) && value.kind != JsonKind::Json => {
                self.push_bytes(value.to_json().as_bytes())
            }
            DataType::Utf8 => self.push_bytes(text.as_bytes()),
            DataType::Boolean => self.out.push(text.parse::<bool>().map_err(|_| misfit())?.into()),
            DataType::Binary => self.push_bytes(&STANDARD.decode(text).map_err(|_| misfit())?),
            DataType::FixedSizeBinary(16) if is_uuid(field) => {
                Form::Uuid.pack(field, text, self.out).ok_or_else(misfit)?;
            }
            DataType::FixedSizeBinary(width) => {
                let bytes = STANDARD.decode(text).ok().filter(|it| it.len() == *width as usize);
                self.out.extend(bytes.ok_or_else(misfit)?);
            }
            DataType::List(element) => {
                let elements: Vec<&RawValue> = serde_json::from_str(text).map_err(|_| misfit())?;
                self.push_length(elements.len());
                for (at, json) in elements.iter().enumerate() {
                    self.push_json(element, json.get()).map_err(|it| it.within(at))?;
                }
            }
            DataType::Struct(members) => {
                self.push_object(members, json::members(text).ok_or_else(misfit)?)?;
            }
            DataType::Map(entry, _) => {
                let DataType::Struct(pair) = entry.data_type() else { return Err(misfit()) };
                let members = json::members(text).ok_or_else(misfit)?;
                self.push_length(members.len());
                for (key, json) in members {
                    self.out.push(PRESENT);
                    self.push(&pair[0], &Value::new(JsonKind::Text, &*key))
                        .and_then(|()| self.push_json(&pair[1], json))
                        .map_err(|it| it.within(key))?;
                }
            }
            DataType::Union(union, _) => self.push_branch(union, value).ok_or_else(misfit)?,
            number if number.is_numeric() => {
                let text = number_in(value).ok_or_else(misfit)?;
                scalar::pack(number, text, self.out).ok_or_else(misfit)?;
            }
            DataType::Null => return Err(misfit()),
            other => scalar::pack(other, text, self.out)
                .or_else(|| scalar::pack(other, &with_signed_year(text)?, self.out))
                .ok_or_else(misfit)?,
        }
        Ok(())
    }

    #[inline]
    fn push_length(&mut self, length: usize) {
        self.out.extend((length as Length).to_ne_bytes());
    }

    #[inline]
    fn push_bytes(&mut self, bytes: &[u8]) {
        self.push_length(bytes.len());
        self.out.extend_from_slice(bytes);
    }

    fn push_json(&mut self, field: &Field, json: &str) -> Result<(), Misfit> {
        self.push(field, &Value::from_json(json).map_err(Misfit::new)?)
    }

    fn push_object(&mut self, members: &Fields, given: json::Members) -> Result<(), Misfit> {
        let names = members.iter().map(|member| member.name().as_str());
        if names.eq(given.iter().map(|(name, _)| &**name)) {
            for (member, (name, json)) in members.iter().zip(given) {
                self.push_json(member, json).map_err(|it| it.within(name))?;
            }
            return Ok(());
        }
        let mut given: foldhash::HashMap<_, _> = given.into_iter().collect();
        for member in members {
            let json = given.remove(member.name().as_str()).unwrap_or("null");
            self.push_json(member, json).map_err(|it| it.within(member.name()))?;
        }
        match given.keys().min() {
            Some(other) => {
                Err(Misfit::new("is not a member of its column's type".into()).within(other))
            }
            None => Ok(()),
        }
    }

    /// Takes the first branch that holds the value.
    fn push_branch(&mut self, union: &UnionFields, value: &Value) -> Option<()> {
        let known = if branches::is_noted(union) { self.branches.split_off_first() } else { None };
        let start = self.out.len();
        for (number, branch) in branches::choices(union, known.copied(), value) {
            self.out.truncate(start);
            self.out.push(number);
            if self.push(branch, value).is_ok() {
                return Some(());
            }
        }
        None
    }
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
