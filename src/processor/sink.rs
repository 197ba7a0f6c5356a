//! The adapter for a processor that delivers each FlowFile exactly once.
//!
//! A batch takes two transactions. The first moves it to the sink's *outbox*, and stores an
//! *intent*: all that is needed to tell later how far delivery got. Once that is durable the sink
//! delivers, and the second lets the FlowFiles go. An intent that is found after a crash or an error
//! is delivered again before anything else is planned.

use std::panic::resume_unwind;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::attempts::Attempts;
use super::changes::Origin;
use super::state::{decode_serde, encode_serde};
use super::{Error, Next, Processor, Result, Route, Session};
use crate::model::{FlowFile, Order};
use crate::store::{Note, QueueRef, Taken};

/// The most FlowFiles under one intent, unless the flow says. Each intent costs two syncs.
const DEFAULT_BATCH: usize = 10_000;
/// The sink's own queue, for the batch that it is delivering.
pub(crate) const OUTBOX: &str = "outbox";
const INTENT: &[u8] = b"intent";

/// A processor that delivers each FlowFile exactly once, through any number of crashes. It runs on a
/// thread that may block.
///
/// It first plans a batch, and describes the plan in an *intent*. The engine makes the intent
/// durable, and then has the sink deliver it, again and again until that has succeeded.
pub trait Sink: Send + Sized + 'static {
    /// All that [`Self::deliver`] needs in order to tell how far an earlier attempt got. It is stored
    /// with bincode, by position and not by name, so a later version must keep its fields.
    type Intent: Serialize + DeserializeOwned;
    /// The plan for one batch, while FlowFiles are added to it.
    type Draft<'s>;

    /// Starts a batch.
    fn draft<'s>(&self, session: &Session<'s>) -> Self::Draft<'s>;

    /// Adds a FlowFile to the batch. It must do nothing that the outside could take for delivery.
    /// After an error, `draft` must not hold the FlowFile.
    fn plan<'s>(
        &self,
        draft: &mut Self::Draft<'s>,
        flowfile: &FlowFile,
        session: &Session<'s>,
    ) -> Result<Planned>;

    /// Ends the batch, and makes durable whatever the intent relies on.
    fn seal(&self, draft: Self::Draft<'_>, session: &Session) -> Result<Self::Intent>;

    /// What [`Self::plan`] has [claimed](Session::claim) for `intent`. It is claimed again at a start.
    fn claims(&self, _intent: &Self::Intent) -> Vec<u64> {
        Vec::new()
    }

    /// Delivers what earlier attempts have not, and returns an outcome for each FlowFile. What it
    /// reports as sent must be durable. After an error, it is called again with the same intent.
    fn deliver(
        &self,
        intent: &Self::Intent,
        delivery: &Delivery,
        session: &Session,
    ) -> Result<Vec<Outcome>>;

    /// This as a processor, for [`Config::build`](super::Config::build).
    fn into_processor(self) -> Box<dyn Processor> {
        Box::new(Adapter { sink: self, untried: false })
    }
}

/// What [`Sink::plan`] did with a FlowFile.
pub enum Planned {
    /// It is in the batch.
    Added,
    /// The batch ends before it. If the batch is empty, the sink waits until it is
    /// [woken](Session::waker).
    Later,
}

/// One attempt to deliver an intent.
pub struct Delivery<'a> {
    /// The batch, in the order in which it was planned.
    pub flowfiles: &'a [&'a FlowFile],
    /// Whether it is certain that this is the first attempt.
    pub untried: bool,
    attempts: &'a Attempts,
}

impl Delivery<'_> {
    /// Counts `error` against the `retry.attempts` of `flowfile`. Returns the reason for
    /// [`Outcome::Failed`] if the FlowFile is bad data or has no attempt left, and else the error.
    pub fn count_attempt(&self, error: Error, flowfile: &FlowFile) -> Result<String> {
        self.attempts.verdict(error, flowfile)
    }
}

/// What [`Sink::deliver`] did with a FlowFile.
#[derive(Clone)]
#[non_exhaustive]
pub enum Outcome {
    /// It is durably at this destination, and goes to `success`.
    Sent(Destination),
    /// It was not delivered, and goes to `failure` with this reason.
    Failed(String),
    /// It was not delivered, since the plan no longer fits what is outside. It joins the next batch.
    PlanAgain,
}

/// What lineage shows as the place of a delivery. It is made from text that holds no secret, and is
/// cheap to clone.
#[derive(Clone)]
pub struct Destination(Arc<Note>);

impl From<String> for Destination {
    fn from(place: String) -> Self {
        Self(Arc::new(Note::Sent(place)))
    }
}

struct Adapter<S> {
    sink: S,
    untried: bool,
}

impl<S: Sink> Processor for Adapter<S> {
    fn load(&mut self, session: &Session) -> Result<()> {
        let wiring = session.wiring;
        let intent = Self::intent(session)?.map(|(_, intent)| self.sink.claims(&intent));
        if intent.is_none() {
            wiring.common.claims.withdraw(&wiring.actor);
        }
        for thing in intent.into_iter().flatten() {
            wiring.common.claims.claim(thing, &wiring.actor, None);
        }
        Ok(())
    }

    fn run(&mut self, session: &mut Session) -> Result<Next> {
        let outbox = session.own_queue(OUTBOX, &Order::Fifo)?;
        match Self::intent(session)? {
            Some((count, intent)) => self.complete(count, intent, &outbox, session),
            None => self.begin(&outbox, session).inspect_err(|_| {
                session.wiring.common.claims.withdraw(&session.wiring.actor);
            }),
        }
    }

    fn blocks(&self) -> bool {
        true
    }

    /// One intent is open at a time, and its parts are worked on [at once](at_once).
    fn uses_concurrency(&self) -> bool {
        true
    }
}

impl<S: Sink> Adapter<S> {
    /// The open intent, and how many FlowFiles at the head of the outbox it is for.
    fn intent(session: &Session) -> Result<Option<(usize, S::Intent)>> {
        session.state(INTENT).map(|bytes| decode_serde(&bytes)).transpose()
    }

    fn begin(&mut self, outbox: &QueueRef, session: &mut Session) -> Result<Next> {
        let room = session.room_for(DEFAULT_BATCH);
        // What an earlier intent left behind goes first.
        let (parts, from) = match outbox.depth().count {
            0 => match session.take(room)? {
                Some((taken, from)) => (vec![taken], Some(from)),
                None => (Vec::new(), None),
            },
            _ => (take_whole(outbox, session)?, None),
        };
        let flowfiles = flowfiles(&parts);
        session.changes.expected = flowfiles.len().min(room);
        let mut draft = self.sink.draft(session);
        let mut used = 0;
        let mut planned = 0usize;
        for (flowfile, index) in flowfiles.iter().take(room).zip(0..) {
            if from.is_none_or(|from| session.changes.admit(&from, flowfile, index)) {
                let checked = session.changes.check(flowfile, Route::SUCCESS);
                let plan = || self.sink.plan(&mut draft, flowfile, session);
                match checked.and_then(|()| Error::catching(plan)) {
                    Ok(Planned::Added) => {
                        session.changes.keep(outbox, (*flowfile).clone(), Origin::input(index));
                        planned += 1;
                    }
                    Ok(Planned::Later) => break,
                    Err(error) => match session.wiring.attempts.verdict(error, flowfile) {
                        Ok(reason) => session.changes.fail(flowfile, Some(index), &reason),
                        Err(error @ Error::TryAgain(_)) => {
                            session.end_with(error, used)?;
                            break;
                        }
                        Err(error) => return Err(error),
                    },
                }
            }
            used += 1;
        }
        let next = match (planned, used) {
            (0, 0) if room > 0 && !flowfiles.is_empty() => Next::WhenWoken,
            (0, _) if from.is_none() && used < flowfiles.len() => Next::Now,
            (0, _) => Next::Idle,
            _ => Next::WhenDurable,
        };
        if planned > 0 {
            let intent = self.sink.seal(draft, session)?;
            session.set_state(INTENT, encode_serde(&(planned, intent))?)?;
            self.untried = true;
        } else {
            session.release_claims();
        }
        if from.is_some() {
            for taken in parts {
                session.consume_input(taken, used);
            }
        } else if used > 0 {
            put_back(outbox, flowfiles.iter().copied().zip(0..).skip(used), session);
            consume_whole(parts, session);
        }
        Ok(next)
    }

    fn complete(
        &mut self,
        count: usize,
        intent: S::Intent,
        outbox: &QueueRef,
        session: &mut Session,
    ) -> Result<Next> {
        let untried = std::mem::take(&mut self.untried);
        if !untried {
            // This may be a new processor, and the one before it may not have seen the intent become durable.
            session.store().sync()?;
        }
        let parts = take_whole(outbox, session)?;
        let flowfiles = flowfiles(&parts);
        // Only salvage takes FlowFiles from under an intent, and then it says nothing of the rest.
        let outcomes = match flowfiles.get(..count) {
            Some(flowfiles) => {
                let delivery = Delivery { flowfiles, untried, attempts: &session.wiring.attempts };
                self.sink.deliver(&intent, &delivery, session)?
            }
            None => Vec::new(),
        };
        let mut outcomes = outcomes.into_iter();
        let mut again = Vec::new();
        for (flowfile, index) in flowfiles.iter().copied().zip(0..) {
            match outcomes.next().unwrap_or(Outcome::PlanAgain) {
                Outcome::Sent(Destination(note)) => {
                    session.changes.note(&note, flowfile.id);
                    session.changes.pass_on(flowfile, Route::SUCCESS, Some(index));
                }
                Outcome::Failed(reason) => session.changes.fail(flowfile, Some(index), &reason),
                Outcome::PlanAgain => again.push((flowfile, index)),
            }
        }
        let next = if again.is_empty() { Next::Idle } else { Next::Now };
        put_back(outbox, again.into_iter(), session);
        consume_whole(parts, session);
        session.remove_state(INTENT);
        session.release_claims();
        Ok(next)
    }
}

/// Does `work` on each of `parts`, on up to `concurrency` threads, and gives the results in order.
pub(crate) fn at_once<P: Sync, R: Send>(
    concurrency: usize,
    parts: &[P],
    work: impl Fn(&P) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let each = |share: &[P]| share.iter().map(&work).collect::<Result<Vec<R>>>();
    let mut shares = parts.chunks(parts.len().div_ceil(concurrency).max(1));
    let first = shares.next().unwrap_or_default();
    std::thread::scope(|scope| {
        let others: Vec<_> = shares.map(|share| scope.spawn(|| each(share))).collect();
        let mut results = each(first)?;
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| resume_unwind(panic))?);
        }
        Ok(results)
    })
}

/// An outbox holds one batch, so it fits in memory.
fn take_whole<'s>(outbox: &QueueRef, session: &Session<'s>) -> Result<Vec<Taken<'s>>> {
    let mut parts = Vec::new();
    while outbox.waiting() > 0 {
        parts.push(session.store().take(outbox, outbox.waiting() as usize)?);
    }
    Ok(parts)
}

fn flowfiles<'a>(parts: &'a [Taken]) -> Vec<&'a FlowFile> {
    parts.iter().flat_map(|taken| (0..taken.len()).map(|at| taken.get(at))).collect()
}

fn put_back<'a>(
    outbox: &QueueRef,
    flowfiles: impl Iterator<Item = (&'a FlowFile, u32)>,
    session: &mut Session,
) {
    for (flowfile, index) in flowfiles {
        session.changes.keep(outbox, flowfile.clone(), Origin::input(index));
    }
}

fn consume_whole<'s>(parts: Vec<Taken<'s>>, session: &mut Session<'s>) {
    for taken in parts {
        let all = taken.len();
        session.consume(taken, all);
    }
}
