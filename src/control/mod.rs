//! Operating an engine: reloading its flows, and working on its queues and state.
//!
//! Every command is a [`Request`], carried out by the same code wherever it comes from. A running
//! engine takes them on a socket in its data folder; on a stopped store the asker carries them out.

mod ask;
mod history;
mod http;
mod protocol;
mod purge;
mod queues;
mod reload;
mod revive;
mod socket;
mod state;

use anyhow::Context;
use parking_lot::Mutex;

pub(crate) use ask::{ask, ask_with};
pub(crate) use http::{Access, Token, serve};
pub(crate) use protocol::{Filter, Listed, Overview, Reply, Request, StateEntry};
pub(crate) use reload::{Reloader, Reloads, Sources};
pub(crate) use socket::Socket;

use crate::engine::{Flows, Handle, Status};
use crate::processor::Registry;
use crate::store::Browser;

/// A running engine, as those who control it share it.
pub(crate) struct Live {
    pub engine: Handle,
    pub reloads: Mutex<Reloads>,
}

/// Takes the replies to one request. An error ends the request.
pub(crate) type Replies<'a> = &'a mut dyn FnMut(Reply) -> anyhow::Result<()>;

/// What a request is carried out on.
struct Target<'a> {
    store: Browser<'a>,
    engine: Option<(&'a Live, &'a Flows)>,
    /// For making sense of the flows that a stopped store remembers.
    registry: Option<&'a Registry>,
}

impl Live {
    pub fn new(engine: Handle) -> Self {
        Self { engine, reloads: Mutex::default() }
    }

    pub fn carry_out(&self, request: &Request, replies: Replies) -> anyhow::Result<()> {
        let flows = self.engine.flows().context("the engine has stopped")?;
        Target { store: Browser::Open(flows.store()), engine: Some((self, &flows)), registry: None }
            .carry_out(request, replies)
    }
}

impl Target<'_> {
    fn carry_out(&self, request: &Request, replies: Replies) -> anyhow::Result<()> {
        match request {
            Request::Status => replies(Reply::Status(Overview {
                status: match self.engine {
                    Some((_, flows)) => Status::of_running(flows),
                    None => self.store.look(Status::of),
                },
                running: self.engine.is_some(),
                reloads: self.engine.map(|(live, _)| live.reloads.lock().clone()),
            })),
            Request::List { queue, filter, offset, limit, content } => {
                self.list(queue, filter, (*offset, *limit), *content, replies)
            }
            Request::Count { queue, filter } => replies(Reply::Count(self.count(queue, filter)?)),
            Request::Move { queue, to, filter } => replies(self.move_to(queue, to, filter)?),
            Request::Requeue { queue, filter } => replies(self.requeue(queue, filter)?),
            Request::Purge { queue, filter } => {
                replies(self.erasing(|| self.purge(queue, filter))?)
            }
            Request::Find { attributes, condition, limit } => {
                self.find(attributes, condition.as_ref(), *limit, replies)
            }
            Request::Lineage { id, limit } => replies(self.lineage(id, *limit)?),
            Request::Replay { id, step, at, to } => {
                replies(self.replay(id, *step, at.as_deref(), to.as_deref())?)
            }
            Request::State { processor } => self.show_state(processor.as_deref(), replies),
            Request::SetState { processor, key, value } => {
                replies(self.set_state(processor, key, value)?)
            }
            Request::ResetState { processor, key } => {
                replies(self.reset_state(processor, key.as_deref())?)
            }
        }
    }

    fn writable(&self) -> anyhow::Result<&crate::store::Store> {
        match self.store {
            Browser::Open(store) => Ok(store),
            Browser::Files(..) => anyhow::bail!("the store is open only for reading"),
        }
    }
}

/// "there is no queue `x`", with the likely one.
fn unknown<'a>(
    what: &str,
    name: &str,
    known: impl IntoIterator<Item = &'a str>,
    hint: &str,
) -> anyhow::Error {
    use crate::flow::words::{closest, without_controls};
    let help =
        closest(name, known).map_or(hint.into(), |likely| format!("did you mean `{likely}`?"));
    anyhow::anyhow!("there is no {what} `{}`; {help}", without_controls(name))
}
