//! A file that is to have a turn, and how that turn begins.

use std::io;
use std::path::PathBuf;

use super::TailFile;
use super::cursor::Followed;
use super::header::Header;
use super::reader::{Codec, LogReader, moved};
use super::rotation::LogFile;
use super::turn::Turn;
use crate::connectors::common::folder::names::{escaped, names};
use crate::connectors::files::version::Version;
use crate::processor::{Cutting, Session, text};

/// After this many bytes of one file, the other logs get their turn.
const TURN_BYTES: u64 = 64 << 20;

pub(super) struct PendingFile {
    pub log: String,
    pub number: u64,
    pub version: Version,
    /// `None` for a file that is only held open.
    pub file: Option<LogFile>,
}

impl PendingFile {
    pub fn is_live(&self) -> bool {
        self.file.as_ref().is_some_and(LogFile::is_live)
    }

    pub fn codec(&self) -> Codec {
        self.file.as_ref().map_or(Codec::Plain, |file| file.codec)
    }

    pub fn path(&self, config: &TailFile) -> PathBuf {
        self.file.as_ref().map_or_else(|| config.directory.join(&self.log), |it| it.path.clone())
    }

    pub fn rank(&self) -> impl Ord {
        (&self.log, self.is_live(), self.version.modified, self.number)
    }

    /// `earlier` is the header of the log's previous file.
    pub fn begin(
        &self,
        config: &TailFile,
        cutting: Cutting,
        followed: &mut Followed,
        earlier: Option<Header>,
        session: &Session,
    ) -> io::Result<Turn> {
        let Followed { cursor, held, .. } = followed;
        let open = || self.file.as_ref().ok_or_else(moved)?.open();
        let from =
            |offset| LogReader::open(held.clone().map_or_else(open, Ok)?, self.codec(), offset);
        let mut stream = from(cursor.offset)?;
        if !cursor.is_at(stream.mark()) {
            let is_plain = self.codec() == Codec::Plain;
            let damage = || {
                io::Error::other(
                    "the file does not contain the bytes that were read from it before",
                )
            };
            return Err(if is_plain { moved() } else { stream.error.unwrap_or_else(damage) });
        }
        // Lines added since the scan must wait, since a rotated file may have got earlier ones.
        if self.is_live() {
            stream.end = self.version.len;
        }
        stream.has_more();
        text::start(&stream.head).map_err(io::Error::other)?;
        let header_lines = cutting.header_lines.unwrap_or(0);
        let header = match &cursor.header {
            _ if header_lines == 0 => Some(Header::default()),
            Some(header) if header.lines == header_lines => Some(header.clone()),
            _ => {
                let found = Header::read(from(0)?, cutting, self.is_live(), config)?;
                let header = found.map(|found| self.choose(found, earlier, config));
                cursor.header = header.clone().or(cursor.header.take());
                header
            }
        };
        let may_gather = config.entry_start.is_none() || cutting.feeds_only_readers;
        let most_entries = if may_gather { config.lines.get() } else { 1 };
        let is_bounded = !session.is_once() && self.codec() == Codec::Plain;
        let max_offset = if is_bounded { cursor.offset + TURN_BYTES } else { u64::MAX };
        let attributes = names(&config.directory, &config.directory.join(&self.log));
        let source = escaped(&self.path(config));
        let is_live = self.is_live();
        Ok(Turn { most_entries, header, stream, max_offset, is_live, attributes, source })
    }

    /// What was `found` at the top of the file, unless that is a row under the `earlier` header.
    fn choose(&self, found: Header, earlier: Option<Header>, config: &TailFile) -> Header {
        let Some(earlier) = earlier.filter(|it| !found.resembles(it)) else { return found };
        let path = self.path(config);
        tracing::warn!(
            "{path:?} does not start with a header like the previous file's, so that header is used"
        );
        Header { lines: found.lines, ..earlier }
    }
}
