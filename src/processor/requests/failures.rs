//! Finds the open requests that a transaction leaves with no way to a whole answer, so that their
//! clients need not wait for a timeout.
//!
//! Only the steps that [owe an answer](crate::processor::Spec::owes_answer) are looked at. So
//! nothing on a side branch fails a request, and a flow without replies pays nothing.

use std::borrow::Cow;

use foldhash::HashMap;
use tokio::sync::oneshot;
use uuid::Uuid;

use super::{Outcome, token_of};
use crate::model::{FlowFile, FlowFileId};
use crate::processor::wiring::Wiring;
use crate::processor::{Answering, Relationship, Start};
use crate::store::{Ids, Note, Put, Store, Taken};

/// The requests that a transaction fails. They leave the table before the commit, because the next
/// step may answer with another of the transaction's outputs as soon as that is queued.
#[derive(Default)]
pub(crate) struct Failures(Vec<(oneshot::Sender<Outcome>, Outcome)>);

/// What one transaction does with the FlowFiles of one request.
struct Progress<'a> {
    first_input: &'a FlowFile,
    inputs: usize,
    /// The outputs that lead to an answer.
    outputs: usize,
    /// Those of them that are records, and that no later step merges.
    record_sets: usize,
    /// Those of them that are reports on invalid records, and that no later step merges.
    reports: Vec<FlowFileId>,
}

impl Failures {
    #[inline]
    pub fn find(wiring: &Wiring, taken: &[Taken], puts: &[Put], notes: &[(Note, Ids)]) -> Self {
        let mut failures = Self::default();
        if wiring.spec.owes_answer {
            wiring.common.requests.follow_reports(puts.iter().flat_map(Put::flowfiles));
            failures.add_dead_letters(wiring, puts);
            failures.add_unanswerable(wiring, progress(wiring, taken, puts), notes);
        }
        failures
    }

    /// Tells the clients, once the ids that they get are durable. Call it after the commit.
    #[inline]
    pub fn send(self, store: &Store) {
        if self.0.is_empty() {
            return;
        }
        store.when_durable(|synced| {
            if synced.is_ok() {
                for (client, outcome) in self.0 {
                    drop(client.send(outcome));
                }
            }
        });
    }

    fn add_dead_letters(&mut self, wiring: &Wiring, puts: &[Put]) {
        let dead = puts.iter().filter(|put| put.queue == wiring.dead_letters);
        for letter in dead.flat_map(|put| outputs(wiring, put)) {
            if let Some(client) = wiring.common.requests.take(&letter) {
                self.0.push((client, Outcome::Failed(letter.uuid())));
            }
        }
    }

    fn add_unanswerable(
        &mut self,
        wiring: &Wiring,
        all: HashMap<Uuid, Progress>,
        notes: &[(Note, Ids)],
    ) {
        let requests = &wiring.common.requests;
        let merges =
            wiring.spec.relationships.iter().any(|it| matches!(it.start, Start::Merged(_)));
        for progress in all.into_values() {
            let input = progress.first_input;
            // If one piece of a request gives no output, a later merge waits for it in vain.
            let needed = if merges { 1 } else { progress.inputs };
            let cause = if !progress.reports.is_empty() {
                if progress.outputs > progress.reports.len() {
                    requests.await_reports(input, progress.reports);
                }
                continue;
            } else if progress.outputs < needed {
                "the step gave no output that leads to an answer"
            } else if progress.record_sets > progress.inputs {
                "its records went into several FlowFiles, and an answer can hold only one of them"
            } else {
                continue;
            };
            let Some(client) = requests.take(input) else { continue };
            if has_expired(input, notes) {
                self.0.push((client, Outcome::Expired(input.uuid())));
            } else {
                tracing::warn!("{}: a request failed: {cause}", wiring.actor);
                self.0.push((client, Outcome::Failed(input.uuid())));
            }
        }
    }
}

/// The progress of each request among the inputs, by its token.
fn progress<'a>(wiring: &Wiring, taken: &'a [Taken], puts: &[Put]) -> HashMap<Uuid, Progress<'a>> {
    let mut all = HashMap::default();
    for input in taken.iter().flat_map(|it| (0..it.used).map(|at| it.get(at))) {
        let Some(token) = token_of(input) else { continue };
        let new = Progress {
            first_input: input,
            inputs: 0,
            outputs: 0,
            record_sets: 0,
            reports: Vec::new(),
        };
        all.entry(token).or_insert(new).inputs += 1;
    }
    for put in puts.iter().filter(|put| put.queue != wiring.dead_letters) {
        // With no relationship, it is a queue of the step's own, such as a bin or an outbox.
        let route = wiring.outlets.iter().position(|outlet| outlet.queues.contains(&put.queue));
        let relationship = route.map(|route| &wiring.spec.relationships[route]);
        let is_clone = route.is_some_and(|route| wiring.outlets[route].queues[0] != put.queue);
        if is_clone || relationship.is_some_and(|it| it.answering == Answering::No) {
            continue;
        }
        let direct = relationship.filter(|it| it.answering == Answering::Directly);
        let is_record_set = direct.is_some_and(|it| it.writer.is_some());
        let is_report = direct.is_some_and(|it| *it.name == Relationship::INVALID);
        for output in outputs(wiring, put) {
            if let Some(progress) = token_of(&output).and_then(|token| all.get_mut(&token)) {
                progress.outputs += 1;
                progress.record_sets += usize::from(is_record_set);
                progress.reports.extend(is_report.then_some(output.id));
            }
        }
    }
    all
}

/// Includes those that a large transaction has moved to swap files.
fn outputs<'a>(wiring: &'a Wiring, put: &'a Put) -> impl Iterator<Item = Cow<'a, FlowFile>> {
    let staged = put.staged.iter().flat_map(|run| wiring.common.store.read_run(run));
    let staged = staged.map_while(Result::ok).map(|queued| Cow::Owned(queued.flowfile));
    put.flowfiles().map(Cow::Borrowed).chain(staged)
}

fn has_expired(flowfile: &FlowFile, notes: &[(Note, Ids)]) -> bool {
    let expired = notes.iter().filter(|(note, _)| *note == Note::Expired);
    expired.flat_map(|(_, ids)| ids.ranges()).any(|range| range.contains(flowfile.id.0))
}
