//! Processors that treat content as bytes.

mod compress_content;
mod decompress_content;
mod hash_content;
mod merge_content;
mod unpack_content;

pub(super) use compress_content::CompressContent;
pub(super) use decompress_content::DecompressContent;
pub(super) use hash_content::HashContent;
pub(super) use merge_content::{Joiner, Joining, MergeContent, default_bins};
pub(super) use unpack_content::UnpackContent;
