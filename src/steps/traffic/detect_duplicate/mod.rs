//! Tells a key's first FlowFile or record from the later ones.

mod detector;
mod migration;
mod seen;
mod setback;

use std::num::NonZeroU64;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use self::detector::Detector;
use super::key::constant_key;
use crate::flow::{Code, Diagnostic, Duration, Name, Template};
use crate::processor::records::{KeyFields, RecordAdapter, Stateful};
use crate::processor::{Config, FieldEffect, KeyPart, Processor, Relationship, Setup, Spec};
use crate::record::{Reader, Writer};

/// Sends the first FlowFile or record with each key to `non-duplicate`, and later ones to `duplicate`.
///
/// A key is stored in the same transaction that passes its FlowFile on, so a crash never changes the
/// result. Each key is stored on disk as 128 bits of its SHA-256, whatever its length. No key is
/// forgotten unless `max_age` or `max_count` is set. A FlowFile with an empty key goes to `failure`. To
/// compare content, put `HashContent` before this processor. `flowfile state reset` forgets all keys.
///
/// With `reader` and `writer`, it compares records, both within a FlowFile and between FlowFiles. A
/// record goes to `invalid` if its key is empty, or if one of its `fields` is null or absent.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct DetectDuplicate {
    /// Two FlowFiles or records are duplicates if this gives the same text for both.
    key: Option<Template>,
    /// In place of `key`: two records are duplicates if these fields are equal in both.
    fields: Option<Vec<Name>>,
    /// How to read the records, to compare records and not FlowFiles.
    reader: Option<Reader>,
    /// How to write them.
    writer: Option<Writer>,
    /// A key is forgotten this long after it was first seen.
    max_age: Option<Duration>,
    /// How many keys are kept. Past that the oldest are forgotten.
    max_count: Option<NonZeroU64>,
}

impl Config for DetectDuplicate {
    const TYPE: &str = "DetectDuplicate";
    const EXAMPLE: &str = r#"
key: "${filename}"
max_age: 7d
"#;

    fn describe(&self) -> Spec {
        let routes = ["non-duplicate", "duplicate"].map(Relationship::new);
        let fields = || self.fields.iter().flatten();
        let spec = match (&self.reader, &self.writer) {
            (Some(reader), Some(writer)) => {
                let proven = || fields().map(|name| FieldEffect::Prove(name.to_string()));
                let routes = routes.map(|route| route.with_fields(proven()));
                Spec::records(reader, writer, routes).reads_fields(fields())
            }
            _ => Spec::transform(routes),
        };
        let key = self.key.clone().map(KeyPart::Template);
        let parts = fields().cloned().map(KeyPart::Field).chain(key);
        spec.evaluates(&self.key).gathers_by(parts)
    }

    fn build(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor> {
        let (Some(reader), Some(writer)) = (&self.reader, &self.writer) else {
            return Box::new(Detector::new(&self, None));
        };
        let adapter = RecordAdapter::new(reader, writer, &self.describe(), setup);
        let fields = self.fields.as_ref().map(|names| KeyFields::new(names, &adapter.fields));
        Stateful::new(Detector::new(&self, fields), vec![adapter])
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let reads_records = self.reader.is_some();
        let (code, message) = match (&self.key, &self.fields) {
            _ if reads_records != self.writer.is_some() => {
                (Code::MissingKey, "to compare records, give both `reader` and `writer`")
            }
            (None, None) if reads_records => {
                (Code::MissingKey, "DetectDuplicate needs `fields` or `key`")
            }
            (None, None) => (Code::MissingKey, "DetectDuplicate needs `key`"),
            (Some(_), Some(_)) => (Code::BadValue, "give `key` or `fields`, not both"),
            (None, Some(_)) if !reads_records => {
                (Code::MissingKey, "`fields` needs `reader` and `writer`")
            }
            (None, Some(fields)) if fields.is_empty() => {
                (Code::BadValue, "`fields` must name at least one field")
            }
            (None, Some(fields)) => return crate::steps::repeats(fields, "is listed twice"),
            (Some(key), None) => return Vec::from_iter(constant_key(key)),
        };
        vec![Diagnostic::error(code, message)]
    }
}
