//! Reshapes JSON with a jq program.

mod access;
mod budget;
mod chars;
mod functions;
mod math;
mod program;
mod search;
mod syntax;
mod text;
mod value;

use std::io::{BufRead, Read, Write};
use std::num::NonZeroU64;
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use self::program::{Compiled, Program};
use self::value::Value;
use crate::flow::words::quoted;
use crate::flow::{Code, Diagnostic, Name, Template};
use crate::model::ContentType;
use crate::processor::json::query::MAX_PARSED_BYTES;
use crate::processor::json::scanner::Scanner;
use crate::processor::{
    self, Config, Error, Gives, Item, Processor, Relationship, Result, Route, Setup, Spec,
    Transform,
};

/// Replaces JSON content with the result of a jq program.
///
/// Keys keep their order, and a number keeps its exact text unless the program computes with it. White
/// space is dropped, and strings are written with the fewest escapes. Arithmetic is exact on 64-bit
/// integers, and otherwise in double precision. A result that is not finite goes to `failure`.
///
/// The language is jq as jaq implements it, without `tostream`, `?//` or look-around. A program cannot
/// read the environment, files, the clock or the local time zone. One input value may have up to 16 MiB.
/// The FlowFile goes to `failure` if the program exceeds `max_steps`, recurses too deep, takes 20,000
/// path steps into null or to slices, makes a value of more than 256 MiB or 500 levels, or holds more
/// than 1 GiB of values.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TransformJson {
    /// The program, of 16 KiB at most.
    program: Program,
    /// Values that the program reads as `$name`. Use these to pass attributes. Each is a string, which
    /// `tonumber` or `fromjson` can convert.
    #[serde(default)]
    variables: IndexMap<Name, Template>,
    /// What the content is. The default is `json`.
    input: Option<Input>,
    /// How to write the results. The default is the same as `input`.
    output: Option<Output>,
    /// The most work for one value that comes in. A step is one operation, or 16 bytes copied.
    #[serde(default = "crate::flow::defaults::number::<NonZeroU64, 100_000_000>")]
    max_steps: NonZeroU64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Input {
    /// One value.
    Json,
    /// JSON Lines. The program runs on each line.
    Jsonl,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Output {
    /// One JSON value. The program must give exactly one result.
    Json,
    /// Each result on its own line.
    Jsonl,
    /// Each result on its own line, with strings unquoted, as in `jq -r`.
    Text,
}

impl Config for TransformJson {
    const TYPE: &str = "TransformJson";
    const EXAMPLE: &str = r#"
program: '{id, total: ([.items[].price] | add), source: $file}'
variables: {file: "${filename}"}
"#;

    fn describe(&self) -> Spec {
        let gives = match self.output() {
            Output::Json => Gives::Content(ContentType::Json),
            Output::Jsonl => Gives::Content(ContentType::Jsonl),
            // It may well be CSV.
            Output::Text => Gives::Unknown,
        };
        let is_lines = self.input == Some(Input::Jsonl);
        Spec::transform([Relationship::success().gives(gives)])
            .takes(if is_lines { ContentType::Jsonl } else { ContentType::Json })
            .evaluates(self.variables.values())
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        self.into_processor()
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let is_name = |name: &str| {
            name.starts_with(|c: char| !c.is_ascii_digit())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        if let Some(name) = self.variables.keys().find(|name| !is_name(name)) {
            let message = format!("{} cannot be the name of a jq variable", quoted(name));
            let help = "use letters, digits and `_`, with no `$`";
            return vec![Diagnostic::error(Code::BadValue, message).at(name.span()).help(help)];
        }
        self.compiled().err().unwrap_or_default().to_vec()
    }
}

impl Transform for TransformJson {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        let program = self.compiled().map_err(|_| Error::bad_data("the program is broken"))?;
        let context = item.context();
        let variables =
            self.variables.values().map(|it| Ok(it.eval(&context)?.into_owned().into()));
        let variables: Vec<Value> = variables.collect::<Result<_>>()?;
        let mut output = item.writer();
        let mut results = 0_u64;
        let mut run = |json: &[u8], line| {
            Scanner::of_bytes(json)?.on_line(line).check()?;
            let json = processor::text::decode(json)?;
            let ran = budget::within(self.max_steps.get(), || {
                program.run(text::parse(json).map_err(Error::BadData)?, &variables, |result| {
                    results += 1;
                    self.write(&result, results, &mut output)
                })
            });
            ran.map_err(|error| match error {
                Error::BadData(why) if self.input == Some(Input::Jsonl) => {
                    Error::BadData(format!("line {line}: {why}"))
                }
                other => other,
            })
        };
        match self.input {
            Some(Input::Jsonl) => each_line(item, &mut run)?,
            _ if item.content().len() > MAX_PARSED_BYTES => return Err(too_large("the content")),
            _ => run(&item.read()?, 1)?,
        }
        if results == 0 && self.output() == Output::Json {
            return Err(not_one("no result"));
        }
        let content = item.finish(output)?;
        item.set_content(content);
        Ok(Route::SUCCESS)
    }
}

impl TransformJson {
    fn output(&self) -> Output {
        let is_lines = self.input == Some(Input::Jsonl);
        self.output.unwrap_or(if is_lines { Output::Jsonl } else { Output::Json })
    }

    fn compiled(&self) -> Result<&Compiled, &[Diagnostic]> {
        self.program.compiled(self.variables.keys())
    }

    /// Writes result number `count`, from 1.
    fn write(&self, result: &Value, count: u64, out: &mut impl Write) -> Result<()> {
        budget::spend_bytes(result.weight());
        match (self.output(), result) {
            (Output::Json, _) if count > 1 => return Err(not_one("several results")),
            (Output::Json, _) => return Ok(text::write(result, out)?),
            (Output::Text, Value::String(text)) => out.write_all(text.as_bytes())?,
            _ => text::write(result, out)?,
        }
        Ok(out.write_all(b"\n")?)
    }
}

/// Hands `run` each line that is not blank, with its number.
fn each_line(item: &Item, mut run: impl FnMut(&[u8], u64) -> Result<()>) -> Result<()> {
    let mut stream = processor::text::stream(item)?.0;
    let mut line = Vec::new();
    for number in 1.. {
        line.clear();
        match stream.by_ref().take(MAX_PARSED_BYTES + 1).read_until(b'\n', &mut line)? as u64 {
            0 => break,
            len if len > MAX_PARSED_BYTES => return Err(too_large(&format!("line {number}"))),
            _ if line.trim_ascii().is_empty() => {}
            _ => run(line.trim_ascii_end(), number)?,
        }
    }
    Ok(())
}

fn too_large(what: &str) -> Error {
    let limit = MAX_PARSED_BYTES >> 20;
    Error::BadData(format!("{what} is past TransformJson's limit of {limit} MiB; split it first"))
}

fn not_one(what: &str) -> Error {
    Error::BadData(format!(
        "the program gives {what}; for any number of results, set `output: jsonl`"
    ))
}
