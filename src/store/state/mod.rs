//! The keyed state of processors, of any size.
//!
//! A state is a stack of *layers*, and the newest layer that has a key decides its value. A commit
//! changes the top layer, which is in memory. A checkpoint writes that layer to a sorted file once
//! the layer is large, and a thread merges the files. Neither changes what the state holds, so the
//! log does not record them: recovery starts from the layers that the snapshot lists.
//!
//! A layer that anyone else holds is never changed, so a copy of the stack is a consistent view
//! that is read without a lock.

mod edit;
mod file;
mod scan;
mod upkeep;
mod writer;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

pub(crate) use self::edit::{StagedState, StateEdit};
pub(super) use self::file::{SectionCache, StateFile};
pub(crate) use self::scan::Scan;
pub(super) use self::writer::StateWriter;
use super::error::Result;
use super::folder::Folder;
use super::format::{Change, KeyHash, LayerRecord, Malformed};
use super::history::is_processor;

/// Up to this much memory, a state's changes stay in the snapshot, and get no file.
const SMALL_BYTES: usize = 16 << 10;
/// What an entry in memory takes beside its key and value.
const ENTRY_OVERHEAD: usize = 104;
/// More layers than any state has.
const MOST_LAYERS: usize = 1 << 16;

/// Whether the engine reads this key, and not only its processor: a flow's versions, a writer's
/// columns, the record of a `via`, or what `status` shows. Such a key is always in the snapshot, and so
/// in the history.
fn is_resident(actor: &str, key: &[u8]) -> bool {
    let name = key.splitn(2, |byte| *byte == b'/').nth(1).unwrap_or_default();
    let is_named = matches!(name, b"crossing" | b"partitions" | b"open bins" | b"holds_records");
    name.starts_with(b"columns/") || is_named || !is_processor(actor)
}

/// Changes in memory.
#[derive(Clone, Default)]
pub(super) struct Changes {
    pub entries: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
    weight: usize,
}

impl Changes {
    fn set(&mut self, key: Vec<u8>, value: Option<Vec<u8>>) {
        let key_len = key.len();
        self.weight += weight_of(key_len, &value);
        if let Some(old) = self.entries.insert(key, value) {
            self.weight -= weight_of(key_len, &old);
        }
    }

    /// As [`Self::set`], with no older layer in which a removal would have to hide the key.
    fn set_at_bottom(&mut self, key: Vec<u8>, value: Option<Vec<u8>>) {
        if value.is_some() {
            self.set(key, value);
        } else if let Some(old) = self.entries.remove(&key) {
            self.weight -= weight_of(key.len(), &old);
        }
    }
}

fn weight_of(key_len: usize, value: &Option<Vec<u8>>) -> usize {
    ENTRY_OVERHEAD + key_len + value.as_ref().map_or(0, Vec::len)
}

#[derive(Clone)]
pub(super) enum Layer {
    Memory(Arc<Changes>),
    File(Arc<StateFile>),
}

impl Layer {
    fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Memory(ours), Self::Memory(theirs)) => Arc::ptr_eq(ours, theirs),
            (Self::File(ours), Self::File(theirs)) => Arc::ptr_eq(ours, theirs),
            _ => false,
        }
    }

    pub fn file(&self) -> Option<&Arc<StateFile>> {
        if let Self::File(file) = self { Some(file) } else { None }
    }

    /// How many keys it sets or removes.
    pub fn len(&self) -> u64 {
        match self {
            Self::Memory(changes) => changes.entries.len() as u64,
            Self::File(file) => file.record.entries,
        }
    }

    /// About its size on disk.
    fn file_bytes(&self) -> u64 {
        self.file().map_or(0, |file| file.record.root)
    }

    fn weight(&self) -> usize {
        if let Self::Memory(changes) = self { changes.weight } else { 0 }
    }
}

/// The value of `key` in `layers`, which come newest first.
fn value_in<'l>(
    layers: impl Iterator<Item = &'l Layer>,
    key: &[u8],
    folder: &Folder,
    cache: &SectionCache,
) -> Result<Option<Vec<u8>>> {
    let hash = KeyHash::of(key);
    for layer in layers {
        let found = match layer {
            Layer::Memory(changes) => changes.entries.get(key).cloned(),
            Layer::File(file) => file.get(key, hash, folder, cache)?,
        };
        if let Some(value) = found {
            return Ok(value);
        }
    }
    Ok(None)
}

/// The state of one processor or flow. A clone is cheap, and does not change with the original.
#[derive(Clone, Default)]
pub(super) struct State {
    /// See [`is_resident`].
    pub resident: Arc<Changes>,
    /// Oldest first.
    pub layers: Vec<Layer>,
}

impl State {
    fn set(&mut self, actor: &str, mut changes: Vec<Change>) {
        for (key, value) in changes.extract_if(.., |(key, _)| is_resident(actor, key)) {
            Arc::make_mut(&mut self.resident).set_at_bottom(key, value);
        }
        // A snapshot that is being loaded has empty layers, which must keep their places.
        if changes.is_empty() {
            return;
        }
        let is_top_free = match self.layers.last() {
            Some(Layer::Memory(top)) => Arc::strong_count(top) == 1 || top.weight <= SMALL_BYTES,
            _ => false,
        };
        if !is_top_free {
            self.start_layer();
        }
        let is_bottom = self.layers.len() == 1;
        let Some(Layer::Memory(top)) = self.layers.last_mut() else { return };
        let top = Arc::make_mut(top);
        for (key, value) in changes {
            if is_bottom {
                top.set_at_bottom(key, value);
            } else {
                top.set(key, value);
            }
        }
    }

    /// Keeps later commits from changing the layers that are there now.
    fn start_layer(&mut self) {
        self.layers.retain(|layer| layer.len() > 0);
        self.layers.push(Layer::Memory(Arc::default()));
    }

    /// Undoes [`Self::start_layer`], so that layers do not pile up while none can be written.
    fn join_top_layers(&mut self) {
        while let [.., Layer::Memory(below), Layer::Memory(top)] = &mut self.layers[..] {
            let below = Arc::make_mut(below);
            top.entries.iter().for_each(|(key, value)| below.set(key.clone(), value.clone()));
            self.layers.pop();
        }
    }

    /// The memory of its layers, if the next checkpoint is to write them to a file.
    fn unwritten(&self) -> usize {
        let weight = self.layers.iter().map(Layer::weight).sum();
        if weight > SMALL_BYTES { weight } else { 0 }
    }

    /// How many entries it has. A key may be counted in several layers.
    pub fn len(&self) -> u64 {
        self.resident.entries.len() as u64 + self.layers.iter().map(Layer::len).sum::<u64>()
    }

    pub fn files(&self) -> impl Iterator<Item = &Arc<StateFile>> {
        self.layers.iter().filter_map(Layer::file)
    }

    /// The keys that start with `prefix`, and their values.
    pub fn scan<'f>(&self, folder: &'f Folder, prefix: &[u8]) -> Scan<'f> {
        Scan::new(folder, self.all_layers(), prefix, prefix_end(prefix))
    }

    fn all_layers(&self) -> Vec<Layer> {
        self.layers.iter().cloned().chain([Layer::Memory(self.resident.clone())]).collect()
    }
}

/// The lowest key above all that start with `prefix`, if there is one.
pub(crate) fn prefix_end(prefix: &[u8]) -> Option<Vec<u8>> {
    let last = prefix.iter().rposition(|byte| *byte < u8::MAX)?;
    Some([&prefix[..last], &[prefix[last] + 1]].concat())
}

/// The states of all processors and flows.
#[derive(Default)]
pub(super) struct States {
    by_actor: BTreeMap<String, State>,
    /// The sum of [`State::unwritten`].
    unwritten: usize,
}

impl States {
    pub fn get(&self, actor: &str) -> Option<&State> {
        self.by_actor.get(actor)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &State)> {
        self.by_actor.iter()
    }

    pub fn files(&self) -> impl Iterator<Item = &Arc<StateFile>> {
        self.by_actor.values().flat_map(State::files)
    }

    /// The memory that a checkpoint would free.
    pub fn unwritten(&self) -> u64 {
        self.unwritten as u64
    }

    /// Whether some of that memory is `actor`'s.
    pub fn is_large(&self, actor: &str) -> bool {
        self.get(actor).is_some_and(|state| state.unwritten() > 0)
    }

    fn change<T>(&mut self, actor: &str, edit: impl FnOnce(&mut State) -> T) -> T {
        let state = self.by_actor.entry(actor.to_owned()).or_default();
        self.unwritten -= state.unwritten();
        let result = edit(state);
        self.unwritten += state.unwritten();
        if state.len() == 0 {
            self.by_actor.remove(actor);
        }
        result
    }

    pub fn set(&mut self, actor: &str, changes: Vec<Change>) {
        if !changes.is_empty() {
            self.change(actor, |state| state.set(actor, changes));
        }
    }

    /// Puts files that a transaction has staged on top of a state.
    pub fn add_files(&mut self, actor: &str, files: impl Iterator<Item = Arc<StateFile>>) {
        self.change(actor, |state| state.layers.extend(files.map(Layer::File)));
    }

    pub fn clear(&mut self, actor: &str) {
        self.change(actor, std::mem::take);
    }

    pub fn rename(&mut self, from: &str, to: &str) {
        if self.get(from).is_some() {
            let moved = self.change(from, std::mem::take);
            self.change(to, |state| *state = moved);
        }
    }

    /// Adds a block of the snapshot to layer number `depth`. A file may be listed twice.
    pub fn load(&mut self, actor: &str, depth: usize, part: LayerRecord) -> Result<(), Malformed> {
        if depth > MOST_LAYERS {
            return Err(Malformed);
        }
        self.change(actor, |state| {
            let count = state.layers.len().max(depth + 1);
            state.layers.resize_with(count, || Layer::Memory(Arc::default()));
            match (&mut state.layers[depth], part) {
                (layer, LayerRecord::File(record)) => *layer = Layer::File(StateFile::new(record)?),
                (Layer::Memory(layer), LayerRecord::Changes(changes)) => {
                    let layer = Arc::make_mut(layer);
                    changes.into_iter().for_each(|(key, value)| layer.set(key, value));
                }
                (Layer::File(_), LayerRecord::Changes(_)) => return Err(Malformed),
            }
            Ok(())
        })
    }

    /// Puts `new` in the place of `old`, which are consecutive layers of one state. Returns false if
    /// no state has those layers any more.
    pub fn replace(&mut self, old: &[Layer], new: Option<Arc<StateFile>>) -> bool {
        let find = |(actor, state): (&String, &State)| {
            let is_old = |layers: &[Layer]| layers.iter().zip(old).all(|(a, b)| a.is(b));
            let start = state.layers.windows(old.len()).position(is_old)?;
            Some((actor.clone(), start..start + old.len()))
        };
        let found: Option<(String, Range<usize>)> = self.iter().find_map(find);
        let Some((actor, places)) = found else { return false };
        new.iter().for_each(|file| file.commit());
        self.change(&actor, |state| drop(state.layers.splice(places, new.map(Layer::File))));
        true
    }
}
