//! The engine: checked flows, running on one pool of threads over one store.
//!
//! `flows` starts a flow or puts a new version in its place: `expand` makes processors of `via` and
//! `lease`, and `plan` turns it into queues and limits, after `moves` has dealt with what an earlier version left behind.
//! The `scheduler` keeps a `node` for each processor and starts a `task` for one
//! that is ready; a task commits the processor's sessions. The `supervisor` keeps time.
//! For `on_failure`, `notices` says which steps report their failures, and `stuck` watches them.

mod ahead;
mod difference;
mod dry_run;
pub(crate) mod erasure;
mod expand;
mod flows;
mod meter;
mod moves;
mod node;
mod notices;
mod outline;
mod pause;
mod plan;
mod pressure;
mod queue_name;
pub(crate) mod renames;
mod request_path;
mod retry;
mod scheduler;
mod settings;
mod status;
mod stuck;
mod summary;
mod supervisor;
#[cfg(test)]
mod sweep;
mod task;
mod ticker;
pub(crate) mod version;

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

pub(crate) use difference::Difference;
pub(crate) use dry_run::{DryRun, StepInput};
pub(crate) use expand::Expanded;
pub(crate) use flows::Flows;
pub(crate) use meter::Meter;
pub(crate) use moves::Moves;
pub(crate) use outline::{Outline, Standing};
pub(crate) use queue_name::{QueueKind, QueueName};
pub(crate) use scheduler::STACK_BYTES;
pub use settings::Settings;
pub(crate) use status::{QueueRole, Status};
pub use summary::{Fate, ProcessorSummary, QueueSummary, Sent, Summary};

use self::scheduler::Scheduler;
use crate::check::CheckedFlow;
use crate::processor::wiring::{Clock, Common};
use crate::store::disk::Volume;
use crate::store::{self, BackgroundThreads, Store};

/// Why an engine could not start, or could not go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The store could not be opened, or has stopped.
    #[error(transparent)]
    Store(#[from] store::Error),
    /// A processor could not take what it needs from outside.
    #[error("{processor} cannot start: {reason}")]
    Open {
        /// `FLOW/PROCESSOR`.
        processor: String,
        /// What it said.
        reason: String,
    },
    /// Queues and state go by a flow's name, so no two flows may share one.
    #[error("two flows are named `{0}`")]
    SameName(String),
    /// A change had to wait for a processor's transaction, which did not end in time.
    #[error("{0} is still in a transaction")]
    Busy(String),
    /// A change came too late.
    #[error("the engine is stopping")]
    Stopping,
    /// The system gave no more threads.
    #[error("cannot start a thread: {0}")]
    Thread(String),
}

/// Flows on an open store.
///
/// ```
/// use flowfile::engine::{Engine, Settings};
/// use flowfile::flow::{Options, Source};
///
/// let text = "
/// version: 1
/// name: demo
/// processors:
///   make: {type: GenerateFlowFile, properties: {count: 3}}
///   end: {type: Discard}
/// connections:
///   - {from: make, to: end}
/// ";
/// let registry = flowfile::processors::registry();
/// let report = flowfile::check::check(Source::new("demo.yaml", text), &Options::default(), &registry);
/// let folder = tempfile::tempdir()?;
/// let mut settings = Settings::default();
/// (settings.data_dir, settings.once) = (folder.path().into(), true);
/// let summary = Engine::open(report.into_flow(), &settings)?.run()?;
/// assert_eq!(summary.processors[1].taken, 3);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Engine {
    flows: Arc<Flows>,
    background: Option<BackgroundThreads>,
    stop_timeout: Duration,
}

/// Watches or stops an [`Engine`] from another thread.
#[derive(Clone)]
pub struct Handle(Weak<Flows>);

impl Engine {
    /// Opens or recovers the store, and opens every processor. Nothing runs yet.
    pub fn open(
        flows: impl IntoIterator<Item = CheckedFlow>,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let engine = Self::open_on(flows, settings, Volume::real(), Clock::System)?;
        // Starting needs no room on the disk.
        if let Err(error) = engine.flows.common.crashes.open(&settings.data_dir) {
            tracing::warn!("a FlowFile that crashes this run cannot be set aside: {error}");
        }
        Ok(engine)
    }

    /// Lets the next engine on this store tell an abort of this process from a `kill -9`.
    pub(crate) fn mark_aborts(&self) -> std::io::Result<()> {
        self.flows.common.crashes.mark_aborts()
    }

    pub(crate) fn open_on(
        flows: impl IntoIterator<Item = CheckedFlow>,
        settings: &Settings,
        volume: Volume,
        clock: Clock,
    ) -> Result<Self, Error> {
        let started = Instant::now();
        let no_thread = |error: &dyn std::fmt::Display| Error::Thread(error.to_string());
        let scheduler =
            Scheduler::new(settings.threads, settings.once).map_err(|e| no_thread(&e))?;
        let store = Arc::new(Store::open(volume, &settings.data_dir, settings.store.clone())?);
        erasure::finish_if_due(&store);
        let common = Arc::new(Common::new(store, clock, settings.once, settings.give_up_after));
        let running = Arc::new(Flows::new(scheduler, common, started));
        let mut engine =
            Self { flows: running, background: None, stop_timeout: settings.stop_timeout };
        let handle = engine.handle();
        let background =
            BackgroundThreads::start(&engine.flows.common.store, move || handle.stop());
        engine.background = Some(background.map_err(|error| no_thread(&error))?);
        let mut names = foldhash::HashSet::default();
        for flow in flows {
            if !names.insert(flow.name().to_owned()) {
                return Err(Error::SameName(flow.name().to_owned()));
            }
            engine.flows.apply(&Arc::new(flow))?;
        }
        status::park_absent(&engine.flows)?;
        Ok(engine)
    }

    /// A handle, which does not keep the engine alive.
    pub fn handle(&self) -> Handle {
        Handle(Arc::downgrade(&self.flows))
    }

    /// Runs the flows until they are [stopped](Handle::stop) or, with [`Settings::once`], finished.
    /// Whatever is left stays queued for the next engine on this store.
    pub fn run(mut self) -> Result<Summary, Error> {
        let scheduler = &self.flows.scheduler;
        let mut state = scheduler.state.lock();
        scheduler.begin(&mut state);
        let requests = &self.flows.common.requests;
        let finished = supervisor::supervise(scheduler, &mut state, requests, self.stop_timeout);
        scheduler.stop(&mut state);
        for (_, node) in state.nodes().filter(|(_, node)| node.running > 0) {
            let actor = &node.plan.wiring.actor;
            tracing::warn!("{actor} did not finish in time; its work stays queued");
        }
        let failure = state.failure.take();
        drop(state);
        self.background = None;
        failure.map_or_else(|| self.flows.common.store.close(), Err)?;
        Ok(Summary { finished, ..self.flows.summary() })
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.flows.common.has_ended.store(true, std::sync::atomic::Ordering::Relaxed);
        self.flows.common.crashes.close();
        let scheduler = &self.flows.scheduler;
        let nodes = scheduler.end(&mut scheduler.state.lock());
        // Outside the lock: a processor may wait for a thread that is using its waker.
        drop(nodes);
    }
}

impl Handle {
    /// Makes [`Engine::run`] answer its open requests, finish or roll back its open transactions,
    /// and return.
    pub fn stop(&self) {
        if let Some(flows) = self.flows() {
            flows.scheduler.answer_and_stop(&mut flows.scheduler.state.lock());
        }
    }

    /// What the engine has done so far, unless it has ended.
    pub fn summary(&self) -> Option<Summary> {
        Some(self.flows()?.summary())
    }

    pub(crate) fn flows(&self) -> Option<Arc<Flows>> {
        self.0.upgrade()
    }
}
