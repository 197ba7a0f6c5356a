//! An archive's bytes, to be read at any place.

use std::cell::RefCell;
use std::io;

use rawzip::ReaderAt;

use crate::model::Content;
use crate::processor::{Item, Result};
use crate::store::{self, ContentReader};

pub(super) struct Source<'a> {
    content: &'a Content,
    reader: RefCell<ContentReader<'a>>,
    /// The store's own trouble, which a decoder would pass off as damage to the archive.
    fault: RefCell<Option<store::Error>>,
}

impl<'a> Source<'a> {
    pub fn of(item: &Item<'a>) -> Self {
        let content = item.input().content();
        let reader = item.content_reader().into();
        Self { content, reader, fault: RefCell::default() }
    }

    pub fn len(&self) -> u64 {
        self.content.len()
    }

    pub fn starts_with<const N: usize>(&self, magic: &[u8; N]) -> bool {
        let mut start = [0; N];
        self.read_exact_at(&mut start, 0).is_ok() && start == *magic
    }

    /// `result`, unless the store failed on the way to it.
    pub fn verdict(&self, result: Result<()>) -> Result<()> {
        self.fault.take().map_or(result, |fault| Err(fault.into()))
    }
}

impl ReaderAt for Source<'_> {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let chunk = self.reader.borrow_mut().chunk(self.content, offset.min(self.len()));
        let chunk = chunk.inspect_err(|fault| *self.fault.borrow_mut() = Some(fault.clone()))?;
        io::Read::read(&mut &chunk[..], buffer)
    }
}
