//! The lines at the top of a file that every FlowFile from it starts with.

use std::io;

use memchr::memchr;
use serde::{Deserialize, Serialize};

use super::TailFile;
use super::entries::Splitter;
use super::reader::LogReader;
use crate::flow::Size;
use crate::processor::text;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(super) struct Header {
    /// With a line feed after each line.
    pub text: String,
    /// The offset of the file's first line after it.
    pub end: u64,
    /// The `header_lines` that it was read with. 0 if it is that of the log's previous file.
    pub lines: u64,
}

impl Header {
    /// Reads it from the start of a file. `None` if it is not all written yet.
    pub fn read(
        mut stream: LogReader,
        lines: u64,
        is_live: bool,
        config: &TailFile,
    ) -> io::Result<Option<Self>> {
        let splitter = Splitter::new(config, is_live);
        let mut text = String::new();
        let mut left = lines;
        while left > 0 {
            let room = config.max_bytes().saturating_sub(text.len());
            let Some(len) = next_line(&mut stream, room, is_live, config)? else {
                return stream.error.map_or(Ok(None), Err);
            };
            let line = splitter.text(&stream.unread()[..len]).ok_or_else(|| {
                let name = splitter.encoding.name();
                io::Error::other(format!("the header is not {name}; check `encoding`"))
            })?;
            let line = line.trim_start_matches('\u{feff}');
            let is_first = text.is_empty();
            left -= u64::from(text::counts_in_header(line.as_bytes(), is_first, left == 1));
            text.extend([line, "\n"]);
            stream.consume(len);
        }
        Ok(Some(Self { text, end: stream.offset(), lines }))
    }

    /// This header, for the next file of its log to fall back on.
    pub fn handed_on(&self) -> Self {
        Self { text: self.text.clone(), end: 0, lines: 0 }
    }

    /// Whether it has at least half the names of `earlier`. If not, it is a row: a writer that does
    /// not know of a rotation goes on without a header.
    pub fn resembles(&self, earlier: &Self) -> bool {
        let ours = self.names();
        let theirs = earlier.names();
        2 * theirs.iter().filter(|name| ours.contains(name)).count() >= theirs.len()
    }

    /// Whether `entry` is this header again, as a writer may put it at each of its starts.
    pub fn is(&self, entry: &str) -> bool {
        self.text.strip_suffix('\n') == Some(entry)
    }

    fn names(&self) -> Vec<String> {
        let cells = self.text.lines().last().unwrap_or_default().split([',', ';', '\t', '|']);
        let names = cells.map(|cell| cell.trim_matches([' ', '"']).to_lowercase());
        names.filter(|name| !name.is_empty()).collect()
    }
}

/// Skips any zeros, and returns the length of the line after them, if that line is complete.
fn next_line(
    stream: &mut LogReader,
    room: usize,
    is_live: bool,
    config: &TailFile,
) -> io::Result<Option<usize>> {
    loop {
        stream.consume(stream.unread().iter().take_while(|byte| **byte == 0).count());
        let end = memchr(b'\n', stream.unread());
        let held = stream.unread().len();
        if end.unwrap_or(held) > room {
            let most = Size(config.max_bytes() as u64);
            return Err(io::Error::other(format!("the header is longer than `max_size`, {most}")));
        } else if let Some(end) = end {
            return Ok(Some(end + 1));
        } else if !stream.fill() {
            return Ok((!is_live && held > 0 && stream.error.is_none()).then_some(held));
        }
    }
}
