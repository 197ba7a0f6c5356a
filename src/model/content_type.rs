//! The types of content.

use std::fmt;

/// The format of a FlowFile's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "each is the format of that name")]
#[non_exhaustive]
pub enum ContentType {
    Text,
    Json,
    Jsonl,
    Csv,
    Xml,
    Xlsx,
    Avro,
    Parquet,
    Gzip,
    Zstd,
    Zip,
    Tar,
    Bytes,
}

impl ContentType {
    /// Every content type, with its name.
    pub(crate) const NAMED: [(&'static str, Self); 13] = [
        ("text", Self::Text),
        ("json", Self::Json),
        ("jsonl", Self::Jsonl),
        ("csv", Self::Csv),
        ("xml", Self::Xml),
        ("xlsx", Self::Xlsx),
        ("avro", Self::Avro),
        ("parquet", Self::Parquet),
        ("gzip", Self::Gzip),
        ("zstd", Self::Zstd),
        ("zip", Self::Zip),
        ("tar", Self::Tar),
        ("bytes", Self::Bytes),
    ];

    /// Whether content of this type can be read as `wanted`.
    pub fn fits(self, wanted: Self) -> bool {
        use ContentType::{Bytes, Csv, Json, Jsonl, Text, Xml};
        self == wanted
            || matches!(
                (self, wanted),
                (_, Bytes) | (Json | Jsonl | Csv | Xml, Text) | (Json, Jsonl)
            )
    }
}

impl fmt::Display for ContentType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAMED.iter().find(|(_, ty)| ty == self).map_or("", |(name, _)| name))
    }
}
