//! The adapter for a processor that reads records and keeps keyed state.
//!
//! Invariants:
//! - A FlowFile that fails leaves no trace in the state, and none of its records is sent on.
//! - While the step has work that is due, it takes no input. That work is done in bounded
//!   transactions, and only when there is room for its output.

mod emitted;
mod passing;
mod quiet;
mod records;

use std::time::Duration;

use self::emitted::{AS_JSON, Emitted};
use self::quiet::Quiet;
pub(crate) use self::records::{Records, Verdict};
use super::RecordAdapter;
use crate::processor::state::State;
use crate::processor::{Error, Item, Next, Processor, Result, Route, Session};
use crate::record::{Record, Schema};

/// A batch ends at this much input content, so that its results do not wait long.
const MOST_INPUT_BYTES: u64 = 64 << 20;

pub(crate) trait StatefulStep: Send + 'static {
    /// Whether it needs [`Turn::quiet`].
    const MEASURES_QUIET: bool = false;

    /// See [`Processor::load`].
    fn load(&mut self, _state: &State) -> Result<()> {
        Ok(())
    }

    /// Sees the start of each run, also of one that has no room for output.
    fn observe(&mut self, _session: &Session) {}

    /// Works on one FlowFile. If this fails, its changes to the state and all that it emitted are
    /// undone, so it must leave nothing in `self` that a later call relies on.
    fn read(&mut self, records: Records, turn: &mut Turn) -> Result<()>;

    /// Does a bounded part of the work that is due, and gives [`Next::Now`] if there is more. It is
    /// called after each batch, and whenever its last result asks for that.
    fn fire(&mut self, _turn: &mut Turn) -> Result<Next> {
        Ok(Next::Idle)
    }

    /// What is known of the columns of the records that it [emits](Turn::emit) on `route`.
    fn schema(&self, _route: Route) -> Schema {
        Schema { nests: true, ..Schema::default() }
    }
}

/// What a step works with, in one call.
pub(crate) struct Turn<'a, 's> {
    pub state: &'a mut State<'s>,
    /// The transaction's clock, in milliseconds since 1970.
    pub now: i64,
    /// Whether `--once` has no more input for the step, which must let go of all that it holds.
    pub is_finishing: bool,
    pub is_once: bool,
    /// How long the step has been able to take input, and has got none. It is zero under `--once`.
    pub quiet: Duration,
    emitted: Emitted,
}

impl Turn<'_, '_> {
    /// Sends on a record of the step's own making. The records of one call go to one new FlowFile
    /// for each relationship, which must be declared with `starts_anew`.
    pub fn emit(&mut self, route: Route, record: &Record) -> Result<()> {
        self.emitted.push(route, record)
    }

    /// Gives the `error.message` of what is emitted on `route`, which must be `blamed`.
    pub fn blame(&mut self, route: Route, reason: &str) {
        self.emitted.blame(route, reason);
    }

    /// Whether enough has been emitted for one transaction.
    pub fn is_full(&self) -> bool {
        self.emitted.is_full()
    }
}

pub(crate) struct Stateful<T> {
    step: T,
    /// One for each named input, or only one.
    adapters: Vec<RecordAdapter>,
    /// For a dead letter that has [`AS_JSON`].
    requeued: RecordAdapter,
    /// What the step last asked for.
    next: Next,
    quiet: Quiet,
}

impl<T: StatefulStep> Stateful<T> {
    #[allow(clippy::new_ret_no_self)]
    pub fn new(step: T, adapters: Vec<RecordAdapter>) -> Box<dyn Processor> {
        let requeued = adapters[0].for_json_lines();
        // Work that was due at a crash comes before any input.
        Box::new(Self { step, adapters, requeued, next: Next::Now, quiet: Quiet::default() })
    }

    fn read_batch(&mut self, session: &mut Session, state: &mut State) -> Result<()> {
        let Some((taken, from)) = session.take(session.room())? else { return Ok(()) };
        let wiring = session.wiring;
        let limits = session.limits;
        let number = session.input().unwrap_or(0);
        let adapter = self.adapters.get(number).unwrap_or(&self.adapters[0]);
        let mut item = Item::new(wiring, limits.now, taken.get(0), 0);
        let mut used = 0;
        let mut bytes = 0;
        while used < taken.len()
            && (used == 0 || bytes < MOST_INPUT_BYTES && !limits.is_filled_by(&session.changes))
        {
            let input = taken.get(used);
            let index = used as u32;
            bytes += input.content().len();
            let is_json = session.input().is_some() && input.attributes.get(AS_JSON).is_some();
            let adapter = if is_json { &self.requeued } else { adapter };
            if session.changes.admit(&from, input, index) {
                let mut turn = Turn::new(session, state);
                let step = &mut self.step;
                let result = item.run(input, index, &mut session.changes, |item| {
                    let most_prepared = records::MOST_PREPARED;
                    step.read(Records { item, adapter, number, most_prepared }, &mut turn)?;
                    let now = item.now;
                    let (changes, _) = item.step();
                    let schema = |route| step.schema(route);
                    turn.emitted.send(adapter, schema, now, Some((input, index)), changes)?;
                    Ok(adapter.original())
                });
                if let Err(failure) = result {
                    state.undo();
                    match wiring.attempts.verdict(failure, input) {
                        Ok(reason) => session.changes.fail(input, Some(index), &reason),
                        Err(error @ Error::Store(_)) => return Err(error),
                        Err(transient) => {
                            session.end_with(transient, used)?;
                            break;
                        }
                    }
                }
                state.keep();
            }
            used += 1;
        }
        drop(item);
        session.consume_input(taken, used);
        Ok(())
    }

    fn fire(&mut self, session: &mut Session, state: &mut State) -> Result<Next> {
        let mut turn = Turn::new(session, state);
        turn.is_finishing = session.limits.finishing && !session.has_input();
        turn.quiet = self.quiet.so_far();
        let next = self.step.fire(&mut turn)?;
        let schema = |route| self.step.schema(route);
        turn.emitted.send(&self.adapters[0], schema, turn.now, None, &mut session.changes)?;
        Ok(next)
    }
}

impl<T: StatefulStep> Processor for Stateful<T> {
    fn load(&mut self, session: &Session) -> Result<()> {
        self.step.load(session.keyed_ref())
    }

    fn run(&mut self, session: &mut Session) -> Result<Next> {
        self.step.observe(session);
        if T::MEASURES_QUIET {
            self.quiet.observe(session);
        }
        if session.room() == 0 {
            let is_idle = self.next == Next::Idle && !session.limits.finishing;
            return Ok(match self.next {
                _ if is_idle => Next::Idle,
                // Between the ticks of a schedule, the input can be quiet too.
                Next::After(_) if T::MEASURES_QUIET && session.is_scheduled() => {
                    Next::After(quiet::TICK)
                }
                Next::After(wait) if session.is_scheduled() && !session.is_once() => {
                    Next::After(wait)
                }
                _ => Next::Now,
            });
        }
        let mut state = session.take_keyed();
        if self.next != Next::Now {
            self.read_batch(session, &mut state)?;
        }
        let can_add = !session.changes.has_staged();
        self.next = if can_add { self.fire(session, &mut state)? } else { Next::Now };
        session.put_keyed(state);
        Ok(match self.next {
            // Any other result would tell the engine that the step has let go of everything.
            _ if session.limits.finishing && session.has_input() => Next::Now,
            Next::After(wait) if T::MEASURES_QUIET => Next::After(wait.min(quiet::TICK)),
            next => next,
        })
    }
}

impl<'a, 's> Turn<'a, 's> {
    fn new(session: &Session, state: &'a mut State<'s>) -> Self {
        Self {
            state,
            now: session.now(),
            is_finishing: false,
            is_once: session.is_once(),
            quiet: Duration::ZERO,
            emitted: Emitted::default(),
        }
    }
}
