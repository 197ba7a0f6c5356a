//! Compresses content.

use std::io;
use std::sync::Arc;

use flate2::Compression;
use flate2::write::GzEncoder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::ContentType;
use crate::processor::{
    Config, Gives, Item, Lines, Processor, Relationship, Result, Route, Setup, Spec, Transform,
};

/// Compresses the content.
///
/// `filename` does not change.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CompressContent {
    /// The format to write.
    #[serde(default)]
    format: Format,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Format {
    /// gzip.
    #[default]
    Gzip,
    /// Zstandard.
    Zstd,
}

impl Format {
    pub(super) fn content(self) -> ContentType {
        match self {
            Self::Gzip => ContentType::Gzip,
            Self::Zstd => ContentType::Zstd,
        }
    }
}

impl Config for CompressContent {
    const TYPE: &str = "CompressContent";
    const EXAMPLE: &str = "
format: zstd
";

    fn describe(&self) -> Spec {
        let packed = Relationship::success().gives(Gives::Content(self.format.content()));
        Spec::transform([packed.with_lines(Lines::Kept)])
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        self.into_processor()
    }
}

impl Transform for CompressContent {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        let mut input = item.stream();
        let output = item.writer();
        let output = match self.format {
            Format::Gzip => {
                let mut encoder = GzEncoder::new(output, Compression::default());
                io::copy(&mut input, &mut encoder)?;
                encoder.finish()?
            }
            Format::Zstd => {
                let mut encoder = zstd::Encoder::new(output, zstd::DEFAULT_COMPRESSION_LEVEL)?;
                // Without a checksum, damage could decompress to wrong bytes.
                encoder.include_checksum(true)?;
                encoder.set_pledged_src_size(Some(item.content().len()))?;
                io::copy(&mut input, &mut encoder)?;
                encoder.finish()?
            }
        };
        let content = item.finish(output)?;
        item.set_content(content);
        Ok(Route::SUCCESS)
    }
}
