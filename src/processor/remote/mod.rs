//! The adapter for a processor that calls something outside the engine, at least once and in order.
//!
//! A batch is one transaction: the adapter takes it, waits until it is durable, has the [`Remote`]
//! work on it, and commits as far as the first FlowFile that is not settled. The rest stays at the
//! head of its queue, where it can expire or be listed during an outage. So a FlowFile's `uuid` is
//! durable before it leaves, and is the same on every attempt.

mod batch;
mod choose;

use std::time::{Duration, Instant};

pub use self::batch::Batch;
use self::choose::Choice;
use super::changes::Arrivals;
use super::{Error, Next, Opening, Processor, Result, Session};
use crate::expr::Context;
use crate::model::FlowFile;
use crate::store::Taken;

/// How often to look for new FlowFiles while all that are queued wait for their servers.
const LOOK_AGAIN: Duration = Duration::from_millis(100);

/// A processor that calls a server, a database or a program. It runs on a thread that may block.
///
/// The engine may offer a FlowFile again after a crash or an error, with the same `uuid`.
pub trait Remote: Send + Sized + 'static {
    /// How many FlowFiles a batch has. A crash repeats one batch at most.
    const BATCH: BatchSize = BatchSize::Timed(Duration::from_millis(100));

    /// Checks what can be checked without a call, such as a certificate. See [`Processor::open`].
    fn open(&mut self) -> Result<()> {
        Ok(())
    }

    /// Sends the batch in order, and [settles](Batch::settle) each FlowFile as its answer comes.
    /// [`Batch::each`] does that for calls that are made one at a time. Every wait needs a timeout.
    ///
    /// The first FlowFile that is not settled, and all after it, are offered again. An error counts
    /// as an attempt for that FlowFile, and the engine replaces this value with a new one.
    fn call(&mut self, batch: &mut Batch) -> Result<()>;

    /// Whether several may run at once, as a flow's `concurrency` asks.
    fn is_stateless(&self) -> bool {
        true
    }

    /// How much longer the server of a FlowFile has asked not to be called. FlowFiles for other
    /// servers go first meanwhile.
    fn pause_for(&self, _context: &Context) -> Option<Duration> {
        None
    }

    /// After [`Error::Denied`]: whether to try this other queued FlowFile at once, to learn whether
    /// the server denies them all. It must return false after a bounded number of calls.
    fn probes_with(&self, _flowfile: &FlowFile) -> bool {
        false
    }

    /// This as a processor, for [`Config::build`](super::Config::build).
    fn into_processor(self) -> Box<dyn Processor> {
        Box::new(RemoteAdapter::new(self))
    }
}

/// How the engine sizes the batches of a [`Remote`]. A batch also ends at 16 MiB of content.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum BatchSize {
    /// One FlowFile, whatever the flow's `batch` says.
    One,
    /// Up to this many, unless the flow sets `batch`.
    UpTo(usize),
    /// As many as [`Batch::each`] gets through in this time. The first batch is one FlowFile. Quick
    /// calls then share a sync, and slow ones leave the queue to other threads.
    Timed(Duration),
}

/// A [`Remote`] as a processor. A connector that has more to do between batches wraps it.
pub(crate) struct RemoteAdapter<R> {
    pub remote: R,
    /// The size of the next batch, under [`BatchSize::Timed`].
    timed_size: usize,
    /// How many FlowFiles were queued when all of them had to wait, and when the first may go.
    all_paused: Option<(u64, Instant)>,
}

impl<R: Remote> Processor for RemoteAdapter<R> {
    fn open(&mut self, _: &Opening) -> Result<()> {
        self.remote.open()
    }

    fn run(&mut self, session: &mut Session) -> Result<Next> {
        self.run_up_to(usize::MAX, session)
    }

    fn blocks(&self) -> bool {
        true
    }

    fn is_stateless(&self) -> bool {
        self.remote.is_stateless()
    }
}

impl<R: Remote> RemoteAdapter<R> {
    pub fn new(remote: R) -> Self {
        Self { remote, timed_size: 1, all_paused: None }
    }

    /// Works on the next batch, which gets no more than `most` FlowFiles.
    pub fn run_up_to(&mut self, most: usize, session: &mut Session) -> Result<Next> {
        let size = match R::BATCH {
            BatchSize::One => session.room().min(1),
            BatchSize::UpTo(size) => session.room_for(size),
            BatchSize::Timed(_) => session.room().min(self.timed_size),
        };
        let mut outcome = match self.choose(size.min(most), session)? {
            Choice::Batch(taken, from) => self.call(taken, from, session),
            Choice::Paused(pause) => {
                session.check_pause(pause)?;
                return Ok(Next::NotBefore(pause.min(LOOK_AGAIN)));
            }
            Choice::Nothing => Ok(()),
        };
        while matches!(outcome, Err(Error::Denied(_)))
            && let Some((probe, from)) = self.choose_probe(session)?
        {
            outcome = self.call(probe, from, session);
        }
        outcome.map(|()| Next::Idle)
    }

    /// An error means that none of `taken` has left its queue.
    fn call<'s>(
        &mut self,
        taken: Taken<'s>,
        from: Arrivals<'s>,
        session: &mut Session<'s>,
    ) -> Result<()> {
        // After a power cut, an id that was not durable would be given to another FlowFile.
        session.storage().sync()?;
        let start = Instant::now();
        let mut limits = session.limits;
        if let BatchSize::Timed(time) = R::BATCH {
            limits.deadline = Some(start + time);
        }
        let (mut changes, used, error) =
            Batch::run(session.wiring, limits, &taken, from, |batch| self.remote.call(batch))?;
        if let BatchSize::Timed(time) = R::BATCH {
            let size = if start.elapsed() < time { 2 * used } else { used.div_ceil(2) };
            self.timed_size = size.max(1);
        }
        if let Some(error) = error {
            session.end_with(error, used)?;
        }
        session.changes.append(&mut changes)?;
        session.consume_input(taken, used);
        Ok(())
    }
}
