//! The bins that have a durable queue each. Only such a bin can be joined.
//!
//! Each also has an entry in the state, under the name of its queue, and all are kept in memory.

use std::collections::{BTreeMap, BTreeSet};

use bincode::{Decode, Encode};
use foldhash::HashMap;

use super::reason::Reason;
use crate::model::Order;
use crate::processor::bins::OWN_QUEUE;
use crate::processor::state::{decode, encode};
use crate::processor::{Result, Session};
use crate::store::{Depth, QueueRef};

#[derive(Default)]
pub(super) struct Bins {
    /// By their serial numbers. A bin gets a new number when it closes.
    open: BTreeMap<u64, Bin>,
    closed: BTreeMap<u64, Bin>,
    /// The serial numbers of the open bins, by their keys and by when they were opened.
    by_key: HashMap<Vec<u8>, u64>,
    by_age: BTreeSet<(i64, u64)>,
    /// Queues are used again, so there are no more of them than there were bins at one time.
    free_slots: Vec<u64>,
    slots: u64,
    last_serial: u64,
    order: Order,
    /// How each key starts in the state.
    settings: Vec<u8>,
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
    /// Entries of store format 1 end before this field.
    reason: Option<Reason>,
}

impl Bin {
    pub fn failure(&self) -> Option<&str> {
        self.state.failure.as_deref()
    }

    pub fn reason(&self) -> Reason {
        self.state.reason.unwrap_or(Reason::Unknown)
    }

    fn save(&self, session: &mut Session) -> Result<()> {
        session.set_state(name(self.slot).as_bytes(), encode(&self.state))
    }
}

impl Bins {
    /// Loads the bins. A bin that was filled under other `settings` is closed. So is a queue that has
    /// no entry in the state.
    pub fn load(order: Order, settings: &[u8], session: &Session) -> Result<Self> {
        let slot_of = |name: &str| name.strip_prefix(OWN_QUEUE)?.parse::<u64>().ok();
        let held = session.own_queues().into_iter().filter_map(|name| slot_of(&name));
        let unknown = || BinState { is_closed: true, ..BinState::default() };
        let mut states: BTreeMap<_, _> = held.map(|slot| (slot, unknown())).collect();
        for (name, mut value) in session.state_entries(OWN_QUEUE.as_bytes()) {
            // An entry that has no `reason` reads this byte as `None`.
            value.push(0);
            let state = decode::<BinState>(&value)?;
            if let Some(slot) = slot_of(&String::from_utf8_lossy(&name)) {
                states.insert(slot, state);
            }
        }
        let slots = states.last_key_value().map_or(0, |(slot, _)| slot + 1);
        let free_slots = (0..slots).rev().filter(|slot| !states.contains_key(slot)).collect();
        let last_serial = states.values().map(|state| state.serial).max().unwrap_or(0);
        let mut bins = Self { free_slots, slots, last_serial, order, ..Self::default() };
        bins.settings = settings.into();
        for (slot, mut state) in states {
            if state.serial == 0 {
                state.serial = bins.next_serial();
            }
            if !state.is_closed && !state.key.starts_with(settings) {
                state.is_closed = true;
                state.reason = Some(Reason::FlowChanged);
            }
            bins.insert(slot, state, session)?;
        }
        Ok(bins)
    }

    pub fn open_count(&self) -> usize {
        self.open.len()
    }

    /// The serial number of the open bin for `key`.
    pub fn find(&self, key: &[u8]) -> Option<u64> {
        self.by_key.get(key).copied()
    }

    pub fn get(&mut self, serial: u64) -> &mut Bin {
        self.open.get_mut(&serial).expect("only open bins are looked up")
    }

    /// When the oldest open bin was opened, and its serial number.
    pub fn oldest(&self) -> Option<(i64, u64)> {
        self.by_age.first().copied()
    }

    /// The serial numbers of the open bins whose depth is `wanted`.
    pub fn holding(&self, wanted: impl Fn(Depth) -> bool) -> Vec<u64> {
        self.open.iter().filter(|(_, bin)| wanted(bin.depth)).map(|(serial, _)| *serial).collect()
    }

    /// Starts an empty bin, whose age counts from `opened`.
    pub fn start(&mut self, key: &[u8], opened: i64, session: &mut Session) -> Result<u64> {
        let slot = self.free_slots.pop().unwrap_or(self.slots);
        self.slots = self.slots.max(slot + 1);
        let serial = self.next_serial();
        let key = [&self.settings, key].concat();
        self.insert(slot, BinState { serial, key, opened, ..BinState::default() }, session)?;
        self.get(serial).save(session)?;
        Ok(serial)
    }

    pub fn close(&mut self, serial: u64, reason: Reason, session: &mut Session) -> Result<()> {
        let Some(mut bin) = self.open.remove(&serial) else { return Ok(()) };
        self.by_key.remove(&bin.state.key[self.settings.len()..]);
        self.by_age.remove(&(bin.state.opened, serial));
        bin.state.is_closed = true;
        bin.state.reason = Some(reason);
        bin.state.serial = self.next_serial();
        bin.save(session)?;
        self.closed.insert(bin.state.serial, bin);
        Ok(())
    }

    /// The bin that was closed first.
    pub fn first_closed(&self) -> Option<&Bin> {
        self.closed.values().next()
    }

    pub fn fail_first_closed(&mut self, failure: String, session: &mut Session) -> Result<()> {
        let Some(bin) = self.closed.values_mut().next() else { return Ok(()) };
        bin.state.failure = Some(failure);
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
            self.by_key.insert(state.key[self.settings.len()..].into(), state.serial);
            self.by_age.insert((state.opened, state.serial));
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
    format!("{OWN_QUEUE}{slot}")
}
