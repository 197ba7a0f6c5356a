//! One stretch of a processor's work on one thread: sessions, each committed or rolled back.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::meter::Meter;
use super::plan::Plan;
use crate::check::CheckedProcessor;
use crate::processor::changes::Tally;
use crate::processor::session::RunLimits;
use crate::processor::wiring::{Inlet, Wiring};
use crate::processor::{Error, Next, Opening, Processor, Result, Session, Setup};

/// A task goes on with further batches until it has handled this many FlowFiles, or taken this long.
/// Small batches then share the cost of scheduling, and no processor keeps a thread from the others.
const QUANTUM_COUNT: u64 = 1000;
const QUANTUM_TIME: Duration = Duration::from_millis(2);
/// How many FlowFiles a sweep brings back from swap at a time.
const SWEEP_BATCH: usize = 10_000;

pub(super) struct Task {
    pub plan: Arc<Plan>,
    /// With `None`, the task sweeps the processor's queues for expired FlowFiles.
    pub work: Option<Job>,
    /// When it started, if the processor is watched for being stuck.
    pub start: Option<Instant>,
}

pub(super) struct Job {
    /// `None` where one must be built.
    pub processor: Option<Box<dyn Processor>>,
    pub has_room: bool,
    pub rotation: usize,
    pub finishing: bool,
    pub is_held_upstream: bool,
    pub is_stalled_upstream: bool,
}

pub(super) struct Finished {
    pub result: TaskResult,
    /// Whether any session that moved FlowFiles was committed.
    pub committed: bool,
    /// Whether any of those FlowFiles was not a notice of `on_failure`.
    pub moved_data: bool,
    /// Whether it made dead letters that get notices.
    pub has_notices: bool,
    /// See [`Task::start`].
    pub start: Option<Instant>,
    pub tally: Tally,
    pub meter: Meter,
    pub problems: Vec<String>,
}

pub(super) enum TaskResult {
    Swept,
    Ran {
        processor: Box<dyn Processor>,
        next: Next,
        had_room: bool,
    },
    /// The last session was rolled back or ended with an error, and the instance is dropped.
    Failed(Error),
}

impl Finished {
    /// For a task that has done nothing so far.
    pub fn new(start: Option<Instant>) -> Self {
        Self {
            result: TaskResult::Swept,
            committed: false,
            moved_data: false,
            has_notices: false,
            start,
            tally: Tally::default(),
            meter: Meter::default(),
            problems: Vec::new(),
        }
    }
}

impl Task {
    pub fn run(self, spare_threads: usize) -> Finished {
        let mut finished = Finished::new(self.start);
        let plan = &self.plan;
        match self.work {
            Some(work) => {
                let result = Error::catching(|| run(plan, work, spare_threads, &mut finished));
                finished.result = result.unwrap_or_else(TaskResult::Failed);
            }
            // The next sweep tries again, and a store that has stopped is noticed elsewhere.
            None => drop(Error::catching(|| {
                plan.wiring.inlets.iter().try_for_each(|it| sweep(plan, it, &mut finished.tally))
            })),
        }
        finished
    }
}

pub(super) fn build(checked: &CheckedProcessor) -> Box<dyn Processor> {
    let setup = Setup {
        input_types: &|name| checked.input.type_of(name),
        input_content: &|| checked.input.sure_content(),
        fields: checked.input.fields(),
        input_fields: &checked.input_fields(),
        cutting: checked.spec.cutting.unwrap_or_default(),
    };
    checked.config.clone().processor(&setup)
}

/// Builds an instance of the processor, and opens its ports and connections.
pub(super) fn open(checked: &CheckedProcessor, opening: &Opening) -> Result<Box<dyn Processor>> {
    let mut processor = build(checked);
    processor.open(opening)?;
    Ok(processor)
}

/// Makes an open instance read its state.
pub(super) fn load(mut processor: Box<dyn Processor>, plan: &Plan) -> Result<Box<dyn Processor>> {
    processor.load(&Session::new(&plan.wiring, clocked(plan, RunLimits::default())))?;
    Ok(processor)
}

fn run(
    plan: &Plan,
    work: Job,
    spare_threads: usize,
    finished: &mut Finished,
) -> Result<TaskResult> {
    let Job { processor, has_room, mut rotation, finishing, is_held_upstream, is_stalled_upstream } =
        work;
    let anew = || {
        let Wiring { waker, actor, common, .. } = &*plan.wiring;
        let opening = Opening { waker, is_once: common.once, actor, change: &Arc::default() };
        load(open(plan.processor(), &opening)?, plan)
    };
    let mut processor = processor.map_or_else(anew, Ok)?;
    let start = Instant::now();
    let mut handled = 0;
    let inlets = &plan.wiring.inlets;
    let mut limits =
        if has_room { plan.pressure.limits(inlets, rotation) } else { RunLimits::default() };
    let mut elapsed = Duration::ZERO;
    loop {
        limits = clocked(
            plan,
            RunLimits { finishing, is_held_upstream, is_stalled_upstream, spare_threads, ..limits },
        );
        let mut session = Session::new(plan.wiring_for(limits.inlet), limits);
        let next = processor.run(&mut session)?;
        let committed = session.commit()?;
        let moved = committed.tally.taken.max(committed.tally.sent.iter().sum());
        finished.committed |= moved > 0;
        finished.moved_data |= moved > 0 && !committed.took_only_notices;
        finished.has_notices |= committed.has_notices;
        finished.tally.add(&committed.tally);
        finished.problems.extend(committed.problems);
        handled += moved;
        let before = std::mem::replace(&mut elapsed, start.elapsed());
        if moved > 0 {
            finished.meter.record(elapsed - before);
        }
        if let Some(error) = committed.error {
            return Err(error);
        }

        let had_room = limits.room > 0;
        // The scheduler hears of notices only when the task ends, and the next batch might hang.
        if moved > 0 && handled < QUANTUM_COUNT && has_room && !committed.has_notices {
            rotation = rotation.wrapping_add(1);
            limits = plan.pressure.limits(inlets, rotation);
            let goes_on = match next {
                Next::Now => limits.room > 0,
                Next::Idle | Next::After(_) => limits.inlet.is_some(),
                Next::NotBefore(_) | Next::WhenDurable | Next::WhenWoken => false,
            };
            if goes_on && elapsed < QUANTUM_TIME {
                continue;
            }
        }
        return Ok(TaskResult::Ran { processor, next, had_room });
    }
}

/// Expires what is too old among the FlowFiles in memory, and those that follow them from swap.
fn sweep(plan: &Plan, inlet: &Inlet, tally: &mut Tally) -> Result<()> {
    if inlet.expire_after.is_none() {
        return Ok(());
    }
    let limits = clocked(plan, RunLimits::default());
    loop {
        let mut session = Session::new(&plan.wiring, limits);
        let store = session.store();
        drop(store.take(&inlet.queue, SWEEP_BATCH)?);
        let taken = store.take_where(&inlet.queue, |it| inlet.has_expired(it, limits.now))?;
        let count = taken.len();
        (0..count).for_each(|at| session.changes.expire(taken.get(at)));
        session.consume_input(taken, count);
        tally.add(&session.commit()?.tally);
        if count == 0 {
            return Ok(());
        }
    }
}

fn clocked(plan: &Plan, limits: RunLimits) -> RunLimits {
    RunLimits { now: plan.wiring.common.clock.now(), ..limits }
}
