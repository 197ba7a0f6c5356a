//! Following one FlowFile's family through the history.
//!
//! Only the family is rebuilt. A segment's name and a frame's start say which FlowFiles they
//! concern, so the rest of the history is passed over.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};

use super::ancestry::{self, Parents};
use super::failures;
use super::outputs::{IdSet, Output, own_name};
use super::steps::{self, Input};
use super::{Event, Lineage, LineageStep, Relative};
use crate::engine::QueueName;
use crate::flow::words::listed;
use crate::model::{FlowFile, FlowFileId};
use crate::store::history::{Archive, Queued, Recorded, Run};
use crate::store::{IdRange, Note, Ranges};

/// The most FlowFiles in a lineage.
const MOST_FLOWFILES: usize = 10_000;
/// The most steps of one FlowFile. The first and the last steps are kept, half each.
const MOST_STEPS: usize = 200;

/// What it takes to replay a step: a FlowFile, and the queue that it stood in.
pub(crate) struct Again {
    pub queue: String,
    pub flowfile: FlowFile,
}

#[derive(Default)]
struct Member {
    relative: Relative,
    /// Whether its descendants belong to the lineage. Those of an ancestor do not.
    is_followed: bool,
    /// How many children are in the lineage: those that did not fail, and those that did.
    children: [usize; 2],
    /// As it was last queued, and whether it has been taken since.
    last: Option<Queued>,
    is_queued: bool,
    is_born: bool,
    has_gap: bool,
}

struct Trace<'a> {
    archive: &'a Archive,
    id: u64,
    limit: usize,
    /// The FlowFiles that failed or led to a failure. They have a limit of their own.
    failed: &'a Ranges,
    family: BTreeMap<u64, Member>,
    /// The family as a snapshot has it, with the first frame after that.
    snapshot: (u64, BTreeMap<u64, Queued>),
    /// By step, for the FlowFile `id`.
    again: BTreeMap<u64, Again>,
}

/// The lineage of the FlowFile `id`, with `limit` children of each and members of each merge, and
/// the steps that it can be replayed from.
pub(crate) fn trace(
    archive: &Archive,
    id: u64,
    limit: usize,
) -> Result<(Lineage, BTreeMap<u64, Again>)> {
    let limit = limit.min(MOST_FLOWFILES);
    let traced = trace_with(archive, id, limit, &Ranges::default())?;
    if limit == 0 || traced.0.flowfiles.iter().all(|it| it.more_children == 0) {
        return Ok(traced);
    }
    // Finding the failures among all descendants costs more, so it waits until some are left out.
    let failed = failures::below(archive, id)?;
    if failed.is_empty() { Ok(traced) } else { trace_with(archive, id, limit, &failed) }
}

fn trace_with(
    archive: &Archive,
    id: u64,
    limit: usize,
    failed: &Ranges,
) -> Result<(Lineage, BTreeMap<u64, Again>)> {
    let family = ancestry::of(archive, id, limit)?.into_iter();
    let family = family.map(|(member, parents)| (member, Member::new(parents, member == id)));
    let (snapshot, again) = Default::default();
    let mut trace = Trace { archive, id, limit, failed, family: family.collect(), snapshot, again };
    for (first, touched) in archive.index() {
        let mut open = trace.open();
        if !open.has_any(touched.inputs) && !trace.family.has_any(touched.others) {
            continue;
        }
        let mut bounds = bounds_of(&open);
        for head in archive.segment(first)?.transactions() {
            let is_near = |ids: &IdRange| ids.start < bounds.end && bounds.start < ids.end;
            let is_taken = head.inputs().filter(is_near).any(|ids| open.has_any(ids));
            if !is_taken && !trace.family.has_any(head.others) {
                continue;
            }
            let input = |id, arrived| trace.input(id, arrived, head.frame());
            if let Some(recorded) = head.read_with(input) {
                trace.follow(&recorded);
                open = trace.open();
                bounds = bounds_of(&open);
            }
        }
    }
    trace.finish()
}

fn bounds_of(ids: &BTreeSet<u64>) -> IdRange {
    ids.first().into_iter().chain(ids.last()).map(|id| FlowFileId(*id)).collect()
}

impl Member {
    fn new(Parents { ids, more }: Parents, is_followed: bool) -> Self {
        let relative = Relative { parents: ids, more_parents: more, ..Relative::default() };
        Self { relative, is_followed, ..Self::default() }
    }

    /// Notes that it is in a queue since `arrived`.
    fn seen(&mut self, arrived: u64) {
        self.has_gap |= self.last.as_ref().is_some_and(|last| last.arrival.frame != arrived);
    }
}

impl Trace<'_> {
    /// The members of the family that may be in a queue.
    fn open(&self) -> BTreeSet<u64> {
        let open = self.family.iter().filter(|(_, it)| it.is_queued || it.last.is_none());
        open.map(|(id, _)| *id).collect()
    }

    /// One of the family as frame `arrived` queued it, for frame `now`.
    fn input(&mut self, id: FlowFileId, arrived: u64, now: u64) -> Option<Queued> {
        let is_it = |queued: &&Queued| queued.arrival.frame == arrived;
        let last = self.family.get(&id.0)?.last.as_ref().filter(is_it).cloned();
        if last.as_ref().is_some_and(|last| last.is_known) {
            return last;
        }
        let archive = self.archive;
        let family = &self.family;
        let is_new = |first: &u64| *first > arrived && *first != self.snapshot.0;
        if let Some(first) = archive.snapshot_before(now).filter(is_new) {
            let queues = archive.queues_before(first).ok().flatten();
            let found = queues.iter().flat_map(|it| it.find(archive, |ids| family.has_any(ids)));
            self.snapshot = (first, found.map(|(_, it)| (it.id(), it)).collect());
        }
        self.snapshot.1.get(&id.0).filter(is_it).cloned().or(last)
    }

    fn follow(&mut self, recorded: &Recorded) {
        let inputs = self.inputs(recorded);
        self.adopt(recorded, &inputs);
        let outputs = recorded.outputs(self.archive, &self.family).into_iter();
        let outputs: BTreeMap<_, _> = outputs.map(|output| (output.id(), output)).collect();
        for id in inputs.keys().chain(outputs.keys()).collect::<BTreeSet<_>>() {
            let input = inputs.get(id);
            let output = outputs.get(id);
            if output.is_none() && recorded.may_hide(self.archive, *id) {
                self.family.entry(*id).and_modify(|member| member.has_gap = true);
                continue;
            }
            let parent = output.and_then(Output::parent);
            let sent = parent.and_then(|parent| outputs.get(&parent)).map(|it| &it.queued);
            let taken = inputs.get(&parent.unwrap_or(*id)).map(|it| &it.queued);
            // A fan-out clones what the step made, and all else starts from what it took.
            let before = match output.and_then(|it| it.birth) {
                Some(Event::Cloned) => sent.filter(|it| it.is_known).or(taken),
                Some(Event::Replayed) => output.map(|it| &it.queued),
                _ => taken,
            };
            let step = steps::step(recorded, *id, input, output, before);
            self.record(*id, step, input, output);
        }
    }

    /// Those of the family that the transaction took.
    fn inputs<'r>(&self, recorded: &'r Recorded) -> BTreeMap<u64, Input<'r>> {
        let mut inputs = BTreeMap::new();
        let is_ours = |queued: &Queued| self.family.contains_key(&queued.id());
        for take in &recorded.takes {
            let queue = take.queue.as_str();
            for queued in recorded.inputs[take.inputs.clone()].iter().filter(|it| is_ours(it)) {
                let merged_into = recorded.merged_into(queued.id());
                inputs.insert(queued.id(), Input { queue, queued: queued.clone(), merged_into });
            }
            for run in take.drained.iter().filter(|run| self.family.has_any(run.ids())) {
                let merged_into = recorded.made_of(run);
                for queued in self.archive.read_whole(run).filter(is_ours) {
                    inputs.insert(queued.id(), Input { queue, queued, merged_into });
                }
            }
        }
        inputs
    }

    fn is_followed(&self, id: u64) -> bool {
        self.family.get(&id).is_some_and(|member| member.is_followed)
    }

    /// Adds the FlowFiles that the transaction created from followed members to the family.
    fn adopt(&mut self, recorded: &Recorded, inputs: &BTreeMap<u64, Input>) {
        for (id, input) in inputs {
            if let Some(merged) = input.merged_into.filter(|_| self.is_followed(*id)) {
                let all = || recorded.members(self.archive, merged, 0);
                let member = self.family.entry(merged).or_insert_with(|| Member::new(all(), true));
                member.relative.parents.push(*id);
                member.relative.more_parents = member.relative.more_parents.saturating_sub(1);
            }
        }
        for (id, parent) in self.children(recorded, inputs) {
            let is_full = self.family.len() >= MOST_FLOWFILES;
            if !self.is_followed(parent) || self.family.contains_key(&id) {
                continue;
            }
            let Some(member) = self.family.get_mut(&parent) else { continue };
            let has_failed = self.failed.contains(id);
            let children = &mut member.children[usize::from(has_failed)];
            if *children >= self.limit || is_full {
                member.relative.more_children += 1;
                member.relative.more_failed += u64::from(has_failed);
            } else {
                *children += 1;
                self.family.insert(id, Member::new(Parents { ids: vec![parent], more: 0 }, true));
            }
        }
    }

    /// The FlowFiles that the transaction created, with their parents, oldest first. For a split
    /// that was too large for memory, returns only the first children and the first failed ones,
    /// and counts the rest.
    fn children(
        &mut self,
        recorded: &Recorded,
        inputs: &BTreeMap<u64, Input>,
    ) -> BTreeMap<u64, u64> {
        let archive = self.archive;
        let mut children = BTreeMap::new();
        let link = |output: Output| Some((output.id(), output.parent()?));
        // An input whose outputs are staged is the last of its batch.
        let splitter = recorded.inputs.last().map(Queued::id).filter(|_| !recorded.is_merge());
        let is_ours = match splitter {
            Some(id) => self.is_followed(id),
            None => inputs.keys().any(|id| self.is_followed(*id)),
        };
        let is_wanted = |run: &&Run| is_ours && run.ids().end > recorded.first_new;
        let mut unread = 0;
        let mut failed = 0;
        for sent in &recorded.sent {
            let made = sent.rows.iter().filter(|(it, _)| it.id() >= recorded.first_new);
            children.extend(made.filter_map(|row| link(recorded.row(sent, row))));
            let mut read = 0;
            for run in sent.staged.iter().filter(is_wanted) {
                let links = recorded.staged(archive, sent, run).filter_map(link);
                if splitter.is_none() {
                    children.extend(links.filter(|(_, parent)| {
                        self.is_followed(*parent) || *parent >= recorded.first_new
                    }));
                } else if read < self.limit {
                    let before = children.len();
                    children.extend(links);
                    read += children.len() - before;
                    let lost = run.left().count.saturating_sub((children.len() - before) as u64);
                    unread += if recorded.is_fanned_out(sent) { 0 } else { lost };
                } else if !recorded.is_fanned_out(sent) {
                    unread += run.left().count;
                    if !self.failed.overlaps(run.ids()) {
                        continue;
                    }
                    for (id, parent) in links.filter(|(id, _)| self.failed.contains(*id)) {
                        failed += 1;
                        if failed <= self.limit {
                            children.insert(id, parent);
                            unread -= 1;
                        }
                    }
                }
            }
        }
        if let Some(splitter) = splitter.and_then(|id| self.family.get_mut(&id)) {
            splitter.relative.more_children += unread;
            splitter.relative.more_failed += failed.saturating_sub(self.limit) as u64;
        }
        for (note, ids) in &recorded.notes {
            if let Note::DroppedNew(_, parent) = note
                && let Some(member) = self.family.get_mut(parent).filter(|it| it.is_followed)
            {
                let mut ids = ids.ranges().flat_map(IdRange::iter);
                children.extend(ids.by_ref().take(self.limit).map(|id| (id.0, *parent)));
                member.relative.more_children += ids.count() as u64;
            }
        }
        children
    }

    fn record(
        &mut self,
        id: u64,
        mut step: LineageStep,
        input: Option<&Input>,
        output: Option<&Output>,
    ) {
        let Some(member) = self.family.get_mut(&id) else { return };
        let queued = output.and_then(|output| Some((output.queue?, &output.queued)));
        let taken = input.map(|input| (input.queue, &input.queued));
        taken.iter().for_each(|(_, taken)| member.seen(taken.arrival.frame));
        member.is_born |= output.is_some_and(|output| output.birth.is_some());
        member.is_queued = queued.is_some();
        member.relative.erased |= queued.iter().chain(&taken).any(|(_, it)| it.erased.is_some());
        member.last = queued.or(taken).map(|(_, queued)| queued.clone());
        let is_command = step.version.is_none();
        if is_command && step.from == step.to {
            // The command chose other FlowFiles of the queue, and put this one back.
            return;
        }

        let verdict =
            failures::verdict(step.relationship.as_deref(), step.to.as_deref(), is_command);
        member.relative.failed = verdict.unwrap_or(member.relative.failed);
        let start = if is_command { queued.or(taken) } else { taken.or(queued) };
        let mut again = start.filter(|(_, queued)| queued.is_known);
        again.take_if(|(queue, _)| is_command && own_name(queue).is_some());
        step.replayable = again.is_some();
        let mut again =
            again.map(|(queue, it)| Again { queue: queue.into(), flowfile: it.flowfile.clone() });
        let steps = &mut member.relative.steps;
        // A sink or a merger holds a FlowFile first, and that is one step with what follows.
        let is_same_step = |last: &mut LineageStep| {
            last.event == Event::Held && last.by == step.by && last.to == step.from
        };
        if let Some(held) = steps.pop_if(is_same_step) {
            step.from = held.from;
            step.replayable = held.replayable;
            again = (id == self.id).then(|| self.again.remove(&held.step)).flatten();
        }
        if steps.len() >= MOST_STEPS {
            let left_out = steps.remove(MOST_STEPS / 2);
            self.again.retain(|step, _| id != self.id || *step != left_out.step);
            member.relative.more_steps += 1;
        }
        self.again.extend(again.filter(|_| id == self.id).map(|again| (step.step, again)));
        steps.push(step);
    }

    fn finish(mut self) -> Result<(Lineage, BTreeMap<u64, Again>)> {
        let archive = self.archive;
        let open = self.open();
        for (queue, queued) in archive.present().find(archive, |ids| open.has_any(ids)) {
            let Some(member) = self.family.get_mut(&queued.id()) else { continue };
            member.seen(queued.arrival.frame);
            member.relative.failed |= QueueName::is_dead_letters(queue);
            member.relative.waiting_in = Some(queue.into());
            member.last = Some(queued);
        }
        let is_cut = self.family.values().any(|member| !member.is_born);
        let asked = &self.family[&self.id];
        let start = if is_cut { start_of(archive)? } else { None };
        let start = start.map_or("which is empty".into(), |time| format!("which starts at {time}"));
        if asked.last.is_none() && asked.relative.steps.is_empty() {
            bail!("FlowFile {} is in no queue, and not in the history, {start}", self.id);
        }

        let gap = |is_so: &dyn Fn(&Member) -> bool, sentence: &dyn Fn(String) -> String| {
            let ids = self.family.iter().filter(|(_, it)| is_so(it));
            let ids: Vec<_> = ids.map(|(id, _)| format!("#{id}")).collect();
            (!ids.is_empty()).then(|| sentence(listed(ids, "and")))
        };
        let is_lost = |it: &Member| it.has_gap || it.is_queued && it.relative.waiting_in.is_none();
        let cut = [
            gap(&|it| !it.is_born, &|ids| {
                format!("The first steps of {ids} are not in the history, {start}.")
            }),
            gap(&is_lost, &|ids| format!("Later steps of {ids} are missing from the history.")),
        ];
        let flowfiles = self.family.into_iter().map(|(id, Member { relative, last, .. })| {
            let attributes = last.filter(|last| last.is_known).map(|last| {
                last.flowfile.all_attributes().map(|(name, it)| (name.into(), it.into())).collect()
            });
            let uuid = archive.store().uuid(FlowFileId(id)).to_string();
            Relative { id, uuid, attributes, ..relative }
        });
        let flowfiles = failures::first(flowfiles.collect());
        let cut = cut.into_iter().flatten().collect();
        Ok((Lineage { id: self.id, flowfiles, cut }, self.again))
    }
}

/// The time of the oldest transaction.
fn start_of(archive: &Archive) -> Result<Option<String>> {
    for (first, _) in archive.index() {
        if let Some(oldest) = archive.segment(first)?.transactions().find_map(|it| it.read()) {
            return Ok(Some(super::time(oldest.time)));
        }
    }
    Ok(None)
}
