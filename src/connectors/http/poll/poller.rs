//! The running part of PollHTTP. Each page is one transaction, with the position after it and the
//! keys of its items.
//!
//! An API does not say in which order it lists, so a poll looks at both ends. It first scans from the
//! first page, until a page has only items from before the scan. It then follows the pages on from
//! the position, which is the furthest page so far. An interrupted scan keeps its number, so the
//! next scan does not stop at the items that the interrupted one sent.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashSet;
use hyper::StatusCode;

use super::PollHttp;
use super::page::{Answer, Page};
use super::position::{Growth, Position};
use super::seen::split_blocks;
use super::tracker::{ItemTracker, LEARNED_ITEMS};
use super::walk::Walk;
use crate::connectors::common::rounds::Rounds;
use crate::connectors::http::client::{Client, Refusal};
use crate::processor::{Error, Next, Opening, Processor, Result, Session};

/// How many pages of one poll are remembered, to notice that they lead in a circle.
const MOST_VISITED: usize = 100_000;
/// The least time between two rereads of a listing that grows at its start and whose last page is
/// gone. That page goes all the time where old items expire.
const RESTART_PAUSE_MILLIS: i64 = 3_600_000;

pub(super) struct Poller {
    config: Arc<PollHttp>,
    client: Option<Client>,
    tracker: ItemTracker,
    /// The positions in other listings, until they are saved.
    others: Option<Vec<Position>>,
    rounds: Rounds,
    walk: Option<Walk>,
    visited: HashSet<u64>,
}

impl Poller {
    pub fn new(config: Arc<PollHttp>) -> Self {
        Self {
            config,
            client: None,
            tracker: ItemTracker::default(),
            others: None,
            rounds: Rounds::default(),
            walk: None,
            visited: HashSet::default(),
        }
    }

    fn begin(&mut self) -> Walk {
        let Position { page, memory, .. } = &mut self.tracker.position;
        memory.expects_repeats |= memory.scrolls && memory.knows_all();
        let needs_no_scan = self.config.pages.is_none()
            || self.config.from_start
            || page.is_none()
            || memory.scrolls && memory.knows_all()
            // By then the start may have items whose keys were never gathered, if old items leave.
            || !memory.knows_all() && matches!(memory.growth, Growth::AtEnd(LEARNED_ITEMS..));
        Walk::new(!needs_no_scan, memory.salt)
    }

    /// Reads one page, and tells whether the poll goes on.
    fn step(&mut self, walk: &mut Walk, session: &mut Session) -> Result<bool> {
        let client = self.client.as_ref().expect("it is opened before it runs");
        let Position { page, etag, .. } = &self.tracker.position;
        let (place, etag) = match &walk.scan {
            Some(scan) => (scan.page.clone(), None),
            None => (page.clone(), etag.as_deref()),
        };
        let page = match self.config.ask(client, place.as_deref(), etag, session)? {
            Answer::Page(page) => *page,
            Answer::Unchanged if walk.scan.is_some() => return Ok(self.end_scan(walk)),
            Answer::Unchanged => return Ok(self.end(None)),
            Answer::Refused(refusal) => return self.refused(refusal, walk, session),
        };
        walk.is_from_first |= place.is_none();
        let is_repeat = walk.has_begun;
        let goes_on = walk.goes_past(&page, place.as_deref());
        let next = self.next_place(&page, place.as_deref(), session);
        let goes_on = goes_on && next.is_some();
        if let Some(scan) = &mut walk.scan {
            let (is_new, is_over) = self.tracker.scan(&page.listing, scan, session.keyed())?;
            page.send(&self.config, &is_new, session)?;
            scan.page = next;
            return Ok(goes_on && !is_over || self.end_scan(walk));
        }
        let names_itself = next.is_some() && next == place;
        let is_blank = page.listing.is_blank;
        let is_new =
            self.tracker.follow(&self.config, &page, names_itself, is_repeat, session.keyed())?;
        page.send(&self.config, &is_new, session)?;
        let position = &mut self.tracker.position;
        // A scroll shows the listing as it was when it began. And one that was cut off may have moved
        // on past a page that never arrived.
        let memory = &position.memory;
        let may_scroll = memory.scrolls || names_itself && is_blank && !memory.has_ended;
        if may_scroll && !goes_on && !walk.is_from_first && memory.knows_all() {
            position.restart(session.now());
            return Ok(self.turn_to_position(walk));
        } else if !goes_on {
            return Ok(self.end(next.filter(|_| !names_itself)));
        } else if !names_itself {
            position.move_to(next);
        }
        Ok(true)
    }

    /// The page that `page` names, unless that closes a circle.
    fn next_place(
        &mut self,
        page: &Page,
        place: Option<&str>,
        session: &mut Session,
    ) -> Option<String> {
        let next = &page.onward.as_ref()?.place;
        let hasher = self.visited.hasher().clone();
        if self.visited.len() == MOST_VISITED {
            self.visited.clear();
        }
        self.visited.insert(hasher.hash_one(place));
        if place != Some(next) && self.visited.contains(&hasher.hash_one(Some(next.as_str()))) {
            session.report("the pages lead in a circle, so this poll ends here".into());
            return None;
        }
        Some(next.clone())
    }

    fn end_scan(&mut self, walk: &mut Walk) -> bool {
        let memory = &mut self.tracker.position.memory;
        memory.scan += u32::from(walk.scan.as_ref().is_some_and(|scan| scan.has_sent));
        memory.is_learning = false;
        self.turn_to_position(walk)
    }

    /// The poll goes on, at the position.
    fn turn_to_position(&mut self, walk: &mut Walk) -> bool {
        walk.turn_to_position();
        self.visited.clear();
        true
    }

    /// The poll is over, and the next one goes on at `next`, or else at the same page.
    fn end(&mut self, next: Option<String>) -> bool {
        let position = &mut self.tracker.position;
        position.memory.has_ended = true;
        position.memory.expects_repeats = false;
        if self.config.from_start {
            position.move_to(None);
        } else if next.is_some() {
            position.move_to(next);
        }
        false
    }

    fn refused(
        &mut self,
        refusal: Refusal,
        walk: &mut Walk,
        session: &mut Session,
    ) -> Result<bool> {
        let position = &mut self.tracker.position;
        let now = session.now();
        // A signed link that has expired gives 403 too.
        let is_stale =
            walk.is_admitted && !walk.has_begun && refusal.status == StatusCode::FORBIDDEN;
        let is_denial = refusal.is_denial() && !is_stale;
        if is_denial && !session.is_once() {
            return Err(Error::Denied(refusal.reason));
        } else if is_denial || position.page.is_none() {
            return Err(Error::BadData(refusal.reason));
        }
        let memory = &position.memory;
        let reason = refusal.reason;
        if walk.scan.is_some() {
            if !matches!(memory.growth, Growth::AtEnd(_)) {
                session
                    .report(format!("{reason}; this poll may miss new items on the first pages"));
            }
            return Ok(self.turn_to_position(walk));
        }
        let may_restart = memory.knows_all() || self.config.from_start;
        let is_early =
            !memory.scrolls && now.abs_diff(memory.restarted) < RESTART_PAUSE_MILLIS.unsigned_abs();
        if walk.has_begun {
            session.report(reason);
        } else if memory.growth == Growth::AtStart && memory.has_ended && (is_early || !may_restart)
        {
            self.end(None);
        } else if may_restart {
            tracing::info!("{}: {reason}; reading from the first page again", session.processor());
            position.restart(now);
            return Ok(true);
        } else {
            let help = "if that page no longer exists, change the position with `flowfile state`";
            session.report(format!("{reason}; {help}"));
        }
        Ok(false)
    }
}

impl Processor for Poller {
    fn open(&mut self, _: &Opening) -> Result<()> {
        self.client = Some(Client::new(&self.config.settings)?);
        Ok(())
    }

    fn load(&mut self, session: &Session) -> Result<()> {
        (self.tracker.position, self.others) = Position::load(&self.config, session)?;
        let salt = self.tracker.position.memory.salt;
        self.walk = self.config.underway.lock().clone().filter(|walk| walk.salt == salt);
        if self.tracker.position.memory.is_learning && self.walk.is_none() {
            let processor = session.processor();
            tracing::warn!("{processor}: the items before the position count as already sent");
        }
        Ok(())
    }

    fn run(&mut self, session: &mut Session) -> Result<Next> {
        if let Some(next) = self.rounds.wait(session) {
            return Ok(next);
        } else if self.walk.is_none() && split_blocks(session.keyed())? {
            return Ok(Next::Now);
        }
        let server = || self.config.settings.destination(&session.context(&session.create()));
        if let Some(wait) = self.config.settings.retry_after.wait(server) {
            session.check_pause(wait)?;
            return Ok(Next::NotBefore(wait));
        }
        // All that led here is committed.
        self.config.underway.lock().clone_from(&self.walk);
        self.walk = match self.walk.take() {
            Some(mut walk) => self.step(&mut walk, session)?.then_some(walk),
            None => Some(self.begin()),
        };
        self.tracker.position.save(self.others.take(), session)?;
        if self.walk.is_some() {
            return Ok(Next::Now);
        }
        self.config.underway.lock().take();
        self.visited.clear();
        Ok(self.rounds.end(session))
    }

    fn blocks(&self) -> bool {
        true
    }
}
