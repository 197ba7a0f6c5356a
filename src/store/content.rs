//! Immutable content: written once, and verified on every read.
//!
//! Tiny content travels inline with its FlowFile. Small pieces share a file, and a large one gets
//! its own. Stored content is cut into blocks that each end in a checksum, so a slice is verified
//! without reading the rest of its parent.

use std::io::{self, BufRead, Read, Write};
use std::ops::{Deref, Range};
use std::sync::Arc;

use super::Store;
use super::disk::Handle;
use super::error::Result;
use super::folder::{Folder, NewFile, Written};
use super::format::{Header, Kind};
use crate::model::{Content, Extent, Location};

pub(super) const BLOCK_BYTES: usize = 64 << 10;
pub(super) const CRC_BYTES: usize = 4;
pub(super) const STRIDE: usize = BLOCK_BYTES + CRC_BYTES;
/// Content of more than this many blocks gets a file of its own, and is written as many at a time.
const BUFFERED_BLOCKS: usize = 4;
/// The size at which a shared file takes no more pieces.
const SHARED_FILE_BYTES: u64 = 8 << 20;

/// A file that content is added to, and its length.
pub(super) type OpenFile = (NewFile, u64);

/// With the salt and the offset, a block passes its checksum only where it was written.
pub(super) fn checksum(block: &[u8], salt: u64, offset: u64) -> [u8; CRC_BYTES] {
    let mut crc = crc32fast::Hasher::new_with_initial(crate::model::mix(salt ^ offset) as u32);
    crc.update(block);
    crc.finalize().to_le_bytes()
}

/// Streams new content into the store. If the writer is dropped unfinished, the room is freed.
pub struct ContentWriter<'s> {
    store: &'s Store,
    /// Blocks, with a gap after each full one for its checksum.
    buffer: Vec<u8>,
    own: Option<OpenFile>,
    len: u64,
}

impl<'s> ContentWriter<'s> {
    pub(crate) fn new(store: &'s Store) -> Self {
        Self { store, buffer: Vec::new(), own: None, len: 0 }
    }

    pub(crate) fn push(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            if self.buffer.len() == BUFFERED_BLOCKS * STRIDE {
                let own = match &mut self.own {
                    Some(own) => own,
                    none => none.insert(start_file(self.store)?),
                };
                write_blocks(&self.store.folder, own, &mut self.buffer)?;
            }
            let room = BLOCK_BYTES - self.buffer.len() % STRIDE;
            let part;
            (part, bytes) = bytes.split_at(room.min(bytes.len()));
            self.buffer.extend_from_slice(part);
            self.len += part.len() as u64;
            if part.len() == room {
                self.buffer.extend([0; CRC_BYTES]);
            }
        }
        Ok(())
    }

    pub(crate) fn finish(mut self, written: &mut Written) -> Result<Content> {
        let store = self.store;
        let len = self.len;
        if len <= store.settings.inline_bytes as u64 {
            return Ok(Content::inline(&self.buffer));
        }
        if !self.buffer.len().is_multiple_of(STRIDE) {
            self.buffer.extend([0; CRC_BYTES]);
        }
        let (file, start) = if let Some(mut own) = self.own {
            write_blocks(&store.folder, &mut own, &mut self.buffer)?;
            (own.0, Header::BYTES as u64)
        } else {
            // The file leaves the slot while it is written, so it is not used again if a write
            // fails.
            let mut slot = store.shared_content.lock();
            let roomy = slot.take().filter(|(_, end)| *end < SHARED_FILE_BYTES);
            let mut shared = roomy.map_or_else(|| start_file(store), Ok)?;
            let start = shared.1;
            write_blocks(&store.folder, &mut shared, &mut self.buffer)?;
            (slot.insert(shared).0.clone(), start)
        };
        let extent = Extent { file: file.number, start, len };
        written.add(&file, len);
        written.extents.push(extent);
        store.limit_open_files(written)?;
        Ok(Content(Location::Stored { extent, offset: 0, len }))
    }
}

fn start_file(store: &Store) -> Result<OpenFile> {
    Ok((store.folder.create(Kind::Content)?, Header::BYTES as u64))
}

fn write_blocks(folder: &Folder, (file, end): &mut OpenFile, buffer: &mut Vec<u8>) -> Result<()> {
    let salt = folder.salt(file.number);
    for (index, stride) in buffer.chunks_mut(STRIDE).enumerate() {
        let (block, crc) = stride.split_at_mut(stride.len() - CRC_BYTES);
        crc.copy_from_slice(&checksum(block, salt, *end + (index * STRIDE) as u64));
    }
    file.write_at(buffer, *end)?;
    file.handle.wrote(*end..*end + buffer.len() as u64);
    *end += buffer.len() as u64;
    buffer.clear();
    Ok(())
}

impl Write for ContentWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.push(bytes)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Store {
    /// Stores `bytes` as new content.
    pub(crate) fn write_content(&self, bytes: &[u8], written: &mut Written) -> Result<Content> {
        if bytes.len() <= self.settings.inline_bytes {
            return Ok(Content::inline(bytes));
        }
        let mut writer = ContentWriter::new(self);
        writer.push(bytes)?;
        writer.finish(written)
    }

    pub(crate) fn reader(&self) -> ContentReader<'_> {
        ContentReader::new(&self.folder)
    }
}

/// Verified bytes in memory.
#[derive(Default)]
pub struct Bytes(Option<(Arc<[u8]>, Range<usize>)>);

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.0.as_ref().map_or(&[], |(bytes, range)| &bytes[range.clone()])
    }
}

/// Reads content, and remembers the last block, which neighbouring slices share.
pub(crate) struct ContentReader<'s> {
    folder: &'s Folder,
    file: Option<(u64, Handle)>,
    /// The extent and the index of the block in `buffer`.
    holds: Option<(Extent, u64)>,
    buffer: Option<Arc<[u8]>>,
}

impl<'s> ContentReader<'s> {
    pub(super) fn new(folder: &'s Folder) -> Self {
        Self { folder, file: None, holds: None, buffer: None }
    }

    /// The next bytes of `content` from offset `at`. The result is empty only at the end.
    pub fn chunk(&mut self, content: &Content, at: u64) -> Result<Bytes> {
        let (extent, start, left) = match &content.0 {
            Location::Stored { extent, offset, len } if at < *len => {
                (*extent, offset + at, len - at)
            }
            Location::Inline(bytes) => {
                return Ok(Bytes(Some((bytes.clone(), at as usize..bytes.len()))));
            }
            _ => return Ok(Bytes::default()),
        };
        let index = start / BLOCK_BYTES as u64;
        let within = start as usize % BLOCK_BYTES;
        if self.holds != Some((extent, index)) {
            self.load(extent, index)?;
        }
        let end = within + left.min((BLOCK_BYTES - within) as u64) as usize;
        Ok(Bytes(self.buffer.clone().map(|block| (block, within..end))))
    }

    /// All of `content`, in memory.
    pub fn read(&mut self, content: &Content) -> Result<Bytes> {
        let first = self.chunk(content, 0)?;
        if first.len() as u64 == content.len() {
            return Ok(first);
        }
        drop(first);
        let mut all = zeros(content.len() as usize);
        let mut rest = Arc::make_mut(&mut all);
        self.each_chunk(content, |chunk| {
            rest.split_off_mut(..chunk.len()).unwrap_or_default().copy_from_slice(chunk);
            Ok::<(), super::Error>(())
        })?;
        Ok(Bytes(Some((all, 0..content.len() as usize))))
    }

    /// Hands all of `content` to `take`, a block at a time.
    pub fn each_chunk<E: From<super::Error>>(
        &mut self,
        content: &Content,
        mut take: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        if let Location::Inline(bytes) = &content.0 {
            return take(bytes);
        }
        let mut at = 0;
        while at < content.len() {
            let chunk = self.chunk(content, at)?;
            at += chunk.len() as u64;
            take(&chunk)?;
        }
        Ok(())
    }

    /// Reads `content` through, to find any damage.
    pub fn verify(&mut self, content: &Content) -> Result<()> {
        self.each_chunk(content, |_| Ok(()))
    }

    pub fn stream(self, content: Content) -> ContentStream<'s> {
        ContentStream { reader: self, content, at: 0, chunk: Bytes::default(), used: 0 }
    }

    fn load(&mut self, extent: Extent, index: u64) -> Result<()> {
        self.holds = None;
        let file = match &mut self.file {
            Some((number, file)) if *number == extent.file => file,
            other => {
                &mut other.insert((extent.file, self.folder.open(Kind::Content, extent.file)?)).1
            }
        };
        let len = (extent.len - index * BLOCK_BYTES as u64).min(BLOCK_BYTES as u64) as usize;
        let offset = extent.start + index * STRIDE as u64;
        let reusable =
            |old: &Arc<[u8]>| old.len() >= len + CRC_BYTES && Arc::strong_count(old) == 1;
        let buffer = self.buffer.take().filter(reusable).unwrap_or_else(|| zeros(len + CRC_BYTES));
        let stride = &mut Arc::make_mut(self.buffer.insert(buffer))[..len + CRC_BYTES];
        file.read_at(stride, offset)?;
        file.has_read(offset..offset + stride.len() as u64);
        if stride[len..] != checksum(&stride[..len], self.folder.salt(extent.file), offset) {
            return Err(file.damaged(offset, "a block of content fails its checksum").into());
        }
        self.holds = Some((extent, index));
        Ok(())
    }
}

fn zeros(len: usize) -> Arc<[u8]> {
    std::iter::repeat_n(0, len).collect()
}

/// One content as a stream of verified bytes.
pub struct ContentStream<'s> {
    reader: ContentReader<'s>,
    content: Content,
    at: u64,
    chunk: Bytes,
    used: usize,
}

impl BufRead for ContentStream<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.used == self.chunk.len() {
            // Drop the last block first, so that the reader can reuse its buffer.
            self.chunk = Bytes::default();
            self.used = 0;
            self.chunk = self.reader.chunk(&self.content, self.at)?;
            self.at += self.chunk.len() as u64;
        }
        Ok(&self.chunk[self.used..])
    }

    fn consume(&mut self, amount: usize) {
        self.used += amount;
    }
}

impl Read for ContentStream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.fill_buf()?.read(buffer)?;
        self.consume(len);
        Ok(len)
    }
}
