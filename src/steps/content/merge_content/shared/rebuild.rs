//! Loading the shared bins, and starting again when their state no longer describes their queues.
//!
//! That happens when FlowFiles were purged, the state was reset, or the settings changed. The state's
//! keys are then removed, and the members go into bins again as if they were input. New bins use the
//! queues of a new *generation*, so that a queue's name says which members are still to be taken.

use super::{HEADER, Header, SharedBins};
use crate::model::Order;
use crate::processor::bins::SHARED_QUEUE;
use crate::processor::state::decode;
use crate::processor::{Result, Session};
use crate::store::QueueRef;

/// Every key but the header lies between these.
const FIRST_KEY: &[u8] = b"shared/";
const END_OF_KEYS: &[u8] = b"shared0";
/// The most keys that one transaction removes.
const MOST_REMOVED: usize = 10_000;

impl SharedBins {
    pub fn load(settings: Vec<u8>, session: &Session) -> Result<Self> {
        let mut held = Vec::new();
        for name in session.own_queues() {
            if let Some(generation) = generation_of(&name) {
                held.push((generation, session.own_queue(&name, &Order::Fifo)?));
            }
        }
        // A later generation has taken the first members of an earlier one.
        held.sort_by_key(|(generation, _)| *generation);

        let saved = session.keyed_ref().get(HEADER)?.map(|it| decode::<Header>(&it)).transpose()?;
        let mut header = saved.clone().unwrap_or_else(|| Header {
            settings: settings.clone(),
            generation: held.last().map_or(0, |(generation, _)| generation + 1),
            ..Header::default()
        });
        let (current, abandoned): (Vec<_>, Vec<_>) =
            held.into_iter().partition(|(generation, _)| *generation == header.generation);
        let members: u64 = current.iter().map(|(_, queue)| queue.depth().count).sum();
        header.is_abandoned |= header.settings != settings || header.members != members;
        header.settings = settings;

        let abandoned = abandoned.into_iter().map(|(_, queue)| queue).collect();
        let mut shared = Self { header, saved, abandoned, ..Self::default() };
        if shared.saved.is_some() && !shared.header.is_abandoned {
            shared.load_lists(session)?;
            shared.is_behind = shared.crowded_queue().is_some();
        }
        Ok(shared)
    }

    /// Whether nothing but [`Self::clear_some`] and [`Self::save`] may be called.
    pub fn is_abandoned(&self) -> bool {
        self.header.is_abandoned
    }

    /// Removes some keys of an abandoned generation. After the last, a new generation starts.
    pub fn clear_some(&mut self, session: &mut Session) -> Result<()> {
        let state = session.keyed();
        let entries = state.range(FIRST_KEY.max(&self.cleared_to), END_OF_KEYS).take(MOST_REMOVED);
        let mut keys = entries.map(|entry| Ok(entry?.0)).collect::<Result<Vec<_>>>()?;
        keys.iter().try_for_each(|key| state.remove(key))?;
        match keys.pop() {
            Some(last) => self.cleared_to = last,
            None => {
                state.remove(HEADER)?;
                *self = Self::load(std::mem::take(&mut self.header.settings), session)?;
            }
        }
        Ok(())
    }

    /// A queue of an earlier generation whose members must go into bins before any input does.
    pub fn abandoned_queue(&mut self) -> Option<QueueRef> {
        self.abandoned.retain(|queue| queue.depth().count > 0);
        self.abandoned.last().cloned()
    }
}

fn generation_of(queue: &str) -> Option<u64> {
    queue.strip_prefix(SHARED_QUEUE)?.split_once('-')?.0.parse().ok()
}
