//! The running part of ListenHTTP: it commits what is in the inbox, and answers once that is durable.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;
use tokio_rustls::TlsAcceptor;

use super::request::{Arrival, Body, Refusal, Reply};
use super::server::{Front, Inbox, Server};
use super::{ListenHttp, METHOD, PATH, REMOTE};
use crate::connectors::common::sockets::{self, Held};
use crate::connectors::http::headers;
use crate::model::FlowFile;
use crate::processor::{Next, Opening, Processor, Result, Route, Session};

pub(super) struct Intake {
    config: Arc<ListenHttp>,
    /// Of the last transaction. They are dropped before the server, which then sends their 503.
    unanswered: Vec<Reply>,
    /// `None` under `--once`.
    server: Option<Held<Server>>,
    tls: Option<TlsAcceptor>,
    /// What lineage shows as the source.
    url: String,
}

impl Intake {
    pub fn new(config: Arc<ListenHttp>) -> Self {
        Self { config, unanswered: Vec::new(), server: None, tls: None, url: String::new() }
    }

    /// Adds what has arrived to the transaction. A full disk is the client's to retry: an error
    /// here would close the port.
    fn take(&mut self, inbox: &Inbox, session: &mut Session) {
        let mut has_room = None;
        while let Some(Arrival { head, peer, body, reply }) =
            (!session.is_full()).then(|| inbox.pop()).flatten()
        {
            let taken = match *has_room.get_or_insert_with(|| session.check_room(0).is_ok()) {
                true => self.send(self.flowfile(&head, peer, session), body, session),
                false => Err(Refusal::Unavailable),
            };
            match taken {
                Ok(()) => self.unanswered.push(reply),
                Err(refusal) => drop(reply.send(Err(refusal))),
            }
        }
    }

    /// A request that came in under an earlier version gets its attributes from this one, which is
    /// what the checker relied on.
    fn flowfile(&self, head: &Parts, peer: IpAddr, session: &Session) -> FlowFile {
        let mut flowfile = session.create();
        headers::copy(&head.headers, (&self.config.headers, true), &mut flowfile, |text| text);
        let query = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        for (attribute, wanted) in &self.config.query {
            let found = query.clone().find(|(name, _)| name == wanted);
            found.inspect(|(_, value)| flowfile.set(attribute, value));
        }
        flowfile.set(METHOD, head.method.as_str());
        flowfile.set(PATH, &percent_decode_str(head.uri.path()).decode_utf8_lossy());
        flowfile.set(REMOTE, &peer.to_string());
        flowfile
    }

    fn send(
        &self,
        mut flowfile: FlowFile,
        body: Body,
        session: &mut Session,
    ) -> Result<(), Refusal> {
        let checked = session.check(&flowfile, Route::SUCCESS);
        checked.map_err(|broken| Refusal::Bad(broken.to_string()))?;
        flowfile.set_content(match body {
            Body::Small(bytes) => session.write(&bytes).or(Err(Refusal::Unavailable))?,
            Body::Stored(content) => session.adopt(content),
        });
        session.received(&flowfile, &self.url);
        session.send(flowfile, Route::SUCCESS);
        Ok(())
    }
}

impl Processor for Intake {
    fn open(&mut self, opening: &Opening) -> Result<()> {
        if opening.is_once {
            return Ok(());
        }
        let config = &self.config;
        config.check_secrets()?;
        let tls = config.tls.as_ref().map(|tls| tls.server()).transpose()?;
        self.tls = tls.map(|tls| Arc::new(tls).into());
        let server = sockets::tcp(&config.address, opening, Server::new)?;
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        let path = config.path.as_ref().map_or("/", |path| path);
        self.url = format!("{scheme}://{}{path}", server.address);
        self.server = Some(server);
        Ok(())
    }

    fn load(&mut self, session: &Session) -> Result<()> {
        if let Some(server) = &self.server {
            server.serve(Front {
                config: self.config.clone(),
                tls: self.tls.clone(),
                waker: session.waker().clone(),
                storage: session.storage().clone(),
            });
            tracing::info!("{}: listening on {}", session.processor(), self.url);
        }
        Ok(())
    }

    fn run(&mut self, session: &mut Session) -> Result<Next> {
        let Some(inbox) = self.server.as_ref().map(|server| server.inbox.clone()) else {
            return Ok(Next::Idle);
        };
        let is_resumed = !self.unanswered.is_empty();
        self.unanswered.drain(..).for_each(|reply| drop(reply.send(Ok(()))));
        if is_resumed && session.is_full() {
            // A reload or a stop gives this run no room either, and must refuse nobody. Only if it
            // is back pressure does another run follow.
            session.waker().wake_by_ref();
            return Ok(Next::Now);
        }
        inbox.is_full.store(session.is_full(), Ordering::Relaxed);
        if session.is_full() {
            std::iter::from_fn(|| inbox.pop())
                .for_each(|it| drop(it.reply.send(Err(Refusal::Full))));
            return Ok(Next::Now);
        }
        self.take(&inbox, session);
        Ok(if self.unanswered.is_empty() { Next::Idle } else { Next::WhenDurable })
    }

    fn blocks(&self) -> bool {
        true
    }
}
