//! The properties that MergeContent and MergeRecord share.

use std::num::{NonZeroU64, NonZeroUsize};

use crate::flow::{Duration, Name, Size};
use crate::model::AttrType;
use crate::processor::requests::TOKEN;
use crate::processor::{Input, Relationship};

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
    /// The most bins that are open at once. The oldest bin is closed to make room.
    #[serde(default = "crate::flow::defaults::number::<NonZeroUsize, 1000>")]
    pub max_bins: NonZeroUsize,
    /// Put the pieces of each split back together, in their order. If a piece is missing when the bin
    /// closes, the other pieces go to `failure`.
    #[serde(default)]
    pub defragment: bool,
}

impl Binning {
    /// The relationship `success`, apart from its content, and the attributes that the bins read.
    pub fn declared(&self) -> (Relationship, Vec<Input>) {
        let mut by = self.by.clone();
        let mut inputs: Vec<_> =
            by.iter().map(|name| Input::Required(name.clone(), AttrType::String)).collect();
        if self.defragment {
            by.extend(["fragment.identifier".into(), "fragment.count".into()]);
            inputs.extend([
                Input::Required("fragment.identifier".into(), AttrType::String),
                Input::Required("fragment.index".into(), AttrType::Int),
                Input::Required("fragment.count".into(), AttrType::Int),
            ]);
        }
        let mut success = Relationship::success().merges(by).sets("merge.count", AttrType::Int);
        if self.waits_for_others() {
            success.longest_wait = self.max_age.map_or(std::time::Duration::MAX, |age| age.0);
        }
        (success, inputs)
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
