//! Follows log files as they grow and are rotated.
//!
//! A *log* is a name, such as `app.log`. Over time many files hold a stretch of it: the *live* one
//! has that name, and the *rotated* ones have others. Each file has a [cursor](cursor::Cursor) for
//! as long as it exists, which follows it through renames, copies and compression, and commits with
//! the lines that it passes.

mod cursor;
mod due;
mod entries;
mod header;
mod rotation;
mod selection;
mod stream;
mod survey;
mod tailer;
mod turn;

use std::num::NonZeroUsize;
use std::sync::Arc;

use encoding_rs::Encoding;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::connectors::common::folder::hidden;
use crate::connectors::common::folder::names::with_names;
use crate::flow::words::quoted;
use crate::flow::{Code, Diagnostic, Duration, FlowPath, Glob, Name, Pattern, Size, Spanned};
use crate::model::{AttrType, Fields};
use crate::processor::{Config, FieldEffect, Processor, Relationship, Route, Setup, Spec};

const INVALID: Route = Route(1);
const OFFSET: &str = "tail.offset";
const HEADER_LINES: &str = "tail.header_lines";
const DEFAULT_MAX_BYTES: u64 = 1 << 20;
/// The greatest `max_size`. An entry is held in memory.
const MAX_BYTES: u64 = 64 << 20;

/// Follows log files, and makes a FlowFile of each line.
///
/// Each line is taken once, through restarts and crashes, and through rotation by rename or by copy
/// and truncate. A last line with no line end waits for it. `filename`, `path` and `absolute.path`
/// name the log, also for lines that are read from a rotated file, and `tail.offset` is the byte of
/// that file at which the content starts. A line that is too long or badly encoded goes to `invalid`
/// as it is. The folder is watched, unless there is a `schedule`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TailFile {
    /// The folder of the logs.
    directory: FlowPath,
    /// The logs to follow, such as `app.log` or `*.log`. A glob with a `/` is matched against the
    /// path below `directory`, and one without against the name.
    glob: Glob,
    /// Leave the files and folders that match any of these. The default leaves hidden ones.
    #[serde(default = "hidden")]
    ignore: Vec<Glob>,
    /// Whether to look in the folders below too.
    #[serde(default)]
    recurse: bool,
    /// The rotated files, such as `app-*.log`. It is not needed for those that lie beside their log
    /// and only add a number or a date to its name, with or without `.gz` or `.zst`.
    rotated: Option<Glob>,
    /// Where to start in the logs that are there at the first run. Later ones are read whole.
    #[serde(default)]
    #[schemars(extend("default" = "beginning"))]
    start: Start,
    /// Makes entries of several lines: a line that does not match is added to the one before it.
    entry_start: Option<Pattern>,
    /// The most lines in one FlowFile. It does not wait for more to be written. Entries share a
    /// FlowFile only where record readers get it, since no other step could tell them apart.
    #[serde(default = "one")]
    lines: NonZeroUsize,
    /// How many lines at the start of each file are a header, which every FlowFile repeats. By default
    /// as many as the CSV reader that gets the FlowFiles expects, and otherwise 0. If it is set,
    /// `tail.header_lines` tells later steps.
    header_lines: Option<u64>,
    /// How long a file must be left alone before its last entry counts as whole, or a rotated file's
    /// last line if that has no line end.
    #[serde(default = "default_flush_after")]
    flush_after: Duration,
    /// A longer line goes to `invalid`, and a longer entry is cut between two lines. By default 1 MiB.
    max_size: Option<Spanned<Size>>,
    /// The encoding of the logs, such as `windows-1252`. By default UTF-8, which the content always is.
    encoding: Option<Name>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Start {
    /// Read what is in them already.
    #[default]
    Beginning,
    /// Read only the lines that are added.
    End,
}

fn one() -> NonZeroUsize {
    NonZeroUsize::MIN
}

fn default_flush_after() -> Duration {
    Duration::from_millis(5000)
}

impl Config for TailFile {
    const TYPE: &str = "TailFile";
    const EXAMPLE: &str = r#"
directory: /var/log/shop
glob: "*.log"
entry_start: '^\d{4}-\d\d-\d\d'
"#;

    fn describe(&self) -> Spec {
        let mut lines = Relationship::success();
        if let Some(pattern) = &self.entry_start {
            let mut fields = Fields::default();
            fields.entry_start = Some(pattern.as_str().into());
            lines.fields = Some(vec![FieldEffect::Replace(fields)]);
        }
        if self.states_header() {
            lines = lines.sets(HEADER_LINES, AttrType::Int);
        }
        let ways = [lines, Relationship::new(Relationship::INVALID).blamed()];
        Spec::positioned_source(ways.map(|way| with_names(way).sets(OFFSET, AttrType::Int)))
            .cuts(self.header_lines)
    }

    fn build(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor> {
        let may_gather = self.entry_start.is_none() || setup.cutting.feeds_only_readers;
        let pieces = turn::Pieces {
            most_entries: if may_gather { self.lines.get() } else { 1 },
            header_lines: setup.cutting.header_lines.unwrap_or(0),
        };
        Box::new(tailer::Tailer::new(self, pieces))
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let size = self.max_size.as_ref().filter(|size| !(1..=MAX_BYTES).contains(&size.bytes()));
        let size = size.map(|size| {
            let message = format!("`max_size` must be from 1 B to {} MiB", MAX_BYTES >> 20);
            Diagnostic::error(Code::BadValue, message).at(size.span())
        });
        let label = self.encoding.as_ref().filter(|it| it.sure().is_some());
        let label = label.filter(|_| self.encoding().is_none()).map(|label| {
            let message = format!("{} is not an encoding that a log can have", quoted(label));
            let help = "name one that extends ASCII, such as `windows-1252` or `shift_jis`";
            Diagnostic::error(Code::BadValue, message).at(label.span()).help(help)
        });
        size.into_iter().chain(label).collect()
    }
}

impl TailFile {
    fn states_header(&self) -> bool {
        self.header_lines.is_some_and(|lines| lines > 0)
    }

    fn max_bytes(&self) -> usize {
        self.max_size.as_ref().map_or(DEFAULT_MAX_BYTES, |size| size.bytes()) as usize
    }

    /// Line ends are found before decoding, so only an encoding that keeps them will do.
    fn encoding(&self) -> Option<&'static Encoding> {
        let label = self.encoding.as_ref().map_or("utf-8", |label| label.as_str());
        Encoding::for_label(label.as_bytes()).filter(|it| it.is_ascii_compatible())
    }
}
