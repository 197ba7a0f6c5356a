//! Pausing some processors while their queues or state are changed. The others keep running.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Error;
use super::plan::NodeId;
use super::scheduler::Scheduler;

/// The processors go on when this is dropped.
pub(super) struct Paused<'a> {
    scheduler: &'a Arc<Scheduler>,
    ids: Vec<NodeId>,
}

impl<'a> Paused<'a> {
    pub fn new(scheduler: &'a Arc<Scheduler>, ids: Vec<NodeId>) -> Self {
        let mut state = scheduler.state.lock();
        ids.iter().for_each(|id| scheduler.update(&mut state, *id, |node| node.paused = true));
        state.is_pausing = true;
        Self { scheduler, ids }
    }

    /// Waits until none has a transaction or an intent underway.
    pub fn until_at_rest(&self, timeout: Duration) -> Result<(), Error> {
        let deadline = Instant::now() + timeout;
        let mut state = self.scheduler.state.lock();
        loop {
            if state.is_stopping() {
                return Err(Error::Stopping);
            }
            let mut nodes = state.nodes().filter(|(_, node)| node.paused);
            let Some((_, busy)) = nodes.find(|(_, node)| !node.is_at_rest()) else { return Ok(()) };
            if Instant::now() >= deadline {
                return Err(Error::Busy(busy.plan.wiring.actor.clone()));
            }
            drop(nodes);
            self.scheduler.changed.wait_until(&mut state, deadline);
        }
    }

    /// Makes them read their state again.
    pub fn restart(&self) {
        let mut state = self.scheduler.state.lock();
        let old: Vec<_> =
            self.ids.iter().filter_map(|id| Some(state.node(*id)?.restart())).collect();
        drop(state);
        drop(old);
    }
}

impl Drop for Paused<'_> {
    fn drop(&mut self) {
        let mut state = self.scheduler.state.lock();
        for id in &self.ids {
            self.scheduler.update(&mut state, *id, |node| node.paused = false);
        }
        state.is_pausing = false;
        self.scheduler.consider_all(&mut state);
        self.scheduler.changed.notify_all();
    }
}
