//! Content in the store, as the input of a reader.

use std::io::BufRead;
use std::sync::Arc;

use crate::model::{Content, FlowFile};
use crate::processor::Item;
use crate::record::{Input, Reguarded};
use crate::store::Store;

struct Stored {
    store: Arc<Store>,
    content: Content,
    entry_date: Option<i64>,
    written_count: Option<u64>,
}

pub(crate) fn input(store: Arc<Store>, content: &Content) -> Arc<dyn Input> {
    Arc::new(Stored { store, content: content.clone(), entry_date: None, written_count: None })
}

pub(crate) fn records_of(store: Arc<Store>, flowfile: &FlowFile) -> Arc<dyn Input> {
    let content = flowfile.content().clone();
    let written_count = flowfile.attributes.get(super::COUNT).and_then(|it| it.parse().ok());
    Arc::new(Stored { store, content, entry_date: Some(flowfile.entry_date), written_count })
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
