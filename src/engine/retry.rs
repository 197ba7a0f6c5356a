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
pub(super) struct Retries {
    since: Instant,
    pub tries: u32,
    pub message: String,
}

impl Retries {
    /// Notes a failed run, and says how long to wait.
    pub fn add(
        slot: &mut Option<Self>,
        error: &Error,
        plan: &Plan,
        now: Instant,
        progress: Option<Instant>,
    ) -> Wait {
        let retry = plan.processor().retry;
        let actor = &plan.wiring.actor;
        let new = || Self { since: now, tries: 0, message: String::new() };
        let retries = slot.get_or_insert_with(new);
        // Other FlowFiles may have got through between the tries of the one that failed.
        retries.tries = retries.tries.max(plan.wiring.attempts.take_latest().saturating_sub(1));
        let backoff = retry.backoff.0.max(LEAST_BACKOFF).saturating_mul(1 << retries.tries.min(30));
        let mut backoff = backoff.min(*retry.max_backoff).max(LEAST_BACKOFF);
        retries.tries += 1;
        let mut message = error.to_string();
        if let Error::Store(store::Error::NoRoom(_)) = error {
            // Other processors may be draining the store, so the timeout starts again.
            retries.since = retries.since.max(progress.unwrap_or(retries.since));
            backoff = backoff.min(FULL_DISK_BACKOFF);
            message += "; the processor continues when there is room";
        }
        let patience = plan.wiring.common.once.then_some(plan.wiring.common.patience);
        let deadline = patience.and_then(|patience| retries.since.checked_add(patience));
        let is_permanent = patience.is_some() && matches!(error, Error::BadData(_));
        if is_permanent || deadline.is_some_and(|deadline| now >= deadline) {
            retries.message = message;
            return Wait::GaveUp;
        }
        if retries.message != message && (retries.tries <= 8 || retries.tries.is_power_of_two()) {
            tracing::warn!("{actor}: {message}; trying again");
        }
        retries.message = message;
        Wait::Backoff(deadline.map_or(now + backoff, |deadline| deadline.min(now + backoff)))
    }
}
