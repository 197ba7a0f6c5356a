//! The requests that are about the state of processors.
//!
//! In the store each key starts with the processor's type and a slash, which users do not see.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};

use super::instances::{Instances, is_in};
use super::{Executor, Replies, Reply, StateEntry, unknown};
use crate::diagram::groups::is_inside;
use crate::engine::Outline;
use crate::flow::words::listed;
use crate::store::{self, Change, Memory, Store, Transaction};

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

/// A key without its type. A key that is not text has escapes such as `\x80`.
fn shown(key: &[u8]) -> String {
    let name = key.splitn(2, |byte| *byte == b'/').last().unwrap_or(key);
    match str::from_utf8(name) {
        Ok(text) if !text.contains('\0') => text.to_owned(),
        _ => name.escape_ascii().to_string(),
    }
}

impl Executor<'_> {
    /// The processor called `name`, or else every step of that instance, each with its type.
    fn processors_named(&self, name: &str) -> Result<BTreeMap<String, Option<String>>> {
        let mut known = self.store.look(known_processors);
        let exact = known.remove_entry(name);
        if let Some(step @ (_, Some(_))) = exact {
            return Ok([step].into());
        }
        let instances = self.store.look(Instances::of);
        // The ends of a `via` are left out: their state says that a broker may hold FlowFiles.
        let is_own = |step: &String, _: &mut _| {
            is_inside(step, name) && is_in(instances.of_step(step).as_deref(), name)
        };
        // A step that an instance has replaced may have left state under the same name.
        let named: BTreeMap<_, _> = known.extract_if(.., is_own).chain(exact).collect();
        if named.is_empty() {
            let hint = "write the name as FLOW/PROCESSOR";
            bail!(unknown("processor", name, known.keys().map(String::as_str), hint));
        }
        Ok(named)
    }

    /// The entries of a processor's state, or those whose key is shown as `only`.
    fn entries(
        &self,
        processor: &str,
        only: Option<&str>,
    ) -> impl Iterator<Item = store::Result<(Vec<u8>, Vec<u8>)>> {
        self.store.state(processor).filter(move |entry| match (entry, only) {
            (Ok((key, _)), Some(only)) => shown(key) == only,
            _ => true,
        })
    }

    pub(super) fn show_state(
        &self,
        processor: Option<&str>,
        only: Option<&str>,
        replies: Replies,
    ) -> Result<()> {
        let processors = match processor {
            Some(name) => self.processors_named(name)?,
            None => self.store.look(known_processors),
        };
        for processor in processors.into_keys() {
            for entry in self.entries(&processor, only) {
                let (key, value) = entry?;
                let processor = processor.clone();
                let value = serde_json::from_slice(&value).ok();
                replies(Reply::State(StateEntry { processor, key: shown(&key), value }))?;
            }
        }
        Ok(())
    }

    pub(super) fn set_state(&self, processor: &str, key: &str, value: &str) -> Result<Reply> {
        let mut named = self.processors_named(processor)?;
        let Some(ty) = named.remove(processor) else {
            let steps = listed(named.keys(), "or");
            bail!("{processor} is an instance of a sub-flow; name one of its steps: {steps}");
        };
        let ty = ty.with_context(|| format!("{processor} is no longer in its flow"))?;
        serde_json::from_str::<serde::de::IgnoredAny>(value)
            .context("the value must be JSON, as `state show` prints it")?;
        let state = vec![(format!("{ty}/{key}").into_bytes(), Some(value.into()))];
        let count = self.change_state(processor, |store| commit(store, processor, state))?;
        Ok(Reply::Changed { count, to: None })
    }

    pub(super) fn reset_state(&self, name: &str, only: Option<&str>) -> Result<Reply> {
        let mut count = 0;
        for processor in self.processors_named(name)?.keys() {
            let delete = |store: &Store| {
                let entries = self.entries(processor, only);
                if only.is_some() {
                    let removals = entries.map(|entry| Ok((entry?.0, None)));
                    return commit(store, processor, removals.collect::<store::Result<_>>()?);
                }
                // A damaged state can be deleted too. Its count ends at the damage.
                let count = entries.map_while(Result::ok).count() as u64;
                store.clear_state(processor).map(|()| count)
            };
            // A change restarts the step, so the other steps of an instance are left alone.
            if processor == name || self.entries(processor, only).next().is_some() {
                count += self.change_state(processor, delete)?;
            }
        }
        Ok(Reply::Changed { count, to: None })
    }

    /// Runs `change` while the processor is stopped. It returns how many keys it changed.
    fn change_state(
        &self,
        actor: &str,
        change: impl FnOnce(&Store) -> store::Result<u64>,
    ) -> Result<u64> {
        let store = self.writable()?;
        let change = || change(store).and_then(|count| store.sync().map(|()| count));
        let count = match (self.engine, actor.split_once('/')) {
            (Some((_, flows)), Some((flow, name))) => flows.with_state(flow, name, change)??,
            _ => change()?,
        };
        tracing::info!("the state of {actor} was changed by a command");
        Ok(count)
    }
}

fn commit(store: &Store, actor: &str, state: Vec<Change>) -> store::Result<u64> {
    let time = jiff::Timestamp::now().as_millisecond();
    let count = state.len() as u64;
    store.commit(Transaction { actor, time, state, ..Transaction::default() }).map(|()| count)
}
