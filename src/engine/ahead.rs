//! Which later connections hold back a step whose input is in swap files.
//!
//! When a chain is blocked at its end, reading on would only move a backlog from the disk to
//! memory, where each checkpoint writes it again. So the first step of the chain waits too, but
//! only if its output would wait behind a full queue anyway, in the same order.

use super::task;
use crate::check::{CheckedConnection, CheckedFlow};
use crate::model::Order;
use crate::processor::{Processor, Relationship, Role};

/// How far a step looks, which keeps the planning of a long chain linear.
const MOST_STEPS: usize = 16;

/// For each processor, the numbers of the later connections that hold it back.
pub(super) fn connections(flow: &CheckedFlow) -> Vec<Vec<usize>> {
    let processors = flow.processors();
    let connections = flow.connections();
    let mut exits = vec![Vec::new(); processors.len()];
    let mut inlets = vec![0; processors.len()];
    for (number, connection) in connections.iter().enumerate() {
        exits[connection.from].push(number);
        inlets[connection.to] += 1;
    }
    let is_link = processors.iter().zip(inlets).map(|(it, inlets)| {
        let is_free = inlets == 1 && it.in_loop.is_none() && it.schedule.is_none();
        is_free && it.spec.role == Role::Transform && is_pure(&*task::build(it))
    });
    let is_link: Vec<_> = is_link.collect();
    let next = |at: &usize| {
        let failure = processors[*at].spec.relationship(Relationship::FAILURE);
        let all = exits[*at].iter().map(|number| &connections[*number]);
        let mut onward = all.filter(|it| Some(it.relationship) != failure);
        let only = onward.next().filter(|it| onward.next().is_none() && is_plain(it))?;
        (is_link[*at] && is_link[only.to]).then_some(only.to)
    };
    let ahead = |head| {
        let chain = std::iter::successors(next(&head), next).take(MOST_STEPS);
        let is_taken = |number: &usize| processors[connections[*number].to].spec.role != Role::Hold;
        chain.flat_map(|at| exits[at].iter().copied()).filter(is_taken).collect()
    };
    (0..processors.len()).map(ahead).collect()
}

fn is_pure(processor: &dyn Processor) -> bool {
    processor.is_stateless() && processor.is_repeatable()
}

/// Whether it neither sorts nor expires, and is not meant to overflow to disk.
fn is_plain(connection: &CheckedConnection) -> bool {
    let CheckedConnection { order, expire_after, back_pressure, swap_threshold, .. } = connection;
    let stays_in_memory = back_pressure.is_some_and(|limit| limit.count.get() <= *swap_threshold);
    *order == Order::Fifo && expire_after.is_none() && stays_in_memory
}
