//! A response whose body is yet to be read.

use std::io::{self, BufRead, Read};

use flate2::bufread::GzDecoder;
use hyper::header::{CONTENT_LENGTH, RETRY_AFTER, TRANSFER_ENCODING};
use hyper::{HeaderMap, Response, StatusCode};

use super::{Secrets, Settings};
use crate::connectors::common::http::{Download, errors};
use crate::connectors::http::headers;
use crate::flow::words::without_controls;
use crate::model::FlowFile;
use crate::processor::{Error, Result};

/// How much of a refusal's body is kept, and how much of that a message quotes.
const KEPT_BYTES: usize = 4 << 10;
const QUOTED_BYTES: usize = 200;
const BLOCK_BYTES: usize = 32 << 10;
const GZIP_START: u8 = 0x1f;

pub(crate) struct Reply<'a> {
    pub(super) response: Response<Download<'a>>,
    /// The request, as messages show it.
    pub(super) request: String,
    pub(super) server: url::Origin,
    pub(super) secrets: &'a Secrets,
}

/// A response whose status is not a success.
pub(crate) struct Refusal {
    pub status: StatusCode,
    pub reason: String,
    /// The start of its body.
    pub body: String,
    pub is_transient: bool,
}

impl Refusal {
    /// Whether the server rejects the credentials.
    pub fn is_denial(&self) -> bool {
        !self.is_transient
            && matches!(self.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
    }
}

impl Reply<'_> {
    pub fn status(&self) -> StatusCode {
        self.response.status()
    }

    pub fn headers(&self) -> &HeaderMap {
        self.response.headers()
    }

    /// See [`headers::copy`].
    pub fn copy_headers(&self, settings: &Settings, has_body: bool, flowfile: &mut FlowFile) {
        let chosen = &settings.response_headers;
        headers::copy(self.headers(), chosen, has_body, flowfile, |text| self.secrets.hide(&text));
    }

    /// Hands the body to `take`, a block at a time.
    pub fn read(
        &mut self,
        settings: &Settings,
        mut take: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let limit = settings.max_size;
        let check = |len: u64| {
            if len > limit.bytes() {
                return Err(Error::BadData(format!(
                    "the response is past the `max_size` of {limit}"
                )));
            }
            Ok(())
        };
        let mut len = 0;
        let read = check(self.response.body().stated_len()).and_then(|()| {
            self.decode(|block| {
                len += block.len() as u64;
                check(len).and_then(|()| take(block))
            })
        });
        read.map_err(|error| self.explain(error))
    }

    pub fn explain(&self, error: Error) -> Error {
        self.secrets.explain(&self.request, error)
    }

    /// Hands the body to `take`, decompressed and with no limit on its size.
    fn decode(&mut self, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let coding = headers::text(self.headers(), "content-encoding").unwrap_or_default();
        let coding = coding.to_ascii_lowercase();
        let codings = coding.split(',').map(str::trim).filter(|it| !["", "identity"].contains(it));
        let is_gzip = matches!(Vec::from_iter(codings)[..], ["gzip" | "x-gzip"]);
        let is_framed =
            [CONTENT_LENGTH, TRANSFER_ENCODING].iter().any(|it| self.headers().contains_key(it));
        let unread = |error: io::Error| match error.downcast::<Error>() {
            Ok(of_network) => of_network,
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof && !is_framed => {
                Error::try_again("the response is cut short")
            }
            Err(error) => errors::malformed(format!("its gzip cannot be undone: {error}")),
        };
        let body = self.response.body_mut();
        let mut has_member = false;
        loop {
            let piece = body.fill_buf().map_err(unread)?;
            let len = piece.len();
            match piece.first() {
                None => return Ok(()),
                Some(_) if !is_gzip => take(piece).map(|()| body.consume(len))?,
                // Some servers add a line end, or padding.
                Some(0 | b'\r' | b'\n' | b' ' | b'\t') if has_member => body.consume(1),
                Some(&byte) if has_member && byte != GZIP_START => {
                    return Err(errors::malformed("other bytes follow the gzip data"));
                }
                Some(_) => {
                    let mut member = GzDecoder::new(&mut *body);
                    let mut block = [0; BLOCK_BYTES];
                    while let len @ 1.. = member.read(&mut block).map_err(unread)? {
                        take(&block[..len])?;
                    }
                    has_member = true;
                }
            }
        }
    }

    /// Makes sure that a server which has accepted the request has been sent all of it. What is
    /// unread of the response may be dropped.
    pub fn finish_sending(&mut self) -> Result<()> {
        let body = self.response.body_mut();
        if !body.is_all_sent() {
            drop(io::copy(body, &mut io::sink()));
        }
        if body.is_all_sent() {
            return Ok(());
        }
        let answered = format!("{} answered {}", self.request, self.status());
        Err(Error::BadData(answered + ", but did not take all of the content"))
    }

    /// The start of the body, as far as it can be had. A short one is read to its end, which lets
    /// the connection be used again.
    pub fn start_of_body(&mut self) -> String {
        let mut bytes = Vec::new();
        let most = KEPT_BYTES + self.secrets.longest();
        let read = self.decode(|block| {
            bytes.extend(block.iter().take(most - bytes.len()));
            if bytes.len() < most { Ok(()) } else { Err(Error::bad_data("that is enough")) }
        });
        let mut text = self.secrets.hide(&String::from_utf8_lossy(&bytes));
        let unsure = if read.is_ok() { 0 } else { self.secrets.longest() };
        text.truncate(text.floor_char_boundary(text.len().saturating_sub(unsure).min(KEPT_BYTES)));
        text
    }

    /// Reads the response as a refusal, and notes any wait that the server asks for.
    pub fn refusal(&mut self, settings: &Settings) -> Refusal {
        let status = self.status();
        // Some APIs, such as GitHub's, answer 403 when a rate limit is reached.
        let is_limited = self.headers().contains_key(RETRY_AFTER)
            || self.headers().get("x-ratelimit-remaining").is_some_and(|left| left == "0");
        let is_transient = settings.retry_statuses.contains(&status.as_u16())
            || status == StatusCode::FORBIDDEN && is_limited;
        if is_transient {
            settings.retry_after.note(&self.server, self.headers(), settings.max_retry_after.0);
        }
        let body = self.start_of_body();
        let words =
            Vec::from_iter(body[..body.floor_char_boundary(QUOTED_BYTES)].split_whitespace());
        let detail = match headers::text(self.headers(), "location") {
            Some(to) if status.is_redirection() => {
                format!(", to {}", self.secrets.hide(&to))
            }
            _ if words.is_empty() => String::new(),
            _ => format!(": {}", words.join(" ")),
        };
        let reason = format!("{} answered {}{}", self.request, status, without_controls(&detail));
        Refusal { status, reason, body, is_transient }
    }
}
