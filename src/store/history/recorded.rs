//! A transaction of the log, with its FlowFiles rebuilt.

use std::ops::Range;

use crate::model::{FlowFile, FlowFileId, StoreId};
use crate::store::format::{Event, IdRange, Ids, Malformed, Note, RunRecord, TransactionRecord};
use crate::store::queue::Arrival;
use crate::store::run::Run;

/// The only attribute of an erased row. No other row has it, since it is never stored.
const ERASED: &str = "uuid";
/// Its value if the step changed the FlowFile. Otherwise it is empty.
const MODIFIED: &str = "modified";

pub(crate) struct Recorded {
    pub frame: u64,
    /// `FLOW/PROCESSOR`, or the command that did it.
    pub actor: String,
    pub version: u64,
    pub time: i64,
    /// The inputs that were in memory, in the order of `takes`.
    pub inputs: Vec<Queued>,
    pub takes: Vec<Take>,
    pub sent: Vec<Sent>,
    pub notes: Vec<(Note, Ids)>,
    /// Ids from this one on belong to FlowFiles that the transaction created.
    pub first_new: u64,
}

/// A FlowFile as it stood in a queue.
#[derive(Clone)]
pub(crate) struct Queued {
    /// The frame that put it there, and its place among that frame's.
    pub arrival: Arrival,
    pub flowfile: FlowFile,
    /// False if the FlowFile was erased, or the log that it builds on is gone. Then only its id,
    /// and what this frame set, are known.
    pub is_known: bool,
    pub erased: Option<Erased>,
}

/// What is left of a FlowFile whose attributes and content a purge has erased.
#[derive(Clone, Copy)]
pub(crate) struct Erased {
    /// Whether the step that queued it had changed it.
    pub is_modified: bool,
}

/// What was taken from one queue.
pub(crate) struct Take {
    pub queue: String,
    /// Its share of the inputs.
    pub inputs: Range<usize>,
    pub drained: Vec<Run>,
}

/// What was put in one queue: the rows, and then the staged runs.
pub(crate) struct Sent {
    pub queue: String,
    pub rows: Vec<(Queued, Event)>,
    pub staged: Vec<Run>,
}

impl Sent {
    pub fn flowfiles(&self) -> impl Iterator<Item = &Queued> {
        self.rows.iter().map(|(queued, _)| queued)
    }
}

impl Queued {
    pub fn id(&self) -> u64 {
        self.flowfile.id.0
    }

    /// A FlowFile as its row has it.
    pub fn known(arrival: Arrival, mut flowfile: FlowFile) -> Self {
        let erased =
            flowfile.attributes.get(ERASED).map(|it| Erased { is_modified: it == MODIFIED });
        if erased.is_some() {
            flowfile.attributes = Default::default();
        }
        Self { arrival, flowfile, is_known: erased.is_none(), erased }
    }

    /// The row that stands for `flowfile` once it is erased.
    pub(super) fn erased_row(flowfile: &FlowFile, is_modified: bool) -> FlowFile {
        let attributes = [(ERASED, if is_modified { MODIFIED } else { "" })].into_iter().collect();
        FlowFile { attributes, content: Default::default(), ..*flowfile }
    }

    /// The same FlowFile, as if it had arrived as number `place` of one frame.
    pub fn in_place(self, place: usize) -> Self {
        Self { arrival: Arrival { frame: 1, index: place as u64 }, ..self }
    }

    /// A FlowFile of which only the ids are known.
    pub fn unknown(id: FlowFileId, parent: FlowFileId, frame: u64) -> Self {
        let flowfile = FlowFile { id, parent, ..FlowFile::default() };
        Self { arrival: Arrival { frame, index: 0 }, flowfile, is_known: false, erased: None }
    }
}

impl Recorded {
    pub(super) fn new(
        store: StoreId,
        frame: u64,
        record: &TransactionRecord,
        mut input: impl FnMut(FlowFileId, u64) -> Option<Queued>,
    ) -> Result<Self, Malformed> {
        let inputs = record.inputs.iter()?.zip(record.arrived.iter()).map(|(id, arrived)| {
            input(id, arrived).unwrap_or_else(|| Queued::unknown(id, FlowFileId(0), arrived))
        });
        let inputs = Vec::from_iter(inputs);
        let bases = Vec::from_iter(inputs.iter().map(|input| Some(&input.flowfile)));
        let runs = |records: &[RunRecord]| -> Result<Vec<Run>, Malformed> {
            records.iter().cloned().map(Run::from_record).collect()
        };

        let mut takes = Vec::new();
        let mut taken = 0usize;
        for take in &record.takes {
            let drained = runs(&take.drained)?;
            let swapped =
                drained.iter().fold(0u64, |all, run| all.saturating_add(run.left().count));
            let end = taken.saturating_add(take.count.saturating_sub(swapped) as usize);
            let end = end.min(inputs.len());
            takes.push(Take { queue: take.queue.clone(), inputs: taken..end, drained });
            taken = end;
        }

        let mut sent = Vec::new();
        let mut arrival = Arrival { frame, index: 0 };
        for put in &record.puts {
            let events =
                put.events.iter().flat_map(|(it, n)| std::iter::repeat_n(*it, *n as usize));
            let flowfiles = put.rows.read(store, &bases)?.into_iter().flatten();
            let rows = flowfiles.zip(put.rows.inputs()).map(|(flowfile, input)| {
                arrival.index += 1;
                let mut row = Queued::known(arrival, flowfile);
                row.is_known &= input.is_none_or(|at| inputs[at as usize].is_known);
                row
            });
            let staged = runs(&put.runs)?.into_iter().map(|run| run.in_frame(frame)).collect();
            sent.push(Sent { queue: put.queue.clone(), rows: rows.zip(events).collect(), staged });
        }

        let drained = takes.iter().flat_map(|take| &take.drained).map(Run::ids);
        let first_new = record.inputs.ranges().chain(drained).collect::<IdRange>().end;
        Ok(Self {
            frame,
            actor: record.actor.clone(),
            version: record.version,
            time: record.time,
            inputs,
            takes,
            sent,
            notes: record.notes.clone(),
            first_new,
        })
    }

    /// The outputs that the frame itself holds, for all queues.
    pub fn rows(&self) -> impl Iterator<Item = &Queued> {
        self.sent.iter().flat_map(Sent::flowfiles)
    }

    /// The swap files that it consumed whole.
    pub fn drained(&self) -> impl Iterator<Item = &Run> {
        self.takes.iter().flat_map(|take| &take.drained)
    }

    /// The FlowFile that the members in swap file `run` were joined into.
    pub fn made_of(&self, run: &Run) -> Option<u64> {
        let note = self.notes.iter().find(|(note, _)| *note == Note::MadeOf(run.file()));
        note?.1.ranges().next().map(|ids| ids.start)
    }

    /// Whether `sent` holds only the clones that a fan-out makes for a further connection.
    pub fn is_fanned_out(&self, sent: &Sent) -> bool {
        let first = |sent: &Sent| {
            let row = sent.flowfiles().next().map(Queued::id);
            row.or(sent.staged.first().map(|run| run.ids().start))
        };
        let outlet = |sent: &Sent| sent.queue.rsplit_once(':').map(|(outlet, _)| outlet.to_owned());
        let Some(ours) = outlet(sent) else { return false };
        self.sent.iter().any(|it| outlet(it).as_ref() == Some(&ours) && first(it) < first(sent))
    }
}
