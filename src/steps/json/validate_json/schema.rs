//! A JSON Schema, which is read and compiled with the flow, along with the files that it refers to.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jsonschema::{Retrieve, Uri, ValidationError, Validator};
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{describe, parse};
use crate::flow::read::{Here, Text};
use crate::flow::yaml::Kind;
use crate::flow::{Code, Diagnostic, FlowPath, MAX_FILE_BYTES, read_bounded};
use crate::processor::json::scanner::Scanner;
use crate::processor::json::wanted::Segment;

const IN_URI: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// `None` if it is wrong or waits for a parameter, which has been reported.
#[derive(Debug)]
pub(super) struct Schema(pub Option<Validator>);

#[derive(Debug)]
pub(super) struct SchemaFile(pub Schema);

impl<'de> Deserialize<'de> for Schema {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let here = Here::deserialize(deserializer)?;
        if !matches!(here.node.kind, Kind::Map(_)) {
            let finding = Diagnostic::error(Code::BadValue, "`schema` must be a map");
            here.report(finding.help("for a file, use `schema_file`"));
            return Ok(Self(None));
        }
        let Some(value) = json_of(&here) else { return Ok(Self(None)) };
        let files = Files::default();
        let compiled = files.compile(&value, &here.cx.folder.join("flow")).map_err(|error| {
            let below = |at: Here, step| match step {
                Segment::Key(key) => at.get(&key).unwrap_or(at),
                Segment::Index(index) => at.items().into_iter().nth(index).unwrap_or(at),
                Segment::Any => at,
            };
            let message = format!("this is not a JSON Schema: {}", describe(&error));
            let place = steps(&value, &error).into_iter().fold(here.clone(), below);
            place.report(Diagnostic::error(Code::BadValue, message));
        });
        files.register(&here);
        Ok(Self(compiled.ok()))
    }
}

impl<'de> Deserialize<'de> for SchemaFile {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let here = Here::deserialize(deserializer)?;
        let path: FlowPath = here.nested()?;
        let files = Files::default();
        if path.as_os_str().is_empty() {
            return Ok(Self(Schema(None)));
        }
        let compiled = files.read(&path).and_then(|(value, content)| {
            files.compile(&value, &path).map_err(|error| {
                let line = line_of(&content, steps(&value, &error));
                let line = line.map(|line| format!(" at line {line}")).unwrap_or_default();
                let path = path.display();
                let message = format!("`{path}` is not a JSON Schema{line}: {}", describe(&error));
                Box::new(Diagnostic::error(Code::BadValue, message))
            })
        });
        files.register(&here);
        Ok(Self(Schema(compiled.map_err(|finding| here.report(*finding)).ok())))
    }
}

/// The files that were read or looked for, with what was in them.
#[derive(Clone, Default)]
struct Files(Arc<Mutex<Vec<File>>>);

type File = (PathBuf, Arc<[u8]>);

impl Files {
    /// `path` is where a relative `$ref` starts from.
    fn compile(&self, schema: &Value, path: &Path) -> Result<Validator, ValidationError<'static>> {
        let base = format!("file://{}", percent_encode(path.as_os_str().as_bytes(), IN_URI));
        let options = jsonschema::options().with_base_uri(base).should_validate_formats(true);
        options.with_retriever(self.clone()).build(schema)
    }

    fn read(&self, path: &Path) -> Result<(Value, Arc<[u8]>), Box<Diagnostic>> {
        let refused = |code, why: String| {
            Box::new(Diagnostic::error(code, format!("`{}` cannot be read: {why}", path.display())))
        };
        let read = read_bounded(path);
        let content: Arc<[u8]> = read.as_deref().unwrap_or_default().into();
        self.0.lock().push((path.into(), content.clone()));
        read.map_err(|error| refused(Code::Unreadable, error.to_string()))?;
        if content.len() as u64 > MAX_FILE_BYTES {
            let limit = MAX_FILE_BYTES >> 20;
            return Err(refused(Code::TooLarge, format!("it is larger than {limit} MiB")));
        }
        Ok((parse(&content).map_err(|error| refused(Code::BadValue, error.to_string()))?, content))
    }

    fn register(&self, here: &Here) {
        self.0.lock().drain(..).for_each(|(path, content)| here.depends_on(path, &content));
    }
}

impl Retrieve for Files {
    fn retrieve(
        &self,
        uri: &Uri<String>,
    ) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        let path = uri.as_str().strip_prefix("file://").filter(|path| path.starts_with('/'));
        let path = path.ok_or("nothing is fetched; save it, and refer to the file")?;
        let path = OsString::from_vec(percent_decode_str(path).collect());
        Ok(self.read(path.as_ref()).map_err(|finding| finding.message)?.0)
    }
}

/// The JSON that YAML stands for. `None`, after a finding, if some of it cannot be had.
fn json_of(here: &Here) -> Option<Value> {
    match &here.node.kind {
        Kind::Map(_) => {
            let member = |(key, value): (crate::flow::Name, Here)| {
                Some((key.into_inner(), json_of(&value)?))
            };
            // All are read, so that each mistake is reported and each parameter counts as used.
            Vec::from_iter(here.entries().into_iter().map(member)).into_iter().collect()
        }
        Kind::List(_) => Vec::from_iter(here.items().iter().map(json_of)).into_iter().collect(),
        Kind::Scalar { plain, .. } => {
            let text = here.text("a value", Text::Open)?;
            let is_typed = here.leading_parameter().is_some_and(|(parameter, is_alone)| {
                is_alone && parameter.kind.attr_type() != crate::model::AttrType::String
            });
            let typed = serde_json::from_str(&text).ok().filter(|_| *plain || is_typed);
            Some(typed.unwrap_or_else(|| text.into()))
        }
        Kind::Broken => None,
    }
}

/// The way to the part of `schema` that `error` is about, as far as it is known.
fn steps(mut schema: &Value, error: &ValidationError) -> Vec<Segment> {
    let step = |segment: jsonschema::paths::LocationSegment| {
        let key = segment.to_string();
        let index = key.parse().ok().filter(|_| schema.is_array());
        schema = index.map_or(schema.get(&key), |index: usize| schema.get(index))?;
        Some(index.map_or(Segment::Key(key), Segment::Index))
    };
    error.instance_path().segments().map_while(step).collect()
}

fn line_of(content: &[u8], steps: Vec<Segment>) -> Option<usize> {
    if steps.is_empty() {
        return None;
    }
    let range = Scanner::of_bytes(content).ok()?.locate(steps).ok()?.unwrap_or_default();
    Some(memchr::memchr_iter(b'\n', &content[..range.start as usize]).count() + 1)
}
