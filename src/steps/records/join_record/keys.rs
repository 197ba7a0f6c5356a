//! How the keys of the two sides are compared.
//!
//! A type that either side declares for a field of the key holds for both. Without one, JSON numbers
//! compare by value, unless the other side's format has only text: then both compare as written.

use super::{JoinRecord, SIDES};
use crate::expr::FieldPath;
use crate::flow::{Code, Diagnostic, Name, Template};
use crate::model::{AttrType, ContentType, Fields};
use crate::processor::Derivation;
use crate::processor::records::push_key_value;
use crate::record::{JsonKind, Reader, Record};

pub(super) struct Keys {
    parts: Vec<Part>,
    /// For each side, whether its format cannot tell an empty value from a null.
    is_empty_null: [bool; 2],
}

/// One field of the key.
struct Part {
    paths: [FieldPath; 2],
    /// For each side, whether its reader has checked the values against `ty`.
    is_checked: [bool; 2],
    /// `None` if each value compares as its own format has it.
    ty: Option<AttrType>,
}

impl Keys {
    /// `read` is what is known of the records of each side.
    pub fn new(config: &JoinRecord, read: &[Fields; 2]) -> Self {
        let is_empty_null = [0, 1].map(|side| !config.reader(side).nests());
        let is_as_written = has_numbers(config.reader(0)) != has_numbers(config.reader(1));
        let part = |(left, right): (&Name, &Name)| {
            let declared = [compared_as(&read[0], left), compared_as(&read[1], right)];
            Part {
                paths: [left, right].map(|name| FieldPath::dotted(name)),
                is_checked: declared.each_ref().map(Option::is_some),
                ty: declared
                    .into_iter()
                    .flatten()
                    .next()
                    .or(is_as_written.then_some(AttrType::String)),
            }
        };
        Self { parts: config.key(0).iter().zip(config.key(1)).map(part).collect(), is_empty_null }
    }

    /// Appends the key of `record`. `false` if no key can equal it, and then the bytes mean nothing.
    pub fn push(&self, side: usize, record: &Record, key: &mut Vec<u8>) -> bool {
        for part in &self.parts {
            let mut value = record.get(&part.paths[side]);
            if !value.kind.has_value() || self.is_empty_null[side] && value.text.is_empty() {
                return false;
            }
            match &part.ty {
                Some(AttrType::String) => value.kind = JsonKind::Text,
                Some(ty) if !part.is_checked[side] && !ty.admits(&value.text) => return false,
                _ => {}
            }
            push_key_value(&value, part.ty.as_ref().unwrap_or(&AttrType::String), key);
        }
        true
    }

    /// The fields and how they are compared. Keys from before a change of this mean something else.
    pub fn describe(&self) -> String {
        let describe = |part: &Part| {
            let [left, right] = part.paths.each_ref().map(|path| &path.name);
            let how = match &part.ty {
                None => String::new(),
                Some(AttrType::Float) => " as number".into(),
                Some(ty) => format!(" as {ty}"),
            };
            format!("left.{left} = right.{right}{how}")
        };
        Vec::from_iter(self.parts.iter().map(describe)).join(" and ")
    }
}

/// Whether the format tells a number from a text.
fn has_numbers(reader: &Reader) -> bool {
    use ContentType::{Avro, Json, Jsonl, Parquet};
    matches!(reader.takes(), Json | Jsonl | Avro | Parquet)
}

/// The widest type whose values compare with those of a field, if the flow declares the field.
fn compared_as(fields: &Fields, name: &str) -> Option<AttrType> {
    let field = fields.get(name).filter(|it| it.is_declared && it.ty != AttrType::NOTHING)?;
    match field.ty.base() {
        AttrType::Int | AttrType::Decimal | AttrType::Float => Some(AttrType::Float),
        AttrType::OneOf(_) => Some(AttrType::String),
        AttrType::Json | AttrType::List(_) | AttrType::Object(_) => None,
        other => Some(other.clone()),
    }
}

/// Has the checker refuse keys whose declared types can never be equal. It changes no field.
#[derive(Debug)]
pub(super) struct ComparableKeys(pub [Vec<Name>; 2]);

impl Derivation for ComparableKeys {
    fn fields(&self, read: &Fields, _: &dyn Fn(&Template) -> AttrType) -> Fields {
        read.clone()
    }

    fn mistake(
        &self,
        read: &Fields,
        _: &dyn Fn(&Template) -> AttrType,
        _: &mut dyn FnMut(&Name, &Fields),
    ) -> Option<Diagnostic> {
        self.0[0].iter().zip(&self.0[1]).find_map(|(left_name, right_name)| {
            let left = format!("{}.{left_name}", SIDES[0]);
            let right = format!("{}.{right_name}", SIDES[1]);
            if compared_as(read, &left)? == compared_as(read, &right)? {
                return None;
            }
            let message = format!(
                "the keys cannot be equal: `{left}` is of type `{}`, and `{right}` of type `{}`",
                read.type_of(&left)?,
                read.type_of(&right)?
            );
            let help = "give both the same type, in the `fields` of `reader` or `right_reader`";
            Some(Diagnostic::error(Code::TypeMismatch, message).at(right_name.span()).help(help))
        })
    }
}
