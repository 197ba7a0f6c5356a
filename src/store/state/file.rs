//! Reading a state file.
//!
//! The root stays in memory, and the sections go through a bounded cache. Blocks of entries are left
//! to the system's page cache.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use quick_cache::sync::{Cache, DefaultLifecycle};

use crate::store::disk::Handle;
use crate::store::error::{Damage, Error, Result};
use crate::store::folder::{Folder, Pin};
use crate::store::format::{
    Entries, Header, Index, KeyHash, Kind, Malformed, Section, StateBlock, StateFileRecord,
    find_block, read_block, read_block_in,
};

/// About the memory of a section of small entries, and what the cache adds to each.
const SECTION_BYTES: u64 = 4 << 10;
const SECTION_OVERHEAD: usize = 192;

/// Sections, by file and offset.
pub(in crate::store) struct SectionCache(
    Cache<(u64, u64), Arc<Section>, SectionWeight, foldhash::fast::RandomState>,
);

#[derive(Clone)]
struct SectionWeight;

impl quick_cache::Weighter<(u64, u64), Arc<Section>> for SectionWeight {
    fn weight(&self, _: &(u64, u64), section: &Arc<Section>) -> u64 {
        (SECTION_OVERHEAD + section.blocks.weight() + section.filter.weight()) as u64
    }
}

impl SectionCache {
    pub fn new(bytes: u64) -> Self {
        let count = (bytes / SECTION_BYTES).min(1 << 16) as usize;
        let lifecycle = DefaultLifecycle::default();
        Self(Cache::with(count, bytes, SectionWeight, Default::default(), lifecycle))
    }

    /// Makes room at once for the sections of the file that replaces `file`.
    pub fn forget(&self, file: &StateFile) {
        let Some(OpenFile { sections, .. }) = file.open.get() else { return };
        for offset in (0..).map_while(|part| sections.offset(part)) {
            self.0.remove(&(file.record.file, offset));
        }
    }
}

pub(in crate::store) struct StateFile {
    pub record: StateFileRecord,
    /// Opened on first use, since the snapshots in the history name files that are gone.
    open: OnceLock<OpenFile>,
    /// Until the file is committed, dropping this deletes the file.
    pin: Mutex<Option<Arc<Pin>>>,
}

pub(in crate::store) struct OpenFile {
    handle: Handle,
    salt: u64,
    pub(super) sections: Index,
}

impl StateFile {
    pub fn new(record: StateFileRecord) -> Result<Arc<Self>, Malformed> {
        Malformed::if_huge([record.file, record.entries, record.removals, record.root])?;
        Ok(Self { record, open: OnceLock::new(), pin: Mutex::new(None) }.into())
    }

    /// A file that was just written.
    pub(super) fn pinned(record: StateFileRecord, pin: Arc<Pin>) -> Arc<Self> {
        Self { record, open: OnceLock::new(), pin: Some(pin).into() }.into()
    }

    /// Leaves the file's deletion to checkpoints. Call this as the file becomes part of a state.
    pub fn commit(&self) {
        if let Some(pin) = self.pin.lock().take() {
            pin.commit();
        }
    }

    /// Once it is open, the file can be read even after a checkpoint has deleted it.
    pub fn open(&self, folder: &Folder) -> Result<&OpenFile> {
        if let Some(open) = self.open.get() {
            return Ok(open);
        }
        let StateFileRecord { file, root, .. } = self.record;
        let handle = folder.open(Kind::State, file)?;
        let len = handle.stat()?.len;
        if len < root {
            return Err(handle.damaged(len, "the file is cut short").into());
        }
        let salt = folder.salt(file);
        let (StateBlock::Root(sections), _) = read_block(&handle, root, salt)? else {
            return Err(handle.damaged(root, Malformed::WHAT).into());
        };
        Ok(self.open.get_or_init(|| OpenFile { handle, salt, sections }))
    }

    /// What the file says of `key`: nothing, its removal, or its value.
    pub(super) fn get(
        &self,
        key: &[u8],
        hash: KeyHash,
        folder: &Folder,
        cache: &SectionCache,
    ) -> Result<Option<Option<Vec<u8>>>> {
        let open = self.open(folder)?;
        let (section, offset) = self.section_for(key, open, cache)?;
        if !section.filter.may_hold(hash) {
            return Ok(None);
        }
        let (entries, offset) = open.entries(&section, offset, section.blocks.find(key))?;
        let found = entries.find(key).map_err(|_| open.malformed(offset))?;
        Ok(found.map(|value| value.map(Vec::from)))
    }

    /// False only if the file has no entry for `key`.
    pub(super) fn may_hold(
        &self,
        key: &[u8],
        folder: &Folder,
        cache: &SectionCache,
    ) -> Result<bool> {
        let (section, _) = self.section_for(key, self.open(folder)?, cache)?;
        Ok(section.filter.may_hold(KeyHash::of(key)))
    }

    fn section_for(
        &self,
        key: &[u8],
        open: &OpenFile,
        SectionCache(cache): &SectionCache,
    ) -> Result<(Arc<Section>, u64)> {
        let offset = open.sections.offset(open.sections.find(key));
        let offset = offset.ok_or_else(|| open.malformed(self.record.root))?;
        let name = (self.record.file, offset);
        if let Some(section) = cache.get(&name) {
            return Ok((section, offset));
        }
        let section = Arc::new(open.section(offset)?);
        cache.insert(name, section.clone());
        Ok((section, offset))
    }

    /// Calls `take` with each entry that can be read, and returns the places that cannot. It needs
    /// no index, so a damaged index loses no entry.
    pub fn read_whole(
        &self,
        folder: &Folder,
        mut take: impl FnMut(&[u8], Option<&[u8]>) -> Result<()>,
    ) -> Result<Vec<Damage>> {
        let handle = match folder.open(Kind::State, self.record.file) {
            Err(Error::Damaged(damage)) => return Ok(vec![damage]),
            opened => opened?,
        };
        let salt = folder.salt(self.record.file);
        let mut damage = Vec::new();
        let mut offset = Header::BYTES as u64;
        while offset <= self.record.root {
            match read_block(&handle, offset, salt) {
                Ok((StateBlock::Entries(entries), next)) => {
                    let mut reader = EntryReader::new(entries);
                    while reader.advance().map_err(|_| handle.damaged(offset, Malformed::WHAT))? {
                        take(reader.key(), reader.value())?;
                    }
                    offset = next;
                }
                Ok((_, next)) => offset = next,
                Err(Error::Damaged(found)) => {
                    damage.push(found);
                    let Some((next, _)) = find_block(&handle, offset + 1)? else { break };
                    offset = next;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(damage)
    }
}

impl OpenFile {
    pub(super) fn section(&self, offset: u64) -> Result<Section> {
        match read_block(&self.handle, offset, self.salt)? {
            (StateBlock::Section(section), _) => Ok(section),
            _ => Err(self.malformed(offset)),
        }
    }

    /// Block number `block` of `section`, which is at `section_offset`, with the block's offset.
    pub(super) fn entries(
        &self,
        section: &Section,
        section_offset: u64,
        block: usize,
    ) -> Result<(Entries, u64)> {
        let start = section.blocks.offset(block).ok_or_else(|| self.malformed(section_offset))?;
        let end = section.blocks.offset(block + 1).unwrap_or(section_offset);
        match read_block_in(&self.handle, start..end, self.salt)? {
            StateBlock::Entries(entries) => Ok((entries, start)),
            _ => Err(self.malformed(start)),
        }
    }

    pub(super) fn malformed(&self, offset: u64) -> Error {
        self.handle.damaged(offset, Malformed::WHAT).into()
    }
}

/// Goes through one block of entries.
#[derive(Default)]
pub(super) struct EntryReader {
    entries: Entries,
    key: Vec<u8>,
    /// The length of the value, which ends where the next entry starts.
    value_len: Option<usize>,
    next: usize,
}

impl EntryReader {
    pub fn new(entries: Entries) -> Self {
        Self { entries, ..Self::default() }
    }

    /// Moves to the next entry. Returns false at the end.
    #[inline]
    pub fn advance(&mut self) -> Result<bool, Malformed> {
        if self.next == self.entries.bytes() {
            return Ok(false);
        }
        let ((shared, rest, value), next) = self.entries.read(self.next)?;
        self.key.truncate(shared);
        self.key.extend_from_slice(rest);
        self.value_len = value.map(<[u8]>::len);
        self.next = next;
        Ok(true)
    }

    pub fn key(&self) -> &[u8] {
        &self.key
    }

    pub fn value(&self) -> Option<&[u8]> {
        self.value_len.map(|len| self.entries.slice(self.next - len..self.next))
    }
}
