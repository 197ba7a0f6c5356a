//! Where ListS3 is in one listing, in bounded room however many objects there are.
//!
//! Its times decide only while `seen` lacks some objects: in a very large listing, or after a user
//! has set the cursor. The newest objects are then known by identity, and all up to a `floor` in
//! time count as listed. A time alone would not do: S3 dates an object by the start of its upload,
//! so one can appear behind others that are already listed.
//!
//! A listing goes by key, not by time. So the floor stays put during a pass, and a pass takes nothing
//! newer than its own start, which might also have appeared among the keys that it has passed.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::get::Object;

/// How many objects are known by identity.
const MOST_KNOWN: usize = 1000;

/// An object's time in milliseconds since 1970, and a hash of its key and tag.
pub(super) type Version = (i64, u64);

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Cursor {
    /// The listing that it is for, and its server. A user who sets a cursor may leave them out.
    pub of: Option<String>,
    pub at: Option<String>,
    /// The listing's number in `seen`, and whether `seen` has every object that was taken.
    pub number: Option<u32>,
    pub knows_all: bool,
    /// The last key that was listed, and with `track: key` its object.
    pub after: Option<String>,
    pub last: Option<Version>,
    listed: Known,
    /// The latest time that the current pass takes.
    pub until: Option<i64>,
    taken: Known,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Known {
    floor: Option<i64>,
    /// Sorted, and all above the floor.
    newest: Vec<Version>,
}

impl Known {
    fn has(&self, version: Version) -> bool {
        Some(version.0) <= self.floor || self.newest.binary_search(&version).is_ok()
    }

    fn add(&mut self, versions: impl IntoIterator<Item = Version>, floor: Option<i64>) {
        self.newest.extend(versions);
        self.newest.sort_unstable();
        let forgotten = self.newest.iter().rev().nth(MOST_KNOWN).map(|(time, _)| *time);
        self.floor = self.floor.max(floor).max(forgotten);
        self.newest.retain(|(time, _)| Some(*time) > self.floor);
    }
}

impl Cursor {
    /// For a listing of which nothing was taken.
    pub fn new() -> Self {
        Self { knows_all: true, ..Self::default() }
    }

    pub fn is_for(&self, of: &str, at: &str) -> bool {
        self.of.as_ref().is_none_or(|it| it == of) && self.at.as_ref().is_none_or(|it| it == at)
    }

    pub fn version(object: &Object) -> Version {
        let named = Sha256::new().chain_update(&object.key).chain_update([0]);
        let hash = named.chain_update(object.etag.as_deref().unwrap_or_default()).finalize();
        // Six bytes, which any reader of JSON keeps exact.
        let hash = hash[..6].iter().fold(0, |all, byte| all << 8 | u64::from(*byte));
        (object.last_modified.as_millisecond(), hash)
    }

    /// Whether the object counts as listed by an earlier pass.
    pub fn has(&self, object: &Object) -> bool {
        self.listed.has(Self::version(object))
    }

    pub fn take(&mut self, versions: Vec<Version>) {
        self.taken.add(versions, None);
    }

    /// Tells whether the pass took anything.
    pub fn end_pass(&mut self) -> bool {
        let Known { floor, newest } = std::mem::take(&mut self.taken);
        let took = floor.is_some() || !newest.is_empty();
        self.listed.add(newest, floor);
        self.after = None;
        self.until = None;
        took
    }
}
