//! Living with a full disk.
//!
//! The store holds a *reserve*: a file of zeros that it shrinks when the disk has no other room.
//! The log may draw on half of it, so that queues can still drain, and the other half is for the
//! checkpoint that then gives the log's room back. Sources stop well before it comes to that.

use std::path::Path;
use std::time::{Duration, Instant};

use bytesize::ByteSize;

use super::Store;
use super::disk::{Handle, Mode};
use super::error::{Error, Result};
use super::folder::{Folder, RESERVE};

/// The reserve takes at most this share of a small disk.
const MOST_OF_DISK: u64 = 8;
/// How often the log says why sources wait.
const WARN_EVERY: Duration = Duration::from_secs(60);
/// A disk with this many spare bytes is not measured again for `AMPLE_FOR`: it cannot fill so fast.
const AMPLE_BYTES: u64 = 4 << 30;
const AMPLE_FOR: Duration = Duration::from_millis(5);

pub(super) struct Reserve {
    /// None on a disk too full to create it.
    file: Option<Handle>,
    len: u64,
    target: u64,
    warned: Option<Instant>,
    was_ample: Option<Instant>,
}

impl Reserve {
    pub fn open(folder: &Folder, wanted: u64) -> Result<Self> {
        let target = wanted.min(folder.volume.space(&folder.root)?.total / MOST_OF_DISK);
        let mut reserve = Self { file: None, len: 0, target, warned: None, was_ample: None };
        reserve.refill(folder)?;
        reserve.shrink_to(target)?;
        Ok(reserve)
    }

    /// Its size when it is whole.
    pub fn target(&self) -> u64 {
        self.target
    }

    /// Grows the reserve as far as the disk allows, and returns the free bytes that are left.
    pub fn refill(&mut self, folder: &Folder) -> Result<u64> {
        let free = folder.volume.space(&folder.root)?.free;
        match self.grow(folder, free) {
            Ok(taken) => Ok(free - taken),
            Err(Error::NoRoom(_)) => Ok(0),
            Err(error) => Err(error),
        }
    }

    /// Deletes history until a source may bring in `bytes`, and returns the free bytes.
    pub fn make_room(&mut self, folder: &Folder, bytes: u64) -> Result<u64> {
        let free = self.refill(folder)?;
        let own = self.target + self.target.saturating_sub(self.len);
        let lacking = match own.saturating_add(bytes).saturating_sub(free) {
            0 => return Ok(free),
            // If `bytes` would not fit even without any history, do not delete history for them.
            all if all > folder.history_bytes() => own.saturating_sub(free),
            all => all,
        };
        if folder.shrink_history(lacking) { self.refill(folder) } else { Ok(free) }
    }

    fn grow(&mut self, folder: &Folder, free: u64) -> Result<u64> {
        let file = match &mut self.file {
            Some(file) => file,
            none => {
                let file = folder.volume.open(&folder.root.join(RESERVE), Mode::Create)?;
                self.len = file.stat()?.len;
                none.insert(file)
            }
        };
        let more = self.target.saturating_sub(self.len).min(free);
        if more > 0 {
            // An allocation that fails may keep a part, which would be room that no one counts.
            let len = self.len;
            file.allocate(len, len + more).inspect_err(|_| drop(file.truncate(len)))?;
            self.len += more;
        }
        Ok(more)
    }

    /// Says whether that freed anything.
    pub fn shrink_to(&mut self, len: u64) -> Result<bool> {
        let Some(file) = self.file.as_ref().filter(|_| len < self.len) else { return Ok(false) };
        file.truncate(len)?;
        self.len = len;
        Ok(true)
    }
}

impl Store {
    /// Whether a source may bring in `bytes` more. If not, a checkpoint frees what it can.
    pub(crate) fn check_room(&self, bytes: u64) -> Result<()> {
        let was_ample = self.reserve.lock().was_ample;
        if bytes < AMPLE_BYTES / 2 && was_ample.is_some_and(|then| then.elapsed() < AMPLE_FOR) {
            return Ok(());
        }
        // Sources also stop while the changes to large states still fit on the disk.
        let bytes = bytes.saturating_add(self.inner.lock().memory.states.unwritten());
        let mut reserve = self.reserve.lock();
        let free = reserve.make_room(&self.folder, bytes)?;
        let needed = reserve.target.saturating_add(bytes);
        if reserve.len >= reserve.target && free >= needed {
            reserve.was_ample = (free - needed >= AMPLE_BYTES).then(Instant::now);
            return Ok(());
        }
        if reserve.warned.is_none_or(|last| last.elapsed() >= WARN_EVERY) {
            reserve.warned = Some(Instant::now());
            tracing::warn!(
                "the disk of {} is nearly full: sources wait until {} is free, and only {} is free now; \
                 `flowfile store usage` shows what uses the space",
                self.folder.root.display(),
                ByteSize(needed.saturating_add(reserve.target.saturating_sub(reserve.len))),
                ByteSize(free),
            );
        }
        drop(reserve);
        self.request_checkpoint(&mut self.inner.lock());
        Err(Error::NoRoom(self.folder.root.clone()))
    }

    /// Frees room for a sink that cannot write `path`: asks for a checkpoint, and deletes history
    /// if `path` is on the store's disk.
    pub(crate) fn free_room_for(&self, path: &Path) {
        let Folder { volume, root, .. } = &*self.folder;
        let size = |path: &Path| path.ancestors().find_map(|it| Some(volume.space(it).ok()?.total));
        if size(path) == size(root) {
            self.folder.shrink_history(self.folder.history_bytes().div_ceil(2));
        }
        self.request_checkpoint(&mut self.inner.lock());
    }

    /// Runs an operation of the log that needs `bytes`, with the log's half of the reserve.
    pub(super) fn drawing_on_reserve<T>(
        &self,
        bytes: u64,
        run: impl Fn() -> Result<T>,
    ) -> Result<T> {
        loop {
            let result = self.folder.with_room(&run);
            if !matches!(result, Err(Error::NoRoom(_))) {
                return result;
            }
            let mut reserve = self.reserve.lock();
            let left = reserve.len.saturating_sub(bytes).max(reserve.target / 2);
            if !reserve.shrink_to(left)? {
                return result;
            }
        }
    }
}
