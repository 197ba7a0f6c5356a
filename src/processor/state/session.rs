//! A session's access to the state of its processor.

use super::State;
use crate::processor::{Result, Session};
use crate::store::Transaction;

impl<'s> Session<'s> {
    /// The value of `key` in the processor's state, with this session's changes. If the state
    /// cannot be read, the store stops, and the session is never committed.
    pub fn state(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.state.get(key).unwrap_or_default()
    }

    /// The committed keys that start with `prefix` and their values, in order. For more than fit in
    /// memory, use [`Self::state_range`].
    pub fn state_entries(&self, prefix: &[u8]) -> Vec<(Vec<u8>, Vec<u8>)> {
        self.state.committed(prefix).map_while(Result::ok).collect()
    }

    /// The keys from `from` on and below `before`, with their values and this session's changes.
    /// They come in order, and are read as they are needed.
    pub fn state_range(
        &self,
        from: &[u8],
        before: &[u8],
    ) -> impl Iterator<Item = Result<(Vec<u8>, Vec<u8>)>> + use<'s> {
        self.state.range(from, before)
    }

    /// Sets `key`, in the same transaction as the FlowFiles. A key and its value hold 60 MiB at most.
    pub fn set_state(&mut self, key: &[u8], value: Vec<u8>) -> Result<()> {
        self.state.set(key, value)
    }

    /// Removes `key` from the state.
    pub fn remove_state(&mut self, key: &[u8]) {
        // The commit reports the error.
        let _ = self.state.remove(key);
    }

    /// The processor's state, with this session's changes.
    pub(crate) fn keyed(&mut self) -> &mut State<'s> {
        &mut self.state
    }

    pub(crate) fn keyed_ref(&self) -> &State<'s> {
        &self.state
    }

    /// The state, to use beside other borrows of the session. Its changes count only once it has
    /// been given back to [`Self::put_keyed`].
    pub(crate) fn take_keyed(&mut self) -> State<'s> {
        std::mem::replace(&mut self.state, State::new(self.wiring))
    }

    pub(crate) fn put_keyed(&mut self, state: State<'s>) {
        self.state = state;
    }

    /// A value that is kept beside the processor's state. It follows a rename of the processor, but
    /// is not among [`Self::state_entries`]. `key` starts with a name that no processor type has.
    pub(crate) fn side_state(&self, key: &[u8]) -> Option<Vec<u8>> {
        // An error stops the store.
        self.store().state(self.processor(), key).unwrap_or_default()
    }

    /// Sets such a value at once, in a transaction of its own.
    pub(crate) fn commit_side_state(&self, key: &[u8], value: Vec<u8>) -> Result<()> {
        let state = vec![(key.to_vec(), Some(value))];
        let actor = self.processor();
        self.store().commit(Transaction {
            actor,
            time: self.now(),
            state,
            ..Default::default()
        })?;
        Ok(())
    }

    /// The keys of the state that this session has set or removed.
    pub(crate) fn state_changes(&self) -> Vec<(Vec<u8>, Option<Vec<u8>>)> {
        // An error stops the store.
        self.state.changes().unwrap_or_default()
    }
}
