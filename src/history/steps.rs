//! Telling what one transaction did with one FlowFile.

use indexmap::IndexMap;

use super::outputs::{Output, own_name};
use super::{Event, LineageStep};
use crate::model::FlowFile;
use crate::processor::Relationship;
use crate::store::Note;
use crate::store::history::{Queued, Recorded};

/// A FlowFile that a transaction took.
pub(super) struct Input<'r> {
    pub queue: &'r str,
    pub queued: Queued,
    pub merged_into: Option<u64>,
}

/// The step of FlowFile `id`. Its changes are relative to `before`.
pub(super) fn step(
    recorded: &Recorded,
    id: u64,
    input: Option<&Input>,
    output: Option<&Output>,
    before: Option<&Queued>,
) -> LineageStep {
    let after = output.filter(|it| it.queue.is_some()).map(|it| &it.queued);
    let mut place = None;
    let mut event = None;
    for note in recorded.notes_on(id) {
        match note {
            Note::Received(from) => (place, event) = (Some(from), Some(Event::Received)),
            Note::Sent(to) => (place, event) = (Some(to), Some(Event::Sent)),
            Note::Expired => event = Some(Event::Expired),
            _ => {}
        }
    }
    let merged_into = input.and_then(|input| input.merged_into);
    let birth = output.and_then(|it| it.birth);
    let relationship = output.and_then(|it| it.relationship);
    let changes = after.map(|after| changes(before, after)).unwrap_or_default();
    // Compaction may move the content of a FlowFile in a bin or an outbox, which is no change.
    let may_rewrite = !recorded.is_command() && input.is_none_or(|it| own_name(it.queue).is_none());
    let content = |queued: &Queued| queued.flowfile.content.clone();
    let is_new = |after: &&Queued| match birth {
        Some(_) => after.is_known || !after.flowfile.content.is_empty(),
        None if after.erased.is_some() || before.is_some_and(|it| it.erased.is_some()) => false,
        None => may_rewrite && before.map(content) != Some(content(after)),
    };
    let size = after.filter(is_new).map(|after| after.flowfile.content.len());
    let was_modified = after.and_then(|it| it.erased).is_some_and(|it| it.is_modified);
    let to = output.and_then(|it| it.queue);
    let event = event.or(birth).or(merged_into.map(|_| Event::Merged)).unwrap_or(match to {
        None if recorded.is_command() => Event::Purged,
        _ if recorded.actor == "queue requeue" => Event::Requeued,
        _ if recorded.is_command() => Event::Moved,
        _ if relationship == Some(Relationship::FAILURE) => Event::Failed,
        None => Event::Dropped,
        Some(queue) if own_name(queue).is_some() => Event::Held,
        Some(_) if changes.is_empty() && size.is_none() && !was_modified => Event::Routed,
        Some(_) => Event::Modified,
    });
    LineageStep {
        step: recorded.frame,
        time: super::time(recorded.time),
        by: recorded.actor.clone(),
        instance: None,
        version: (!recorded.is_command()).then(|| format!("{:016x}", recorded.version)),
        event,
        from: input.map(|input| input.queue.into()),
        to: to.map(Into::into),
        relationship: relationship.map(Into::into),
        place: place.filter(|place| !place.is_empty()).cloned(),
        merged_into,
        changes,
        size,
        replayable: false,
    }
}

fn changes(before: Option<&Queued>, after: &Queued) -> IndexMap<String, Option<String>> {
    // If only one side is known, all its attributes would look like changes.
    if before.is_some_and(|before| before.is_known != after.is_known) {
        return IndexMap::new();
    }
    let blank = FlowFile::default();
    let old = &before.map_or(&blank, |it| &it.flowfile).attributes;
    let new = &after.flowfile.attributes;
    let set = new.iter().filter(|(name, value)| old.get(name) != Some(value));
    let removed = old.iter().filter(|(name, _)| new.get(name).is_none());
    let set = set.map(|(name, value)| (name.into(), Some(value.into())));
    set.chain(removed.map(|(name, _)| (name.into(), None))).collect()
}
