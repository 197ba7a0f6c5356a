//! How far one poll has come, and when it has to end though the pages go on.

use super::listing::{Listing, key_of};
use super::page::Page;
use super::pages::More;
use super::seen::Key;

/// How many pages in a row may bring nothing. A feed of changes gives a new cursor for ever, while a
/// search may have a few empty pages before a full one.
const MOST_IDLE_PAGES: u32 = 5;
/// The same while `more` says that items follow.
const MOST_IDLE_PAGES_WITH_MORE: u32 = 1000;

#[derive(Clone, Debug, Default)]
pub(super) struct Walk {
    /// The first part of a poll. Without it the walk is at the position.
    pub scan: Option<Scan>,
    /// Whether the server has given a page in this poll, and so accepts the credentials.
    pub is_admitted: bool,
    /// Whether this part of the poll has read a page.
    pub has_begun: bool,
    /// Whether the walk at the position began with the first page.
    pub is_from_first: bool,
    /// The salt of the keys. It changes when a user sets the position.
    pub salt: Option<u32>,
    idle_pages: u32,
    previous: Option<Key>,
}

/// A look at the start of the listing.
#[derive(Clone, Debug, Default)]
pub(super) struct Scan {
    pub page: Option<String>,
    /// How many items it has passed.
    pub depth: usize,
    /// Whether it has sent any, in this poll or an unfinished one.
    pub has_sent: bool,
}

impl Walk {
    pub fn new(scans: bool, salt: Option<u32>) -> Self {
        Self { scan: scans.then(Scan::default), salt, ..Self::default() }
    }

    /// Notes a page, and tells whether the one that it names is worth asking for.
    pub fn goes_past(&mut self, page: &Page, place: Option<&str>) -> bool {
        let Listing { items, is_blank, has_lists, .. } = &page.listing;
        let digest = (!items.is_empty()).then(|| key_of(items.iter().map(|it| it.key())));
        let is_idle = *is_blank || digest.is_some() && digest == self.previous;
        self.idle_pages = if is_idle { self.idle_pages + 1 } else { 0 };
        self.previous = digest;
        self.is_admitted = true;
        self.has_begun = true;
        let Some(onward) = &page.onward else { return false };
        match onward.more {
            // A scroll moves on under one cursor, until a page is empty.
            _ if place == Some(&onward.place) => onward.more != More::No && !is_idle && *has_lists,
            More::Yes => self.idle_pages < MOST_IDLE_PAGES_WITH_MORE,
            More::Unsaid => self.idle_pages < MOST_IDLE_PAGES,
            // A scan has no next poll to leave the rest to.
            More::No => self.scan.is_some() && !is_idle,
        }
    }

    /// Starts afresh at the position.
    pub fn turn_to_position(&mut self) {
        *self = Self { is_admitted: self.is_admitted, salt: self.salt, ..Self::default() };
    }
}
