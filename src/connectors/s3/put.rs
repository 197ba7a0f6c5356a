//! Writes an object.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use hyper::header::HeaderName;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::{BUCKET, ETAG, KEY, S3, success};
use crate::flow::read::Here;
use crate::flow::words::quoted;
use crate::flow::{Code, Diagnostic, Name, Size, Template, defaults};
use crate::processor::{
    Config, Error, Item, Processor, Result, Route, Service, Setup, Spec, Transform, refused,
};

/// The limits of S3.
const PART_BYTES: std::ops::RangeInclusive<u64> = 5 << 20..=5 << 30;
const MAX_KEY_BYTES: usize = 1024;

/// Writes each FlowFile's content as an object, which appears whole or not at all.
///
/// An object with that key is replaced. The key is the same on every attempt, so a retry after an
/// error or a crash makes no second object. In `key`, `now()` is the time at which the FlowFile was
/// created. Content larger than `part_size` is uploaded in parts, three at a time.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct PutS3Object {
    /// The bucket.
    pub(super) service: Service<S3>,
    /// The object's key. No part of it between slashes can be empty, `.` or `..`.
    #[serde(default = "defaults::filename")]
    key: Template,
    /// The object's `Content-Type`. The default is the attribute `mime.type`, where there is one.
    pub(super) content_type: Option<Template>,
    /// The object's metadata. Each entry is sent as `x-amz-meta-NAME`.
    #[serde(default)]
    pub(super) metadata: IndexMap<Name, Template>,
    /// The object's storage class, such as `STANDARD_IA`.
    pub(super) storage_class: Option<String>,
    /// The size of a part. It is raised for content that would need more than 10,000 parts.
    #[serde(default = "defaults::mebibytes::<8>", deserialize_with = "part_size")]
    pub(super) part_size: Size,
    /// Whether a checksum was refused. Kept here, since a transient error ends the running part.
    #[serde(skip)]
    pub(super) omits_checksums: AtomicBool,
}

fn part_size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Size, D::Error> {
    let parse =
        |text: &str| text.parse().ok().filter(|it: &Size| PART_BYTES.contains(&it.0)).ok_or(None);
    let parsed = Here::deserialize(deserializer)?.parse("a size from `5 MiB` to `5 GiB`", parse);
    Ok(parsed.unwrap_or(Size(*PART_BYTES.start())))
}

impl Config for PutS3Object {
    const TYPE: &str = "PutS3Object";
    const EXAMPLE: &str = r#"
service: bucket
key: ${now():format('yyyy/MM/dd')}/${filename}
"#;

    fn describe(&self) -> Spec {
        let templates = self.metadata.values().chain(&self.content_type).chain([&self.key]);
        Spec::sink(success()).evaluates(templates)
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        #[cfg(feature = "s3")]
        return super::running::putter(self);
        #[cfg(not(feature = "s3"))]
        crate::processor::lacking::lacking("s3")
    }

    fn build_for_test(self: Arc<Self>, _: &Setup) -> Option<Box<dyn Processor>> {
        Some(self.into_processor())
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let bad = |message: String| Diagnostic::error(Code::BadValue, message);
        let mut found = Vec::new();
        for name in self.metadata.keys().filter(|it| HeaderName::try_from(it.as_str()).is_err()) {
            let message = format!("{} cannot be the name of metadata", quoted(name));
            found.push(bad(message).at(name.span()));
        }
        let sample = self.key.constant().map_or(format!("{}x", self.key.prefix()), Into::into);
        if self.key.is_sure() && check_key(&sample).is_err() {
            found.push(bad(format!("`key` cannot be used: {KEY_RULE}")).at(self.key.span()));
        }
        found
    }
}

const KEY_RULE: &str = "a key has up to 1024 bytes and no control character, and no part of it \
    between slashes is empty, `.` or `..`";

/// A URL with such a key would be normalised on its way, and would then name a different object.
pub(super) fn check_key(key: &str) -> Result<()> {
    let is_odd = key.split('/').any(|part| matches!(part, "" | "." | ".."));
    if is_odd || key.len() > MAX_KEY_BYTES || key.contains(|c: char| c.is_ascii_control()) {
        return Err(Error::BadData(format!("{} cannot be used: {KEY_RULE}", quoted(key))));
    }
    Ok(())
}

impl PutS3Object {
    pub(super) fn key(&self, item: &Item) -> Result<String> {
        let key = self.key.eval(&item.steady_context())?;
        let beside = refused::path_beside(key.as_ref().as_ref(), item);
        let key = beside.map_or_else(|| key.to_string(), |it| it.display().to_string());
        check_key(&key).map(|()| key)
    }

    pub(super) fn mark(&self, item: &mut Item, key: &str, etag: &str) {
        // A sub-flow that is tested alone may lack the service, which its user lends it.
        item.set(BUCKET, self.service.known().map_or("test", |service| service.bucket.as_str()));
        item.set(KEY, key);
        item.set(ETAG, etag);
    }
}

/// Lets a flow test see the key.
impl Transform for PutS3Object {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        for template in self.metadata.values().chain(&self.content_type) {
            template.eval(&item.context())?;
        }
        let key = self.key(item)?;
        self.mark(item, &key, "test");
        Ok(Route::SUCCESS)
    }
}
