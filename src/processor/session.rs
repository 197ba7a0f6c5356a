//! One transaction, as a processor sees it.
//!
//! A session only gathers changes. Nothing of it is seen by anyone until the engine commits it, and
//! dropping it is a rollback.

use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use super::changes::{self, Arrivals, Changes, Origin, Tally};
use super::requests::Failures;
use super::state::State;
use super::wiring::{DEFAULT_SWAP_THRESHOLD, Wiring};
use super::{Error, LooseContent, Result, Route, Storage, conform};
use crate::expr::Context;
use crate::model::{Content, FlowFile, Order};
use crate::store::{self, ContentWriter, Event, QueueRef, Store, Taken, Transaction};

/// The most FlowFiles in one transaction, unless the flow or the kind of processor says otherwise.
const DEFAULT_BATCH: usize = 1000;
/// New content of this size ends a batch, so that a crash undoes little work.
const MOST_WRITTEN_BYTES: u64 = 64 << 20;

/// What the engine allows and asks of one run.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RunLimits {
    /// Milliseconds since 1970.
    pub now: i64,
    /// The inlet to take from.
    pub inlet: Option<usize>,
    /// How many FlowFiles, and bytes of content, fit before back pressure sets in.
    pub room: u64,
    pub byte_room: u64,
    /// No more input will come, so whatever is held back is to be let go.
    pub finishing: bool,
    /// No input is waiting, but a processor upstream has a backlog, is paused or is retrying.
    pub is_held_upstream: bool,
    /// A processor upstream is paused or is retrying. Only one with named inputs is told.
    pub is_stalled_upstream: bool,
    /// No further FlowFile joins the batch after this.
    pub deadline: Option<Instant>,
    /// How many threads of the pool have nothing to do.
    pub spare_threads: usize,
}

/// One transaction of one processor.
pub struct Session<'s> {
    pub(crate) wiring: &'s Arc<Wiring>,
    pub(crate) limits: RunLimits,
    pub(crate) changes: Changes,
    taken: Vec<Taken<'s>>,
    inputs: u32,
    pub(super) state: State<'s>,
    problems: Vec<String>,
    error: Option<Error>,
    releases_claims: bool,
    once_durable: Option<Box<dyn FnOnce() + Send>>,
}

/// What a committed session did.
pub(crate) struct Committed {
    pub tally: Tally,
    pub problems: Vec<String>,
    /// Whether it took notices of `on_failure`, and no data.
    pub took_only_notices: bool,
    /// Whether it made dead letters that get notices.
    pub has_notices: bool,
    /// See [`Session::end_with`].
    pub error: Option<Error>,
}

impl<'s> Session<'s> {
    /// The processor's name, as `FLOW/PROCESSOR`, for the log.
    pub fn processor(&self) -> &'s str {
        &self.wiring.actor
    }

    /// Access to content, which can move to another thread.
    pub fn storage(&self) -> &'s Storage {
        &self.wiring.common.storage
    }

    /// The processor's `concurrency` in the flow.
    pub fn concurrency(&self) -> usize {
        self.wiring.concurrency
    }

    /// The transaction's clock, in milliseconds since 1970.
    pub fn now(&self) -> i64 {
        self.limits.now
    }

    /// How many FlowFiles this transaction should make at most. It is 0 under back pressure, and
    /// between the ticks of a schedule.
    pub fn room(&self) -> usize {
        self.room_for(DEFAULT_BATCH)
    }

    /// How many more FlowFiles this transaction should make at most.
    #[inline]
    pub fn room_left(&self) -> usize {
        self.room().saturating_sub(self.changes.count as usize)
    }

    /// Whether it has made as much as it should.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.changes.tally.sent.iter().sum::<u64>() + self.changes.tally.dead_letters
            >= self.room() as u64
            || self.limits.is_filled_by(&self.changes)
    }

    /// Whether the engine takes only the input that is there now, as under `--once`.
    pub fn is_once(&self) -> bool {
        self.wiring.common.once
    }

    /// Whether the flow gives the processor a `schedule`.
    pub fn is_scheduled(&self) -> bool {
        self.wiring.is_scheduled
    }

    /// Makes the processor run again, from any thread.
    pub fn waker(&self) -> &Waker {
        &self.wiring.waker
    }

    /// What templates are evaluated with.
    #[inline]
    pub fn context<'a>(&self, flowfile: &'a FlowFile) -> Context<'a> {
        Context::new(flowfile, self.limits.now, self.wiring.mode)
    }

    /// A new FlowFile, with no content.
    #[inline]
    pub fn create(&self) -> FlowFile {
        FlowFile::new(self.store().id(), self.store().new_id(), self.limits.now)
    }

    /// Fails if taking in `bytes` more would leave the store too little room to drain. A source
    /// asks this first.
    pub fn check_room(&self, bytes: u64) -> Result<()> {
        self.storage().check_room(bytes)
    }

    /// Stores `bytes` as content.
    #[inline]
    pub fn write(&mut self, bytes: &[u8]) -> Result<Content> {
        Ok(self.store().write_content(bytes, &mut self.changes.written)?)
    }

    /// Starts content of any size, which [`Self::finish`] completes.
    pub fn writer(&self) -> ContentWriter<'s> {
        ContentWriter::new(self.store())
    }

    /// The content that `writer` was given.
    pub fn finish(&mut self, writer: ContentWriter) -> Result<Content> {
        Ok(writer.finish(&mut self.changes.written)?)
    }

    /// Makes content that another thread has written a part of this transaction.
    pub fn adopt(&mut self, LooseContent(content, mut written): LooseContent) -> Content {
        self.changes.written.absorb(&mut written);
        content
    }

    /// Fails if [`Self::send`] would make a dead letter of `flowfile`.
    pub fn check(&self, flowfile: &FlowFile, route: Route) -> Result<()> {
        self.changes.check(flowfile, route)
    }

    /// Sets `error.message` and `error.processor`, on a FlowFile that is to go to `invalid`.
    pub fn blame(&self, flowfile: &mut FlowFile, reason: &str) {
        changes::blame(flowfile, self.wiring, reason);
    }

    /// Sends on a FlowFile from [`Self::create`]. One that breaks `provides` becomes a dead letter.
    #[inline]
    pub fn send(&mut self, flowfile: FlowFile, route: Route) {
        let origin = Origin(None, Event::Created);
        match self.changes.check(&flowfile, route) {
            Ok(()) => {
                conform::assert_declared(self.wiring, None, &flowfile, route);
                self.changes.send(flowfile, route, origin);
            }
            Err(broken) => self.reject(flowfile, &broken.to_string()),
        }
    }

    /// Makes a dead letter of a FlowFile from [`Self::create`].
    pub fn reject(&mut self, flowfile: FlowFile, reason: &str) {
        self.changes.bury(&flowfile, Origin(None, Event::Created), reason);
    }

    /// Records where a new FlowFile came from, such as a path or a URL.
    #[inline]
    pub fn received(&mut self, flowfile: &FlowFile, source: impl AsRef<str>) {
        self.changes.note_received(source.as_ref(), flowfile.id);
    }

    /// Whether the processor is now the one writer of `thing`, such as a file's inode. If not, it
    /// is woken when it is. A [`Sink`](super::Sink) keeps a claim until its intent is delivered.
    pub fn claim(&self, thing: u64) -> bool {
        self.wiring.common.claims.claim(thing, &self.wiring.actor, Some(self.waker()))
    }

    /// Reports a problem that stops no work, such as one file that cannot be read. It is logged, and
    /// `--once` ends with status 1.
    pub fn report(&mut self, problem: String) {
        self.problems.push(problem);
    }
}

impl<'s> Session<'s> {
    pub(crate) fn new(wiring: &'s Arc<Wiring>, limits: RunLimits) -> Self {
        Self {
            wiring,
            limits,
            changes: Changes::new(wiring),
            taken: Vec::new(),
            inputs: 0,
            state: State::new(wiring),
            problems: Vec::new(),
            error: None,
            releases_claims: false,
            once_durable: None,
        }
    }

    #[inline]
    pub(crate) fn store(&self) -> &'s Store {
        &self.wiring.common.store
    }

    #[inline]
    pub(crate) fn room_for(&self, default_batch: usize) -> usize {
        self.limits.room.min(self.wiring.batch.unwrap_or(default_batch) as u64) as usize
    }

    /// The next input, `limit` FlowFiles at most. Each must pass [`Changes::admit`].
    pub(crate) fn take(&self, limit: usize) -> Result<Option<(Taken<'s>, Arrivals<'s>)>> {
        let Some(inlet) = self.limits.inlet.filter(|_| limit > 0) else { return Ok(None) };
        let inlet = &self.wiring.inlets[inlet];
        let past_limit = inlet.hard_limit.filter(|limit| inlet.queue.depth().count > *limit);
        let taken = self.store().take(&inlet.queue, limit)?;
        if let Some(reporting) = &self.wiring.reporting {
            reporting.note_taken(&taken);
        }
        let arrivals = Arrivals { inlet, now: self.limits.now, past_limit };
        Ok(Some((taken, arrivals)).filter(|(taken, _)| !taken.is_empty()))
    }

    /// The number that the next FlowFile to be consumed has among the transaction's inputs.
    pub(crate) fn next_input(&self) -> u32 {
        self.inputs
    }

    /// Makes the first `used` FlowFiles of `taken` leave their queue with this transaction.
    pub(crate) fn consume(&mut self, mut taken: Taken<'s>, used: usize) {
        taken.used = used;
        self.inputs += used as u32;
        self.taken.push(taken);
    }

    /// As [`Self::consume`], for what [`Self::take`] gave.
    pub(crate) fn consume_input(&mut self, taken: Taken<'s>, used: usize) {
        self.changes.tally.taken += used as u64;
        self.consume(taken, used);
    }

    /// Passes on up to `limit` inputs unchanged, each by the route that `choose` gives. `None` leaves
    /// that one and all after it queued. Only a FlowFile that will really take its route is offered.
    /// What `choose` changes in the state is undone unless it gives a route.
    pub(crate) fn pass_each(
        &mut self,
        limit: usize,
        mut choose: impl FnMut(&FlowFile, &Context, &mut State) -> Result<Option<Route>>,
    ) -> Result<()> {
        let Some((taken, from)) = self.take(limit.min(self.room()))? else { return Ok(()) };
        let mut used = 0;
        while used < taken.len() && (used == 0 || !self.limits.is_filled_by(&self.changes)) {
            let input = taken.get(used);
            let index = used as u32;
            if self.changes.admit(&from, input, index) {
                let checked = self.changes.check(input, Route::SUCCESS);
                self.state.keep();
                let context = self.context(input);
                let chosen = checked.and_then(|()| choose(input, &context, &mut self.state));
                if !matches!(chosen, Ok(Some(_))) {
                    self.state.undo();
                }
                match chosen {
                    Ok(Some(route)) => self.changes.pass_on(input, route, Some(index)),
                    Ok(None) => break,
                    Err(Error::BadData(reason)) => self.changes.fail(input, Some(index), &reason),
                    Err(other) => return Err(other),
                }
            }
            used += 1;
        }
        self.state.keep();
        self.consume_input(taken, used);
        Ok(())
    }

    /// A durable queue of the processor's own, outside back pressure.
    pub(crate) fn own_queue(&self, name: &str, order: &Order) -> Result<QueueRef> {
        let name = format!("{}[{name}]", self.wiring.actor);
        Ok(self.wiring.common.queue(&name, order, DEFAULT_SWAP_THRESHOLD)?)
    }

    /// The names of those that hold anything.
    pub(crate) fn own_queues(&self) -> Vec<String> {
        let own = |name: &str| {
            Some(
                name.strip_prefix(&self.wiring.actor)?.strip_prefix('[')?.strip_suffix(']')?.into(),
            )
        };
        let held = self.store().queues().into_iter().filter(|queue| queue.depth.count > 0);
        held.filter_map(|queue| own(&queue.name)).collect()
    }

    /// Whether a connection has FlowFiles for the processor, and there is room for its output.
    pub(crate) fn has_input(&self) -> bool {
        self.limits.inlet.is_some()
    }

    /// How many FlowFiles fit before back pressure sets in, whatever the size of a batch.
    pub(crate) fn room_downstream(&self) -> u64 {
        if self.changes.bytes < self.limits.byte_room { self.limits.room } else { 0 }
    }

    /// Fails if a pause that a server has asked for would keep `--once` past its patience.
    pub(crate) fn check_pause(&self, pause: Duration) -> Result<()> {
        if self.is_once() && pause > self.wiring.common.patience {
            return Err(Error::try_again("the server asks for a longer wait than `--once` allows"));
        }
        Ok(())
    }

    /// Lets go of the processor's claims once this has committed.
    pub(crate) fn release_claims(&mut self) {
        self.releases_claims = true;
    }

    /// Has `job`, which must not wait, done once this transaction is durable.
    pub(crate) fn once_durable(&mut self, job: impl FnOnce() + Send + 'static) {
        self.once_durable = Some(Box::new(job));
    }

    /// Ends a batch at `error`, which came after its first `used` FlowFiles. Those are committed,
    /// and the engine then retries after a backoff. If `used` is 0, the session is rolled back.
    pub(crate) fn end_with(&mut self, error: Error, used: usize) -> Result<()> {
        if used == 0 {
            return Err(error);
        }
        self.error = Some(error);
        Ok(())
    }

    pub(crate) fn commit(mut self) -> store::Result<Committed> {
        let wiring = self.wiring;
        let changes = self.changes;
        let mut puts = changes.puts;
        puts.retain(|put| !put.is_empty());
        let drafts = changes.drafts.into_put(wiring);
        let has_notices = drafts.is_some();
        puts.extend(drafts);
        self.taken.retain(Taken::consumes_any);
        let consumed = || self.taken.iter().flat_map(|it| (0..it.used).map(|at| it.get(at)));
        let retried = wiring.attempts.counted(consumed().map(|it| it.id));
        let took_only_notices = wiring.reporting.as_ref().is_some_and(|reporting| {
            self.inputs > 0 && consumed().all(|it| reporting.is_notice(it))
        });
        let failed_requests = Failures::find(wiring, &self.taken, &puts, &changes.notes);
        if self.taken.len() + puts.len() + changes.notes.len() > 0 || self.state.is_changed() {
            let mut transaction = Transaction {
                actor: &wiring.actor,
                version: wiring.version,
                time: self.limits.now,
                taken: self.taken,
                puts,
                notes: changes.notes,
                written: changes.written,
                ..Transaction::default()
            };
            self.state.add_to(&mut transaction)?;
            wiring.common.store.commit(transaction)?;
        }
        failed_requests.send(&wiring.common.store);
        retried.into_iter().for_each(|id| wiring.attempts.forget(id));
        if let Some(job) = self.once_durable {
            wiring.common.store.when_durable(|synced| {
                if synced.is_ok() {
                    job();
                }
            });
        }
        if self.releases_claims {
            wiring.common.claims.release(&wiring.actor);
        }
        Ok(Committed {
            tally: changes.tally,
            problems: self.problems,
            took_only_notices,
            has_notices,
            error: self.error,
        })
    }
}

impl RunLimits {
    /// Whether a batch should end after `changes`.
    #[inline]
    pub fn is_filled_by(&self, changes: &Changes) -> bool {
        changes.count >= self.room
            || changes.bytes >= self.byte_room
            || changes.written.bytes() >= MOST_WRITTEN_BYTES
            || changes.is_heavy()
            || self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }
}
