//! The messages that were read from a socket, and are not yet in the store.

use std::net::IpAddr;
use std::task::Waker;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::frames::Frame;

/// How much an inbox holds, where each message counts as its length and [`OVERHEAD_BYTES`].
pub(super) const INBOX_BYTES: usize = 4 << 20;
const OVERHEAD_BYTES: usize = 512;

pub(super) struct Arrival {
    pub frame: Frame,
    pub sender: IpAddr,
}

pub(super) struct Inbox {
    room: Semaphore,
    contents: Mutex<Contents>,
}

#[derive(Default)]
struct Contents {
    arrivals: Vec<Arrival>,
    /// The room of those that were taken, which is yet to be given back.
    taken_bytes: usize,
    dropped: usize,
    waker: Option<Waker>,
}

impl Inbox {
    pub fn new() -> Self {
        Self { room: Semaphore::new(INBOX_BYTES), contents: Mutex::default() }
    }

    pub fn wakes(&self, waker: Waker) {
        self.contents.lock().waker = Some(waker);
    }

    /// Waits until there is room for `arrival`.
    pub async fn put(&self, arrival: Arrival) {
        if let Ok(room) = self.room.acquire_many(arrival.cost() as u32).await {
            self.add(arrival, room);
        }
    }

    /// Drops `arrival` if there is no room, and counts that.
    pub fn offer(&self, arrival: Arrival) {
        match self.room.try_acquire_many(arrival.cost() as u32) {
            Ok(room) => self.add(arrival, room),
            Err(_) => self.contents.lock().dropped += 1,
        }
    }

    fn add(&self, arrival: Arrival, room: SemaphorePermit) {
        room.forget();
        let mut contents = self.contents.lock();
        let waker = contents.arrivals.is_empty().then(|| contents.waker.clone());
        contents.arrivals.push(arrival);
        drop(contents);
        if let Some(waker) = waker.flatten() {
            waker.wake();
        }
    }

    /// The room of the messages stays taken until [`Self::reopen`].
    pub fn take(&self) -> Vec<Arrival> {
        let mut contents = self.contents.lock();
        let arrivals = std::mem::take(&mut contents.arrivals);
        contents.taken_bytes += arrivals.iter().map(Arrival::cost).sum::<usize>();
        arrivals
    }

    /// Frees the room of the messages that were taken. Returns how many were dropped meanwhile.
    pub fn reopen(&self) -> usize {
        let mut contents = self.contents.lock();
        self.room.add_permits(std::mem::take(&mut contents.taken_bytes));
        std::mem::take(&mut contents.dropped)
    }
}

impl Arrival {
    fn cost(&self) -> usize {
        self.frame.bytes.len() + OVERHEAD_BYTES
    }
}
