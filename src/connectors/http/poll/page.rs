//! Asking for one page, and sending on what is new in it.

use std::ops::Range;

use hyper::{Method, StatusCode};
use sha2::{Digest, Sha256};

use super::listing::{self, Listing, PageItem, key_of};
use super::pages::{NextPage, Pages};
use super::position::text_of;
use super::{PollHttp, STATUS, URL};
use crate::connectors::http::client::{Client, Refusal, Reply, Request};
use crate::connectors::http::headers;
use crate::model::FlowFile;
use crate::processor::json::query::MAX_PARSED_BYTES;
use crate::processor::{Error, Result, Route, Session};
use crate::store::ContentWriter;

const JSON_LINES: &str = "application/x-ndjson";
/// The most items on a page whose earlier form is looked for. Each costs a pass over the page.
const MOST_COMPARED: usize = 1000;

pub(super) enum Answer<'s> {
    Page(Box<Page<'s>>),
    Unchanged,
    /// The server does not give this page. With a 403 the cause may be the credentials.
    Refused(Refusal),
}

pub(super) struct Page<'s> {
    pub listing: Listing,
    pub onward: Option<NextPage>,
    pub digest: String,
    pub etag: Option<String>,
    body: Vec<u8>,
    /// All of a body that is too large for memory.
    large: Option<ContentWriter<'s>>,
    /// It has the attributes, and no content yet.
    flowfile: FlowFile,
    shown: String,
}

impl PollHttp {
    /// Asks for the page at `place`, or the first.
    pub(super) fn ask<'s>(
        &self,
        client: &Client,
        place: Option<&str>,
        etag: Option<&str>,
        session: &Session<'s>,
    ) -> Result<Answer<'s>> {
        let settings = &self.settings;
        let mut flowfile = session.create();
        let mut request = settings.request(Method::GET, &session.context(&flowfile))?;
        if let Some((pages, place)) = self.pages.as_ref().zip(place) {
            pages.aim(&mut request, &client.secrets.reveal(place))?;
            request.shown = client.secrets.hide(request.url.as_str());
        }
        // A page can gain a `Link` and keep its tag.
        if let Some(etag) = etag.filter(|_| !matches!(self.pages, Some(Pages::Link))) {
            request.set("if-none-match", etag)?;
        }
        session.check_room(0)?;
        let mut reply = client.send(&mut request, None)?;
        if reply.status() == StatusCode::NOT_MODIFIED {
            return Ok(Answer::Unchanged);
        } else if !reply.status().is_success() {
            let refusal = reply.refusal(settings);
            if refusal.is_transient {
                return Err(Error::TryAgain(refusal.reason));
            }
            return Ok(Answer::Refused(refusal));
        }
        reply.copy_headers(settings, true, &mut flowfile);
        flowfile.set(STATUS, reply.status().as_str());
        flowfile.set(URL, &request.shown);
        let mut page = self.read(&mut reply, flowfile, &request, session)?;
        page.etag = headers::text(reply.headers(), "etag").map(|it| client.secrets.hide(&it));
        if let Some(onward) = &mut page.onward {
            onward.place = client.secrets.hide(&onward.place);
        }
        Ok(Answer::Page(page.into()))
    }

    fn read<'s>(
        &self,
        reply: &mut Reply,
        flowfile: FlowFile,
        request: &Request,
        session: &Session<'s>,
    ) -> Result<Page<'s>> {
        let is_json = self.items.is_some() || self.pages.as_ref().is_some_and(Pages::reads_body);
        let mut digest = Sha256::new();
        let mut body = Vec::new();
        let mut large = None;
        reply.read(&self.settings, |block| {
            digest.update(block);
            body.extend_from_slice(block);
            if large.is_none() && body.len() as u64 <= MAX_PARSED_BYTES {
                return Ok(());
            } else if is_json {
                let limit = MAX_PARSED_BYTES >> 20;
                return Err(Error::BadData(format!("a JSON page is limited to {limit} MiB")));
            }
            Ok(large.get_or_insert_with(|| session.writer()).push(&std::mem::take(&mut body))?)
        })?;
        let digest = digest.finalize();
        let onward = self.pages.as_ref().map(|it| it.onward(request, reply, &body));
        let onward = onward.transpose()?.flatten();
        let kind = flowfile.get(headers::MIME_TYPE).unwrap_or_default();
        let listing = if reply.status() == StatusCode::NO_CONTENT || is_json && body.is_empty() {
            Listing { is_blank: true, ..Listing::default() }
        } else if large.is_some() || self.items.is_none() && !self.has_keys() && !is_json {
            Listing::whole(key_of([digest]))
        } else {
            let cursor = onward.as_ref().map_or(0..0, |it| it.range.clone());
            let is_lines = kind.contains("ndjson") || kind.contains("jsonl");
            Listing::of(self, &body, is_lines, cursor).map_err(|error| reply.explain(error))?
        };
        let digest = text_of(&digest);
        let shown = request.shown.clone();
        Ok(Page { listing, onward, digest, etag: None, body, large, flowfile, shown })
    }
}

impl Page<'_> {
    /// Which items the page had when it had `digest`, if it has only gained some at one end since.
    pub fn part_with(&self, digest: &str) -> Option<Range<usize>> {
        let items = Vec::from_iter(&self.listing.items);
        let count = self.listing.items.len();
        let parts = (1..count).filter(|_| count <= MOST_COMPARED).flat_map(|at| [0..at, at..count]);
        let page_with =
            |part: &Range<usize>| self.listing.page_with(&self.body, &items[part.clone()]);
        let is_it = |part: &Range<usize>| text_of(&Sha256::digest(page_with(part))) == digest;
        (self.digest == digest).then_some(0..count).or_else(|| parts.into_iter().find(is_it))
    }

    /// Sends on the items for which `is_new` is true.
    pub fn send(mut self, config: &PollHttp, is_new: &[bool], session: &mut Session) -> Result<()> {
        let new = self.listing.items.iter().zip(is_new).filter(|(_, is_new)| **is_new);
        let (new, nameless): (Vec<&PageItem>, Vec<_>) =
            new.map(|(item, _)| item).partition(|item| item.id.is_some() || config.id.is_none());
        if config.items.is_some() {
            self.flowfile.set(headers::MIME_TYPE, JSON_LINES);
        }
        if let Some(id) = config.id.as_ref().filter(|_| !nameless.is_empty()) {
            let mut flowfile = session.create();
            flowfile.attributes = self.flowfile.attributes.clone();
            flowfile.set_content(session.write(&listing::lines(&self.body, &nameless))?);
            session.received(&flowfile, &self.shown);
            let reason = format!("these items have no text or number at `{}`", id.as_str());
            session.reject(flowfile, &reason);
        }
        // `from_start` asks for every page, also one whose list is empty.
        let is_asked_for = !config.has_keys()
            && config.items.is_none()
            && is_new.is_empty()
            && !self.body.is_empty();
        let content = match self.large {
            _ if new.is_empty() && !is_asked_for => return Ok(()),
            Some(writer) => session.finish(writer)?,
            None if config.items.is_some() => session.write(&listing::lines(&self.body, &new))?,
            None if new.len() == is_new.len() => session.write(&self.body)?,
            None => session.write(&self.listing.page_with(&self.body, &new))?,
        };
        self.flowfile.set_content(content);
        session.received(&self.flowfile, self.shown);
        session.send(self.flowfile, Route::SUCCESS);
        Ok(())
    }
}
