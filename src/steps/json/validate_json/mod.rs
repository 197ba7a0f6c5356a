//! Holds JSON to a JSON Schema.

mod schema;

use std::sync::Arc;

use jsonschema::ValidationError;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use self::schema::{Schema, SchemaFile};
use crate::expr::json::Kind;
use crate::flow::{Code, Diagnostic};
use crate::model::{AttrType, ContentType};
use crate::processor::json::query::{self, MAX_PARSED_BYTES};
use crate::processor::json::scanner::Scanner;
use crate::processor::{
    Config, Error, Item, Processor, Relationship, Result, Route, Setup, Spec, Transform, text,
};

const VALID: Route = Route(0);
const INVALID: Route = Route(1);
const ERRORS: &str = "json.validation.errors";
/// How many errors are reported, and how many bytes of each.
const MOST_ERRORS: usize = 10;
const MOST_ERROR_BYTES: usize = 200;
/// The most memory for the tree that is validated.
const MAX_TREE_BYTES: usize = 1 << 30;
/// What a value or key takes in it, with room to grow, and what an array or object takes.
const VALUE_BYTES: usize = 120;
const CONTAINER_BYTES: usize = 400;

/// Sends JSON that fits a JSON Schema to `valid`, and other JSON to `invalid`.
///
/// `json.validation.errors` has the first ten errors and their locations, one on each line. `$schema`
/// selects the draft, and the default is 2020-12. `format` is checked. A `$ref` may name a file, but
/// nothing is fetched from a network. The content does not change, and may have up to 16 MiB and 127
/// levels. Numbers that are not 64-bit integers are compared in double precision. Content that is not
/// JSON goes to `failure`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ValidateJson {
    /// The schema, written in place.
    #[schemars(with = "Option<serde_json::Map<String, Value>>")]
    schema: Option<Schema>,
    /// In place of `schema`: a JSON file that holds the schema. A change to the file reloads the flow.
    #[schemars(with = "Option<crate::flow::FlowPath>")]
    schema_file: Option<SchemaFile>,
}

impl Config for ValidateJson {
    const TYPE: &str = "ValidateJson";
    const EXAMPLE: &str = "
schema:
  type: object
  required: [id, total]
  properties:
    total: {type: number, minimum: 0}
";

    fn describe(&self) -> Spec {
        let invalid = Relationship::new(Relationship::INVALID).sets(ERRORS, AttrType::String);
        Spec::transform([Relationship::new("valid"), invalid.blamed()]).takes(ContentType::Json)
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        self.into_processor()
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let code = match (&self.schema, &self.schema_file) {
            (None, None) => Code::MissingKey,
            (Some(_), Some(_)) => Code::BadValue,
            _ => return Vec::new(),
        };
        vec![Diagnostic::error(code, "ValidateJson takes either `schema` or `schema_file`")]
    }
}

impl Transform for ValidateJson {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        let schema = self.schema.as_ref().or(self.schema_file.as_ref().map(|file| &file.0));
        let validator = schema.and_then(|it| it.0.as_ref()).expect("a flow that runs has a schema");
        if item.content().len() > MAX_PARSED_BYTES {
            let limit = MAX_PARSED_BYTES >> 20;
            let reason = format!("the content is past ValidateJson's limit of {limit} MiB");
            return Err(Error::BadData(reason + "; split it first"));
        }
        let value = parse(&item.read()?)?;
        if validator.is_valid(&value) {
            return Ok(VALID);
        }
        let errors = validator.iter_errors(&value).take(MOST_ERRORS).map(|it| describe(&it));
        let errors: Vec<_> = errors.collect();
        item.set(ERRORS, &errors.join("\n"));
        item.blame(&format!("the JSON does not fit the schema: {}", errors.join("; ")));
        Ok(INVALID)
    }
}

fn parse(content: &[u8]) -> Result<Value> {
    if content.len() * CONTAINER_BYTES > MAX_TREE_BYTES {
        let document = query::parse(content)?;
        let sizes = document.root().all().map(|value| match value.kind() {
            Kind::Object | Kind::Array => CONTAINER_BYTES,
            _ => VALUE_BYTES,
        });
        if sizes.sum::<usize>() > MAX_TREE_BYTES {
            let limit = MAX_TREE_BYTES >> 30;
            let reason = format!("the JSON's values would take more than {limit} GiB of memory");
            return Err(Error::BadData(reason + "; split it first"));
        }
    }
    serde_json::from_str(text::decode(content)?).or_else(|error| {
        Scanner::of_bytes(content)?.check()?;
        Err(Error::BadData(format!("the JSON is past a limit on nesting or numbers: {error}")))
    })
}

/// An error in one line, with its place.
fn describe(error: &ValidationError) -> String {
    let what = match error.instance().as_ref() {
        Value::Array(_) => error.masked_with("the array").to_string(),
        Value::Object(_) => error.masked_with("the object").to_string(),
        Value::String(text) if text.len() > MOST_ERROR_BYTES / 3 => {
            error.masked_with("the string").to_string()
        }
        _ => error.to_string(),
    };
    let line = match error.instance_path().as_str() {
        "" => what,
        place => format!("{place}: {what}"),
    };
    line[..line.floor_char_boundary(MOST_ERROR_BYTES)].replace(char::is_control, " ")
}
