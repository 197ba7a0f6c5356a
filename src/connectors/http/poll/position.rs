//! Where a poller is in a listing, and which listing that is. It holds no secret.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use serde::{Deserialize, Serialize};
use url::Url;

use super::PollHttp;
use super::listing::key_of;
use super::pages::Pages;
use super::seen::Key;
use crate::connectors::http::client::{sample, without_user};
use crate::flow::{Part, credentials};
use crate::processor::state::{from_json, to_json};
use crate::processor::{Result, Session};

const POSITION: &[u8] = b"position";
/// The positions in the listings that the flow has named before, latest first.
const EARLIER: &[u8] = b"earlier";
/// How many keys format 1 kept.
const FORMAT_1_KEYS: usize = 500_000;
const BY_CURSOR: &str = " by cursor";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Position {
    /// The `url` and the kind of `pages` that it is for. A user who sets a position may leave it out.
    of: Option<String>,
    /// A digest of the address, which `of` does not show where a secret gives it.
    server: Option<String>,
    /// The URL or cursor of the furthest page. `None` is the first.
    pub page: Option<String>,
    /// The digest of that page, if it has been read.
    pub sent: Option<String>,
    pub etag: Option<String>,
    /// What that page had.
    pub held: Option<PageSummary>,
    /// It is blank in a position that a user has set.
    pub memory: ListingState,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct PageSummary {
    pub count: usize,
    /// The digest of its items' keys.
    pub digest: String,
    pub names_itself: bool,
}

/// What is known of the listing, besides the keys of its items.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct ListingState {
    /// Tells this listing's keys from those of another.
    pub salt: Option<u32>,
    /// The path of the ids that the keys are of. Without it they are of the items' text.
    id: Option<String>,
    /// Whether any key is that of a whole page.
    pub has_whole_pages: bool,
    /// How many items have been sent.
    pub count: usize,
    /// Whether items were sent, or passed over, whose keys the state lacks.
    is_partial: bool,
    /// False in a position of format 1, whose oldest keys may be forgotten.
    keeps_every_key: bool,
    /// Whether the keys of those items are yet to be gathered.
    pub is_learning: bool,
    /// The number of the scan that is unfinished, or else of the next.
    pub scan: u32,
    /// Whether the pages that lie ahead may have items that were sent.
    pub expects_repeats: bool,
    /// Whether the walk that began at the first page has reached the last.
    pub has_ended: bool,
    /// Whether the same cursor gives a new page each time, because the server keeps the position.
    pub scrolls: bool,
    pub growth: Growth,
    /// When the walk last began again at the first page, in milliseconds since 1970.
    pub restarted: i64,
}

/// Where the latest new items were found.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Growth {
    #[default]
    Unknown,
    AtStart,
    /// So many in a row.
    AtEnd(usize),
}

pub(super) fn text_of(digest: &[u8]) -> String {
    BASE64_STANDARD_NO_PAD.encode(digest)
}

impl ListingState {
    pub fn salted(&self, key: Key) -> Key {
        (u128::from_le_bytes(key) ^ u128::from(self.salt.unwrap_or(0))).to_le_bytes()
    }

    /// Whether the listing can be read again with no item sent twice.
    pub fn knows_all(&self) -> bool {
        !self.is_partial
    }
}

impl Position {
    /// The position in the listing that `config` names, and the others if they are to be saved anew.
    pub fn load(config: &PollHttp, session: &Session) -> Result<(Self, Option<Vec<Self>>)> {
        let mut position =
            session.state(POSITION).map_or(Ok(Self::default()), |it| from_json(&it))?;
        let mut others = None;
        let of = config.subject();
        let server = config.server()?;
        if !position.is_for(&of, &server) {
            let mut earlier: Vec<Self> =
                session.state(EARLIER).map_or(Ok(Vec::new()), |it| from_json(&it))?;
            let known = earlier.iter().position(|it| it.is_for(&of, &server));
            let resumed = known.map(|at| earlier.remove(at)).unwrap_or_default();
            let left = std::mem::replace(&mut position, resumed);
            let other = without_user(left.of.as_deref().unwrap_or_default());
            let then = if known.is_some() {
                "resumes where it left this URL"
            } else {
                "starts at the first page"
            };
            let processor = session.processor();
            tracing::warn!("{processor}: the saved position is for {other}, so the poll {then}");
            earlier.insert(0, Self { of: Some(other), ..left });
            others = Some(earlier);
        }
        position.fit_keys(config);
        Ok((Self { of: Some(of), server: Some(server), ..position }, others))
    }

    pub fn save(&self, others: Option<Vec<Self>>, session: &mut Session) -> Result<()> {
        if let Some(others) = others {
            session.set_state(EARLIER, to_json(&others))?;
        }
        let json = to_json(self);
        if session.state(POSITION).as_ref() != Some(&json) {
            session.set_state(POSITION, json)?;
        }
        Ok(())
    }

    pub fn move_to(&mut self, page: Option<String>) {
        self.page = page;
        self.sent = None;
        self.etag = None;
        self.held = None;
    }

    /// Goes back to the first page, to pass over all that was sent.
    pub fn restart(&mut self, now: i64) {
        self.move_to(None);
        self.memory.expects_repeats = true;
        self.memory.restarted = now;
    }

    fn is_for(&self, of: &str, server: &str) -> bool {
        self.of.as_ref().is_none_or(|own| past_server(own) == past_server(of))
            && match (&self.server, &self.of) {
                (Some(own), _) => own == server,
                (None, Some(own)) => server_in(own) == server_in(of),
                (None, None) => true,
            }
    }

    /// Starts a new set of keys, unless the saved keys can be compared with those that `config` gives.
    fn fit_keys(&mut self, config: &PollHttp) {
        let memory = &mut self.memory;
        let id = config.id_path().map(String::from);
        let is_comparable = (memory.id.is_none() || memory.id == id)
            && !(memory.has_whole_pages && config.items.is_some());
        if memory.salt.is_none() || !is_comparable {
            let salt = uuid::Uuid::new_v4().as_fields().0;
            let is_partial = self.page.is_some();
            *memory = ListingState {
                salt: Some(salt),
                is_partial,
                is_learning: is_partial,
                expects_repeats: is_partial,
                ..ListingState::default()
            };
            self.held = None;
        }
        memory.is_partial |= !memory.keeps_every_key && memory.count > FORMAT_1_KEYS;
        memory.keeps_every_key = true;
        memory.id = id;
    }
}

impl PollHttp {
    fn subject(&self) -> String {
        let parts = self.settings.url.parts().iter().map(|part| match part {
            Part::Text(text) => text.clone(),
            Part::Secret { name, .. } => format!("#{{{name}}}"),
            Part::Expression(expression) => expression.source().into(),
        });
        let by = if matches!(self.pages, Some(Pages::Cursor(_))) { BY_CURSOR } else { "" };
        without_user(&credentials::hide(&String::from_iter(parts))) + by
    }

    /// A secret that the URL starts with gives its path too. Any other is a credential, which may
    /// change while the listing stays.
    fn server(&self) -> Result<String> {
        let start = match self.settings.url.parts() {
            [Part::Secret { value, .. }, ..] => Url::parse(value.trim()).ok(),
            _ => None,
        };
        let path = start.as_ref().map_or("", |url| url.path().trim_end_matches('/'));
        Ok(text_of(&key_of([&address(&sample(&self.settings.url)?), path])))
    }
}

/// The host and the port, alike for HTTP and HTTPS, and for the names of this machine.
fn address(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    let host = if ["127.0.0.1", "[::1]"].contains(&host) { "localhost" } else { host };
    format!("{host}:{}", url.port().unwrap_or(0))
}

fn server_in(subject: &str) -> Option<String> {
    Url::parse(subject.trim_end_matches(BY_CURSOR)).ok().as_ref().map(address)
}

/// What follows the scheme and the server, with secrets unnamed.
fn past_server(subject: &str) -> String {
    let rest = subject.split_once("://").map_or(subject, |(_, rest)| rest);
    let rest = rest.find(['/', '?', ' ']).map_or("", |at| &rest[at..]).trim_start_matches('/');
    let pieces = rest.split("#{").enumerate();
    pieces
        .map(|(at, it)| it.split_once('}').filter(|_| at > 0).map_or(it, |(_, after)| after))
        .collect()
}
