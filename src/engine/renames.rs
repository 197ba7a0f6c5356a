//! Renames that a flow does not declare with `was`.
//!
//! Where one edit removes a processor and adds another with the same type and properties, the new
//! one is the old one under another name. Without its state, a source would deliver all again.
//! A step that keeps no state is left to the rules for queues, since it may have a new place too.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::task;
use crate::check::{CheckedFlow, CheckedProcessor};
use crate::flow::Frozen;
use crate::processor::Role;

/// `flow`, with a `was` on each processor that had another name in the version `before`.
pub(crate) fn recognise(flow: &Arc<CheckedFlow>, before: Option<&Frozen>) -> Arc<CheckedFlow> {
    let mut flow = flow.clone();
    let Some(before) = before.filter(|before| *before != flow.frozen()) else { return flow };
    let (had, has) = (before.processors(), flow.frozen().processors());
    let old_names: HashSet<_> = had.iter().map(|(name, _)| name).collect();
    let names = flow.processors().iter().flat_map(|it| [Some(&it.name), it.was.as_ref()]);
    let taken: HashSet<_> = names.flatten().cloned().collect();

    // Twins pair off in the order of the file.
    let mut removed: HashMap<_, VecDeque<_>> = HashMap::default();
    for (name, settings) in had.iter().filter(|(name, _)| !taken.contains(name)) {
        removed.entry(settings).or_default().push_back(name);
    }
    for (number, (name, settings)) in has.iter().enumerate() {
        let processor = &flow.processors()[number];
        let declared = processor.was.as_ref().filter(|was| old_names.contains(was));
        if !old_names.contains(name)
            && declared.is_none()
            && keeps_state(processor)
            && let Some(was) = removed.get_mut(settings).and_then(VecDeque::pop_front)
        {
            Arc::make_mut(&mut flow).parts_mut().0[number].was = Some(was.clone());
        }
    }
    flow
}

fn keeps_state(processor: &CheckedProcessor) -> bool {
    processor.spec.role != Role::Hold && !task::build(processor).is_stateless()
}
