//! Decides which processors run, and hands them threads.
//!
//! Nothing polls. A processor is considered when a neighbour commits, a timer expires, a sync ends
//! or its waker is used. If it is ready, it joins a first-in, first-out ready queue. Each entry in
//! the pool's queue has one rayon job, which runs the processor at the front, since rayon's own
//! order would let a busy chain starve the rest. A thread then follows its batch downstream as far
//! as it can. Processors that block have their own ready queue and threads.
//!
//! No processor or store code runs under the lock.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};
use std::time::Instant;

use parking_lot::{Condvar, Mutex, MutexGuard};
use rayon::ThreadPool;

use super::node::{Node, Wait};
use super::plan::{NodeId, Plan};
use super::task::TaskResult;
use crate::processor::{Error, Role};
use crate::store;

/// The stack of a pool thread, which a user's jq program recurses on. Only what is used takes memory.
pub(crate) const STACK_BYTES: usize = 16 << 20;

pub(super) struct Scheduler {
    pub state: Mutex<State>,
    pool: Arc<ThreadPool>,
    /// For the supervisor: an earlier alarm, a stop, or nothing left running.
    pub changed: Condvar,
    io_wanted: Condvar,
}

#[derive(Default)]
pub(super) struct State {
    /// `None` for a processor that is no longer in any flow.
    nodes: Vec<Option<Node>>,
    pool_queue: VecDeque<NodeId>,
    io_queue: VecDeque<NodeId>,
    /// The I/O threads that have no task.
    io_idle: usize,
    /// Tasks that are queued or running: on the pool, and in all.
    pool_busy: usize,
    pub busy: usize,
    pub alarms: BTreeSet<(Instant, NodeId)>,
    pub phase: Phase,
    /// Whether the engine ends when nothing is left to do.
    pub once: bool,
    /// Whether someone waits for nodes to come to rest.
    pub is_pausing: bool,
    /// When a FlowFile last moved.
    progress: Option<Instant>,
    /// Why the store stopped.
    pub failure: Option<store::Error>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Phase {
    /// Processors are being opened, and none may run before all are.
    #[default]
    Opening,
    Running,
    /// Since that moment, the engine is stopping, but still works on the requests that are open.
    Answering(Instant),
    /// Since that moment, the engine only finishes the work that is underway.
    Stopping(Instant),
    Ended,
}

impl Phase {
    /// Whether `node` may start no new work.
    fn stops(self, node: &Node) -> bool {
        match self {
            Self::Running => false,
            Self::Answering(_) => {
                let spec = &node.plan.wiring.spec;
                !spec.owes_answer || spec.role == Role::Source
            }
            Self::Opening | Self::Stopping(_) | Self::Ended => true,
        }
    }
}

impl State {
    pub fn nodes(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        self.nodes.iter().enumerate().filter_map(|(id, node)| Some((id, node.as_ref()?)))
    }

    pub fn is_stopping(&self) -> bool {
        matches!(self.phase, Phase::Answering(_) | Phase::Stopping(_) | Phase::Ended)
    }

    pub fn node(&mut self, id: NodeId) -> Option<&mut Node> {
        self.nodes.get_mut(id)?.as_mut()
    }

    /// An id for a processor that is yet to be [placed](Self::insert).
    pub fn new_id(&mut self) -> NodeId {
        self.nodes.push(None);
        self.nodes.len() - 1
    }

    pub fn insert(&mut self, id: NodeId, node: Node) {
        self.nodes[id] = Some(node);
    }

    /// Claims a ready processor downstream of `of`. Ranks only grow along such a chain, so the
    /// chain ends, and does not starve the ready queue.
    fn claim_downstream(&mut self, of: &Plan) -> Option<NodeId> {
        let phase = self.phase;
        let id = of.neighbours.iter().copied().find(|id| {
            self.node(*id).is_some_and(|it| {
                it.plan.rank > of.rank && !it.blocks && !it.queued && it.is_ready(phase.stops(it))
            })
        })?;
        self.node(id)?.queued = true;
        self.busy += 1;
        Some(id)
    }

    /// Whether `id` measures quiet and has no input, while a processor upstream is behind with its work.
    fn is_held_upstream(&self, id: NodeId) -> bool {
        let Some(Some(node)) = self.nodes.get(id) else { return false };
        let wiring = &node.plan.wiring;
        wiring.spec.measures_quiet
            && wiring.inlets.iter().all(|inlet| inlet.queue.waiting() == 0)
            && self.any_upstream(node, Node::is_behind)
    }

    /// Whether `id` has named inputs, and a processor upstream is paused or retrying.
    fn is_stalled_upstream(&self, id: NodeId) -> bool {
        let Some(Some(node)) = self.nodes.get(id) else { return false };
        !node.plan.wiring.spec.named_inputs.is_empty() && self.any_upstream(node, Node::is_stalled)
    }

    fn any_upstream(&self, start: &Node, test: fn(&Node) -> bool) -> bool {
        let node = |id: NodeId| self.nodes.get(id)?.as_ref();
        let mut seen = BTreeSet::new();
        let mut open = vec![start];
        while let Some(Node { plan, .. }) = open.pop() {
            for &id in &plan.neighbours {
                if let Some(earlier) = node(id).filter(|it| it.plan.rank < plan.rank)
                    && seen.insert(id)
                {
                    if test(earlier) {
                        return true;
                    }
                    open.push(earlier);
                }
            }
        }
        false
    }

    pub fn remove(&mut self, id: NodeId) -> Option<Node> {
        let node = self.nodes.get_mut(id)?.take()?;
        if let Some(alarm) = node.alarm {
            self.alarms.remove(&(alarm, id));
        }
        Some(node)
    }
}

impl Scheduler {
    pub fn new(threads: usize, once: bool) -> Result<Arc<Self>, rayon::ThreadPoolBuildError> {
        let named = rayon::ThreadPoolBuilder::new().thread_name(|at| format!("pool-{at}"));
        let state = State { once, ..State::default() };
        let pool = named.num_threads(threads).stack_size(STACK_BYTES).build()?;
        let [changed, io_wanted] = Default::default();
        Ok(Arc::new(Self { state: state.into(), pool: pool.into(), changed, io_wanted }))
    }

    pub fn waker(self: &Arc<Self>, id: NodeId) -> Waker {
        Arc::new(NodeWaker(Arc::downgrade(self), id)).into()
    }

    /// Changes a node, and acts on what follows from that.
    pub fn update(self: &Arc<Self>, state: &mut State, id: NodeId, change: impl FnOnce(&mut Node)) {
        if let Some(node) = state.node(id) {
            change(node);
        }
        self.consider(state, id);
    }

    /// Queues a node if it is ready, and keeps its alarm up to date.
    pub fn consider(self: &Arc<Self>, state: &mut State, id: NodeId) {
        if let Some(node) = state.node(id)
            && std::mem::take(&mut node.has_notices)
            && let Some(source) = node.plan.notices.reports_to
        {
            self.update(state, source, Node::wake);
        }
        let Some(node) = state.nodes.get_mut(id).and_then(Option::as_mut) else { return };
        let alarm = node.next_alarm();
        if alarm != node.alarm {
            if let Some(old) = std::mem::replace(&mut node.alarm, alarm) {
                state.alarms.remove(&(old, id));
            }
            state.alarms.extend(alarm.map(|alarm| (alarm, id)));
            if state.alarms.first().is_some_and(|first| first.1 == id) {
                self.changed.notify_all();
            }
        }
        if node.queued || !node.is_ready(state.phase.stops(node)) {
            return;
        }
        node.queued = true;
        state.busy += 1;
        if node.blocks && self.has_io_thread(state) {
            state.io_queue.push_back(id);
            self.io_wanted.notify_one();
        } else {
            state.pool_queue.push_back(id);
            state.pool_busy += 1;
            let scheduler = self.clone();
            self.pool.spawn(move || scheduler.serve_pool());
        }
    }

    /// Whether an I/O thread is free for one more task. Only a system out of threads has none.
    fn has_io_thread(self: &Arc<Self>, state: &mut State) -> bool {
        if state.io_idle <= state.io_queue.len() {
            let scheduler = self.clone();
            let named = std::thread::Builder::new().name("io".into());
            state.io_idle += usize::from(named.spawn(move || scheduler.serve_io()).is_ok());
        }
        state.io_idle > state.io_queue.len()
    }

    fn serve_pool(self: &Arc<Self>) {
        let mut state = self.state.lock();
        let mut next = state.pool_queue.pop_front();
        while let Some(id) = next {
            let spare = self.pool.current_num_threads().saturating_sub(state.pool_busy);
            next = self.run(&mut state, id, Some(spare));
        }
        state.pool_busy -= 1;
    }

    fn serve_io(self: &Arc<Self>) {
        crate::record::read_with(self.pool.clone());
        let mut state = self.state.lock();
        while state.phase != Phase::Ended {
            if let Some(id) = state.io_queue.pop_front() {
                state.io_idle -= 1;
                self.run(&mut state, id, None);
                state.io_idle += 1;
            } else {
                self.io_wanted.wait(&mut state);
            }
        }
    }

    /// `spare_threads` is `None` outside the pool. On the pool, this may give a processor downstream
    /// for the same thread to run next, while the batch is still in its core's cache.
    fn run(
        self: &Arc<Self>,
        state: &mut MutexGuard<State>,
        id: NodeId,
        spare_threads: Option<usize>,
    ) -> Option<NodeId> {
        let phase = state.phase;
        let mut next = None;
        let is_held_upstream = state.is_held_upstream(id);
        let is_stalled_upstream = state.is_stalled_upstream(id);
        let task = state.node(id).and_then(|node| {
            node.queued = false;
            let stopping = phase.stops(node);
            node.is_ready(stopping)
                .then(|| node.start(stopping, is_held_upstream, is_stalled_upstream))
        });
        if let Some(task) = task {
            self.consider(state, id);
            let finished = MutexGuard::unlocked(state, || task.run(spare_threads.unwrap_or(0)));
            let now = Instant::now();
            if finished.committed {
                state.progress = Some(now);
            }
            if let TaskResult::Failed(Error::Store(error)) = &finished.result
                && matches!(error, store::Error::Stopped(_))
            {
                self.fail(state, error.clone());
            }
            let progress = state.progress;
            if let Some(node) = state.node(id) {
                let was_waiting = node.wait == Wait::Durable;
                node.finish(finished, now, progress);
                let plan = node.plan.clone();
                let waits = node.wait == Wait::Durable && !was_waiting;
                next = spare_threads.and_then(|_| state.claim_downstream(&plan));
                plan.neighbours.iter().rev().for_each(|other| self.consider(state, *other));
                self.consider(state, id);
                if waits {
                    let store = &plan.wiring.common.store;
                    let scheduler = Arc::downgrade(self);
                    let then = move |synced| Self::durable(&scheduler, id, synced);
                    MutexGuard::unlocked(state, || store.when_durable(then));
                }
            }
        }
        state.busy -= 1;
        if state.is_pausing || state.busy == 0 && (state.once || state.phase != Phase::Running) {
            self.changed.notify_all();
        }
        next
    }

    fn durable(scheduler: &Weak<Self>, id: NodeId, synced: store::Result<()>) {
        let Some(scheduler) = scheduler.upgrade() else { return };
        let mut state = scheduler.state.lock();
        match synced {
            Ok(()) => scheduler.update(&mut state, id, Node::resume),
            Err(error) => scheduler.fail(&mut state, error),
        }
    }

    pub fn begin(self: &Arc<Self>, state: &mut State) {
        if state.phase == Phase::Opening {
            state.phase = Phase::Running;
            self.consider_all(state);
        }
    }

    pub fn consider_all(self: &Arc<Self>, state: &mut State) {
        (0..state.nodes.len()).for_each(|id| self.consider(state, id));
    }

    /// As [`Self::stop`], but the requests that are open get their answers first.
    pub fn answer_and_stop(&self, state: &mut State) {
        match state.phase {
            Phase::Opening => self.stop(state),
            Phase::Running => state.phase = Phase::Answering(Instant::now()),
            Phase::Answering(_) | Phase::Stopping(_) | Phase::Ended => {}
        }
        self.changed.notify_all();
    }

    /// Starts no more work. The supervisor waits for the work that is underway.
    pub fn stop(&self, state: &mut State) {
        match state.phase {
            Phase::Opening | Phase::Running => state.phase = Phase::Stopping(Instant::now()),
            Phase::Answering(since) => state.phase = Phase::Stopping(since),
            Phase::Stopping(_) | Phase::Ended => {}
        }
        self.changed.notify_all();
    }

    pub fn fail(&self, state: &mut State, error: store::Error) {
        state.failure.get_or_insert(error);
        self.stop(state);
    }

    /// Ends the I/O threads, and gives up the processors.
    pub fn end(&self, state: &mut State) -> Vec<Option<Node>> {
        state.phase = Phase::Ended;
        self.io_wanted.notify_all();
        self.changed.notify_all();
        std::mem::take(&mut state.nodes)
    }
}

struct NodeWaker(Weak<Scheduler>, NodeId);

impl Wake for NodeWaker {
    fn wake(self: Arc<Self>) {
        if let Some(scheduler) = self.0.upgrade() {
            scheduler.update(&mut scheduler.state.lock(), self.1, Node::wake);
        }
    }
}
