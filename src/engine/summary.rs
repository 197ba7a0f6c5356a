//! What an engine has done, and what it holds.

use std::time::Duration;

use indexmap::IndexMap;

use super::meter::Meter;
use super::node::{Node, Wait};
use super::queue_name::QueueName;
use crate::processor::Role;
use crate::store::Memory;

/// An engine's work since it started.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// Every processor, by the name of its flow and then in the order of that file.
    pub processors: Vec<ProcessorSummary>,
    /// Every queue that holds anything, those of flows that are not running included.
    pub queues: Vec<QueueSummary>,
    /// How long it has run.
    pub elapsed: Duration,
    /// Whether it ended by itself, and not because it was stopped.
    pub finished: bool,
}

/// One processor's part in a [`Summary`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProcessorSummary {
    /// The name of its flow.
    pub flow: String,
    /// Its name.
    pub name: String,
    /// The name of its type.
    pub type_name: &'static str,
    /// Its place in the flow.
    pub(crate) role: Role,
    /// How many FlowFiles it took from its connections.
    pub taken: u64,
    /// Each of its relationships.
    pub sent: Vec<Sent>,
    /// How many FlowFiles expired while they waited for it.
    pub expired: u64,
    /// How many dead letters it created.
    pub dead_letters: u64,
    /// The reason of the first dead letter.
    pub reason: Option<String>,
    /// How many problems it reported that stopped no work.
    pub problems: u64,
    /// The error that it is retrying after, or gave up on.
    pub fault: Option<String>,
    /// Whether it gave up.
    pub gave_up: bool,
    /// The full queue that keeps it from its work.
    pub blocked_by: Option<String>,
    pub(crate) meter: Meter,
}

/// The FlowFiles that left a processor by one relationship.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sent {
    /// The relationship.
    pub relationship: String,
    /// How many, not counting the clones of a fan-out.
    pub count: u64,
    /// Where they went.
    pub fate: Fate,
}

/// Where a relationship leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fate {
    /// To one or more connections.
    Connected,
    /// Out of the store.
    Dropped,
    /// To the dead-letter queue.
    DeadLetters,
}

/// One queue at one moment.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct QueueSummary {
    /// Its name.
    pub name: String,
    /// How many FlowFiles it holds.
    pub count: u64,
    /// The size of their content.
    pub bytes: u64,
    /// How many of them are in swap files.
    pub swapped: u64,
    /// How many more are in damaged swap files, which wait for salvage.
    pub set_aside: u64,
}

impl Summary {
    /// How many FlowFiles the sources have created.
    pub fn received(&self) -> u64 {
        self.sent_by(Role::Source)
    }

    /// How many the sinks have delivered.
    pub fn delivered(&self) -> u64 {
        self.sent_by(Role::Sink)
    }

    /// How many the store holds that are not dead letters.
    pub fn queued(&self) -> u64 {
        self.queues.iter().map(|queue| queue.count).sum::<u64>() - self.dead_letters()
    }

    /// How many dead letters the store holds, those of earlier runs included.
    pub fn dead_letters(&self) -> u64 {
        self.queues.iter().filter(|queue| queue.is_dead_letters()).map(|queue| queue.count).sum()
    }

    fn sent_by(&self, role: Role) -> u64 {
        let processors = self.processors.iter().filter(|it| it.role == role);
        processors.filter_map(|it| it.sent.first()).map(|sent| sent.count).sum()
    }
}

impl QueueSummary {
    pub(super) fn empty(name: &str) -> Self {
        Self { name: name.into(), count: 0, bytes: 0, swapped: 0, set_aside: 0 }
    }

    /// The queues that hold any FlowFiles. A processor's bins are added up.
    pub(super) fn non_empty(memory: &Memory) -> impl Iterator<Item = Self> + use<> {
        let mut shown = IndexMap::new();
        for queue in memory.statuses().iter().filter(|it| it.depth.count + it.set_aside > 0) {
            let name = QueueName::shown(&queue.name);
            let sum = shown.entry(name).or_insert_with_key(|name| Self::empty(name));
            sum.count += queue.depth.count;
            sum.bytes += queue.depth.bytes;
            sum.swapped += queue.swapped;
            sum.set_aside += queue.set_aside;
        }
        shown.into_values()
    }

    /// Whether it is a processor's dead-letter queue.
    pub fn is_dead_letters(&self) -> bool {
        QueueName::is_dead_letters(&self.name)
    }
}

impl ProcessorSummary {
    pub(super) fn new(node: &Node) -> Self {
        let wiring = &node.plan.wiring;
        let tally = &node.tally;
        let sent = wiring.outlets.iter().enumerate().map(|(at, outlet)| Sent {
            relationship: wiring.spec.relationships[at].name.to_string(),
            count: tally.sent.get(at).copied().unwrap_or(0),
            fate: match outlet.queues.first() {
                None => Fate::Dropped,
                Some(queue) if *queue == wiring.dead_letters => Fate::DeadLetters,
                Some(_) => Fate::Connected,
            },
        });
        Self {
            flow: node.plan.flow.name().to_owned(),
            name: wiring.name.clone(),
            type_name: wiring.type_name,
            role: wiring.spec.role,
            taken: tally.taken - tally.expired,
            sent: sent.collect(),
            expired: tally.expired,
            dead_letters: tally.dead_letters,
            reason: tally.reason.clone(),
            problems: node.problems,
            fault: node.retries.as_ref().map(|retries| retries.message.clone()),
            gave_up: node.wait == Wait::GaveUp,
            blocked_by: node.blocked_by().map(Into::into),
            meter: node.meter,
        }
    }
}
