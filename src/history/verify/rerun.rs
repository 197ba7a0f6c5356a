//! Running one recorded transaction again.

use std::collections::BTreeSet;

use anyhow::Result;
use foldhash::HashSet;

use super::Tally;
use super::compare::{self, Compared, Outputs};
use super::runners::{Mode, Runner};
use crate::engine::{DryRun, QueueKind, QueueName, StepInput};
use crate::flow::words::listed;
use crate::history::outputs::{dropped_by, own_name, relationship_of};
use crate::model::FlowFile;
use crate::processor::bins::SHARED_QUEUE;
use crate::processor::changes::Changes;
use crate::processor::notices::PENDING;
use crate::processor::{Relationship, Route};
use crate::store::history::{Archive, Queued, Recorded, Sent, Take};
use crate::store::{self, IdRange, Note, Put};

const NOT_KEPT: &str = "what it took or gave is no longer kept";
const NOT_TAKEN: &str = "the processor now leaves the FlowFile in its queue";

/// A FlowFile whose step differs, and how.
type Differs = Option<(u64, Vec<String>)>;

pub(super) struct Rerun<'a> {
    pub archive: &'a Archive,
    pub recorded: &'a Recorded,
    pub runner: &'a Runner,
    /// The FlowFiles whose steps count, if not all do.
    pub only: Option<&'a BTreeSet<u64>>,
    pub tally: &'a mut Tally,
}

impl<'a> Rerun<'a> {
    pub fn run(mut self) -> Result<Differs> {
        let recorded = self.recorded;
        let mut ours = recorded.inputs.iter().chain(recorded.rows()).map(Queued::id);
        let first = ours.find(|id| self.counts(*id));
        let is_own = |take: &Take| own_name(&take.queue).is_some();
        let differs = match &self.runner.mode {
            Mode::Missing => {
                first.map(|id| (id, vec!["the flow no longer has this processor".into()]))
            }
            Mode::Skipped(reason) => {
                self.skip_all(reason);
                None
            }
            Mode::Ready(dry_run) if recorded.takes.iter().any(is_own) => self.bins(dry_run)?,
            // The record says which FlowFiles share a bin, so only the merge itself is run again.
            Mode::Ready(dry_run) if dry_run.merges() => None,
            Mode::Ready(dry_run) => self.batch(dry_run)?,
        };
        Ok(differs.or_else(|| Some((first?, vec![self.rewired()?]))))
    }

    fn counts(&self, id: u64) -> bool {
        self.only.is_none_or(|only| only.contains(&id))
    }

    fn skip(&mut self, reason: &'static str, count: u64) {
        if count > 0 {
            *self.tally.not_run.entry(reason).or_default() += count;
        }
    }

    /// Counts the FlowFiles that came to a processor which is not run, or that a source created.
    fn skip_all(&mut self, reason: &'static str) {
        let recorded = self.recorded;
        let takes = recorded.takes.iter().filter(|take| own_name(&take.queue).is_none());
        let taken = takes.flat_map(|take| &recorded.inputs[take.inputs.clone()]);
        let is_made = |sent: &&Sent| recorded.takes.is_empty() && !recorded.is_fanned_out(sent);
        let made = recorded.sent.iter().filter(is_made).flat_map(Sent::flowfiles);
        self.skip(reason, taken.chain(made).filter(|it| self.counts(it.id())).count() as u64);
    }

    /// Counts the outcome of one step.
    fn count(&mut self, id: u64, result: Compared) -> Differs {
        match result {
            Compared::Same => self.tally.same += 1,
            Compared::Unknown => self.skip(NOT_KEPT, 1),
            Compared::Differs(what) => return Some((id, what)),
        }
        None
    }

    /// Runs a processor that looks at one FlowFile at a time.
    fn batch(&mut self, dry_run: &DryRun) -> Result<Differs> {
        let recorded = self.recorded;
        let store = &*self.runner.store;
        let untimely = self.untimely();
        let mut inputs = Vec::new();
        for input in &recorded.inputs {
            match input.id() {
                id if !self.counts(id) => {}
                id if untimely.contains(&id) => self.skip("it expired, or its loop was full", 1),
                _ if !input.is_known => self.skip(NOT_KEPT, 1),
                // The inputs keep their recorded order, whatever the queue's order is.
                _ => inputs.push(input.clone().in_place(inputs.len())),
            }
        }
        let mut before = self.before();
        let mut all = recorded.inputs.iter().map(Queued::id);
        let mut rest = &inputs[..];
        let mut made = recorded.rows().map(Queued::id);
        let next_id = made.find(|id| *id >= recorded.first_new).unwrap_or(recorded.first_new);
        let time = recorded.time;
        while let Some(first) = rest.first().map(Queued::id) {
            let step = StepInput { own_queue: None, inputs: rest, runs: &[], time, next_id };
            let ran = dry_run.run(&step, |used, changes| -> store::Result<_> {
                let mut now = outputs_of(changes, recorded.first_new, store);
                for input in &rest[..used] {
                    let id = input.id();
                    all.by_ref().take_while(|it| *it != id).for_each(|it| before.skip(it));
                    let result = match before.compare(&mut now, id, store)? {
                        Compared::Differs(_) if !self.is_kept([&input.flowfile]) => {
                            Compared::Unknown
                        }
                        result => result,
                    };
                    if let Some(differs) = self.count(id, result) {
                        return Ok((used, Some(differs)));
                    }
                }
                Ok((used, None))
            });
            match unless_failed(ran)? {
                Err(what) => return Ok(Some((first, what))),
                Ok((0, _)) => return Ok(Some((first, vec![NOT_TAKEN.into()]))),
                Ok((used, None)) => rest = &rest[used..],
                Ok((_, differs)) => return Ok(differs),
            }
        }
        Ok(None)
    }

    /// The inputs that the processor never saw, for reasons of timing.
    fn untimely(&self) -> HashSet<u64> {
        let expired = self.recorded.notes.iter().filter(|(note, _)| *note == Note::Expired);
        let expired = expired.flat_map(|(_, ids)| ids.ranges()).flat_map(IdRange::iter);
        let dead = self.recorded.sent.iter().filter(|it| QueueName::is_dead_letters(&it.queue));
        let overflowed = dead.flat_map(Sent::flowfiles).filter(|it| {
            let reason = it.flowfile.attributes.get("error.message");
            reason.is_some_and(|reason| reason.starts_with("the loop through "))
        });
        expired.map(|id| id.0).chain(overflowed.map(Queued::id)).collect()
    }

    /// What the transaction sent and dropped, without the clones of a fan-out.
    fn before(&self) -> Outputs<'a> {
        let recorded = self.recorded;
        let archive = self.archive;
        let mut outputs = Outputs::new(recorded.first_new);
        for sent in recorded.sent.iter().filter(|sent| !recorded.is_fanned_out(sent)) {
            // The engine adds the notices of `on_failure`, and the processor has no part in them.
            if own_name(&sent.queue) == Some(PENDING) {
                continue;
            }
            let relationship = relationship_of(&sent.queue).unwrap_or_default();
            let rows = sent.flowfiles().cloned();
            outputs.add(relationship, rows, &sent.staged, move |run| archive.read(run));
        }
        outputs.add_dropped(&recorded.notes);
        outputs
    }

    /// Joins each bin again.
    fn bins(&mut self, dry_run: &DryRun) -> Result<Differs> {
        let recorded = self.recorded;
        let store = &*self.runner.store;
        // What leaves a shared queue only moves to the queue of its bin.
        let is_shared =
            |take: &Take| own_name(&take.queue).is_some_and(|it| it.starts_with(SHARED_QUEUE));
        for take in recorded.takes.iter().filter(|take| !is_shared(take)) {
            let members = &recorded.inputs[take.inputs.clone()];
            let merged = members.iter().find_map(|it| recorded.merged_into(it.id()));
            let Some(id) = merged.or_else(|| recorded.made_of(take.drained.first()?)) else {
                let failed = members.iter().filter(|it| self.counts(it.id())).count();
                self.skip("its bin could not be joined", failed as u64);
                continue;
            };
            if !self.counts(id) {
                continue;
            }
            let old = recorded.outputs(self.archive, &BTreeSet::from([id])).pop();
            let Some(old) = old.filter(|_| members.iter().all(|member| member.is_known)) else {
                self.skip(NOT_KEPT, 1);
                continue;
            };
            let own_queue = own_name(&take.queue);
            let Recorded { time, .. } = *recorded;
            let step =
                StepInput { own_queue, inputs: members, runs: &take.drained, time, next_id: id };
            let ran = dry_run.run(&step, |_, changes| match find(&changes.puts, id, store) {
                Some(new) if old.queued.is_known => {
                    compare::flowfiles(&old.queued.flowfile, &new, store)
                }
                _ if changes.tally.sent[Route::SUCCESS.0] > 0 => Ok(Compared::Same),
                _ => Ok(Compared::Differs(vec!["the bin is not joined now".into()])),
            });
            let result = match unless_failed(ran).map(|it| it.unwrap_or_else(Compared::Differs)) {
                Ok(Compared::Differs(_)) | Err(_) if !self.is_bin_kept(take, members) => {
                    Compared::Unknown
                }
                result => result?,
            };
            if let Some(differs) = self.count(id, result) {
                return Ok(Some(differs));
            }
        }
        Ok(None)
    }

    fn is_kept<'f>(&self, flowfiles: impl IntoIterator<Item = &'f FlowFile>) -> bool {
        let mut reader = self.archive.reader();
        flowfiles.into_iter().all(|flowfile| reader.verify(&flowfile.content).is_ok())
    }

    fn is_bin_kept(&self, take: &Take, members: &[Queued]) -> bool {
        let mut swapped = take.drained.iter().flat_map(|run| self.archive.read(run));
        let mut reader = self.archive.reader();
        let mut is_whole = |it: Queued| it.is_known && reader.verify(&it.flowfile.content).is_ok();
        self.is_kept(members.iter().map(|member| &member.flowfile))
            && swapped.all(|member| member.is_ok_and(&mut is_whole))
    }

    /// Says so if a relationship that was used leads elsewhere in the flow that was given.
    fn rewired(&self) -> Option<String> {
        let (flow, number) = self.runner.given.as_ref()?;
        let processors = flow.processors();
        let recorded = self.recorded;
        let queues =
            recorded.sent.iter().filter_map(|sent| match QueueName::parse(&sent.queue)?.kind {
                QueueKind::Connection { relationship, to, .. } => Some((relationship, Some(to))),
                _ => None,
            });
        let dropped =
            recorded.notes.iter().filter_map(|(note, _)| Some((dropped_by(note)?.0, None)));
        let used: BTreeSet<_> = queues.chain(dropped).collect();
        used.iter().find_map(|(relationship, _)| {
            let renamed = |name: &'a str| {
                let is_there = processors.iter().any(|it| it.name == name);
                let heir =
                    processors.iter().find(|it| !is_there && it.was.as_deref() == Some(name));
                heir.map_or(name, |it| it.name.as_str())
            };
            let old =
                used.iter().filter(|(name, _)| name == relationship).filter_map(|(_, to)| *to);
            let outlet = (*number, processors[*number].spec.relationship(relationship));
            let new =
                flow.connections().iter().filter(|it| (it.from, Some(it.relationship)) == outlet);
            let ends: [BTreeSet<&str>; 2] =
                [old.map(renamed).collect(), new.map(|it| &*processors[it.to].name).collect()];
            let [old, new] = ends.each_ref().map(|ends| listed(ends, "and"));
            (ends[0] != ends[1])
                .then(|| format!("`{relationship}` led to {old}, and now leads to {new}"))
        })
    }
}

/// A processor that now fails counts as a difference. An error of the store stays an error.
fn unless_failed<T>(
    ran: crate::processor::Result<store::Result<T>>,
) -> Result<Result<T, Vec<String>>> {
    match ran {
        Ok(looked) => Ok(Ok(looked?)),
        Err(crate::processor::Error::Store(error)) => Err(error.into()),
        Err(error) => Ok(Err(vec![format!("the processor now fails: {error}")])),
    }
}

fn outputs_of<'p>(changes: &'p Changes, first_new: u64, store: &'p store::Store) -> Outputs<'p> {
    let mut outputs = Outputs::new(first_new);
    for put in &changes.puts {
        let relationship = relationship_of(put.queue.name()).unwrap_or(Relationship::FAILURE);
        let rows = put.flowfiles().map(|it| Queued::known(Default::default(), it.clone()));
        outputs.add(relationship, rows, &put.staged, move |run| store.read_run(run));
    }
    outputs.add_dropped(&changes.notes);
    outputs
}

/// The output called `id`.
fn find(puts: &[Put], id: u64, store: &store::Store) -> Option<FlowFile> {
    let runs = puts.iter().flat_map(|put| &put.staged).filter(|run| run.ids().contains(id));
    let staged = runs.flat_map(|run| store.read_run(run)).map_while(Result::ok);
    let row = puts.iter().flat_map(Put::flowfiles).find(|flowfile| flowfile.id.0 == id);
    row.cloned().or_else(|| staged.map(|it| it.flowfile).find(|it| it.id.0 == id))
}
