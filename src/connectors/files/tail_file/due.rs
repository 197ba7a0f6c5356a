//! A file that is to have a turn, and how that turn begins.

use std::io;
use std::path::PathBuf;

use super::TailFile;
use super::cursor::Followed;
use super::header::Header;
use super::rotation::Seen;
use super::stream::{Packing, Stream, moved};
use super::turn::{Pieces, Turn};
use crate::connectors::common::folder::names::{escaped, names};
use crate::connectors::files::version::Version;
use crate::processor::{Session, text};

/// After this many bytes of one file, the other logs get their turn.
const TURN_BYTES: u64 = 64 << 20;

pub(super) struct Due {
    pub log: String,
    pub number: u64,
    pub version: Version,
    /// `None` for one that is only held open.
    pub file: Option<Seen>,
}

impl Due {
    pub fn is_live(&self) -> bool {
        self.file.as_ref().is_some_and(Seen::is_live)
    }

    pub fn packing(&self) -> Packing {
        self.file.as_ref().map_or(Packing::Plain, |file| file.packing)
    }

    pub fn path(&self, config: &TailFile) -> PathBuf {
        self.file.as_ref().map_or_else(|| config.directory.join(&self.log), |it| it.path.clone())
    }

    pub fn rank(&self) -> impl Ord {
        (&self.log, self.is_live(), self.version.modified, self.number)
    }

    /// The turn, and the offset at which it is cut short. `earlier` is the header of the log's
    /// previous file.
    pub fn begin(
        &self,
        config: &TailFile,
        pieces: Pieces,
        followed: &mut Followed,
        earlier: Option<Header>,
        session: &Session,
    ) -> io::Result<(Turn, u64)> {
        let Followed { cursor, held, .. } = followed;
        let open = || self.file.as_ref().ok_or_else(moved)?.open();
        let from =
            |offset| Stream::open(held.clone().map_or_else(open, Ok)?, self.packing(), offset);
        let mut stream = from(cursor.offset)?;
        if !cursor.is_at(stream.mark()) {
            let is_plain = self.packing() == Packing::Plain;
            let damage = || io::Error::other("it does not hold what was read from it before");
            return Err(if is_plain { moved() } else { stream.fault.unwrap_or_else(damage) });
        }
        // What the live file got after the survey may follow lines that an older one got since.
        if self.is_live() {
            stream.end = self.version.len;
        }
        stream.has_more();
        text::start(stream.head()).map_err(io::Error::other)?;
        let Pieces { most_entries, header_lines } = pieces;
        let header = match &cursor.header {
            _ if header_lines == 0 => Some(Header::default()),
            Some(header) if header.lines == header_lines => Some(header.clone()),
            _ => {
                let found = Header::read(from(0)?, header_lines, self.is_live(), config)?;
                let header = found.map(|found| self.choose(found, earlier, config));
                cursor.header = header.clone().or(cursor.header.take());
                header
            }
        };
        let is_bounded = !session.is_once() && self.packing() == Packing::Plain;
        let last = if is_bounded { cursor.offset + TURN_BYTES } else { u64::MAX };
        let attributes = names(&config.directory, &config.directory.join(&self.log));
        let source = escaped(&self.path(config));
        let is_live = self.is_live();
        Ok((Turn { most_entries, header, stream, is_live, attributes, source }, last))
    }

    /// What was `found` at the top of the file, unless that is a row under the `earlier` header.
    fn choose(&self, found: Header, earlier: Option<Header>, config: &TailFile) -> Header {
        let Some(earlier) = earlier.filter(|it| !found.resembles(it)) else { return found };
        let path = self.path(config);
        tracing::warn!(
            "{path:?} starts with no header like that of the file before it, which is kept"
        );
        Header { lines: found.lines, ..earlier }
    }
}
