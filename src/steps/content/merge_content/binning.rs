//! The properties that MergeContent and MergeRecord share.

use std::num::{NonZeroU64, NonZeroUsize};

use super::reason::Reason;
use crate::flow::{Duration, Name, Size};
use crate::model::AttrType;
use crate::processor::bins::REASON;
use crate::processor::requests::TOKEN;
use crate::processor::{Input, KeyPart, Relationship, Spec};
use crate::store::Depth;

#[derive(Clone, Debug, serde::Deserialize, schemars::JsonSchema)]
pub(crate) struct Binning {
    /// Attributes whose values must be the same within a bin.
    #[serde(default)]
    pub by: Vec<Name>,
    /// When no more input is waiting, close each bin that has this many FlowFiles and `min_size`.
    pub min_count: Option<NonZeroU64>,
    /// When no more input is waiting, close each bin that has this much content and `min_count`.
    pub min_size: Option<Size>,
    /// Close a bin when it has this many FlowFiles.
    pub max_count: Option<NonZeroU64>,
    /// Close a bin before its input content, with any separators, grows past this size.
    pub max_size: Option<Size>,
    /// Close a bin this long after its first FlowFile arrived.
    pub max_age: Option<Duration>,
    /// The most bins that are open at once. To make room, the oldest bin closes early, with a warning in
    /// the log. By default there is no limit.
    pub max_bins: Option<NonZeroUsize>,
    /// Put the pieces of each split back together, in their order. If a piece is missing when the bin
    /// closes, the other pieces go to `failure`.
    #[serde(default)]
    pub defragment: bool,
}

impl Binning {
    /// The relationship `success`, apart from its content.
    pub fn merged(&self) -> Relationship {
        let mut success = Relationship::success()
            .merges(self.equal_attributes())
            .sets("merge.count", AttrType::Int)
            .sets(REASON, Reason::attr_type());
        if self.waits_for_others() {
            success.longest_wait = self.max_age.map_or(std::time::Duration::MAX, |age| age.0);
        }
        success
    }

    /// Adds to `spec` the attributes that the bins read, and their key.
    pub fn declare(&self, mut spec: Spec) -> Spec {
        let mut key = self.by.clone();
        if self.defragment {
            key.push("fragment.identifier".into());
        }
        spec = spec.reads(key.iter().map(|name| Input::Required(name.clone(), AttrType::String)));
        if self.defragment {
            let numbers = ["fragment.index", "fragment.count"];
            spec = spec.reads(numbers.map(|name| Input::Required(name.into(), AttrType::Int)));
        }
        // With no key, a merge only makes batches, which each engine can do with its own share.
        if key.is_empty() { spec } else { spec.gathers_by(key.into_iter().map(KeyPart::Attribute)) }
    }

    /// The attributes in which the members of a bin agree.
    pub(super) fn equal_attributes(&self) -> Vec<Name> {
        let mut names = self.by.clone();
        if self.defragment {
            names.extend(["fragment.identifier".into(), "fragment.count".into()]);
        }
        names
    }

    /// What a bin must hold to close when the input pauses. `None` if no bin closes then.
    pub(super) fn minimum(&self) -> Option<Depth> {
        if self.defragment || self.min_count.is_none() && self.min_size.is_none() {
            return None;
        }
        let count = self.min_count.map_or(1, u64::from);
        Some(Depth { count, bytes: self.min_size.map_or(0, |size| size.bytes()) })
    }

    pub(super) fn has_minimum(&self, depth: Depth) -> bool {
        self.minimum().is_some_and(|least| depth.count >= least.count && depth.bytes >= least.bytes)
    }

    /// Whether a bin stays open until unrelated FlowFiles come.
    fn waits_for_others(&self) -> bool {
        let is_one = |count: Option<NonZeroU64>| count == Some(NonZeroU64::MIN);
        let closes_at_once =
            is_one(self.max_count) || is_one(self.min_count) && self.min_size.is_none();
        let is_one_request = self.by.iter().any(|name| name.as_str() == TOKEN);
        !(closes_at_once || self.defragment || is_one_request)
    }
}
