//! The flows that an engine runs, and changing them while it does.
//!
//! A new version is built and opened while the old one still runs, so a failure up to that point
//! changes nothing. Then the affected processors are paused, their queues are moved, and the new
//! plans take over in one step. The other processors never stop.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use parking_lot::Mutex;

use super::difference::{Difference, Transition};
use super::expand::{Expanded, ViaRecord};
use super::moves::{self, Moves};
use super::node::Node;
use super::pause::Paused;
use super::plan::{NodeId, Plan};
use super::queue_name::{QueueKind, QueueName};
use super::scheduler::Scheduler;
use super::summary::{ProcessorSummary, QueueSummary, Summary};
use super::{Error, renames, status, task, version};
use crate::check::{CheckedFlow, CheckedProcessor};
use crate::processor::wiring::Common;
use crate::processor::{self, Change, Opening, Processor};
use crate::store::Store;

/// How long a change waits for the transactions that are in its way.
const TIMEOUT: Duration = Duration::from_secs(30);
/// The wait for transactions that the change does not depend on.
const SHORT_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Flows {
    pub(super) scheduler: Arc<Scheduler>,
    pub(super) common: Arc<Common>,
    started: Instant,
    installed: Mutex<BTreeMap<String, Installed>>,
    /// Held through a change, so that there is one at a time.
    changing: Mutex<()>,
}

#[derive(Clone)]
struct Installed {
    written: Arc<CheckedFlow>,
    /// With the processors that the engine adds.
    flow: Arc<CheckedFlow>,
    /// For each of its processors.
    ids: Vec<NodeId>,
}

impl Flows {
    pub(super) fn new(scheduler: Arc<Scheduler>, common: Arc<Common>, started: Instant) -> Self {
        Self { scheduler, common, started, installed: Mutex::default(), changing: Mutex::default() }
    }

    pub fn store(&self) -> &Store {
        &self.common.store
    }

    /// The flows that are running, by name.
    pub fn all(&self) -> Vec<Arc<CheckedFlow>> {
        self.installed.lock().values().map(|it| it.flow.clone()).collect()
    }

    /// The same as their files have them, without the processors that the engine adds.
    pub fn written(&self) -> Vec<Arc<CheckedFlow>> {
        self.installed.lock().values().map(|it| it.written.clone()).collect()
    }

    /// Whether the engine was told to stop, or its store has failed.
    pub fn is_stopping(&self) -> bool {
        self.scheduler.state.lock().is_stopping()
    }

    pub fn summary(&self) -> Summary {
        let queues = self.store().look(QueueSummary::non_empty).collect();
        let state = self.scheduler.state.lock();
        let mut nodes: Vec<_> = state.nodes().map(|(_, node)| node).collect();
        nodes.sort_by_key(|node| (node.plan.flow.name(), node.plan.number));
        let processors = nodes.into_iter().map(ProcessorSummary::new).collect();
        Summary { processors, queues, elapsed: self.started.elapsed(), finished: false }
    }

    /// Starts a flow, replacing the one of the same name. Returns what happened to each processor.
    pub fn apply(&self, written: &Arc<CheckedFlow>) -> Result<Vec<(String, String)>, Error> {
        let _alone = self.changing.lock();
        let scheduler = &self.scheduler;
        let common = &self.common;
        let old = self.installed.lock().get(written.name()).cloned();
        let (old_flow, old_ids) = old.map(|it| (it.flow, it.ids)).unzip();
        let old_flow = old_flow.as_deref();
        let old_ids = old_ids.unwrap_or_default();
        let records = common.store.look(|memory| ViaRecord::all(memory, written.name()));
        let before = common.store.look(|memory| version::latest(memory, written.name()));
        let expanded =
            Expanded::of(&renames::recognise(written, before.as_ref()), records, old_flow);
        let flow = &expanded.flow;
        common.store.look(|memory| moves::check_inputs(flow, memory))?;
        let difference = Difference::between(old_flow, flow);
        let id = |step: &Transition| {
            step.kept().map_or_else(|| scheduler.state.lock().new_id(), |at| old_ids[at])
        };
        let ids: Vec<_> = difference.steps.iter().map(id).collect();
        let opened = self.open(old_flow, flow, &difference, &ids)?;

        let unchanged =
            difference.steps.iter().zip(&ids).filter(|(it, _)| matches!(it, Transition::Same(_)));
        let unpaused: HashSet<_> =
            unchanged.map(|(_, id)| id).filter(|id| !self.is_draining(**id)).collect();
        let disturbed = old_ids.iter().filter(|id| !unpaused.contains(id));
        let paused = Paused::new(scheduler, disturbed.copied().collect());
        paused.until_at_rest(TIMEOUT)?;
        let moves = common.store.look(|memory| Moves::in_store(flow, memory));
        moves.rename(common)?;
        // The old plans now name queues that no longer exist, so any error must stop the engine.
        let plans = Plan::all(flow, &moves, common, &ids, |id| scheduler.waker(id))
            .and_then(|plans| {
                moves.outline(flow).save(flow.name(), common)?;
                version::save(flow, common)?;
                status::set_parked(common, flow.name(), false)?;
                expanded.save(common)?;
                Ok(plans)
            })
            .inspect_err(|error| scheduler.fail(&mut scheduler.state.lock(), error.clone()))?;
        let renamed = difference.steps.iter().filter(|step| matches!(step, Transition::Renamed(_)));
        for at in renamed.filter_map(|step| step.predecessor()).chain(difference.removed.clone()) {
            old_flow.into_iter().for_each(|old| self.release_claims(old, at));
        }
        self.switch(plans, opened, &difference, &old_ids, &ids);
        let installed = Installed { written: written.clone(), flow: flow.clone(), ids };
        self.installed.lock().insert(flow.name().into(), installed);
        Ok(difference.describe(old_flow, flow))
    }

    /// Builds and opens the processors that start anew.
    fn open(
        &self,
        old: Option<&CheckedFlow>,
        flow: &CheckedFlow,
        difference: &Difference,
        ids: &[NodeId],
    ) -> Result<Vec<Option<Box<dyn Processor>>>, Error> {
        let actor = |checked: &CheckedProcessor| format!("{}/{}", flow.name(), checked.name);
        let replaced = difference.steps.iter().filter(|step| step.kept().is_none());
        let leaving =
            replaced.filter_map(|step| step.predecessor()).chain(difference.removed.clone());
        let leaving = leaving.filter_map(|at| old?.processors().get(at)).map(actor).collect();
        let change = &Arc::new(Change { leaving });
        let is_once = self.common.once;
        let mut opened = Vec::new();
        for ((checked, step), id) in flow.processors().iter().zip(&difference.steps).zip(ids) {
            let waker = &self.scheduler.waker(*id);
            let actor = &actor(checked);
            let open = || task::open(checked, &Opening { waker, is_once, actor, change });
            let failed = |error: processor::Error| Error::Open {
                processor: actor.clone(),
                reason: error.to_string(),
            };
            opened.push(step.kept().is_none().then(open).transpose().map_err(failed)?);
        }
        Ok(opened)
    }

    /// Whether a processor takes from a queue that an earlier edit removed, which this one may move.
    fn is_draining(&self, id: NodeId) -> bool {
        self.scheduler.state.lock().node(id).is_some_and(|node| node.plan.drains)
    }

    fn release_claims(&self, flow: &CheckedFlow, number: usize) {
        self.common.claims.withdraw(&format!("{}/{}", flow.name(), flow.processors()[number].name));
    }

    fn switch(
        &self,
        plans: Vec<Plan>,
        opened: Vec<Option<Box<dyn Processor>>>,
        difference: &Difference,
        old_ids: &[NodeId],
        ids: &[NodeId],
    ) {
        let plans: Vec<_> = plans.into_iter().map(Arc::new).collect();
        let node = |(first, plan): (Option<_>, &Arc<Plan>)| {
            Some(Node::new(plan.clone(), first?, Instant::now()))
        };
        let nodes: Vec<_> = opened.into_iter().zip(&plans).map(node).collect();
        let mut state = self.scheduler.state.lock();
        let mut ended: Vec<_> =
            difference.removed.iter().filter_map(|at| state.remove(old_ids[*at])).collect();
        for (number, (plan, node)) in plans.into_iter().zip(nodes).enumerate() {
            let Some(mut node) = node else {
                if let Some(kept) = state.node(ids[number]) {
                    kept.replan(plan);
                }
                continue;
            };
            if let Some(at) = difference.steps[number].predecessor()
                && let Some(predecessor) = state.remove(old_ids[at])
            {
                node.inherit(&predecessor);
                ended.push(predecessor);
            }
            state.insert(ids[number], node);
        }
        drop(state);
        drop(ended);
    }

    /// Stops the flow called `name`. Its queues and state stay, for when it returns.
    pub fn remove(&self, name: &str) -> Result<(), Error> {
        let _alone = self.changing.lock();
        let Some(Installed { flow, ids, .. }) = self.installed.lock().get(name).cloned() else {
            return Ok(());
        };
        let paused = Paused::new(&self.scheduler, ids.clone());
        paused.until_at_rest(TIMEOUT)?;
        let ended: Vec<_> = ids.iter().map(|id| self.scheduler.state.lock().remove(*id)).collect();
        drop(ended);
        (0..ids.len()).for_each(|number| self.release_claims(&flow, number));
        self.installed.lock().remove(name);
        Ok(status::park_absent(self)?)
    }

    /// Runs `work`, which takes from or adds to `queues`, while those who use them wait.
    pub fn with_queues<T>(&self, queues: &[&str], work: impl FnOnce() -> T) -> Result<T, Error> {
        let _alone = self.changing.lock();
        let names: Vec<_> = queues.iter().filter_map(|name| QueueName::parse(name)).collect();
        let users = names.iter().flat_map(|name| match name.kind {
            QueueKind::Connection { to, .. } => [name.from, to].map(|it| self.id_of(name.flow, it)),
            _ => [self.id_of(name.flow, name.from), None],
        });
        let paused = Paused::new(&self.scheduler, users.flatten().collect());
        if names.iter().any(|name| matches!(name.kind, QueueKind::Own(_))) {
            paused.until_at_rest(TIMEOUT)?;
            paused.restart();
        } else if let Err(Error::Stopping) = paused.until_at_rest(SHORT_TIMEOUT) {
            // A processor that hangs keeps what it has taken. `work` can still use the rest.
            return Err(Error::Stopping);
        }
        Ok(work())
    }

    /// Runs `work`, which changes the state of one processor, and then has it read that again.
    pub fn with_state<T>(
        &self,
        flow: &str,
        processor: &str,
        work: impl FnOnce() -> T,
    ) -> Result<T, Error> {
        let _alone = self.changing.lock();
        let paused = Paused::new(&self.scheduler, Vec::from_iter(self.id_of(flow, processor)));
        paused.until_at_rest(TIMEOUT)?;
        paused.restart();
        Ok(work())
    }

    fn id_of(&self, flow: &str, processor: &str) -> Option<NodeId> {
        let installed = self.installed.lock();
        let Installed { flow, ids, .. } = installed.get(flow)?;
        flow.processors().iter().position(|it| it.name == processor).map(|at| ids[at])
    }
}
