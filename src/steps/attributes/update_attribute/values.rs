//! The values that UpdateAttribute keeps for one key.
//!
//! The state has them as a JSON object, so that a user can read and set them. It is under `values`,
//! or under `key/` and the key. A decimal is a JSON string, since a JSON number could lose digits.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde_json::value::{RawValue, to_raw_value};

use crate::model::AttrType;
use crate::processor::state::to_json;
use crate::processor::{Error, Result};

/// Where the values are if the step has no `key`.
pub(super) const ONLY_KEY: &str = "values";
pub(super) const KEYS: &str = "key/";
const MAX_KEY_BYTES: usize = 1024;
/// The member that says when a FlowFile last had the key, in milliseconds since 1970.
const UPDATED: &str = "@updated";

pub(super) fn key_for(key: &str) -> Result<String> {
    if key.len() > MAX_KEY_BYTES {
        return Err(Error::BadData(format!(
            "the key has {} bytes, and the limit is {MAX_KEY_BYTES}; shorten it with `:hash('SHA-256')`",
            key.len()
        )));
    }
    Ok([KEYS, key].concat())
}

#[derive(Default)]
pub(super) struct Values(IndexMap<String, Box<RawValue>>);

impl Values {
    pub fn parse(key: &str, json: &[u8]) -> Result<Self> {
        serde_json::from_slice(json).map(Self).map_err(|_| {
            Error::BadData(format!(
                "the state of `{key}` must be a JSON object, such as {{\"count\": 1}}; \
                 change it with `flowfile state set`"
            ))
        })
    }

    /// Values that a user has set have no age until a FlowFile updates them.
    pub fn is_older_than(&self, max_age: i64, now: i64) -> bool {
        let updated = self.get(UPDATED).and_then(|text| text.parse::<i64>().ok());
        updated.is_some_and(|updated| now.saturating_sub(updated) > max_age)
    }

    pub fn get(&self, name: &str) -> Option<Cow<'_, str>> {
        let json = self.0.get(name)?.get();
        if json.starts_with('"') {
            serde_json::from_str::<String>(json).ok().map(Cow::Owned)
        } else {
            Some(json.into())
        }
    }

    /// `text` must be of type `ty`.
    pub fn set(&mut self, name: &str, text: &str, ty: &AttrType) {
        // An int such as `007` is no JSON number, and keeps its digits as a string.
        let is_bare = matches!(ty, AttrType::Int | AttrType::Bool);
        let bare = is_bare.then(|| RawValue::from_string(text.into()).ok()).flatten();
        let json = bare.unwrap_or_else(|| to_raw_value(text).expect("any text is a JSON string"));
        self.0.insert(name.into(), json);
    }

    pub fn into_json(mut self, now: i64) -> Vec<u8> {
        self.set(UPDATED, itoa::Buffer::new().format(now), &AttrType::Int);
        to_json(&self.0)
    }
}
