//! The adapter for a processor that makes one call to a server for each FlowFile, and may take the
//! reply as its content.
//!
//! Calls are at least once. FlowFiles are durable before the first call, so an id that a server
//! sees is the same after a crash. Quick calls share a transaction, and so a sync; a slow one has
//! its own, so that a crash repeats little and other threads get their share of the queue.
//!
//! FlowFiles for a server that has asked for a pause are passed over, and keep their order.

use std::time::{Duration, Instant};

use super::changes::Arrivals;
use super::{Error, Item, Next, Opening, Processor, Result, Route, Session};
use crate::expr::Context;
use crate::model::FlowFile;
use crate::store::Taken;

/// No further call joins a transaction that has taken this long.
const BATCH_TIME: Duration = Duration::from_millis(100);
/// How far down a queue to look for FlowFiles whose server has not asked for a pause.
const MOST_PASSED_OVER: usize = 10_000;
/// How often to look for new FlowFiles while all that are queued wait for their servers.
const LOOK_AGAIN: Duration = Duration::from_millis(100);

pub(crate) trait Call: Send + Sized + 'static {
    type Client: Send;

    /// The most calls in one transaction, all of which a crash may repeat.
    const MOST_CALLS: usize = usize::MAX;

    /// See [`Processor::open`]. It connects to nothing yet.
    fn open(&self) -> Result<Self::Client>;

    /// How much longer the server of this FlowFile wants to be left alone.
    fn wait(&self, _context: &Context) -> Option<Duration> {
        None
    }

    /// After [`Error::Denied`]: whether to make the call for this queued FlowFile at once, to learn
    /// whether the server refuses them all. It must not go on saying yes.
    fn calls_witness(&self, _flowfile: &FlowFile) -> bool {
        false
    }

    /// On the last try a transient error sends the FlowFile to `failure`, which `call` may do itself
    /// in order to say more.
    fn call(&self, client: &Self::Client, item: &mut Item, is_last_try: bool) -> Result<Route>;

    fn into_processor(self) -> Box<dyn Processor> {
        Box::new(Adapter { caller: self, client: None, batch: 1, all_held: None })
    }
}

struct Adapter<C: Call> {
    caller: C,
    client: Option<C::Client>,
    /// How many FlowFiles to take next.
    batch: usize,
    /// How many FlowFiles were queued when all of them had to wait, and when the first may go.
    all_held: Option<(u64, Instant)>,
}

enum Picked<'s> {
    Batch(Taken<'s>, Arrivals<'s>),
    /// Every queued FlowFile must wait at least this long.
    Held(Duration),
    Nothing,
}

impl<C: Call> Processor for Adapter<C> {
    fn open(&mut self, _: &Opening) -> Result<()> {
        self.client = Some(self.caller.open()?);
        Ok(())
    }

    fn run(&mut self, session: &mut Session) -> Result<Next> {
        let (taken, from) = match self.take(session)? {
            Picked::Batch(taken, from) => (taken, from),
            Picked::Held(wait) => {
                return hold_off(session, wait).map(|_| Next::NotBefore(wait.min(LOOK_AGAIN)));
            }
            Picked::Nothing => return Ok(Next::Idle),
        };
        let mut outcome = self.call_each(session, taken, &from);
        while matches!(outcome, Err(Error::Denied(_)))
            && let Some((witness, from)) = self.take_witness(session)?
        {
            outcome = self.call_each(session, witness, &from);
        }
        outcome.map(|()| Next::Idle)
    }

    fn blocks(&self) -> bool {
        true
    }

    fn is_stateless(&self) -> bool {
        true
    }
}

impl<C: Call> Adapter<C> {
    /// An error means that nothing of `taken` was used.
    fn call_each<'s>(
        &mut self,
        session: &mut Session<'s>,
        taken: Taken<'s>,
        from: &Arrivals<'s>,
    ) -> Result<()> {
        let client = self.client.as_ref().expect("it is opened before it runs");
        let wiring = session.wiring;
        session.store().sync()?;
        let start = Instant::now();
        let mut used = 0;
        session.limits.deadline = Some(start + BATCH_TIME);
        let mut item = Item::new(wiring, session.now(), taken.get(0));
        while used < taken.len() {
            let input = taken.get(used);
            let index = used as u32;
            let is_held = || self.caller.wait(&session.context(input)).is_some();
            if used > 0 && (session.limits.is_filled_by(&session.changes) || is_held()) {
                break;
            }
            let is_last_try = wiring.attempts.is_last(input);
            let call = |item: &mut Item| self.caller.call(client, item, is_last_try);
            if session.changes.admit(from, input, index)
                && let Err(error) = item.run(input, index, &mut session.changes, call)
            {
                match wiring.attempts.verdict(error, input) {
                    Ok(reason) => session.changes.fail(input, Some(index), &reason),
                    Err(fault) => {
                        session.end_with(fault, used)?;
                        break;
                    }
                }
            }
            used += 1;
        }
        self.batch = if start.elapsed() < BATCH_TIME { 2 * used } else { used.div_ceil(2) };
        drop(item);
        session.consume_input(taken, used);
        Ok(())
    }

    /// See [`Call::calls_witness`].
    fn take_witness<'s>(
        &self,
        session: &mut Session<'s>,
    ) -> Result<Option<(Taken<'s>, Arrivals<'s>)>> {
        for inlet in 0..session.wiring.inlets.len() {
            session.limits.inlet = Some(inlet);
            let Some((mut taken, from)) = session.take(MOST_PASSED_OVER)? else { continue };
            let is_called = |flowfile: &FlowFile| {
                self.caller.wait(&session.context(flowfile)).is_none()
                    && self.caller.calls_witness(flowfile)
            };
            if let Some(at) = (0..taken.len()).find(|at| is_called(taken.get(*at))) {
                taken.keep_only(&[at]);
                return Ok(Some((taken, from)));
            }
        }
        Ok(None)
    }

    /// The next batch, which starts with a FlowFile that need not wait.
    fn take<'s>(&mut self, session: &mut Session<'s>) -> Result<Picked<'s>> {
        let limit = self.batch.min(C::MOST_CALLS).min(session.room());
        let Some((head, from)) = session.take(limit)? else { return Ok(Picked::Nothing) };
        let Some(mut soonest) = self.caller.wait(&session.context(head.get(0))) else {
            return Ok(Picked::Batch(head, from));
        };
        drop(head);
        let inlets = &session.wiring.inlets;
        let queued = inlets.iter().map(|inlet| inlet.queue.depth().count).sum();
        if let Some((_, until)) = self.all_held.filter(|(count, _)| *count == queued)
            && let Some(wait) = until.checked_duration_since(Instant::now())
        {
            return Ok(Picked::Held(wait));
        }
        let first = session.limits.inlet.unwrap_or(0);
        for inlet in (first..inlets.len()).chain(0..first) {
            session.limits.inlet = Some(inlet);
            let Some((mut taken, from)) = session.take(MOST_PASSED_OVER)? else { continue };
            let mut free = Vec::new();
            // Backwards, so that a pause which ends meanwhile lets no FlowFile overtake another.
            for at in (0..taken.len()).rev() {
                match self.caller.wait(&session.context(taken.get(at))) {
                    Some(wait) => soonest = soonest.min(wait),
                    None => free.push(at),
                }
            }
            if !free.is_empty() {
                taken.keep_only(&Vec::from_iter(free.into_iter().rev().take(limit)));
                return Ok(Picked::Batch(taken, from));
            }
        }
        self.all_held = Some((queued, Instant::now() + soonest));
        Ok(Picked::Held(soonest))
    }
}

/// Waits as a server has asked, unless that would keep `--once` past its patience.
pub(crate) fn hold_off(session: &Session, wait: Duration) -> Result<Next> {
    match session.is_once() && wait > session.wiring.common.patience {
        true => Err(Error::try_again("the server asks for a longer wait than `--once` allows")),
        false => Ok(Next::NotBefore(wait)),
    }
}
