//! Processors that treat content as bytes.

mod compress_content;
mod decompress_content;
mod hash_content;
mod merge_content;
mod unpack_content;

pub(crate) use compress_content::CompressContent;
pub(crate) use decompress_content::DecompressContent;
pub(crate) use hash_content::HashContent;
pub(crate) use merge_content::{Binning, Joiner, Joining, MergeContent, Merger};
pub(crate) use unpack_content::UnpackContent;
