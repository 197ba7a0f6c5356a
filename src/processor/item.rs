//! One FlowFile that a [`Transform`](super::Transform) or a [`Remote`](super::Remote) works on.

use std::any::Any;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::changes::{self, Changes, Origin};
use super::formulas::{self, Formulas, Unguarded};
use super::wiring::Wiring;
use super::{Error, Gives, Result, Route, Storage, conform};
use crate::expr::Context;
use crate::model::{Attributes, Content, FlowFile};
use crate::store::{Bytes, ContentReader, ContentStream, ContentWriter, Event, Note, Store};

/// The most content that is read into memory as a whole.
const MAX_READ_BYTES: u64 = 64 << 20;

/// A FlowFile that is being worked on. It dereferences to the FlowFile that will be sent on; if the
/// work fails, all of it is undone and the input goes to `failure` as it came in.
pub struct Item<'a> {
    pub(crate) wiring: &'a Arc<Wiring>,
    /// The transaction's clock, in milliseconds since 1970.
    pub(crate) now: i64,
    reader: ContentReader<'a>,
    input: &'a FlowFile,
    /// The same, or the FlowFile that `input` is with its guard against formulas taken off.
    queued: &'a FlowFile,
    index: u32,
    /// Where the FlowFile was sent to, or where its content was fetched from.
    exchange: Option<Note>,
    /// A copy of the input, once something is to change in it.
    changed: Option<FlowFile>,
    /// What has been emitted and written for this input.
    step: Changes,
    scratch: Option<Box<dyn Any>>,
}

impl<'a> Item<'a> {
    /// The FlowFile as it came in.
    #[inline]
    pub fn input(&self) -> &'a FlowFile {
        self.input
    }

    /// The input as its queue has it, with any guard against formulas.
    pub(crate) fn as_queued(&self) -> &'a FlowFile {
        self.queued
    }

    /// What has been emitted and written for the input, and its number in the transaction.
    pub(crate) fn step(&mut self) -> (&mut Changes, u32) {
        (&mut self.step, self.index)
    }

    /// The name of the processor that is at work, as `FLOW/PROCESSOR`.
    pub fn processor(&self) -> &'a str {
        &self.wiring.actor
    }

    /// What templates are evaluated with: the attributes as they came in.
    #[inline]
    pub fn context(&self) -> Context<'a> {
        Context::new(self.input, self.now, self.wiring.mode)
    }

    /// The same with the clock at the FlowFile's creation, so that every attempt gets the same result.
    pub fn steady_context(&self) -> Context<'a> {
        Context::new(self.input, self.input.entry_date, self.wiring.mode)
    }

    /// The content that came in, in memory. Past 64 MiB that is an error: use [`Self::stream`].
    #[inline]
    pub fn read(&mut self) -> Result<Bytes> {
        self.read_start(self.input.content.len())
    }

    /// The same for its first `len` bytes, which it must have.
    #[inline]
    pub(crate) fn read_start(&mut self, len: u64) -> Result<Bytes> {
        let content = &self.input.content;
        let start = (len < content.len()).then(|| content.slice(0..len));
        self.read_part(start.as_ref().unwrap_or(content))
    }

    /// The same for any `content`, such as a slice of that.
    #[inline]
    pub(crate) fn read_part(&mut self, content: &Content) -> Result<Bytes> {
        let len = content.len();
        if len > MAX_READ_BYTES {
            let name = self.wiring.type_name;
            let limit = MAX_READ_BYTES >> 20;
            let reason = format!("the content has {len} bytes, and {name} reads up to {limit} MiB");
            return Err(Error::BadData(format!("{reason}; split it first")));
        }
        Ok(self.reader.read(content)?)
    }

    /// The content that came in, whatever its size. The caller has a limit of its own.
    pub(crate) fn read_unlimited(&mut self) -> Result<Bytes> {
        Ok(self.reader.read(&self.input.content)?)
    }

    /// Hands the content that came in to `take`, a block at a time.
    pub(crate) fn each_block(&mut self, mut take: impl FnMut(&[u8])) -> Result<()> {
        self.reader.each_chunk(&self.input.content, |block| {
            take(block);
            Ok(())
        })
    }

    /// The content that came in, from its start.
    pub fn stream(&self) -> ContentStream<'a> {
        self.store().reader().stream(self.input.content.clone())
    }

    /// For reading content out of order.
    pub(crate) fn content_reader(&self) -> ContentReader<'a> {
        self.store().reader()
    }

    /// Makes room for `bytes` more of attributes, in the copy that a change needs anyway.
    #[inline]
    pub(crate) fn reserve(&mut self, bytes: usize) {
        let input = self.input;
        let changed = self.changed.get_or_insert_with(|| FlowFile {
            attributes: input.attributes.kept(&[], bytes),
            content: input.content.clone(),
            ..*input
        });
        changed.attributes.reserve(bytes);
    }

    /// Says why the FlowFile is refused, as [`Relationship::blamed`](super::Relationship) declares.
    pub(crate) fn blame(&mut self, reason: &str) {
        let wiring = self.wiring;
        changes::blame(self, wiring, reason);
    }

    /// Records for lineage where the FlowFile was delivered to. `destination` must hold no secret.
    pub fn sent_to(&mut self, destination: String) {
        self.exchange = Some(Note::Sent(destination));
    }

    /// Whether a transient error would now use up the FlowFile's `retry.attempts`.
    pub fn is_last_attempt(&self) -> bool {
        self.wiring.attempts.is_last(self.queued)
    }

    /// Fails if the FlowFile, as it now is, would be refused on `route`.
    pub(crate) fn check(&self, route: Route) -> Result<()> {
        self.step.check(self, route)
    }

    /// Records for lineage where the content came from, such as a path or a URL.
    pub fn fetched(&mut self, source: String) {
        self.exchange = Some(Note::Received(source));
    }

    /// Whether the engine has ended, so that nothing will come of this work.
    pub(crate) fn is_abandoned(&self) -> bool {
        self.wiring.common.has_ended.load(Ordering::Relaxed)
    }

    /// Stores `bytes` as content, for this FlowFile or a child.
    #[inline]
    pub fn write(&mut self, bytes: &[u8]) -> Result<Content> {
        Ok(self.store().write_content(bytes, &mut self.step.written)?)
    }

    /// Starts content of any size, which [`Self::finish`] completes.
    pub fn writer(&self) -> ContentWriter<'a> {
        ContentWriter::new(self.store())
    }

    /// The content that `writer` was given.
    pub fn finish(&mut self, writer: ContentWriter) -> Result<Content> {
        Ok(writer.finish(&mut self.step.written)?)
    }

    /// A new FlowFile with `content`, and the attributes and lineage of the input.
    #[inline]
    pub fn child(&self, content: Content) -> FlowFile {
        self.child_with(self.input.attributes.clone(), content)
    }

    #[inline]
    pub(super) fn child_with(&self, attributes: Attributes, content: Content) -> FlowFile {
        let input = self.input;
        let id = self.store().new_id();
        FlowFile {
            id,
            parent: input.id,
            entry_date: self.now,
            steps: 0,
            attributes,
            content,
            ..*input
        }
    }

    /// Sends on a [child](Self::child). Any number of them take bounded memory.
    #[inline]
    pub fn emit(&mut self, child: FlowFile, route: Route) -> Result<()> {
        self.emit_as(child, route, Event::Forked)
    }

    /// Sends on a clone of the FlowFile as it now is.
    pub fn emit_clone(&mut self, route: Route) -> Result<()> {
        let clone = self.clone_as(self.store().new_id());
        self.emit_as(clone, route, Event::Cloned)
    }

    /// Runs `work` with memory that is kept from one FlowFile of a batch to the next, to save
    /// allocating it. No result may depend on what an earlier call left there.
    #[inline]
    pub(crate) fn with_scratch<S: 'static, T>(
        &mut self,
        make: impl FnOnce() -> S,
        work: impl FnOnce(&mut Self, &mut S) -> T,
    ) -> T {
        let kept = self.scratch.take().and_then(|scratch| scratch.downcast().ok());
        let mut scratch: Box<S> = kept.unwrap_or_else(|| Box::new(make()));
        let result = work(self, &mut scratch);
        self.scratch = Some(scratch);
        result
    }

    /// Whether what takes `route` is dropped, so that its content need not be written.
    pub(crate) fn drops(&self, route: Route) -> bool {
        self.wiring.outlets[route.0].queues.is_empty()
    }

    /// Access to content that can move to another thread.
    pub fn storage(&self) -> &'a Storage {
        &self.wiring.common.storage
    }

    /// The store, for a decoder that must own what it reads from.
    pub(super) fn shared_store(&self) -> Arc<Store> {
        self.wiring.common.store.clone()
    }

    #[inline]
    fn emit_as(&mut self, mut flowfile: FlowFile, route: Route, event: Event) -> Result<()> {
        self.step.check(&flowfile, route)?;
        conform::assert_declared(self.wiring, Some(self.input), &flowfile, route);
        if self.is_unguarded() {
            self.guard_again(&mut flowfile, route)?;
        }
        self.step.send(flowfile, route, Origin(Some(self.index), event));
        self.step.spill_if_large()
    }

    #[inline]
    fn is_unguarded(&self) -> bool {
        !std::ptr::eq(self.input, self.queued)
    }

    /// Guards an `output` that has the text of the input.
    fn guard_again(&mut self, output: &mut FlowFile, route: Route) -> Result<()> {
        match self.wiring.spec.relationships[route.0].formulas {
            Formulas::Carried if output.content == self.input.content => {
                output.content = self.queued.content.clone();
            }
            Formulas::Carried => {
                formulas::put_back(self.store(), self.input, output, &mut self.step.written)?;
            }
            Formulas::Replaced | Formulas::Written { .. } => {}
        }
        Ok(())
    }

    #[inline]
    fn store(&self) -> &'a Store {
        &self.wiring.common.store
    }

    /// `index` is the number of `input` in its transaction.
    pub(super) fn new(wiring: &'a Arc<Wiring>, now: i64, input: &'a FlowFile, index: u32) -> Self {
        Self {
            wiring,
            now,
            reader: wiring.common.store.reader(),
            input,
            queued: input,
            index,
            exchange: None,
            changed: None,
            step: Changes::new(wiring),
            scratch: None,
        }
    }

    /// Shows the processor `plain`, if there is one, in the place of the queued FlowFile.
    pub(super) fn with_input(mut self, plain: &'a mut Option<Unguarded>) -> Self {
        if let Some((input, written)) = plain {
            self.step.written.absorb(written);
            self.input = input;
        }
        self
    }

    pub(super) fn index(&self) -> u32 {
        self.index
    }

    /// Neighbours in a queue often share a block of content, which the reader keeps.
    pub(super) fn swap_readers(&mut self, other: &mut Self) {
        std::mem::swap(&mut self.reader, &mut other.reader);
    }

    /// Runs `work` on `input`. Either all that it did is added to `changes`, or nothing. One item
    /// serves a whole batch in this way.
    #[inline]
    pub(super) fn run(
        &mut self,
        input: &'a FlowFile,
        index: u32,
        changes: &mut Changes,
        work: impl FnOnce(&mut Item) -> Result<Route>,
    ) -> Result<()> {
        if let mut plain @ Some(_) = formulas::unguarded(self.wiring, input)? {
            let mut item = Item::new(self.wiring, self.now, input, index).with_input(&mut plain);
            return item.attempt(changes, work);
        }
        self.queued = input;
        self.input = input;
        self.index = index;
        self.attempt(changes, work).inspect_err(|_| {
            self.step = Changes::new(self.wiring);
            self.changed = None;
            self.exchange = None;
        })
    }

    #[inline(always)]
    fn attempt(
        &mut self,
        changes: &mut Changes,
        work: impl FnOnce(&mut Item) -> Result<Route>,
    ) -> Result<()> {
        let crashes = &self.wiring.common.crashes;
        let route = crashes.run(self.queued, || work(self).and_then(|it| self.complete(it)))?;
        self.send(route, changes)
    }

    /// Makes the FlowFile ready to leave by `route`, or fails if it may not.
    #[inline]
    pub(super) fn complete(&mut self, route: Route) -> Result<Route> {
        let is_fetched = matches!(self.exchange, Some(Note::Received(_)))
            && !matches!(self.wiring.spec.relationships[route.0].gives, Gives::Same);
        if self.is_unguarded() && !is_fetched {
            let mut output = FlowFile::clone(self);
            self.guard_again(&mut output, route)?;
            self.changed = Some(output);
        }
        self.step.check(self, route)?;
        conform::assert_declared(self.wiring, Some(self.queued), self, route);
        if is_fetched {
            Formulas::Replaced.mark(self);
        }
        Ok(route)
    }

    /// Adds the [completed](Self::complete) FlowFile, and all that was emitted for it, to `changes`.
    #[inline]
    pub(super) fn send(&mut self, route: Route, changes: &mut Changes) -> Result<()> {
        changes.append_step(&mut self.step)?;
        if let Some(note) = self.exchange.take() {
            changes.note(&note, self.input.id);
        }
        match self.changed.take() {
            Some(flowfile) => changes.send(flowfile, route, Origin::input(self.index)),
            None => changes.pass_on(self.queued, route, Some(self.index)),
        }
        Ok(())
    }

    /// Sends the input to `failure`. Lineage still shows a delivery that was made.
    pub(super) fn fail(&self, reason: &str, changes: &mut Changes) {
        if let Some(note @ Note::Sent(_)) = &self.exchange {
            changes.note(note, self.input.id);
        }
        changes.fail(self.queued, Some(self.index), reason);
    }

    /// For a call that has failed.
    pub(super) fn forget_exchange(&mut self) {
        self.exchange = None;
    }
}

impl Deref for Item<'_> {
    type Target = FlowFile;

    #[inline]
    fn deref(&self) -> &FlowFile {
        self.changed.as_ref().unwrap_or(self.input)
    }
}

impl DerefMut for Item<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut FlowFile {
        match &mut self.changed {
            Some(changed) => changed,
            none => none.insert(self.input.clone()),
        }
    }
}
