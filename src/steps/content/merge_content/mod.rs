//! Joins many FlowFiles into one.

mod bins;
mod concatenation;
mod header;
mod join;
mod joiner;
mod member;
mod merger;

use std::num::{NonZeroU64, NonZeroUsize};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) use self::joiner::{Joiner, Joining};
use crate::flow::{Duration, Name, Size};
use crate::model::{AttrType, ContentType};
use crate::processor::{Config, Gives, Input, Processor, Relationship, Setup, Spec};

/// Gathers FlowFiles in bins, and joins the content of each bin into one FlowFile.
///
/// A bin closes at the first limit that it reaches, and at the end of `run --once`. The result keeps the attributes that are equal
/// in all members, and gets a fresh `filename` where theirs differ.
///
/// With no `separator`, members are joined as their content needs:
///
/// - The pieces of SplitText get their line ends back, and their header stands once. With
///   `defragment` the result is the text that was split, byte for byte.
/// - With `defragment`, the pieces of SplitJson become one array. So do members that are JSON arrays.
///   Other JSON, and the lines of TailFile, get a line end between two members that lack one.
/// - CSV has its header once, and no row runs into the next. A member with another header goes to
///   `failure`: MergeRecord can join those.
/// - Parquet, Avro, zip and XML files cannot follow another member, and go to `failure`.
/// - Anything else is joined as it is, but for a byte-order mark after the first member.
///
/// Content is CSV if its type, its `mime.type` or its `filename` says so, or if it starts with a row
/// of names above a row with a number.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct MergeContent {
    /// Attributes whose values must be the same within a bin.
    #[serde(default)]
    pub by: Vec<Name>,
    /// Close a bin that has this many members, and `min_size`, as soon as no more input is waiting.
    pub min_count: Option<NonZeroU64>,
    /// Close a bin that has this much content, and `min_count`, as soon as no more input is waiting.
    pub min_size: Option<Size>,
    /// Close a bin when it has this many members.
    pub max_count: Option<NonZeroU64>,
    /// Close a bin when one more member would make its members and separators larger than this.
    pub max_size: Option<Size>,
    /// Close a bin this long after its first member came.
    pub max_age: Option<Duration>,
    /// The most bins open at once. The oldest is closed to make room.
    #[serde(default = "default_bins")]
    pub max_bins: NonZeroUsize,
    /// Text to put between members, such as `"\n"`, or `""` for nothing. The members then stay as
    /// they are, except that CSV files joined by a line end have their header once.
    pub separator: Option<String>,
    /// Whether each member starts with a row of names. By default CSV does, unless that row has a
    /// number or a date in it.
    pub header: Option<bool>,
    /// Put the pieces of each split back together, in their order. A set that is not whole when
    /// its bin closes goes to `failure`.
    #[serde(default)]
    pub defragment: bool,
}

pub(crate) fn default_bins() -> NonZeroUsize {
    const { NonZeroUsize::new(1000).expect("not zero") }
}

impl Default for MergeContent {
    fn default() -> Self {
        serde_json::from_str("{}").expect("each property has a default")
    }
}

impl Config for MergeContent {
    const TYPE: &str = "MergeContent";
    const EXAMPLE: &str = r#"
by: [path]
max_count: 1000
max_age: 30s
separator: "\n"
"#;

    fn describe(&self) -> Spec {
        let (merged, inputs) = self.declared();
        Spec::transform([merged.gives(self.joined()), Relationship::original()]).reads(inputs)
    }

    fn build(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor> {
        let joiner = member::Rules { config: self.clone(), content: setup.content() };
        self.joined_by(Box::new(joiner))
    }
}

impl MergeContent {
    /// A processor with these bins, whose members `joiner` joins.
    pub fn joined_by(self: Arc<Self>, joiner: Box<dyn Joiner>) -> Box<dyn Processor> {
        Box::new(merger::Merger::new(self, joiner))
    }

    /// `success` but for its content, and what the bins read.
    pub fn declared(&self) -> (Relationship, Vec<Input>) {
        let mut by = self.by.clone();
        let mut inputs: Vec<_> =
            by.iter().map(|name| Input::Required(name.clone(), AttrType::String)).collect();
        if self.defragment {
            by.extend(["fragment.identifier".into(), "fragment.count".into()]);
            inputs.extend([
                Input::Required("fragment.identifier".into(), AttrType::String),
                Input::Required("fragment.index".into(), AttrType::Int),
                Input::Required("fragment.count".into(), AttrType::Int),
            ]);
        }
        (Relationship::success().merges(by).sets("merge.count", AttrType::Int), inputs)
    }

    /// What comes of joining content with this separator.
    fn joined(&self) -> Gives {
        use ContentType::{Bytes, Csv, Gzip, Json, Jsonl, Text, Xml, Zstd};
        match self.separator.as_deref() {
            // The whole may be of a format that its pieces were not.
            _ if self.defragment => Gives::Unknown,
            Some("\n" | "\r\n") => Gives::Derived(|content| match content {
                Json | Jsonl => Some(Jsonl),
                Csv => Some(Csv),
                Text | Xml => Some(Text),
                _ => Some(Bytes),
            }),
            None => Gives::Derived(|content| match content {
                // Arrays become one, and other values become lines.
                Json => None,
                Text | Xml => Some(Text),
                Jsonl | Csv | Gzip | Zstd => Some(content),
                _ => Some(Bytes),
            }),
            Some("") => Gives::Derived(|content| match content {
                Jsonl | Csv | Gzip | Zstd => Some(content),
                Text | Json | Xml => Some(Text),
                _ => Some(Bytes),
            }),
            _ => Gives::Derived(|content| Some(if content.fits(Text) { Text } else { Bytes })),
        }
    }
}
