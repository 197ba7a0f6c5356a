//! The answers of a server that later FlowFiles may use.

use std::time::Instant;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::flow::{Duration, Size, defaults};
use crate::processor::lookup::Answer;

/// About what an entry takes, besides its key and its answer.
const OVERHEAD_BYTES: usize = 160;

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub(super) struct CacheLimits {
    /// How long an answer is used, and so how long a changed, new or deleted row may go unnoticed.
    pub max_age: Duration,
    /// The most memory for the answers. Those that were used least make room for new ones.
    #[serde(default = "defaults::mebibytes::<16>")]
    pub max_size: Size,
}

pub(super) struct Cache {
    max_age: Duration,
    /// Each answer, and when it was asked for.
    entries: quick_cache::unsync::Cache<String, (Answer, Instant), Bytes>,
}

#[derive(Clone)]
struct Bytes;

impl quick_cache::Weighter<String, (Answer, Instant)> for Bytes {
    fn weight(&self, key: &String, (answer, _): &(Answer, Instant)) -> u64 {
        (key.len() + answer.0.len() + OVERHEAD_BYTES) as u64
    }
}

impl Cache {
    pub fn new(CacheLimits { max_age, max_size }: CacheLimits) -> Self {
        Self {
            max_age,
            entries: quick_cache::unsync::Cache::with_weighter(max_size.bytes(), Bytes),
        }
    }

    pub fn get(&self, key: &str) -> Option<Answer> {
        let (answer, asked) = self.entries.get(key)?;
        (asked.elapsed() < *self.max_age).then(|| answer.clone())
    }

    /// A refusal is not kept, so that a requeued record is asked for again.
    pub fn insert(&mut self, key: &str, answer: &Answer, asked: Instant) {
        if !answer.is_invalid() {
            self.entries.insert(key.into(), (answer.clone(), asked));
        }
    }

    pub fn clear(&mut self) {
        self.entries.clear();
    }
}
