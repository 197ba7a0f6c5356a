//! Reading the layers of a state as one sorted sequence.

use std::ops::Bound;
use std::sync::Arc;

use super::file::EntryReader;
use super::{Changes, Layer, StateFile};
use crate::store::error::Result;
use crate::store::folder::Folder;
use crate::store::format::{Change, Section};

/// How many entries of a layer in memory are copied at a time: first the least, then more.
const LEAST_COPIED: usize = 4;
const MOST_COPIED: usize = 256;

/// As [`Change`].
type BorrowedChange<'a> = (&'a [u8], Option<&'a [u8]>);

/// The keys in a range, each with its newest value. The iterator leaves out removed keys, and ends
/// after an error.
pub(crate) struct Scan<'f> {
    folder: &'f Folder,
    /// Oldest first. They are read from the first call on, so that creating a scan cannot fail.
    unread: Vec<Layer>,
    /// The cursors that stand on an entry, each with its layer's number. The next entry is the last.
    cursors: Vec<(usize, Cursor)>,
    /// The key that was last returned. Before the first, where the range starts.
    key: Vec<u8>,
    before: Option<Vec<u8>>,
}

impl<'f> Scan<'f> {
    pub(super) fn new(
        folder: &'f Folder,
        layers: Vec<Layer>,
        from: &[u8],
        before: Option<Vec<u8>>,
    ) -> Self {
        Self { folder, unread: layers, cursors: Vec::new(), key: from.to_vec(), before }
    }

    /// The next key, with its value or `None` for its removal.
    pub(super) fn next_change(&mut self) -> Result<Option<BorrowedChange<'_>>> {
        // Older layers may have the key that was just returned too.
        while let Some((depth, cursor)) = self.cursors.pop_if(|(_, it)| it.key() == self.key) {
            self.advance(depth, cursor)?;
        }
        for (depth, layer) in std::mem::take(&mut self.unread).into_iter().enumerate() {
            let cursor = Cursor::before(layer, &self.key, self.folder)?;
            self.advance(depth, cursor)?;
        }
        let Some((_, cursor)) = self.cursors.last() else { return Ok(None) };
        cursor.key().clone_into(&mut self.key);
        Ok(Some((cursor.key(), cursor.value())))
    }

    /// Moves `cursor` to its next entry in the range, if it has one, and puts it in its place.
    fn advance(&mut self, depth: usize, mut cursor: Cursor) -> Result<()> {
        while cursor.advance(self.folder)? {
            let key = cursor.key();
            if self.before.as_deref().is_some_and(|before| key >= before) {
                break;
            }
            if *key >= *self.key {
                let goes_later = |(its_depth, other): &(usize, Cursor)| {
                    other.key().cmp(key).then(depth.cmp(its_depth)).is_gt()
                };
                self.cursors.insert(self.cursors.partition_point(goes_later), (depth, cursor));
                break;
            }
        }
        Ok(())
    }
}

impl Iterator for Scan<'_> {
    type Item = Result<(Vec<u8>, Vec<u8>)>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            match self.next_change() {
                Ok(Some((key, Some(value)))) => return Some(Ok((key.to_vec(), value.to_vec()))),
                Ok(Some((_, None))) => {}
                Ok(None) => return None,
                Err(error) => {
                    self.cursors.clear();
                    return Some(Err(error));
                }
            }
        }
    }
}

/// A place in one layer. Both kinds are boxed, because a scan moves its cursors at each step.
enum Cursor {
    Memory(Box<MemoryCursor>),
    File(Box<FileCursor>),
}

impl Cursor {
    /// A cursor whose next entry is the first from `key` on, or a little before that one.
    fn before(layer: Layer, key: &[u8], folder: &Folder) -> Result<Self> {
        Ok(match layer {
            Layer::Memory(changes) => {
                let from = Bound::Included(key.to_vec());
                let cursor =
                    MemoryCursor { changes, from, copied: Vec::new(), count: LEAST_COPIED };
                Self::Memory(cursor.into())
            }
            Layer::File(file) => Self::File(FileCursor::before(file, key, folder)?.into()),
        })
    }

    /// Moves to the next entry. Returns false at the end.
    fn advance(&mut self, folder: &Folder) -> Result<bool> {
        match self {
            Self::Memory(cursor) => Ok(cursor.advance()),
            Self::File(cursor) => cursor.advance(folder),
        }
    }

    #[inline]
    fn key(&self) -> &[u8] {
        match self {
            Self::Memory(cursor) => cursor.copied.last().map_or(&[], |(key, _)| key),
            Self::File(cursor) => cursor.reader.key(),
        }
    }

    fn value(&self) -> Option<&[u8]> {
        match self {
            Self::Memory(cursor) => cursor.copied.last()?.1.as_deref(),
            Self::File(cursor) => cursor.reader.value(),
        }
    }
}

/// It copies entries, since an iterator cannot borrow from the layer that the cursor owns.
struct MemoryCursor {
    changes: Arc<Changes>,
    from: Bound<Vec<u8>>,
    /// The current entry is the last.
    copied: Vec<Change>,
    count: usize,
}

impl MemoryCursor {
    fn advance(&mut self) -> bool {
        if let Some((key, _)) = self.copied.pop() {
            self.from = Bound::Excluded(key);
        }
        if self.copied.is_empty() {
            let rest =
                self.changes.entries.range::<Vec<u8>, _>((self.from.as_ref(), Bound::Unbounded));
            self.copied
                .extend(rest.take(self.count).map(|(key, value)| (key.clone(), value.clone())));
            self.copied.reverse();
            self.count = MOST_COPIED.min(2 * self.count);
        }
        !self.copied.is_empty()
    }
}

struct FileCursor {
    file: Arc<StateFile>,
    /// The number of the current section, its offset, and the number of its next block.
    part: usize,
    section: Section,
    section_offset: u64,
    next_block: usize,
    reader: EntryReader,
}

impl FileCursor {
    fn before(file: Arc<StateFile>, key: &[u8], folder: &Folder) -> Result<Self> {
        let open = file.open(folder)?;
        let part = open.sections.find(key);
        let offset = open.sections.offset(part).ok_or_else(|| open.malformed(file.record.root))?;
        let section = open.section(offset)?;
        let next_block = section.blocks.find(key);
        let reader = EntryReader::default();
        Ok(Self { file, part, section, section_offset: offset, next_block, reader })
    }

    fn advance(&mut self, folder: &Folder) -> Result<bool> {
        let open = self.file.open(folder)?;
        while !self.reader.advance().map_err(|_| open.malformed(self.section_offset))? {
            if self.next_block == self.section.blocks.len() {
                self.part += 1;
                let Some(offset) = open.sections.offset(self.part) else { return Ok(false) };
                self.section = open.section(offset)?;
                self.section_offset = offset;
                self.next_block = 0;
            }
            let (entries, _) = open.entries(&self.section, self.section_offset, self.next_block)?;
            self.reader = EntryReader::new(entries);
            self.next_block += 1;
        }
        Ok(true)
    }
}
