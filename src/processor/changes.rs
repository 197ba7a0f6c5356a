//! The FlowFiles that a transaction, or one step of it, sends on.
//!
//! Every output passes through here, so this is where promises are checked, fan-out makes its
//! clones, and drops are recorded.

use std::sync::Arc;

use super::notices::Drafts;
use super::staging::Staging;
use super::wiring::{Inlet, Wiring};
use super::{ERROR_INPUT, Error, Relationship, Requirement, Result, Route};
use crate::model::{FlowFile, FlowFileId};
pub(crate) use crate::store::Origin;
use crate::store::{Event, Ids, Note, Put, QueueRef, Written};

/// The most bytes of names and values that one FlowFile's attributes may have.
pub(crate) const MAX_ATTRIBUTE_BYTES: usize = 4 << 20;
/// The longest `error.message`, in bytes.
const MAX_REASON_BYTES: usize = 2048;
/// Outputs that take this much memory end a batch, or go to disk if they come from one step.
const MOST_PENDING_BYTES: usize = 8 << 20;
/// The most outputs of one step that wait in memory.
const MOST_PENDING: usize = 10_000;
/// How many of the latest notes a new id may join.
const OPEN_NOTES: usize = 8;

pub(crate) struct Changes {
    pub wiring: Arc<Wiring>,
    pub puts: Vec<Put>,
    pub notes: Vec<(Note, Ids)>,
    pub written: Written,
    pub tally: Tally,
    pub drafts: Drafts,
    /// How many FlowFiles, and how many bytes of content, were sent to a connection.
    pub count: u64,
    pub bytes: u64,
    /// How many outputs are likely, so that room is made for them once.
    pub expected: usize,
    pending: usize,
    pending_bytes: usize,
    staged: u64,
    /// Only while a step is under way.
    staging: Option<Staging>,
    /// Whether `tally` has anything in it, which it has if anything was sent.
    touched: bool,
}

/// What went where.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tally {
    /// Taken from connections.
    pub taken: u64,
    /// For each relationship.
    pub sent: Vec<u64>,
    pub expired: u64,
    pub dead_letters: u64,
    /// Why the first dead letter is one.
    pub reason: Option<String>,
}

impl Changes {
    pub fn new(wiring: &Arc<Wiring>) -> Self {
        Self {
            tally: Tally { sent: vec![0; wiring.outlets.len()], ..Tally::default() },
            drafts: Drafts::default(),
            wiring: wiring.clone(),
            puts: Vec::new(),
            notes: Vec::new(),
            written: Written::default(),
            count: 0,
            bytes: 0,
            expected: 0,
            pending: 0,
            pending_bytes: 0,
            staged: 0,
            staging: None,
            touched: false,
        }
    }

    /// Whether `flowfile` may leave by `route`.
    #[inline]
    pub fn check(&self, flowfile: &FlowFile, route: Route) -> Result<()> {
        if flowfile.attributes.bytes() > MAX_ATTRIBUTE_BYTES {
            let limit = MAX_ATTRIBUTE_BYTES >> 20;
            return Err(Error::BadData(format!(
                "the attributes are past the limit of {limit} MiB"
            )));
        }
        let promises = &self.wiring.provides;
        if promises.is_empty() || !self.wiring.outlets[route.0].keeps_promises {
            return Ok(());
        }
        match Requirement::first_unmet(promises, flowfile) {
            Some(broken) => Err(Error::BadData(format!("{broken}, so `provides` is not met"))),
            None => Ok(()),
        }
    }

    /// Sends on a FlowFile that has passed [`Self::check`].
    #[inline(always)]
    pub fn send(&mut self, mut flowfile: FlowFile, route: Route, origin: Origin) {
        self.touched = true;
        self.tally.sent[route.0] += 1;
        let Self { wiring, puts, notes, expected, .. } = self;
        let outlet = &wiring.outlets[route.0];
        let Some((first, others)) = outlet.queues.split_first() else {
            return match &outlet.dropped {
                Note::Dropped(name) if origin.1 != Event::Routed => {
                    note(notes, &Note::DroppedNew(name.clone(), flowfile.parent.0), flowfile.id)
                }
                dropped => note(notes, dropped, flowfile.id),
            };
        };
        flowfile.steps += 1;
        // A dead letter goes back as the content that came in, or as a part of that.
        if *first == wiring.dead_letters {
            wiring.name_input(&mut flowfile, Some(route));
            self.tally.add_dead_letter(&flowfile);
            self.drafts.add(&flowfile, wiring);
        } else {
            let relationship = &wiring.spec.relationships[route.0];
            if relationship.has_tapped_dead_letters {
                self.drafts.add(&flowfile, wiring);
            }
            relationship.formulas.mark(&mut flowfile);
            if outlet.feeds_reader {
                relationship.lines.mark(&mut flowfile);
            }
        }
        flowfile.attributes.share();
        self.count += 1;
        self.bytes += flowfile.content.len();
        self.pending += outlet.queues.len();
        self.pending_bytes += flowfile.weight() * outlet.queues.len();
        for queue in others {
            let clone = flowfile.clone_as(wiring.common.store.new_id());
            put_for(puts, queue, expected).push(clone, Origin(origin.0, Event::Cloned));
        }
        put_for(puts, first, expected).push(flowfile, origin);
    }

    /// As [`Self::send`] for an input that is unchanged, with no copy if it is only dropped.
    #[inline]
    pub fn pass_on(&mut self, input: &FlowFile, route: Route, index: Option<u32>) {
        let outlet = &self.wiring.outlets[route.0];
        if outlet.queues.is_empty() {
            self.touched = true;
            self.tally.sent[route.0] += 1;
            note(&mut self.notes, &outlet.dropped, input.id);
        } else {
            self.send(input.clone(), route, Origin(index, Event::Routed));
        }
    }

    /// Sends `input` to `failure`, as it came in.
    pub fn fail(&mut self, input: &FlowFile, index: Option<u32>, reason: &str) {
        let origin = Origin(index, Event::Routed);
        match self.wiring.spec.relationship(Relationship::FAILURE) {
            Some(route) => self.send(self.blamed(input, reason), Route(route), origin),
            None => self.bury(input, origin, reason),
        }
    }

    /// Makes a dead letter, whatever `failure` is connected to.
    pub fn bury(&mut self, flowfile: &FlowFile, origin: Origin, reason: &str) {
        let mut letter = self.blamed(flowfile, reason);
        // What the processor has made did not come in at the input that this session takes from.
        if origin.1 != Event::Routed {
            match flowfile.attributes.get(ERROR_INPUT) {
                Some(input) => letter.set(ERROR_INPUT, input),
                None => letter.remove(ERROR_INPUT),
            }
        }
        letter.steps += 1;
        self.tally.add_dead_letter(&letter);
        self.drafts.add(&letter, &self.wiring);
        self.keep(&self.wiring.dead_letters.clone(), letter, origin);
    }

    fn blamed(&self, input: &FlowFile, reason: &str) -> FlowFile {
        let mut failed = input.clone();
        blame(&mut failed, &self.wiring, reason);
        failed
    }

    /// Puts a FlowFile in one of the processor's own queues.
    #[inline]
    pub fn keep(&mut self, queue: &QueueRef, flowfile: FlowFile, origin: Origin) {
        self.touched = true;
        self.pending += 1;
        self.pending_bytes += flowfile.weight();
        put_for(&mut self.puts, queue, &mut self.expected).push(flowfile, origin);
    }

    #[inline]
    pub fn note(&mut self, what: &Note, id: FlowFileId) {
        self.touched = true;
        note(&mut self.notes, what, id);
    }

    /// As [`Self::note`], with no copy of a source that the last FlowFile had too.
    #[inline]
    pub fn note_received(&mut self, source: &str, id: FlowFileId) {
        match self.notes.last_mut() {
            Some((Note::Received(known), ids)) if known == source => ids.push(id),
            _ => self.note(&Note::Received(source.into()), id),
        }
    }

    pub fn expire(&mut self, flowfile: &FlowFile) {
        self.tally.expired += 1;
        self.note(&Note::Expired, flowfile.id);
    }

    /// Whether the processor is to see an input. If not, this has dealt with it.
    #[inline]
    pub fn admit(&mut self, from: &Arrivals, input: &FlowFile, index: u32) -> bool {
        if from.inlet.has_expired(input, from.now) {
            self.expire(input);
            return false;
        }
        if let Some(reason) = self.wiring.attempts.used_up(input) {
            self.fail(input, Some(index), &reason);
            return false;
        }
        let reason = if let Some(limit) = from.past_limit {
            format!("the loop through {} grew past {limit} FlowFiles", from.inlet.queue.name())
        } else if let Some(unmet) = Requirement::first_unmet(&self.wiring.requires, input) {
            format!("{unmet}, but this version of the flow requires it")
        } else {
            return true;
        };
        self.bury(input, Origin::input(index), &reason);
        false
    }

    /// Whether no more steps may join this transaction.
    #[inline]
    pub fn is_heavy(&self) -> bool {
        self.has_staged() || self.pending_bytes >= MOST_PENDING_BYTES
    }

    /// Keeps the memory of one step bounded, however many outputs it has.
    #[inline]
    pub fn spill_if_large(&mut self) -> Result<()> {
        let large = self.pending >= MOST_PENDING || self.pending_bytes >= MOST_PENDING_BYTES;
        if large { self.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> Result<()> {
        let start = || Staging::new(self.wiring.common.store.clone(), self.staged);
        self.staging.get_or_insert_with(start).add(&mut self.puts)?;
        self.pending = 0;
        self.pending_bytes = 0;
        Ok(())
    }

    /// Takes over what one step did, which leaves `step` empty.
    #[inline]
    pub fn append_step(&mut self, step: &mut Self) -> Result<()> {
        if let Some(staging) = step.staging.take() {
            step.staged = staging.finish(&mut step.puts, &mut step.written)?;
            step.pending = 0;
            step.pending_bytes = 0;
        }
        self.append(step)
    }

    /// A queue gets a transaction's staged outputs last, so nothing may be appended after them.
    pub fn has_staged(&self) -> bool {
        self.staged > 0
    }

    /// Takes over the changes of a later part of the batch.
    #[inline]
    pub fn append(&mut self, later: &mut Self) -> Result<()> {
        if later.written.bytes() > 0 || later.has_staged() {
            self.written.absorb(&mut later.written);
            self.wiring.common.store.limit_open_files(&mut self.written)?;
        }
        if later.touched {
            self.append_outputs(later);
        }
        Ok(())
    }

    fn append_outputs(&mut self, later: &mut Self) {
        for from in &mut later.puts {
            put_for(&mut self.puts, &from.queue, &mut self.expected).append(from);
        }
        self.notes.append(&mut later.notes);
        self.drafts.append(&mut later.drafts, &self.wiring);
        self.tally.add(&later.tally);
        later.tally = Tally { sent: vec![0; later.tally.sent.len()], ..Tally::default() };
        self.count += std::mem::take(&mut later.count);
        self.bytes += std::mem::take(&mut later.bytes);
        self.pending += std::mem::take(&mut later.pending);
        self.pending_bytes += std::mem::take(&mut later.pending_bytes);
        self.staged += std::mem::take(&mut later.staged);
        self.touched |= std::mem::take(&mut later.touched);
    }
}

/// The connection that a batch came from, as it was then.
#[derive(Clone, Copy)]
pub(crate) struct Arrivals<'a> {
    pub inlet: &'a Inlet,
    pub now: i64,
    /// Its hard limit, if it was past that.
    pub past_limit: Option<u64>,
}

impl Tally {
    pub fn add(&mut self, other: &Self) {
        self.sent.resize(self.sent.len().max(other.sent.len()), 0);
        self.sent.iter_mut().zip(&other.sent).for_each(|(total, more)| *total += more);
        self.taken += other.taken;
        self.expired += other.expired;
        self.dead_letters += other.dead_letters;
        if self.reason.is_none() {
            self.reason.clone_from(&other.reason);
        }
    }

    fn add_dead_letter(&mut self, letter: &FlowFile) {
        self.dead_letters += 1;
        self.reason.get_or_insert_with(|| reason_of(letter));
    }
}

pub(super) fn blame(flowfile: &mut FlowFile, wiring: &Wiring, reason: &str) {
    flowfile.set("error.message", &reason[..reason.floor_char_boundary(MAX_REASON_BYTES)]);
    flowfile.set("error.processor", &wiring.name);
    wiring.name_input(flowfile, None);
}

/// Why a dead letter is one, and which file it came from if that is known.
pub(crate) fn reason_of(letter: &FlowFile) -> String {
    let reason = letter.attributes.get("error.message").unwrap_or("no reason was given");
    match letter.attributes.get("filename") {
        Some(name) => format!("{reason} (in {name:?})"),
        None => reason.to_owned(),
    }
}

/// The first queue gets all the room that is `expected`: it is mostly the only one.
#[inline]
fn put_for<'a>(puts: &'a mut Vec<Put>, queue: &QueueRef, expected: &mut usize) -> &'a mut Put {
    let at = puts.iter().rposition(|put| put.queue == *queue).unwrap_or_else(|| {
        puts.push(Put::new(queue.clone(), std::mem::take(expected)));
        puts.len() - 1
    });
    &mut puts[at]
}

#[inline]
fn note(notes: &mut Vec<(Note, Ids)>, what: &Note, id: FlowFileId) {
    match notes.iter_mut().rev().take(OPEN_NOTES).find(|(known, _)| known == what) {
        Some((_, ids)) => ids.push(id),
        None => notes.push((what.clone(), Ids::from_iter([id]))),
    }
}
