//! The reports on invalid records: one line of JSON for each.

use std::io::{self, BufRead, Write};

use serde::Deserialize;

use crate::model::{AttrType, Field, Fields};
use crate::record::json::push_string;

#[derive(Default)]
pub(crate) struct Rejects {
    pub bytes: Vec<u8>,
    pub count: u64,
    /// The line and the reason of the first.
    pub first: Option<String>,
}

impl Rejects {
    /// What each line has.
    pub fn fields() -> Fields {
        let fields =
            [("line", AttrType::Int), ("raw", AttrType::String), ("reason", AttrType::String)];
        Fields::exactly(fields.map(|(name, ty)| (name.into(), Field::new(ty, false))))
    }

    pub fn push(&mut self, line: u64, raw: &str, reason: &str) {
        self.count += 1;
        self.first.get_or_insert_with(|| Report::summary(line, reason));
        // Writing to a `Vec` cannot fail.
        _ = write!(self.bytes, "{{\"line\":{line},\"raw\":");
        push_string(raw, &mut self.bytes);
        self.bytes.extend_from_slice(b",\"reason\":");
        push_string(reason, &mut self.bytes);
        self.bytes.extend_from_slice(b"}\n");
    }
}

/// One line of [`Rejects`], read back.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Report {
    pub line: u64,
    pub raw: String,
    pub reason: String,
}

impl Report {
    /// How every line starts.
    pub const START: &[u8] = b"{\"line\":";

    pub fn summary(line: u64, reason: &str) -> String {
        format!("line {line}: {reason}")
    }
}

/// Gives the lines of some [`Rejects`] from their start, any number of times.
#[derive(Clone, Copy)]
pub(crate) struct Reports<'a>(pub &'a dyn Fn() -> Box<dyn BufRead + 'a>);

impl<'a> Reports<'a> {
    pub(super) fn iter(self) -> impl Iterator<Item = io::Result<Report>> + 'a {
        self.0().lines().map(|line| Ok(serde_json::from_str(&line?)?))
    }

    pub(super) fn any(self, holds: impl Fn(&Report) -> bool) -> io::Result<bool> {
        Ok(self.iter().find(|it| it.as_ref().map_or(true, &holds)).transpose()?.is_some())
    }
}
