//! A response whose body is yet to be read.

use std::io::Read;

use hyper::{HeaderMap, Response, StatusCode};
use ureq::Body;

use super::{Request, Secrets, Settings, fault};
use crate::flow::words::without_controls;
use crate::model::FlowFile;
use crate::processor::{Error, Result};
use crate::processors::http::headers;

/// How much of a refusal's body is kept, and how much of that a message quotes.
const KEPT_BYTES: usize = 4 << 10;
const QUOTED_BYTES: usize = 200;
const BLOCK_BYTES: usize = 32 << 10;

pub(crate) struct Reply<'a> {
    response: Response<Body>,
    request: String,
    server: url::Origin,
    secrets: &'a Secrets,
}

/// A response that is no success.
pub(crate) struct Refusal {
    pub reason: String,
    /// The start of its body.
    pub body: String,
    pub may_pass: bool,
}

impl<'a> Reply<'a> {
    pub(super) fn new(response: Response<Body>, to: &Request, secrets: &'a Secrets) -> Self {
        Self { response, request: to.to_string(), server: to.destination.clone(), secrets }
    }

    pub fn status(&self) -> StatusCode {
        self.response.status()
    }

    pub fn headers(&self) -> &HeaderMap {
        self.response.headers()
    }

    /// See [`headers::copy`].
    pub fn copy_headers(&self, settings: &Settings, has_body: bool, flowfile: &mut FlowFile) {
        let chosen = (settings.response_headers, has_body);
        headers::copy(self.headers(), chosen, flowfile, |text| self.secrets.hide(&text));
    }

    /// Hands the body to `take`, a block at a time.
    pub fn read(
        &mut self,
        settings: &Settings,
        mut take: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let (mut block, mut len) = ([0; BLOCK_BYTES], 0);
        let stated = self.response.body().content_length().unwrap_or(0);
        let mut body = self.response.body_mut().as_reader();
        while len.max(stated) <= settings.max_size.bytes() {
            match body
                .read(&mut block)
                .map_err(|it| fault(&self.request, it.into(), self.secrets))?
            {
                0 => return Ok(()),
                more => {
                    take(&block[..more])?;
                    len += more as u64;
                }
            }
        }
        let (request, limit) = (&self.request, settings.max_size);
        Err(Error::BadData(format!("{request}: the response is past the `max_size` of {limit}")))
    }

    /// The start of the body, as far as it can be had. A short one is read to its end, which lets
    /// the connection be used again.
    pub fn start_of_body(&mut self) -> String {
        let (mut bytes, most) = (Vec::new(), KEPT_BYTES + self.secrets.longest());
        let read = self.response.body_mut().as_reader().take(most as u64).read_to_end(&mut bytes);
        let mut text = self.secrets.hide(&String::from_utf8_lossy(&bytes));
        let unsure = if read.is_ok_and(|len| len < most) { 0 } else { self.secrets.longest() };
        text.truncate(text.floor_char_boundary(text.len().saturating_sub(unsure).min(KEPT_BYTES)));
        text
    }

    /// Takes it as a refusal, and notes any wait that it asks for.
    pub fn refusal(&mut self, settings: &Settings) -> Refusal {
        let may_pass = settings.retry_statuses.contains(&self.status().as_u16());
        if may_pass {
            settings.holds.note(&self.server, self.headers(), settings.max_retry_after);
        }
        let body = self.start_of_body();
        let words =
            Vec::from_iter(body[..body.floor_char_boundary(QUOTED_BYTES)].split_whitespace());
        let detail = match headers::text(self.headers(), "location") {
            Some(to) if self.status().is_redirection() => {
                format!(", to {}", self.secrets.hide(&to))
            }
            _ if words.is_empty() => String::new(),
            _ => format!(": {}", words.join(" ")),
        };
        let reason =
            format!("{} answered {}{}", self.request, self.status(), without_controls(&detail));
        Refusal { reason, body, may_pass }
    }
}
