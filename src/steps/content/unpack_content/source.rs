//! An archive's bytes, to be read at any place.

use std::cell::RefCell;
use std::io;

use rawzip::ReaderAt;

use crate::model::Content;
use crate::processor::{Item, Result};
use crate::store::{self, ContentReader};

pub(super) struct ArchiveBytes<'a> {
    content: &'a Content,
    reader: RefCell<ContentReader<'a>>,
    /// An error of the store, which a decoder would report as damage to the archive.
    error: RefCell<Option<store::Error>>,
}

impl<'a> ArchiveBytes<'a> {
    pub fn of(item: &Item<'a>) -> Self {
        let reader = item.content_reader().into();
        Self { content: item.input().content(), reader, error: RefCell::default() }
    }

    pub fn len(&self) -> u64 {
        self.content.len()
    }

    pub fn starts_with<const N: usize>(&self, magic: &[u8; N]) -> bool {
        let mut start = [0; N];
        self.read_exact_at(&mut start, 0).is_ok() && start == *magic
    }

    /// `result`, unless the store failed on the way to it.
    pub fn or_store_error(&self, result: Result<()>) -> Result<()> {
        self.error.take().map_or(result, |error| Err(error.into()))
    }
}

impl ReaderAt for ArchiveBytes<'_> {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let chunk = self.reader.borrow_mut().chunk(self.content, offset.min(self.len()));
        let chunk = chunk.inspect_err(|error| *self.error.borrow_mut() = Some(error.clone()))?;
        io::Read::read(&mut &chunk[..], buffer)
    }
}
