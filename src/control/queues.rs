//! The requests that are about queues.

use std::cell::{Cell, OnceCell};
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail};

use super::filter::Matcher;
use super::instances::{Instances, is_in};
use super::restore::{Restorer, leads_to};
use super::{Executor, Filter, Replies, Reply, unknown};
use crate::engine::erasure::REDACTION;
use crate::engine::{Outline, QueueKind, QueueName, Standing};
use crate::flow::words::{counted, listed};
use crate::model::FlowFile;
use crate::processor::wiring::DEFAULT_SWAP_THRESHOLD;
use crate::processor::{ERROR_INPUT, refused};
use crate::store::{self, Memory, Transfer, Written};

/// Every queue that holds anything, or that a flow has.
fn known_queues(memory: &Memory) -> BTreeSet<String> {
    let held = memory.statuses().into_iter().filter(|it| it.depth.count > 0);
    let mut names: BTreeSet<_> = held.map(|queue| queue.name).collect();
    for (flow, outline) in Outline::all(memory) {
        let dead = |from: &String| {
            QueueName { flow: &flow, from, kind: QueueKind::DeadLetters }.to_string()
        };
        names.extend(outline.processors.keys().map(dead).chain(outline.lanes.into_keys()));
    }
    names
}

impl Executor<'_> {
    /// The queue called `name`. `FLOW/INSTANCE.failure` gives those of the instance's dead-letter
    /// queues that hold anything, and `FLOW/PROCESSOR[bins]` those of the processor's bins.
    fn queues_named(&self, name: &str) -> Result<Vec<String>> {
        let known = self.store.look(known_queues).into_iter();
        let bins: Vec<_> = known.filter(|it| it != name && QueueName::shown(it) == name).collect();
        if !bins.is_empty() {
            return Ok(bins);
        }
        let Err(unknown) = self.outline_of(name) else { return Ok(vec![name.into()]) };
        if let Some(queues) = name.strip_suffix(".failure").and_then(|it| self.held_by(it)) {
            return Ok(queues.into_iter().filter(|it| QueueName::is_dead_letters(it)).collect());
        }
        let Some(queues) = self.held_by(name) else { return Err(unknown) };
        let held = if queues.is_empty() {
            "its queues are empty".into()
        } else {
            format!("its FlowFiles are in {}", listed(queues, "and"))
        };
        bail!(
            "{name} is an instance of a sub-flow, not a queue; {held}; \
             `{name}.failure` stands for all its dead letters"
        )
    }

    /// The queues of the instance `name` that hold anything. `None` if there is no such instance.
    fn held_by(&self, name: &str) -> Option<Vec<String>> {
        self.store.look(|memory| {
            let instances = Instances::of(memory);
            let is_own = |queue: &String| is_in(instances.of_queue(queue).as_deref(), name);
            known_queues(memory).into_iter().find(is_own)?;
            let held = memory.statuses().into_iter().filter(|it| it.depth.count > 0);
            let mut held: Vec<_> =
                held.map(|it| QueueName::shown(&it.name)).filter(is_own).collect();
            held.sort();
            held.dedup();
            Some(held)
        })
    }

    /// The flow that the queue called `name` belongs to.
    pub(super) fn outline_of(&self, name: &str) -> Result<Outline> {
        self.store.look(|memory| {
            let known = known_queues(memory);
            let Some(parsed) = QueueName::parse(name).filter(|_| known.contains(name)) else {
                let instances = Instances::of(memory);
                let homes: BTreeSet<_> =
                    known.iter().filter_map(|it| instances.of_queue(it)).collect();
                let known: BTreeSet<_> = known.iter().map(|it| QueueName::shown(it)).collect();
                let known = known.iter().chain(&homes).map(String::as_str);
                bail!(unknown("queue", name, known, "`flowfile status` lists the queues"));
            };
            Ok(Outline::read(memory, parsed.flow))
        })
    }

    /// Runs `change` while no processor uses the queues called `names`.
    pub(super) fn with_queues<T>(
        &self,
        names: &[&str],
        change: impl FnOnce() -> store::Result<T>,
    ) -> Result<T> {
        if let Some((_, flows)) = self.engine {
            return Ok(flows.with_queues(names, change)??);
        }
        for name in names {
            let order = self.outline_of(name)?.order_of(name);
            self.writable()?.queue(name, order, DEFAULT_SWAP_THRESHOLD)?;
        }
        Ok(change()?)
    }

    fn matching(
        &self,
        queue: &str,
        filter: &Filter,
    ) -> Result<impl Iterator<Item = store::Result<FlowFile>> + use<'_>> {
        let matcher = Matcher::new(filter)?;
        let mut all = Vec::new();
        for queue in self.queues_named(queue)? {
            let order = self.outline_of(&queue)?.order_of(&queue);
            all.push(self.store.flowfiles(&queue, &order)?);
        }
        let all = all.into_iter().flatten();
        Ok(all.filter(move |flowfile| flowfile.as_ref().map_or(true, |it| matcher.matches(it))))
    }

    pub(super) fn list(
        &self,
        queue: &str,
        filter: &Filter,
        positions: std::ops::Range<u64>,
        content: u64,
        replies: Replies,
    ) -> Result<()> {
        let mut reader = self.store.reader();
        for (flowfile, position) in self.matching(queue, filter)?.zip(0..) {
            let mut flowfile = flowfile?;
            if position >= positions.end {
                return replies(Reply::More);
            } else if position < positions.start {
                continue;
            }
            refused::keep_reports(&mut flowfile);
            replies(Reply::FlowFile((&flowfile).into()))?;
            let start = flowfile.content().slice(0..content.min(flowfile.content().len()));
            if let Err(error) = reader.each_chunk(&start, |it| replies(Reply::Content(it.into()))) {
                let Some(store::Error::Damaged(damage)) = error.downcast_ref() else {
                    return Err(error);
                };
                replies(Reply::Damaged(damage.to_string()))?;
            }
        }
        Ok(())
    }

    pub(super) fn count(&self, queue: &str, filter: &Filter) -> Result<Reply> {
        let count = self.matching(queue, filter)?.try_fold(0, |count, it| it.map(|_| count + 1))?;
        Ok(Reply::Count(count))
    }

    pub(super) fn move_to(&self, queue: &str, to: &str, filter: &Filter) -> Result<Reply> {
        let is_connected =
            self.outline_of(to)?.lanes.get(to).is_some_and(|it| it.standing == Standing::Connected);
        if !is_connected && !QueueName::is_dead_letters(to) {
            bail!("{to} is neither a connection of its flow nor a dead-letter queue");
        } else if queue == to {
            bail!("the FlowFiles are already in {to}");
        }
        let mut count = 0;
        for from in self.queues_named(queue)?.iter().filter(|from| *from != to) {
            count += self.transfer("queue move", from, Some(to), filter)?;
        }
        Ok(Reply::Changed { count, to: Some(to.into()) })
    }

    /// `name` is a dead-letter queue, or an instance with or without `.failure`.
    pub(super) fn requeue(&self, name: &str, filter: &Filter) -> Result<Reply> {
        let instance = name.strip_suffix(".failure").unwrap_or(name);
        let queues = self.held_by(instance).filter(|_| self.outline_of(name).is_err());
        let Some(queues) = queues else {
            let (count, to) = self.requeue_one(name, filter)?;
            return Ok(Reply::Changed { count, to });
        };
        // The filter is checked even if there is nothing to requeue.
        Matcher::new(filter)?;
        let mut count = 0;
        let mut failures = Vec::new();
        for queue in queues.iter().filter(|it| QueueName::is_dead_letters(it)) {
            if self.matching(queue, filter)?.next().is_none() {
                continue;
            }
            match self.requeue_one(queue, filter) {
                Ok((requeued, _)) => count += requeued,
                Err(error) => failures.push(format!("{queue}: {error:#}")),
            }
        }
        if !failures.is_empty() {
            let failures = failures.join("\n  ");
            let all = counted(count as usize, "FlowFile");
            bail!("requeued {all}, but dead letters remain in these queues:\n  {failures}");
        }
        Ok(Reply::Changed { count, to: None })
    }

    /// How many went back, and the queue that they went to unless there were several.
    fn requeue_one(&self, queue: &str, filter: &Filter) -> Result<(u64, Option<String>)> {
        let outline = self.outline_of(queue)?;
        let name = QueueName::parse(queue).filter(|name| name.kind == QueueKind::DeadLetters);
        let Some(QueueName { from: processor, .. }) = name else {
            bail!("{queue} is not a dead-letter queue; use `queue move`");
        };
        // One connection for each of the processor's inputs.
        let mut inputs = BTreeMap::new();
        for connection in outline.connections() {
            if let Some(name) = QueueName::parse(connection).filter(|it| leads_to(*it, processor)) {
                inputs.entry(name.input()).or_insert(connection);
            }
        }
        if inputs.is_empty() {
            bail!("no connection of the flow leads to `{processor}`; use `queue move`");
        }
        let mut count = 0;
        let mut used = Vec::new();
        for (&input, &to) in &inputs {
            let moved = self.transfer_from(input, "queue requeue", queue, Some(to), filter)?;
            count += moved;
            used.extend((moved > 0 || input.is_none()).then_some(to));
        }
        if !inputs.contains_key(&None) {
            for flowfile in self.matching(queue, filter)? {
                if !inputs.contains_key(&flowfile?.attributes.get(ERROR_INPUT)) {
                    bail!(
                        "{count} went back into the flow, but {queue} has dead letters whose \
                         `{ERROR_INPUT}` names no input of `{processor}`; use `queue move` for those"
                    );
                }
            }
        }
        Ok((count, used.first().filter(|_| used.len() == 1).map(|to| to.to_string())))
    }

    /// Deletes FlowFiles from their queue, and then erases them from every file of the store.
    pub(super) fn purge(&self, queue: &str, filter: &Filter) -> Result<Reply> {
        let store = self.writable()?;
        let queues = self.queues_named(queue)?;
        let was_due = store.is_erasure_due()?;
        let erasure = store.begin_erasure()?;
        let mut count = 0;
        let purged = queues.iter().try_for_each(|queue| {
            count += self.transfer("queue purge", queue, None, filter)?;
            anyhow::Ok(())
        });
        if count > 0 || was_due && purged.is_ok() {
            let all = counted(count as usize, "FlowFile");
            let risk = "the store's files may hold purged data until the next purge or start";
            erasure.finish(REDACTION).with_context(|| format!("purged {all}, but {risk}"))?;
            purged?;
        } else {
            let cancelled = erasure.cancel();
            purged?;
            cancelled?;
        }
        Ok(Reply::Changed { count, to: None })
    }

    fn transfer(&self, actor: &str, from: &str, to: Option<&str>, filter: &Filter) -> Result<u64> {
        self.transfer_from(None, actor, from, to, filter)
    }

    /// With an `input`, takes only the dead letters that failed at that named input.
    fn transfer_from(
        &self,
        input: Option<&str>,
        actor: &str,
        from: &str,
        to: Option<&str>,
        filter: &Filter,
    ) -> Result<u64> {
        let store = self.writable()?;
        let matcher = Matcher::new(filter)?;
        let restorer = to.and_then(|to| Restorer::new(self, from, to));
        let refusals = Cell::new(0);
        let first_refusal = OnceCell::new();
        let refuse = |why: anyhow::Error| {
            refusals.set(refusals.get() + 1);
            first_refusal.get_or_init(|| why);
        };
        let choose = |flowfile: &mut FlowFile, written: &mut Written| {
            (input.is_none() || flowfile.attributes.get(ERROR_INPUT) == input)
                && matcher.matches(flowfile)
                && restorer.iter().all(|it| it.restore(flowfile, written).map_err(refuse).is_ok())
        };
        let transfer = Transfer { actor, time: matcher.now, from, to, choose: &choose };
        let names: Vec<_> = std::iter::once(from).chain(to).collect();
        let count = self.with_queues(&names, || store.transfer(&transfer))?;
        let destination = to.map_or(String::new(), |to| format!(" to {to}"));
        tracing::info!("{actor}: {count} from {from}{destination}");
        if let Some(why) = first_refusal.into_inner() {
            let left = counted(refusals.get(), "FlowFile");
            bail!("{count} went back into the flow, and {left} stayed in {from}: {why:#}");
        }
        Ok(count)
    }
}
