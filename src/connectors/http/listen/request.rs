//! One request, from its head to its answer.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body as _, Incoming};
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Request, Response, StatusCode};
use percent_encoding::percent_decode_str;
use tokio::sync::oneshot;
use tokio::task::block_in_place;
use tokio::time::{Instant, timeout_at};

use super::ListenHttp;
use super::server::{Connection, Front};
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

pub(super) type Reply = oneshot::Sender<Result<(), Refusal>>;

pub(super) enum Body {
    Small(Vec<u8>),
    Stored(LooseContent),
}

/// Why a request makes no FlowFile.
pub(super) enum Refusal {
    WrongPath,
    WrongMethod,
    NoToken,
    OtherSite,
    BadSignature,
    TooLarge,
    TooSlow,
    Bad(String),
    Full,
    /// The flow is stopping, or its store has no room.
    Unavailable,
}

impl From<Error> for Refusal {
    fn from(_: Error) -> Self {
        Self::Unavailable
    }
}

pub(super) async fn answer(request: Request<Incoming>, from: &Connection) -> Response<Full<Bytes>> {
    let Some(front) = from.fronts.borrow().clone() else {
        return Refusal::Unavailable.response(&from.front.config);
    };
    let (head, mut body) = request.into_parts();
    let wants_leave = head.headers.contains_key(header::EXPECT);
    let (outcome, is_read) = match front.check(&head, &body, from) {
        Err(refusal) => (Err(refusal), !wants_leave && front.skip(&mut body).await),
        Ok(()) => match front.read(&head, &mut body).await {
            Ok(body) => (commit(head, body, from).await, true),
            Err(refusal) => (Err(refusal), false),
        },
    };
    let mut response =
        outcome.map_or_else(|it| it.response(&front.config), |()| Response::default());
    // A client must not stay on under certificates that a reload has replaced.
    let is_outdated = !Arc::ptr_eq(&front, &from.front)
        && front.tls.as_ref().or(from.front.tls.as_ref()).is_some();
    if !is_read || is_outdated {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

async fn commit(head: Parts, body: Body, from: &Connection) -> Result<(), Refusal> {
    let (reply, replied) = oneshot::channel();
    if from.inbox.push(Arrival { head, peer: from.peer, body, reply }) {
        // There may have been a reload while the body came in.
        let front = from.fronts.borrow().clone();
        front.inspect(|front| front.waker.wake_by_ref());
    }
    replied.await.unwrap_or(Err(Refusal::Unavailable))
}

impl Front {
    /// Refuses what can be refused by its head.
    fn check(&self, head: &Parts, body: &Incoming, from: &Connection) -> Result<(), Refusal> {
        let config = &self.config;
        let is_asked =
            |path: &str| percent_decode_str(path).eq(percent_decode_str(head.uri.path()));
        if config.path.as_ref().is_some_and(|path| !is_asked(path)) {
            Err(Refusal::WrongPath)
        } else if !config.methods.iter().any(|it| hyper::Method::from(*it) == head.method) {
            Err(Refusal::WrongMethod)
        } else if !config.admits(&head.headers) {
            Err(Refusal::NoToken)
        } else if config.is_from_other_site(&head.headers, from.port) {
            Err(Refusal::OtherSite)
        } else if body.size_hint().lower() > config.max_size.bytes() {
            Err(Refusal::TooLarge)
        } else if from.inbox.is_full.load(Ordering::Relaxed) {
            Err(Refusal::Full)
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
        let verifier = self.config.signature.as_ref().map(|it| it.verifier(&head.headers));
        let mut verifier = verifier.map(|it| it.ok_or(Refusal::BadSignature)).transpose()?;
        let mut piece = Vec::new();
        let mut stored = None;
        let mut len = 0;
        let mut deadline = self.deadline();
        while let Some(frame) =
            timeout_at(deadline, body.frame()).await.or(Err(Refusal::TooSlow))?
        {
            let frame =
                frame.map_err(|_| Refusal::Bad("the body is cut short, or malformed".into()))?;
            let Some(bytes) = frame.data_ref() else { continue };
            len += bytes.len() as u64;
            if len > self.config.max_size.bytes() {
                return Err(Refusal::TooLarge);
            }
            verifier.iter_mut().for_each(|verifier| verifier.add(bytes));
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
        if verifier.is_some_and(|verifier| !verifier.holds()) {
            return Err(Refusal::BadSignature);
        }
        let Some(mut writer) = stored else { return Ok(Body::Small(piece)) };
        block_in_place(|| {
            writer.push(&piece).map_err(Error::from)?;
            Ok(Body::Stored(self.storage.finish(writer)?))
        })
    }

    fn deadline(&self) -> Instant {
        Instant::now() + self.config.timeout.0
    }
}

impl Refusal {
    fn response(self, config: &ListenHttp) -> Response<Full<Bytes>> {
        let (status, reason) = match &self {
            Self::WrongPath => (StatusCode::NOT_FOUND, "nothing listens on this path".into()),
            Self::WrongMethod => {
                (StatusCode::METHOD_NOT_ALLOWED, "this method is not taken".into())
            }
            Self::NoToken => (StatusCode::UNAUTHORIZED, "the token is missing or wrong".into()),
            Self::OtherSite => {
                (StatusCode::FORBIDDEN, "a page of another site sent this; see `origins`".into())
            }
            Self::BadSignature => {
                (StatusCode::UNAUTHORIZED, "the signature is missing or wrong".into())
            }
            Self::TooLarge => {
                (StatusCode::PAYLOAD_TOO_LARGE, format!("the largest body is {}", config.max_size))
            }
            Self::TooSlow => (StatusCode::REQUEST_TIMEOUT, "the body came too slowly".into()),
            Self::Bad(reason) => (StatusCode::BAD_REQUEST, reason.clone()),
            Self::Full => (StatusCode::SERVICE_UNAVAILABLE, "the queue is full".into()),
            Self::Unavailable => {
                (StatusCode::SERVICE_UNAVAILABLE, "nothing can be stored just now".into())
            }
        };
        let mut response = Response::new(Full::from(reason + "\n"));
        *response.status_mut() = status;
        let mut set = |name: HeaderName, value: &str| {
            response.headers_mut().extend(HeaderValue::from_str(value).map(|value| (name, value)));
        };
        set(header::CONTENT_TYPE, "text/plain; charset=utf-8");
        match self {
            Self::WrongMethod => {
                let methods = config.methods.iter().map(|it| hyper::Method::from(*it).to_string());
                set(header::ALLOW, &Vec::from_iter(methods).join(", "));
            }
            Self::NoToken if config.token_header.is_none() => {
                set(header::WWW_AUTHENTICATE, "Bearer")
            }
            Self::Full | Self::Unavailable => set(header::RETRY_AFTER, "1"),
            _ => {}
        }
        response
    }
}
