//! The running part of ListenHTTP: it commits what is in the inbox, and answers once that is durable.
//! With `reply`, it opens a request for each FlowFile instead, and waits for nothing.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use hyper::StatusCode;
use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;
use socket2::Type;
use tokio_rustls::TlsAcceptor;

use super::request::{Accepted, Arrival, Body, Refusal, Reply};
use super::server::{Inbox, Server, Version};
use super::{ListenHttp, METHOD, PATH, REMOTE};
use crate::connectors::common::sockets::{self, HeldPort};
use crate::connectors::http::headers;
use crate::model::FlowFile;
use crate::processor::{Next, Opening, Processor, Result, Route, Session};

pub(super) struct Listener {
    config: Arc<ListenHttp>,
    /// Those of the last transaction. They are dropped before the server, which then answers 503.
    unanswered: Vec<Reply>,
    /// `None` under `--once`.
    port: Option<HeldPort<Server>>,
    tls: Option<TlsAcceptor>,
    /// What lineage shows as the source.
    url: String,
}

impl Listener {
    pub fn new(config: Arc<ListenHttp>) -> Self {
        Self { config, unanswered: Vec::new(), port: None, tls: None, url: String::new() }
    }

    /// Adds what has arrived to the transaction. A full disk is the client's to retry: an error
    /// here would close the port.
    fn take(&mut self, inbox: &Inbox, session: &mut Session) {
        let mut has_room = None;
        while !session.is_full()
            && let Some(Arrival { head, peer, body, reply }) = inbox.pop()
        {
            let taken = if *has_room.get_or_insert_with(|| session.check_room(0).is_ok()) {
                self.send(self.flowfile(&head, peer, session), body, session)
            } else {
                Err(Refusal::UNAVAILABLE)
            };
            match taken {
                Ok(Accepted::Stored) => self.unanswered.push(reply),
                open_or_refused => drop(reply.send(open_or_refused)),
            }
        }
    }

    /// A request that came in under an earlier version gets its attributes from this one, which is
    /// what the checker relied on.
    fn flowfile(&self, head: &Parts, peer: IpAddr, session: &Session) -> FlowFile {
        let mut flowfile = session.create();
        headers::copy(&head.headers, &self.config.headers, true, &mut flowfile, |text| text);
        let query = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        for (attribute, wanted) in &self.config.query {
            if let Some((_, value)) = query.clone().find(|(name, _)| name == wanted) {
                flowfile.set(attribute, &value);
            }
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
    ) -> Result<Accepted, Refusal> {
        let accepted = if self.config.reply {
            Accepted::Open(session.requests().open(&mut flowfile), self.config.reply_timeout())
        } else {
            Accepted::Stored
        };
        let checked = session.check(&flowfile, Route::SUCCESS);
        checked.map_err(|broken| Refusal::new(StatusCode::BAD_REQUEST, broken.to_string()))?;
        flowfile.set_content(match body {
            Body::Small(bytes) => session.write(&bytes).or(Err(Refusal::UNAVAILABLE))?,
            Body::Stored(content) => session.adopt(content),
        });
        session.received(&flowfile, &self.url);
        session.send(flowfile, Route::SUCCESS);
        Ok(accepted)
    }
}

impl Processor for Listener {
    fn open(&mut self, opening: &Opening) -> Result<()> {
        if opening.is_once {
            return Ok(());
        }
        let config = &self.config;
        config.check_secrets()?;
        let tls = config.tls.as_ref().map(|tls| tls.server()).transpose()?;
        self.tls = tls.map(|tls| Arc::new(tls).into());
        let port = sockets::hold(Type::STREAM, &config.address, opening, Server::new)?;
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        let path = config.path.as_ref().map_or("/", |path| path);
        self.url = format!("{scheme}://{}{path}", port.server.address);
        self.port = Some(port);
        Ok(())
    }

    fn load(&mut self, session: &Session) -> Result<()> {
        if let Some(HeldPort { server, .. }) = &self.port {
            server.serve(Version {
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
        let Some(inbox) = self.port.as_ref().map(|port| port.server.inbox.clone()) else {
            return Ok(Next::Idle);
        };
        let is_resumed = !self.unanswered.is_empty();
        for reply in self.unanswered.drain(..) {
            drop(reply.send(Ok(Accepted::Stored)));
        }
        if is_resumed && session.is_full() {
            // A session also looks full during a reload or a stop, which must refuse nobody. Another
            // run follows only if the cause is back pressure.
            session.waker().wake_by_ref();
            return Ok(Next::Now);
        }
        inbox.is_full.store(session.is_full(), Ordering::Relaxed);
        if session.is_full() {
            while let Some(arrival) = inbox.pop() {
                drop(arrival.reply.send(Err(Refusal::FULL)));
            }
            return Ok(Next::Now);
        }
        self.take(&inbox, session);
        if self.config.reply && session.is_full() {
            // No sync will resume this processor, and an inbox that is not empty does not wake it.
            session.waker().wake_by_ref();
        }
        Ok(if self.unanswered.is_empty() { Next::Idle } else { Next::WhenDurable })
    }

    fn blocks(&self) -> bool {
        true
    }
}
