//! Tells when a step is stuck, for `on_failure`.
//!
//! A step is stuck once it has kept failing for `stuck_after` and has moved no data, or once one of
//! its runs has taken that long. Waiting for input, room or a timer is neither. One outage gives one
//! notice. A busy step costs one alarm in each `stuck_after`, and an idle step none.

use std::time::{Duration, Instant};

use super::plan::Plan;
use super::task::{Finished, TaskResult};
use crate::processor::notices::Notice;
use crate::processor::{Next, Role};

/// A run without an error proves little: a client may connect in the background, and fail in the
/// next run. So an outage goes on if the step fails again within this time, or within half of
/// `stuck_after` if that is shorter.
const RELAPSE_TIME: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct StuckWatch {
    /// The runs that are underway, oldest first.
    runs: Vec<Run>,
    outage: Option<Outage>,
    /// When to call [`Self::check`]. That may be too early, but never too late.
    pub alarm: Option<Instant>,
}

#[derive(Clone, Copy)]
struct Run {
    start: Instant,
    is_reported: bool,
}

struct Outage {
    since: Instant,
    last_failure: Instant,
    /// The error that the step is retrying after, if it is.
    error: Option<String>,
    /// The outage is over unless a run that starts by then fails.
    ends: Option<Instant>,
    is_reported: bool,
}

impl StuckWatch {
    /// For a step that has `running` runs underway, and may be retrying after `error`.
    pub fn midway(running: usize, error: Option<String>, now: Instant) -> Self {
        let runs = vec![Run { start: now, is_reported: false }; running];
        let outage = error.is_some().then(|| Outage { error, ..Outage::new(now) });
        Self { runs, outage, alarm: None }
    }

    /// Notes that a run starts, and returns the time.
    pub fn start(&mut self, plan: &Plan) -> Instant {
        let now = Instant::now();
        self.runs.push(Run { start: now, is_reported: false });
        self.alarm.get_or_insert(now + plan.notices.stuck_after);
        now
    }

    /// Notes how a run ended. Returns a notice if the step is now stuck.
    pub fn finish(&mut self, plan: &Plan, finished: &Finished, now: Instant) -> Option<Notice> {
        // A run that began before the watch has no start time, and is among the oldest.
        let at = self.runs.iter().position(|run| Some(run.start) == finished.start);
        let mut run = self.runs.remove(at.unwrap_or(0));
        if finished.moved_data {
            self.outage = None;
            run = Run { start: now, is_reported: false };
        }
        let next = match &finished.result {
            TaskResult::Swept => return None,
            TaskResult::Ran { next, .. } => *next,
            TaskResult::Failed(error) => {
                self.fail(run, now).error = Some(error.to_string());
                return self.check(plan, now);
            }
        };
        let is_source = plan.wiring.spec.role == Role::Source;
        let is_scheduled = plan.wiring.is_scheduled;
        let ends_poll =
            is_source && (matches!(next, Next::After(_)) || next == Next::Idle && is_scheduled);
        let relapse = now + RELAPSE_TIME.min(plan.notices.stuck_after / 2);
        // Some sources log an error and go on, so only the next such error shows that it has lasted.
        if let Some(problem) =
            finished.problems.last().filter(|_| is_source && !finished.moved_data)
        {
            let outage = self.fail(run, now);
            outage.error = None;
            outage.ends = (!ends_poll).then_some(relapse);
            let since = outage.since;
            let is_due = now >= since + plan.notices.stuck_after;
            return is_due.then(|| self.report(plan, since, problem, now))?;
        }
        if ends_poll {
            self.outage = None;
        }
        // The step has not recovered if it only waits as a server has asked, or if it found nothing
        // to do because a concurrent run held the FlowFile that fails.
        if let Some(outage) = &mut self.outage
            && !matches!(next, Next::NotBefore(_))
            && run.start >= outage.last_failure
        {
            outage.error = None;
            outage.ends.get_or_insert(relapse);
        }
        None
    }

    /// Returns a notice if the step is now stuck, and keeps the alarm up to date.
    pub fn check(&mut self, plan: &Plan, now: Instant) -> Option<Notice> {
        let stuck_after = plan.notices.stuck_after;
        let outage = self.outage.as_ref().filter(|outage| !outage.is_reported);
        let failing = outage.and_then(|outage| Some((outage.since, outage.error.clone()?)));
        let running = self.runs.iter().find(|run| !run.is_reported).map(|run| run.start);

        self.alarm.take_if(|alarm| *alarm <= now);
        let starts =
            failing.iter().map(|(since, _)| *since).chain(self.runs.iter().map(|it| it.start));
        let deadlines = starts.map(|start| start + stuck_after).filter(|deadline| *deadline > now);
        self.alarm = deadlines.chain(self.alarm).min();

        if let Some((since, error)) = failing.filter(|(since, _)| now >= *since + stuck_after) {
            return self.report(plan, since, &error, now);
        }
        let since = running.filter(|start| now >= *start + stuck_after)?;
        // A retry that hangs is a part of the outage before it.
        self.outage.take_if(|outage| outage.has_ended_by(since));
        let time = crate::flow::Duration(stuck_after);
        self.report(plan, since, &format!("one call has not returned within {time}"), now)
    }

    /// Under `--once`, a step that gives up is stuck however short its outage was.
    pub fn give_up(&mut self, plan: &Plan, now: Instant) -> Option<Notice> {
        let outage = self.outage.as_ref()?;
        let (since, error) = (outage.since, outage.error.clone()?);
        self.report(plan, since, &error, now)
    }

    /// The outage that `run`, which has failed, starts or continues.
    fn fail(&mut self, run: Run, now: Instant) -> &mut Outage {
        self.outage.take_if(|outage| outage.has_ended_by(run.start));
        let outage = self.outage.get_or_insert(Outage::new(run.start));
        outage.last_failure = now;
        outage.ends = None;
        outage.is_reported |= run.is_reported;
        outage
    }

    /// The notice, unless there has been one for this outage or for a run that is still underway.
    fn report(
        &mut self,
        plan: &Plan,
        since: Instant,
        reason: &str,
        now: Instant,
    ) -> Option<Notice> {
        let wiring = &plan.wiring;
        let reporting = wiring.reporting.as_ref()?;
        let is_known = self.runs.iter().any(|run| run.is_reported)
            || self.outage.as_ref().is_some_and(|outage| outage.is_reported);
        if !is_known && !reporting.claim_stuck_notice() {
            return None;
        }
        self.runs.iter_mut().for_each(|run| run.is_reported = true);
        self.outage.iter_mut().for_each(|outage| outage.is_reported = true);
        let since = wiring.common.clock.now() - (now - since).as_millis() as i64;
        (!is_known).then(|| Notice::stuck(reporting.flow(), &wiring.name, since, reason))
    }
}

impl Outage {
    fn new(since: Instant) -> Self {
        Self { since, last_failure: since, error: None, ends: None, is_reported: false }
    }

    fn has_ended_by(&self, time: Instant) -> bool {
        self.ends.is_some_and(|end| end < time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::{Engine, Settings, task};
    use crate::flow::{Options, Source};
    use crate::processor::Error;

    const FLOW: &str = "
version: 1
name: t
on_failure: {to: alert, stuck_after: 1h}
processors: {make: {type: GenerateFlowFile}, work: {type: Discard}, alert: {type: Discard}}
connections: [{from: make, to: work}]";

    /// The order in which concurrent runs end cannot be arranged from outside the engine.
    #[test]
    fn an_idle_run_ends_an_outage_only_if_it_started_after_the_failure() {
        let source = Source::new("t.yaml", FLOW);
        let report = crate::check::check(source, &Options::default(), &crate::builtin::registry());
        let folder = tempfile::tempdir().unwrap();
        let settings = Settings { data_dir: folder.path().into(), ..Settings::default() };
        let engine = Engine::open(report.into_flow(), &settings).unwrap();
        let plan = &engine.flows.scheduler.state.lock().node(1).unwrap().plan.clone();
        assert_eq!(plan.wiring.name, "work");

        for is_concurrent in [true, false] {
            let mut watch = StuckWatch::default();
            let failing = watch.start(plan);
            let concurrent = is_concurrent.then(|| watch.start(plan));
            // Two readings of the clock may be equal.
            let failed_at = Instant::now() + Duration::from_nanos(is_concurrent.into());
            let failure = TaskResult::Failed(Error::try_again("refused"));
            let failure = Finished { result: failure, ..Finished::new(Some(failing)) };
            assert!(watch.finish(plan, &failure, failed_at).is_none());

            let start = concurrent.unwrap_or_else(|| watch.start(plan));
            let processor = task::build(plan.processor());
            let idle = TaskResult::Ran { processor, next: Next::Idle, had_room: true };
            let idle = Finished { result: idle, ..Finished::new(Some(start)) };
            assert!(watch.finish(plan, &idle, Instant::now()).is_none());
            let notice = watch.check(plan, failing + plan.notices.stuck_after);
            assert_eq!(notice.is_some(), is_concurrent);
        }
    }
}
