//! Which objects are new to ListS3.
//!
//! Each listing (a server, a bucket, a prefix and a way to track) has its own cursor and its own
//! objects. Those of earlier listings are kept, for when the flow is pointed back, and to tell the
//! very same object under another address or prefix: it has the same key, tag, size and time.

use foldhash::HashSet;

use super::bucket::Bucket;
use super::cursor::Cursor;
use super::get::Object;
use super::seen::{self, Fingerprint, MOST_OBJECTS, Seen};
use crate::connectors::s3::ListS3;
use crate::connectors::s3::list::Track;
use crate::processor::state::{from_json, to_json};
use crate::processor::{Result, Session};

const CURSOR: &[u8] = b"cursor";
/// The cursors of earlier listings, the latest first.
const EARLIER: &[u8] = b"earlier";
const MOST_EARLIER: usize = 100;

pub(super) struct ObjectTracker {
    /// Ahead of the state by any pages that had nothing new.
    pub cursor: Cursor,
    /// The server's own name for the next page. A page can be empty and not the last.
    pub token: Option<String>,
    /// The pass was interrupted, and still ends at its old time. So another follows it at once.
    pub is_catching_up: bool,
    seen: Seen,
    /// What earlier listings of a bucket of this name have taken.
    elsewhere: HashSet<Fingerprint>,
    /// Whether this pass began at the first key.
    is_pass_whole: bool,
    /// Whether every object of the listing could be remembered, so far in this pass.
    pub has_room: bool,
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
        let elsewhere = recall(&mut earlier, &bucket.name(""), session);
        let numbers = || earlier.iter().filter_map(|it| it.number);
        seen::keep_only(numbers().chain(cursor.number), session);
        let seen = match cursor.number {
            Some(number) => Seen::load(number, session),
            None => Seen::new(*cursor.number.insert(numbers().max().map_or(0, |it| it + 1))),
        };
        cursor.of = Some(of);
        cursor.at = Some(at);
        set_if_changed(CURSOR, to_json(&cursor), session)?;
        if earlier.is_empty() {
            session.remove_state(EARLIER);
        } else {
            set_if_changed(EARLIER, to_json(&earlier), session)?;
        }
        let is_pass_whole = cursor.after.is_none();
        let is_catching_up = config.track == Track::Time && !is_pass_whole;
        Ok(Self {
            cursor,
            token: None,
            is_catching_up,
            seen,
            elsewhere,
            is_pass_whole,
            has_room: true,
        })
    }

    /// Keeps those of `objects` that are wanted and new. A pass that begins here ends at `until`.
    pub fn sift(&mut self, objects: &mut Vec<Object>, until: i64, wants: impl Fn(&Object) -> bool) {
        let until = *self.cursor.until.get_or_insert(until);
        let mut taken = Vec::new();
        objects.retain(|object| {
            let fingerprint = seen::fingerprint(object);
            let is_too_recent = object.last_modified.as_millisecond() > until;
            if self.seen.meet(fingerprint) || !wants(object) || is_too_recent {
                return false;
            }
            let is_listed = !self.cursor.knows_all && self.cursor.has(object);
            self.has_room &= self.seen.add(fingerprint);
            if !is_listed {
                taken.push(Cursor::version(object));
            }
            !is_listed && !self.elsewhere.contains(&fingerprint)
        });
        self.cursor.take(taken);
        self.cursor.knows_all &= self.has_room;
    }

    /// Tells whether the cursor must be saved.
    pub fn end_pass(&mut self) -> bool {
        let is_complete = self.is_pass_whole && self.has_room && !self.cursor.knows_all;
        self.cursor.knows_all |= is_complete;
        self.seen.end_pass(self.is_pass_whole);
        self.is_pass_whole = true;
        self.has_room = true;
        self.cursor.end_pass() || is_complete
    }

    pub fn save(&mut self, has_moved: bool, session: &mut Session) -> Result<()> {
        if has_moved || self.seen.is_changed() {
            self.seen.save(session)?;
            session.set_state(CURSOR, to_json(&self.cursor))?;
        }
        Ok(())
    }
}

/// Forgets the listings that are past the limits, and returns the objects of the remaining ones
/// whose names begin with `start`.
fn recall(earlier: &mut Vec<Cursor>, start: &str, session: &Session) -> HashSet<Fingerprint> {
    let mut all = HashSet::default();
    let mut count = 0;
    earlier.truncate(MOST_EARLIER);
    earlier.retain(|cursor| {
        let fingerprints =
            cursor.number.map(|it| seen::fingerprints(it, session)).unwrap_or_default();
        count += fingerprints.len();
        if count <= MOST_OBJECTS && cursor.of.as_ref().is_some_and(|of| of.starts_with(start)) {
            all.extend(fingerprints);
        }
        count <= MOST_OBJECTS
    });
    all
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
