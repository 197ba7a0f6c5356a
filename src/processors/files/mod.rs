//! Processors that read and write files.

mod after;
pub(super) mod confine;
mod fetch_file;
mod get_file;
pub(super) mod listing;
mod put_file;
mod tail_file;
pub(super) mod version;
mod watch;

pub(super) use fetch_file::FetchFile;
pub(super) use get_file::{GetFile, ListFile};
pub(super) use put_file::PutFile;
pub(super) use tail_file::TailFile;
