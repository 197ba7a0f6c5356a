//! The running parts. Each waits for the server on an I/O thread of its own.

mod bucket;
mod cursor;
mod fetcher;
mod get;
mod lister;
mod listing;
mod memory;
mod putter;
mod seen;
mod transport;

pub(super) use fetcher::fetcher;
pub(super) use lister::lister;
pub(super) use putter::putter;
