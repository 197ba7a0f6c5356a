//! Follows log files as they grow and are rotated.
//!
//! A *log* is a name, such as `app.log`. Over time many files hold a part of it: the *live* file has
//! that name, and the *rotated* files have others. Each file has a [cursor](cursor::Cursor), which
//! follows the file through renames, copies and compression, and is committed with the lines read.

mod cursor;
mod entries;
mod header;
mod pending;
mod reader;
mod rotation;
mod scan;
mod selection;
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
use crate::flow::{
    Code, Diagnostic, Duration, FlowPath, Glob, Name, Pattern, Size, Spanned, defaults,
};
use crate::model::{AttrType, Fields};
use crate::processor::{Config, FieldEffect, Lines, Processor, Relationship, Route, Setup, Spec};

const INVALID: Route = Route(1);
const OFFSET: &str = "tail.offset";
const HEADER_LINES: &str = "tail.header_lines";
const DEFAULT_MAX_BYTES: u64 = 1 << 20;
/// The greatest `max_size`. An entry is held in memory.
const MAX_BYTES: u64 = 64 << 20;

/// Follows log files, and makes a FlowFile of each line. A line ends with LF or CRLF.
///
/// Each line is taken once, through restarts and crashes, and through rotation by rename or by copy
/// and truncate. The last line of a log is taken only when its line end is written. `filename`, `path` and
/// `absolute.path` name the log, even for a line from a rotated file. `tail.offset` is the byte offset of
/// the content in the file that it was read from. A line that is too long or badly encoded goes to `invalid`
/// unchanged. The folder is watched, unless there is a `schedule`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TailFile {
    /// The folder of the logs.
    directory: FlowPath,
    /// The logs to follow, such as `app.log` or `*.log`. A glob with a `/` is matched against the
    /// path below `directory`. Any other glob is matched against the file's name.
    glob: Glob,
    /// Skip the files and folders that match any of these globs. The default skips hidden ones.
    #[serde(default = "hidden")]
    ignore: Vec<Glob>,
    /// Whether to look in subfolders too.
    #[serde(default)]
    recurse: bool,
    /// The rotated files, such as `app-*.log`. Not needed if they are in the log's folder, and their
    /// names are the log's name plus a number or a date, with or without `.gz` or `.zst`.
    rotated: Option<Glob>,
    /// Where to start in the logs that exist at the first run. A log that appears later is read whole.
    #[serde(default)]
    #[schemars(extend("default" = "beginning"))]
    start: Start,
    /// Makes entries of several lines: a line that does not match is added to the one before it.
    entry_start: Option<Pattern>,
    /// The most lines in one FlowFile. TailFile does not wait for more lines. With `entry_start`, entries
    /// share a FlowFile only if record readers get it, since no other step could tell the entries apart.
    #[serde(default = "defaults::number::<NonZeroUsize, 1>")]
    lines: NonZeroUsize,
    /// How many lines at the start of each file are a header, which every FlowFile repeats. The default
    /// is the lines that a CSV reader downstream finds above the first row, or else 0. If you set it, later steps find the
    /// number in the attribute `tail.header_lines`.
    header_lines: Option<u64>,
    /// How long a file must be unchanged before its last entry counts as complete. This also applies to
    /// the last line of a rotated file, if that line has no line end.
    #[serde(default = "defaults::seconds::<5>")]
    flush_after: Duration,
    /// A longer line goes to `invalid`, and a longer entry is cut between two lines. By default 1 MiB.
    max_size: Option<Spanned<Size>>,
    /// The encoding of the logs, such as `windows-1252`. The default is UTF-8. The content of the
    /// FlowFiles is always UTF-8.
    encoding: Option<Name>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Start {
    /// Read the existing lines too.
    #[default]
    Beginning,
    /// Read only the lines that are added.
    End,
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
        let outputs =
            [lines.with_lines(Lines::Edited), Relationship::new(Relationship::INVALID).blamed()];
        Spec::positioned_source(outputs.map(|it| with_names(it).sets(OFFSET, AttrType::Int)))
            .cuts(self.header_lines)
    }

    fn build(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor> {
        Box::new(tailer::Tailer::new(self, setup.cutting))
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let mut mistakes = Vec::new();
        if let Some(size) =
            self.max_size.as_ref().filter(|it| !(1..=MAX_BYTES).contains(&it.bytes()))
        {
            let message = format!("`max_size` must be from 1 B to {} MiB", MAX_BYTES >> 20);
            mistakes.push(Diagnostic::error(Code::BadValue, message).at(size.span()));
        }
        let label = self.encoding.as_ref().filter(|it| it.sure().is_some());
        if let (Some(label), None) = (label, self.encoding()) {
            let message = format!("{} is not an encoding that a log can have", quoted(label));
            let help = "name one that extends ASCII, such as `windows-1252` or `shift_jis`";
            mistakes.push(Diagnostic::error(Code::BadValue, message).at(label.span()).help(help));
        }
        mistakes
    }
}

impl TailFile {
    fn states_header(&self) -> bool {
        self.header_lines.is_some_and(|lines| lines > 0)
    }

    fn max_bytes(&self) -> usize {
        self.max_size.as_ref().map_or(DEFAULT_MAX_BYTES, |size| size.bytes()) as usize
    }

    /// Line ends are found before decoding, so the encoding must extend ASCII.
    fn encoding(&self) -> Option<&'static Encoding> {
        let label = self.encoding.as_ref().map_or("utf-8", |label| label.as_str());
        Encoding::for_label(label.as_bytes()).filter(|it| it.is_ascii_compatible())
    }
}
