//! A merger's bins. Each is a durable queue of the processor's own, and an entry in its state.

use std::collections::BTreeMap;

use bincode::{Decode, Encode};
use foldhash::HashMap;

use crate::model::Order;
use crate::processor::state::{decode, encode};
use crate::processor::{Result, Session};
use crate::store::{Depth, QueueRef};

const BIN: &str = "bin ";

#[derive(Default)]
pub(super) struct Bins {
    /// By their serial numbers, so the oldest is first, and the first to be closed.
    pub open: BTreeMap<u64, Bin>,
    closed: BTreeMap<u64, Bin>,
    by_key: HashMap<Vec<u8>, u64>,
    /// Queues are used again, so there are no more of them than there were bins at one time.
    free_slots: Vec<u64>,
    slots: u64,
    last_serial: u64,
    order: Order,
}

pub(super) struct Bin {
    pub queue: QueueRef,
    /// With what the open transaction adds.
    pub depth: Depth,
    slot: u64,
    state: BinState,
}

#[derive(Default, Encode, Decode)]
struct BinState {
    serial: u64,
    key: Vec<u8>,
    /// Milliseconds since 1970.
    opened: i64,
    is_closed: bool,
    /// Why its members go to `failure`.
    failure: Option<String>,
}

impl Bin {
    pub fn failure(&self) -> Option<&str> {
        self.state.failure.as_deref()
    }

    fn save(&self, session: &mut Session) -> Result<()> {
        session.set_state(name(self.slot).as_bytes(), encode(&self.state))
    }
}

impl Bins {
    /// Loads the bins. A bin whose key does not start with `kind` was filled under other settings, and
    /// is closed. So is a queue that has no entry in the state.
    pub fn load(order: Order, kind: &[u8], session: &Session) -> Result<Self> {
        let slot_of = |name: &str| name.strip_prefix(BIN)?.parse::<u64>().ok();
        let held = session.own_queues().into_iter().filter_map(|name| slot_of(&name));
        let mut states: BTreeMap<_, _> = held.map(|slot| (slot, BinState::default())).collect();
        for (name, value) in session.state_entries(BIN.as_bytes()) {
            let slot = slot_of(&String::from_utf8_lossy(&name));
            let state = decode::<BinState>(&value)?;
            if let Some(slot) = slot {
                states.insert(slot, state);
            }
        }
        let slots = states.last_key_value().map_or(0, |(slot, _)| slot + 1);
        let free_slots = (0..slots).rev().filter(|slot| !states.contains_key(slot)).collect();
        let last_serial = states.values().map(|state| state.serial).max().unwrap_or(0);
        let mut bins = Self { free_slots, slots, last_serial, order, ..Self::default() };
        for (slot, mut state) in states {
            if state.serial == 0 {
                state.serial = bins.next_serial();
            }
            state.is_closed |= !state.key.starts_with(kind);
            bins.insert(slot, state, session)?;
        }
        Ok(bins)
    }

    /// The serial number of the open bin for `key`.
    pub fn find(&self, key: &[u8]) -> Option<u64> {
        self.by_key.get(key).copied()
    }

    pub fn get(&mut self, serial: u64) -> &mut Bin {
        self.open.get_mut(&serial).expect("only open bins are looked up")
    }

    /// The serial number of the oldest open bin, and when it was opened.
    pub fn oldest(&self) -> Option<(u64, i64)> {
        self.open.first_key_value().map(|(serial, bin)| (*serial, bin.state.opened))
    }

    /// The serial numbers of the open bins that hold at least `least`.
    pub fn holding(&self, least: Depth) -> Vec<u64> {
        let holds = |it: Depth| it.count >= least.count && it.bytes >= least.bytes;
        self.open.iter().filter(|(_, bin)| holds(bin.depth)).map(|(serial, _)| *serial).collect()
    }

    pub fn start(&mut self, key: &[u8], session: &mut Session) -> Result<u64> {
        let slot = self.free_slots.pop().unwrap_or(self.slots);
        self.slots = self.slots.max(slot + 1);
        let serial = self.next_serial();
        let state =
            BinState { serial, key: key.into(), opened: session.now(), ..BinState::default() };
        self.insert(slot, state, session)?;
        self.get(serial).save(session)?;
        Ok(serial)
    }

    pub fn close(&mut self, serial: u64, session: &mut Session) -> Result<()> {
        let Some(mut bin) = self.open.remove(&serial) else { return Ok(()) };
        self.by_key.remove(&bin.state.key);
        bin.state.is_closed = true;
        bin.state.serial = self.next_serial();
        bin.save(session)?;
        self.closed.insert(bin.state.serial, bin);
        Ok(())
    }

    /// The bin that was closed first.
    pub fn first_closed(&self) -> Option<&Bin> {
        self.closed.values().next()
    }

    pub fn fail_first_closed(&mut self, reason: String, session: &mut Session) -> Result<()> {
        let Some(bin) = self.closed.values_mut().next() else { return Ok(()) };
        bin.state.failure = Some(reason);
        bin.save(session)
    }

    /// Its slot must not be used again in the same transaction.
    pub fn remove_first_closed(&mut self, session: &mut Session) {
        if let Some((_, bin)) = self.closed.pop_first() {
            session.remove_state(name(bin.slot).as_bytes());
            self.free_slots.push(bin.slot);
        }
    }

    fn insert(&mut self, slot: u64, state: BinState, session: &Session) -> Result<()> {
        let queue = session.own_queue(&name(slot), &self.order)?;
        if !state.is_closed {
            self.by_key.insert(state.key.clone(), state.serial);
        }
        let bins = if state.is_closed { &mut self.closed } else { &mut self.open };
        bins.insert(state.serial, Bin { depth: queue.depth(), queue, slot, state });
        Ok(())
    }

    fn next_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }
}

fn name(slot: u64) -> String {
    format!("{BIN}{slot}")
}
