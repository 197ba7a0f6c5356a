//! The part that each step of a flow has in `on_failure`.
//!
//! A step that gets nothing but notices reports no failure, since the notice about it could fail
//! in the same way. A step that also gets data reports only the failures of that data.

use std::time::Duration;

use super::plan::NodeId;
use super::queue_name::{QueueKind, QueueName};
use crate::check::{CheckedFlow, CheckedProcessor};
use crate::model::Order;
use crate::processor::Role;
use crate::processor::notices::{NoticeSource, PENDING, Reporting};
use crate::processor::wiring::{Common, DEFAULT_SWAP_THRESHOLD};
use crate::store;

/// One step's part. The default is that of every step in a flow without `on_failure`.
#[derive(Clone, Copy, Default)]
pub(super) struct NoticePlan {
    /// The step that turns this one's failures into notices.
    pub reports_to: Option<NodeId>,
    pub stuck_after: Duration,
    /// Whether it is the step `on_failure`.
    pub is_source: bool,
    /// Whether it is that step, or comes after it.
    pub gets_notices: bool,
}

/// The part of each processor of `flow`, which have these ids.
pub(super) fn plan(
    flow: &CheckedFlow,
    common: &Common,
    ids: &[NodeId],
) -> store::Result<Vec<(NoticePlan, Option<Reporting>)>> {
    let processors = flow.processors();
    let rules_of = |(number, it): (usize, &CheckedProcessor)| {
        Some((number, NoticeSource::rules_of(&*it.config)?))
    };
    let Some((source, rules)) = processors.iter().enumerate().find_map(rules_of) else {
        return Ok(processors.iter().map(|_| Default::default()).collect());
    };
    let from = &processors[source].name;
    let name = QueueName { flow: flow.name(), from, kind: QueueKind::Own(PENDING) };
    let pending = common.queue(&name.to_string(), &Order::Fifo, DEFAULT_SWAP_THRESHOLD)?;

    let makes_data = |number: &usize| {
        let it = &processors[*number];
        it.spec.role == Role::Source && it.sender.is_none() && *number != source
    };
    let gets_data = downstream(flow, (0..processors.len()).filter(makes_data).collect());
    let gets_notices = downstream(flow, vec![source]);
    let part = |number: usize| {
        let gets_notices = gets_notices[number];
        let reports = gets_data[number] || !gets_notices;
        let plan = NoticePlan {
            reports_to: reports.then_some(ids[source]),
            stuck_after: rules.stuck_after,
            is_source: number == source,
            gets_notices,
        };
        let reporting = || Reporting::new(flow.name(), pending.clone(), rules.limit, gets_notices);
        (plan, reports.then(reporting))
    };
    Ok((0..processors.len()).map(part).collect())
}

/// For each processor, whether it is one of `starts` or comes after one.
fn downstream(flow: &CheckedFlow, mut starts: Vec<usize>) -> Vec<bool> {
    let mut next = super::plan::successors(flow);
    let mut is_reached = vec![false; next.len()];
    while let Some(at) = starts.pop() {
        is_reached[at] = true;
        starts.append(&mut next[at]);
    }
    is_reached
}
