//! Which items of a page are new.
//!
//! An id settles that. Without one, two items with the same text may be two events. So the text is
//! compared only on pages that may have been read before, and all else is new.

use super::PollHttp;
use super::listing::{Listing, PageItem, key_of};
use super::page::Page;
use super::position::{Growth, PageSummary, Position, text_of};
use super::seen::{self, Mark};
use super::walk::Scan;
use crate::processor::Result;
use crate::processor::state::State;

/// How many items a poller reads from the start of a listing, to gather the keys that a position lacks.
pub(super) const LEARNED_ITEMS: usize = 100_000;

#[derive(Default)]
pub(super) struct ItemTracker {
    pub position: Position,
}

impl ItemTracker {
    /// Which items of a scanned page are new, and whether the scan has come far enough.
    pub fn scan(
        &mut self,
        listing: &Listing,
        scan: &mut Scan,
        state: &mut State,
    ) -> Result<(Vec<bool>, bool)> {
        let items = if listing.is_blank { &[] } else { &listing.items[..] };
        let is_learning = self.position.memory.is_learning;
        let own = if is_learning { Mark::Listed } else { Mark::Scanned(self.position.memory.scan) };
        let mut is_new = Vec::new();
        let mut is_all_old = !items.is_empty();
        for item in items {
            let mark = self.mark(item, state)?;
            self.note(item, mark.unwrap_or(own), state)?;
            is_all_old &= mark.is_some_and(|mark| mark != own);
            is_new.push(mark.is_none() && !is_learning);
            scan.has_sent |= mark.is_none_or(|mark| mark == own) && !is_learning;
            if mark.is_none() && !is_learning {
                let memory = &mut self.position.memory;
                memory.count += 1;
                memory.expects_repeats = true;
                memory.has_whole_pages |= listing.is_whole;
                let is_at_start = scan.depth == 0 || memory.growth == Growth::AtStart;
                memory.growth = if is_at_start { Growth::AtStart } else { Growth::Unknown };
            }
            scan.depth += 1;
        }
        Ok((is_new, if is_learning { scan.depth >= LEARNED_ITEMS } else { is_all_old }))
    }

    /// Which items at the position are new. `is_repeat` is whether this poll read a page before.
    pub fn follow(
        &mut self,
        config: &PollHttp,
        page: &Page,
        names_itself: bool,
        is_repeat: bool,
        state: &mut State,
    ) -> Result<Vec<bool>> {
        let items = &page.listing.items;
        let position = &mut self.position;
        let digest = |items: &[PageItem]| text_of(&key_of(items.iter().map(PageItem::key)));
        let old = match position.held.take() {
            None => position.sent.as_ref().and_then(|sent| page.part_with(sent)),
            Some(held) if items.get(..held.count).is_some_and(|it| digest(it) == held.digest) => {
                Some(0..held.count)
            }
            Some(held) => {
                let scrolls = held.names_itself && !page.listing.is_whole;
                position.memory.scrolls |= scrolls;
                position.memory.expects_repeats |= !(scrolls && is_repeat);
                None
            }
        };
        position.held =
            Some(PageSummary { count: items.len(), digest: digest(items), names_itself });
        position.sent = Some(page.digest.clone());
        position.etag = page.etag.clone();
        if position.page.is_none() {
            position.memory.is_learning = false;
            position.memory.has_ended = false;
        }
        let old = old.unwrap_or_default();
        let mut is_new = Vec::from_iter((0..items.len()).map(|at| !old.contains(&at)));
        if config.has_keys() {
            for (item, is_new) in items.iter().zip(&mut is_new) {
                *is_new = self.admit(item, &page.listing, *is_new, state)?;
            }
        }
        Ok(is_new)
    }

    /// Notes an item at the position, and tells whether it is new.
    fn admit(
        &mut self,
        item: &PageItem,
        listing: &Listing,
        is_new_here: bool,
        state: &mut State,
    ) -> Result<bool> {
        let mark = self.mark(item, state)?;
        let memory = &mut self.position.memory;
        let is_shifting = memory.growth == Growth::AtStart;
        let is_repeat =
            item.id.is_some() || memory.expects_repeats || is_shifting || listing.is_blank;
        let is_new = is_new_here
            && match mark {
                None => true,
                // It may have lain past the position then.
                Some(Mark::Listed) => !is_shifting,
                Some(_) => !is_repeat,
            };
        memory.has_whole_pages |= listing.is_whole && !listing.is_blank;
        memory.count += usize::from(is_new);
        if is_new && memory.has_ended && !listing.is_blank {
            let before = if let Growth::AtEnd(count) = memory.growth { count } else { 0 };
            memory.growth = Growth::AtEnd(before + 1);
        }
        self.note(item, mark.filter(|it| *it != Mark::Listed).unwrap_or(Mark::Sent), state)?;
        Ok(is_new)
    }

    /// The text counts too, for an item that came before the flow had `id`.
    fn mark(&self, item: &PageItem, state: &State) -> Result<Option<Mark>> {
        for key in item.id.into_iter().chain([item.text]) {
            if let Some(mark) = seen::get(&self.position.memory.salted(key), state)? {
                return Ok(Some(mark));
            }
        }
        Ok(None)
    }

    fn note(&self, item: &PageItem, mark: Mark, state: &mut State) -> Result<()> {
        seen::note(&self.position.memory.salted(item.key()), mark, state)
    }
}
