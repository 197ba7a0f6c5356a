//! A file that is written beside another, and then takes its place.

use std::path::{Path, PathBuf};

use crate::store::disk::{Handle, Mode, SyncPoint, Volume};
use crate::store::error::Result;
use crate::store::folder::Folder;

const EXTENSION: &str = "erasing";

/// Its file is deleted if this is dropped before it is installed.
pub(in crate::store) struct Replacement {
    volume: Volume,
    temporary: PathBuf,
    target: PathBuf,
}

impl Replacement {
    pub fn write(
        folder: &Folder,
        target: &Path,
        fill: impl FnOnce(&Handle) -> Result<()>,
    ) -> Result<Self> {
        let temporary = target.with_added_extension(EXTENSION);
        let new = Self { volume: folder.volume.clone(), temporary, target: target.into() };
        let file = new.volume.open(&new.temporary, Mode::Replace)?;
        fill(&file)?;
        file.sync(SyncPoint::Replacement)?;
        Ok(new)
    }

    /// Whoever has the old file open goes on reading that.
    pub fn install(self, folder: &Folder) -> Result<()> {
        folder.amend_history(|| match self.volume.stat(&self.target)? {
            Some(_) => self.volume.rename(&self.temporary, &self.target, true),
            // The history has deleted the old file meanwhile.
            None => Ok(()),
        })?;
        let parent = self.target.parent().unwrap_or(&folder.root);
        self.volume.sync_folder(parent, SyncPoint::ReplacementFolder)
    }

    /// Deletes the replacements that a crash left in `parent`.
    pub fn clear(volume: &Volume, parent: &Path) -> Result<()> {
        let paths = volume.list(parent)?.into_iter().map(|name| parent.join(name));
        let mut left = paths.filter(|path| path.extension().is_some_and(|it| it == EXTENSION));
        left.try_for_each(|path| volume.remove(&path))
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        // If this fails, the next erasure clears it.
        let _ = self.volume.remove(&self.temporary);
    }
}
