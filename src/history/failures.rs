//! Finding the FlowFiles that failed, so that a lineage shows them first and no limit hides them.

use std::collections::BTreeSet;

use super::Relative;
use super::outputs::{dropped_by, relationship_of};
use crate::engine::QueueName;
use crate::processor::Relationship;
use crate::store::history::{Archive, Recorded};
use crate::store::{Ranges, Result};

/// Whether a FlowFile counts as failed after a step sent it by `relationship` to the queue `to`.
/// `None` if the step does not change that. A command that moves the FlowFile clears the failure.
pub(super) fn verdict(
    relationship: Option<&str>,
    to: Option<&str>,
    is_command: bool,
) -> Option<bool> {
    match to.map(QueueName::is_dead_letters) {
        Some(is_dead) if is_dead || is_command => Some(is_dead),
        _ => (relationship == Some(Relationship::FAILURE)).then_some(true),
    }
}

/// The descendants of the FlowFile `id` that failed, with their ancestors. Others that shared a
/// transaction with a descendant may be among them.
pub(super) fn below(archive: &Archive, id: u64) -> Result<Ranges> {
    let mut near = Ranges::default();
    let mut failed = Ranges::default();
    near.insert(id);
    for (first, touched) in archive.index() {
        if !near.overlaps(touched.inputs) && !near.overlaps(touched.others) {
            continue;
        }
        for head in archive.segment(first)?.transactions() {
            if head.inputs().chain([head.others]).any(|ids| near.overlaps(ids)) {
                near.add(head.others);
                if let Some(recorded) = head.read() {
                    judge(archive, &recorded, &mut failed);
                }
            }
        }
    }
    archive.add_ancestors(&mut failed)?;
    Ok(failed)
}

fn judge(archive: &Archive, recorded: &Recorded, failed: &mut Ranges) {
    let is_command = recorded.is_command();
    // A command puts back the FlowFiles that it did not choose.
    let is_put_back = |queue| is_command && recorded.takes.iter().any(|take| take.queue == queue);
    for sent in recorded.sent.iter().filter(|sent| !is_put_back(sent.queue.as_str())) {
        let Some(has_failed) = verdict(relationship_of(&sent.queue), Some(&sent.queue), is_command)
        else {
            continue;
        };
        for id in archive.ids_sent(sent) {
            if has_failed { _ = failed.insert(id) } else { failed.remove(id) }
        }
    }
    for (note, ids) in &recorded.notes {
        if dropped_by(note).is_some_and(|(by, _)| by == Relationship::FAILURE) {
            ids.ranges().for_each(|ids| _ = failed.add(ids));
        }
    }
}

/// `family`, which is in the order of ids, with those that failed or led to a failure first.
pub(super) fn first(mut family: Vec<Relative>) -> Vec<Relative> {
    let mut parents = BTreeSet::new();
    for relative in family.iter_mut().rev() {
        relative.failed |= relative.more_failed > 0 || parents.contains(&relative.id);
        if relative.failed {
            parents.extend(relative.parents.iter().copied());
        }
    }
    family.sort_by_key(|relative| !relative.failed);
    family
}
