//! What the store remembers of a flow: enough to compare the next version with, and to work on its
//! queues and state while it is not running. It is stored as state, with the flow's name as the
//! actor.

use std::collections::BTreeMap;

use bincode::{Decode, Encode};

use crate::check::CheckedFlow;
use crate::model::Order;
use crate::processor::state::{decode, encode};
use crate::processor::wiring::Common;
use crate::store::history::is_processor;
use crate::store::{self, Memory, OrderRecord, Transaction};

const KEY: &[u8] = b"outline";

#[derive(Default, Encode, Decode)]
pub(crate) struct Outline {
    /// Each processor's type, by its name.
    pub processors: BTreeMap<String, String>,
    /// Its connections, and the removed ones that held anything when it was last loaded.
    pub lanes: BTreeMap<String, Lane>,
}

#[derive(Clone, Encode, Decode)]
pub(crate) struct Lane {
    pub standing: Standing,
    order: OrderRecord,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) enum Standing {
    Connected,
    Draining,
    Parked,
}

impl Outline {
    pub fn of(flow: &CheckedFlow) -> Self {
        let processors = flow.processors().iter().map(|it| (it.name.clone(), it.type_name.into()));
        let mut outline = Self { processors: processors.collect(), lanes: BTreeMap::new() };
        for connection in flow.connections() {
            outline.add(connection.queue.clone(), Standing::Connected, &connection.order);
        }
        outline
    }

    pub fn add(&mut self, queue: String, standing: Standing, order: &Order) {
        self.lanes.insert(queue, Lane { standing, order: order.into() });
    }

    /// The order of a queue. Those that are no connection's are first in, first out.
    pub fn order_of(&self, queue: &str) -> Order {
        self.lanes.get(queue).map(|lane| lane.order.clone().into()).unwrap_or_default()
    }

    pub fn connections(&self) -> impl Iterator<Item = &str> {
        let connected = self.lanes.iter().filter(|(_, lane)| lane.standing == Standing::Connected);
        connected.map(|(name, _)| name.as_str())
    }

    /// The flow called `flow` as it last ran. It is empty if it never did.
    pub fn read(memory: &Memory, flow: &str) -> Self {
        memory.state_value(flow, KEY).and_then(|value| decode(value).ok()).unwrap_or_default()
    }

    /// Every flow that has run on a store, by name.
    pub fn all(memory: &Memory) -> BTreeMap<String, Self> {
        let flows = memory.actors().filter(|actor| !is_processor(actor));
        flows.map(|flow| (flow.into(), Self::read(memory, flow))).collect()
    }

    pub fn save(&self, flow: &str, common: &Common) -> store::Result<()> {
        save_state(common, flow, vec![(KEY.into(), Some(encode(self)))])
    }
}

/// Commits `state` for `actor`, unless its first key already has that value.
///
/// A full disk is ignored, because an engine must start without free space. The store then keeps
/// its older record, which the next edit is compared with.
pub(super) fn save_state(
    common: &Common,
    actor: &str,
    state: Vec<(Vec<u8>, Option<Vec<u8>>)>,
) -> store::Result<()> {
    let (key, value) = &state[0];
    if common.store.state(actor, key)? == *value {
        return Ok(());
    }
    let transaction = Transaction { actor, time: common.clock.now(), state, ..Default::default() };
    store::ignore_full_disk(common.store.commit(transaction))
}
