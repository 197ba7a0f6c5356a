//! Retrying after an error. The work stays at the head of its queue, so it is retried in order.

use std::time::{Duration, Instant};

use super::node::Wait;
use super::plan::Plan;
use crate::processor::Error;
use crate::store;

/// The longest wait between two looks at a full disk.
const FULL_DISK_BACKOFF: Duration = Duration::from_secs(1);
const LEAST_BACKOFF: Duration = Duration::from_millis(1);

/// The retries of a processor whose last run failed.
pub(super) struct Trouble {
    since: Instant,
    tries: u32,
    pub message: String,
}

impl Trouble {
    /// Notes a failed run, and says how long to wait.
    pub fn add(
        slot: &mut Option<Self>,
        error: &Error,
        plan: &Plan,
        now: Instant,
        progress: Instant,
    ) -> Wait {
        let retry = plan.processor().retry;
        let actor = &plan.wiring.actor;
        let new = || Self { since: now, tries: 0, message: String::new() };
        let trouble = slot.get_or_insert_with(new);
        // Other FlowFiles may have got through between the tries of the one that failed.
        trouble.tries = trouble.tries.max(plan.wiring.attempts.take_latest().saturating_sub(1));
        let backoff = retry.backoff.0.max(LEAST_BACKOFF).saturating_mul(1 << trouble.tries.min(30));
        let mut backoff = backoff.min(*retry.max_backoff).max(LEAST_BACKOFF);
        trouble.tries += 1;
        let mut message = error.to_string();
        if let Error::Store(store::Error::NoRoom(_)) = error {
            // Other processors may be draining the store, so the timeout starts again.
            trouble.since = trouble.since.max(progress);
            backoff = backoff.min(FULL_DISK_BACKOFF);
            message += "; the processor continues when there is room";
        }
        let patience = plan.wiring.common.once.then_some(plan.wiring.common.patience);
        let deadline = patience.and_then(|patience| trouble.since.checked_add(patience));
        let hopeless = patience.is_some() && matches!(error, Error::BadData(_));
        if hopeless || deadline.is_some_and(|deadline| now >= deadline) {
            trouble.message = message;
            return Wait::GaveUp;
        }
        if trouble.message != message && (trouble.tries <= 8 || trouble.tries.is_power_of_two()) {
            tracing::warn!("{actor}: {message}; trying again");
        }
        trouble.message = message;
        Wait::Backoff(deadline.map_or(now + backoff, |deadline| deadline.min(now + backoff)))
    }

    pub fn end(self, plan: &Plan) {
        tracing::info!("{}: going on after {} failed attempts", plan.wiring.actor, self.tries);
    }
}
