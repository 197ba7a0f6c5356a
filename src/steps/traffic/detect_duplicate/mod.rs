//! Tells a key's first FlowFile from the later ones.

mod migration;
mod seen;

use std::num::NonZeroU64;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use self::migration::Migration;
use self::seen::{Limits, Seen};
use super::key::{constant_key, eval_key, hash_key};
use crate::flow::{Diagnostic, Duration, Template};
use crate::processor::{
    Config, KeyPart, Next, Processor, Relationship, Result, Route, Session, Setup, Spec,
};

const NEW: Route = Route(0);
const DUPLICATE: Route = Route(1);
/// The most FlowFiles in one transaction. It deletes as many forgotten keys, and so keeps up.
const KEYS_AT_ONCE: usize = 10_000;

/// Sends the first FlowFile with each key to `non-duplicate`, and later ones to `duplicate`.
///
/// A key is stored in the same transaction that passes its FlowFile on, so a crash never changes the
/// result. Each key is stored on disk as 128 bits of its SHA-256, whatever its length. No key is
/// forgotten unless `max_age` or `max_count` is set. A FlowFile with an empty key goes to `failure`. To
/// compare content, put `HashContent` before this processor. `flowfile state reset` forgets all keys.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct DetectDuplicate {
    /// Two FlowFiles are duplicates if this gives the same text for both.
    key: Template,
    /// A key is forgotten this long after it was first seen.
    max_age: Option<Duration>,
    /// How many keys are kept. Past that the oldest are forgotten.
    max_count: Option<NonZeroU64>,
}

impl Config for DetectDuplicate {
    const TYPE: &str = "DetectDuplicate";
    const EXAMPLE: &str = r#"
key: "${filename}"
max_age: 7d
"#;

    fn describe(&self) -> Spec {
        Spec::transform(["non-duplicate", "duplicate"].map(Relationship::new))
            .evaluates([&self.key])
            .gathers_by([KeyPart::Template(self.key.clone())])
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        Box::new(Detector { config: self, migration: Some(Migration::new()) })
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        constant_key(&self.key).into_iter().collect()
    }
}

impl DetectDuplicate {
    fn limits(&self) -> Limits {
        Limits {
            max_age: self.max_age.map(|age| age.as_millis().try_into().unwrap_or(i64::MAX)),
            max_count: self.max_count.map(|count| count.get().try_into().unwrap_or(i64::MAX)),
        }
    }
}

struct Detector {
    config: Arc<DetectDuplicate>,
    /// `None` once the state is known to have nothing of format 1.
    migration: Option<Migration>,
}

impl Processor for Detector {
    fn run(&mut self, session: &mut Session) -> Result<Next> {
        if let Some(migration) = &mut self.migration
            && migration.convert_some(session.keyed())?
        {
            return Ok(Next::Now);
        }
        self.migration = None;

        let now = session.now();
        let mut seen = Seen::open(session.keyed(), self.config.limits(), now)?;
        session.pass_each(KEYS_AT_ONCE, |_, context, state| {
            let key = eval_key(&self.config.key, context)?;
            let is_new = seen.insert(state, hash_key(key.as_bytes()), now)?;
            Ok(Some(if is_new { NEW } else { DUPLICATE }))
        })?;
        let has_more = seen.delete_forgotten(session.keyed(), KEYS_AT_ONCE)?;
        seen.save(session.keyed())?;
        Ok(if has_more { Next::Now } else { Next::Idle })
    }
}
