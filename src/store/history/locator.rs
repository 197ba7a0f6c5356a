//! Finding a content or swap file, which a running engine may retire at any moment.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::names::{self, Kept, What};
use crate::store::disk::Handle;
use crate::store::error::{Damage, Result};
use crate::store::folder::{DATA_KINDS, Folder};
use crate::store::format::Kind;

pub(in crate::store) struct FileLocator {
    folder: Arc<Folder>,
    /// Each file's name in the history, or `None` if it was in use. One that is not listed is gone.
    places: Mutex<Option<HashMap<u64, Option<Kept>>>>,
}

impl FileLocator {
    pub(super) fn new(folder: Arc<Folder>) -> Self {
        Self { folder, places: Mutex::default() }
    }

    pub fn open(&self, kind: Kind, file: u64) -> Result<Handle> {
        let folder = &self.folder;
        let path = folder.path(kind, file);
        if let Ok(in_use) = folder.volume.open_recorded(&path) {
            return Ok(in_use);
        }
        let mut places = self.places.lock();
        if places.as_ref().is_none_or(|places| places.get(&file) == Some(&None)) {
            *places = Some(self.list()?);
        }
        match places.as_ref().and_then(|places| *places.get(&file)?) {
            Some(kept) => folder.volume.open_recorded(&kept.path(folder)),
            None => Err(Damage::of(path, "the history no longer keeps the file")),
        }
    }

    /// Lists the live files first, so that a file which retires meanwhile is in one of the lists.
    fn list(&self) -> Result<HashMap<u64, Option<Kept>>> {
        let mut places = HashMap::default();
        for kind in DATA_KINDS {
            places.extend(self.folder.files(kind)?.into_iter().map(|file| (file, None)));
        }
        for kept in names::list(&self.folder)?.0 {
            if let What::Swap(file) | What::Content(file) = kept.what {
                places.insert(file, Some(kept));
            }
        }
        Ok(places)
    }
}
