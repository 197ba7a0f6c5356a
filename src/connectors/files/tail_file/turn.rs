//! One file's turn to be read: its entries become FlowFiles, and its cursor moves past them.

use std::io::Write;
use std::ops::Range;
use std::time::Duration;

use super::cursor::Cursor;
use super::entries::{Ahead, Splitter, without_line_end};
use super::header::Header;
use super::reader::LogReader;
use super::{HEADER_LINES, INVALID, OFFSET, TailFile};
use crate::flow::Size;
use crate::model::{Attributes, Content, FlowFile};
use crate::processor::{Result, Route, Session};

/// About the most bytes of a file that one step reads. Its FlowFiles are slices of one content.
const STEP_BYTES: u64 = 1 << 20;
/// A line that is too long is cut into pieces of about this size.
const PIECE_BYTES: u64 = 64 << 20;

pub(super) struct Turn {
    pub most_entries: usize,
    /// `None` while the file's header is not all written. It is empty where there is to be none.
    pub header: Option<Header>,
    pub stream: LogReader,
    /// The offset at which the other logs get their turn.
    pub max_offset: u64,
    pub is_live: bool,
    pub attributes: Attributes,
    pub source: String,
}

pub(super) enum Progress {
    More,
    /// The file has nothing more for now. See [`Ahead::Nothing`].
    End(Option<Duration>),
}

/// The text of some FlowFiles, and for each its offset in the file and its place in the text.
#[derive(Default)]
struct StepText {
    text: Vec<u8>,
    pieces: Vec<(u64, Range<usize>)>,
    /// How many entries the last piece has.
    entries: usize,
}

impl Turn {
    /// Makes FlowFiles of the next entries.
    pub fn step(
        &mut self,
        config: &TailFile,
        cursor: &mut Cursor,
        session: &mut Session,
    ) -> Result<Progress> {
        let Some(header) = self.header.clone() else { return Ok(Progress::End(None)) };
        session.check_room(STEP_BYTES)?;
        let splitter = Splitter::new(config, self.is_live);
        let mut batch = StepText::default();
        let start = self.stream.offset();
        let mut progress = Progress::More;
        while !session.is_full() {
            let offset = self.stream.offset();
            let bytes = (offset - start).max(batch.text.len() as u64);
            let has_room = batch.pieces.len() < session.room_left() && bytes < STEP_BYTES;
            let ahead = if offset < header.end && self.stream.has_more() {
                Ahead::Filler(self.stream.unread().len().min((header.end - offset) as usize))
            } else if cursor.in_long_line && self.stream.has_more() {
                Ahead::LongLine
            } else {
                splitter.look(&mut self.stream)
            };
            match ahead {
                Ahead::Nothing(wait) => {
                    progress = Progress::End(wait);
                    break;
                }
                Ahead::Entry(len) => {
                    let entry = &self.stream.unread()[..len];
                    match splitter.text(entry) {
                        Some(text) if header.is(&text) => {}
                        Some(text) if batch.join(&text, self.most_entries, config) => {}
                        _ if !has_room => break,
                        Some(text) => batch.begin(&header.text, &text, offset),
                        None => {
                            let content = session.write(without_line_end(entry))?;
                            let name = splitter.encoding.name();
                            let why = format!("is not {name}; check `encoding`");
                            self.send_invalid(content, offset, &why, session);
                        }
                    }
                    self.stream.consume(len);
                }
                _ if !has_room => break,
                Ahead::Filler(len) => self.stream.consume(len),
                Ahead::LongLine => cursor.in_long_line = !self.long_line(config, session)?,
            }
        }
        let content = session.write(&batch.text)?;
        let stated = config.states_header().then(|| header.text.lines().count().to_string());
        for (offset, Range { start, end }) in batch.pieces {
            let mut flowfile =
                self.create(content.slice(start as u64..end as u64), offset, session);
            if let Some(lines) = &stated {
                flowfile.attributes.append(HEADER_LINES, lines);
            }
            session.send(flowfile, Route::SUCCESS);
        }
        cursor.move_to(self.stream.mark());
        Ok(progress)
    }

    /// Sends a long line to `invalid`, as far as it is written. Says whether its end was reached.
    fn long_line(&mut self, config: &TailFile, session: &mut Session) -> Result<bool> {
        let start = self.stream.offset();
        let mut writer = session.writer();
        let mut is_whole = false;
        while !is_whole && self.stream.offset() - start < PIECE_BYTES && self.stream.has_more() {
            let unread = self.stream.unread();
            let end = memchr::memchr(b'\n', unread);
            let part = &unread[..end.map_or(unread.len(), |at| at + 1)];
            is_whole = end.is_some();
            writer.write_all(if is_whole { without_line_end(part) } else { part })?;
            self.stream.consume(part.len());
        }
        let content = session.finish(writer)?;
        if !content.is_empty() {
            let why = format!("is longer than `max_size`, {}", Size(config.max_bytes() as u64));
            self.send_invalid(content, start, &why, session);
        }
        Ok(is_whole)
    }

    fn send_invalid(&self, content: Content, offset: u64, why: &str, session: &mut Session) {
        let mut flowfile = self.create(content, offset, session);
        session.blame(&mut flowfile, &format!("the line at byte {offset} {why}"));
        session.send(flowfile, INVALID);
    }

    fn create(&self, content: Content, offset: u64, session: &mut Session) -> FlowFile {
        let mut flowfile = session.create();
        flowfile.attributes = self.attributes.clone();
        flowfile.attributes.append(OFFSET, itoa::Buffer::new().format(offset));
        flowfile.set_content(content);
        session.received(&flowfile, &self.source);
        flowfile
    }
}

impl StepText {
    /// Adds an entry to the last piece, if that has room for it.
    fn join(&mut self, entry: &str, most_entries: usize, config: &TailFile) -> bool {
        let last = self.pieces.last_mut().filter(|(_, piece)| {
            self.entries < most_entries && piece.len() + entry.len() < config.max_bytes()
        });
        let Some((_, piece)) = last else { return false };
        self.text.push(b'\n');
        self.text.extend_from_slice(entry.as_bytes());
        piece.end = self.text.len();
        self.entries += 1;
        true
    }

    fn begin(&mut self, header: &str, entry: &str, offset: u64) {
        let start = self.text.len();
        self.text.extend_from_slice(header.as_bytes());
        self.text.extend_from_slice(entry.as_bytes());
        self.pieces.push((offset, start..self.text.len()));
        self.entries = 1;
    }
}
