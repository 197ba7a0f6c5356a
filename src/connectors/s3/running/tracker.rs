//! Which objects are new to ListS3.
//!
//! Each listing (a server, a bucket, a prefix and a way to track) has its own cursor and its own
//! objects. Those of earlier listings are kept, for when the flow is pointed back, and to tell the
//! very same object under another address or prefix: it has the same key, tag, size and time.

use std::collections::BTreeSet;

use super::bucket::Bucket;
use super::cursor::Cursor;
use super::get::Object;
use super::seen::{self, Fingerprint, Seen};
use crate::connectors::s3::ListS3;
use crate::connectors::s3::list::Track;
use crate::processor::state::{State, from_json, to_json};
use crate::processor::{Result, Session};

const CURSOR: &[u8] = b"cursor";
/// The cursors of earlier listings, the latest first.
const EARLIER: &[u8] = b"earlier";

pub(super) struct ObjectTracker {
    /// Ahead of the state by any pages that had nothing new.
    pub cursor: Cursor,
    /// The server's own name for the next page. A page can be empty and not the last.
    pub token: Option<String>,
    /// The pass was interrupted, and still ends at its old time. So another follows it at once.
    pub is_catching_up: bool,
    seen: Seen,
    earlier: Vec<Cursor>,
    /// Whether this pass began at the first key.
    is_pass_whole: bool,
}

impl ObjectTracker {
    /// Makes the listing that `config` names the current one in the state.
    pub fn open(config: &ListS3, bucket: &Bucket, session: &mut Session) -> Result<Self> {
        let by = if config.track == Track::Key { "key" } else { "time" };
        let of = format!("{} by {by}", bucket.name(&config.prefix));
        let at = bucket.server();
        let mut earlier: Vec<Cursor> =
            session.state(EARLIER).map_or(Ok(Vec::new()), |it| from_json(&it))?;
        if let Some(last) = session.state(CURSOR) {
            earlier.insert(0, from_json(&last)?);
        }
        let found = earlier.iter().position(|it| it.is_for(&of, &at));
        let mut cursor = found.map_or_else(Cursor::new, |found| earlier.remove(found));
        if found != Some(0) && config.track == Track::Key {
            catch_up(&mut cursor, earlier.iter().filter(|it| it.of.as_ref() == Some(&of)), bucket)?;
        }
        let number = match cursor.number {
            Some(number) => number,
            None => *cursor.number.insert(new_number(&earlier, session.keyed())?),
        };
        cursor.of = Some(of);
        cursor.at = Some(at);
        set_if_changed(CURSOR, to_json(&cursor), session)?;
        if !earlier.is_empty() {
            set_if_changed(EARLIER, to_json(&earlier), session)?;
        } else if session.state(EARLIER).is_some() {
            session.remove_state(EARLIER);
        }
        let is_pass_whole = cursor.after.is_none();
        let is_catching_up = config.track == Track::Time && !is_pass_whole;
        let seen = Seen::new(number);
        Ok(Self { cursor, token: None, is_catching_up, seen, earlier, is_pass_whole })
    }

    /// Whether an object of the current pass is to be sent. `name` has its bucket and its key.
    pub fn admit(
        &mut self,
        object: &Object,
        name: &str,
        is_wanted: bool,
        state: &mut State,
    ) -> Result<bool> {
        let fingerprint = Fingerprint::of(object);
        let is_too_recent = Some(object.last_modified.as_millisecond()) > self.cursor.until;
        if self.seen.meet(fingerprint, state)? || !is_wanted || is_too_recent {
            return Ok(false);
        }
        self.seen.add(fingerprint, state)?;
        for listing in self.earlier.iter().filter(|it| it.covers(name)).filter_map(|it| it.number) {
            if fingerprint.is_in(listing, state)? {
                return Ok(false);
            }
        }
        Ok(!self.cursor.has(object))
    }

    pub fn end_pass(&mut self, state: &mut State) -> Result<()> {
        let is_whole = std::mem::replace(&mut self.is_pass_whole, true);
        self.cursor.end_pass(is_whole);
        self.seen.end_pass(is_whole, state)
    }

    pub fn save(&self, session: &mut Session) -> Result<()> {
        set_if_changed(CURSOR, to_json(&self.cursor), session)
    }
}

/// The number for a new listing. Removes the objects of the cursors that a user has reset or replaced.
fn new_number(earlier: &[Cursor], state: &mut State) -> Result<u32> {
    let used = BTreeSet::from_iter(earlier.iter().filter_map(|it| it.number));
    let number = used.last().map_or(0, |last| last + 1);
    for unused in (0..=number).filter(|it| !used.contains(it)) {
        seen::forget(unused, state)?;
    }
    Ok(number)
}

/// With `track: key`, goes on from a cursor for another address if its last object is here too.
fn catch_up<'a>(
    cursor: &mut Cursor,
    others: impl Iterator<Item = &'a Cursor>,
    bucket: &Bucket,
) -> Result<()> {
    for other in others {
        if let Some(key) = other.after.as_ref().filter(|_| other.after > cursor.after)
            && let Some(object) = bucket.list(key, None, 1)?.objects.first()
            && other.last == Some(Cursor::version(object))
        {
            cursor.after = other.after.clone();
            cursor.last = other.last;
        }
    }
    Ok(())
}

fn set_if_changed(key: &[u8], value: Vec<u8>, session: &mut Session) -> Result<()> {
    if session.state(key).as_ref() == Some(&value) { Ok(()) } else { session.set_state(key, value) }
}
