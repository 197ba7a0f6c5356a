//! The thread that keeps time for the scheduler, and decides when the engine has finished.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use super::node::{Flush, Node, Wait};
use super::scheduler::{Phase, Scheduler, State};
use crate::processor::Replies;
use crate::processor::requests::Requests;

/// How often a stopping engine looks whether its requests have ended. A timeout wakes nobody.
const REQUEST_POLL: Duration = Duration::from_millis(5);

/// Returns once the engine has nothing more to do, or has been stopped and `grace` has passed.
/// The result is whether it came to its end by itself.
pub(super) fn supervise(
    scheduler: &Arc<Scheduler>,
    state: &mut MutexGuard<State>,
    requests: &Requests,
    grace: Duration,
) -> bool {
    loop {
        let now = Instant::now();
        let wake_at = match state.phase {
            Phase::Running => {
                sound_alarms(scheduler, state, now);
                if state.once && is_quiet(state) && !flush_next(scheduler, state) {
                    return true;
                }
                state.alarms.first().map(|(alarm, _)| *alarm)
            }
            Phase::Answering(since) if now < since + grace && has_requests(state, requests) => {
                sound_alarms(scheduler, state, now);
                Some(now + REQUEST_POLL)
            }
            Phase::Answering(_) => {
                scheduler.stop(state);
                continue;
            }
            Phase::Stopping(since) if now < since + grace && is_finishing(state) => {
                Some(since + grace)
            }
            Phase::Opening | Phase::Stopping(_) | Phase::Ended => return false,
        };
        match wake_at {
            Some(time) => drop(scheduler.changed.wait_until(state, time)),
            None => scheduler.changed.wait(state),
        }
    }
}

fn sound_alarms(scheduler: &Arc<Scheduler>, state: &mut State, now: Instant) {
    while let Some((_, id)) = state.alarms.first().copied().filter(|it| it.0 <= now) {
        scheduler.update(state, id, |node| node.on_alarm(now));
    }
}

/// Whether a request is open, or a listener is in a transaction that may open one.
fn has_requests(state: &State, requests: &Requests) -> bool {
    let is_opening = |it: &Node| it.running > 0 && it.plan.wiring.spec.replies == Replies::Opens;
    !requests.is_empty() || state.nodes().any(|(_, node)| is_opening(node))
}

/// Whether nothing runs, and nothing will but for a timer or the outside world.
fn is_quiet(state: &State) -> bool {
    let will_run = |it: &Node| it.paused || matches!(it.wait, Wait::Durable | Wait::Backoff(_));
    state.busy == 0 && !state.nodes().any(|(_, node)| will_run(node))
}

fn is_finishing(state: &State) -> bool {
    let waits = || state.nodes().any(|(_, node)| node.wait == Wait::Durable);
    state.busy > 0 || state.failure.is_none() && waits()
}

/// Flushes the processor that is furthest upstream, so that its FlowFiles can still join the bins
/// downstream. Returns false if no processor needs a flush.
fn flush_next(scheduler: &Arc<Scheduler>, state: &mut State) -> bool {
    // Work that was given up on may belong in a bin, so the bins stay open for the next run. Notices
    // must still leave, since they say what was given up on.
    let gave_up = state.nodes().any(|(_, node)| node.wait == Wait::GaveUp);
    let needed = state.nodes().filter(|(_, node)| {
        let notices = node.plan.notices;
        let has_only_notices = notices.gets_notices && notices.reports_to.is_none();
        node.flush == Flush::Needed && (!gave_up || has_only_notices)
    });
    // Any other flush can make dead letters, so the steps that get notices come last.
    let first = needed.min_by_key(|(_, node)| (node.plan.notices.gets_notices, node.plan.rank));
    let Some((id, _)) = first else { return false };
    scheduler.update(state, id, |node| {
        node.flush = Flush::Underway;
        node.wake();
    });
    true
}
