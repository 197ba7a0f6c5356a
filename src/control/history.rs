//! The requests that are about the history.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use indexmap::IndexMap;

use super::filter::Matcher;
use super::restore::Restorer;
use super::{Executor, Filter, Replies, Reply, unknown};
use crate::engine::{Outline, QueueKind, QueueName};
use crate::history::{self, Again, Lineage};
use crate::model::FlowFile;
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
        let (lineage, _) =
            history::trace(&archive, history::identify(&archive, id)?, limit as usize)?;
        Ok(Reply::Lineage(lineage))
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
        let (lineage, steps) = history::trace(&archive, history::identify(&archive, id)?, 0)?;
        let Again { queue, flowfile } = chosen(&lineage, steps, step, at)?;
        let (to, outline) = match to {
            Some(to) => (to.to_owned(), self.outline_of(to)?),
            None => self.store.look(|memory| {
                let name =
                    QueueName::parse(&queue).context("the step's queue belongs to no flow")?;
                let outline = Outline::read(memory, name.flow);
                let to = successor(name, &outline).with_context(|| {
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

/// The step with this number, or the last one `at` a processor, or else the first.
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
    let name: fn(&str) -> &str = |by| by.rsplit('/').next().unwrap_or(by);
    let hint = format!("`flowfile lineage {id}` shows its steps");
    let step = match (step, at) {
        (Some(number), _) => (steps.clone().find(|step| step.step == number))
            .with_context(|| format!("FlowFile {id} has no step {number}; {hint}"))?,
        (None, Some(at)) => {
            steps.clone().rfind(|it| it.by == at || name(&it.by) == at).with_context(|| {
                let known = steps.clone().map(|step| name(&step.by));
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

/// The connection that is the queue `old`, or that has replaced it: one that leads to
/// the same processor, or else the only one that the same relationship feeds.
fn successor<'o>(old: QueueName, outline: &'o Outline) -> Option<&'o str> {
    let (relationship, to) = match old.kind {
        QueueKind::Connection { relationship, to } => (Some(relationship), to),
        QueueKind::DeadLetters | QueueKind::Own(_) => (None, old.from),
    };
    let ends = outline.connections().filter_map(|name| match QueueName::parse(name)? {
        QueueName { from, kind: QueueKind::Connection { relationship: by, to: end }, .. } => {
            Some((name, from == old.from && Some(by) == relationship, end == to))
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
