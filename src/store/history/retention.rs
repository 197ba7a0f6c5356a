//! Keeping the files that a checkpoint retires, and deleting them later.
//!
//! Files are linked, and the links synced, before the snapshot that makes them needless is
//! published. So a crash leaves each either in the store or in the history, and at worst in both.
//!
//! History is deleted an *epoch* at a time: a snapshot and the files up to the next snapshot.
//! Content is deleted sooner once it takes half the budget, since lineage does not need it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use super::names::{self, Budget, RetiredFile, RetiredKind};
use crate::store::disk::{Mode, SyncPoint};
use crate::store::error::{Error, Result};
use crate::store::folder::{Folder, HISTORY, SNAPSHOT};
use crate::store::format::{Kind, TouchedIds};
use crate::store::settings::StoreSettings;

/// Sizes are counted in blocks of this many bytes, which also bounds the number of files.
const BLOCK_BYTES: u64 = 4096;
/// An epoch spans at most this share of the age that is kept.
const EPOCHS_PER_AGE: u32 = 8;
/// On a full disk, this share of the history goes before each new try.
const SHARE_DELETED: u64 = 4;

#[derive(Default)]
pub(in crate::store) struct Retention {
    /// With `None`, the budget that is recorded in the folder applies.
    budget: Option<Budget>,
    /// The last frame in the store's snapshot.
    pub snapshot: u64,
    /// False unless the store is open for writing.
    is_ours: bool,
    /// Read when it is first needed, so that starting does not wait for it.
    inventory: Option<Inventory>,
    has_warned: bool,
}

#[derive(Default)]
struct Inventory {
    budget: Budget,
    sizes: BTreeMap<RetiredFile, u64>,
    bytes: u64,
    content_bytes: u64,
    /// The first error in deleting a file.
    first_error: Option<Error>,
}

/// A file that retires: its name in the history, its path now, and its size.
type Retiring = (RetiredFile, PathBuf, u64);

impl Retention {
    pub fn new(settings: &StoreSettings, snapshot: u64) -> Self {
        let budget = Budget { bytes: settings.history_size, age: settings.history_age };
        let budget = (!settings.history_as_found).then_some(budget);
        Self { budget, snapshot, is_ours: true, ..Self::default() }
    }
}

impl Folder {
    /// Runs `work` on the history's files, with the last frame of the store's snapshot. An error
    /// may leave a gap in the history, but does not stop the store.
    fn with_history<T: Default>(&self, work: impl FnOnce(&mut Inventory, u64) -> Result<T>) -> T {
        let Retention { budget, snapshot, is_ours, inventory, has_warned } =
            &mut *self.history.lock();
        if !*is_ours {
            return T::default();
        }
        let read = inventory.take().map_or_else(|| Inventory::read(self, *budget, *snapshot), Ok);
        let done = read.and_then(|read| work(inventory.insert(read), *snapshot));
        let first_error = inventory.as_mut().and_then(|it| it.first_error.take());
        if let Some(error) = done.as_ref().err().or(first_error.as_ref())
            && !matches!(error, Error::NoRoom(_))
            && !std::mem::replace(has_warned, true)
        {
            tracing::warn!("the history may have gaps: {error}");
        }
        done.unwrap_or_default()
    }

    /// Keeps what a snapshot after frame `last` is about to retire.
    pub(in crate::store) fn retain(
        &self,
        last: u64,
        touched: TouchedIds,
        needed: impl Fn(u64) -> bool,
    ) {
        self.with_history(|inventory, snapshot| {
            if inventory.budget.is_off() {
                inventory.keep_to_budget(self);
                return Ok(());
            }
            inventory.drop_after(self, snapshot);
            let retiring = self.retiring(snapshot, last, touched, needed)?;
            inventory.link_all(self, retiring)
        });
    }

    fn retiring(
        &self,
        snapshot: u64,
        last: u64,
        touched: TouchedIds,
        needed: impl Fn(u64) -> bool,
    ) -> Result<Vec<Retiring>> {
        let mut files = vec![(snapshot + 1, RetiredKind::Snapshot, self.root.join(SNAPSHOT))];
        for name in self.segments()?.into_iter().filter(|name| name.first <= last) {
            let kind = RetiredKind::Segment { salt: name.salt, retired: now(), touched };
            files.push((name.first, kind, self.segment_path(name)));
        }
        // No reader of the history needs a state file.
        for kind in [Kind::Content, Kind::Swap] {
            let name = if kind == Kind::Swap { RetiredKind::Swap } else { RetiredKind::Content };
            let released = self.files(kind)?.into_iter().filter(|file| !needed(*file));
            files.extend(released.map(|file| (last, name(file), self.path(kind, file))));
        }
        let mut sized = Vec::new();
        for (frame, kind, path) in files {
            if let Some(stat) = self.volume.stat(&path)? {
                sized.push((RetiredFile { frame, kind }, path, stat.len));
            }
        }
        Ok(sized)
    }

    /// Deletes what exceeds the budget, and says when the next part will be too old.
    pub(in crate::store) fn expire_history(&self) -> Option<Instant> {
        self.with_history(|inventory, _| {
            inventory.keep_to_budget(self);
            Ok(inventory.time_left().and_then(|left| Instant::now().checked_add(left)))
        })
    }

    /// Runs `change`, which replaces or deletes files. Retention deletes nothing meanwhile.
    pub(in crate::store) fn amend_history(
        &self,
        change: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let mut history = self.history.lock();
        history.inventory = None;
        change()
    }

    /// How much disk the history takes.
    pub(in crate::store) fn history_bytes(&self) -> u64 {
        self.with_history(|inventory, _| Ok(inventory.bytes))
    }

    /// Deletes up to `bytes` of history, and says whether that freed anything.
    pub(in crate::store) fn shrink_history(&self, bytes: u64) -> bool {
        self.with_history(|inventory, _| {
            let before = inventory.bytes;
            inventory.shrink_to(self, before.saturating_sub(bytes));
            Ok(inventory.bytes < before)
        })
    }

    /// Runs `write`. While the disk is full, deletes some history and retries.
    pub(in crate::store) fn with_room<T>(&self, mut write: impl FnMut() -> Result<T>) -> Result<T> {
        loop {
            let result = write();
            let is_full = matches!(result, Err(Error::NoRoom(_)));
            if !is_full || !self.shrink_history(self.history_bytes() / SHARE_DELETED) {
                return result;
            }
        }
    }
}

impl Inventory {
    fn read(folder: &Folder, budget: Option<Budget>, snapshot: u64) -> Result<Self> {
        let (kept, named) = names::list(folder)?;
        let budget = budget.or(named.first().copied()).unwrap_or_default();
        let mut inventory = Self { budget, ..Self::default() };
        for kept in kept {
            if let Some(stat) = folder.volume.stat(&kept.path(folder))? {
                inventory.add(kept, stat.len);
            }
        }
        inventory.drop_after(folder, snapshot);
        if named != [budget] {
            // A full disk may have no room for this file, and must still be able to delete history.
            inventory.first_error = record_budget(folder, budget, &named).err();
        }
        Ok(inventory)
    }

    fn add(&mut self, kept: RetiredFile, len: u64) {
        let size = len.max(1).next_multiple_of(BLOCK_BYTES);
        self.sizes.insert(kept, size);
        self.bytes += size;
        self.content_bytes += if kept.is_content() { size } else { 0 };
    }

    fn delete(&mut self, folder: &Folder, kept: RetiredFile) {
        let size = self.sizes.remove(&kept).unwrap_or(0);
        self.bytes -= size;
        self.content_bytes -= if kept.is_content() { size } else { 0 };
        if let Err(error) = folder.volume.remove(&kept.path(folder)) {
            self.first_error.get_or_insert(error);
        }
    }

    /// Undoes a checkpoint that did not publish its snapshot. The store still has those files.
    fn drop_after(&mut self, folder: &Folder, snapshot: u64) {
        while let Some(newest) = self.sizes.keys().next_back().filter(|it| it.frame > snapshot) {
            self.delete(folder, *newest);
        }
    }

    fn link_all(&mut self, folder: &Folder, mut files: Vec<Retiring>) -> Result<()> {
        files.retain(|(kept, _, size)| match kept.kind {
            RetiredKind::Snapshot => self.epoch_is_over(*size),
            RetiredKind::Content(_) => *size <= self.budget.bytes / 2,
            _ => true,
        });
        // Room is made first, so that the folder is never past its budget.
        files.iter().for_each(|(kept, _, size)| self.add(*kept, *size));
        self.keep_to_budget(folder);
        files.retain(|(kept, ..)| self.sizes.contains_key(kept));
        if files.is_empty() {
            return Ok(());
        }
        let mut linked = Ok(());
        for (kept, from, _) in &files {
            let link = || folder.volume.link(from, &kept.path(folder));
            let mut result = link();
            if result.as_ref().is_err_and(Error::is_not_found) {
                result = record_budget(folder, self.budget, &[]).and_then(|()| link());
            }
            linked = linked.and(result.inspect_err(|_| self.delete(folder, *kept)));
        }
        folder.volume.sync_folder(&folder.root.join(HISTORY), SyncPoint::History).and(linked)
    }

    /// Whether a snapshot of `size` is worth keeping. Under a standing backlog, snapshots are large
    /// and the log between them is short, so keeping them all would leave no room for the log.
    fn epoch_is_over(&self, size: u64) -> bool {
        let mut records = 0;
        let mut oldest = None;
        for (kept, bytes) in self.sizes.iter().rev().filter(|(kept, _)| !kept.is_content()) {
            if kept.kind == RetiredKind::Snapshot {
                let longest = self.budget.age / EPOCHS_PER_AGE;
                return records >= size || oldest.is_none_or(|time| age_of(time) >= longest);
            }
            records += bytes;
            oldest = kept.retired().or(oldest);
        }
        true
    }

    /// How long the oldest segment may stay.
    fn time_left(&self) -> Option<Duration> {
        let retired = self.sizes.keys().find_map(|kept| kept.retired())?;
        Some(self.budget.age.saturating_sub(age_of(retired)))
    }

    fn keep_to_budget(&mut self, folder: &Folder) {
        while self.time_left().is_some_and(|left| left.is_zero()) {
            self.drop_epoch(folder);
        }
        self.shrink_to(folder, if self.budget.is_off() { 0 } else { self.budget.bytes });
    }

    fn shrink_to(&mut self, folder: &Folder, bytes: u64) {
        let mut from = RetiredFile { frame: 0, kind: RetiredKind::Snapshot };
        while self.bytes > bytes && self.content_bytes > bytes / 2 {
            let oldest = self.sizes.range(from..).map(|(kept, _)| *kept).find(|it| it.is_content());
            let Some(oldest) = oldest else { break };
            self.delete(folder, oldest);
            from = oldest;
        }
        while self.bytes > bytes {
            self.drop_epoch(folder);
        }
    }

    fn drop_epoch(&mut self, folder: &Folder) {
        let mut names = self.sizes.keys().copied();
        let first = names.next();
        let rest = names.take_while(|kept| kept.kind != RetiredKind::Snapshot);
        let epoch: Vec<_> = first.into_iter().chain(rest).collect();
        epoch.into_iter().for_each(|kept| self.delete(folder, kept));
    }
}

/// Records `budget` in the folder, and removes the records of the `others`.
fn record_budget(folder: &Folder, budget: Budget, others: &[Budget]) -> Result<()> {
    others.iter().try_for_each(|other| folder.volume.remove(&other.path(folder)))?;
    if !budget.is_off() {
        folder.volume.create_folders(&folder.root.join(HISTORY))?;
        folder.volume.open(&budget.path(folder), Mode::Create)?;
    }
    Ok(())
}

/// Milliseconds since 1970.
fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

fn age_of(time: u64) -> Duration {
    Duration::from_millis(now().saturating_sub(time))
}
