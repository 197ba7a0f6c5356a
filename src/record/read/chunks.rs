//! Cuts text into chunks of whole records. A line ends at LF, CRLF or a lone CR.

use std::io::{self, BufRead};

use memchr::{memchr, memchr_iter, memchr2, memrchr2};

use super::descent::Descent;
use super::entries::EntryStart;
use super::footer::{Footer, has_content};
use super::token::Token;
use super::{csv, json};
use crate::record::arrow::BatchRows;
use crate::record::unfit;

/// Small enough for a chunk and its output to stay in a core's cache.
pub(super) const CHUNK_BYTES: usize = 256 << 10;

/// Ctrl-Z, with which DOS and its heirs end a text.
pub(super) const END_MARK: u8 = 0x1A;
/// How many lines with content [`Chunker::peek`] gives at least, unless they are too long.
const PEEKED_LINES: usize = 40;

/// Some whole records.
#[derive(Default)]
pub(in crate::record) struct Chunk {
    pub bytes: Vec<u8>,
    /// The number of its first line, from 1.
    pub(super) line: u64,
    /// How many bytes the earlier chunks have.
    pub(super) offset: u64,
    /// If its lines were made from other text, the line and the text that each came from.
    pub(super) origins: Vec<(u64, String)>,
    /// The records of a format that is read through Arrow, with their size, in place of `bytes`.
    pub(super) batch: Option<(BatchRows, usize)>,
}

/// A place between the records of a chunk.
#[derive(Clone, Copy)]
pub(in crate::record) struct Cursor {
    pub(super) at: usize,
    pub(super) line: u64,
}

impl Chunk {
    /// About how many bytes its records take.
    pub fn size(&self) -> usize {
        self.batch.as_ref().map_or(self.bytes.len(), |(_, size)| *size)
    }

    pub fn start(&self) -> Cursor {
        Cursor { at: 0, line: self.line }
    }
}

pub(in crate::record) trait Chunks {
    fn next(&mut self) -> io::Result<Option<Chunk>>;
}

/// Where records end.
pub(super) enum Boundary {
    Lines,
    Entries(EntryStart),
    Csv(csv::Lexer),
    Json(json::Nesting),
    InsideJson(Descent),
}

pub(super) struct Chunker<'a> {
    input: Box<dyn BufRead + 'a>,
    pub boundary: Boundary,
    pub footer: Option<Footer>,
    drops_end_mark: bool,
    max_record_bytes: usize,
    /// What has been read and not yet given out.
    pub rest: Chunk,
    ended: bool,
}

impl<'a> Chunker<'a> {
    pub fn new(input: Box<dyn BufRead + 'a>, boundary: Boundary, max_record_bytes: usize) -> Self {
        let rest = Chunk { line: 1, ..Chunk::default() };
        let (footer, drops_end_mark) = (None, false);
        Self { input, boundary, footer, drops_end_mark, max_record_bytes, rest, ended: false }
    }

    /// The same, which leaves out a closing [`END_MARK`].
    pub fn without_end_mark(self) -> Self {
        Self { drops_end_mark: true, ..self }
    }

    /// The whole lines that come next, and whether they are all. Comments do not count as lines.
    pub fn peek(&mut self, comment: Option<Token>) -> io::Result<(&[u8], bool)> {
        let mut wanted = CHUNK_BYTES;
        loop {
            self.fill(wanted)?;
            let bytes = &self.rest.bytes;
            let lines = bytes.split(|byte| matches!(byte, b'\n' | b'\r'));
            let mut lines = lines.filter(|it| has_content(it, comment));
            let is_full = bytes.len() > self.max_record_bytes + 2;
            if self.ended || is_full || lines.nth(PEEKED_LINES).is_some() {
                break;
            }
            wanted = 2 * bytes.len();
        }
        let bytes = &self.rest.bytes[..];
        if self.ended {
            return Ok((bytes, true));
        }
        let whole = after_last_line(bytes.strip_suffix(b"\r").unwrap_or(bytes));
        let whole = whole.ok_or_else(|| too_long(self.rest.line, self.max_record_bytes, false))?;
        Ok((&bytes[..whole], false))
    }

    /// Passes the first `count` of the bytes that [`Self::peek`] gave.
    pub fn skip(&mut self, count: usize) {
        self.rest.line += count_lines(&self.rest.bytes[..count]);
        self.rest.offset += count as u64;
        self.rest.bytes.drain(..count);
    }

    pub fn skip_lines(&mut self, mut lines: u64) -> io::Result<()> {
        while lines > 0 {
            let (bytes, is_all) = self.peek(None)?;
            let mut at = 0;
            while lines > 0 && at < bytes.len() {
                at = line_end(bytes, at).1;
                lines -= 1;
            }
            self.skip(at);
            if is_all {
                break;
            }
        }
        Ok(())
    }

    fn fill(&mut self, wanted: usize) -> io::Result<()> {
        let bytes = &mut self.rest.bytes;
        while !self.ended && bytes.len() < wanted {
            let more = self.input.fill_buf()?;
            let taken = more.len().min(wanted - bytes.len());
            bytes.extend_from_slice(&more[..taken]);
            self.input.consume(taken);
            self.ended = taken == 0;
            while self.ended && self.drops_end_mark && bytes.last() == Some(&END_MARK) {
                bytes.pop();
            }
        }
        Ok(())
    }

    /// How many of the bytes in hand are whole records.
    fn whole(&mut self) -> io::Result<usize> {
        let Chunk { bytes, line, .. } = &mut self.rest;
        // The last lines so far may turn out to be the footer.
        let body = self.footer.map_or(bytes.len(), |footer| footer.start(bytes));
        if self.ended {
            bytes.truncate(body);
            self.footer = None;
        }
        // A line feed may yet follow a carriage return.
        let sure = &bytes[..body.min(bytes.len() - usize::from(bytes.ends_with(b"\r")))];
        let placed = |bytes: &[u8], (at, why): (usize, String)| {
            unfit(format!("line {}: {why}", *line + count_lines(&bytes[..at])))
        };
        match &mut self.boundary {
            Boundary::Json(place) => place.cut(bytes, self.ended).map_err(|it| placed(bytes, it)),
            Boundary::InsideJson(it) => it.cut(bytes, self.ended).map_err(|it| placed(bytes, it)),
            _ if self.ended => Ok(bytes.len()),
            Boundary::Lines => Ok(after_last_line(sure).unwrap_or(0)),
            Boundary::Entries(start) => Ok(start.cut(sure)),
            Boundary::Csv(lexer) => Ok(lexer.cut(sure)),
        }
    }
}

impl Chunks for Chunker<'_> {
    fn next(&mut self) -> io::Result<Option<Chunk>> {
        let mut wanted = CHUNK_BYTES;
        let whole = loop {
            self.fill(wanted)?;
            match (self.whole()?, self.rest.bytes.len()) {
                (0, 0) => return Ok(None),
                (0, held) if held > self.max_record_bytes + 2 => {
                    let has_quotes = matches!(self.boundary, Boundary::Csv(_));
                    let error = too_long(self.rest.line, self.max_record_bytes, has_quotes);
                    if matches!(self.boundary, Boundary::Json(json::Nesting::Outside)) {
                        return Err(unfit(format!("{error}; {}", json::RECORDS_HELP)));
                    }
                    return Err(error);
                }
                (0, held) => wanted = (2 * held).min(self.max_record_bytes + 3),
                (whole, _) => break whole,
            }
        };
        let mut bytes = Vec::with_capacity(if self.ended { 0 } else { CHUNK_BYTES });
        bytes.extend_from_slice(&self.rest.bytes[whole..]);
        self.rest.bytes.truncate(whole);
        let line = self.rest.line + count_lines(&self.rest.bytes);
        let next =
            Chunk { bytes, line, offset: self.rest.offset + whole as u64, ..Chunk::default() };
        Ok(Some(std::mem::replace(&mut self.rest, next)))
    }
}

pub(super) fn too_long(line: u64, limit: usize, has_quotes: bool) -> io::Error {
    let other = if has_quotes { ", or a quote in it is never closed" } else { "" };
    unfit(format!(
        "line {line}: the record is longer than the reader's `max_record_size` of {limit} bytes{other}"
    ))
}

/// Where the line that `at` is in ends, and where the next starts.
#[inline]
pub(super) fn line_end(bytes: &[u8], at: usize) -> (usize, usize) {
    let end = memchr2(b'\n', b'\r', &bytes[at..]).map_or(bytes.len(), |found| at + found);
    (end, after_line_end(bytes, end))
}

/// Passes the line end at `end`, unless the bytes end there.
#[inline]
pub(super) fn after_line_end(bytes: &[u8], end: usize) -> usize {
    match bytes[end..] {
        [] => end,
        [b'\r', b'\n', ..] => end + 2,
        _ => end + 1,
    }
}

#[inline]
pub(super) fn after_last_line(bytes: &[u8]) -> Option<usize> {
    memrchr2(b'\n', b'\r', bytes).map(|found| found + 1)
}

pub(super) fn count_lines(bytes: &[u8]) -> u64 {
    let mut count = memchr_iter(b'\n', bytes).count();
    if memchr(b'\r', bytes).is_some() {
        count += memchr_iter(b'\r', bytes).filter(|at| bytes.get(at + 1) != Some(&b'\n')).count();
    }
    count as u64
}
