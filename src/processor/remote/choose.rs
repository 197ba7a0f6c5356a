//! Which queued FlowFiles a [`Remote`] gets next. That is the head of the queue, unless a server
//! has asked for a pause or has denied a request.

use std::time::{Duration, Instant};

use super::{Remote, RemoteAdapter};
use crate::model::FlowFile;
use crate::processor::changes::Arrivals;
use crate::processor::{Result, Session};
use crate::store::Taken;

/// How far down a queue to look for a FlowFile that can go ahead of the others.
const MOST_PASSED_OVER: usize = 10_000;

pub(super) enum Choice<'s> {
    Batch(Taken<'s>, Arrivals<'s>),
    /// Every queued FlowFile must wait at least this long.
    Paused(Duration),
    Nothing,
}

impl<R: Remote> RemoteAdapter<R> {
    /// Up to `size` FlowFiles, of which the first need not wait. Those that are passed over keep
    /// their order.
    pub(super) fn choose<'s>(
        &mut self,
        size: usize,
        session: &mut Session<'s>,
    ) -> Result<Choice<'s>> {
        let Some((head, from)) = session.take(size)? else { return Ok(Choice::Nothing) };
        let Some(mut soonest) = self.remote.pause_for(&session.context(head.get(0))) else {
            return Ok(Choice::Batch(head, from));
        };
        drop(head);
        let inlets = &session.wiring.inlets;
        let queued = inlets.iter().map(|inlet| inlet.queue.depth().count).sum();
        if let Some((_, until)) = self.all_paused.filter(|(count, _)| *count == queued)
            && let Some(pause) = until.checked_duration_since(Instant::now())
        {
            return Ok(Choice::Paused(pause));
        }
        let first = session.limits.inlet.unwrap_or(0);
        for inlet in (first..inlets.len()).chain(0..first) {
            if inlets[inlet].input != session.input() {
                continue;
            }
            session.limits.inlet = Some(inlet);
            let Some((mut taken, from)) = session.take(MOST_PASSED_OVER)? else { continue };
            let mut free = Vec::new();
            // Backwards, so that a pause which ends meanwhile lets no FlowFile overtake another.
            for at in (0..taken.len()).rev() {
                match self.remote.pause_for(&session.context(taken.get(at))) {
                    Some(pause) => soonest = soonest.min(pause),
                    None => free.push(at),
                }
            }
            if !free.is_empty() {
                taken.keep_only(&Vec::from_iter(free.into_iter().rev().take(size)));
                return Ok(Choice::Batch(taken, from));
            }
        }
        self.all_paused = Some((queued, Instant::now() + soonest));
        Ok(Choice::Paused(soonest))
    }

    /// See [`Remote::probes_with`].
    pub(super) fn choose_probe<'s>(
        &self,
        session: &mut Session<'s>,
    ) -> Result<Option<(Taken<'s>, Arrivals<'s>)>> {
        for inlet in 0..session.wiring.inlets.len() {
            if session.wiring.inlets[inlet].input != session.input() {
                continue;
            }
            session.limits.inlet = Some(inlet);
            let Some((mut taken, from)) = session.take(MOST_PASSED_OVER)? else { continue };
            let is_probe = |flowfile: &FlowFile| {
                self.remote.pause_for(&session.context(flowfile)).is_none()
                    && self.remote.probes_with(flowfile)
            };
            if let Some(at) = (0..taken.len()).find(|at| is_probe(taken.get(*at))) {
                taken.keep_only(&[at]);
                return Ok(Some((taken, from)));
            }
        }
        Ok(None)
    }
}
