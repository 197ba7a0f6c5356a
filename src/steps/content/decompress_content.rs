//! Decompresses content.

use std::io::{self, Read};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::compress_content::Format;
use crate::flow::{Size, defaults};
use crate::processor::decompressor::Decompressor;
use crate::processor::{
    Config, Error, Gives, Item, Lines, Processor, Relationship, Result, Route, Setup, Spec,
    Transform,
};

/// Decompresses the content.
///
/// Content that is damaged or truncated goes to `failure`, with no partial output. Consecutive
/// compressed streams are read as one, and zeros that pad a stream are skipped. Any other bytes after a
/// stream count as damage. `filename` does not change.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct DecompressContent {
    /// The format to read.
    #[serde(default)]
    format: Format,
    /// Content that grows past this size goes to `failure`.
    #[serde(default = "defaults::mebibytes::<10240>")]
    max_size: Size,
}

impl Config for DecompressContent {
    const TYPE: &str = "DecompressContent";
    const EXAMPLE: &str = "
format: gzip
max_size: 500 MB
";

    fn describe(&self) -> Spec {
        Spec::transform([Relationship::success().gives(Gives::Unknown).with_lines(Lines::Kept)])
            .takes(self.format.content())
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        self.into_processor()
    }
}

impl Transform for DecompressContent {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        let mut input = item.stream().take(u64::MAX);
        let mut output = item.writer();
        let decoder = match self.format {
            Format::Gzip => Decompressor::gzip(&mut input),
            Format::Zstd => Decompressor::zstd(&mut input)?,
        };
        let limit = self.max_size;
        let copied = io::copy(&mut decoder.take(limit.bytes().saturating_add(1)), &mut output);
        let read = u64::MAX - input.limit();
        let len = item.content().len();
        if copied.map_err(|error| self.explain(error, read, len))? > limit.bytes() {
            return Err(Error::BadData(format!("the content grows past `max_size`, {limit}")));
        }
        let content = item.finish(output)?;
        item.set_content(content);
        Ok(Route::SUCCESS)
    }
}

impl DecompressContent {
    /// What it means that `error` came after `read` bytes of `len`.
    fn explain(&self, error: io::Error, read: u64, len: u64) -> Error {
        let format = self.format.content();
        match error.downcast::<crate::store::Error>() {
            Ok(store) => store.into(),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Error::BadData(format!("the {format} content is cut short after {len} bytes"))
            }
            Err(error) => Error::BadData(format!(
                "the content is not valid {format} at byte {read} of {len}: {error}"
            )),
        }
    }
}
