//! Writing the history's files again, without what was purged.
//!
//! Every replacement is written first. Segments and snapshots are then installed from the newest to
//! the oldest, so that a crash leaves no row that is written against an erased one. Swap files come
//! last, once no record says where their blocks are.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use bincode::Decode;

use super::blank::Eraser;
use super::names::{self, RetiredFile, RetiredKind};
use super::walk::Walk;
use super::{Archive, Queued};
use crate::model::{FlowFile, Order};
use crate::store::disk::Handle;
use crate::store::erase::{KeptContent, Redaction, Replacement};
use crate::store::error::{Error, Result};
use crate::store::folder::{Folder, HISTORY};
use crate::store::format::{EntryBlock, Header, Kind, Malformed, Unsealed, read_block};

struct Rewrite<'a> {
    folder: &'a Folder,
    archive: &'a Archive,
    walk: Walk<'a>,
    eraser: Eraser<'a>,
    /// A file that cannot be read has no replacement, and is deleted.
    changes: Vec<(RetiredFile, Option<Replacement>)>,
}

impl Folder {
    /// Erases what was purged after frame `since`, or ever, and adds the content that stays to
    /// `kept`. A history that cannot be written again, as on a full disk, is deleted.
    pub(in crate::store) fn erase_history(
        &self,
        archive: &Archive,
        since: Option<u64>,
        mut redaction: Redaction,
        kept: &mut KeptContent,
    ) -> Result<()> {
        Replacement::clear(&self.volume, &self.root.join(HISTORY))?;
        if since.is_some() {
            // After the first erasure, a recorded source or destination has no secret of the flow.
            redaction.place = str::to_owned;
        }
        let family = archive.purged_family(since.unwrap_or(0))?;
        let (queued, intact) = Default::default();
        let eraser = Eraser { store: self.store, family, queued, intact, redaction, kept };
        let walk = Walk::new(archive);
        let mut rewrite = Rewrite { folder: self, archive, walk, eraser, changes: Vec::new() };
        rewrite.note_present()?;
        // Without the purge's own frame, nothing says which FlowFiles it took.
        if archive.has_frames_after(since.unwrap_or(archive.last.saturating_sub(1)))? {
            match rewrite.run() {
                Ok(()) => return Ok(()),
                Err(error) => tracing::warn!(
                    "cannot rewrite the history without the purged data, so it is deleted: {error}"
                ),
            }
        }
        let mut all = names::list(self)?.0.into_iter();
        self.amend_history(|| all.try_for_each(|kept| self.volume.remove(&kept.path(self))))
    }

    /// The content files in the history, with their numbers.
    pub(in crate::store) fn retired_content(&self) -> Result<Vec<(u64, PathBuf)>> {
        let content = names::list(self)?.0.into_iter().filter_map(|kept| match kept.kind {
            RetiredKind::Content(file) => Some((file, kept.path(self))),
            _ => None,
        });
        Ok(content.collect())
    }
}

impl Rewrite<'_> {
    /// Tells the eraser to keep every FlowFile that is still queued.
    fn note_present(&mut self) -> Result<()> {
        let folder = self.folder;
        let present = self.archive.present();
        let eraser = &mut self.eraser;
        let note = |eraser: &mut Eraser, flowfile: &FlowFile| {
            eraser.kept.add(&flowfile.content);
            if eraser.family.contains(flowfile.id.0) {
                eraser.queued.entry(flowfile.steps).or_default().insert(flowfile.id.0);
            }
        };
        present.resident().for_each(|queued| note(eraser, &queued.flowfile));
        for run in present.runs() {
            eraser.intact.insert(run.file());
            let path = folder.path(Kind::Swap, run.file());
            match each_swapped(folder, &path, run.file(), |flowfile| note(eraser, &flowfile)) {
                Err(Error::Damaged(_)) => run.files().for_each(|file| eraser.kept.add_file(file)),
                read => read?,
            }
        }
        Ok(())
    }

    fn run(mut self) -> Result<()> {
        let mut files = names::list(self.folder)?.0;
        let is_swap = |kept: &RetiredFile| matches!(kept.kind, RetiredKind::Swap(_));
        // The records of a swap file depend on whether the file changes.
        files.sort_by_key(|kept| !is_swap(kept));
        for kept in files {
            let path = kept.path(self.folder);
            let replacement = match kept.kind {
                RetiredKind::Swap(file) => self.swap_file(&path, file),
                RetiredKind::Snapshot => self.snapshot(&path, kept.frame.saturating_sub(1)),
                RetiredKind::Segment { salt, .. } => self.segment(&path, kept.frame, salt),
                RetiredKind::Content(_) => continue,
            };
            match replacement {
                Err(Error::Damaged(_)) => self.changes.push((kept, None)),
                other => self.changes.extend(other?.map(|it| (kept, Some(it)))),
            }
        }
        let folder = self.folder;
        self.changes.into_iter().rev().try_for_each(|(kept, replacement)| match replacement {
            Some(replacement) => replacement.install(folder),
            None => folder.amend_history(|| folder.volume.remove(&kept.path(folder))),
        })
    }

    fn swap_file(&mut self, path: &Path, number: u64) -> Result<Option<Replacement>> {
        let folder = self.folder;
        let eraser = &mut self.eraser;
        let mut changes = false;
        let mut is_intact = true;
        each_swapped(folder, path, number, |flowfile| {
            let row = Queued::known(Default::default(), flowfile);
            let goes = row.is_known && eraser.erases(&row.flowfile);
            changes |= goes;
            is_intact &= row.is_known && !goes;
            if !goes {
                eraser.kept.add(&row.flowfile.content);
            }
        })?;
        if is_intact {
            eraser.intact.insert(number);
        }
        let fill = |new: &Handle| {
            let old = folder.volume.open_recorded(path)?;
            let salt = folder.salt(number);
            let mut offset = Header::BYTES as u64;
            let mut count = 0;
            new.write_at(&folder.header(Kind::Swap, number), 0)?;
            each_block(&old, salt, |block: EntryBlock| {
                let block = eraser.entries(&block).map_err(malformed(&old))?;
                let mut sealed = Unsealed::new(&block, block.size_hint())?;
                new.write_at(sealed.seal(offset, count, salt), offset)?;
                offset += sealed.len();
                count += block.len() as u64;
                Ok(())
            })
        };
        changes.then(|| Replacement::write(folder, path, fill)).transpose()
    }

    fn snapshot(&mut self, path: &Path, last: u64) -> Result<Option<Replacement>> {
        let old = self.folder.volume.open_recorded(path)?;
        let salt = self.folder.salt(last);
        let mut new = self.folder.header(Kind::Snapshot, last).to_vec();
        each_block(&old, salt, |mut record| {
            if self.eraser.snapshot(&mut record).map_err(malformed(&old))? {
                let offset = new.len() as u64;
                new.extend_from_slice(Unsealed::new(&record, 0)?.seal(offset, last, salt));
            }
            Ok(())
        })?;
        self.unless_same(&old, &new)
    }

    fn segment(&mut self, path: &Path, first: u64, salt: u64) -> Result<Option<Replacement>> {
        let mut new = self.folder.header(Kind::Log, first).to_vec();
        let _ = self.walk.segment(first, |block, recorded, _| -> Result<_> {
            if let Ok(mut frame) = block.decode()
                && self.eraser.frame(&mut frame, recorded)
            {
                let mut sealed = Unsealed::new(&frame, block.payload.len())?;
                new.extend_from_slice(sealed.seal(block.number, block.synced, salt));
            }
            Ok(ControlFlow::Continue(()))
        })?;
        self.unless_same(&self.folder.volume.open_recorded(path)?, &new)
    }

    fn unless_same(&self, old: &Handle, new: &[u8]) -> Result<Option<Replacement>> {
        let bytes = old.read_all()?;
        let is_same = bytes.strip_prefix(new).is_some_and(|rest| rest.iter().all(|it| *it == 0));
        let write = || Replacement::write(self.folder, old.path(), |file| file.write_at(new, 0));
        (!is_same).then(write).transpose()
    }
}

/// Visits all that a swap file holds, whether or not it has been swapped in.
fn each_swapped(
    folder: &Folder,
    path: &Path,
    number: u64,
    mut visit: impl FnMut(FlowFile),
) -> Result<()> {
    let file = folder.volume.open_recorded(path)?;
    each_block(&file, folder.salt(number), |block: EntryBlock| {
        let entries = block.read(folder.store, &Order::Fifo, 0).map_err(malformed(&file))?;
        entries.into_iter().for_each(|entry| visit(entry.flowfile));
        Ok(())
    })
}

fn each_block<T: Decode<()>>(
    file: &Handle,
    salt: u64,
    mut visit: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let mut offset = Header::BYTES as u64;
    let len = file.stat()?.len;
    loop {
        let (record, next) = read_block(file, offset, salt)?;
        visit(record)?;
        offset = next;
        if offset >= len {
            return Ok(());
        }
    }
}

fn malformed(file: &Handle) -> impl FnOnce(Malformed) -> Error {
    |_| file.damaged(0, Malformed::WHAT).into()
}
