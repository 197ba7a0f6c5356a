//! Works on the chunks of one input on every thread, and keeps their order.
//!
//! Chunks are read in batches. While the pool works on one batch, the calling thread hands on the
//! results of the previous batch, reads the next, and then helps. No thread waits on a lock, and
//! the number of batches in memory is fixed.

use std::cell::OnceCell;
use std::io;
use std::sync::Arc;

use rayon::{Scope, ThreadPool};

use super::read::{Chunk, Chunks, Cursor, Parser};
use super::{Entry, Source};

const CHUNKS_PER_THREAD: usize = 4;
/// A batch takes no further chunk once it has this much input.
const MOST_BATCH_BYTES: usize = 4 << 20;

thread_local! {
    /// The pool that helps this thread, if the thread is in none.
    static HELPERS: OnceCell<Arc<ThreadPool>> = const { OnceCell::new() };
}

/// Has `pool` work on the chunks of what this thread reads. Otherwise a thread outside any pool
/// would start rayon's global one, which takes every core.
pub(crate) fn read_with(pool: Arc<ThreadPool>) {
    HELPERS.with(|it| _ = it.set(pool));
}

fn in_place_scope<'s, R>(work: impl FnOnce(&Scope<'s>) -> R) -> R {
    HELPERS.with(|it| match it.get() {
        Some(pool) => pool.in_place_scope(work),
        None => rayon::in_place_scope(work),
    })
}

/// How many threads the engine works with.
pub(crate) fn threads() -> usize {
    let helpers = HELPERS.with(|it| it.get().map(|pool| pool.current_num_threads()));
    helpers.unwrap_or_else(rayon::current_num_threads)
}

/// What was made of a chunk, and where to go on if that was not all of it.
type ChunkResult<T, E> = Result<(T, Option<Cursor>), E>;

/// For each chunk of `source`, `start` creates a `T` from the chunk's size, and `visit` adds each
/// record to it. `visit` says whether the `T` has room for more. `take` gets every `T`, in order.
pub(crate) fn in_order<T: Send, E: From<io::Error> + Send>(
    source: Source,
    start: impl Fn(usize) -> T + Sync,
    visit: impl Fn(&mut T, Entry) -> Result<bool, E> + Sync,
    mut take: impl FnMut(T) -> Result<(), E>,
) -> Result<(), E> {
    in_order_rereading(source, start, visit, |made, _| take(made))
}

/// The records that a result was made of, and any that follow them in their chunk.
pub(crate) struct Reread<'a> {
    parser: &'a Parser,
    chunk: &'a Chunk,
    from: Cursor,
}

impl Reread<'_> {
    /// Parses them again, for as long as `visit` asks for more.
    pub fn each<E: From<io::Error>>(
        self,
        visit: impl FnMut(Entry) -> Result<bool, E>,
    ) -> Result<(), E> {
        self.parser.each(self.chunk, self.from, visit).map(drop)
    }
}

/// As [`in_order`], where `take` may need some of the records themselves.
pub(crate) fn in_order_rereading<T: Send, E: From<io::Error> + Send>(
    source: Source,
    start: impl Fn(usize) -> T + Sync,
    visit: impl Fn(&mut T, Entry) -> Result<bool, E> + Sync,
    mut take: impl FnMut(T, Reread) -> Result<(), E>,
) -> Result<(), E> {
    let Source { chunks, parser, .. } = source;
    let work = |chunk: &Chunk, from: Cursor| -> ChunkResult<T, E> {
        let mut made = start(chunk.size());
        let rest = parser.each(chunk, from, |entry| visit(&mut made, entry))?;
        Ok((made, rest))
    };
    let mut hand_on = |(chunk, outcome): (Chunk, Option<ChunkResult<T, E>>)| -> Result<(), E> {
        let mut outcome = outcome.unwrap_or_else(|| work(&chunk, chunk.start()));
        let mut from = chunk.start();
        loop {
            let (made, rest) = outcome?;
            take(made, Reread { parser: &parser, chunk: &chunk, from })?;
            let Some(rest) = rest else { return Ok(()) };
            from = rest;
            outcome = work(&chunk, from);
        }
    };
    let mut batches = Batches { chunks, end: None };
    let mut done = Vec::new();
    let mut batch = batches.next();
    while batch.len() > 1 || batches.end.is_none() {
        let next = in_place_scope(|scope| {
            for (chunk, outcome) in &mut batch {
                let work = &work;
                scope.spawn(move |_| *outcome = Some(work(chunk, chunk.start())));
            }
            done.drain(..).try_for_each(&mut hand_on).map(|()| batches.next())
        })?;
        done = std::mem::replace(&mut batch, next);
    }
    done.into_iter().chain(batch).try_for_each(hand_on)?;
    Ok(batches.end.unwrap_or(Ok(()))?)
}

struct Batches<'a> {
    chunks: Box<dyn Chunks + 'a>,
    /// How the input ended. An error waits here, so that errors in earlier chunks are reported first.
    end: Option<io::Result<()>>,
}

impl Batches<'_> {
    fn next<T>(&mut self) -> Vec<(Chunk, Option<T>)> {
        let mut batch = Vec::new();
        let mut bytes = 0;
        let most = CHUNKS_PER_THREAD * threads();
        while self.end.is_none() && batch.len() < most && bytes < MOST_BATCH_BYTES {
            match self.chunks.next() {
                Ok(Some(chunk)) => {
                    bytes += chunk.size();
                    batch.push((chunk, None));
                }
                other => self.end = Some(other.map(drop)),
            }
        }
        batch
    }
}
