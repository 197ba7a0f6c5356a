//! The requests that are about the history.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use indexmap::IndexMap;

use super::filter::Matcher;
use super::instances::{Instances, is_in};
use super::restore::Restorer;
use super::{Executor, Filter, Replies, Reply, unknown};
use crate::diagram::groups::{levels, without_flow};
use crate::engine::{Outline, QueueKind, QueueName};
use crate::history::{self, Again, Lineage, LineageStep};
use crate::model::FlowFile;
use crate::processor::ERROR_INPUT;
use crate::store::history::Archive;
use crate::store::{self, ContentWriter, Event, Origin, Put, Store, Transaction};

impl Executor<'_> {
    pub(super) fn find(
        &self,
        attributes: &IndexMap<String, String>,
        condition: Option<&String>,
        limit: u64,
        replies: Replies,
    ) -> Result<()> {
        let matcher = Matcher::new(&Filter { ids: Vec::new(), condition: condition.cloned() })?;
        let is_wanted = |flowfile: &FlowFile| {
            let has = |name, value: &str| flowfile.get(name).is_some_and(|it| it == value);
            attributes.iter().all(|(name, value)| has(name, value)) && matcher.matches(flowfile)
        };
        let (found, has_more) =
            history::search(&Archive::of(&self.store)?, is_wanted, limit as usize)?;
        found.iter().try_for_each(|flowfile| replies(Reply::FlowFile(flowfile.into())))?;
        if has_more { replies(Reply::More) } else { Ok(()) }
    }

    pub(super) fn lineage(&self, id: &str, limit: u64) -> Result<Reply> {
        let archive = Archive::of(&self.store)?;
        Ok(Reply::Lineage(self.trace(&archive, id, limit)?.0))
    }

    /// A lineage with the instance of each step, and the steps that can be replayed.
    fn trace(
        &self,
        archive: &Archive,
        id: &str,
        limit: u64,
    ) -> Result<(Lineage, BTreeMap<u64, Again>)> {
        let id = history::identify(archive, id)?;
        let (mut lineage, again) = history::trace(archive, id, limit as usize)?;
        let instances = self.store.look(Instances::of);
        for step in lineage.flowfiles.iter_mut().flat_map(|it| &mut it.steps) {
            step.instance = instances.of_step(&step.by);
        }
        Ok((lineage, again))
    }

    pub(super) fn replay(
        &self,
        id: &str,
        step: Option<u64>,
        at: Option<&str>,
        to: Option<&str>,
    ) -> Result<Reply> {
        let store = self.writable()?;
        let _no_erasure = store.delay_erasure();
        let archive = Archive::of(&self.store)?;
        let (lineage, steps) = self.trace(&archive, id, 0)?;
        let Again { queue, flowfile } = chosen(&lineage, steps, step, at)?;
        let (to, outline) = match to {
            Some(to) => (to.to_owned(), self.outline_of(to)?),
            None => self.store.look(|memory| {
                let name =
                    QueueName::parse(&queue).context("the step's queue belongs to no flow")?;
                let outline = Outline::read(memory, name.flow);
                let to = successor(name, &flowfile, &outline).with_context(|| {
                    format!("the flow has no connection that replaces {queue}; name one with --to")
                })?;
                anyhow::Ok((to.to_owned(), outline))
            })?,
        };
        if outline.connections().all(|connection| connection != to) {
            bail!("{to} is not a connection of its flow");
        }

        let time = jiff::Timestamp::now().as_millisecond();
        let mut transaction = Transaction { actor: "replay", time, ..Transaction::default() };
        let mut copy = copy(store, &archive, &flowfile, &mut transaction)?;
        if let Some(restorer) = Restorer::new(self, &queue, &to) {
            restorer.restore(&mut copy, &mut transaction.written)?;
        }
        let reply =
            Reply::Replayed { id: copy.id.0, uuid: copy.uuid().to_string(), to: to.clone() };
        tracing::info!("replay: {} as {} to {to}", flowfile.id, copy.id);
        self.with_queues(&[&to], || {
            let replayed = [(copy, Origin(None, Event::Replayed))];
            transaction.puts.push(Put::of(store.named(&to), replayed));
            store.commit(transaction)
        })?;
        store.sync()?;
        Ok(reply)
    }
}

/// The step with this number, or the last one `at` a processor or into an instance, or else the first.
fn chosen(
    lineage: &Lineage,
    mut again: BTreeMap<u64, Again>,
    step: Option<u64>,
    at: Option<&str>,
) -> Result<Again> {
    let id = lineage.id;
    if again.is_empty() && lineage.flowfiles.iter().any(|it| it.id == id && it.erased) {
        bail!("a purge erased the attributes and content of FlowFile {id} from the history");
    }
    let steps = lineage.flowfiles.iter().filter(|it| it.id == id).flat_map(|it| &it.steps);
    let hint = format!("`flowfile lineage {id}` shows its steps");
    let step = match (step, at) {
        (Some(number), _) => (steps.clone().find(|step| step.step == number))
            .with_context(|| format!("FlowFile {id} has no step {number}; {hint}"))?,
        (None, Some(at)) => {
            let exact = steps.clone().rfind(|it| it.by == at || without_flow(&it.by) == at);
            exact.or_else(|| last_entry(steps.clone(), at)).with_context(|| {
                let instances = steps.clone().filter_map(|step| step.instance.as_deref());
                let known = steps.clone().map(|step| step.by.as_str());
                let known = known.chain(instances.flat_map(levels)).map(without_flow);
                unknown(&format!("step of FlowFile {id} at"), at, known, &hint)
            })?
        }
        (None, None) => (steps.clone().find(|step| step.replayable))
            .with_context(|| format!("the history has no step to replay FlowFile {id} from"))?,
    };
    again.remove(&step.step).with_context(|| {
        format!("the history has no copy of FlowFile {id} as it was at step {}", step.step)
    })
}

/// The step by which a FlowFile last entered the instance `name`, with or without its flow.
fn last_entry<'a>(
    steps: impl Iterator<Item = &'a LineageStep>,
    name: &str,
) -> Option<&'a LineageStep> {
    let mut entry = None;
    let mut has_entered = false;
    // A command, such as a requeue, does not take a FlowFile out of the instance.
    for step in steps.filter(|step| step.version.is_some()) {
        let home = step.instance.as_deref();
        if !is_in(home, name) && !is_in(home.map(without_flow), name) {
            has_entered = false;
        } else if !has_entered && step.replayable {
            has_entered = true;
            entry = Some(step);
        }
    }
    entry
}

/// The connection that is the queue `old`, or that has replaced it: one that leads to
/// the same input of the same processor, or else the only one that the same relationship feeds.
fn successor<'o>(old: QueueName, flowfile: &FlowFile, outline: &'o Outline) -> Option<&'o str> {
    let (relationship, to, input) = match old.kind {
        QueueKind::Connection { relationship, to, input } => (Some(relationship), to, input),
        QueueKind::DeadLetters => (None, old.from, flowfile.attributes.get(ERROR_INPUT)),
        QueueKind::Own(_) => (None, old.from, None),
    };
    let ends = outline.connections().filter_map(|name| match QueueName::parse(name)? {
        QueueName {
            from,
            kind: QueueKind::Connection { relationship: by, to: end, input: at },
            ..
        } => {
            let leads_there = end == to && (at.is_none() || at == input);
            Some((name, from == old.from && Some(by) == relationship, leads_there))
        }
        _ => None,
    });
    let ends: Vec<_> = ends.collect();
    let leading_there = ends.iter().filter(|(.., leads_there)| *leads_there);
    let fed: Vec<_> = ends.iter().filter(|(_, is_fed, _)| *is_fed).collect();
    let only_fed = fed.first().copied().filter(|_| fed.len() == 1);
    leading_there.min_by_key(|(_, is_fed, _)| !is_fed).or(only_fed).map(|(name, ..)| *name)
}

/// A copy of `old` with a new id. The content is copied too, because the history may delete it.
fn copy(
    store: &Store,
    archive: &Archive,
    old: &FlowFile,
    transaction: &mut Transaction,
) -> Result<FlowFile> {
    store.check_room(old.content.len())?;
    let mut writer = ContentWriter::new(store);
    match archive.reader().each_chunk(&old.content, |chunk| writer.push(chunk)) {
        Err(store::Error::Damaged(damage)) => bail!(
            "the history no longer has the content that FlowFile {} had at that step ({}: {})",
            old.id,
            damage.path.display(),
            damage.what
        ),
        other => other?,
    }
    let content = writer.finish(&mut transaction.written)?;
    let entry_date = transaction.time;
    Ok(FlowFile { content, entry_date, ..old.clone_as(store.new_id()) })
}
