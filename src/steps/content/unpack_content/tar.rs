//! The files of a tar archive. Each is a slice of it, so only the headers are read.

use std::cell::Cell;
use std::io::{self, Read, Seek, SeekFrom};

use rawzip::ReaderAt;
use tar::{Archive, EntryType};

use super::{ArchiveBytes, ArchiveFile, Data, Visit};
use crate::flow::words::{quoted, without_controls};
use crate::processor::{Error, Result};

const BLOCK_BYTES: u64 = 512;
/// The most headers and padding between two files. Long names and the like are held in memory.
const MAX_HEADER_BYTES: u64 = 16 << 20;

pub(super) fn walk(source: &ArchiveBytes, visit: Visit) -> Result<()> {
    let at = Cell::new(0);
    let read = Cell::new(0);
    let len = source.len();
    let cut = || Error::BadData(format!("the tar archive is cut short after {len} bytes"));
    let damaged = |error: io::Error| match at.get() {
        at if at >= len && read.get() != BLOCK_BYTES => cut(),
        BLOCK_BYTES => Error::bad_data("the content does not start as a tar archive does"),
        at => Error::BadData(format!(
            "the content is not valid tar before byte {at}: {}",
            without_controls(&error.to_string())
        )),
    };
    let mut archive = Archive::new(Headers { source, at: &at, read: &read });
    let mut end = 0;
    // Otherwise a header that was wiped would pass for the end.
    archive.set_ignore_zeros(true);
    for entry in archive.entries_with_seek().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        let start = entry.raw_file_position();
        let size = entry.size();
        let name = text(&entry.path_bytes());
        let kind = entry.header().entry_type();
        let is_file = matches!(kind, EntryType::Regular | EntryType::Continuous);
        if kind == EntryType::GNUSparse || is_file && has_holes(&mut entry).map_err(damaged)? {
            let name = quoted(&name);
            return Err(Error::BadData(format!("{name} is sparse; pack it without `--sparse`")));
        }
        end = start.checked_add(size).filter(|end| *end <= len).ok_or_else(cut)?;
        read.set(0);
        if is_file && !name.ends_with('/') {
            visit(ArchiveFile { name, size, attributes: Vec::new(), data: Data::At(start..end) })?;
        }
    }
    // Only the empty block at its end tells a whole archive from one that is cut between two files.
    if end.next_multiple_of(BLOCK_BYTES) + BLOCK_BYTES > len { Err(cut()) } else { Ok(()) }
}

/// Bytes that are not UTF-8 are written as `%FF`, so that two names stay two.
fn text(name: &[u8]) -> String {
    let escaped = |bytes| percent_encoding::percent_encode(bytes, percent_encoding::CONTROLS);
    name.utf8_chunks().map(|it| format!("{}{}", it.valid(), escaped(it.invalid()))).collect()
}

fn has_holes(entry: &mut tar::Entry<Headers>) -> io::Result<bool> {
    let mut keys = entry.pax_extensions()?.into_iter().flatten().flatten();
    Ok(keys.any(|it| it.key_bytes().starts_with(b"GNU.sparse.")))
}

struct Headers<'a, 's> {
    source: &'a ArchiveBytes<'s>,
    at: &'a Cell<u64>,
    /// How much was read since the last entry.
    read: &'a Cell<u64>,
}

impl Read for Headers<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.read.get() > MAX_HEADER_BYTES {
            let limit = MAX_HEADER_BYTES >> 20;
            return Err(io::Error::other(format!("headers are past the limit of {limit} MiB")));
        }
        let len = self.source.read_at(buffer, self.at.get())?;
        [self.at, self.read].iter().for_each(|count| count.set(count.get() + len as u64));
        Ok(len)
    }
}

impl Seek for Headers<'_, '_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.at.set(match to {
            SeekFrom::Start(at) => at,
            SeekFrom::Current(by) => self.at.get().saturating_add_signed(by),
            SeekFrom::End(by) => self.source.len().saturating_add_signed(by),
        });
        Ok(self.at.get())
    }
}
