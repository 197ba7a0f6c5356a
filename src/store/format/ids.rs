//! Many ids in few bytes.

use bincode::{Decode, Encode};

use super::Malformed;
use crate::model::FlowFileId;

/// Ids in order, as runs: the distance from the end of the run before, and the length.
#[derive(Encode, Decode, Clone, Default, Debug)]
pub(crate) struct Ids {
    runs: Vec<(i64, u32)>,
    end: u64,
}

impl Ids {
    /// No frame names more FlowFiles than fit in memory. A larger count is malformed.
    const MOST: u64 = 1 << 26;

    pub fn push(&mut self, id: FlowFileId) {
        match self.runs.last_mut() {
            Some((_, len)) if id.0 == self.end && *len < u32::MAX => *len += 1,
            _ => self.runs.push((id.0.wrapping_sub(self.end) as i64, 1)),
        }
        self.end = id.0.wrapping_add(1);
    }

    pub(in crate::store) fn iter(&self) -> Result<impl Iterator<Item = FlowFileId>, Malformed> {
        if self.runs.iter().map(|(_, len)| u64::from(*len)).sum::<u64>() > Self::MOST {
            return Err(Malformed);
        }
        Ok(self.ranges().flat_map(IdRange::iter))
    }

    pub fn ranges(&self) -> impl Iterator<Item = IdRange> {
        let mut end = 0u64;
        self.runs.iter().map(move |(gap, len)| {
            let start = end.wrapping_add_signed(*gap);
            end = start.saturating_add(u64::from(*len));
            IdRange { start, end }
        })
    }
}

impl FromIterator<FlowFileId> for Ids {
    fn from_iter<I: IntoIterator<Item = FlowFileId>>(ids: I) -> Self {
        let mut all = Self::default();
        ids.into_iter().for_each(|id| all.push(id));
        all
    }
}

/// The ids from `start` up to but not including `end`. The default is empty.
#[derive(Encode, Decode, Clone, Copy, Default, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct IdRange {
    pub start: u64,
    pub end: u64,
}

impl IdRange {
    pub const ALL: Self = Self { start: 0, end: u64::MAX };

    pub fn is_empty(self) -> bool {
        self.start >= self.end
    }

    pub fn contains(self, id: u64) -> bool {
        (self.start..self.end).contains(&id)
    }

    pub fn iter(self) -> impl Iterator<Item = FlowFileId> {
        (self.start..self.end).map(FlowFileId)
    }

    /// Widens this to hold `other` too.
    #[inline]
    pub fn cover(&mut self, other: impl Into<Self>) {
        let other = other.into();
        if self.is_empty() {
            *self = other;
        } else if !other.is_empty() {
            *self = Self { start: self.start.min(other.start), end: self.end.max(other.end) };
        }
    }
}

impl From<IdRange> for std::ops::Range<u64> {
    fn from(IdRange { start, end }: IdRange) -> Self {
        start..end
    }
}

impl From<FlowFileId> for IdRange {
    #[inline]
    fn from(FlowFileId(id): FlowFileId) -> Self {
        Self { start: id, end: id.saturating_add(1) }
    }
}

/// The least range that holds them all.
impl<T: Into<IdRange>> FromIterator<T> for IdRange {
    fn from_iter<I: IntoIterator<Item = T>>(parts: I) -> Self {
        let mut all = Self::default();
        parts.into_iter().for_each(|part| all.cover(part));
        all
    }
}

/// The ranges of ids that some transactions touch. The history has no other index.
#[derive(Clone, Copy, Default, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TouchedIds {
    /// The FlowFiles that the transactions took from memory.
    pub inputs: IdRange,
    /// The FlowFiles that the transactions created, or had in swap files.
    pub others: IdRange,
}

impl TouchedIds {
    pub const ALL: Self = Self { inputs: IdRange::ALL, others: IdRange::ALL };

    pub fn cover(&mut self, other: Self) {
        self.inputs.cover(other.inputs);
        self.others.cover(other.others);
    }
}
