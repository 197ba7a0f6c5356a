//! Moving bins from the shared queues to queues of their own.
//!
//! A queue can only be read from its start, so one pass moves all the bins that wait to leave it. The
//! longer the queues are, the more input is taken between two passes over one of them, and the more
//! bins each pass moves.
//!
//! The bins of one key have their members in one queue, one bin after the other, and leave in that
//! order. So a bin's members are the first `count` FlowFiles with its key.

use std::collections::VecDeque;

use bincode::{Decode, Encode};
use foldhash::HashMap;

use super::{LARGE_BIN, SharedBin, SharedBins, queue_of};
use crate::processor::changes::Origin;
use crate::processor::state::{decode, encode};
use crate::processor::{Result, Session};
use crate::steps::content::merge_content::bins::Bins;
use crate::steps::content::merge_content::key::BinKey;
use crate::steps::content::merge_content::reason::Reason;
use crate::store::QueueRef;

const LIST: &[u8] = b"shared/list/";
const LEAVING: &[u8] = b"shared/leaving/";
/// The most bins that one transaction moves.
const MOST_BINS: usize = 1000;
/// A transaction starts on no further queue once it has read this many FlowFiles.
const MOST_READ: usize = 4000;
/// How many FlowFiles are read at a time.
const BATCH: usize = 1000;

/// The bins that wait to leave one queue. They have the numbers from `first` and below `next`.
#[derive(Clone, Copy, Default, Encode, Decode)]
pub(super) struct List {
    first: u64,
    next: u64,
    members: u64,
}

#[derive(Encode, Decode)]
struct Leaving {
    key: Vec<u8>,
    bin: SharedBin,
    /// `None` if it is still open.
    reason: Option<Reason>,
}

/// For each key, the new queues of its bins, each with the number of members that it still lacks.
type Targets = HashMap<Vec<u8>, VecDeque<(QueueRef, u64)>>;

/// What one transaction has done.
#[derive(Default)]
struct Work {
    bins: usize,
    members: u64,
    read: usize,
}

impl Work {
    fn is_full(&self) -> bool {
        self.bins >= MOST_BINS || self.members >= LARGE_BIN
    }
}

impl SharedBins {
    pub(super) fn load_lists(&mut self, session: &Session) -> Result<()> {
        for entry in session.keyed_ref().prefixed(LIST) {
            let (name, value) = entry?;
            if let Some(number) = name.get(LIST.len()) {
                self.lists.insert(*number, decode(&value)?);
            }
        }
        Ok(())
    }

    pub(super) fn add_leaving(
        &mut self,
        bin: SharedBin,
        key: &[u8],
        reason: Option<Reason>,
        session: &mut Session,
    ) -> Result<()> {
        let number = queue_of(key);
        let list = self.lists.entry(number).or_default();
        let name = leaving_name(number, list.next);
        list.next += 1;
        list.members += bin.count;
        self.is_behind |= list.members >= LARGE_BIN;
        let state = session.keyed();
        state.set(&name, encode(&Leaving { key: key.into(), bin, reason }))?;
        state.set(&[LIST, &[number]].concat(), encode(list))
    }

    pub fn has_leaving(&self) -> bool {
        !self.lists.is_empty()
    }

    /// Whether an earlier bin with `key` may wait to leave, which a new bin must not overtake.
    pub fn may_have_leaving(&self, key: &[u8]) -> bool {
        self.has_leaving() && self.lists.contains_key(&queue_of(key))
    }

    /// Whether bins must leave before more members are added. A large bin that is still open cannot
    /// be found until it has left.
    pub fn is_behind(&self) -> bool {
        self.is_behind
    }

    /// The number of a queue that has very many members waiting to leave.
    pub(super) fn crowded_queue(&self) -> Option<u8> {
        self.lists.iter().find(|(_, list)| list.members >= LARGE_BIN).map(|(number, _)| *number)
    }

    /// Moves some of the leaving bins to `bins`. The queues take turns.
    pub fn move_out(&mut self, bins: &mut Bins, key: &BinKey, session: &mut Session) -> Result<()> {
        let mut work = Work::default();
        while !work.is_full() && work.read < MOST_READ && !self.header.is_abandoned {
            let in_turn = self.lists.range(self.next_queue..).chain(&self.lists).next();
            let Some((&in_turn, _)) = in_turn else { break };
            let number = self.crowded_queue().unwrap_or(in_turn);
            let before = work.members;
            let targets = self.start_bins(number, bins, &mut work, session)?;
            let queue = self.queue(number, session)?;
            let count = work.members - before;
            let moved = move_members(&queue, targets, count, key, &mut work, session)?;
            self.header.members -= moved;
            // The others were in a swap file that is damaged.
            self.header.is_abandoned = moved < count;
            if number == in_turn && !self.lists.contains_key(&number) {
                self.next_queue = number.wrapping_add(1);
            }
        }
        self.is_behind = self.has_leaving() && work.is_full() || self.crowded_queue().is_some();
        Ok(())
    }

    /// Starts a bin in `bins` for each bin that leaves queue `number` in this transaction.
    fn start_bins(
        &mut self,
        number: u8,
        bins: &mut Bins,
        work: &mut Work,
        session: &mut Session,
    ) -> Result<Targets> {
        let mut list = self.lists.remove(&number).unwrap_or_default();
        let mut targets = Targets::default();
        while list.first < list.next && !work.is_full() {
            let name = leaving_name(number, list.first);
            let stored = session.keyed().get(&name)?.unwrap_or_default();
            let Leaving { key, bin, reason } = decode(&stored)?;
            session.keyed().remove(&name)?;
            list.first += 1;
            list.members -= bin.count;
            work.bins += 1;
            work.members += bin.count;

            let serial = bins.start(&key, bin.opened, session)?;
            let own = bins.get(serial);
            own.depth = bin.depth();
            targets.entry(key).or_default().push_back((own.queue.clone(), bin.count));
            if let Some(reason) = reason {
                bins.close(serial, reason, session)?;
            }
        }
        let name = [LIST, &[number]].concat();
        if list.first == list.next {
            session.keyed().remove(&name)?;
        } else {
            session.keyed().set(&name, encode(&list))?;
            self.lists.insert(number, list);
        }
        Ok(targets)
    }
}

/// Moves the `count` FlowFiles that `targets` lack out of `queue`, and returns how many were there.
fn move_members(
    queue: &QueueRef,
    mut targets: Targets,
    count: u64,
    bin_key: &BinKey,
    work: &mut Work,
    session: &mut Session,
) -> Result<u64> {
    let mut moved = 0;
    let mut key = Vec::new();
    // A batch that was put back would be taken again, so all are held until the end.
    let mut batches = Vec::new();
    while moved < count {
        let taken = session.store().take(queue, BATCH)?;
        if taken.is_empty() {
            break;
        }
        work.read += taken.len();
        let mut places = Vec::new();
        for at in 0..taken.len() {
            bin_key.write(taken.get(at), &mut key);
            let Some(waiting) = targets.get_mut(&key) else { continue };
            let Some((target, lacking)) = waiting.front_mut() else { continue };
            let origin = Origin::input(session.next_input() + moved as u32);
            session.changes.keep(target, taken.get(at).clone(), origin);
            places.push(at);
            moved += 1;
            *lacking -= 1;
            if *lacking == 0 {
                waiting.pop_front();
            }
        }
        batches.push((taken, places));
    }
    for (mut taken, places) in batches.into_iter().filter(|(_, places)| !places.is_empty()) {
        taken.keep_only(&places);
        session.consume(taken, places.len());
    }
    Ok(moved)
}

fn leaving_name(queue: u8, number: u64) -> Vec<u8> {
    [LEAVING, &[queue, b'/'], &number.to_be_bytes()].concat()
}
