//! The adapter for a processor that makes one call to a server for each FlowFile, and may take the
//! reply as its content.
//!
//! Calls are at least once. FlowFiles are durable before the first call, so an id that a server
//! sees is the same after a crash. Quick calls share a transaction, and so a sync; a slow one has
//! its own, so that a crash repeats little and other threads get their share of the queue.

use std::time::{Duration, Instant};

use super::{Error, Item, Next, Opening, Processor, Result, Route, Session};
use crate::expr::Context;

/// No further call joins a transaction that has taken this long.
const BATCH_TIME: Duration = Duration::from_millis(100);

pub(crate) trait Call: Send + Sized + 'static {
    type Client: Send;

    /// See [`Processor::open`]. It connects to nothing yet.
    fn open(&self) -> Result<Self::Client>;

    /// How much longer the server of this FlowFile wants to be left alone.
    fn wait(&self, _context: &Context) -> Option<Duration> {
        None
    }

    /// On the last try a passing fault sends the FlowFile to `failure`, which `call` may do itself
    /// in order to say more.
    fn call(&self, client: &Self::Client, item: &mut Item, is_last_try: bool) -> Result<Route>;

    fn into_processor(self) -> Box<dyn Processor> {
        Box::new(Adapter { caller: self, client: None, batch: 1, fault: None })
    }
}

struct Adapter<C: Call> {
    caller: C,
    client: Option<C::Client>,
    /// How many FlowFiles to take next.
    batch: usize,
    /// What ended the last batch. It waited until the calls before it were committed.
    fault: Option<Error>,
}

impl<C: Call> Processor for Adapter<C> {
    fn open(&mut self, _: &Opening) -> Result<()> {
        self.client = Some(self.caller.open()?);
        Ok(())
    }

    fn run(&mut self, session: &mut Session) -> Result<Next> {
        self.fault.take().map_or(Ok(()), Err)?;
        let client = self.client.as_ref().expect("it is opened before it runs");
        let (wiring, turn) = (session.wiring, session.turn);
        // Attempts are counted only for the FlowFile at the head.
        let limit = if turn.last_attempt { 1 } else { self.batch };
        let Some((lease, from)) = session.take(limit.min(session.room()))? else {
            return Ok(Next::Idle);
        };
        session.store().sync()?;
        let (start, mut used) = (Instant::now(), 0);
        let mut item = Item::new(wiring, turn.now, lease.get(0));
        let is_over = |session: &Session| {
            start.elapsed() >= BATCH_TIME || turn.is_filled_by(&session.changes)
        };
        while used < lease.len() && (used == 0 || !is_over(session)) {
            let (input, index) = (lease.get(used), used as u32);
            match self.caller.wait(&session.context(input)) {
                Some(wait) if used == 0 => return hold_off(session, wait),
                Some(_) => break,
                None => {}
            }
            let call = |item: &mut Item| self.caller.call(client, item, turn.last_attempt);
            if session.changes.admit(&from, input, index)
                && let Err(error) = item.run(input, index, &mut session.changes, call)
            {
                match turn.verdict(error, used == 0) {
                    Ok(reason) => session.changes.fail(input, Some(index), &reason),
                    Err(error) if used == 0 => return Err(error),
                    Err(error) => {
                        self.fault = Some(error);
                        break;
                    }
                }
            }
            used += 1;
        }
        self.batch = if start.elapsed() < BATCH_TIME { 2 * used } else { used.div_ceil(2) };
        drop(item);
        session.consume_input(lease, used);
        Ok(if self.fault.is_some() { Next::Now } else { Next::Idle })
    }

    fn blocks(&self) -> bool {
        true
    }

    fn is_stateless(&self) -> bool {
        true
    }
}

/// Waits as a server has asked, unless that would keep `--once` past its patience.
pub(crate) fn hold_off(session: &Session, wait: Duration) -> Result<Next> {
    match session.is_once() && wait > session.wiring.common.patience {
        true => Err(Error::try_again("the server asks for a longer wait than `--once` allows")),
        false => Ok(Next::NotBefore(wait)),
    }
}
