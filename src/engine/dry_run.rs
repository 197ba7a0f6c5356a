//! One processor on its own, in a scratch store, for running recorded steps again.
//!
//! Each session is inspected and then rolled back. A relationship has one queue however many
//! connections it feeds, so there are no clones.

use std::sync::Arc;
use std::task::Waker;

use super::queue_name::{QueueKind, QueueName};
use super::{plan, task};
use crate::check::CheckedFlow;
use crate::model::Order;
use crate::processor::changes::Changes;
use crate::processor::session::RunLimits;
use crate::processor::wiring::{ColumnsIn, Common, Inlet, Wiring};
use crate::processor::{Error, Processor, Result, Role, Session, Start};
use crate::store::history::{Queued, Run};
use crate::store::{self, Memory};

pub(crate) struct DryRun {
    flow: Arc<CheckedFlow>,
    number: usize,
    wiring: Arc<Wiring>,
}

/// What a step is run on.
pub(crate) struct StepInput<'a> {
    /// The processor's own queue that it took from, unless that was a connection.
    pub own_queue: Option<&'a str>,
    pub inputs: &'a [Queued],
    pub runs: &'a [Run],
    pub time: i64,
    pub next_id: u64,
}

impl DryRun {
    /// Whether running this processor again is harmless, and should give the same result.
    pub fn is_possible(flow: &CheckedFlow, number: usize) -> bool {
        let checked = &flow.processors()[number];
        let is_pure = |it: Box<dyn Processor>| it.is_repeatable() && !it.blocks();
        checked.spec.role == Role::Transform
            && !checked.spec.is_caller
            && checked.named_inputs.is_empty()
            && is_pure(task::build(checked))
    }

    pub fn new(
        flow: &Arc<CheckedFlow>,
        number: usize,
        common: &Arc<Common>,
    ) -> store::Result<Self> {
        let checked = &flow.processors()[number];
        let queue = |relationship: &str, to| {
            let kind = QueueKind::Connection { relationship, to, input: None };
            let name = QueueName { flow: flow.name(), from: &checked.name, kind };
            common.queue(&name.to_string(), &Order::Fifo, usize::MAX)
        };
        let mut outputs = Vec::new();
        for (at, relationship) in checked.spec.relationships.iter().enumerate() {
            if flow.connections().iter().any(|it| (it.from, it.relationship) == (number, at)) {
                outputs.push((at, queue(&relationship.name, "out")?));
            }
        }
        let queue = queue("", "in")?;
        let inlet =
            Inlet { queue, input: None, expire_after: None, goes_first: false, hard_limit: None };
        let wiring =
            plan::wiring(flow, number, vec![inlet], &outputs, common, Waker::noop().clone())?;
        Ok(Self { flow: flow.clone(), number, wiring: wiring.into() })
    }

    /// Has its writers use the columns that `actor` remembers in `states`.
    pub fn recall_columns(&self, states: &Memory, actor: &str) {
        if self.wiring.spec.remembers_columns() {
            let entries =
                states.resident_state(actor).map(|(key, value)| (key.to_vec(), value.to_vec()));
            *self.wiring.columns.lock() = ColumnsIn::Recorded(entries.collect());
        }
    }

    /// Whether it gathers FlowFiles in bins, and joins them.
    pub fn merges(&self) -> bool {
        self.wiring.spec.relationships.iter().any(|it| matches!(it.start, Start::Merged(_)))
    }

    /// Runs one session, and hands `look` how many of the inputs it took and what it sent.
    pub fn run<T>(&self, step: &StepInput, look: impl FnOnce(usize, &Changes) -> T) -> Result<T> {
        let wiring = &self.wiring;
        let store = &wiring.common.store;
        let own = step.own_queue.map(|name| format!("{}[{name}]", wiring.actor));
        let queue = own.as_deref().unwrap_or(wiring.inlets[0].queue.name());
        store.set_queue(queue, step.inputs, step.runs, step.next_id);
        let inlet = own.is_none().then_some(0);
        let unlimited = RunLimits { room: u64::MAX, byte_room: u64::MAX, ..RunLimits::default() };
        let mut session = Session::new(wiring, RunLimits { now: step.time, inlet, ..unlimited });
        let mut processor = task::build(&self.flow.processors()[self.number]);
        let ran =
            Error::catching(|| processor.load(&session).and_then(|()| processor.run(&mut session)));
        let seen = ran.map(|_| look(session.next_input() as usize, &session.changes));
        drop(session);
        store.set_queue(queue, &[], &[], step.next_id);
        seen
    }
}
