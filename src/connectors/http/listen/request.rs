//! One request, from its head to its answer.

use std::borrow::Cow;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use http_body_util::{BodyExt, Either, Full};
use hyper::body::{Body as _, Incoming};
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Request, Response, StatusCode};
use percent_encoding::percent_decode_str;
use tokio::sync::oneshot;
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep, timeout_at};

use super::ListenHttp;
use super::server::{Connection, Version, given_up};
use super::signature::Flaw;
use crate::flow::Duration;
use crate::processor::requests::{self, OpenRequest, Outcome};
use crate::processor::{Error, LooseContent};

/// A body of this size waits in memory. A larger one goes to the store as it comes, this much at a
/// time, and each such piece has `timeout` to arrive.
const PIECE_BYTES: usize = 64 << 10;

/// A request that is whole, and waits to be committed.
pub(super) struct Arrival {
    pub head: Parts,
    pub peer: IpAddr,
    pub body: Body,
    /// Dropping it answers 503.
    pub reply: Reply,
}

pub(super) type Reply = oneshot::Sender<Result<Accepted, Refusal>>;

/// The server's own text, or the flow's answer.
type ResponseBody = Either<Full<Bytes>, requests::Body>;

/// What became of a request that made a FlowFile.
pub(super) enum Accepted {
    /// The FlowFile is durable, and the client needs no other answer.
    Stored,
    /// The flow has this long to answer.
    Open(OpenRequest, Duration),
}

pub(super) enum Body {
    Small(Vec<u8>),
    Stored(LooseContent),
}

/// Why a request makes no FlowFile, or gets no answer from the flow.
#[derive(PartialEq)]
pub(super) struct Refusal {
    status: StatusCode,
    reason: Cow<'static, str>,
}

impl From<Error> for Refusal {
    fn from(_: Error) -> Self {
        Self::UNAVAILABLE
    }
}

impl From<Flaw> for Refusal {
    fn from(flaw: Flaw) -> Self {
        match flaw {
            Flaw::Malformed => Self::BAD_SIGNATURE,
            Flaw::OutOfTime => Self::fixed(
                StatusCode::UNAUTHORIZED,
                "the signature's timestamp is too old or too new",
            ),
        }
    }
}

pub(super) async fn answer(
    request: Request<Incoming>,
    from: &Connection,
) -> Response<ResponseBody> {
    let Some(version) = from.versions.borrow().clone() else {
        return Refusal::UNAVAILABLE.response(&from.version.config);
    };
    let (head, mut body) = request.into_parts();
    let expects_continue = head.headers.contains_key(header::EXPECT);
    let (outcome, is_read) = match version.check(&head, &body, from) {
        Err(refusal) => (Err(refusal), !expects_continue && version.skip(&mut body).await),
        Ok(()) => match version.read(&head, &mut body).await {
            Ok(body) => (commit(head, body, from).await, true),
            Err(refusal) => (Err(refusal), false),
        },
    };
    let mut response = outcome.unwrap_or_else(|refusal| refusal.response(&version.config));
    // A client must not stay on under certificates that a reload has replaced.
    let is_outdated = !Arc::ptr_eq(&version, &from.version)
        && version.tls.as_ref().or(from.version.tls.as_ref()).is_some();
    if !is_read || is_outdated {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

async fn commit(
    head: Parts,
    body: Body,
    from: &Connection,
) -> Result<Response<ResponseBody>, Refusal> {
    let (reply, replied) = oneshot::channel();
    if from.inbox.push(Arrival { head, peer: from.peer, body, reply }) {
        // There may have been a reload while the body came in.
        let version = from.versions.borrow().clone();
        if let Some(version) = version {
            version.waker.wake_by_ref();
        }
    }
    match replied.await.unwrap_or(Err(Refusal::UNAVAILABLE))? {
        Accepted::Stored => Ok(Response::new(Either::Left(Full::default()))),
        Accepted::Open(request, timeout) => {
            Ok(flows_answer(request, timeout, from).await?.map(Either::Right))
        }
    }
}

/// Waits for the flow to answer. A client learns only an id of a failure, never its reason.
async fn flows_answer(
    mut request: OpenRequest,
    timeout: Duration,
    from: &Connection,
) -> Result<requests::Response, Refusal> {
    let mut versions = from.versions.clone();
    let outcome = tokio::select! {
        biased;
        outcome = request.outcome() => outcome.ok_or(Refusal::UNAVAILABLE)?,
        () = given_up(&mut versions) => return Err(Refusal::STOPPED),
        () = sleep(timeout.0) => {
            let reason = format!("no answer came within {timeout}; the request may still be processed");
            return Err(Refusal::new(StatusCode::GATEWAY_TIMEOUT, reason));
        }
    };
    match outcome {
        Outcome::Answered(response) => Ok(response),
        Outcome::Failed(id) => {
            let reason = format!("the request failed; its id is {id}");
            Err(Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, reason))
        }
        Outcome::Expired(id) => {
            let reason = format!("the request expired in a queue; its id is {id}");
            Err(Refusal::new(StatusCode::GATEWAY_TIMEOUT, reason))
        }
    }
}

impl Version {
    /// Refuses what can be refused by its head.
    fn check(&self, head: &Parts, body: &Incoming, from: &Connection) -> Result<(), Refusal> {
        let config = &self.config;
        let is_asked =
            |path: &str| percent_decode_str(path).eq(percent_decode_str(head.uri.path()));
        if config.path.as_ref().is_some_and(|path| !is_asked(path)) {
            Err(Refusal::new(StatusCode::NOT_FOUND, "nothing listens on this path"))
        } else if !config.methods.iter().any(|it| hyper::Method::from(*it) == head.method) {
            Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "this method is not accepted"))
        } else if !config.admits(&head.headers) {
            Err(Refusal::NO_TOKEN)
        } else if config.is_from_other_site(&head.headers, from.port) {
            Err(Refusal::new(
                StatusCode::FORBIDDEN,
                "a page of another site sent this; see `origins`",
            ))
        } else if body.size_hint().lower() > config.max_size.bytes() {
            Err(self.too_large())
        } else if from.inbox.is_full.load(Ordering::Relaxed) {
            Err(Refusal::FULL)
        } else {
            Ok(())
        }
    }

    /// Reads past a small body, so that the connection can go on. Tells whether it did.
    async fn skip(&self, body: &mut Incoming) -> bool {
        let is_small = body.size_hint().upper().is_some_and(|len| len <= PIECE_BYTES as u64);
        is_small && matches!(timeout_at(self.deadline(), body.collect()).await, Ok(Ok(_)))
    }

    async fn read(&self, head: &Parts, body: &mut Incoming) -> Result<Body, Refusal> {
        let mut verifier = match &self.config.signature {
            Some(it) => Some(it.verifier(&head.headers, jiff::Timestamp::now().as_second())?),
            None => None,
        };
        let mut piece = Vec::new();
        let mut stored = None;
        let mut len = 0;
        let mut deadline = self.deadline();
        let too_slow = |_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly");
        let broken =
            |_| Refusal::new(StatusCode::BAD_REQUEST, "the body is cut short, or malformed");
        while let Some(frame) = timeout_at(deadline, body.frame()).await.map_err(too_slow)? {
            let frame = frame.map_err(broken)?;
            let Some(bytes) = frame.data_ref() else { continue };
            len += bytes.len() as u64;
            if len > self.config.max_size.bytes() {
                return Err(self.too_large());
            }
            if let Some(verifier) = &mut verifier {
                verifier.add(bytes);
            }
            piece.extend_from_slice(bytes);
            if piece.len() > PIECE_BYTES {
                let writer = stored.get_or_insert_with(|| self.storage.writer());
                let coming = body.size_hint().lower() + piece.len() as u64;
                block_in_place(|| {
                    self.storage.check_room(coming).and_then(|()| Ok(writer.push(&piece)?))
                })?;
                piece.clear();
                deadline = self.deadline();
            }
        }
        if verifier.is_some_and(|verifier| !verifier.verify()) {
            return Err(Refusal::BAD_SIGNATURE);
        }
        let Some(mut writer) = stored else { return Ok(Body::Small(piece)) };
        block_in_place(|| {
            writer.push(&piece).map_err(Error::from)?;
            Ok(Body::Stored(self.storage.finish(writer)?))
        })
    }

    fn too_large(&self) -> Refusal {
        let reason = format!("the body is larger than the limit of {}", self.config.max_size);
        Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, reason)
    }

    fn deadline(&self) -> Instant {
        Instant::now() + self.config.timeout.0
    }
}

impl Refusal {
    const NO_TOKEN: Self = Self::fixed(StatusCode::UNAUTHORIZED, "the token is missing or wrong");
    const BAD_SIGNATURE: Self =
        Self::fixed(StatusCode::UNAUTHORIZED, "the signature is missing or wrong");
    pub const FULL: Self = Self::fixed(StatusCode::SERVICE_UNAVAILABLE, "the queue is full");
    /// The flow is stopping, or its store has no room.
    pub const UNAVAILABLE: Self =
        Self::fixed(StatusCode::SERVICE_UNAVAILABLE, "nothing can be stored just now");

    const STOPPED: Self = Self::fixed(
        StatusCode::SERVICE_UNAVAILABLE,
        "the listener stopped before the answer; the request may still be processed",
    );

    const fn fixed(status: StatusCode, reason: &'static str) -> Self {
        Self { status, reason: Cow::Borrowed(reason) }
    }

    pub fn new(status: StatusCode, reason: impl Into<Cow<'static, str>>) -> Self {
        Self { status, reason: reason.into() }
    }

    fn response(self, config: &ListenHttp) -> Response<ResponseBody> {
        let mut response = Response::new(Either::Left(Full::from(format!("{}\n", self.reason))));
        *response.status_mut() = self.status;
        let mut set = |name: HeaderName, value: &str| {
            response.headers_mut().extend(HeaderValue::from_str(value).map(|value| (name, value)));
        };
        set(header::CONTENT_TYPE, "text/plain; charset=utf-8");
        if self.status == StatusCode::METHOD_NOT_ALLOWED {
            let methods = config.methods.iter().map(|it| hyper::Method::from(*it).to_string());
            set(header::ALLOW, &Vec::from_iter(methods).join(", "));
        } else if self.status == StatusCode::SERVICE_UNAVAILABLE {
            set(header::RETRY_AFTER, "1");
        } else if self == Self::NO_TOKEN && config.token_header.is_none() {
            set(header::WWW_AUTHENTICATE, "Bearer");
        }
        response
    }
}
