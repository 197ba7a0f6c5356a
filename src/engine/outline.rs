//! What the store remembers of a flow: enough to compare the next version with, and to work on its
//! queues and state while it is not running. It is kept as the state that goes by the flow's name.

use std::collections::BTreeMap;

use bincode::{Decode, Encode};

use crate::check::CheckedFlow;
use crate::model::Order;
use crate::processor::state::{decode, encode};
use crate::store::{self, Memory, OrderRecord, Store, Transaction};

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

impl Lane {
    pub fn order(&self) -> Order {
        self.order.clone().into()
    }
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
        self.lanes.get(queue).map(Lane::order).unwrap_or_default()
    }

    pub fn connections(&self) -> impl Iterator<Item = &str> {
        let connected = self.lanes.iter().filter(|(_, lane)| lane.standing == Standing::Connected);
        connected.map(|(name, _)| name.as_str())
    }

    /// The flow called `flow` as it last ran. It is empty if it never did.
    pub fn read(memory: &Memory, flow: &str) -> Self {
        let value = memory.state(flow).find(|(key, _)| *key == KEY);
        value.and_then(|(_, value)| decode(value).ok()).unwrap_or_default()
    }

    /// Every flow that has run on a store, by name.
    pub fn all(memory: &Memory) -> BTreeMap<String, Self> {
        let flows = memory.actors().filter(|actor| !actor.contains('/'));
        flows.map(|flow| (flow.into(), Self::read(memory, flow))).collect()
    }

    pub fn save(&self, flow: &str, store: &Store, now: i64) -> store::Result<()> {
        let value = Some(encode(self));
        if store.state(flow, KEY) == value {
            return Ok(());
        }
        let state = vec![(KEY.to_vec(), value)];
        match store.commit(Transaction { actor: flow, time: now, state, ..Transaction::default() })
        {
            // Starting needs no room. The next edit is then compared with an older flow.
            Err(store::Error::NoRoom(_)) => Ok(()),
            other => other,
        }
    }
}
