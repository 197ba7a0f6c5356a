//! Finding a content or swap file, which a running engine may retire at any moment.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::names::{self, RetiredFile, RetiredKind};
use crate::store::disk::Handle;
use crate::store::error::{Damage, Result};
use crate::store::folder::{DATA_KINDS, Folder};
use crate::store::format::Kind;

pub(in crate::store) struct FileLocator {
    folder: Arc<Folder>,
    /// Each file's name in the history, or `None` if it was in use. One that is not listed is gone.
    locations: Mutex<Option<HashMap<u64, Option<RetiredFile>>>>,
}

impl FileLocator {
    pub(super) fn new(folder: Arc<Folder>) -> Self {
        Self { folder, locations: Mutex::default() }
    }

    pub fn open(&self, kind: Kind, file: u64) -> Result<Handle> {
        let folder = &self.folder;
        let path = folder.path(kind, file);
        if let Ok(in_use) = folder.volume.open_recorded(&path) {
            return Ok(in_use);
        }
        let mut locations = self.locations.lock();
        if locations.as_ref().is_none_or(|locations| locations.get(&file) == Some(&None)) {
            *locations = Some(self.list()?);
        }
        match locations.as_ref().and_then(|locations| *locations.get(&file)?) {
            Some(kept) => folder.volume.open_recorded(&kept.path(folder)),
            None => Err(Damage::of(path, "the history no longer keeps the file")),
        }
    }

    /// Lists the live files first, so that a file which retires meanwhile is in one of the lists.
    fn list(&self) -> Result<HashMap<u64, Option<RetiredFile>>> {
        let mut locations = HashMap::default();
        for kind in DATA_KINDS {
            locations.extend(self.folder.files(kind)?.into_iter().map(|file| (file, None)));
        }
        for kept in names::list(&self.folder)?.0 {
            if let RetiredKind::Swap(file) | RetiredKind::Content(file) = kept.kind {
                locations.insert(file, Some(kept));
            }
        }
        Ok(locations)
    }
}
