//! What is still on its way to a processor with named inputs.
//!
//! Such a processor waits at one input for what comes at another, and must not give up on a FlowFile
//! that is only queued further upstream.

use super::Session;
use crate::flow::BackPressure;
use crate::store::QueueRef;

/// A connection from which FlowFiles can get to the processor.
#[derive(Clone)]
pub(crate) struct Upstream {
    pub queue: QueueRef,
    pub limit: Option<BackPressure>,
}

pub(crate) enum Backlog {
    None,
    /// The oldest FlowFile entered the flow at this time, in milliseconds since 1970.
    Since(i64),
    /// There may be more of it outside the flow, which back pressure or an error keeps a source from taking.
    Unknown,
}

impl Upstream {
    /// A queue that holds up its source is seldom quite full, since its processor takes whole batches.
    fn is_large(&self) -> bool {
        let depth = self.queue.depth();
        let is_half_of = |limit: BackPressure| {
            depth.count > limit.count.get() / 2 || depth.bytes > limit.size.bytes() / 2
        };
        self.queue.has_swapped() || self.limit.is_some_and(is_half_of)
    }
}

impl Session<'_> {
    /// What the connections hold that lead to the processor, directly or not.
    pub(crate) fn backlog(&self) -> Backlog {
        let upstream = &self.wiring.upstream;
        if self.limits.is_stalled_upstream || upstream.iter().any(Upstream::is_large) {
            return Backlog::Unknown;
        }
        let oldest = self.store().look(|memory| {
            upstream.iter().filter_map(|it| memory.oldest_entry_date(it.queue.name())).min()
        });
        oldest.map_or(Backlog::None, Backlog::Since)
    }
}
