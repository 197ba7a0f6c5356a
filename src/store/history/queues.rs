//! What the queues held at one moment.

use super::{Archive, Queued, Run};
use crate::store::format::IdRange;
use crate::store::memory::Memory;

/// For each queue: its name, what it had in memory, and its swap files.
pub(crate) struct QueueContents(Vec<(String, Vec<Queued>, Vec<Run>)>);

impl QueueContents {
    pub(in crate::store) fn of(memory: &Memory) -> Self {
        let queues = memory.queues().iter().map(|queue| {
            let resident = queue.in_memory().map(|(at, it)| Queued::known(at.arrival, it.clone()));
            (queue.shared.name().to_owned(), resident.collect(), queue.runs().cloned().collect())
        });
        Self(queues.collect())
    }

    pub(super) fn resident(&self) -> impl Iterator<Item = &Queued> {
        self.0.iter().flat_map(|(_, resident, _)| resident)
    }

    pub(super) fn runs(&self) -> impl Iterator<Item = &Run> {
        self.0.iter().flat_map(|(.., runs)| runs)
    }

    /// The FlowFiles whose ids are `wanted`, with their queues. Other swap files are not read.
    pub fn find<'a>(
        &'a self,
        archive: &'a Archive,
        wanted: impl Fn(IdRange) -> bool + Copy + 'a,
    ) -> impl Iterator<Item = (&'a str, Queued)> {
        let is_wanted = move |queued: &Queued| wanted(queued.flowfile.id.into());
        self.0.iter().flat_map(move |(queue, resident, runs)| {
            let runs = runs.iter().filter(move |run| wanted(run.ids()));
            let swapped = runs.flat_map(|run| archive.read_whole(run)).filter(is_wanted);
            let resident = resident.iter().filter(move |queued| is_wanted(queued)).cloned();
            resident.chain(swapped).map(move |queued| (queue.as_str(), queued))
        })
    }
}
