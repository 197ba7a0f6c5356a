//! Processors that read and write files.

pub(super) mod access;
pub(super) mod after;
pub(super) mod confine;
mod fetch_file;
mod get_file;
pub(super) mod listing;
mod opened;
mod put_file;
mod tail_file;
pub(super) mod version;
mod watch;
mod writers;

pub(crate) use fetch_file::FetchFile;
pub(crate) use get_file::{GetFile, ListFile};
pub(crate) use put_file::PutFile;
pub(crate) use tail_file::TailFile;
