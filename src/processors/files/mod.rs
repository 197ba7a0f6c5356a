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

pub(super) use fetch_file::FetchFile;
pub(super) use get_file::{GetFile, ListFile};
pub(super) use put_file::PutFile;
pub(super) use tail_file::TailFile;
