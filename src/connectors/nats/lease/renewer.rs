//! The thread that writes to a lease, so that it is renewed however long its source runs or sleeps.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::task::Waker;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::record::{Changes, Claim};
use crate::processor::{Error, Result, Session};

/// How long a source that ends waits for its last change to be written, and its lease given up.
const PARTING_TIME: Duration = Duration::from_secs(2);

/// Changes to write, and where to say that they are written.
type Order = (Changes, Sender<Result<()>>);

pub(super) struct Renewer {
    orders: Sender<Order>,
    /// The outcome of the latest order.
    pending: Option<Receiver<Result<()>>>,
    /// Until when no other engine can have taken over.
    safe_until: Arc<Mutex<Instant>>,
    /// Why the thread has ended. It is closed once the lease is given up.
    ended: Receiver<Error>,
}

impl Renewer {
    /// `waker` is woken when the lease is lost.
    pub fn start(mut claim: Claim, waker: Waker) -> Result<Self> {
        let ((orders, taken), (ends, ended)) = (channel(), channel());
        let safe_until = Arc::new(Mutex::new(safe_time(&claim)));
        let shared = safe_until.clone();
        let work = move || {
            if let Err(error) = keep(&mut claim, &taken, &shared) {
                drop(ends.send(error));
                waker.wake();
            }
            drop((taken, claim));
        };
        std::thread::Builder::new().name("lease".into()).spawn(work).map_err(Error::try_again)?;
        Ok(Self { orders, pending: None, safe_until, ended })
    }

    /// Waits until the broker has all that was committed, and fails unless the lease is still ours.
    pub fn confirm(&mut self) -> Result<()> {
        self.settle()?;
        // The process may have been paused.
        if Instant::now() > *self.safe_until.lock() {
            let order = self.order(Changes::new());
            drop(self.orders.send(order));
            self.settle()?;
        }
        Ok(())
    }

    /// Has the broker told what `session` does to the state, once that is durable.
    pub fn follow(&mut self, session: &mut Session) {
        let changes = session.state_changes();
        if !changes.is_empty() {
            let order = self.order(changes);
            let orders = self.orders.clone();
            session.once_durable(move || drop(orders.send(order)));
        }
    }

    fn order(&mut self, changes: Changes) -> Order {
        let (done, pending) = channel();
        self.pending = Some(pending);
        (changes, done)
    }

    fn settle(&mut self) -> Result<()> {
        let outcome = self.pending.take().map_or(Ok(Ok(())), |pending| pending.recv());
        match self.ended.try_recv() {
            Ok(error) => Err(error),
            Err(_) => outcome.unwrap_or_else(|_| Err(Error::try_again("its state was not synced"))),
        }
    }
}

impl Drop for Renewer {
    fn drop(&mut self) {
        // The thread ends when no order can come any more.
        self.orders = channel().0;
        // One that is overdue is waiting for a silent broker, which a stop must not.
        if Instant::now() < *self.safe_until.lock() {
            drop(self.ended.recv_timeout(PARTING_TIME));
        }
    }
}

fn keep(claim: &mut Claim, orders: &Receiver<Order>, safe_until: &Mutex<Instant>) -> Result<()> {
    loop {
        let (changes, done) = match orders.recv_timeout(claim.interval()) {
            Ok((changes, done)) => (changes, Some(done)),
            Err(RecvTimeoutError::Timeout) => (Changes::new(), None),
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        };
        let written = claim.write(changes);
        *safe_until.lock() = safe_time(claim);
        drop(done.map(|done| done.send(written.clone())));
        written?;
    }
}

fn safe_time(claim: &Claim) -> Instant {
    claim.renewed + 2 * claim.interval()
}
