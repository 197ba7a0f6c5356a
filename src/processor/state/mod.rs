//! A processor's keyed state, as one transaction sees it.
//!
//! In the store each key starts with the processor's type and a slash. So a step that a flow
//! replaces by one of another type does not read the old step's keys.

mod codec;
mod session;
mod timers;

pub(super) use self::codec::encode_serde;
pub(crate) use self::codec::{decode, decode_serde, encode, from_json, to_json, unreadable};
pub(crate) use self::timers::{Timer, Timers, from_ordered, ordered};
use super::wiring::Wiring;
use super::{Error, Result};
use crate::store::{self, Change, Scan, StateEdit, Store, Transaction, prefix_end};

/// The most bytes of one key and its value. An entry must fit a block of the store.
const MAX_ENTRY_BYTES: usize = 60 << 20;

/// A key and its value.
pub(crate) type Entry = (Vec<u8>, Vec<u8>);

/// The committed state, with the transaction's changes.
pub(crate) struct State<'s> {
    store: &'s Store,
    type_name: &'static str,
    edit: StateEdit<'s>,
}

impl<'s> State<'s> {
    pub(super) fn new(wiring: &'s Wiring) -> Self {
        let store = &wiring.common.store;
        Self { store, type_name: wiring.type_name, edit: StateEdit::new(store, &wiring.actor) }
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.edit.get(&self.stored(key))?)
    }

    pub fn set(&mut self, key: &[u8], value: Vec<u8>) -> Result<()> {
        let size = key.len() + value.len();
        if size > MAX_ENTRY_BYTES {
            let limit = MAX_ENTRY_BYTES >> 20;
            return Err(Error::BadData(format!(
                "one value of the processor's state would have {size} bytes, and the limit is {limit} MiB"
            )));
        }
        Ok(self.edit.set(self.stored(key), Some(value))?)
    }

    pub fn remove(&mut self, key: &[u8]) -> Result<()> {
        Ok(self.edit.set(self.stored(key), None)?)
    }

    /// The entries from `from` on and below `before`, in order. While the iterator lasts, it does
    /// not see later changes, and the first such change copies the transaction's earlier ones.
    pub fn range(
        &self,
        from: &[u8],
        before: &[u8],
    ) -> impl Iterator<Item = Result<Entry>> + use<'s> {
        self.entries(self.edit.scan(&self.stored(from), Some(self.stored(before))))
    }

    /// The entries whose keys start with `prefix`, as for [`Self::range`].
    pub fn prefixed(&self, prefix: &[u8]) -> impl Iterator<Item = Result<Entry>> + use<'s> {
        let prefix = self.stored(prefix);
        self.entries(self.edit.scan(&prefix, prefix_end(&prefix)))
    }

    /// The same without the transaction's changes.
    pub fn committed(&self, prefix: &[u8]) -> impl Iterator<Item = Result<Entry>> + use<'s> {
        let prefix = self.stored(prefix);
        self.entries(self.edit.scan_committed(&prefix, prefix_end(&prefix)))
    }

    /// Makes a savepoint. Call it after each FlowFile that succeeded.
    pub fn keep(&mut self) {
        self.edit.keep();
    }

    /// Drops the changes since the last savepoint, for a FlowFile that failed.
    pub fn undo(&mut self) {
        self.edit.undo();
    }

    /// The keys that the transaction has set or removed.
    pub fn changes(&self) -> Result<Vec<Change>> {
        let mut changes = self.edit.changes()?;
        changes.iter_mut().for_each(|(key, _)| drop(key.drain(..=self.type_name.len())));
        Ok(changes)
    }

    pub(super) fn is_changed(&self) -> bool {
        self.edit.is_changed()
    }

    pub(super) fn add_to(self, transaction: &mut Transaction) -> store::Result<()> {
        self.edit.add_to(transaction)
    }

    fn stored(&self, key: &[u8]) -> Vec<u8> {
        [self.type_name.as_bytes(), b"/", key].concat()
    }

    fn entries(&self, scan: Scan<'s>) -> impl Iterator<Item = Result<Entry>> + use<'s> {
        let Self { store, type_name, .. } = *self;
        scan.map(move |entry| {
            let (mut key, value) = store.reading_state(entry)?;
            key.drain(..=type_name.len());
            Ok((key, value))
        })
    }
}
