//! An Avro schema as `arrow-avro` gets it.
//!
//! The crate refuses some valid schemas, and changes the values of some logical types. So it gets a
//! plainer schema, under which the same bytes mean the same values.

use serde_json::{Value, json};

use super::{Schema, Shape, Type};

impl Schema {
    /// The schema under which the crate encodes the [`Self::encoded_fields`].
    pub fn json_for_encoder(&self) -> String {
        Rewriter { names: 0, is_for_decoder: false }.record(self.columns()).to_string()
    }

    /// The schema under which it decodes them.
    pub fn json_for_decoder(&self) -> String {
        Rewriter { names: 0, is_for_decoder: true }.record(self.columns()).to_string()
    }
}

struct Rewriter {
    /// How many types have been named. Each gets a new name.
    names: usize,
    is_for_decoder: bool,
}

impl Rewriter {
    fn of(&mut self, ty: &Type) -> Value {
        let mut json = match &ty.shape {
            // The decoder takes a null outside a union for a missing value. No fields take no bytes too.
            Shape::Null if self.is_for_decoder => self.record([]),
            Shape::Null => json!("null"),
            Shape::Boolean => json!("boolean"),
            Shape::Int => json!({"type": "int"}),
            Shape::Long => json!({"type": "long"}),
            Shape::Float => json!("float"),
            Shape::Double => json!("double"),
            Shape::String => json!("string"),
            Shape::Bytes => json!({"type": "bytes"}),
            Shape::Fixed(size) => json!({"type": "fixed", "name": self.name(), "size": size}),
            Shape::Enum(_) => {
                let index = json!({"name": "index", "type": "int"});
                json!({"type": "record", "name": self.name(), "fields": [index]})
            }
            Shape::Array(item) => json!({"type": "array", "items": self.of(item)}),
            Shape::Map(value) => json!({"type": "map", "values": self.of(value)}),
            Shape::Union(branches) => branches.iter().map(|it| self.branch(it)).collect(),
            Shape::Record(fields) => self.record(fields.iter().map(|(name, ty)| (&**name, ty))),
            Shape::TooDeep => self.record([]),
        };
        if let Some((precision, scale)) = ty.digits {
            json["logicalType"] = "decimal".into();
            json["precision"] = precision.into();
            json["scale"] = scale.into();
        } else if ty.time().is_some() {
            json["logicalType"] = ty.logical.as_str().into();
        }
        json
    }

    fn branch(&mut self, ty: &Type) -> Value {
        if matches!(ty.shape, Shape::Null) { json!("null") } else { self.of(ty) }
    }

    fn record<'t>(&mut self, fields: impl IntoIterator<Item = (&'t str, &'t Type)>) -> Value {
        let mut record = json!({"type": "record", "name": self.name()});
        let field = |(name, ty): (&str, &Type)| {
            Value::from_iter([("name", name.into()), ("type", self.of(ty))])
        };
        record["fields"] = fields.into_iter().map(field).collect();
        record
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("T{}", self.names)
    }
}
