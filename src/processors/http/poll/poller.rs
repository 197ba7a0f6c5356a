//! The running part of PollHTTP. Each page is one transaction, with the position after it.

use std::hash::BuildHasher;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use foldhash::HashSet;
use hyper::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::pages::{Onward, Pages};
use super::{PollHttp, STATUS, URL};
use crate::flow::Part;
use crate::processor::call::hold_off;
use crate::processor::state::{from_json, to_json};
use crate::processor::{Error, Next, Opening, Processor, Result, Route, Session};
use crate::processors::http::client::Client;
use crate::processors::http::headers;
use crate::processors::json::query::MAX_PARSED_BYTES;
use crate::processors::rounds::Rounds;

const POSITION: &[u8] = b"position";
/// How many pages of one poll are remembered, to notice that they lead in a circle.
const MOST_VISITED: usize = 100_000;

/// What is saved. It holds no secret.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Position {
    /// The `url` and the kind of `pages` that it is for. A user who sets a position may leave it out.
    of: Option<String>,
    /// The URL or cursor of the page to ask for. `None` is the first.
    page: Option<String>,
    /// The digest of that page, if it has been sent.
    sent: Option<String>,
    etag: Option<String>,
}

pub(super) struct Poller {
    config: Arc<PollHttp>,
    client: Option<Client>,
    position: Position,
    rounds: Rounds,
    visited: HashSet<u64>,
}

/// A page that has been asked for.
struct Visit {
    /// What to save if it is the last.
    here: Position,
    onward: Option<Onward>,
}

impl Poller {
    pub fn new(config: Arc<PollHttp>) -> Self {
        let (client, position, rounds, visited) = Default::default();
        Self { config, client, position, rounds, visited }
    }

    /// Asks for the page at the position, and sends it on if it is new.
    fn visit(&self, session: &mut Session) -> Result<Result<Visit, Next>> {
        let (config, settings) = (&*self.config, &self.config.settings());
        let client = self.client.as_ref().expect("it is opened before it runs");
        let (mut flowfile, mut here) = (session.create(), self.position.clone());
        let mut request = settings.request(Method::GET, &session.context(&flowfile))?;
        if let Some(wait) = config.holds.wait(|| Some(request.destination.clone())) {
            return hold_off(session, wait).map(Err);
        }
        if let Some((pages, page)) = config.pages.as_ref().zip(here.page.as_ref()) {
            pages.aim(&mut request, &client.secrets.reveal(page))?;
            request.shown = client.secrets.hide(request.url.as_str());
        }
        // A page can gain a `Link` and keep its tag.
        let etag = here.etag.as_ref().filter(|_| !matches!(config.pages, Some(Pages::Link)));
        etag.map(|etag| request.set("if-none-match", etag)).transpose()?;
        session.check_room(0)?;
        let mut reply = client.send(&mut request, None)?;
        if reply.status() == StatusCode::NOT_MODIFIED {
            return Ok(Ok(Visit { here, onward: None }));
        } else if !reply.status().is_success() {
            let refusal = reply.refusal(settings);
            let kind = if refusal.may_pass { Error::TryAgain } else { Error::BadData };
            return Err(kind(refusal.reason));
        }
        let (mut writer, mut digest, mut body) = (session.writer(), Sha256::new(), Vec::new());
        reply.read(settings, |block| {
            if config.pages.as_ref().is_some_and(Pages::reads_body) {
                body.extend_from_slice(block);
            }
            if body.len() as u64 > MAX_PARSED_BYTES {
                let limit = MAX_PARSED_BYTES >> 20;
                return Err(Error::BadData(format!(
                    "{request}: a page of JSON can have {limit} MiB"
                )));
            }
            digest.update(block);
            Ok(writer.push(block)?)
        })?;
        let onward = config.pages.as_ref().map(|it| it.onward(&request, reply.headers(), &body));
        let hidden = |it: Onward| Onward { place: client.secrets.hide(&it.place), ..it };
        let onward = onward.transpose()?.flatten().map(hidden);
        let before = here.sent.replace(BASE64_STANDARD_NO_PAD.encode(digest.finalize()));
        here.etag = headers::text(reply.headers(), "etag").map(|it| client.secrets.hide(&it));
        if before != here.sent && reply.status() != StatusCode::NO_CONTENT {
            flowfile.set_content(session.finish(writer)?);
            reply.copy_headers(settings, true, &mut flowfile);
            flowfile.set(STATUS, reply.status().as_str());
            flowfile.set(URL, &request.shown);
            session.received(&flowfile, request.shown);
            session.send(flowfile, Route::SUCCESS);
        }
        Ok(Ok(Visit { here, onward }))
    }

    /// The position after a visit, and whether the poll goes on.
    fn advance(
        &mut self,
        Visit { here, onward }: Visit,
        session: &mut Session,
    ) -> (Position, bool) {
        let at = |page| Position { of: here.of.clone(), page, ..Position::default() };
        let hasher = self.visited.hasher().clone();
        if self.visited.len() == MOST_VISITED {
            self.visited.clear();
        }
        self.visited.insert(hasher.hash_one(here.page.as_deref()));
        let mut onward = onward.filter(|it| Some(&it.place) != here.page.as_ref());
        if onward.take_if(|it| self.visited.contains(&hasher.hash_one(Some(&*it.place)))).is_some()
        {
            session.report("the pages lead in a circle, so this poll ends here".into());
        }
        match onward {
            Some(Onward { place, is_ready: true }) => (at(Some(place)), true),
            _ if self.config.from_start => (at(None), false),
            Some(Onward { place, .. }) => (at(Some(place)), false),
            None => (here, false),
        }
    }
}

impl PollHttp {
    /// What a saved position must be for.
    fn subject(&self) -> String {
        let parts = self.url.parts().iter().map(|part| match part {
            Part::Text(text) => text.clone(),
            Part::Secret { name, .. } => format!("#{{{name}}}"),
            Part::Expression(expression) => expression.source().into(),
        });
        let by = if matches!(self.pages, Some(Pages::Cursor(_))) { " by cursor" } else { "" };
        parts.collect::<String>() + by
    }
}

impl Processor for Poller {
    fn open(&mut self, _: &Opening) -> Result<()> {
        self.client = Some(Client::new(&self.config.settings())?);
        Ok(())
    }

    fn load(&mut self, session: &Session) -> Result<()> {
        let saved: Option<Position> =
            session.state(POSITION).map(|it| from_json(&it)).transpose()?;
        let (mut saved, subject) = (saved.unwrap_or_default(), self.config.subject());
        if let Some(other) = saved.of.take().filter(|of| *of != subject) {
            let actor = &session.wiring.actor;
            tracing::warn!("{actor}: its position was for {other}, so it starts at the first page");
            saved = Position::default();
        }
        self.position = Position { of: Some(subject), ..saved };
        Ok(())
    }

    fn run(&mut self, session: &mut Session) -> Result<Next> {
        if let Some(next) = self.rounds.wait(session) {
            return Ok(next);
        }
        let (position, goes_on) = match self.visit(session)? {
            Ok(visit) => self.advance(visit, session),
            Err(wait) => return Ok(wait),
        };
        if position != self.position {
            session.set_state(POSITION, to_json(&position))?;
            self.position = position;
        }
        if goes_on {
            return Ok(Next::Now);
        }
        self.visited.clear();
        Ok(self.rounds.end(session))
    }

    fn blocks(&self) -> bool {
        true
    }
}
