//! Processors that read and write files.

mod fetch_file;
mod file_system;
mod get_file;
mod listing;
mod opened;
mod put_file;
mod tail_file;
mod version;
mod watch;
mod writers;

pub(crate) use fetch_file::FetchFile;
pub(crate) use get_file::{GetFile, ListFile};
pub(crate) use put_file::PutFile;
pub(crate) use tail_file::TailFile;
