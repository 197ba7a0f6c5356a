//! How a `--once` run of a connection with `by` ends.
//!
//! At the end, the steps after the connection close their bins and windows. Their results are whole
//! only if every engine that takes part has sent all its FlowFiles by then.

use std::sync::Arc;

use super::membership::Membership;
use super::table::{ABSENCE_HELP, Activity, View};
use crate::connectors::nats::via::Via;
use crate::flow::words::counted;
use crate::processor::{Result, Session};

/// What the engine with the store `store` is doing on this connection, if it runs.
fn activity_of(store: &str, via: &Via, view: &View) -> Option<Activity> {
    let mut members = view.table.members.values();
    members.find(|it| it.store == store && it.connection == via.token).map(|it| it.activity)
}

/// Whether another `--once` run may still send on this connection.
pub(super) fn are_others_sending(via: &Via, view: &View) -> bool {
    let mut others = view.table.members.values().filter(|member| member.store != view.us);
    view.is_starting
        || others.any(|it| it.connection == via.token && it.activity == Activity::Sending)
}

/// Whether the run can end, as far as the other engines' partitions go. If so, this reports what the
/// run leaves undone.
pub(super) fn can_end(
    via: &Arc<Via>,
    membership: &Membership,
    view: &View,
    session: &mut Session,
) -> Result<bool> {
    let mut problems = Vec::new();
    for partition in (0..view.partitions()).filter(|partition| !view.is_ours(*partition)) {
        let state = via.queue(Some(partition)).stream(&membership.link).state()?;
        let waiting = state.map_or(0, |state| state.messages);
        if waiting == 0 {
            continue;
        }
        match (activity_of(view.owner(partition), via, view), view.absence(partition)) {
            // Its owner takes the FlowFiles sooner or later.
            (Some(Activity::Running), _) | (None, None) => {}
            (None, Some(absence)) if via.service.move_keys_after.is_none() => {
                let waiting = counted(waiting as usize, "FlowFile");
                problems.push(format!(
                    "{absence}; the broker keeps {waiting} for that engine; {ABSENCE_HELP}"
                ));
            }
            _ => return Ok(false),
        }
    }
    if view.has_unfinished {
        let problem = "another engine stopped before it had sent all its FlowFiles, so the results \
                       of this run may be incomplete";
        problems.push(problem.into());
    }
    problems.into_iter().for_each(|problem| session.report(problem));
    Ok(true)
}
