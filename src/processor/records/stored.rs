//! Content in the store, as the input of a reader.

use std::io::BufRead;
use std::sync::Arc;

use crate::model::{Content, FlowFile};
use crate::processor::{Item, Result};
use crate::record::{Input, Reguarded};
use crate::store::{Bytes, ContentReader, Store};

/// Content up to this size is likely to share a block with its neighbours in a queue.
const SMALL_BYTES: u64 = 32 << 10;

struct Stored {
    store: Arc<Store>,
    content: Content,
    entry_date: Option<i64>,
    written_count: Option<u64>,
    /// All of the content, if it has been read.
    bytes: Option<Bytes>,
}

impl Stored {
    fn of(store: Arc<Store>, flowfile: &FlowFile) -> Self {
        let content = flowfile.content().clone();
        let written_count = flowfile.attributes.get(super::COUNT).and_then(|it| it.parse().ok());
        Self { store, content, entry_date: Some(flowfile.entry_date), written_count, bytes: None }
    }
}

pub(crate) fn input(store: Arc<Store>, content: &Content) -> Arc<dyn Input> {
    let content = content.clone();
    Arc::new(Stored { store, content, entry_date: None, written_count: None, bytes: None })
}

pub(crate) fn records_of(store: Arc<Store>, flowfile: &FlowFile) -> Arc<dyn Input> {
    Arc::new(Stored::of(store, flowfile))
}

/// The same, but small content is read at once. `reader` keeps its file and its block for the next.
pub(crate) fn records_through(
    reader: &mut ContentReader,
    store: Arc<Store>,
    flowfile: &FlowFile,
) -> Result<Arc<dyn Input>> {
    let content = flowfile.content();
    let bytes = if content.len() <= SMALL_BYTES { Some(reader.read(content)?) } else { None };
    Ok(Arc::new(Stored { bytes, ..Stored::of(store, flowfile) }))
}

/// The content that came in with `item`.
pub(crate) fn content_of(item: &Item) -> Arc<dyn Input> {
    records_of(item.shared_store(), item.input())
}

impl Input for Stored {
    fn size(&self) -> u64 {
        self.content.len()
    }

    fn read_from(&self, offset: u64) -> Box<dyn BufRead + '_> {
        if let Some(bytes) = &self.bytes {
            return Box::new(bytes.get(offset as usize..).unwrap_or_default());
        }
        let rest = self.content.slice(offset.min(self.size())..self.size());
        Box::new(self.store.reader().stream(rest))
    }

    fn entry_date(&self) -> Option<i64> {
        self.entry_date
    }

    fn written_count(&self) -> Option<u64> {
        self.written_count
    }
}

struct Unguarded(Arc<dyn Input>, u8);

/// `input`, which is CSV with this delimiter, without its guard against formulas. It is only for the
/// readers of text, which take it from start to end.
pub(crate) fn unguarded(input: Arc<dyn Input>, delimiter: u8) -> Arc<dyn Input> {
    Arc::new(Unguarded(input, delimiter))
}

impl Input for Unguarded {
    fn size(&self) -> u64 {
        self.0.size()
    }

    fn read_from(&self, offset: u64) -> Box<dyn BufRead + '_> {
        Box::new(Reguarded::off(self.0.read_from(offset), self.1))
    }

    fn entry_date(&self) -> Option<i64> {
        self.0.entry_date()
    }

    fn written_count(&self) -> Option<u64> {
        self.0.written_count()
    }
}
