//! The stretches of time that one group has had windows for, where the watermark does not tell.

use std::collections::VecDeque;
use std::ops::Range;

use bincode::{Decode, Encode};
use foldhash::HashMap;

use super::totals::MOST_HELD_BYTES;
use crate::processor::Result;
use crate::processor::state::{State, decode, encode};

/// With more closed spans than this, the two that are nearest to each other become one.
const MOST_CLOSED: usize = 256;

/// Both lists are in order, and the spans in each do not overlap.
#[derive(Default, Encode, Decode)]
pub(super) struct Spans {
    /// Those that are open, and those that the watermark has closed lately.
    pub sessions: VecDeque<Range<i64>>,
    /// Windows that closed ahead of the watermark, because the input went quiet or `--once` ended.
    closed_early: Vec<Range<i64>>,
}

impl Spans {
    fn key(group: &[u8]) -> Vec<u8> {
        [b"spans/", group].concat()
    }

    pub fn get(state: &State, group: &[u8]) -> Result<Self> {
        state.get(&Self::key(group))?.map_or_else(|| Ok(Self::default()), |bytes| decode(&bytes))
    }

    pub fn set(&self, state: &mut State, group: &[u8]) -> Result<()> {
        if self.sessions.is_empty() && self.closed_early.is_empty() {
            return state.remove(&Self::key(group));
        }
        state.set(&Self::key(group), encode(self))
    }

    /// About how much memory they take in a table.
    pub fn bytes(&self) -> usize {
        const ENTRY_BYTES: usize = 256;
        ENTRY_BYTES + (self.sessions.len() + self.closed_early.len()) * size_of::<Range<i64>>()
    }

    /// Whether any part of `span` has closed early.
    #[inline]
    pub fn has_closed(&self, span: Range<i64>) -> bool {
        let next = self.closed_early.partition_point(|closed| closed.end <= span.start);
        self.closed_early.get(next).is_some_and(|closed| closed.start < span.end)
    }

    /// Notes that `span` has closed early.
    pub fn close(&mut self, mut span: Range<i64>) {
        if let Ok(at) = self.sessions.binary_search_by_key(&span.start, |session| session.start) {
            self.sessions.remove(at);
        }
        let closed = &mut self.closed_early;
        let first = closed.partition_point(|it| it.end < span.start);
        let after = closed.partition_point(|it| it.start <= span.end);
        for touching in closed.drain(first..after) {
            span = span.start.min(touching.start)..span.end.max(touching.end);
        }
        closed.insert(first, span);
        if closed.len() > MOST_CLOSED
            && let Some(at) =
                (1..closed.len()).min_by_key(|at| closed[*at].start.abs_diff(closed[at - 1].end))
        {
            closed[at - 1].end = closed.remove(at).end;
        }
    }

    /// Drops the spans that end at `until` or before.
    pub fn forget(&mut self, until: i64) {
        self.sessions.drain(..self.sessions.partition_point(|it| it.end <= until));
        self.closed_early.retain(|it| it.end > until);
    }
}

/// The spans that are being changed, so that a group's are not written again for each of its windows.
#[derive(Default)]
pub(super) struct ChangedSpans {
    groups: HashMap<Vec<u8>, Spans>,
    bytes: usize,
}

impl ChangedSpans {
    pub fn of(&mut self, state: &mut State, group: &[u8]) -> Result<&mut Spans> {
        if !self.groups.contains_key(group) {
            if self.bytes >= MOST_HELD_BYTES {
                self.save(state)?;
            }
            let spans = Spans::get(state, group)?;
            self.bytes += group.len() + spans.bytes();
            self.groups.insert(group.to_vec(), spans);
        }
        Ok(self.groups.get_mut(group).expect("the group has just been added"))
    }

    pub fn save(&mut self, state: &mut State) -> Result<()> {
        self.bytes = 0;
        self.groups.drain().try_for_each(|(group, spans)| spans.set(state, &group))
    }
}
