//! Where ListS3 is in one listing.
//!
//! Its times decide only while `seen` lacks some objects, in a cursor that a user or an earlier
//! release has set. Some objects are then known by identity, and all up to a `floor` in time count as
//! listed. One whole pass adds them to `seen`. From then on no time decides, since S3 dates an object
//! by the start of its upload, so one can appear behind others that are already listed.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::get::Object;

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
    /// What earlier passes took before there was `seen`.
    listed: Known,
    /// The latest time that the current pass takes.
    pub until: Option<i64>,
    /// The same for the current pass. Its floor holds only for the keys that it has passed.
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

    fn add(&mut self, other: Self) {
        self.floor = self.floor.max(other.floor);
        self.newest.extend(other.newest);
        self.newest.retain(|(time, _)| Some(*time) > self.floor);
        self.newest.sort_unstable();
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

    /// Whether the listing covers the object with this name, at any address.
    pub fn covers(&self, name: &str) -> bool {
        let start = self.of.as_ref().and_then(|of| of.strip_suffix(" by time"));
        start.is_some_and(|start| name.starts_with(start))
    }

    pub fn version(object: &Object) -> Version {
        let named = Sha256::new().chain_update(&object.key).chain_update([0]);
        let hash = named.chain_update(object.etag.as_deref().unwrap_or_default()).finalize();
        // Six bytes, which any reader of JSON keeps exact.
        let hash = hash[..6].iter().fold(0, |all, byte| all << 8 | u64::from(*byte));
        (object.last_modified.as_millisecond(), hash)
    }

    /// Whether an object that `seen` lacks counts as listed by an earlier pass.
    pub fn has(&self, object: &Object) -> bool {
        !self.knows_all && self.listed.has(Self::version(object))
    }

    /// A whole pass began at the first key.
    pub fn end_pass(&mut self, is_whole: bool) {
        self.listed.add(std::mem::take(&mut self.taken));
        self.knows_all |= is_whole;
        if self.knows_all {
            self.listed = Known::default();
        }
        self.after = None;
        self.until = None;
    }
}
