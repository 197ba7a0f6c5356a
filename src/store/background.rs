//! The threads that serve a store: one syncs, one checkpoints, and one merges state files. All sleep
//! while the store is idle.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::Store;
use super::compact::SparseFiles;
use super::error::{Error, Result};

/// How long frames gather before a sync that no one waits for, and how long the log must be quiet
/// before it is marked.
const GATHER: Duration = Duration::from_millis(25);

/// Ends the threads when it is dropped.
pub(crate) struct BackgroundThreads {
    store: Arc<Store>,
    threads: Vec<JoinHandle<()>>,
}

impl BackgroundThreads {
    /// Starts the threads. `stopped` is called once they have ended, for whatever reason.
    pub fn start(
        store: &Arc<Store>,
        stopped: impl FnOnce() + Send + 'static,
    ) -> std::io::Result<Self> {
        let mut background = Self { store: store.clone(), threads: Vec::new() };
        let named = |name: &str| std::thread::Builder::new().name(name.into());
        // An error that ends a loop is the store's failure, which every later call reports.
        let syncer = store.clone();
        background.threads.push(named("sync").spawn(move || {
            let _ = syncer.keep_synced();
            let _ = syncer.sync();
            stopped();
        })?);
        let merger = store.clone();
        background.threads.push(named("merge").spawn(move || _ = merger.keep_merged())?);
        let store = store.clone();
        background.threads.push(named("checkpoint").spawn(move || _ = store.keep_checkpointed())?);
        Ok(background)
    }
}

impl Drop for BackgroundThreads {
    fn drop(&mut self) {
        self.store.inner.lock().closing = true;
        self.store.sync_wanted.notify_all();
        self.store.checkpoint_wanted.notify_all();
        self.store.merge_wanted.notify_all();
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

impl Store {
    fn keep_synced(&self) -> Result<()> {
        // Recovery may have accepted frames that no mark covers.
        let mut marked = false;
        loop {
            let mut inner = self.lock()?;
            self.sync_wanted.wait_while(&mut inner, |inner| {
                marked && inner.unsynced.is_idle() && !inner.is_ending()
            });
            let can_wait =
                |inner: &mut super::Inner| inner.unsynced.waiters.is_empty() && !inner.is_ending();
            self.sync_wanted.wait_while_for(&mut inner, can_wait, GATHER);
            if inner.is_ending() {
                return Ok(());
            }
            marked = inner.unsynced.is_idle();
            drop(inner);
            ignore_full_disk(if marked { self.mark() } else { self.sync() })?;
        }
    }

    fn keep_merged(&self) -> Result<()> {
        let mut seen = 0;
        loop {
            let mut inner = self.lock()?;
            self.merge_wanted
                .wait_while(&mut inner, |it| it.state_written == seen && !it.is_ending());
            if inner.is_ending() {
                return Ok(());
            }
            seen = inner.state_written;
            drop(inner);
            ignore_full_disk(self.merge_states())?;
        }
    }

    fn keep_checkpointed(&self) -> Result<()> {
        let mut sparse = SparseFiles::default();
        // When the next timed checkpoint is due. It is set while there are changes to look at.
        let mut deadline = None;
        loop {
            let expiry = self.folder.expire_history();
            let mut inner = self.lock()?;
            if deadline.is_none() && (inner.tail.is_dirty() || !sparse.is_empty()) {
                deadline = Instant::now().checked_add(self.settings.checkpoint_interval);
            }
            let timed = deadline.take_if(|deadline| *deadline <= Instant::now()).is_some();
            if inner.is_ending() {
                return Ok(());
            } else if timed || inner.tail.take_request() {
                drop(inner);
                if timed {
                    ignore_full_disk(self.compact_settled(&mut sparse))?;
                }
                ignore_full_disk(self.checkpoint())?;
            } else if let Some(deadline) = deadline.into_iter().chain(expiry).min() {
                self.checkpoint_wanted.wait_until(&mut inner, deadline);
            } else {
                self.checkpoint_wanted.wait(&mut inner);
            }
        }
    }
}

/// Ignores a full disk, for maintenance that can wait until there is room.
pub(crate) fn ignore_full_disk(result: Result<()>) -> Result<()> {
    match result {
        Err(Error::NoRoom(_)) => Ok(()),
        other => other,
    }
}
