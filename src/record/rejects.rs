//! The reports on invalid records: one line of JSON for each.

use std::io::{self, BufRead, Write};
use std::sync::Arc;

use serde::Deserialize;

use crate::model::{AttrType, Field, Fields};
use crate::record::json::push_string;

/// Where a record stood in the file that it first came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub file: Option<Arc<str>>,
    pub line: u64,
}

/// Reports that have only the lines of the processor's own input.
#[derive(Default)]
pub(crate) struct Rejects {
    pub bytes: Vec<u8>,
    pub count: u64,
}

impl Rejects {
    /// What each line has.
    pub fn fields() -> Fields {
        let fields = [
            ("line", AttrType::Int, false),
            ("raw", AttrType::String, false),
            ("reason", AttrType::String, false),
            ("file", AttrType::String, true),
            ("input_line", AttrType::Int, true),
        ];
        Fields::exactly(fields.map(|(name, ty, optional)| (name.into(), Field::new(ty, optional))))
    }

    pub fn push(&mut self, line: u64, raw: &str, reason: &str) {
        self.count += 1;
        push_report(line, raw, reason, None, &mut self.bytes);
    }
}

fn push_report(line: u64, raw: &str, reason: &str, place: Option<&Place>, out: &mut Vec<u8>) {
    let shown = place.map_or(line, |place| place.line);
    // Writing to a `Vec` cannot fail.
    _ = write!(out, "{{\"line\":{shown},\"raw\":");
    push_string(raw, out);
    out.extend_from_slice(b",\"reason\":");
    push_string(reason, out);
    if let Some(file) = place.and_then(|place| place.file.as_deref()) {
        out.extend_from_slice(b",\"file\":");
        push_string(file, out);
    }
    if shown != line {
        _ = write!(out, ",\"input_line\":{line}");
    }
    out.extend_from_slice(b"}\n");
}

/// One report, read back.
#[derive(Deserialize)]
#[serde(from = "Written")]
pub(crate) struct Report {
    /// In the processor's own input.
    pub line: u64,
    pub raw: String,
    pub reason: String,
    /// In the user's file, if that is known.
    pub place: Option<Place>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    line: u64,
    raw: String,
    reason: String,
    file: Option<String>,
    input_line: Option<u64>,
}

impl From<Written> for Report {
    fn from(Written { line, raw, reason, file, input_line }: Written) -> Self {
        let place = Some(Place { file: file.map(Into::into), line });
        Self { line: input_line.unwrap_or(line), raw, reason, place }
    }
}

impl Report {
    /// How every line starts.
    pub const START: &[u8] = b"{\"line\":";

    pub fn push(&self, out: &mut Vec<u8>) {
        push_report(self.line, &self.raw, &self.reason, self.place.as_ref(), out);
    }

    pub fn summary(&self) -> String {
        format!("line {}: {}", self.place.as_ref().map_or(self.line, |it| it.line), self.reason)
    }
}

/// Gives the lines of some [`Rejects`] from their start, any number of times.
#[derive(Clone, Copy)]
pub(crate) struct Reports<'a>(pub &'a dyn Fn() -> Box<dyn BufRead + 'a>);

impl<'a> Reports<'a> {
    pub fn iter(self) -> impl Iterator<Item = io::Result<Report>> + 'a {
        self.0().lines().map(|line| Ok(serde_json::from_str(&line?)?))
    }

    pub(super) fn any(self, holds: impl Fn(&Report) -> bool) -> io::Result<bool> {
        Ok(self.iter().find(|it| it.as_ref().map_or(true, &holds)).transpose()?.is_some())
    }
}
