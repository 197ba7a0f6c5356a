//! History is the log: what a checkpoint retires stays on disk for a while, under a second name.
//!
//! `retention` links those files into `history/` and keeps it within its budget, and `names` says
//! all that there is to know about one, so there is no catalogue to get out of step. Recovery never
//! looks there, and no fault there is a fault of the store.
//!
//! An [`Archive`] reads the history and the live log as one, a transaction at a time. After a
//! purge, `rewrite` has the rows of the purged `family` made `blank`.

mod archive;
mod blank;
mod family;
mod holdings;
mod locator;
mod names;
mod recorded;
mod retention;
mod rewrite;
mod scratch;
mod walk;

pub(crate) use archive::Archive;
pub(crate) use holdings::Holdings;
pub(super) use locator::FileLocator;
pub(crate) use recorded::{Queued, Recorded, Sent, Take};
pub(super) use retention::Retention;

pub(crate) use super::run::Run;
