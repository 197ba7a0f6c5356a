//! Writing layers to files, and merging those files, so that a lookup has few to search.
//!
//! A file is merged with the newer files once those have as many entries. Each file is then larger
//! than all newer ones together. Merging less often would write less, but each further file slows
//! every lookup by several misses of the processor's cache.

use std::ops::Range;
use std::sync::Arc;

use super::{Layer, Scan, State, StateFile, StateWriter, is_resident};
use crate::store::error::{Error, Result};
use crate::store::{Inner, Store};

/// A removal counts as this many entries, so that removing half of a file's keys frees its room.
const REMOVAL_WEIGHT: u64 = 2;
/// A merge waits until its files have at most this many times the bytes of changes that have gone
/// to files since the store was opened. So an engine with little input writes little, whatever it holds.
const MOST_AMPLIFICATION: u64 = 32;
/// A store does merges up to this size as it closes, since a short run has no other time for them.
const SMALL_MERGE_BYTES: u64 = 4 << 20;
/// With more files than this, a merge does not wait.
const MOST_FILES: usize = 24;
/// A merge checks whether the store is closing each time that it has read this many bytes.
const BYTES_PER_CHECK: usize = 1 << 20;

/// The next files to merge among the leading files of `layers`.
pub(super) fn next_merge(layers: &[Layer]) -> Option<Range<usize>> {
    let files: Vec<_> = layers.iter().map_while(Layer::file).map(|file| file.record).collect();
    let mut newer = 0;
    let mut start = files.iter().rposition(|file| {
        let is_due = file.entries <= newer;
        newer += file.entries + file.removals * (REMOVAL_WEIGHT - 1);
        is_due
    })?;
    // Files pile up during a long merge, and are then merged in one go.
    let largest = files[start..].iter().map(|file| file.entries).max()?;
    while start > 0 && files[start - 1].entries <= 2 * largest {
        start -= 1;
    }
    Some(start..files.len())
}

/// Some layers that are to become one file.
pub(super) struct Rewrite<'a> {
    pub actor: &'a str,
    /// A state's layers, oldest first, and which of them are rewritten.
    pub layers: &'a [Layer],
    pub range: Range<usize>,
}

/// How a [`Rewrite`] ended.
pub(super) enum Rewritten {
    /// With no file, if no entry is left.
    Done(Option<Arc<StateFile>>),
    Cancelled,
}

impl Store {
    /// Writes the file. It leaves out the removals of keys that no older layer has.
    pub(super) fn rewrite_layers(
        &self,
        Rewrite { actor, layers, range }: &Rewrite,
        is_cancelled: impl Fn() -> bool,
    ) -> Result<Rewritten> {
        let write = || {
            let older = &layers[..range.start];
            let mut scan = Scan::new(&self.folder, layers[range.clone()].to_vec(), b"", None);
            let mut writer = StateWriter::new(&self.folder);
            let mut unchecked = 0;
            while let Some((key, value)) = scan.next_change()? {
                if (value.is_some() || self.may_hold(older, key)?) && !is_resident(actor, key) {
                    writer.push(key, value)?;
                }
                unchecked += key.len() + value.map_or(0, <[u8]>::len);
                if unchecked >= BYTES_PER_CHECK {
                    unchecked = 0;
                    if is_cancelled() {
                        return Ok(Rewritten::Cancelled);
                    }
                }
            }
            writer.finish().map(Rewritten::Done)
        };
        self.stop_on(write().map_err(Error::unrecoverable))
    }

    fn may_hold(&self, layers: &[Layer], key: &[u8]) -> Result<bool> {
        for layer in layers {
            let may_hold = match layer {
                Layer::Memory(changes) => changes.entries.contains_key(key),
                Layer::File(file) => file.may_hold(key, &self.folder, &self.sections)?,
            };
            if may_hold {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Rewrites layers of a committed state, and puts the file in their place.
    fn replace_layers(&self, rewrite: &Rewrite, is_cancelled: impl Fn() -> bool) -> Result<()> {
        let Rewritten::Done(file) = self.rewrite_layers(rewrite, is_cancelled)? else {
            return Ok(());
        };
        let old = &rewrite.layers[rewrite.range.clone()];
        let mut inner = self.lock()?;
        if old.iter().all(|layer| layer.file().is_none()) {
            self.note_state_written(&mut inner, file.as_ref().map_or(0, |file| file.record.root));
        }
        if inner.memory.states.replace(old, file) {
            // Only a checkpoint records the file, and deletes those that it replaces.
            inner.tail.has_new_layers = true;
            self.checkpoint_wanted.notify_one();
        }
        drop(inner);
        old.iter().filter_map(Layer::file).for_each(|file| self.sections.forget(file));
        Ok(())
    }

    /// Writes the large layers in memory to files. The caller holds `checkpointing`.
    pub(in crate::store) fn flush_states(&self) -> Result<()> {
        let is_buried = |layer: &Layer| layer.file().is_none() && layer.len() > 0;
        self.flush_where(|state| {
            state.unwritten() > 0 || state.layers.iter().rev().skip(1).any(is_buried)
        })
    }

    fn flush_where(&self, is_wanted: impl Fn(&State) -> bool) -> Result<()> {
        for actor in self.actors_where(is_wanted)? {
            let layers = self.lock()?.memory.states.change(&actor, |state| {
                state.start_layer();
                state.layers[..state.layers.len() - 1].to_vec()
            });
            let mut in_memory = (0..layers.len()).filter(|at| layers[*at].file().is_none());
            let flushed = in_memory.try_for_each(|at| {
                let rewrite = Rewrite { actor: &actor, layers: &layers, range: at..at + 1 };
                self.replace_layers(&rewrite, || false)
            });
            drop(layers);
            if flushed.is_err() {
                self.lock()?.memory.states.change(&actor, State::join_top_layers);
                return flushed;
            }
        }
        Ok(())
    }

    pub(in crate::store) fn actors_where(
        &self,
        is_wanted: impl Fn(&State) -> bool,
    ) -> Result<Vec<String>> {
        let inner = self.lock()?;
        let wanted = inner.memory.states.iter().filter(|(_, state)| is_wanted(state));
        Ok(wanted.map(|(actor, _)| actor.clone()).collect())
    }

    /// Says that `bytes` of changes have gone to new files, which may make a merge due.
    pub(in crate::store) fn note_state_written(&self, inner: &mut Inner, bytes: u64) {
        inner.state_written += bytes;
        self.merge_wanted.notify_one();
    }

    /// Merges state files until no merge is due, or the store closes.
    pub(crate) fn merge_states(&self) -> Result<()> {
        let most_bytes = self.lock()?.state_written.saturating_mul(MOST_AMPLIFICATION);
        self.merge_up_to(most_bytes, &|| self.inner.lock().is_ending())
    }

    /// Writes the states of a store that is closing to files, and merges the small files.
    pub(in crate::store) fn settle_states(&self) -> Result<()> {
        let flushing = self.checkpointing.lock();
        self.flush_states()?;
        drop(flushing);
        self.merge_up_to(SMALL_MERGE_BYTES, &|| false)
    }

    fn merge_up_to(&self, most_bytes: u64, is_cancelled: &dyn Fn() -> bool) -> Result<()> {
        while !is_cancelled() {
            let _alone = self.merging.lock();
            let Some((actor, layers, range)) = due_merge(&*self.lock()?, most_bytes) else { break };
            self.merge(&Rewrite { actor: &actor, layers: &layers, range }, is_cancelled)?;
        }
        Ok(())
    }

    /// Deletes history to make room for the new file. A large merge must also leave the room that
    /// sources need, or they would stop meanwhile.
    fn merge(&self, rewrite: &Rewrite, is_cancelled: &dyn Fn() -> bool) -> Result<()> {
        let bytes: u64 = rewrite.layers[rewrite.range.clone()].iter().map(Layer::file_bytes).sum();
        let mut reserve = self.reserve.lock();
        let needed = if bytes > SMALL_MERGE_BYTES { bytes + reserve.target() } else { bytes };
        let free = reserve.make_room(&self.folder, bytes);
        drop(reserve);
        if self.stop_on(free)? < needed {
            return Err(Error::NoRoom(self.folder.root.clone()));
        }
        self.replace_layers(rewrite, is_cancelled)
    }

    /// Leaves no removed or replaced value in any state file, from the next checkpoint on.
    pub(in crate::store) fn drop_old_state_values(&self) -> Result<()> {
        let has_old_values =
            |state: &State| state.layers.iter().filter(|layer| layer.len() > 0).count() > 1;
        let flushing = self.checkpointing.lock();
        self.flush_where(has_old_values)?;
        drop(flushing);
        let _alone = self.merging.lock();
        for actor in self.actors_where(|state| state.files().count() > 1)? {
            let layers = self.committed_state(&actor).layers;
            let range = 0..layers.iter().map_while(Layer::file).count();
            if range.len() > 1 {
                self.merge(&Rewrite { actor: &actor, layers: &layers, range }, &|| false)?;
            }
        }
        Ok(())
    }
}

/// The smallest merge that is due: its processor, that state's layers, and which to merge.
fn due_merge(inner: &Inner, most_bytes: u64) -> Option<(String, Vec<Layer>, Range<usize>)> {
    let due = inner.memory.states.iter().filter_map(|(actor, state)| {
        let range = next_merge(&state.layers)?;
        let bytes: u64 = state.layers[range.clone()].iter().map(Layer::file_bytes).sum();
        (bytes <= most_bytes || state.layers.len() > MOST_FILES)
            .then_some((bytes, actor, state, range))
    });
    let (_, actor, state, range) = due.min_by_key(|(bytes, ..)| *bytes)?;
    Some((actor.clone(), state.layers.clone(), range))
}
