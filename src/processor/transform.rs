//! The adapter for a processor that looks at one FlowFile at a time.
//!
//! It owns batching, order, parallelism and panics. A batch is cut into chunks for the threads that
//! are idle, and their results are joined in order. A chunk that ends early ends the batch, so what
//! is committed is always a prefix of what was taken.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::changes::{Arrivals, Changes};
use super::session::RunLimits;
use super::wiring::Wiring;
use super::{Error, Item, Next, Processor, Result, Route, Session};
use crate::store::Taken;

/// A batch ends at this much input content, so that its first results do not wait long.
const MOST_INPUT_BYTES: u64 = 64 << 20;
/// The least work that is worth another thread: so many FlowFiles, or bytes of content.
const CHUNK_COUNT: usize = 128;
const CHUNK_BYTES: u64 = 128 << 10;

/// A function from a FlowFile to a relationship.
pub trait Transform: Send + Sync + 'static {
    /// Changes `item` and says where it goes. It may be called on any thread, and again for the
    /// same FlowFile, so it must have no effect outside `item`.
    fn apply(&self, item: &mut Item) -> Result<Route>;

    /// This as a processor, for [`Config::build`](super::Config::build).
    fn into_processor(self: Arc<Self>) -> Box<dyn Processor> {
        Box::new(Adapter { transform: self, fitted: usize::MAX })
    }
}

struct Adapter<T: ?Sized> {
    transform: Arc<T>,
    /// How many inputs the last batch had room for, if that was not all. Threads that work ahead
    /// of where a batch ends waste their time.
    fitted: usize,
}

/// The work on one part of a batch.
struct Chunk {
    changes: Changes,
    /// Where in the batch it stopped, and where it was meant to.
    end: usize,
    planned_end: usize,
    /// The transient error that the FlowFile at `end` met.
    error: Option<Error>,
}

impl<T: Transform + ?Sized> Processor for Adapter<T> {
    fn run(&mut self, session: &mut Session) -> Result<Next> {
        // Each file can add to the columns that a writer remembers. With one file in a transaction, the
        // files add them in their order, and the history has the columns that each was written with.
        let most =
            if session.wiring.spec.remembers_columns() { 1 } else { self.fitted.saturating_mul(2) };
        let limit = session.room().min(most);
        let Some((taken, from)) = session.take(limit)? else { return Ok(Next::Idle) };
        let wiring = session.wiring;
        let limits = session.limits;
        let threads = if self.fitted == usize::MAX { limits.spare_threads + 1 } else { 1 };
        let (count, parts) = plan(&taken, threads);
        let work = |part: usize| {
            let range = count * part / parts..count * (part + 1) / parts;
            // The others are added to the first.
            let mut changes = Changes::new(wiring);
            changes.expected = if part == 0 { count } else { range.len() };
            self.work(changes, wiring, &limits, &taken, &from, range)
        };
        let (first, later) = match parts {
            1 => (work(0), Vec::new()),
            _ => rayon::join(|| work(0), || (1..parts).into_par_iter().map(work).collect()),
        };
        let Chunk { changes, end: mut used, mut planned_end, mut error } = first?;
        session.changes = changes;
        for chunk in later {
            if used < planned_end || session.changes.has_staged() {
                break;
            }
            let mut chunk = chunk?;
            session.changes.append(&mut chunk.changes)?;
            used = chunk.end;
            planned_end = chunk.planned_end;
            error = chunk.error;
        }
        if let Some(error) = error {
            session.end_with(error, used)?;
        }
        self.fitted = if used < count { used.max(1) } else { usize::MAX };
        session.consume_input(taken, used);
        Ok(Next::Idle)
    }

    fn is_stateless(&self) -> bool {
        true
    }

    fn is_repeatable(&self) -> bool {
        true
    }
}

impl<T: Transform + ?Sized> Adapter<T> {
    fn work(
        &self,
        mut changes: Changes,
        wiring: &Arc<Wiring>,
        limits: &RunLimits,
        taken: &Taken,
        from: &Arrivals,
        range: Range<usize>,
    ) -> Result<Chunk> {
        let mut item = Item::new(wiring, limits.now, taken.get(range.start), 0);
        let mut end = range.start;
        let mut error = None;
        while end < range.end && (end == range.start || !limits.is_filled_by(&changes)) {
            let input = taken.get(end);
            let index = end as u32;
            if changes.admit(from, input, index)
                && let Err(failure) =
                    item.run(input, index, &mut changes, |item| self.transform.apply(item))
            {
                match wiring.attempts.verdict(failure, input) {
                    Ok(reason) => changes.fail(input, Some(index), &reason),
                    Err(error @ Error::Store(_)) => return Err(error),
                    Err(transient) => {
                        error = Some(transient);
                        break;
                    }
                }
            }
            end += 1;
        }
        Ok(Chunk { changes, end, planned_end: range.end, error })
    }
}

/// How many of the FlowFiles to work on, and in how many parts.
fn plan(taken: &Taken, threads: usize) -> (usize, usize) {
    let (mut count, mut bytes) = (0, 0);
    while count < taken.len() && (bytes < MOST_INPUT_BYTES || count < threads) {
        bytes += taken.get(count).content.len();
        count += 1;
    }
    let worthwhile = (count / CHUNK_COUNT).max((bytes / CHUNK_BYTES) as usize);
    (count, worthwhile.clamp(1, threads.min(count)))
}
