//! Joins many FlowFiles into one.

mod binning;
mod bins;
mod concatenation;
mod fill;
mod header;
mod join;
mod joiner;
mod key;
mod member;
mod merger;
mod reason;
mod shared;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) use self::binning::Binning;
pub(crate) use self::joiner::{Joiner, Joining};
pub(crate) use self::merger::Merger;
use crate::flow::Group;
use crate::model::ContentType;
use crate::processor::{Config, Gives, Lines, Processor, Relationship, Setup, Spec};

/// Gathers FlowFiles in bins, and joins the content of each bin into one FlowFile.
///
/// A bin closes at the first limit that it reaches, and at the end of `run --once`. The FlowFiles in a
/// bin are its members. The result keeps the attributes that are equal in all members. If their
/// filenames differ, the result gets a new `filename`. Any number of bins can be open.
///
/// The attribute `merge.reason` says why the bin closed:
///
/// - `max_count`, `max_size`, `max_age` or `max_bins`: it reached that limit.
/// - `minimum`: it had `min_count` and `min_size`, and no more input was waiting.
/// - `complete`: it had all the pieces of a split.
/// - `end_of_input`: `run --once` or a flow test ended.
/// - `flow_changed`: an edit changed `by` or `defragment`.
/// - `unknown`: the state was reset, or an earlier release closed the bin.
///
/// With no `separator`, the way of joining depends on the content:
///
/// - The pieces from SplitText get their line ends back, and only the first keeps its header. With
///   `defragment`, the result is the original text, byte for byte.
/// - With `defragment`, the pieces from SplitJson become one array. Members that are JSON arrays also
///   become one array. Other JSON, and the lines from TailFile, are separated by a line end.
/// - CSV keeps only the first header, and each member starts on a new line. A member with a different
///   header goes to `failure`. Use MergeRecord to join such files.
/// - A Parquet, Avro, zip or XML file cannot follow another member, and goes to `failure`.
/// - Other content is joined unchanged, except that only the first member keeps a byte-order mark.
///
/// Content counts as CSV if its type, its `mime.type` or its `filename` says so. It also counts as CSV
/// if its first row has only names and its second row has a number.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct MergeContent {
    #[schemars(flatten)]
    bins: Group<Binning>,
    /// Text to put between members, such as `"\n"`, or `""` for nothing. The members then stay
    /// unchanged, except that CSV files joined by a line end keep only the first header.
    separator: Option<String>,
    /// Whether each member starts with a header row. By default CSV does, unless its first row has a
    /// number or a date in it.
    header: Option<bool>,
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
        let merged = self.bins.merged().gives(self.joined()).with_lines(Lines::Regrouped);
        self.bins.declare(Spec::transform([merged, Relationship::original()]))
    }

    fn build(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor> {
        let joiner = member::JoinRules { config: self.clone(), content: setup.content() };
        let separator_len = self.separator.as_ref().map_or(0, |text| text.len() as u64);
        Box::new(Merger::new(&self.bins, Box::new(joiner), separator_len))
    }
}

impl MergeContent {
    /// What comes of joining content with this separator.
    fn joined(&self) -> Gives {
        use ContentType::{Bytes, Csv, Gzip, Json, Jsonl, Text, Xml, Zstd};
        match self.separator.as_deref() {
            // The whole may be of a format that its pieces were not.
            _ if self.bins.defragment => Gives::Unknown,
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
