//! The one trait that the engine runs.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::{Cutting, Result, Session};
use crate::model::{AttrType, ContentType, Fields};

/// A key that a processor has in its state while that state holds records which it has yet to send on.
/// `status` shows such a state if an edit has left it behind.
pub(crate) const HOLDS_RECORDS: &[u8] = b"holds_records";

/// The running part of a processor. A source implements this itself. Other processors get it from
/// [`Transform`](super::Transform), [`Remote`](super::Remote) or [`Sink`](super::Sink).
///
/// What it keeps in memory must be no more than a cache of its [state](Session::state): whenever a
/// session is rolled back, the engine drops the processor, and builds and opens another.
pub trait Processor: Send {
    /// Takes what it needs from outside, such as a port. In a reload the old version of the flow is
    /// still running, and goes on if this fails.
    fn open(&mut self, _opening: &Opening) -> Result<()> {
        Ok(())
    }

    /// Reads its state, once the version that it replaces has stopped. `session` is not committed.
    fn load(&mut self, _session: &Session) -> Result<()> {
        Ok(())
    }

    /// Gathers one transaction in `session`, which the engine commits unless this fails.
    ///
    /// It is called once at the start, and then as [`Next`] says or when it is
    /// [woken](Session::waker). There may be no [room](Session::room) for output at those times.
    fn run(&mut self, session: &mut Session) -> Result<Next>;

    /// Whether `run` waits on a disk or a network, and so must not hold a thread of the pool.
    fn blocks(&self) -> bool {
        false
    }

    /// Whether several of it may run at once, as a flow's `concurrency` asks.
    fn is_stateless(&self) -> bool {
        false
    }

    /// Whether `concurrency` has any effect on it. If not, the checker refuses the setting.
    fn uses_concurrency(&self) -> bool {
        self.is_stateless()
    }

    /// Whether `replay --verify` may run it, unopened and with no state, on what it once took. It
    /// must then give the same result, and have no effect outside its session.
    fn is_repeatable(&self) -> bool {
        false
    }
}

/// What [`Processor::open`] is told.
#[non_exhaustive]
pub struct Opening<'a> {
    /// See [`Session::waker`].
    pub waker: &'a Waker,
    /// See [`Session::is_once`].
    pub is_once: bool,
    /// `FLOW/PROCESSOR`.
    pub(crate) actor: &'a str,
    pub(crate) change: &'a Arc<Change>,
}

/// The start or reload that a processor is opened for. Those of one reload share one.
#[derive(Default)]
pub(crate) struct Change {
    /// The running processors that it ends, changed ones included, each as `FLOW/PROCESSOR`.
    pub leaving: Vec<String>,
}

/// When a processor wants to run again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Next {
    /// As soon as there is room for output.
    Now,
    /// When there is input, at the next tick of its schedule, or when it is woken.
    Idle,
    /// As for `Idle`, but after this long at the latest. `--once` does not wait for that.
    After(Duration),
    /// After this long, and not before, whatever input there is. `--once` waits for that.
    NotBefore(Duration),
    /// Once this transaction is durable, and not before.
    WhenDurable,
    /// When it is woken, and not before.
    WhenWoken,
}

/// The number of a relationship: its place in the processor's [`Spec`](super::Spec).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route(pub usize);

impl Route {
    /// The first relationship, which by custom is `success`.
    pub const SUCCESS: Self = Self(0);
}

/// What the checker found out, for [`Config::build`](super::Config::build).
pub struct Setup<'a> {
    pub(crate) input_types: &'a dyn Fn(&str) -> Option<AttrType>,
    pub(crate) input_content: &'a dyn Fn() -> Option<ContentType>,
    /// What is known of the records that come in.
    pub(crate) fields: &'a Fields,
    /// The same for each named input.
    pub(crate) input_fields: &'a [Fields],
    /// How to cut, for a processor that [cuts](super::Spec::cuts).
    pub(crate) cutting: Cutting,
}

impl Setup<'_> {
    /// This setup, for the records that come in at the named input with this number.
    pub fn at(&self, input: usize) -> Self {
        Self { fields: self.input_fields.get(input).unwrap_or(self.fields), ..*self }
    }

    /// The type that an attribute has wherever the input has it.
    pub fn type_of(&self, attribute: &str) -> Option<AttrType> {
        (self.input_types)(attribute)
    }

    /// The type of the content, if it is the same on every path to the processor.
    pub fn content(&self) -> Option<ContentType> {
        (self.input_content)()
    }
}
