//! Where one line, or one entry of several lines, ends.

use std::borrow::Cow;
use std::time::Duration;

use encoding_rs::{Encoding, UTF_8};
use memchr::memchr;

use super::TailFile;
use super::reader::LogReader;

const BOM: &[u8] = "\u{feff}".as_bytes();

/// What the unread bytes of a stream start with.
pub(super) enum Ahead {
    /// An entry of so many bytes, with its line end.
    Entry(usize),
    /// So many bytes that are no part of any line.
    Filler(usize),
    /// A line that is longer than `max_size`.
    LongLine,
    /// Nothing for now. If the file is left alone for this long, there will be an entry.
    Nothing(Option<Duration>),
}

pub(super) struct Splitter<'a> {
    config: &'a TailFile,
    pub encoding: &'static Encoding,
    is_live: bool,
}

impl<'a> Splitter<'a> {
    pub fn new(config: &'a TailFile, is_live: bool) -> Self {
        Self { config, encoding: config.encoding().unwrap_or(UTF_8), is_live }
    }

    pub fn look(&self, stream: &mut LogReader) -> Ahead {
        if !stream.has_more() {
            return Ahead::Nothing(None);
        }
        // A writer that does not append leaves a hole of zeros when its file is truncated.
        match stream.unread().iter().take_while(|byte| **byte == 0).count() {
            0 if stream.offset() == 0 && stream.unread().starts_with(BOM) => {
                Ahead::Filler(BOM.len())
            }
            0 => self.entry(stream),
            zeros => Ahead::Filler(zeros),
        }
    }

    fn entry(&self, stream: &mut LogReader) -> Ahead {
        // The lines before `whole` are in the entry, and no other ends before `searched`.
        let mut whole = 0;
        let mut searched = 0;
        loop {
            let unread = stream.unread();
            let line_end = memchr(b'\n', &unread[searched..]).map(|at| searched + at + 1);
            searched = line_end.unwrap_or(unread.len());
            if without_line_end(&unread[..searched]).len() > self.config.max_bytes() {
                return if whole > 0 { Ahead::Entry(whole) } else { Ahead::LongLine };
            } else if line_end.is_none() {
                if !stream.fill() {
                    return self.last_entry(stream, whole);
                }
            } else if self.config.entry_start.is_none() {
                return Ahead::Entry(searched);
            } else if whole > 0 && self.starts_entry(&unread[whole..searched]) {
                return Ahead::Entry(whole);
            } else {
                whole = searched;
            }
        }
    }

    /// The file ends with `whole` bytes of lines, and perhaps the start of another.
    fn last_entry(&self, stream: &LogReader, whole: usize) -> Ahead {
        let rest = &stream.unread()[whole..];
        let is_ended = whole > 0 && (rest.is_empty() || self.starts_entry(rest));
        if self.is_live && !is_ended {
            return Ahead::Nothing(None);
        }
        let len = if is_ended { whole } else { stream.unread().len() };
        match self.config.flush_after.saturating_sub(stream.quiet_for()) {
            Duration::ZERO if stream.error.is_none() => Ahead::Entry(len),
            wait => Ahead::Nothing(Some(wait)),
        }
    }

    fn starts_entry(&self, line: &[u8]) -> bool {
        self.config.entry_start.as_ref().is_none_or(|pattern| {
            let (text, _) = self.encoding.decode_without_bom_handling(without_line_end(line));
            pattern.regex().is_match(&text)
        })
    }

    /// An entry as UTF-8, with line feeds between its lines. `None` if it is badly encoded.
    pub fn text<'e>(&self, entry: &'e [u8]) -> Option<Cow<'e, str>> {
        let entry = without_line_end(entry);
        let text = self.encoding.decode_without_bom_handling_and_without_replacement(entry)?;
        let has_returns = self.config.entry_start.is_some() && text.contains("\r\n");
        Some(if has_returns { text.replace("\r\n", "\n").into() } else { text })
    }
}

pub(super) fn without_line_end(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}
