//! What the scheduler knows of one processor, and the rules for when it runs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::meter::Meter;
use super::plan::Plan;
use super::retry::Retries;
use super::stuck::StuckWatch;
use super::task::{self, Finished, Job, Task, TaskResult};
use super::ticker::Ticker;
use crate::processor::changes::Tally;
use crate::processor::notices::Notice;
use crate::processor::{Next, Processor, Relationship, Role};

/// The longest and the shortest time between two looks for expired FlowFiles.
const SWEEP_AT_LEAST: Duration = Duration::from_secs(30);
const SWEEP_AT_MOST: Duration = Duration::from_millis(50);

pub(super) struct Node {
    pub plan: Arc<Plan>,
    /// Instances of the processor that are open and not in use.
    spare: Vec<Box<dyn Processor>>,
    concurrency: usize,
    pub blocks: bool,
    pub running: usize,
    /// Whether it is in a ready queue.
    pub queued: bool,
    pub wait: Wait,
    /// It finishes what is underway, as in an engine that is stopping, and starts nothing.
    pub paused: bool,
    /// An event wants one run, whether or not there is room.
    pub woken: bool,
    /// The sync that it waited for has ended, so it runs even if the engine is stopping.
    resumed: bool,
    /// It wants to run when there is room.
    more: bool,
    timer: Option<Instant>,
    ticker: Option<Ticker>,
    /// Whether it may take input. A schedule opens this, and it closes once the input is used up.
    gate_open: bool,
    sweep: Option<Instant>,
    sweep_due: bool,
    /// Its entry in the scheduler's alarms.
    pub alarm: Option<Instant>,
    pub flush: Flush,
    rotation: usize,
    pub retries: Option<Retries>,
    /// `None` unless its failures go to the flow's `on_failure`.
    stuck: Option<StuckWatch>,
    /// Whether it has failed since the step `on_failure` was last woken for it.
    pub has_notices: bool,
    pub tally: Tally,
    pub meter: Meter,
    pub problems: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Wait {
    Nothing,
    Durable,
    Woken,
    Backoff(Instant),
    /// Under `--once`: it will not run again.
    GaveUp,
}

/// How far a processor is with flushing the FlowFiles that it holds, at the end of `--once`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flush {
    Needed,
    Underway,
    Done,
}

impl Node {
    /// `first` is open. If it cannot load its state, the first run tries again and reports the
    /// error.
    pub fn new(plan: Arc<Plan>, first: Box<dyn Processor>, now: Instant) -> Self {
        let checked = plan.processor();
        let once = plan.wiring.common.once;
        let ticker = checked.schedule.as_ref().filter(|_| !once).map(|it| Ticker::new(it, now));
        // The receiver of a `via` may have to wait for the other engines before the run ends.
        let may_hold = checked.spec.role == Role::Transform
            || plan.notices.is_source
            || checked.sender.is_some();
        Self {
            concurrency: if first.is_stateless() { checked.concurrency } else { 1 },
            blocks: first.blocks(),
            spare: task::load(first, &plan).into_iter().collect(),
            running: 0,
            queued: false,
            wait: Wait::Nothing,
            paused: false,
            woken: true,
            resumed: false,
            more: false,
            timer: None,
            gate_open: ticker.is_none(),
            ticker,
            sweep: None,
            sweep_due: plan.wiring.inlets.iter().any(|inlet| inlet.expire_after.is_some()),
            alarm: None,
            flush: if may_hold { Flush::Needed } else { Flush::Done },
            rotation: 0,
            retries: None,
            stuck: plan.notices.reports_to.map(|_| StuckWatch::default()),
            has_notices: false,
            tally: Tally::default(),
            meter: Meter::default(),
            problems: 0,
            plan,
        }
    }

    /// Goes on under another version of the flow, in which its own settings are the same.
    pub fn replan(&mut self, plan: Arc<Plan>) {
        self.sweep_due = plan.wiring.inlets.iter().any(|inlet| inlet.expire_after.is_some());
        self.stuck = plan.notices.reports_to.map(|_| {
            let error = self.retries.as_ref().map(|retries| retries.message.clone());
            let now = Instant::now();
            let mut watch =
                self.stuck.take().unwrap_or_else(|| StuckWatch::midway(self.running, error, now));
            // `stuck_after` may have changed.
            watch.alarm = Some(now);
            watch
        });
        self.plan = plan;
    }

    /// Counts on from where the processor that it replaces left off.
    pub fn inherit(&mut self, old: &Self) {
        let sent = |relationship: &Relationship| {
            let at = old.plan.wiring.spec.relationship(&relationship.name)?;
            old.tally.sent.get(at).copied()
        };
        let sent = self.plan.wiring.spec.relationships.iter().map(|it| sent(it).unwrap_or(0));
        self.tally = Tally { sent: sent.collect(), ..old.tally.clone() };
        self.meter = old.meter;
        self.problems = old.problems;
    }

    /// Makes the next run start from the stored state. Returns the instances, to be dropped.
    pub fn restart(&mut self) -> Vec<Box<dyn Processor>> {
        self.wait = Wait::Nothing;
        self.woken = true;
        std::mem::take(&mut self.spare)
    }

    /// Whether it has nothing underway.
    pub fn is_at_rest(&self) -> bool {
        self.running == 0 && !self.queued && !self.resumed && self.wait != Wait::Durable
    }

    pub fn is_ready(&self, stopping: bool) -> bool {
        if stopping || self.paused {
            return self.resumed && self.running == 0;
        }
        (self.sweep_due && self.running == 0) || self.wants_to_run()
    }

    fn wants_to_run(&self) -> bool {
        // A sweep needs the queues to itself, so no run starts while a sweep is due.
        let free = self.running < self.concurrency && !self.sweep_due;
        free && self.wait == Wait::Nothing && !self.plan.holds() && (self.woken || self.has_work())
    }

    fn has_work(&self) -> bool {
        if !self.gate_open {
            return false;
        }
        let limits = self.plan.pressure.limits(&self.plan.wiring.inlets, 0);
        limits.inlet.is_some() || self.more && limits.room > 0
    }

    /// The next task of a node that [is ready](Self::is_ready).
    pub fn start(
        &mut self,
        stopping: bool,
        is_held_upstream: bool,
        is_stalled_upstream: bool,
    ) -> Task {
        let stopping = stopping || self.paused;
        self.running += 1;
        self.rotation = self.rotation.wrapping_add(1);
        let plan = self.plan.clone();
        let start = self.stuck.as_mut().map(|watch| watch.start(&plan));
        if self.sweep_due && !stopping {
            return Task { plan, work: None, start };
        }
        self.woken = false;
        self.resumed = false;
        let work = Job {
            processor: self.spare.pop(),
            has_room: self.gate_open && !stopping,
            rotation: self.rotation,
            finishing: self.flush == Flush::Underway,
            is_held_upstream,
            is_stalled_upstream,
        };
        Task { plan, work: Some(work), start }
    }

    /// Records the result of a task. `progress` is when any processor last moved a FlowFile.
    pub fn finish(&mut self, finished: Finished, now: Instant, progress: Option<Instant>) {
        self.running -= 1;
        self.count(&finished);
        self.watch(|watch, plan| watch.finish(plan, &finished, now));
        match finished.result {
            TaskResult::Swept => {
                self.sweep = None;
                self.sweep_due = false;
            }
            TaskResult::Ran { processor, next, had_room } => {
                self.spare.push(processor);
                // A processor that only waits, as a server asked it to, has not recovered yet.
                let only_waits = matches!(next, Next::NotBefore(_)) && !finished.committed;
                if (had_room || next != Next::Now) && !only_waits {
                    self.recover();
                }
                self.follow(next, had_room, now);
            }
            TaskResult::Failed(error) => {
                if finished.committed {
                    self.recover();
                }
                self.meter.rollbacks += 1;
                self.woken = true;
                // Concurrent batches that met the same error share one backoff.
                let is_waiting = matches!(self.wait, Wait::Backoff(until) if until > now);
                if !is_waiting || self.retries.is_none() {
                    self.wait = Retries::add(&mut self.retries, &error, &self.plan, now, progress);
                }
                if self.wait == Wait::GaveUp {
                    self.watch(|watch, plan| watch.give_up(plan, now));
                }
            }
        }
    }

    /// Updates the watch for being stuck, if there is one, and passes on its notice.
    fn watch(&mut self, update: impl FnOnce(&mut StuckWatch, &Plan) -> Option<Notice>) {
        if let Some(watch) = &mut self.stuck
            && let Some(notice) = update(watch, &self.plan)
        {
            self.plan.wiring.common.stuck.add(notice);
            self.has_notices = true;
        }
    }

    fn recover(&mut self) {
        if let Some(retries) = self.retries.take() {
            let actor = &self.plan.wiring.actor;
            tracing::info!("{actor}: going on after {} failed attempts", retries.tries);
        }
    }

    fn count(&mut self, finished: &Finished) {
        let actor = &self.plan.wiring.actor;
        let before = self.tally.dead_letters;
        let tally = &finished.tally;
        let total = before + tally.dead_letters;
        // The first, and then one for each tenfold, so that a flood of them does not flood the log.
        if let Some(reason) = &tally.reason
            && before.checked_ilog10() != total.checked_ilog10()
        {
            tracing::warn!("{actor}: new dead letter ({total} so far): {reason}");
        }
        finished.problems.iter().for_each(|problem| tracing::warn!("{actor}: {problem}"));
        self.problems += finished.problems.len() as u64;
        self.tally.add(tally);
        self.meter.add(&finished.meter);
        let is_transform = self.plan.wiring.spec.role == Role::Transform;
        let may_hold = is_transform && tally.taken > 0 || self.plan.notices.is_source;
        if may_hold && self.flush == Flush::Done {
            self.flush = Flush::Needed;
        }
        self.has_notices |= finished.has_notices;
    }

    fn follow(&mut self, next: Next, had_room: bool, now: Instant) {
        self.more = next == Next::Now;
        self.timer = None;
        match next {
            Next::Now => return,
            Next::NotBefore(wait) => return self.wait = Wait::Backoff(now + wait),
            Next::WhenDurable => return self.wait = Wait::Durable,
            Next::WhenWoken if self.woken => return,
            Next::WhenWoken => return self.wait = Wait::Woken,
            Next::After(wait) => self.timer = now.checked_add(wait),
            Next::Idle => {}
        }
        if self.flush == Flush::Underway {
            self.flush = Flush::Done;
        }
        let waiting = self.plan.wiring.inlets.iter().any(|inlet| inlet.queue.waiting() > 0);
        if self.ticker.is_some() && had_room && !waiting {
            self.gate_open = false;
        }
    }

    pub fn wake(&mut self) {
        self.woken = true;
        if self.wait == Wait::Woken {
            self.wait = Wait::Nothing;
        }
    }

    /// What it waited for is durable.
    pub fn resume(&mut self) {
        self.wait = Wait::Nothing;
        self.woken = true;
        self.resumed = true;
    }

    /// Acts on the timers that have expired.
    pub fn on_alarm(&mut self, now: Instant) {
        if matches!(self.wait, Wait::Backoff(until) if until <= now) {
            self.wait = Wait::Nothing;
            self.woken = true;
        }
        self.woken |= self.timer.take_if(|timer| *timer <= now).is_some();
        self.sweep_due |= self.sweep.take_if(|sweep| *sweep <= now).is_some();
        if self.ticker.as_mut().is_some_and(|ticker| ticker.ticks(now)) {
            self.gate_open = true;
            self.more = true;
        }
        self.watch(|watch, plan| watch.check(plan, now));
    }

    /// When it next needs [`Self::on_alarm`].
    pub fn next_alarm(&mut self) -> Option<Instant> {
        if self.sweep.is_none() && !self.sweep_due {
            let held = self.plan.wiring.inlets.iter().filter(|inlet| inlet.queue.depth().count > 0);
            let shortest = held.filter_map(|inlet| inlet.expire_after).min();
            self.sweep =
                shortest.map(|age| Instant::now() + age.clamp(SWEEP_AT_MOST, SWEEP_AT_LEAST));
        }
        let backoff = if let Wait::Backoff(until) = self.wait { Some(until) } else { None };
        let tick = self.ticker.as_ref().and_then(|ticker| ticker.alarm);
        let stuck = self.stuck.as_ref().and_then(|watch| watch.alarm);
        [backoff, self.timer, tick, self.sweep, stuck].into_iter().flatten().min()
    }

    /// Whether it may have FlowFiles to send on that it has not been able to.
    pub fn is_behind(&self) -> bool {
        let has_input = self.plan.wiring.inlets.iter().any(|inlet| inlet.queue.depth().count > 0);
        has_input || self.is_stalled() || self.blocked_by().is_some()
    }

    pub fn is_stalled(&self) -> bool {
        self.paused || self.retries.is_some()
    }

    /// The queue that keeps it from work that it has.
    pub fn blocked_by(&self) -> Option<&str> {
        let inlets = &self.plan.wiring.inlets;
        let has_work = self.more || inlets.iter().any(|inlet| inlet.queue.waiting() > 0);
        self.plan.pressure.full_queue(inlets).filter(|_| has_work)
    }
}
