//! Writing a state file, in memory that does not grow with its keys.

use std::sync::Arc;

use super::StateFile;
use crate::store::disk::SyncPoint;
use crate::store::error::Result;
use crate::store::folder::{Folder, NewFile};
use crate::store::format::{
    Entries, Filter, Header, Index, KeyHash, Kind, Section, StateBlock, StateFileRecord, Unsealed,
    separator,
};

/// A lookup reads one block of entries, and a section if the cache lacks it.
const BLOCK_BYTES: usize = 4 << 10;
const SECTION_BLOCKS: usize = 32;

pub(in crate::store) struct StateWriter<'f> {
    folder: &'f Arc<Folder>,
    /// Created once there is something to write.
    file: Option<NewFile>,
    /// The blocks of the open section, which go to the file at offset `written`.
    buffer: Vec<u8>,
    written: u64,
    sections: Index,
    /// The lowest key that the open section may hold, its blocks, and its keys.
    lowest: Vec<u8>,
    blocks: Index,
    hashes: Vec<KeyHash>,
    block: Entries,
    previous: Vec<u8>,
    entries: u64,
    removals: u64,
}

impl<'f> StateWriter<'f> {
    pub fn new(folder: &'f Arc<Folder>) -> Self {
        Self {
            folder,
            file: None,
            buffer: Vec::new(),
            written: Header::BYTES as u64,
            sections: Index::default(),
            lowest: Vec::new(),
            blocks: Index::default(),
            hashes: Vec::new(),
            block: Entries::default(),
            previous: Vec::new(),
            entries: 0,
            removals: 0,
        }
    }

    /// Adds `key`, which must be above all earlier keys.
    pub fn push(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        let size = key.len() + value.map_or(0, <[u8]>::len);
        if self.block.bytes() > 0 && self.block.bytes() + size > BLOCK_BYTES {
            self.end_block()?;
            if self.blocks.len() == SECTION_BLOCKS {
                self.end_section()?;
            }
        }
        if self.block.bytes() == 0 {
            let lowest = separator(&self.previous, key);
            if self.blocks.len() == 0 {
                self.lowest = lowest.to_vec();
            }
            self.blocks.push(lowest, self.offset());
        }
        self.block.push(&self.previous, key, value);
        self.hashes.push(KeyHash::of(key));
        key.clone_into(&mut self.previous);
        self.entries += 1;
        self.removals += u64::from(value.is_none());
        Ok(())
    }

    /// The file, synced and open. `None` if it would have no entries.
    pub fn finish(mut self) -> Result<Option<Arc<StateFile>>> {
        if self.entries == 0 {
            return Ok(None);
        }
        self.end_block()?;
        self.end_section()?;
        let root = self.offset();
        let sections = std::mem::take(&mut self.sections);
        self.add(&StateBlock::Root(sections))?;
        self.write()?;
        let NewFile { number, handle, pin } = self.file()?.clone();
        handle.sync(SyncPoint::State)?;
        self.folder.volume.sync_folder(&self.folder.of(Kind::State), SyncPoint::StateFolder)?;
        let Self { entries, removals, .. } = self;
        let file =
            StateFile::pinned(StateFileRecord { file: number, entries, removals, root }, pin);
        file.open(self.folder)?;
        Ok(Some(file))
    }

    fn offset(&self) -> u64 {
        self.written + self.buffer.len() as u64
    }

    fn end_block(&mut self) -> Result<()> {
        let entries = std::mem::take(&mut self.block);
        self.add(&StateBlock::Entries(entries))?;
        // Only very large values fill this much before their section ends.
        if self.buffer.len() > 2 * SECTION_BLOCKS * BLOCK_BYTES { self.write() } else { Ok(()) }
    }

    fn end_section(&mut self) -> Result<()> {
        self.sections.push(&self.lowest, self.written + self.buffer.len() as u64);
        let filter = Filter::of(&self.hashes);
        self.hashes.clear();
        let blocks = std::mem::take(&mut self.blocks);
        self.add(&StateBlock::Section(Section { blocks, filter }))?;
        self.write()
    }

    fn add(&mut self, block: &StateBlock) -> Result<()> {
        let number = self.file()?.number;
        let offset = self.offset();
        let mut block = Unsealed::new(block, BLOCK_BYTES)?;
        self.buffer.extend_from_slice(block.seal(offset, 0, self.folder.salt(number)));
        Ok(())
    }

    fn write(&mut self) -> Result<()> {
        let file = self.file()?.clone();
        file.write_at(&self.buffer, self.written)?;
        self.written = self.offset();
        self.buffer.clear();
        Ok(())
    }

    fn file(&mut self) -> Result<&NewFile> {
        match &mut self.file {
            Some(file) => Ok(file),
            none => {
                // A store of format 1 has no such folder, and opening a store must need no room.
                let Folder { volume, .. } = &**self.folder;
                if volume.stat(&self.folder.of(Kind::State))?.is_none() {
                    volume.create_folders(&self.folder.of(Kind::State))?;
                }
                Ok(none.insert(self.folder.create(Kind::State)?))
            }
        }
    }
}
