//! How Avro stores each of Arrow's types.

use std::io;

use arrow_schema::{DataType, Field, Fields, TimeUnit};
use foldhash::HashMap;
use serde_json::{Value, json};

use crate::flow::words::quoted;
use crate::record::arrow::{Note, is_json, is_uuid, plain};
use crate::record::avro::full_name;
use crate::record::schema::{Header, Origin};
use crate::record::{Schema, is_identifier, unfit};

const ROOT: &str = "Record";
/// Deeper values are written as JSON, since `arrow-avro` cannot parse the schema that they need.
const MOST_LEVELS: usize = 28;

/// The text of the Avro schema for these columns.
pub(super) fn text_of(schema: &Schema) -> io::Result<String> {
    if let Some(Header::Avro(text)) = schema.unchanged_header() {
        return Ok(text.clone());
    }
    let source = match schema.origin.as_deref() {
        Some(Origin { header: Header::Avro(text), .. }) => serde_json::from_str(text)?,
        _ => Value::Null,
    };
    let mut root = json!({"type": "record", "name": ROOT});
    copy(&["name", "namespace", "doc"], &source, &mut root);
    let [name, space] = ["name", "namespace"].map(|key| root[key].as_str().unwrap_or_default());
    let name = full_name(name, space);
    let mut types = Types {
        has_namespaces: name.contains('.'),
        given: HashMap::from_iter([(name, None)]),
        depth: 0,
    };
    let mut fields = types.fields(schema.to_arrow().fields())?;
    let earlier = source["fields"].as_array().into_iter().flatten();
    let earlier = HashMap::from_iter(earlier.map(|field| (field["name"].as_str(), field)));
    for (field, name) in fields.iter_mut().zip(schema.names()) {
        let Some(earlier) = earlier.get(&Some(name)) else { continue };
        copy(&["doc", "aliases"], earlier, field);
        if earlier["type"] == field["type"] {
            copy(&["default"], earlier, field);
        }
    }
    root["fields"] = fields.into();
    Ok(root.to_string())
}

fn copy(keys: &[&str], from: &Value, to: &mut Value) {
    for key in keys {
        if let Some(value) = from.get(key) {
            to[key] = value.clone();
        }
    }
}

struct Types {
    /// What each name has been given to so far. A schema may define a name only once.
    given: HashMap<String, Option<(DataType, Option<Note>)>>,
    has_namespaces: bool,
    /// How many types lie around the current one.
    depth: usize,
}

impl Types {
    fn fields(&mut self, fields: &Fields) -> io::Result<Vec<Value>> {
        let mut all = Vec::new();
        for field in fields {
            check_name(field.name())?;
            let ty = self.nullable(field)?;
            let may_be_left_out = ty[0] == "null";
            let mut written = json!({"name": field.name(), "type": ty});
            if may_be_left_out {
                written["default"] = Value::Null;
            }
            all.push(written);
        }
        Ok(all)
    }

    fn nullable(&mut self, field: &Field) -> io::Result<Value> {
        let none = json!("null");
        self.depth += 1;
        let ty = self.of(field)?;
        self.depth -= 1;
        Ok(match ty {
            ty if !field.is_nullable() || ty == none => ty,
            Value::Array(branches) if branches.contains(&none) => branches.into(),
            Value::Array(branches) => [none].into_iter().chain(branches).collect(),
            ty => json!([none, ty]),
        })
    }

    /// The type of the values that are not null.
    fn of(&mut self, field: &Field) -> io::Result<Value> {
        use DataType::*;
        let logical = |ty: &str, name: &str| json!({"type": ty, "logicalType": name});
        let decimal = |precision: u8, scale: i8| {
            let precision = precision.saturating_add(scale.min(0).unsigned_abs());
            let scale = scale.max(0);
            json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
        };
        Ok(match (&plain(field.data_type()), Note::of(field)) {
            (nested, _) if nested.is_nested() && self.depth > MOST_LEVELS => {
                logical("string", "json")
            }
            (Null, _) => json!("null"),
            (Boolean, _) => json!("boolean"),
            (Int8 | Int16 | Int32 | UInt8 | UInt16, _) => json!("int"),
            (Int64 | UInt32, _) => json!("long"),
            (UInt64, _) => decimal(u64::MAX.ilog10() as u8 + 1, 0),
            (Float16 | Float32, _) => json!("float"),
            (Float64, _) => json!("double"),
            (Decimal128(precision, scale) | Decimal256(precision, scale), _) => {
                decimal(*precision, *scale)
            }
            (Date32 | Date64, _) => logical("int", "date"),
            (Time32(_), _) => logical("int", "time-millis"),
            (Time64(_), _) => logical("long", "time-micros"),
            (Timestamp(unit, zone), _) => {
                let unit = match unit {
                    TimeUnit::Second | TimeUnit::Millisecond => "millis",
                    TimeUnit::Microsecond => "micros",
                    TimeUnit::Nanosecond => "nanos",
                };
                let local = if zone.is_some() { "" } else { "local-" };
                logical("long", &format!("{local}timestamp-{unit}"))
            }
            (_, Some(Note::Interval)) => {
                let duration = json!({"type": "fixed", "size": 12, "logicalType": "duration"});
                self.named(field, |_| Ok(duration))?
            }
            (_, Some(Note::AvroEnum { symbols, .. })) => {
                self.named(field, |_| Ok(json!({"type": "enum", "symbols": symbols})))?
            }
            // A reader that does not know a logical type passes over it.
            (Utf8, _) if is_json(field) => logical("string", "json"),
            (FixedSizeBinary(16), _) if is_uuid(field) => logical("string", "uuid"),
            (FixedSizeBinary(size), _) => {
                self.named(field, |_| Ok(json!({"type": "fixed", "size": size})))?
            }
            (Binary, _) => json!("bytes"),
            (List(element), _) => json!({"type": "array", "items": self.nullable(element)?}),
            (Struct(members), _) => self.named(field, |types| {
                Ok(json!({"type": "record", "fields": types.fields(members)?}))
            })?,
            // Avro's keys are strings, so any other key is written as its text.
            (Map(entry, _), _) if let Struct(pair) = entry.data_type() => {
                json!({"type": "map", "values": self.nullable(&pair[1])?})
            }
            (Union(branches, _), _) => {
                branches.iter().map(|(_, branch)| self.of(branch)).collect::<io::Result<_>>()?
            }
            // Avro's own `duration` has no negative parts, and nothing below a millisecond.
            (Utf8 | Duration(_) | Interval(_), _) => json!("string"),
            (other, _) => {
                let name = quoted(field.name());
                return Err(unfit(format!("Avro has no type for {name}, which is {other}")));
            }
        })
    }

    /// Refers to the type of `field` if that has a name by now. Otherwise has `define` make it.
    fn named(
        &mut self,
        field: &Field,
        define: impl FnOnce(&mut Self) -> io::Result<Value>,
    ) -> io::Result<Value> {
        let note = Note::of(field);
        let wanted = match &note {
            Some(Note::AvroName(name) | Note::AvroEnum { name, .. }) => name.clone(),
            // A field's own name may be that of a type, such as `long`.
            _ => field.name().replace(|it: char| !it.is_ascii_alphanumeric(), "_") + "_type",
        };
        let ty = Some((field.data_type().clone(), note));
        let mut name = wanted.clone();
        let mut number = self.given.len();
        while let Some(earlier) = self.given.get(&name) {
            // Inside a namespace, no reference can reach a name that has none.
            if *earlier == ty && (name.contains('.') || !self.has_namespaces) {
                return Ok(name.into());
            }
            name = format!("{wanted}_{number}");
            number += 1;
        }
        self.given.insert(name.clone(), ty);
        self.has_namespaces |= name.contains('.');
        let mut definition = define(self)?;
        if self.has_namespaces && !name.contains('.') {
            definition["namespace"] = "".into();
        }
        definition["name"] = name.into();
        Ok(definition)
    }
}

fn check_name(name: &str) -> io::Result<()> {
    if is_identifier(name) {
        return Ok(());
    }
    let rule = "it takes ASCII letters, `_`, and digits after the start";
    let name = quoted(name);
    Err(unfit(format!("Avro cannot have a field called {name}: {rule}; rename the field first")))
}
