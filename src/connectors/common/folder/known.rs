//! Reading the files that the state has beside a [`Walk`](super::Walk), in one pass over both.

use std::path::{Path, PathBuf};

use super::names::{key, path_of};
use crate::processor::Result;
use crate::processor::state::{Entry, State};

/// The entries of the files below one folder. An entry that the walk passes without finding its file
/// is removed from the state.
pub(crate) struct KnownFiles<'a, 's> {
    state: &'a mut State<'s>,
    /// The folder, with a slash at its end, and what stands for it in the keys.
    root: PathBuf,
    prefix: Vec<u8>,
    /// Confirms that a file which the walk did not find is gone.
    is_gone: fn(&Path) -> bool,
    entries: Box<dyn Iterator<Item = Result<Entry>> + 's>,
    current: Option<Entry>,
    is_current_found: bool,
}

impl<'a, 's> KnownFiles<'a, 's> {
    pub fn new(
        root: &Path,
        prefix: Vec<u8>,
        is_gone: fn(&Path) -> bool,
        state: &'a mut State<'s>,
    ) -> Result<Self> {
        let mut entries = Box::new(state.prefixed(&prefix));
        let current = entries.next().transpose()?;
        let root = root.join("");
        Ok(Self { state, root, prefix, is_gone, entries, current, is_current_found: false })
    }

    /// The value of the file at `path`. No earlier call may have named a later path.
    pub(super) fn find(&mut self, path: &Path) -> Result<Option<&[u8]>> {
        let name = &key(path)[key(&self.root).len()..];
        while self.current_name().is_some_and(|current| current < name) {
            self.advance()?;
        }
        if self.current_name() != Some(name) {
            return Ok(None);
        }
        self.is_current_found = true;
        Ok(self.current.as_ref().map(|(_, value)| &value[..]))
    }

    /// Keeps the entries below a folder that cannot be listed.
    pub(super) fn keep_below(&mut self, folder: &Path) -> Result<()> {
        let folder = folder.join("");
        self.find(&folder)?;
        let start = &key(&folder)[key(&self.root).len()..];
        while self.current_name().is_some_and(|current| current.starts_with(start)) {
            self.is_current_found = true;
            self.advance()?;
        }
        Ok(())
    }

    /// Comes after the walk's last file.
    pub(super) fn finish(mut self) -> Result<()> {
        while self.current.is_some() {
            self.advance()?;
        }
        Ok(())
    }

    /// The path of the current entry below the folder.
    fn current_name(&self) -> Option<&[u8]> {
        self.current.as_ref().map(|(key, _)| &key[self.prefix.len()..])
    }

    fn advance(&mut self) -> Result<()> {
        if let Some((key, _)) = &self.current
            && !self.is_current_found
            && (self.is_gone)(&self.root.join(path_of(&key[self.prefix.len()..])))
        {
            self.state.remove(key)?;
        }
        self.current = self.entries.next().transpose()?;
        self.is_current_found = false;
        Ok(())
    }
}
