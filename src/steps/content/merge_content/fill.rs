//! Putting FlowFiles into bins, and closing the bins that they fill.

use super::merger::Merger;
use super::reason::Reason;
use super::shared::SharedBin;
use crate::model::FlowFile;
use crate::processor::changes::Origin;
use crate::processor::{Requirement, Result, Session};
use crate::store::{Depth, QueueRef};

/// While this many open bins have a queue each, further bins share queues.
const MOST_OWN_QUEUES: usize = 1000;
/// How many FlowFiles of an abandoned queue one transaction takes.
const REFILL_BATCH: usize = 1000;

enum OpenBin {
    /// Its serial number.
    Own(u64),
    Shared(SharedBin),
}

impl Merger {
    pub(super) fn fill(&mut self, session: &mut Session) -> Result<()> {
        let Some((taken, from)) = session.take(session.room())? else { return Ok(()) };
        let mut key = Vec::new();
        let mut used = 0;
        while used < taken.len() && !self.shared.is_behind() {
            let flowfile = taken.get(used);
            if session.changes.admit(&from, flowfile, used as u32) {
                self.add(flowfile, used as u32, &mut key, session)?;
            }
            used += 1;
        }
        session.consume_input(taken, used);
        Ok(())
    }

    /// As [`Self::fill`], from a shared queue that was abandoned.
    pub(super) fn refill(&mut self, queue: &QueueRef, session: &mut Session) -> Result<()> {
        let taken = session.store().take(queue, REFILL_BATCH)?;
        let mut key = Vec::new();
        let mut used = 0;
        while used < taken.len() && !self.shared.is_behind() {
            let member = taken.get(used);
            match Requirement::first_unmet(&session.wiring.requires, member) {
                None => self.add(member, used as u32, &mut key, session)?,
                Some(unmet) => {
                    let reason = format!("{unmet}, but this version of the flow requires it");
                    session.changes.bury(member, Origin::input(used as u32), &reason);
                }
            }
            used += 1;
        }
        session.consume(taken, used);
        Ok(())
    }

    /// Adds input number `index` to its bin. `key` is only a buffer.
    fn add(
        &mut self,
        member: &FlowFile,
        index: u32,
        key: &mut Vec<u8>,
        session: &mut Session,
    ) -> Result<()> {
        self.key.write(member, key);
        match self.bin_with_room(key, member.content().len(), session)? {
            OpenBin::Own(serial) => {
                let bin = self.bins.get(serial);
                session.changes.keep(&bin.queue, member.clone(), Origin::input(index));
                bin.depth.count += 1;
                bin.depth.bytes += member.content().len();
                let depth = bin.depth;
                match self.limit_reached(depth, member) {
                    Some(reason) => self.bins.close(serial, reason, session),
                    None => Ok(()),
                }
            }
            OpenBin::Shared(mut bin) => {
                self.shared.add(&mut bin, key, member, index, session)?;
                let is_ready = self.config.has_minimum(bin.depth());
                match self.limit_reached(bin.depth(), member) {
                    None => self.shared.store(bin, key, is_ready, session),
                    reason => self.shared.remove(bin, key, reason, session),
                }
            }
        }
    }

    /// The open bin for `key`. If there is none with room for `len` more bytes, this starts one.
    fn bin_with_room(&mut self, key: &[u8], len: u64, session: &mut Session) -> Result<OpenBin> {
        if let Some(serial) = self.bins.find(key) {
            let depth = self.bins.get(serial).depth;
            if self.has_room(depth, len) {
                return Ok(OpenBin::Own(serial));
            }
            self.bins.close(serial, Reason::MaxSize, session)?;
        } else if let Some(bin) = self.shared.find(key, session)? {
            if self.has_room(bin.depth(), len) {
                return Ok(OpenBin::Shared(bin));
            }
            self.shared.remove(bin, key, Some(Reason::MaxSize), session)?;
        }
        while let Some(most) = self.config.max_bins
            && self.open_count() >= most.get()
        {
            self.evict_oldest(most.get(), session)?;
        }
        if self.bins.open_count() < MOST_OWN_QUEUES && !self.shared.may_have_leaving(key) {
            self.bins.start(key, session.now(), session).map(OpenBin::Own)
        } else {
            self.shared.start(key, session).map(OpenBin::Shared)
        }
    }

    fn has_room(&self, depth: Depth, len: u64) -> bool {
        let size = depth.bytes + depth.count * self.separator_len + len;
        self.config.max_size.is_none_or(|most| size <= most.bytes())
    }

    /// Why a bin closes that has this depth with its `latest` member.
    fn limit_reached(&self, depth: Depth, latest: &FlowFile) -> Option<Reason> {
        let config = &self.config;
        let pieces = || super::join::number(latest, "fragment.count").unwrap_or(0);
        let size = depth.bytes + (depth.count - 1) * self.separator_len;
        if config.defragment && depth.count >= pieces() {
            Some(Reason::Complete)
        } else if config.max_count.is_some_and(|most| depth.count >= most.get()) {
            Some(Reason::MaxCount)
        } else if config.max_size.is_some_and(|most| size >= most.bytes()) {
            Some(Reason::MaxSize)
        } else {
            None
        }
    }

    fn evict_oldest(&mut self, max_bins: usize, session: &mut Session) -> Result<()> {
        let shared = self.shared.oldest(session)?;
        match self.bins.oldest() {
            Some((opened, serial)) if shared.is_none_or(|shared| opened <= shared) => {
                self.bins.close(serial, Reason::MaxBins, session)?;
            }
            _ => self.shared.close_oldest(i64::MAX, 1, Reason::MaxBins, session)?,
        }
        self.evicted += 1;
        // The first, and then one for each tenfold, so that the log is not flooded.
        if self.evicted == 10u64.pow(self.evicted.ilog10()) {
            tracing::warn!(
                "{}: closed the oldest bin early, because the `max_bins` of {max_bins} was reached \
                 ({} so far); remove `max_bins` to keep every bin open",
                session.processor(),
                self.evicted
            );
        }
        Ok(())
    }
}
