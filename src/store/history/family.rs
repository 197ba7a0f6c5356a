//! Which FlowFiles were purged, and which others held the same data.
//!
//! The others are a purged FlowFile's ancestors, its descendants, and whatever its ancestors became
//! on another path. Its siblings in a split hold other bytes, so they are left out.

use super::{Archive, Queued, Recorded, Run};
use crate::store::error::Result;
use crate::store::format::{Event, IdRange, Note};
use crate::store::ranges::Ranges;

/// A FlowFile that a transaction created from another.
struct Birth {
    id: u64,
    parent: u64,
    /// Whether it is a copy of its parent, and not a piece.
    is_copy: bool,
}

impl Archive {
    /// The FlowFiles that were purged after frame `since`, with those that held the same data.
    pub(super) fn purged_family(&self, since: u64) -> Result<Ranges> {
        let mut later = self.purged(since)?;
        let mut family = later.clone();
        let forks = self.add_ancestors(&mut family)?;
        self.add_descendants(&mut later, &family, &forks)?;
        later.iter().for_each(|ids| _ = family.add(ids));
        Ok(family)
    }

    fn purged(&self, since: u64) -> Result<Ranges> {
        let mut purged = Ranges::default();
        for first in self.segments_after(since) {
            let segment = self.segment(first)?;
            let commands = segment.transactions().filter(|it| it.frame() > since && it.is_command);
            for recorded in commands.filter_map(|it| it.read()) {
                if !recorded.notes.iter().any(|(note, _)| *note == Note::Purged) {
                    continue;
                }
                // A purge takes the whole queue, and puts back what it did not choose.
                let mut stayed = Ranges::default();
                for id in recorded.sent.iter().flat_map(|sent| self.ids_sent(sent)) {
                    stayed.insert(id);
                }
                let resident = recorded.inputs.iter().map(|it| IdRange::from(it.flowfile.id));
                for ids in resident.chain(recorded.drained().flat_map(|run| self.ids_in(run))) {
                    stayed.gaps(ids.into()).for_each(|ids| _ = purged.add(ids));
                }
            }
        }
        Ok(purged)
    }

    /// Adds the parents of `family` to it, and theirs. Returns the frames that created one of them.
    pub fn add_ancestors(&self, family: &mut Ranges) -> Result<Ranges> {
        let mut makers = Ranges::default();
        for (first, touched) in self.index().rev() {
            if !family.overlaps(touched.others) {
                continue;
            }
            let segment = self.segment(first)?;
            for head in Vec::from_iter(segment.transactions()).iter().rev() {
                let recorded = family.overlaps(head.others).then(|| head.read());
                let Some(recorded) = recorded.flatten() else { continue };
                // The same transaction may have created a clone's parent too, so repeat.
                let mut has_grown = true;
                while std::mem::take(&mut has_grown) {
                    let births = self.births(&recorded, &|ids| family.overlaps(ids));
                    for Birth { id, parent, .. } in births {
                        if family.contains(id) {
                            has_grown |= family.insert(parent);
                            makers.insert(recorded.frame);
                        }
                    }
                }
                let merges = self.merges(&recorded, &|merged| family.contains(merged));
                merges.for_each(|(_, members)| _ = family.add(members));
            }
        }
        Ok(makers)
    }

    /// Adds the descendants of `later` to it. Also adds the descendants of `ancestors`, except for
    /// an ancestor's siblings in a split. `forks` are the frames that created an ancestor.
    fn add_descendants(
        &self,
        later: &mut Ranges,
        ancestors: &Ranges,
        forks: &Ranges,
    ) -> Result<()> {
        let is_near = |later: &Ranges, ids: IdRange| later.overlaps(ids) || ancestors.overlaps(ids);
        for (first, touched) in self.index() {
            if !is_near(later, touched.inputs) && !is_near(later, touched.others) {
                continue;
            }
            for head in self.segment(first)?.transactions().filter(|it| !it.others.is_empty()) {
                let is_ours = head.inputs().chain([head.others]).any(|it| is_near(later, it));
                let Some(recorded) = is_ours.then(|| head.read()).flatten() else { continue };
                for (merged, members) in self.merges(&recorded, &|_| true) {
                    let is_aside = ancestors.overlaps(members) && !ancestors.contains(merged);
                    if is_aside || later.overlaps(members) {
                        later.insert(merged);
                    }
                }
                let has_siblings = forks.contains(recorded.frame);
                let mut has_grown = true;
                while std::mem::take(&mut has_grown) {
                    for Birth { id, parent, is_copy } in self.births(&recorded, &|_| true) {
                        let is_aside = ancestors.contains(parent) && !ancestors.contains(id);
                        if later.contains(parent) || is_aside && (is_copy || !has_siblings) {
                            has_grown |= later.insert(id);
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Of the staged runs, only those whose ids are `wanted` are read.
    fn births<'a>(
        &'a self,
        recorded: &'a Recorded,
        wanted: &dyn Fn(IdRange) -> bool,
    ) -> impl Iterator<Item = Birth> + use<'a> {
        let mut runs = Vec::new();
        for sent in &recorded.sent {
            let staged = sent.staged.iter().filter(|run| wanted(run.ids()));
            runs.extend(staged.map(|run| (run, recorded.is_fanned_out(sent))));
        }
        let rows = recorded.sent.iter().flat_map(|sent| &sent.rows);
        let rows = rows.filter(|(_, event)| *event != Event::Routed).map(|(it, event)| Birth {
            id: it.id(),
            parent: it.flowfile.parent.0,
            is_copy: *event != Event::Forked,
        });
        // An input whose outputs are staged is the last of its batch. If a run cannot be read, that
        // input counts as the parent of every id that the run may have held.
        let splitter = recorded.inputs.last().map_or(0, Queued::id);
        let staged = runs.into_iter().flat_map(move |(run, is_fanned_out)| {
            let bounds = run.ids();
            let all = self.read(run).flat_map(move |queued| {
                let found = queued.map(|it| (it.flowfile.id.into(), it.flowfile.parent.0));
                let (ids, parent): (IdRange, _) = found.unwrap_or((bounds, splitter));
                ids.iter().map(move |id| (id.0, parent))
            });
            all.filter(|(id, _)| *id >= recorded.first_new).map(move |(id, parent)| Birth {
                id,
                parent,
                is_copy: is_fanned_out || parent >= recorded.first_new,
            })
        });
        let dropped = recorded.notes.iter().flat_map(|(note, ids)| {
            let parent = if let Note::DroppedNew(_, parent) = note { *parent } else { 0 };
            let ids = ids.ranges().filter(move |_| parent != 0).flat_map(IdRange::iter);
            ids.map(move |id| Birth { id: id.0, parent, is_copy: false })
        });
        rows.chain(staged).chain(dropped).filter(|birth| birth.parent != 0)
    }

    /// The `wanted` FlowFiles that the transaction joined, each with its members a few at a time.
    fn merges<'a>(
        &'a self,
        recorded: &'a Recorded,
        wanted: &dyn Fn(u64) -> bool,
    ) -> impl Iterator<Item = (u64, IdRange)> + use<'a> {
        let resident = recorded.notes.iter().filter_map(|(note, ids)| match note {
            Note::Merged(merged) if wanted(*merged) => Some((*merged, ids)),
            _ => None,
        });
        let swapped = recorded.drained().filter_map(|run| Some((recorded.made_of(run)?, run)));
        let swapped = Vec::from_iter(swapped.filter(|(merged, _)| wanted(*merged))).into_iter();
        let resident = Vec::from_iter(resident).into_iter();
        (resident.flat_map(|(merged, ids)| ids.ranges().map(move |ids| (merged, ids))))
            .chain(swapped.flat_map(|(merged, run)| self.ids_in(run).map(move |ids| (merged, ids))))
    }

    /// The FlowFiles in a swap file. If it is damaged or gone, all that it may have held.
    fn ids_in(&self, run: &Run) -> impl Iterator<Item = IdRange> + use<'_> {
        let bounds = run.ids();
        self.read(run).map(move |queued| queued.map_or(bounds, |it| it.flowfile.id.into()))
    }
}
