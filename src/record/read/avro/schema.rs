//! The schema of an Avro file, and its records as JSON.

use std::io;

use indexmap::IndexMap;
use serde_json::Value;

use super::each_item;
use crate::flow::words::quoted;
use crate::record::avro::{cut_short, damaged, read_array, read_long, read_size, take_bytes};
use crate::record::read::rows::{self, MICRO, MILLI, Meaning, close};
use crate::record::{MAX_DEPTH, json, unfit};

const MAX_SCHEMA_BYTES: usize = 4 << 20;
/// The longest name of a type, with its namespace. Each type in a namespace has a copy of that.
const MAX_NAME_BYTES: usize = 1 << 10;

pub(in crate::record::read) struct Schema {
    root: Type,
    /// By their full names. A type may refer to itself, so each is referred to by its place here.
    named: IndexMap<String, Type>,
}

enum Type {
    Null,
    Bool,
    Whole(Meaning),
    Float,
    Double,
    Text {
        is_json: bool,
    },
    /// `bytes`, or `fixed` with its size.
    Bytes {
        size: Option<usize>,
        scale: Option<usize>,
        is_uuid: bool,
    },
    Enum(Vec<String>),
    Array(Box<Type>),
    Map(Box<Type>),
    Union(Vec<Type>),
    Record(Vec<(String, Type)>),
    Named(usize),
}

impl Schema {
    pub fn parse(text: &[u8]) -> io::Result<Self> {
        if text.len() > MAX_SCHEMA_BYTES {
            let limit = MAX_SCHEMA_BYTES >> 20;
            return Err(unfit(format!("the Avro schema is past the limit of {limit} MiB")));
        }
        let mut schema = Self { root: Type::Null, named: IndexMap::new() };
        let written = serde_json::from_slice(text).map_err(|error| error.to_string());
        let root = written.and_then(|written| schema.define(&written, ""));
        schema.root =
            root.map_err(|why| unfit(format!("the Avro schema cannot be read: {why}")))?;
        Ok(schema)
    }

    /// The JSON parser has bounded the depth.
    fn define(&mut self, written: &Value, space: &str) -> Result<Type, String> {
        let list = |key: &str| written[key].as_array().ok_or(format!("a type has no `{key}`"));
        let size = |key: &str| written[key].as_u64().map(|number| number as usize);
        let logical = written["logicalType"].as_str().unwrap_or_default();
        let bytes = |size_in_bytes| Type::Bytes {
            size: size_in_bytes,
            scale: (logical == "decimal").then(|| size("scale").unwrap_or(0)),
            is_uuid: logical == "uuid",
        };
        let kind = match (written, &written["type"]) {
            (Value::String(kind), _) | (_, Value::String(kind)) => kind.as_str(),
            (Value::Array(choices), _) if !choices.iter().any(Value::is_array) => {
                let choices = choices.iter().map(|it| self.define(it, space));
                return choices.collect::<Result<_, _>>().map(Type::Union);
            }
            (_, inner @ Value::Object(_)) => return self.define(inner, space),
            _ => return Err(format!("{} is not a type", quoted(&written.to_string()))),
        };
        Ok(match kind {
            "null" => Type::Null,
            "boolean" => Type::Bool,
            "int" | "long" => Type::Whole(meaning(logical)),
            "float" => Type::Float,
            "double" => Type::Double,
            "string" => Type::Text { is_json: logical == "json" },
            "bytes" => bytes(None),
            "array" => Type::Array(Box::new(self.define(&written["items"], space)?)),
            "map" => Type::Map(Box::new(self.define(&written["values"], space)?)),
            "record" | "error" | "enum" | "fixed" => {
                let space = written["namespace"].as_str().unwrap_or(space);
                let name = full_name(&name_of(&written["name"])?, space);
                if name.len() > MAX_NAME_BYTES {
                    return Err(format!("a name is longer than {MAX_NAME_BYTES} bytes"));
                }
                let (place, _) = self.named.insert_full(name.clone(), Type::Null);
                let space = name.rsplit_once('.').map_or("", |(space, _)| space);
                let field =
                    |it: &Value| Ok((name_of(&it["name"])?, self.define(&it["type"], space)?));
                self.named[place] = match kind {
                    "enum" => {
                        Type::Enum(list("symbols")?.iter().map(name_of).collect::<Result<_, _>>()?)
                    }
                    "fixed" => bytes(Some(size("size").ok_or("a `fixed` has no `size`")?)),
                    _ => Type::Record(
                        list("fields")?.iter().map(field).collect::<Result<_, String>>()?,
                    ),
                };
                Type::Named(place)
            }
            name => {
                let place = self.named.get_index_of(&full_name(name, space));
                let place = place.or(self.named.get_index_of(name));
                Type::Named(place.ok_or_else(|| format!("there is no type {}", quoted(name)))?)
            }
        })
    }

    fn fields(&self) -> Option<&[(String, Type)]> {
        let Type::Named(place) = self.root else { return None };
        let Type::Record(fields) = &self.named[place] else { return None };
        Some(fields)
    }

    pub fn push_record(&self, data: &mut &[u8], out: &mut Vec<u8>, limit: usize) -> io::Result<()> {
        self.push(&self.root, data, out, (limit, 0))
    }

    fn push(
        &self,
        ty: &Type,
        data: &mut &[u8],
        out: &mut Vec<u8>,
        (limit, depth): (usize, usize),
    ) -> io::Result<()> {
        if depth > MAX_DEPTH || out.len() > limit {
            return Err(unfit(json::too_deep()));
        }
        let member = |name: Option<&str>, ty: &Type, data: &mut &[u8], out: &mut Vec<u8>| {
            if let Some(name) = name {
                json::push_string(name, out);
                out.push(b':');
            }
            self.push(ty, data, out, (limit, depth + 1)).map(|()| out.push(b','))
        };
        let no_such = || damaged("a union or an enum has no such choice");
        match ty {
            Type::Null => out.extend_from_slice(b"null"),
            Type::Bool => {
                out.extend_from_slice(if read_array(data)? == [0] { b"false" } else { b"true" })
            }
            Type::Whole(meaning) => rows::push_whole(read_long(data)?, *meaning, out),
            Type::Float => rows::push_float(f32::from_le_bytes(read_array(data)?), out)?,
            Type::Double => rows::push_float(f64::from_le_bytes(read_array(data)?), out)?,
            Type::Text { is_json } => rows::push_text(text(data)?, *is_json, out),
            Type::Bytes { size, scale, is_uuid } => {
                let bytes = match size {
                    Some(size) => data.split_off(..*size).ok_or_else(cut_short)?,
                    None => take_bytes(data)?,
                };
                match scale {
                    Some(scale) => rows::push_decimal(bytes, *scale, out)?,
                    None => rows::push_bytes(bytes, *is_uuid, out),
                }
            }
            Type::Enum(symbols) => {
                json::push_string(symbols.get(read_size(data)?).ok_or_else(no_such)?, out)
            }
            Type::Union(choices) => {
                let choice = choices.get(read_size(data)?).ok_or_else(no_such)?;
                self.push(choice, data, out, (limit, depth))?;
            }
            Type::Named(place) => self.push(&self.named[*place], data, out, (limit, depth))?,
            Type::Array(item) => {
                out.push(b'[');
                each_item(data, |data| member(None, item, data, out))?;
                close(b']', out);
            }
            Type::Map(value) => {
                out.push(b'{');
                each_item(data, |data| member(Some(text(data)?), value, data, out))?;
                close(b'}', out);
            }
            Type::Record(fields) => {
                out.push(b'{');
                fields.iter().try_for_each(|(name, ty)| member(Some(name), ty, data, out))?;
                close(b'}', out);
            }
        }
        Ok(())
    }
}

fn text<'a>(data: &mut &'a [u8]) -> io::Result<&'a str> {
    str::from_utf8(take_bytes(data)?).map_err(|_| damaged("a string is not UTF-8"))
}

fn name_of(written: &Value) -> Result<String, String> {
    written.as_str().map(Into::into).ok_or_else(|| "a name is missing".into())
}

fn full_name(name: &str, space: &str) -> String {
    if name.contains('.') || space.is_empty() { name.into() } else { format!("{space}.{name}") }
}

fn meaning(logical_type: &str) -> Meaning {
    let (kind, unit) = match logical_type.rsplit_once('-') {
        Some((kind, "millis")) => (kind, MILLI),
        Some((kind, "micros")) => (kind, MICRO),
        Some((kind, "nanos")) => (kind, 1),
        _ if logical_type == "date" => return Meaning::Date,
        _ => return Meaning::Number,
    };
    match kind {
        "time" => Meaning::TimeOfDay { unit },
        "timestamp" | "local-timestamp" => Meaning::Timestamp { unit, is_utc: kind == "timestamp" },
        _ => Meaning::Number,
    }
}
