//! Bounds one run of a program.
//!
//! jaq cannot stop a run, and a program can catch any error. So the budget is kept in thread-locals,
//! and a run that exceeds it is unwound. That is not a panic, so the panic hook does not report it.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use crate::processor::{Error, Result};

/// How much stack a run may recurse through, in bytes. A pool thread has four times as much.
const MAX_STACK_BYTES: usize = 4 << 20;
/// How many branches may wait to be taken up again. Each holds memory.
const MAX_PENDING: usize = 1_000_000;
const STEP_BYTES: usize = 16;
/// The most memory that all the values of a run may take at one time.
const MAX_HELD_BYTES: usize = 1 << 30;
/// The most steps that lead no deeper into a value, and so could make a path without end: into
/// `null`, or to a slice. jaq drops a path by recursion.
const MAX_IDLE_STEPS: usize = 20_000;

thread_local! {
    static STEPS_LEFT: Cell<u64> = const { Cell::new(u64::MAX) };
    /// Where the stack was when the run started.
    static STACK_START: Cell<usize> = const { Cell::new(0) };
    static PENDING: Cell<usize> = const { Cell::new(0) };
    static HELD_BYTES: Cell<usize> = const { Cell::new(0) };
    static IDLE_SLICES: Cell<usize> = const { Cell::new(0) };
}

/// What the program did, unless it only ran out of steps.
struct Stop(Option<String>);

/// Runs `work` with `steps` to spend.
pub(super) fn within<T>(steps: u64, work: impl FnOnce() -> Result<T>) -> Result<T> {
    STEPS_LEFT.set(steps);
    IDLE_SLICES.set(0);
    STACK_START.set(stack_address());
    let ended = catch_unwind(AssertUnwindSafe(work));
    STEPS_LEFT.set(u64::MAX);
    ended.unwrap_or_else(|payload| match payload.downcast::<Stop>() {
        Ok(stop) => {
            let what = stop.0.unwrap_or_else(|| format!("takes more than `max_steps`, {steps}"));
            Err(Error::BadData(format!("the program {what}")))
        }
        Err(panic) => resume_unwind(panic),
    })
}

/// Ends the run, because of `what` the program does.
#[cold]
pub(super) fn stop(what: String) -> ! {
    resume_unwind(Box::new(Stop(Some(what))))
}

#[inline]
pub(super) fn spend(steps: usize) {
    match STEPS_LEFT.get().checked_sub(steps as u64) {
        Some(left) => STEPS_LEFT.set(left),
        None => resume_unwind(Box::new(Stop(None))),
    }
}

/// For copying or searching so many bytes.
#[inline]
pub(super) fn spend_bytes(bytes: usize) {
    spend(bytes / STEP_BYTES);
}

/// Ends the run unless its values may take `bytes` more.
#[inline]
pub(super) fn check_room(bytes: usize) {
    if HELD_BYTES.get().saturating_add(bytes) > MAX_HELD_BYTES {
        stop(format!("holds values past the limit of {} GiB", MAX_HELD_BYTES >> 30));
    }
}

pub(super) fn check_idle_steps(count: usize) {
    if count > MAX_IDLE_STEPS {
        stop(format!("takes more than {MAX_IDLE_STEPS} steps of a path into null or to slices"));
    }
}

/// For a slice that an object asks for, and that leaves nothing out. Other slices shrink a value, so
/// a path cannot go on with them.
pub(super) fn idle_slice() {
    IDLE_SLICES.set(IDLE_SLICES.get() + 1);
    check_idle_steps(IDLE_SLICES.get());
}

/// For one term of the program.
#[inline]
pub(super) fn step() {
    spend(1);
    if STACK_START.get().abs_diff(stack_address()) > MAX_STACK_BYTES || PENDING.get() > MAX_PENDING
    {
        stop("recurses too deep".into());
    }
}

#[inline]
fn stack_address() -> usize {
    let marker = 0_u8;
    std::ptr::from_ref(&marker).addr()
}

/// Counts as so many bytes of memory, for as long as it lives.
#[derive(Debug, Default)]
pub(super) struct Held(usize);

impl Held {
    #[inline]
    pub fn new(bytes: usize) -> Self {
        let mut held = Self(0);
        held.set(bytes);
        held
    }

    #[inline]
    pub fn set(&mut self, bytes: usize) {
        check_room(bytes.saturating_sub(self.0));
        HELD_BYTES.set(HELD_BYTES.get() - self.0 + bytes);
        self.0 = bytes;
    }
}

impl Clone for Held {
    fn clone(&self) -> Self {
        Self::new(self.0)
    }
}

impl Drop for Held {
    #[inline]
    fn drop(&mut self) {
        HELD_BYTES.set(HELD_BYTES.get() - self.0);
    }
}

/// Counts as one branch that is pending, for as long as it lives.
pub(super) struct Pending(());

impl Pending {
    #[inline]
    pub fn new() -> Self {
        PENDING.set(PENDING.get() + 1);
        Self(())
    }
}

impl Clone for Pending {
    #[inline]
    fn clone(&self) -> Self {
        Self::new()
    }
}

impl Drop for Pending {
    #[inline]
    fn drop(&mut self) {
        PENDING.set(PENDING.get() - 1);
    }
}
