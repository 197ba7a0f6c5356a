//! Finding where a FlowFile came from. A parent is never younger than its child, so one pass from
//! the newest frame to the oldest finds them all.

use std::collections::{BTreeMap, BTreeSet};

use super::outputs::IdSet;
use crate::store::history::{Archive, Recorded};
use crate::store::{IdRange, Note, Result};

/// The most ancestors that are looked for.
const MOST_ANCESTORS: usize = 5000;

#[derive(Default)]
pub(super) struct Parents {
    pub ids: Vec<u64>,
    /// How many more there are.
    pub more: u64,
}

/// The FlowFile `id` and its ancestors, with at most `limit` members of each merge. A FlowFile that
/// was created before the history starts has no parents.
pub(super) fn of(archive: &Archive, id: u64, limit: usize) -> Result<BTreeMap<u64, Parents>> {
    let mut family = BTreeMap::from([(id, Parents::default())]);
    let mut unborn = BTreeSet::from([id]);
    for (first, touched) in archive.index().rev() {
        if !unborn.has_any(touched.others) {
            continue;
        }
        let segment = archive.segment(first)?;
        let makers: Vec<_> = segment.transactions().filter(|it| !it.others.is_empty()).collect();
        for head in makers.iter().rev() {
            let recorded = unborn.has_any(head.others).then(|| head.read());
            let Some(recorded) = recorded.flatten() else { continue };
            // The same transaction may have created a clone's parent too, so repeat.
            while let made = recorded.outputs(archive, &unborn)
                && made.iter().any(|output| output.birth.is_some())
            {
                for output in made.iter().filter(|output| output.birth.is_some()) {
                    let id = output.id();
                    let room = MOST_ANCESTORS.saturating_sub(family.len());
                    let parents = match output.parent() {
                        Some(parent) if room > 0 => Parents { ids: vec![parent], more: 0 },
                        Some(_) => Parents { ids: Vec::new(), more: 1 },
                        None => recorded.members(archive, id, limit.min(room)),
                    };
                    unborn.remove(&id);
                    for parent in parents.ids.iter().filter(|parent| **parent < id) {
                        family.entry(*parent).or_insert_with(|| {
                            unborn.insert(*parent);
                            Parents::default()
                        });
                    }
                    family.insert(id, parents);
                }
            }
        }
    }
    Ok(family)
}

impl Recorded {
    /// The FlowFiles that the transaction merged into `merged`, at most `limit` of them.
    pub(super) fn members(&self, archive: &Archive, merged: u64, limit: usize) -> Parents {
        let notes = self.notes.iter().filter(|(note, _)| *note == Note::Merged(merged));
        let resident = || notes.clone().flat_map(|(_, ids)| ids.ranges());
        let runs = || self.drained().filter(|run| self.made_of(run) == Some(merged));
        let swapped = runs().flat_map(|run| archive.read_whole(run)).map(|it| it.flowfile.id);
        let ids = resident().flat_map(IdRange::iter).chain(swapped);
        let ids: Vec<_> = ids.take(limit).map(|id| id.0).collect();
        let counts = resident().map(|it| it.end - it.start).chain(runs().map(|it| it.left().count));
        Parents { more: counts.sum::<u64>() - ids.len() as u64, ids }
    }
}
