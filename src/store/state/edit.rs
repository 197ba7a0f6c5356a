//! A state as one transaction sees and changes it.
//!
//! Changes that outgrow their share of memory are *staged*: written to a state file, which the
//! transaction's frames then name. A file that is never committed deletes itself.

use std::sync::{Arc, OnceLock};

use super::upkeep::{Rewrite, Rewritten, next_merge};
use super::{Changes, Layer, Scan, State, StateFile, is_resident, value_in};
use crate::store::error::{Error, Result};
use crate::store::format::Change;
use crate::store::{Store, Transaction};

pub(crate) struct StateEdit<'s> {
    store: &'s Store,
    actor: &'s str,
    /// The committed layers, as of the first read.
    committed: OnceLock<Vec<Layer>>,
    /// The files of the transaction, oldest first. All changes in memory are newer.
    staged: Vec<Layer>,
    /// The changes in memory from before the last [`Self::keep`], and from after it.
    kept: Arc<Changes>,
    current: Arc<Changes>,
    /// How many of the staged files are from before the last [`Self::keep`].
    kept_files: usize,
    /// Once staging has failed, every change and the commit fail too.
    failure: Option<Error>,
}

impl Store {
    pub(super) fn committed_state(&self, actor: &str) -> State {
        self.spin_lock().memory.states.get(actor).cloned().unwrap_or_default()
    }

    /// The committed value of `key` in the state of `actor`.
    pub(crate) fn state(&self, actor: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        StateEdit::new(self, actor).get(key)
    }

    /// A damaged state stops the store: a processor that went on would take its keys for absent.
    pub(crate) fn reading_state<T>(&self, result: Result<T>) -> Result<T> {
        self.stop_on(result.map_err(Error::unrecoverable))
    }
}

impl<'s> StateEdit<'s> {
    pub fn new(store: &'s Store, actor: &'s str) -> Self {
        let (committed, staged, kept, current) = Default::default();
        Self { store, actor, committed, staged, kept, current, kept_files: 0, failure: None }
    }

    fn committed(&self) -> &[Layer] {
        self.committed.get_or_init(|| self.store.committed_state(self.actor).all_layers())
    }

    /// The layers of the transaction's own changes, oldest first.
    fn own(&self) -> impl Iterator<Item = Layer> {
        let in_memory = [&self.kept, &self.current].map(|it| Layer::Memory(it.clone()));
        self.staged.iter().cloned().chain(in_memory)
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        if let Some(value) = self.current.entries.get(key).or_else(|| self.kept.entries.get(key)) {
            return Ok(value.clone());
        }
        let Store { folder, sections, .. } = self.store;
        let layers = self.committed().iter().chain(&self.staged).rev();
        self.store.reading_state(value_in(layers, key, folder, sections))
    }

    /// The keys from `from` on and below `before`. Pass each item to [`Store::reading_state`].
    pub fn scan(&self, from: &[u8], before: Option<Vec<u8>>) -> Scan<'s> {
        let layers = self.committed().iter().cloned().chain(self.own());
        Scan::new(&self.store.folder, layers.collect(), from, before)
    }

    /// As [`Self::scan`], without the transaction's changes.
    pub fn scan_committed(&self, from: &[u8], before: Option<Vec<u8>>) -> Scan<'s> {
        Scan::new(&self.store.folder, self.committed().to_vec(), from, before)
    }

    /// Every change so far.
    pub fn changes(&self) -> Result<Vec<Change>> {
        let mut scan = Scan::new(&self.store.folder, self.own().collect(), b"", None);
        let mut changes = Vec::new();
        while let Some((key, value)) = self.store.reading_state(scan.next_change())? {
            changes.push((key.to_vec(), value.map(Vec::from)));
        }
        Ok(changes)
    }

    /// Sets or removes `key`.
    pub fn set(&mut self, key: Vec<u8>, value: Option<Vec<u8>>) -> Result<()> {
        if self.failure.is_none() {
            Arc::make_mut(&mut self.current).set(key, value);
            self.failure = self.stage_if_large().err();
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn stage_if_large(&mut self) -> Result<()> {
        let limit = self.store.settings.staged_state_bytes();
        if self.kept.weight + self.current.weight <= limit {
            return Ok(());
        }
        // Files from before and after the savepoint stay apart, so that `undo` can drop the latter.
        if self.staged.len() == self.kept_files {
            self.kept = self.stage(&self.kept.clone())?;
            self.merge_staged(0)?;
            self.kept_files = self.staged.len();
        }
        if self.current.weight > limit / 2 {
            self.current = self.stage(&self.current.clone())?;
            self.merge_staged(self.kept_files)?;
        }
        Ok(())
    }

    /// Makes a savepoint.
    pub fn keep(&mut self) {
        self.kept_files = self.staged.len();
        if self.kept.entries.is_empty() {
            std::mem::swap(&mut self.kept, &mut self.current);
        } else if !self.current.entries.is_empty() {
            let kept = Arc::make_mut(&mut self.kept);
            let current = std::mem::take(Arc::make_mut(&mut self.current));
            current.entries.into_iter().for_each(|(key, value)| kept.set(key, value));
        }
    }

    /// Drops the changes since the last savepoint.
    pub fn undo(&mut self) {
        self.staged.truncate(self.kept_files);
        self.current = Arc::default();
    }

    /// Whether the transaction has changed anything.
    pub fn is_changed(&self) -> bool {
        self.staged.len() + self.kept.entries.len() + self.current.entries.len() > 0
            || self.failure.is_some()
    }

    /// Makes the changes a part of `transaction`.
    pub fn add_to(mut self, transaction: &mut Transaction) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)?;
        self.keep();
        transaction.state = Arc::unwrap_or_clone(self.kept).entries.into_iter().collect();
        transaction.staged_state =
            StagedState(self.staged.iter().filter_map(Layer::file).cloned().collect());
        Ok(())
    }

    /// Writes `changes` to a file, and returns those that must stay in memory.
    fn stage(&mut self, changes: &Arc<Changes>) -> Result<Arc<Changes>> {
        self.staged.push(Layer::Memory(changes.clone()));
        self.rewrite_from(self.staged.len() - 1)?;
        let mut resident = Changes::default();
        for (key, value) in changes.entries.iter().filter(|it| is_resident(self.actor, it.0)) {
            resident.set(key.clone(), value.clone());
        }
        Ok(resident.into())
    }

    /// Merges the staged files from number `first` on, as those of a committed state are merged.
    fn merge_staged(&mut self, first: usize) -> Result<()> {
        while let Some(range) = next_merge(&self.staged[first..]) {
            self.rewrite_from(first + range.start)?;
        }
        Ok(())
    }

    /// Turns the staged layers from number `first` on into one file.
    fn rewrite_from(&mut self, first: usize) -> Result<()> {
        let layers = [self.committed(), &self.staged].concat();
        let range = self.committed().len() + first..layers.len();
        let rewrite = Rewrite { actor: self.actor, layers: &layers, range };
        if let Rewritten::Done(file) = self.store.rewrite_layers(&rewrite, || false)? {
            for old in self.staged.splice(first.., file.map(Layer::File)) {
                old.file().inspect(|file| self.store.sections.forget(file));
            }
        }
        Ok(())
    }
}

/// The state files of a transaction, oldest first. Its other changes are newer than all of them.
#[derive(Default)]
pub(crate) struct StagedState(pub(in crate::store) Vec<Arc<StateFile>>);
