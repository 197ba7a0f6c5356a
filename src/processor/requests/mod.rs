//! The requests that wait for an answer from a flow.
//!
//! A source opens a request under a random token, which its FlowFile carries in [`TOKEN`]. The first
//! to take the request from the table answers it: a step with a response, or the engine with a
//! [failure](failures). The table is only in memory, as the clients' connections are. So the token
//! of a FlowFile that outlives its request finds nothing, and can never find another request.

mod failures;

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use http_body_util::combinators::UnsyncBoxBody;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use uuid::Uuid;

pub(super) use self::failures::Failures;
use super::{Answering, Item, Route, Session};
use crate::model::{FlowFile, FlowFileId};

/// The attribute that ties a FlowFile to its request.
pub(crate) const TOKEN: &str = "reply.token";

pub(crate) type Body = UnsyncBoxBody<Bytes, io::Error>;
pub(crate) type Response = hyper::Response<Body>;

/// How a request ends. Each id is that of the FlowFile to look up, and is durable.
pub(crate) enum Outcome {
    Answered(Response),
    Failed(Uuid),
    Expired(Uuid),
}

/// The open requests of one engine. Their sources bound their number.
#[derive(Clone, Default)]
pub(crate) struct Requests(Arc<Mutex<HashMap<Uuid, Request>>>);

struct Request {
    client: oneshot::Sender<Outcome>,
    /// The reports on invalid records that are on their way to an answer, and their descendants.
    /// If there are any, only they can end the request. Otherwise the valid records could overtake
    /// them, and the client would take a part of the result for the whole.
    reports: HashSet<FlowFileId>,
}

/// The client's end of an open request. Dropping it closes the request.
pub(crate) struct OpenRequest {
    requests: Requests,
    token: Uuid,
    outcome: oneshot::Receiver<Outcome>,
}

impl Requests {
    /// Opens a request, and gives its token to `flowfile`.
    pub fn open(&self, flowfile: &mut FlowFile) -> OpenRequest {
        let token = Uuid::new_v4();
        flowfile.set(TOKEN, token.hyphenated().encode_lower(&mut Uuid::encode_buffer()));
        let (client, outcome) = oneshot::channel();
        self.0.lock().insert(token, Request { client, reports: HashSet::default() });
        OpenRequest { requests: self.clone(), token, outcome }
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    /// Whether a client waits for the answer that `flowfile` would give.
    pub fn awaits(&self, flowfile: &FlowFile) -> bool {
        let Some(token) = token_of(flowfile) else { return false };
        self.0.lock().get(&token).is_some_and(|request| request.accepts(flowfile))
    }

    /// Answers the request of `flowfile`. Returns whether the client was still waiting.
    pub fn answer(&self, flowfile: &FlowFile, response: Response) -> bool {
        self.take(flowfile).is_some_and(|client| client.send(Outcome::Answered(response)).is_ok())
    }

    fn take(&self, flowfile: &FlowFile) -> Option<oneshot::Sender<Outcome>> {
        let token = token_of(flowfile)?;
        let mut open = self.0.lock();
        if !open.get(&token)?.accepts(flowfile) {
            return None;
        }
        open.remove(&token).map(|request| request.client)
    }

    /// From now on, only these `reports` on `input` can end its request.
    fn await_reports(&self, input: &FlowFile, reports: Vec<FlowFileId>) {
        let Some(token) = token_of(input) else { return };
        if let Some(request) = self.0.lock().get_mut(&token).filter(|it| it.accepts(input)) {
            request.reports = reports.into_iter().collect();
        }
    }

    /// Lets the `outputs` that descend from a report end its request.
    fn follow_reports<'a>(&self, outputs: impl Iterator<Item = &'a FlowFile>) {
        let mut open = self.0.lock();
        let mut affected = Vec::new();
        for output in outputs {
            let Some(token) = token_of(output) else { continue };
            if open.get(&token).is_some_and(|request| !request.reports.is_empty()) {
                affected.push((output.id, output.parent, token));
            }
        }
        // The parent of a clone can be another output, which then has a lower id.
        affected.sort_unstable();
        for (id, parent, token) in affected {
            if let Some(request) = open.get_mut(&token).filter(|it| it.reports.contains(&parent)) {
                request.reports.insert(id);
            }
        }
    }
}

impl Request {
    fn accepts(&self, flowfile: &FlowFile) -> bool {
        self.reports.is_empty() || self.reports.contains(&flowfile.id)
    }
}

impl OpenRequest {
    /// Waits for the request to end. `None` means that the store could not record the end.
    pub async fn outcome(&mut self) -> Option<Outcome> {
        (&mut self.outcome).await.ok()
    }
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        self.requests.0.lock().remove(&self.token);
    }
}

fn token_of(flowfile: &FlowFile) -> Option<Uuid> {
    Uuid::try_parse(flowfile.attributes.get(TOKEN)?).ok()
}

impl<'s> Session<'s> {
    pub(crate) fn requests(&self) -> &'s Requests {
        &self.wiring.common.requests
    }
}

impl<'a> Item<'a> {
    pub(crate) fn requests(&self) -> &'a Requests {
        &self.wiring.common.requests
    }

    /// Whether `route` must get a FlowFile even if it has no records, because no other records of
    /// this step lead to an answer.
    pub(crate) fn needs_output(&self, route: Route) -> bool {
        let all = self.wiring.spec.relationships.iter().enumerate();
        let answering = all.filter(|(_, it)| {
            it.answering != Answering::No && it.writer.is_some() && !it.is_for_errors()
        });
        answering.map(|(at, _)| at).eq([route.0])
    }
}
