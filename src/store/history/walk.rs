//! Going through all of the history in order, as recovery goes through the log. It holds what the
//! store had in memory at each moment, and no more.

use std::ops::{ControlFlow, RangeInclusive};

use super::{Archive, Queued, Recorded};
use crate::store::error::Error;
use crate::store::format::{Block, Frame};
use crate::store::memory::Memory;
use crate::store::replay::{Replay, ReplayError};

pub(super) struct Walk<'a> {
    archive: &'a Archive,
    replay: Replay<'a>,
    gaps: Vec<RangeInclusive<u64>>,
    /// The frame that should come next.
    due: Option<u64>,
    /// Whether the replay holds just what the store did.
    is_exact: bool,
}

impl Archive {
    /// Calls `visit` with each transaction, and the processor states before it. Returns the frames
    /// that are missing between the first and the last.
    pub fn walk<E: From<Error>>(
        &self,
        mut visit: impl FnMut(&Recorded, &Memory) -> Result<ControlFlow<()>, E>,
    ) -> Result<Vec<RangeInclusive<u64>>, E> {
        let mut walk = Walk::new(self);
        for (first, _) in self.index() {
            let flow = walk.segment(first, |_, recorded, states| {
                recorded.map_or(Ok(ControlFlow::Continue(())), |it| visit(it, states))
            })?;
            if flow.is_break() {
                return Ok(walk.gaps);
            }
        }
        walk.gaps.extend(walk.due.filter(|due| *due <= self.last).map(|due| due..=self.last));
        Ok(walk.gaps)
    }
}

impl<'a> Walk<'a> {
    pub fn new(archive: &'a Archive) -> Self {
        let replay = Replay::new(&archive.folder);
        Self { archive, replay, gaps: Vec::new(), due: None, is_exact: false }
    }

    /// Calls `visit` with each frame of the next segment, with its transaction if it holds one.
    pub fn segment<E: From<Error>>(
        &mut self,
        first: u64,
        mut visit: impl FnMut(&Block, Option<&Recorded>, &Memory) -> Result<ControlFlow<()>, E>,
    ) -> Result<ControlFlow<()>, E> {
        if !(self.is_exact && self.due == Some(first))
            && let Some(fresh) = self.archive.replay_from(first)?
        {
            self.replay = fresh;
            self.is_exact = true;
        }
        for block in self.archive.segment(first)?.blocks() {
            let Ok(frame) = block.decode() else { continue };
            let expected = self.due.replace(block.number + 1);
            let missing = expected.filter(|due| *due < block.number);
            self.gaps.extend(missing.map(|due| due..=block.number - 1));
            self.is_exact &= block.number == first || expected == Some(block.number);
            let recorded = self.recorded(block.number, &frame);
            if visit(&block, recorded.as_ref(), self.replay.states())?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
            match self.replay.apply(block.number, frame) {
                Err(ReplayError::Store(error)) => return Err(error.into()),
                applied => self.is_exact &= applied.is_ok(),
            }
            self.is_exact &= std::mem::take(&mut self.replay.gaps) == Default::default();
        }
        Ok(ControlFlow::Continue(()))
    }

    fn recorded(&self, number: u64, frame: &Frame) -> Option<Recorded> {
        let Frame::Transaction(record) = frame else { return None };
        let input = |id, arrived| {
            let found = self.replay.resident(id).filter(|(at, _)| at.frame == arrived);
            found.map(|(arrival, flowfile)| Queued::known(arrival, flowfile.clone()))
        };
        Recorded::new(self.archive.store(), number, record, input).ok()
    }
}
