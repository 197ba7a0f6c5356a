//! The thread that writes to a lease, so that it is renewed however long its source runs or sleeps.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::task::Waker;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::record::{Changes, Claim};
use crate::processor::{Error, Result, Session};

/// How long a source that ends waits for its last change to be written, and its lease given up.
const CLOSE_TIME: Duration = Duration::from_secs(2);

/// Changes to write, and where to say that they are written.
type Request = (Changes, Sender<Result<()>>);

pub(super) struct Renewer {
    requests: Sender<Request>,
    /// The result of the latest request.
    pending: Option<Receiver<Result<()>>>,
    /// Until when no other engine can have taken over.
    safe_until: Arc<Mutex<Instant>>,
    /// Why the thread has ended. It is closed once the lease is given up.
    ended: Receiver<Error>,
}

impl Renewer {
    /// `waker` is woken when the lease is lost.
    pub fn start(mut claim: Claim, waker: Waker) -> Result<Self> {
        let (requests, taken) = channel();
        let (ends, ended) = channel();
        let safe_until = Arc::new(Mutex::new(safe_time(&claim)));
        let shared = safe_until.clone();
        let work = move || {
            if let Err(error) = renew(&mut claim, &taken, &shared) {
                drop(ends.send(error));
                waker.wake();
            }
            drop((taken, claim));
        };
        std::thread::Builder::new().name("lease".into()).spawn(work).map_err(Error::try_again)?;
        Ok(Self { requests, pending: None, safe_until, ended })
    }

    /// Waits until the broker has all that was committed, and fails unless the lease is still ours.
    pub fn confirm(&mut self) -> Result<()> {
        self.settle()?;
        // The process may have been paused.
        if Instant::now() > *self.safe_until.lock() {
            let request = self.request(Changes::new());
            drop(self.requests.send(request));
            self.settle()?;
        }
        Ok(())
    }

    /// Sends the state changes of `session` to the broker, once they are durable.
    pub fn follow(&mut self, session: &mut Session) {
        let changes = session.state_changes();
        if !changes.is_empty() {
            let request = self.request(changes);
            let requests = self.requests.clone();
            session.once_durable(move || drop(requests.send(request)));
        }
    }

    fn request(&mut self, changes: Changes) -> Request {
        let (done, pending) = channel();
        self.pending = Some(pending);
        (changes, done)
    }

    fn settle(&mut self) -> Result<()> {
        let outcome = self.pending.take().map_or(Ok(Ok(())), |pending| pending.recv());
        match self.ended.try_recv() {
            Ok(error) => Err(error),
            Err(_) => outcome.unwrap_or_else(|_| Err(Error::try_again("the state was not synced"))),
        }
    }
}

impl Drop for Renewer {
    fn drop(&mut self) {
        // The thread ends when no request can come any more.
        self.requests = channel().0;
        // An overdue thread is waiting for a silent broker, and a stop must not wait for that.
        if Instant::now() < *self.safe_until.lock() {
            drop(self.ended.recv_timeout(CLOSE_TIME));
        }
    }
}

fn renew(claim: &mut Claim, queue: &Receiver<Request>, safe_until: &Mutex<Instant>) -> Result<()> {
    loop {
        let (changes, done) = match queue.recv_timeout(claim.interval()) {
            Ok(request) => request,
            // A plain renewal, whose result nobody waits for.
            Err(RecvTimeoutError::Timeout) => (Changes::new(), channel().0),
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        };
        let written = claim.write(changes);
        *safe_until.lock() = safe_time(claim);
        drop(done.send(written.clone()));
        written?;
    }
}

fn safe_time(claim: &Claim) -> Instant {
    claim.renewed + 2 * claim.interval()
}
