//! The bytes on disk, as `docs/store-format.md` describes them.
//!
//! These types are apart from the in-memory ones on purpose: bincode has no field names, so any
//! change to one of them is a new [`VERSION`]. Format 2 only adds variants at the end of enums, so the
//! same types read format 1.

mod block;
mod header;
mod ids;
mod records;
mod rows;
mod state;

pub(super) use block::{Block, Unsealed, find_block, groups, read_block, read_block_in, scan};
pub(super) use header::{Header, Kind};
pub(crate) use ids::{IdRange, Ids, TouchedIds};
pub(super) use records::{
    EntryBlock, ExtentRecord, Frame, Head, PutRecord, RunRecord, SnapshotRecord, TakeRecord,
    TransactionRecord,
};
pub(crate) use records::{Event, Note, OrderRecord};
pub(super) use rows::{Base, RowWriter, Rows};
pub(crate) use state::Change;
pub(super) use state::{
    Entries, Filter, Index, KeyHash, LayerRecord, Section, StateBlock, StateFileRecord, separator,
};

/// The store format that this release writes.
pub(crate) const VERSION: u32 = 2;

/// The largest payload of a frame or block.
pub(crate) const MAX_BLOCK_BYTES: usize = 64 << 20;

/// Bytes that pass their checksum but are not what this release writes.
#[derive(Debug, thiserror::Error)]
#[error("{}", Self::WHAT)]
pub(super) struct Malformed;

impl Malformed {
    pub const WHAT: &str = "its checksum is right but its contents cannot be read";

    /// Refuses counts, sizes and file numbers that no store reaches, so that sums cannot overflow.
    pub fn if_huge(numbers: impl IntoIterator<Item = u64>) -> Result<(), Self> {
        if numbers.into_iter().all(|number| number < 1 << 52) { Ok(()) } else { Err(Self) }
    }
}

fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    bytes.get(at..)?.first_chunk().copied().map(u32::from_le_bytes)
}

fn u64_at(bytes: &[u8], at: usize) -> Option<u64> {
    bytes.get(at..)?.first_chunk().copied().map(u64::from_le_bytes)
}
