//! The requests that are about the state of processors.
//!
//! In the store each key starts with the processor's type and a slash, which users do not see.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::{Replies, Reply, StateEntry, Target, unknown};
use crate::engine::Outline;
use crate::store::{Memory, Transaction};

type Entries = Vec<(Vec<u8>, Vec<u8>)>;

/// Every processor that has a state or is in a flow, with its type if it is.
fn known_processors(memory: &Memory) -> BTreeMap<String, Option<String>> {
    let stateful = memory.actors().filter(|actor| actor.contains('/'));
    let mut all: BTreeMap<_, _> = stateful.map(|actor| (actor.into(), None)).collect();
    for (flow, outline) in Outline::all(memory) {
        all.extend(
            outline.processors.into_iter().map(|(name, ty)| (format!("{flow}/{name}"), Some(ty))),
        );
    }
    all
}

fn shown(key: &[u8]) -> String {
    String::from_utf8_lossy(key.splitn(2, |byte| *byte == b'/').last().unwrap_or(key)).into()
}

impl Target<'_> {
    fn type_of(&self, processor: &str) -> Result<Option<String>> {
        let mut known = self.store.look(known_processors);
        known.remove(processor).ok_or_else(|| {
            unknown(
                "processor",
                processor,
                known.keys().map(String::as_str),
                "name it as FLOW/PROCESSOR",
            )
        })
    }

    fn entries(&self, processor: &str) -> Entries {
        self.store
            .look(|it| it.state(processor).map(|(key, value)| (key.into(), value.into())).collect())
    }

    pub(super) fn show_state(&self, processor: Option<&str>, replies: Replies) -> Result<()> {
        let processors = match processor {
            Some(one) => self.type_of(one).map(|_| vec![one.into()])?,
            None => Vec::from_iter(self.store.look(known_processors).into_keys()),
        };
        for processor in processors {
            for (key, value) in self.entries(&processor) {
                let processor = processor.clone();
                let value = serde_json::from_slice(&value).ok();
                replies(Reply::State(StateEntry { processor, key: shown(&key), value }))?;
            }
        }
        Ok(())
    }

    pub(super) fn set_state(&self, processor: &str, key: &str, value: &str) -> Result<Reply> {
        let ty = self
            .type_of(processor)?
            .with_context(|| format!("{processor} is no longer in its flow"))?;
        serde_json::from_str::<serde::de::IgnoredAny>(value)
            .context("the value must be JSON, as `state show` prints it")?;
        self.change_state(processor, || {
            vec![(format!("{ty}/{key}").into_bytes(), Some(value.into()))]
        })
    }

    pub(super) fn reset_state(&self, processor: &str, only: Option<&str>) -> Result<Reply> {
        self.type_of(processor)?;
        self.change_state(processor, || {
            let keys = self.entries(processor).into_iter().map(|(key, _)| key);
            keys.filter(|key| only.is_none_or(|only| shown(key) == only))
                .map(|key| (key, None))
                .collect()
        })
    }

    fn change_state(
        &self,
        actor: &str,
        changes: impl FnOnce() -> Vec<(Vec<u8>, Option<Vec<u8>>)>,
    ) -> Result<Reply> {
        let store = self.writable()?;
        let change = || {
            let state = changes();
            let time = jiff::Timestamp::now().as_millisecond();
            let count = state.len() as u64;
            store.commit(Transaction { actor, time, state, ..Transaction::default() })?;
            store.sync().map(|()| count)
        };
        let count = match (self.engine, actor.split_once('/')) {
            (Some((_, flows)), Some((flow, processor))) => {
                flows.with_state(flow, processor, change)??
            }
            _ => change()?,
        };
        tracing::info!("the state of {actor} was changed by a command");
        Ok(Reply::Changed { count, to: None })
    }
}
