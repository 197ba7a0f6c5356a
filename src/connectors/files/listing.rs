//! Listing a folder on this machine, for a [`Walk`](crate::connectors::common::folder::Walk).

use std::{fs, io};

use crate::connectors::common::folder::Listing;

pub(super) struct LocalEntry {
    pub is_link: bool,
}

/// A link to a folder counts as a file, so a walk has no cycles.
pub(super) fn list_folder(listing: &mut Listing<LocalEntry>) -> io::Result<()> {
    for entry in fs::read_dir(&listing.folder)? {
        let entry = entry?;
        let kind = entry.file_type().ok();
        let is_folder = kind.is_some_and(|kind| kind.is_dir());
        let is_link = kind.is_some_and(|kind| kind.is_symlink());
        listing.add(entry.file_name().as_ref(), is_folder, LocalEntry { is_link });
    }
    Ok(())
}
