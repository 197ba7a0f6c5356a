//! What a transaction sent on, whether its frame holds that as a row, in a swap file or as a note.

use std::collections::{BTreeMap, BTreeSet};

use super::Event;
use crate::engine::{QueueKind, QueueName};
use crate::model::FlowFileId;
use crate::processor::Relationship;
use crate::store::history::{Archive, Queued, Recorded, Run, Sent};
use crate::store::{self, IdRange, Note};

pub(super) struct Output<'r> {
    pub queued: Queued,
    /// `None` if it was dropped.
    pub queue: Option<&'r str>,
    pub relationship: Option<&'r str>,
    /// How it came to be, if the transaction created it.
    pub birth: Option<Event>,
}

/// A set of FlowFiles.
pub(super) trait IdSet {
    fn has_any(&self, ids: IdRange) -> bool;
}

impl IdSet for BTreeSet<u64> {
    fn has_any(&self, ids: IdRange) -> bool {
        !ids.is_empty() && self.range(ids.start..ids.end).next().is_some()
    }
}

impl<V> IdSet for BTreeMap<u64, V> {
    fn has_any(&self, ids: IdRange) -> bool {
        !ids.is_empty() && self.range(ids.start..ids.end).next().is_some()
    }
}

/// The relationship that feeds `queue`. Dead letters go by `failure`.
pub(super) fn relationship_of(queue: &str) -> Option<&str> {
    match QueueName::parse(queue)?.kind {
        QueueKind::Connection { relationship, .. } => Some(relationship),
        QueueKind::DeadLetters => Some(Relationship::FAILURE),
        QueueKind::Own(_) => None,
    }
}

/// The name of the bin or outbox that `queue` is.
pub(super) fn own_name(queue: &str) -> Option<&str> {
    if let QueueKind::Own(name) = QueueName::parse(queue)?.kind { Some(name) } else { None }
}

/// If `note` says that FlowFiles were dropped: the relationship, and their parent if they were new.
pub(super) fn dropped_by(note: &Note) -> Option<(&str, Option<FlowFileId>)> {
    match note {
        Note::Dropped(relationship) => Some((relationship, None)),
        Note::DroppedNew(relationship, parent) => Some((relationship, Some(FlowFileId(*parent)))),
        _ => None,
    }
}

impl Output<'_> {
    pub fn id(&self) -> u64 {
        self.queued.id()
    }

    /// The FlowFile that a new one came from.
    pub fn parent(&self) -> Option<u64> {
        Some(self.queued.flowfile.parent.0).filter(|parent| self.birth.is_some() && *parent != 0)
    }
}

impl Recorded {
    /// Whether a command did it, and not a processor.
    pub(super) fn is_command(&self) -> bool {
        !store::history::is_processor(&self.actor)
    }

    /// The outputs whose ids are `wanted`. Other swap files are not read.
    pub(super) fn outputs<'r>(&'r self, archive: &Archive, wanted: &dyn IdSet) -> Vec<Output<'r>> {
        let is_wanted = |output: &Output| wanted.has_any(output.queued.flowfile.id.into());
        let mut outputs = Vec::new();
        for sent in &self.sent {
            let rows = sent.rows.iter().filter(|(it, _)| wanted.has_any(it.flowfile.id.into()));
            outputs.extend(rows.map(|row| self.row(sent, row)));
            for run in sent.staged.iter().filter(|run| wanted.has_any(run.ids())) {
                outputs.extend(self.staged(archive, sent, run).filter(is_wanted));
            }
        }
        for (note, ids) in &self.notes {
            let ids = ids.ranges().filter(|ids| wanted.has_any(*ids)).flat_map(IdRange::iter);
            let ids = ids.filter(|id| wanted.has_any((*id).into()));
            outputs.extend(ids.map_while(|id| self.dropped(note, id)));
        }
        outputs
    }

    /// Whether the FlowFile `id` may be in a staged run that can no longer be read.
    pub(super) fn may_hide(&self, archive: &Archive, id: u64) -> bool {
        let staged = self.sent.iter().flat_map(|sent| &sent.staged);
        let near = staged.filter(|run| run.ids().contains(id));
        near.flat_map(|run| archive.read(run)).any(|entry| entry.is_err())
    }

    pub(super) fn row<'r>(&self, sent: &'r Sent, row: &(Queued, store::Event)) -> Output<'r> {
        let birth = match row.1 {
            store::Event::Routed => None,
            store::Event::Created => Some(Event::Created),
            store::Event::Forked => Some(Event::Forked),
            store::Event::Joined => Some(Event::Joined),
            store::Event::Cloned => Some(Event::Cloned),
            store::Event::Replayed => Some(Event::Replayed),
        };
        self.output(sent, row.0.clone(), birth)
    }

    pub(super) fn staged<'r>(
        &'r self,
        archive: &Archive,
        sent: &'r Sent,
        run: &Run,
    ) -> impl Iterator<Item = Output<'r>> {
        archive.read_whole(run).map(move |queued| {
            let birth = self.birth_of(queued.flowfile.id, queued.flowfile.parent);
            self.output(sent, queued, birth)
        })
    }

    /// The FlowFile `id` of `note`, if that says it was dropped.
    fn dropped<'r>(&self, note: &'r Note, id: FlowFileId) -> Option<Output<'r>> {
        let (relationship, parent) = dropped_by(note)?;
        let parent = parent.unwrap_or_default();
        let queued = Queued::unknown(id, parent, self.frame);
        let birth = self.birth_of(id, parent);
        Some(Output { queued, queue: None, relationship: Some(relationship), birth })
    }

    fn output<'r>(&self, sent: &'r Sent, queued: Queued, birth: Option<Event>) -> Output<'r> {
        let relationship = relationship_of(&sent.queue).filter(|_| !self.is_command());
        Output { queued, queue: Some(&sent.queue), relationship, birth }
    }

    /// For outputs that have no event of their own.
    fn birth_of(&self, id: FlowFileId, parent: FlowFileId) -> Option<Event> {
        (id.0 >= self.first_new).then_some(match parent.0 {
            0 if self.takes.is_empty() => Event::Created,
            0 => Event::Joined,
            _ if parent.0 >= self.first_new || self.is_merge() => Event::Cloned,
            _ => Event::Forked,
        })
    }

    /// The notes that name the FlowFile `id`.
    pub(super) fn notes_on(&self, id: u64) -> impl Iterator<Item = &Note> {
        let notes = self.notes.iter();
        notes.filter(move |(_, ids)| ids.ranges().any(|it| it.contains(id))).map(|(note, _)| note)
    }

    /// The FlowFile that the input `id` was merged into.
    pub(super) fn merged_into(&self, id: u64) -> Option<u64> {
        self.notes_on(id)
            .find_map(|it| if let Note::Merged(into) = it { Some(*into) } else { None })
    }

    pub(super) fn is_merge(&self) -> bool {
        self.notes.iter().any(|(note, _)| matches!(note, Note::Merged(_) | Note::MadeOf(_)))
    }
}
