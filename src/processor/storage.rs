//! The part of the store that a processor may use outside a transaction, from any thread.

use std::path::Path;
use std::sync::Arc;

use super::Result;
use crate::model::{Content, StoreId};
use crate::store::disk::Volume;
use crate::store::{ContentReader, ContentStream, ContentWriter, Store, Written};

/// Reads and writes content. It reaches no queue and no state, and is cheap to clone.
#[derive(Clone)]
pub struct Storage(pub(super) Arc<Store>);

/// Content that belongs to no transaction yet. See [`Session::adopt`](super::Session::adopt).
pub struct LooseContent(pub(super) Content, pub(super) Written);

impl Storage {
    /// Reads `content` from its start.
    pub fn stream(&self, content: &Content) -> ContentStream<'_> {
        self.reader().stream(content.clone())
    }

    /// Fails if `bytes` more would leave the store too little room to drain.
    pub fn check_room(&self, bytes: u64) -> Result<()> {
        Ok(self.0.check_room(bytes)?)
    }

    /// Starts content, which [`Self::finish`] completes.
    pub fn writer(&self) -> ContentWriter<'_> {
        ContentWriter::new(&self.0)
    }

    /// The content that `writer` was given.
    pub fn finish(&self, writer: ContentWriter) -> Result<LooseContent> {
        let mut written = Written::default();
        Ok(LooseContent(writer.finish(&mut written)?, written))
    }

    /// Waits until every transaction that has committed is durable.
    pub fn sync(&self) -> Result<()> {
        Ok(self.0.sync()?)
    }

    /// Reads many small contents faster than [`Self::stream`], since neighbours share a block.
    pub(crate) fn reader(&self) -> ContentReader<'_> {
        self.0.reader()
    }

    /// Tells this engine's store from that of any other.
    pub(crate) fn id(&self) -> StoreId {
        self.0.id()
    }

    /// The file system, which tests replace with a simulated one.
    pub(crate) fn volume(&self) -> &Volume {
        self.0.volume()
    }

    /// Deletes history if the store shares a full disk with `path`.
    pub(crate) fn free_room_for(&self, path: &Path) {
        self.0.free_room_for(path);
    }
}
