//! Operating an engine: reloading its flows, and working on its queues and state.
//!
//! Every command is a [`Request`], and one [`Executor`] carries them all out. A running engine
//! receives requests on a socket in its data folder. On a stopped store, the [`Client`] runs them.

mod client;
mod filter;
mod history;
mod http;
mod instances;
mod protocol;
mod queues;
mod reload;
mod restore;
mod socket;
mod state;

use anyhow::Context;
use parking_lot::Mutex;

pub(crate) use client::Client;
pub(crate) use http::{Access, Token, serve};
pub(crate) use instances::InstanceStatus;
use instances::Instances;
pub(crate) use protocol::{Filter, Overview, Reply, Request, StateEntry};
pub(crate) use reload::{Reloader, Reloads, Sources};
pub(crate) use socket::Socket;

use crate::diagram::groups::is_inside;
use crate::engine::{Flows, Handle, Status};
use crate::flow::words::{closest, without_controls};
use crate::processor::Registry;
use crate::store::{Browser, Store};

/// A running engine, shared by the socket, the HTTP server and the reloader.
pub(crate) struct LiveEngine {
    pub engine: Handle,
    pub reloads: Mutex<Reloads>,
}

/// Takes the replies to one request. An error ends the request.
pub(crate) type Replies<'a> = &'a mut dyn FnMut(Reply) -> anyhow::Result<()>;

/// Carries out requests on one store.
struct Executor<'a> {
    store: Browser<'a>,
    engine: Option<(&'a LiveEngine, &'a Flows)>,
    /// Without an engine, this is needed to check the flow versions that the store has recorded.
    registry: Option<&'a Registry>,
}

impl LiveEngine {
    pub fn carry_out(&self, request: &Request, replies: Replies) -> anyhow::Result<()> {
        let flows = self.engine.flows().context("the engine has stopped")?;
        let store = Browser::Open(flows.store());
        Executor { store, engine: Some((self, &flows)), registry: None }.carry_out(request, replies)
    }

    fn overview(&self, flows: &Flows) -> Overview {
        let status = Status::of_running(flows);
        let instances = flows.store().look(Instances::of).sum_up(&status);
        Overview { status, instances, running: true, reloads: Some(self.reloads.lock().clone()) }
    }
}

impl<'a> Executor<'a> {
    fn stopped(store: Browser<'a>, registry: &'a Registry) -> Self {
        Self { store, engine: None, registry: Some(registry) }
    }

    fn carry_out(&self, request: &Request, replies: Replies) -> anyhow::Result<()> {
        let reply = match request {
            Request::List { queue, filter, offset, limit, content } => {
                let positions = *offset..offset.saturating_add(*limit);
                return self.list(queue, filter, positions, *content, replies);
            }
            Request::Find { attributes, condition, limit } => {
                return self.find(attributes, condition.as_ref(), *limit, replies);
            }
            Request::State { processor, key } => {
                return self.show_state(processor.as_deref(), key.as_deref(), replies);
            }
            Request::Status => Reply::Status(self.overview()),
            Request::Count { queue, filter } => self.count(queue, filter)?,
            Request::Move { queue, to, filter } => self.move_to(queue, to, filter)?,
            Request::Requeue { queue, filter } => self.requeue(queue, filter)?,
            Request::Purge { queue, filter } => self.purge(queue, filter)?,
            Request::Lineage { id, limit } => self.lineage(id, *limit)?,
            Request::Replay { id, step, at, to } => {
                self.replay(id, *step, at.as_deref(), to.as_deref())?
            }
            Request::SetState { processor, key, value } => self.set_state(processor, key, value)?,
            Request::ResetState { processor, key } => {
                self.reset_state(processor, key.as_deref())?
            }
        };
        replies(reply)
    }

    fn overview(&self) -> Overview {
        match self.engine {
            Some((live, flows)) => live.overview(flows),
            None => {
                let status = self.store.look(Status::of);
                let instances = self.store.look(Instances::of).sum_up(&status);
                Overview { status, instances, running: false, reloads: None }
            }
        }
    }

    fn writable(&self) -> anyhow::Result<&Store> {
        match self.store {
            Browser::Open(store) => Ok(store),
            Browser::Files(..) => anyhow::bail!("the store is open only for reading"),
        }
    }
}

/// "there is no queue `x`", followed by the closest known name, or else by `hint`.
pub(crate) fn unknown<'a>(
    what: &str,
    name: &str,
    known: impl IntoIterator<Item = &'a str>,
    hint: &str,
) -> String {
    // A name that starts with an instance is meant for something inside that instance.
    let known: Vec<_> = known.into_iter().filter(|it| !is_inside(name, it)).collect();
    // The name may lack the flow or the instances at its start.
    let ending = format!("/{name}");
    let longer = known.iter().copied().find(|it| it.ends_with(&ending));
    let likely = longer.or_else(|| closest(name, known));
    let help = likely.map_or(hint.into(), |likely| format!("did you mean `{likely}`?"));
    format!("there is no {what} `{}`; {help}", without_controls(name))
}
