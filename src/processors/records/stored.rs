//! Content in the store, as the input of a reader.

use std::io::BufRead;
use std::sync::Arc;

use crate::model::Content;
use crate::record::Input;
use crate::store::Store;

struct Stored {
    store: Arc<Store>,
    content: Content,
}

pub(crate) fn input(store: Arc<Store>, content: &Content) -> Arc<dyn Input> {
    Arc::new(Stored { store, content: content.clone() })
}

impl Input for Stored {
    fn size(&self) -> u64 {
        self.content.len()
    }

    fn read_from(&self, offset: u64) -> Box<dyn BufRead + '_> {
        let rest = self.content.slice(offset.min(self.size())..self.size());
        Box::new(self.store.reader().stream(rest))
    }
}
