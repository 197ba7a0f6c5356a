//! Renames that a flow does not declare with `was`.
//!
//! Without its state, a renamed source would deliver all again. So where one edit removes a
//! processor and adds one of the same type, the new one is taken for the old one if
//! 1. it has the same properties; or else
//! 2. it feeds the same processors, and is a source that can tell whether a position is its own.
//!
//! Between two instances of sub-flows that have different values, only sources are matched: the
//! new instance may be for other data, of which the old one's state says nothing.
//!
//! A stateless step is not matched, since it may have moved too. The rules in `moves` apply to it.

use std::collections::VecDeque;
use std::hash::Hash;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::task;
use crate::check::{CheckedFlow, CheckedProcessor};
use crate::flow::{Frozen, Sketch};
use crate::processor::Role;

/// `flow`, with a `was` on each processor that had another name in the version `before`.
pub(crate) fn recognise(flow: &Arc<CheckedFlow>, before: Option<&Frozen>) -> Arc<CheckedFlow> {
    let mut flow = flow.clone();
    if let Some(before) = before.filter(|before| *before != flow.frozen()) {
        let had = before.processors();
        let has = flow.frozen().processors();
        let existed: HashSet<_> = had.iter().map(|it| it.name.as_str()).collect();
        Arc::make_mut(&mut flow).choose_earlier_names(|name| existed.contains(name));
        pair(&mut flow, &had, &has, keeps_state, |it| (&it.kind, &it.properties));
        pair(&mut flow, &had, &has, |it| it.spec.checks_position, |it| (&it.kind, &it.feeds));
    }
    flow
}

/// Sets `was` on each new processor that `qualifies`, to a removed one with the same `likeness`.
/// Several such processors are paired in the order of the file.
fn pair<'a, L: Eq + Hash>(
    flow: &mut Arc<CheckedFlow>,
    had: &'a [Sketch],
    has: &'a [Sketch],
    qualifies: impl Fn(&CheckedProcessor) -> bool,
    likeness: impl Fn(&'a Sketch) -> L,
) {
    let names = flow.processors().iter().flat_map(|it| [Some(&it.name), it.was.as_ref()]);
    let taken: HashSet<_> = names.flatten().cloned().collect();
    let mut removed: HashMap<L, VecDeque<&Sketch>> = HashMap::default();
    for old in had.iter().filter(|old| !taken.contains(&old.name)) {
        removed.entry(likeness(old)).or_default().push_back(old);
    }
    let old_names: HashSet<_> = had.iter().map(|old| &old.name).collect();
    let numbers: HashMap<_, _> =
        flow.processors().iter().map(|it| it.name.clone()).zip(0..).collect();
    for new in has {
        let Some(&number) = numbers.get(&new.name) else { continue };
        let processor = &flow.processors()[number];
        let is_declared = processor.was.as_ref().is_some_and(|was| old_names.contains(was));
        if !old_names.contains(&new.name)
            && !is_declared
            && let Some(candidates) = removed.get_mut(&likeness(new))
            && qualifies(processor)
            && let Some(first) = candidates.iter().position(|old| may_be(old, new, processor))
            && let Some(old) = candidates.remove(first)
        {
            Arc::make_mut(flow).parts_mut().0[number].was = Some(old.name.clone());
        }
    }
}

fn may_be(old: &Sketch, new: &Sketch, processor: &CheckedProcessor) -> bool {
    let has_moved_in_or_out = old.withs.is_empty() || new.withs.is_empty();
    processor.spec.role == Role::Source || has_moved_in_or_out || old.withs == new.withs
}

fn keeps_state(processor: &CheckedProcessor) -> bool {
    processor.spec.remembers_columns()
        || processor.spec.role != Role::Hold && !task::build(processor).is_stateless()
}
