//! An Avro schema, as a tree of a bounded size.
//!
//! Arrow has no named types, so each use of a name gets a copy of its type. A type that refers to
//! itself is copied into itself as often as the bounds allow.

use std::io;

use foldhash::HashMap;
use serde_json::Value;

use crate::flow::words::quoted;
use crate::record::{MAX_DEPTH, json, unfit};

const MAX_SCHEMA_BYTES: usize = 4 << 20;
/// The longest name of a type, with its namespace. Each type in a namespace has a copy of that.
const MAX_NAME_BYTES: usize = 1 << 10;
/// The most memory for the tree, in which each type and each symbol takes at least [`NODE_BYTES`].
const MAX_TREE_BYTES: usize = 32 << 20;
const NODE_BYTES: usize = 256;
/// The same for the copies of types inside themselves. Every record has a cell in each.
const MAX_RECURSIVE_BYTES: usize = 1 << 20;
/// How many times a type may lie inside itself. The first number within the bounds is taken.
const REPEATS: [usize; 10] = [38, 28, 22, 16, 12, 8, 6, 4, 2, 1];
/// How deep the tree may be as JSON. The parser of `arrow-avro` stops at 128.
const MAX_JSON_DEPTH: usize = 122;
/// The memory of one value in an array of Arrow, besides its parts.
const CELL_BYTES: usize = 16;
/// Arrow numbers the branches of a union with an `i8`.
const MAX_BRANCHES: usize = 128;

pub(in crate::record) struct Schema {
    pub root: Type,
}

pub(in crate::record) struct Type {
    pub shape: Shape,
    /// Its full name, if it has one.
    pub name: String,
    /// Its `logicalType`, which may be one that it cannot have.
    pub logical: String,
    /// The precision and the scale, if it is a decimal.
    pub digits: Option<(u8, u8)>,
    /// The memory that Arrow takes for a null of this type.
    pub null_bytes: usize,
    /// Whether any part of it is [`Shape::TooDeep`].
    pub is_recursive: bool,
    /// How many arrays, maps and records lie inside one another in it.
    levels: usize,
}

pub(in crate::record) enum Shape {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    String,
    Bytes,
    Fixed(usize),
    Enum(Vec<String>),
    Array(Box<Type>),
    Map(Box<Type>),
    Union(Vec<Type>),
    Record(Vec<(String, Type)>),
    /// A record that lies inside itself more often than the bounds allow.
    TooDeep,
}

impl Schema {
    pub fn parse(text: &str) -> io::Result<Self> {
        if text.len() > MAX_SCHEMA_BYTES {
            let limit = MAX_SCHEMA_BYTES >> 20;
            return Err(unfit(format!("the Avro schema is past the limit of {limit} MiB")));
        }
        let unreadable = |why: String| unfit(format!("the Avro schema cannot be used: {why}"));
        let written: Value = serde_json::from_str(text).map_err(|it| unreadable(it.to_string()))?;
        let mut error = String::new();
        for repeats in REPEATS {
            let mut parser = Parser { repeats, ..Parser::default() };
            match parser.parse(&written, "", 0) {
                Ok(root) => return Ok(Self { root }),
                Err(why) if parser.recurses => error = why,
                Err(why) => return Err(unreadable(why)),
            }
        }
        Err(unreadable(error))
    }
}

#[derive(Default)]
struct Parser<'a> {
    repeats: usize,
    /// The definition of each name so far, with the namespace around it.
    named: HashMap<String, (&'a Value, String)>,
    /// The names of the records that are being parsed, from the outside in.
    open: Vec<String>,
    recurses: bool,
    /// How many of the open records lie inside themselves.
    open_copies: usize,
    bytes: usize,
    recursive_bytes: usize,
}

impl<'a> Parser<'a> {
    fn parse(&mut self, written: &'a Value, space: &str, depth: usize) -> Result<Type, String> {
        if depth > MAX_JSON_DEPTH {
            return Err("its types lie too deep inside one another".into());
        }
        let kind = match (written, &written["type"]) {
            (Value::String(kind), _) | (_, Value::String(kind)) => kind.as_str(),
            (Value::Array(branches), _) if (1..=MAX_BRANCHES).contains(&branches.len()) => "union",
            (_, inner @ (Value::Object(_) | Value::Array(_))) => {
                return self.parse(inner, space, depth + 1);
            }
            _ => return Err(format!("{} is not a type", quoted(&written.to_string()))),
        };
        let mut name = String::new();
        let shape = match (kind, written) {
            ("null", _) => Shape::Null,
            ("boolean", _) => Shape::Boolean,
            ("int", _) => Shape::Int,
            ("long", _) => Shape::Long,
            ("float", _) => Shape::Float,
            ("double", _) => Shape::Double,
            ("string", _) => Shape::String,
            ("bytes", _) => Shape::Bytes,
            ("array", Value::Object(_)) => {
                Shape::Array(self.parse(&written["items"], space, depth + 1)?.into())
            }
            ("map", Value::Object(_)) => {
                Shape::Map(self.parse(&written["values"], space, depth + 1)?.into())
            }
            (_, Value::Array(branches)) => {
                let branches = branches.iter().map(|it| self.parse(it, space, depth + 1));
                Shape::Union(branches.collect::<Result<_, _>>()?)
            }
            ("record" | "error" | "enum" | "fixed", Value::Object(_)) => {
                let own_space = written["namespace"].as_str().unwrap_or(space);
                name = full_name(&self.name(&written["name"])?, own_space);
                if name.len() > MAX_NAME_BYTES {
                    return Err(format!("a name is longer than {MAX_NAME_BYTES} bytes"));
                }
                self.named.insert(name.clone(), (written, space.into()));
                self.named_shape(kind, &name, written, depth)?
            }
            (name, _) => {
                let found = self.named.get(&full_name(name, space)).or(self.named.get(name));
                let missing = || format!("there is no type {}", quoted(name));
                let (definition, space) = found.cloned().ok_or_else(missing)?;
                return self.parse(definition, &space, depth);
            }
        };
        // The outermost record is not a value.
        if shape.levels() > MAX_DEPTH + 1 {
            return Err(json::too_deep());
        }
        let logical = written["logicalType"].as_str().unwrap_or_default();
        self.count(name.len() + logical.len())?;
        let is_decimal = logical == "decimal" && matches!(shape, Shape::Bytes | Shape::Fixed(_));
        Ok(Type {
            name,
            logical: logical.into(),
            digits: is_decimal.then(|| digits(written)).transpose()?,
            null_bytes: shape.null_bytes(),
            is_recursive: matches!(shape, Shape::TooDeep)
                || shape.parts().any(|it| it.is_recursive),
            levels: shape.levels(),
            shape,
        })
    }

    fn named_shape(
        &mut self,
        kind: &str,
        name: &str,
        written: &'a Value,
        depth: usize,
    ) -> Result<Shape, String> {
        let list = |key: &str| written[key].as_array().ok_or(format!("a type has no `{key}`"));
        if kind == "fixed" {
            let size = written["size"].as_u64().filter(|size| i32::try_from(*size).is_ok());
            return Ok(Shape::Fixed(size.ok_or("a `fixed` has no valid `size`")? as usize));
        } else if kind == "enum" {
            let symbols = list("symbols")?.iter().map(|symbol| self.name(symbol));
            return symbols.collect::<Result<_, _>>().map(Shape::Enum);
        }
        let around = self.open.iter().filter(|open| *open == name).count();
        self.recurses |= around > 0;
        if around > self.repeats {
            return Ok(Shape::TooDeep);
        }
        self.open.push(name.into());
        self.open_copies += usize::from(around > 0);
        let space = name.rsplit_once('.').map_or("", |(space, _)| space);
        let mut fields = Vec::new();
        for field in list("fields")? {
            fields
                .push((self.name(&field["name"])?, self.parse(&field["type"], space, depth + 3)?));
        }
        self.open_copies -= usize::from(around > 0);
        self.open.pop();
        Ok(Shape::Record(fields))
    }

    fn name(&mut self, written: &Value) -> Result<String, String> {
        let name = written.as_str().ok_or("a name is missing")?;
        self.count(name.len())?;
        Ok(name.into())
    }

    fn count(&mut self, text_bytes: usize) -> Result<(), String> {
        self.bytes += NODE_BYTES + text_bytes;
        if self.open_copies > 0 {
            self.recursive_bytes += NODE_BYTES + text_bytes;
        }
        let repeats_too_much = self.repeats > 1 && self.recursive_bytes > MAX_RECURSIVE_BYTES;
        if self.bytes > MAX_TREE_BYTES || repeats_too_much {
            return Err(format!("its types take more than {} MiB", MAX_TREE_BYTES >> 20));
        }
        Ok(())
    }
}

impl Shape {
    /// The types that lie directly inside it.
    fn parts(&self) -> Box<dyn Iterator<Item = &Type> + '_> {
        match self {
            Self::Array(inner) | Self::Map(inner) => Box::new(std::iter::once(&**inner)),
            Self::Union(branches) => Box::new(branches.iter()),
            Self::Record(fields) => Box::new(fields.iter().map(|(_, ty)| ty)),
            _ => Box::new(std::iter::empty()),
        }
    }

    fn levels(&self) -> usize {
        let own = matches!(self, Self::Array(_) | Self::Map(_) | Self::Record(_));
        usize::from(own) + self.parts().map(|it| it.levels).max().unwrap_or(0)
    }

    fn null_bytes(&self) -> usize {
        let parts = self.parts().map(|it| it.null_bytes);
        match self {
            Self::Fixed(size) => CELL_BYTES + size,
            Self::Record(_) => CELL_BYTES + parts.sum::<usize>(),
            Self::Union(_) => parts.max().unwrap_or(0),
            _ => CELL_BYTES,
        }
    }
}

/// Databases give a `numeric` with no bounds a precision of thousands, which no value there needs.
fn digits(written: &Value) -> Result<(u8, u8), String> {
    const MOST: u64 = arrow_schema::DECIMAL256_MAX_PRECISION as u64;
    let scale = written["scale"].as_u64().unwrap_or(0);
    let precision = written["precision"].as_u64().filter(|it| *it > 0).unwrap_or(MOST);
    if scale > MOST {
        return Err(format!("a decimal has a scale above {MOST}"));
    }
    Ok((precision.clamp(scale, MOST) as u8, scale as u8))
}

pub(in crate::record) fn full_name(name: &str, space: &str) -> String {
    if name.contains('.') || space.is_empty() { name.into() } else { format!("{space}.{name}") }
}
