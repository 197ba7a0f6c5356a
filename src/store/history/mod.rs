//! History is the log: what a checkpoint retires stays on disk for a while, under a second name.
//!
//! `retention` links those files into `history/`, and keeps that folder within its budget. A file's
//! name says everything about it (see `names`), so no catalogue can get out of step. Recovery never
//! reads the history, and an error there never stops the store.
//!
//! An [`Archive`] reads the history and the live log as one, a transaction at a time. After a
//! purge, `family` finds the FlowFiles that held the purged data, `blank` empties their rows, and
//! `rewrite` replaces the files.

mod archive;
mod blank;
mod family;
mod locator;
mod names;
mod queues;
mod recorded;
mod retention;
mod rewrite;
mod scratch;
mod walk;

pub(crate) use archive::Archive;
pub(super) use locator::FileLocator;
pub(crate) use queues::QueueContents;
pub(crate) use recorded::{Queued, Recorded, Sent, Take};
pub(super) use retention::Retention;

pub(crate) use super::run::Run;

/// Whether `actor` is `FLOW/PROCESSOR`. The other actors are flows and commands.
pub(crate) fn is_processor(actor: &str) -> bool {
    actor.contains('/')
}
