//! The requests that are about the state of processors.
//!
//! In the store each key starts with the processor's type and a slash, which users do not see.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::{Executor, Replies, Reply, StateEntry, unknown};
use crate::engine::Outline;
use crate::store::{Memory, Transaction};

/// Every processor that has state or is in a flow. The type is known only for those in a flow.
fn known_processors(memory: &Memory) -> BTreeMap<String, Option<String>> {
    let stateful = memory.actors().filter(|actor| actor.contains('/'));
    let mut all: BTreeMap<_, _> = stateful.map(|actor| (actor.into(), None)).collect();
    for (flow, outline) in Outline::all(memory) {
        for (name, ty) in outline.processors {
            all.insert(format!("{flow}/{name}"), Some(ty));
        }
    }
    all
}

fn shown(key: &[u8]) -> String {
    String::from_utf8_lossy(key.splitn(2, |byte| *byte == b'/').last().unwrap_or(key)).into()
}

impl Executor<'_> {
    fn type_of(&self, processor: &str) -> Result<Option<String>> {
        let mut known = self.store.look(known_processors);
        let hint = "write the name as FLOW/PROCESSOR";
        known.remove(processor).with_context(|| {
            unknown("processor", processor, known.keys().map(String::as_str), hint)
        })
    }

    fn entries(&self, processor: &str) -> Vec<(Vec<u8>, Vec<u8>)> {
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
        let ty = self.type_of(processor)?;
        let ty = ty.with_context(|| format!("{processor} is no longer in its flow"))?;
        serde_json::from_str::<serde::de::IgnoredAny>(value)
            .context("the value must be JSON, as `state show` prints it")?;
        let key = format!("{ty}/{key}").into_bytes();
        self.change_state(processor, || vec![(key, Some(value.into()))])
    }

    pub(super) fn reset_state(&self, processor: &str, only: Option<&str>) -> Result<Reply> {
        self.type_of(processor)?;
        self.change_state(processor, || {
            let keys = self.entries(processor).into_iter().map(|(key, _)| key);
            let keys = keys.filter(|key| only.is_none_or(|only| shown(key) == only));
            keys.map(|key| (key, None)).collect()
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
            (Some((_, flows)), Some((flow, name))) => flows.with_state(flow, name, change)??,
            _ => change()?,
        };
        tracing::info!("the state of {actor} was changed by a command");
        Ok(Reply::Changed { count, to: None })
    }
}
