//! The requests that are about queues.

use std::cell::{Cell, OnceCell};
use std::collections::BTreeSet;

use anyhow::{Context as _, Result, bail};

use super::revive::Reviver;
use super::{Filter, Replies, Reply, Target, unknown};
use crate::engine::{Outline, QueueKind, QueueName, Standing};
use crate::expr::{self, Context, Mode, Template};
use crate::flow::words::counted;
use crate::model::{FlowFile, Order};
use crate::processor::refused;
use crate::processor::wiring::DEFAULT_SWAP_THRESHOLD;
use crate::store::{self, Memory, Ranges, Transfer, Written};

/// A [`Filter`], compiled.
pub(super) struct Chooser {
    numbers: Ranges,
    uuids: BTreeSet<uuid::Uuid>,
    condition: Option<Template>,
    now: i64,
}

impl Chooser {
    pub fn new(filter: &Filter) -> Result<Self> {
        let mut numbers = Ranges::default();
        let mut uuids = BTreeSet::new();
        for id in &filter.ids {
            let (first, last) = id.split_once('-').unwrap_or((id, id));
            match (first.parse(), last.parse::<u64>(), id.parse()) {
                (.., Ok(uuid)) => uuids.insert(uuid),
                (Ok(first), Ok(last), _) if first <= last => {
                    numbers.add(first..last.saturating_add(1))
                }
                _ => bail!("{id:?} is neither the number nor the UUID of a FlowFile"),
            };
        }
        let compile = |source: &String| {
            let template =
                Template::parse_as(source, 0, &|_| expr::Parameter::Unknown, Mode::Lenient);
            let template =
                template.map_err(|error| anyhow::anyhow!("in the condition: {}", error.message))?;
            if !template.is_single_expression() {
                bail!(
                    "the condition must be one expression, such as '${{filename:endsWith(\".csv\")}}'"
                );
            }
            Ok(template)
        };
        let condition = filter.condition.as_ref().map(compile).transpose()?;
        Ok(Self { numbers, uuids, condition, now: jiff::Timestamp::now().as_millisecond() })
    }

    /// A FlowFile for which the condition cannot be evaluated is not chosen.
    pub fn chooses(&self, flowfile: &FlowFile) -> bool {
        let context = Context::new(flowfile, self.now, Mode::Lenient);
        let is_named =
            || self.numbers.contains(flowfile.id().0) || self.uuids.contains(&flowfile.uuid());
        (self.numbers.is_empty() && self.uuids.is_empty() || is_named())
            && self.condition.as_ref().is_none_or(|it| it.eval_bool(&context).unwrap_or(false))
    }
}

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

impl Target<'_> {
    /// The flow that the queue called `name` belongs to.
    pub(super) fn outline_of(&self, name: &str) -> Result<Outline> {
        self.store.look(|memory| {
            let known = known_queues(memory);
            match QueueName::parse(name).filter(|_| known.contains(name)) {
                Some(name) => Ok(Outline::read(memory, name.flow)),
                None => Err(unknown(
                    "queue",
                    name,
                    known.iter().map(String::as_str),
                    "`flowfile status` lists them",
                )),
            }
        })
    }

    fn chosen(
        &self,
        queue: &str,
        filter: &Filter,
    ) -> Result<impl Iterator<Item = store::Result<FlowFile>> + use<'_>> {
        let chooser = Chooser::new(filter)?;
        let order = self.outline_of(queue)?.order_of(queue);
        let all = self.store.flowfiles(queue, &order)?;
        Ok(all.filter(move |flowfile| flowfile.as_ref().map_or(true, |it| chooser.chooses(it))))
    }

    pub(super) fn list(
        &self,
        queue: &str,
        filter: &Filter,
        (offset, limit): (u64, u64),
        content: u64,
        replies: Replies,
    ) -> Result<()> {
        let mut reader = self.store.reader();
        for (flowfile, place) in self.chosen(queue, filter)?.zip(0..) {
            let mut flowfile = flowfile?;
            if place >= offset.saturating_add(limit) {
                return replies(Reply::More);
            } else if place < offset {
                continue;
            }
            refused::keep_reports(&mut flowfile);
            replies(Reply::FlowFile((&flowfile).into()))?;
            let start = flowfile.content().slice(0..content.min(flowfile.content().len()));
            let read = reader.each_chunk(&start, |chunk| replies(Reply::Content(chunk.into())));
            match read.map_err(anyhow::Error::downcast) {
                Err(Ok(store::Error::Damaged(damage))) => {
                    replies(Reply::Damaged(damage.to_string()))?
                }
                other => other.map_err(|error| error.map_or_else(|other| other, Into::into))?,
            }
        }
        Ok(())
    }

    pub(super) fn count(&self, queue: &str, filter: &Filter) -> Result<u64> {
        Ok(self
            .chosen(queue, filter)?
            .try_fold(0, |count, flowfile| flowfile.map(|_| count + 1))?)
    }

    pub(super) fn move_to(&self, queue: &str, to: &str, filter: &Filter) -> Result<Reply> {
        let is_connected =
            self.outline_of(to)?.lanes.get(to).is_some_and(|it| it.standing == Standing::Connected);
        if !is_connected && !QueueName::is_dead_letters(to) {
            bail!("{to} is neither a connection of its flow nor a dead-letter queue");
        } else if queue == to {
            bail!("the FlowFiles are in {to} already");
        }
        self.transfer("queue move", queue, Some(to), filter)
    }

    pub(super) fn requeue(&self, queue: &str, filter: &Filter) -> Result<Reply> {
        let outline = self.outline_of(queue)?;
        let name = QueueName::parse(queue).filter(|name| name.kind == QueueKind::DeadLetters);
        let processor =
            name.with_context(|| format!("{queue} holds no dead letters; use `queue move`"))?.from;
        let leads_there = |name: &&str| matches!(QueueName::parse(name).map(|it| it.kind), Some(QueueKind::Connection { to, .. }) if to == processor);
        let input = outline.connections().find(leads_there).with_context(|| {
            format!(
                "no connection of the flow leads to `{processor}`; name a queue with `queue move`"
            )
        })?;
        self.transfer("queue requeue", queue, Some(input), filter)
    }

    pub(super) fn purge(&self, queue: &str, filter: &Filter) -> Result<Reply> {
        self.transfer("queue purge", queue, None, filter)
    }

    fn transfer(
        &self,
        actor: &str,
        from: &str,
        to: Option<&str>,
        filter: &Filter,
    ) -> Result<Reply> {
        let store = self.writable()?;
        let chooser = Chooser::new(filter)?;
        let names: Vec<_> = std::iter::once(from).chain(to).collect();
        let orders: Vec<Order> =
            names.iter().map(|it| Ok(self.outline_of(it)?.order_of(it))).collect::<Result<_>>()?;
        let reviver = to.and_then(|to| Reviver::new(self, from, to));
        let refusals = Cell::new(0);
        let first_refusal = OnceCell::new();
        let refuse = |why: anyhow::Error| {
            refusals.set(refusals.get() + 1);
            first_refusal.get_or_init(|| why);
        };
        let choose = |flowfile: &mut FlowFile, written: &mut Written| {
            chooser.chooses(flowfile)
                && reviver.iter().all(|it| it.revive(flowfile, written).map_err(refuse).is_ok())
        };
        let transfer = Transfer { actor, time: chooser.now, from, to, choose: &choose };
        let count = match self.engine {
            Some((_, flows)) => flows.with_queues(&names, || store.transfer(&transfer))??,
            None => {
                for (name, order) in names.iter().zip(orders) {
                    store.queue(name, order, DEFAULT_SWAP_THRESHOLD)?;
                }
                store.transfer(&transfer)?
            }
        };
        tracing::info!(
            "{actor}: {count} from {from}{}",
            to.map_or(String::new(), |to| format!(" to {to}"))
        );
        if let Some(why) = first_refusal.into_inner() {
            let left = counted(refusals.get(), "FlowFile");
            bail!("{count} went back into the flow, and {left} stayed in {from}: {why:#}");
        }
        Ok(Reply::Changed { count, to: to.map(Into::into) })
    }
}
