//! The lines at the top of a file that every FlowFile from it starts with.

use std::io;

use memchr::memchr;
use serde::{Deserialize, Serialize};

use super::TailFile;
use super::entries::Splitter;
use super::reader::LogReader;
use crate::flow::Size;
use crate::processor::{Cutting, text};
use crate::record::Dialect;

/// The most lines that are read to find a header below a title or comments.
const LINES_AHEAD: usize = 10_000;
const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];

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
        cutting: Cutting,
        is_live: bool,
        config: &TailFile,
    ) -> io::Result<Option<Self>> {
        let splitter = Splitter::new(config, is_live);
        let mut text = String::new();
        let lines = cutting.header_lines.unwrap_or(0);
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
            let is_exact = config.header_lines.is_none() && cutting.dialect.is_none();
            left -=
                u64::from(is_exact || text::counts_in_header(line.as_bytes(), is_first, left == 1));
            text.extend([line, "\n"]);
            stream.consume(len);
        }
        let header = Self { text, end: stream.offset(), lines };
        match cutting.dialect {
            Some(dialect) => header.below_title(dialect, stream, is_live, config),
            None => Ok(Some(header)),
        }
    }

    /// These lines, and the rest of those that a CSV reader finds above its first row. `stream` is at
    /// their end. `None` if they are not all written yet.
    fn below_title(
        self,
        dialect: Dialect,
        mut stream: LogReader,
        is_live: bool,
        config: &TailFile,
    ) -> io::Result<Option<Self>> {
        let splitter = Splitter::new(config, is_live);
        // The length of the text and the offset in the file, after each line from the header's last on.
        let mut ends = vec![(self.text.len(), self.end)];
        let mut text = self.text;
        let mut is_all = false;
        while ends.len() <= LINES_AHEAD {
            let room = config.max_bytes().saturating_sub(text.len());
            // A line that is too long is the next turn's to report.
            let next = next_line(&mut stream, room, is_live, config);
            is_all = matches!(next, Ok(None));
            let Ok(Some(len)) = next else { break };
            text.extend([splitter.text(&stream.unread()[..len]).as_deref().unwrap_or("?"), "\n"]);
            stream.consume(len);
            ends.push((text.len(), stream.offset()));
        }
        stream.error.map_or(Ok(()), Err)?;
        let own = text[..ends[0].0].lines().count();
        let found = dialect.top_lines(&text).map_err(io::Error::other)?;
        // A single line with no delimiter may be a title whose header is still to be written.
        let is_lone = text.trim().lines().count() == 1 && !text.contains(DELIMITERS);
        if is_live && is_all && (found.is_none() || is_lone) {
            return Ok(None);
        }
        let more = (found.unwrap_or(0) as usize).saturating_sub(own);
        let (length, end) = ends[more.min(ends.len() - 1)];
        text.truncate(length);
        Ok(Some(Self { text, end, lines: self.lines }))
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
        let cells = self.text.lines().last().unwrap_or_default().split(DELIMITERS);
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
