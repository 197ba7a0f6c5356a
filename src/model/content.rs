//! The pointer from a FlowFile to its immutable bytes.

use std::ops::Range;
use std::sync::Arc;

/// A FlowFile's bytes, or where the store keeps them. Cloning and slicing copy no stored bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Content(pub(crate) Location);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Location {
    #[default]
    Empty,
    /// Small enough to travel with the FlowFile, in memory, the log and swap files.
    Inline(Arc<[u8]>),
    /// `len` bytes, from `offset` within what was written as `extent`.
    Stored { extent: Extent, offset: u64, len: u64 },
}

/// One piece of content as it was written: checksummed blocks from byte `start` of a content file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Extent {
    pub file: u64,
    pub start: u64,
    /// Bytes of content, not counting checksums.
    pub len: u64,
}

impl Content {
    pub(crate) fn inline(bytes: &[u8]) -> Self {
        Self(if bytes.is_empty() { Location::Empty } else { Location::Inline(bytes.into()) })
    }

    /// The size in bytes.
    pub fn len(&self) -> u64 {
        match &self.0 {
            Location::Empty => 0,
            Location::Inline(bytes) => bytes.len() as u64,
            Location::Stored { len, .. } => *len,
        }
    }

    /// Whether there are no bytes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A part of this content.
    ///
    /// # Panics
    /// If `range` does not lie within it.
    pub fn slice(&self, range: Range<u64>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len(), "slice outside the content");
        match &self.0 {
            Location::Inline(bytes) => {
                Self::inline(&bytes[range.start as usize..range.end as usize])
            }
            Location::Stored { extent, offset, .. } if !range.is_empty() => {
                Self(Location::Stored {
                    extent: *extent,
                    offset: offset + range.start,
                    len: range.end - range.start,
                })
            }
            _ => Self::default(),
        }
    }

    /// The content file that must be kept for these bytes.
    pub(crate) fn file(&self) -> Option<u64> {
        match &self.0 {
            Location::Stored { extent, .. } => Some(extent.file),
            _ => None,
        }
    }
}
