//! A store and its model, driven together as the engine would drive the store.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::model::{Item, Model, View, noise};
use crate::model::{FlowFile, FlowFileId, Order, mix};
use crate::store::disk::Volume;
use crate::store::disk::sim::SimDisk;
use crate::store::format::Kind;
use crate::store::{
    Browser, ContentWriter, Event, Origin, Put, QueueRef, Redaction, Result, StateEdit, Store,
    StoreSettings, Taken, Transaction, Transfer,
};

pub const ACTOR: &str = "test/step";
pub const NO_REDACTION: Redaction = Redaction { state: |_, _| None, place: str::to_owned };

/// Limits so small that a few dozen FlowFiles reach every path.
pub fn small_settings() -> StoreSettings {
    StoreSettings {
        disk_reserve: 64 << 10,
        inline_bytes: 16,
        swap_file_count: 6,
        fan_in: 3,
        state_memory: 32 << 10,
        ..StoreSettings::default()
    }
}

/// Keys of many lengths, some of which start with others.
pub fn state_key(number: u64) -> Vec<u8> {
    format!("Type/{number:o}").into_bytes()
}

#[derive(Clone)]
pub struct Harness {
    pub volume: Volume,
    pub root: PathBuf,
    pub settings: StoreSettings,
    pub swap_threshold: usize,
    /// The queues that are claimed on opening.
    pub orders: BTreeMap<String, Order>,
    open: Option<(Arc<Store>, BTreeMap<String, QueueRef>)>,
    pub model: Model,
    /// The other models that a crash may leave: those since the last acknowledged commit, and that
    /// of a commit which failed.
    pub possible: Vec<Model>,
    /// Counts contents, so that no two are alike.
    made: u64,
}

/// A transaction in the making, and the model once it has committed.
struct Pending<'s> {
    transaction: Transaction<'s>,
    after: Model,
}

/// A FlowFile that a transaction has taken, and its bytes.
type Input = (FlowFile, Arc<[u8]>);

impl<'s> Pending<'s> {
    /// Checks that `taken` is `expected`, and makes the first `used` of it inputs.
    fn consume(&mut self, mut taken: Taken<'s>, expected: &[Item], used: usize) -> Vec<Input> {
        let ids: Vec<_> = (0..taken.len()).map(|at| taken.get(at).id).collect();
        assert_eq!(ids, expected.iter().map(|item| item.flowfile.id).collect::<Vec<_>>());
        taken.used = used.min(taken.len());
        let gone: &[FlowFileId] = &ids[..taken.used];
        self.after.items.retain(|(_, item)| !gone.contains(&item.flowfile.id));
        let inputs = (0..taken.used).map(|at| (taken.get(at).clone(), expected[at].bytes.clone()));
        let inputs = inputs.collect();
        self.transaction.taken.push(taken);
        inputs
    }
}

impl Harness {
    /// A harness that is not open yet, with the queues `a` and `b` in `order`.
    pub fn new(volume: Volume, root: &Path, order: &Order) -> Self {
        Self {
            volume,
            root: root.into(),
            settings: small_settings(),
            swap_threshold: 8,
            orders: ["a", "b"].map(|name| (name.to_owned(), order.clone())).into(),
            open: None,
            model: Model::default(),
            possible: Vec::new(),
            made: 0,
        }
    }

    /// An open harness in a real folder, which lasts as long as the first value.
    pub fn real(order: &Order) -> (tempfile::TempDir, Self) {
        let folder = tempfile::tempdir().unwrap();
        let mut harness = Self::new(Volume::real(), &folder.path().join("store"), order);
        harness.reopen().unwrap();
        (folder, harness)
    }

    /// A harness on a simulated disk, not open yet.
    pub fn on(disk: &SimDisk, order: &Order) -> Self {
        Self::new(disk.volume(), Path::new("/data/store"), order)
    }

    /// An open harness on a new simulated disk. `adjust` changes it before it opens.
    pub fn simulated(order: &Order, adjust: impl FnOnce(&mut Self)) -> (SimDisk, Self) {
        let disk = SimDisk::new();
        let mut harness = Self::on(&disk, order);
        adjust(&mut harness);
        harness.reopen().unwrap();
        (disk, harness)
    }

    /// The same harness on another disk, not open yet.
    pub fn moved_to(&self, disk: &SimDisk) -> Self {
        Self { volume: disk.volume(), open: None, ..self.clone() }
    }

    /// Opens the store on `disk`, which must hold one of the possible models, and goes on from that.
    pub fn recovered_on(&self, disk: &SimDisk) -> Self {
        let mut harness = self.moved_to(disk);
        let view = harness.reopen().and_then(|()| harness.view()).unwrap();
        let mut models = [&self.model].into_iter().chain(&self.possible);
        let Some(model) = models.find(|model| model.view(&self.orders) == view) else {
            panic!("{view:#?} is no commit up to {:#?}", self.model.view(&self.orders));
        };
        Self { model: model.clone(), possible: Vec::new(), ..harness }
    }

    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    pub fn store(&self) -> Arc<Store> {
        self.open.as_ref().unwrap().0.clone()
    }

    pub fn queue(&self, name: &str) -> QueueRef {
        self.open.as_ref().unwrap().1[name].clone()
    }

    /// Lets go of the store without closing it, as a killed process does.
    pub fn kill(&mut self) {
        self.open = None;
    }

    pub fn reopen(&mut self) -> Result<()> {
        self.reopen_with(|_| Ok(()))
    }

    fn reopen_with(&mut self, first: impl FnOnce(&Store) -> Result<()>) -> Result<()> {
        self.kill();
        let store = Store::open(self.volume.clone(), &self.root, self.settings.clone())?;
        first(&store)?;
        let claim = |(name, order): (&String, &Order)| {
            Ok((name.clone(), store.queue(name, order.clone(), self.swap_threshold)?))
        };
        let queues = self.orders.iter().map(claim).collect::<Result<_>>()?;
        self.open = Some((store.into(), queues));
        Ok(())
    }

    /// Reopens, and moves the queue `from` into `to` before they are claimed.
    pub fn rename(&mut self, from: &str, to: &str) -> Result<()> {
        let mut after = self.model.clone();
        let moved = after.items.iter_mut().filter(|(queue, _)| queue == from);
        moved.for_each(|(queue, _)| *queue = to.into());
        self.possible.push(std::mem::replace(&mut self.model, after));
        self.reopen_with(|store| store.rename(&[(from.into(), to.into())], &[]))
    }

    /// Syncs, as before a source is acknowledged.
    pub fn acknowledge(&mut self) -> Result<()> {
        self.store().sync()?;
        self.possible.clear();
        Ok(())
    }

    pub fn checkpoint(&mut self) -> Result<()> {
        self.store().checkpoint()?;
        self.possible.clear();
        Ok(())
    }

    pub fn close(&mut self) -> Result<()> {
        self.store().close()?;
        self.possible.clear();
        self.kill();
        Ok(())
    }

    /// Commits new FlowFiles with contents of these sizes.
    pub fn create(&mut self, to: &str, sizes: &[usize]) -> Result<()> {
        let store = self.store();
        let mut pending = self.pending();
        let mut outputs = Vec::new();
        for size in sizes {
            self.made += 1;
            let bytes = noise(self.made, *size);
            let scatter = mix(self.made);
            let mut flowfile = FlowFile::new(store.id(), store.new_id(), (scatter % 50) as i64);
            flowfile.content = store.write_content(&bytes, &mut pending.transaction.written)?;
            if !scatter.is_multiple_of(7) {
                flowfile.set("rank", &((scatter >> 8) % 20).to_string());
            }
            pending.after.items.push((to.into(), Item::new(&flowfile, &bytes)));
            outputs.push((flowfile, Origin(None, Event::Created)));
        }
        pending.transaction.puts.push(Put::of(self.queue(to), outputs));
        self.commit(pending)
    }

    /// Takes up to `limit`, and passes on the first `used` of them: changed to the first queue of
    /// `to`, and as clones to any others. With no queue they are dropped.
    pub fn pass(&mut self, from: &str, to: &[&str], limit: usize, used: usize) -> Result<()> {
        let store = self.store();
        let mut pending = self.pending();
        let inputs = self.consume(&mut pending, store.take(&self.queue(from), limit)?, limit, used);
        self.send(pending, &inputs, from, to)
    }

    /// Passes on the FlowFiles that have the same sort keys as those at `places` in `from`, as far
    /// as one call of the store looks for them.
    pub fn pick(&mut self, from: &str, to: &str, places: &[usize]) -> Result<()> {
        let store = self.store();
        let order = &self.orders[from];
        let mut items = self.model.queue(from, order);
        let mut keys = Vec::from_iter(places.iter().map(|at| order.key(&items[*at].flowfile)));
        keys.dedup();
        let (taken, searched) = store.take_by_keys(&self.queue(from), &keys)?;
        assert!(searched > 0);
        items.retain(|item| keys[..searched].contains(&order.key(&item.flowfile)));
        let mut pending = self.pending();
        let inputs = pending.consume(taken, &items, items.len());
        self.send(pending, &inputs, from, &[to])
    }

    fn send(
        &mut self,
        mut pending: Pending<'_>,
        inputs: &[Input],
        from: &str,
        to: &[&str],
    ) -> Result<()> {
        let store = self.store();
        for (turn, to) in to.iter().enumerate() {
            let outputs = inputs.iter().zip(0..).map(|((input, bytes), index)| {
                let mut flowfile = input.clone();
                flowfile.set("via", from);
                match turn {
                    0 => flowfile.steps += 1,
                    _ => flowfile = flowfile.clone_as(store.new_id()),
                }
                pending.after.items.push(((*to).into(), Item::new(&flowfile, bytes)));
                let event = if turn == 0 { Event::Routed } else { Event::Cloned };
                (flowfile, Origin(Some(index), event))
            });
            let put = Put::of(self.queue(to), outputs);
            pending.transaction.puts.push(put);
        }
        self.commit(pending)
    }

    pub fn discard(&mut self, from: &str, count: usize) -> Result<()> {
        self.pass(from, &[], count, count)
    }

    /// Cuts the first FlowFile into `pieces` slices, of which all but the first few are staged.
    pub fn split(&mut self, from: &str, to: &str, pieces: usize) -> Result<()> {
        const STAGED_AT_ONCE: usize = 5;
        let store = self.store();
        let queue = self.queue(to);
        let mut pending = self.pending();
        let mut inputs = self.consume(&mut pending, store.take(&self.queue(from), 1)?, 1, 1);
        let Some((parent, bytes)) = inputs.pop() else { return Ok(()) };
        let mut children = (0..pieces).map(|piece| {
            let (start, end) = (bytes.len() * piece / pieces, bytes.len() * (piece + 1) / pieces);
            let content = parent.content.slice(start as u64..end as u64);
            let mut flowfile = FlowFile { content, ..parent.clone_as(store.new_id()) };
            flowfile.set("rank", &(mix(piece as u64) % 20).to_string());
            pending.after.items.push((to.into(), Item::new(&flowfile, &bytes[start..end])));
            (flowfile, Origin(Some(0), Event::Forked))
        });
        let mut put = Put::of(queue.clone(), children.by_ref().take(STAGED_AT_ONCE));
        let mut staged = 0;
        for _ in (STAGED_AT_ONCE..pieces).step_by(STAGED_AT_ONCE) {
            let mut later = [Put::of(queue.clone(), children.by_ref().take(STAGED_AT_ONCE))];
            store.stage(&mut later, &mut staged, &mut pending.transaction.written)?;
            put.append(&mut later[0]);
        }
        pending.transaction.puts.push(put);
        self.commit(pending)
    }

    /// Joins all of `from` into one FlowFile.
    pub fn merge(&mut self, from: &str, to: &str) -> Result<()> {
        let store = self.store();
        let mut pending = self.pending();
        let taken = store.take_all(&self.queue(from))?;
        let mut writer = ContentWriter::new(&store);
        let mut reader = store.reader();
        for member in taken.all() {
            reader.each_chunk(&member?.0.content, |chunk| writer.push(chunk))?;
        }
        let mut flowfile = FlowFile::new(store.id(), store.new_id(), 7);
        flowfile.content = writer.finish(&mut pending.transaction.written)?;
        let members = self.model.queue(from, &self.orders[from]);
        let bytes = members.iter().map(|item| &item.bytes[..]).collect::<Vec<_>>().concat();
        pending.after.items.retain(|(queue, _)| queue != from);
        pending.after.items.push((to.into(), Item::new(&flowfile, &bytes)));
        let outputs = vec![(flowfile, Origin(None, Event::Joined))];
        pending.transaction.puts.push(Put::of(self.queue(to), outputs));
        pending.transaction.taken.push(taken);
        self.commit(pending)
    }

    /// Purges the FlowFiles of `from` with these ids, and erases them.
    pub fn purge(&mut self, from: &str, ids: &[FlowFileId]) -> Result<()> {
        let store = self.store();
        let mut after = self.model.clone();
        let (mut kept, others): (Vec<_>, _) = after.items.drain(..).partition(|it| it.0 == from);
        kept.retain(|(_, item)| !ids.contains(&item.flowfile.id));
        after.items = others;
        after.items.append(&mut kept);
        let erasure = store.begin_erasure()?;
        self.possible.push(std::mem::replace(&mut self.model, after));
        store.transfer(&Transfer {
            actor: "purge",
            time: 0,
            from,
            to: None,
            choose: &|flowfile, _| ids.contains(&flowfile.id),
        })?;
        self.possible.clear();
        erasure.finish(NO_REDACTION)
    }

    pub fn set_state(&mut self, key: &str, value: Option<&str>) -> Result<()> {
        let mut pending = self.pending();
        match value {
            Some(value) => pending.after.state.insert(key.into(), value.into()),
            None => pending.after.state.remove(key.as_bytes()),
        };
        pending.transaction.state.push((key.into(), value.map(Vec::from)));
        self.commit(pending)
    }

    /// Sets or removes the keys with these numbers, and drops the first FlowFile of `a` with them.
    /// More than a few keys are staged.
    pub fn edit_state(
        &mut self,
        keys: impl Iterator<Item = u64>,
        size: Option<usize>,
    ) -> Result<()> {
        let store = self.store();
        let mut pending = self.pending();
        self.consume(&mut pending, store.take(&self.queue("a"), 1)?, 1, 1);
        let mut edit = StateEdit::new(&store, ACTOR);
        for key in keys.map(state_key) {
            let value = size.map(|size| noise(store.new_id().0, size));
            match &value {
                Some(value) => pending.after.state.insert(key.clone(), value.clone()),
                None => pending.after.state.remove(&key),
            };
            edit.set(key, value)?;
        }
        edit.add_to(&mut pending.transaction)?;
        self.commit(pending)
    }

    pub fn clear_state(&mut self) -> Result<()> {
        let after = Model { state: BTreeMap::new(), ..self.model.clone() };
        self.possible.push(std::mem::replace(&mut self.model, after));
        self.store().clear_state(ACTOR)
    }

    fn pending<'s>(&self) -> Pending<'s> {
        let transaction = Transaction { actor: ACTOR, ..Transaction::default() };
        Pending { transaction, after: self.model.clone() }
    }

    /// Checks that `taken` is the head of its queue, and makes the first `used` of it inputs.
    fn consume<'s>(
        &self,
        pending: &mut Pending<'s>,
        taken: Taken<'s>,
        limit: usize,
        used: usize,
    ) -> Vec<Input> {
        let name = taken.queue.name();
        let mut head = self.model.queue(name, &self.orders[name]);
        head.truncate(limit);
        pending.consume(taken, &head, used)
    }

    fn commit(&mut self, Pending { transaction, mut after }: Pending<'_>) -> Result<()> {
        let result = self.store().commit(transaction);
        match &result {
            Ok(()) => std::mem::swap(&mut self.model, &mut after),
            Err(crate::store::Error::NoRoom(_)) => return result,
            Err(_) => {}
        }
        self.possible.push(after);
        result
    }

    /// Reads everything that the store holds, and leaves it there.
    pub fn view(&self) -> Result<View> {
        let store = self.store();
        let mut view = View::default();
        let mut reader = store.reader();
        for name in self.orders.keys() {
            let queue = self.queue(name);
            let mut items = Vec::new();
            for flowfile in store.take_all(&queue)?.all() {
                let (flowfile, _) = flowfile?;
                items.push(Item::new(&flowfile, &reader.read(&flowfile.content)?));
            }
            let bytes = items.iter().map(|item| item.bytes.len() as u64).sum();
            let depth = queue.depth();
            let count = items.len() as u64;
            assert_eq!((depth.count, queue.waiting(), depth.bytes), (count, count, bytes));
            if count > 0 {
                view.queues.insert(name.clone(), items);
            }
        }
        view.state = Browser::Open(&store).state(ACTOR).collect::<Result<_>>()?;
        Ok(view)
    }

    #[track_caller]
    pub fn assert_exact(&self) {
        assert_eq!(self.view().unwrap(), self.model.view(&self.orders));
    }

    /// Checks the store as it runs, after replaying its log, and after loading a snapshot.
    #[track_caller]
    pub fn assert_exact_across_restarts(&mut self) {
        self.assert_exact();
        self.reopen().unwrap();
        self.assert_exact();
        self.close().unwrap();
        self.reopen().unwrap();
        self.assert_exact();
    }

    /// The sizes of the files of one kind.
    pub fn sizes(&self, kind: Kind) -> Vec<u64> {
        let folder = crate::store::folder::folder_of(&self.root, kind);
        let names = self.volume.list(&folder).unwrap();
        names.iter().map(|it| self.volume.stat(&folder.join(it)).unwrap().unwrap().len).collect()
    }

    pub fn swapped(&self) -> u64 {
        self.store().queues().iter().map(|queue| queue.swapped).sum()
    }
}
