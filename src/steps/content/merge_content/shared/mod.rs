//! The bins that share queues, so that any number of them can be open.
//!
//! A queue for each bin would cost memory, and a swap file for every few FlowFiles. So a hash of its
//! key assigns a bin to one of a fixed number of queues, and all else about the bin is in the keyed
//! state. A bin that closes, or grows large, joins its queue's list of `leaving` bins.
//!
//! | Key in the state | Value |
//! |---|---|
//! | `shared` | [`Header`] |
//! | `shared/open/KEY` | [`SharedBin`] |
//! | `shared/ages/...` | A timer for each open bin, at the time when it was opened |
//! | `shared/ready/...` | A timer for each open bin that has its minimum |
//! | `shared/list/QUEUE`, `shared/leaving/QUEUE/NUMBER` | See `leaving` |

mod leaving;
mod rebuild;

use std::collections::BTreeMap;

use bincode::{Decode, Encode};

use self::leaving::List;
use super::reason::Reason;
use crate::model::{FlowFile, Order};
use crate::processor::bins::SHARED_QUEUE;
use crate::processor::changes::Origin;
use crate::processor::state::{Timer, Timers, decode, encode};
use crate::processor::{Result, Session};
use crate::store::{Depth, QueueRef};

const HEADER: &[u8] = b"shared";
const OPEN: &[u8] = b"shared/open/";
/// The value of each timer is the bin's key.
const AGES: Timers = Timers::new("shared/ages");
const READY: Timers = Timers::new("shared/ready");
/// A bin with this many members moves to a queue of its own, because a move takes memory for each.
pub(super) const LARGE_BIN: u64 = 10_000;

#[derive(Default)]
pub(super) struct SharedBins {
    header: Header,
    /// The header as the state has it, if it has one.
    saved: Option<Header>,
    /// The queues that have been used, and the lists that are not empty, by the queue's number.
    queues: BTreeMap<u8, QueueRef>,
    lists: BTreeMap<u8, List>,
    /// The queue whose bins leave next.
    next_queue: u8,
    /// Whether the last move reached its limit.
    is_behind: bool,
    /// The queues of earlier generations, with the oldest members last.
    abandoned: Vec<QueueRef>,
    /// How far the keys of an abandoned generation have been removed.
    cleared_to: Vec<u8>,
}

#[derive(Clone, Default, PartialEq, Encode, Decode)]
struct Header {
    /// What the keys and the `ready` timers depend on.
    settings: Vec<u8>,
    /// Part of the queues' names. See `rebuild`.
    generation: u64,
    is_abandoned: bool,
    /// How many FlowFiles the queues hold.
    members: u64,
    open_bins: u64,
    last_serial: u64,
}

/// An open bin.
#[derive(Encode, Decode)]
pub(super) struct SharedBin {
    serial: u64,
    /// Milliseconds since 1970.
    opened: i64,
    count: u64,
    bytes: u64,
    /// When it reached its minimum.
    ready_at: Option<i64>,
}

impl SharedBin {
    pub fn depth(&self) -> Depth {
        Depth { count: self.count, bytes: self.bytes }
    }

    fn timer_key(&self) -> [u8; 8] {
        self.serial.to_be_bytes()
    }
}

impl SharedBins {
    pub fn open_count(&self) -> usize {
        self.header.open_bins as usize
    }

    #[inline]
    pub fn find(&self, key: &[u8], session: &Session) -> Result<Option<SharedBin>> {
        if self.header.open_bins == 0 {
            return Ok(None);
        }
        session.keyed_ref().get(&[OPEN, key].concat())?.map(|it| decode(&it)).transpose()
    }

    /// Starts an empty bin. The caller must add a member, and then store or close the bin.
    pub fn start(&mut self, key: &[u8], session: &mut Session) -> Result<SharedBin> {
        self.header.last_serial += 1;
        self.header.open_bins += 1;
        let serial = self.header.last_serial;
        let bin = SharedBin { serial, opened: session.now(), count: 0, bytes: 0, ready_at: None };
        AGES.set(session.keyed(), bin.opened, &bin.timer_key(), key.into())?;
        Ok(bin)
    }

    /// Adds input number `index` to `bin`. The caller must then store or close the bin.
    pub fn add(
        &mut self,
        bin: &mut SharedBin,
        key: &[u8],
        member: &FlowFile,
        index: u32,
        session: &mut Session,
    ) -> Result<()> {
        let queue = self.queue(queue_of(key), session)?;
        session.changes.keep(&queue, member.clone(), Origin::input(index));
        bin.count += 1;
        bin.bytes += member.content().len();
        self.header.members += 1;
        Ok(())
    }

    /// Stores a bin that stays open. `is_ready` says whether it has its minimum.
    pub fn store(
        &mut self,
        mut bin: SharedBin,
        key: &[u8],
        is_ready: bool,
        session: &mut Session,
    ) -> Result<()> {
        if bin.count >= LARGE_BIN {
            return self.remove(bin, key, None, session);
        }
        if is_ready && bin.ready_at.is_none() {
            let now = *bin.ready_at.insert(session.now());
            READY.set(session.keyed(), now, &bin.timer_key(), key.into())?;
        }
        session.keyed().set(&[OPEN, key].concat(), encode(&bin))
    }

    /// Makes `bin` leave its queue: closed for `reason`, or with `None` still open.
    pub fn remove(
        &mut self,
        bin: SharedBin,
        key: &[u8],
        reason: Option<Reason>,
        session: &mut Session,
    ) -> Result<()> {
        let state = session.keyed();
        state.remove(&[OPEN, key].concat())?;
        AGES.remove(state, bin.opened, &bin.timer_key())?;
        if let Some(ready_at) = bin.ready_at {
            READY.remove(state, ready_at, &bin.timer_key())?;
        }
        self.header.open_bins -= 1;
        self.add_leaving(bin, key, reason, session)
    }

    /// When the oldest open bin was opened.
    pub fn oldest(&self, session: &mut Session) -> Result<Option<i64>> {
        if self.header.open_bins == 0 { Ok(None) } else { AGES.next(session.keyed()) }
    }

    pub fn has_ready(&self, session: &mut Session) -> Result<bool> {
        Ok(self.header.open_bins > 0 && READY.next(session.keyed())?.is_some())
    }

    /// Closes the oldest bins that were opened up to `until`, `limit` at most.
    pub fn close_oldest(
        &mut self,
        until: i64,
        limit: usize,
        reason: Reason,
        session: &mut Session,
    ) -> Result<()> {
        if self.header.open_bins == 0 {
            return Ok(());
        }
        let due = AGES.take_due(session.keyed(), until, limit)?;
        self.close_each(&due, reason, session)
    }

    /// Closes up to `limit` bins that have their minimum.
    pub fn close_ready(&mut self, limit: usize, session: &mut Session) -> Result<()> {
        let due = READY.take_due(session.keyed(), i64::MAX, limit)?;
        self.close_each(&due, Reason::Minimum, session)
    }

    fn close_each(&mut self, due: &[Timer], reason: Reason, session: &mut Session) -> Result<()> {
        for Timer { value: key, .. } in due {
            if let Some(bin) = self.find(key, session)? {
                self.remove(bin, key, Some(reason), session)?;
            }
        }
        Ok(())
    }

    /// Ends a transaction. With no members, nothing is left in the state.
    pub fn save(&mut self, session: &mut Session) -> Result<()> {
        if self.header.members > 0 || self.header.is_abandoned {
            if self.saved.as_ref() != Some(&self.header) {
                session.keyed().set(HEADER, encode(&self.header))?;
                self.saved = Some(self.header.clone());
            }
        } else if self.saved.take().is_some() {
            let state = session.keyed();
            state.remove(HEADER)?;
            // A set of timers removes its own last key when it is found empty.
            AGES.next(state)?;
            READY.next(state)?;
        }
        Ok(())
    }

    fn queue(&mut self, number: u8, session: &Session) -> Result<QueueRef> {
        if let Some(queue) = self.queues.get(&number) {
            return Ok(queue.clone());
        }
        let name = format!("{SHARED_QUEUE}{}-{number}", self.header.generation);
        let queue = session.own_queue(&name, &Order::Fifo)?;
        self.queues.insert(number, queue.clone());
        Ok(queue)
    }
}

/// The number of the queue for the bins with `key`. It is part of the store's format.
fn queue_of(key: &[u8]) -> u8 {
    crc32fast::hash(key) as u8
}
