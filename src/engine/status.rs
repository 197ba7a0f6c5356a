//! What the queues of a store hold, and what each is for.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Flows;
use super::expand::ViaRecord;
use super::moves::{LEFT_BEHIND, holding_records};
use super::outline::{Outline, Standing, save_state};
use super::queue_name::{QueueKind, QueueName};
use super::summary::QueueSummary;
use crate::processor::bins::{ALL_QUEUES, OPEN_BINS};
use crate::processor::changes::reason_of;
use crate::processor::wiring::Common;
use crate::store::{self, Memory};

/// This key is in a flow's state if the last engine was not running that flow.
const PARKED: &[u8] = b"parked";

#[derive(Serialize, Deserialize)]
pub(crate) struct Status {
    /// Every connection of the flows as they last ran, and any other queue that holds anything.
    pub queues: Vec<Queue>,
    pub dead_letters: u64,
    /// The processors of a running engine that are retrying after a transient error.
    #[serde(default)]
    pub waiting: Vec<Waiting>,
    /// For each connection with `via` and `by`, this engine's part as it last ran.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub partitions: Vec<Partitions>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Partitions {
    /// The receiver, as `FLOW/PROCESSOR`.
    pub processor: String,
    pub description: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Waiting {
    /// `FLOW/PROCESSOR`.
    pub processor: String,
    pub reason: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Queue {
    #[serde(flatten)]
    pub held: QueueSummary,
    pub role: QueueRole,
    /// The reason of the first dead letter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// For the one entry that sums up a processor's bins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub open_bins: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum QueueRole {
    Connection,
    /// Of a connection that was removed, whose destination is emptying it.
    Draining,
    /// Nothing takes from it since an edit, or since its flow was removed.
    Parked,
    DeadLetters,
    /// A processor's bins, or its outbox.
    Internal,
}

impl Status {
    pub fn of(memory: &Memory) -> Self {
        let mut outlines = Outline::all(memory);
        outlines.retain(|flow, _| memory.state_value(flow, PARKED).is_none());
        let empty = outlines.values().flat_map(Outline::connections).map(QueueSummary::empty);
        let all = empty.chain(QueueSummary::non_empty(memory));
        let by_name: BTreeMap<_, _> = all.map(|it| (it.name.clone(), it)).collect();
        let queue = |(name, held): (String, QueueSummary)| {
            let role = role(&name, &outlines).unwrap_or(QueueRole::Parked);
            let first = memory.first_resident(&name).filter(|_| role == QueueRole::DeadLetters);
            let open_bins = open_bins(&name, memory, &outlines);
            Queue { held, role, reason: first.map(reason_of), open_bins }
        };
        let queues: Vec<_> = by_name.into_iter().map(queue).collect();
        let dead = queues.iter().filter(|queue| queue.role == QueueRole::DeadLetters);
        let dead_letters = dead.map(|queue| queue.held.count).sum();
        let mut partitions = Vec::new();
        for flow in outlines.keys() {
            for record in ViaRecord::all(memory, flow) {
                if let Some((processor, description)) = record.partitions(memory, flow) {
                    partitions.push(Partitions { processor, description });
                }
            }
        }
        let is_left_behind = |actor: &&str| {
            let Some((flow, name)) = actor.split_once('/') else { return false };
            let type_now = outlines.get(flow).and_then(|outline| outline.processors.get(name));
            holding_records(memory, actor).any(|held_by| type_now.is_none_or(|it| it != held_by))
        };
        let left_behind = memory.actors().filter(is_left_behind);
        let waiting = left_behind
            .map(|it| Waiting { processor: it.into(), reason: format!("it {LEFT_BEHIND}") });
        Self { queues, dead_letters, waiting: waiting.collect(), partitions }
    }

    pub fn of_running(flows: &Flows) -> Self {
        let waiting = flows.summary().processors.into_iter().filter_map(|it| {
            Some(Waiting { processor: format!("{}/{}", it.flow, it.name), reason: it.fault? })
        });
        let mut status = flows.store().look(Self::of);
        status.waiting.extend(waiting);
        status
    }
}

/// Records whether the queues of `flow` are parked, so that a stopped store can say so too.
pub(super) fn set_parked(common: &Common, flow: &str, is_parked: bool) -> store::Result<()> {
    save_state(common, flow, vec![(PARKED.into(), is_parked.then(Vec::new))])
}

/// Parks every flow that has run on the store, and is not running now.
pub(super) fn park_absent(flows: &Flows) -> store::Result<()> {
    let running = BTreeSet::from_iter(flows.all().iter().map(|flow| flow.name().to_owned()));
    let mut absent =
        flows.store().look(Outline::all).into_keys().filter(|it| !running.contains(it));
    absent.try_for_each(|flow| set_parked(&flows.common, &flow, true))
}

fn open_bins(queue: &str, memory: &Memory, outlines: &BTreeMap<String, Outline>) -> Option<u64> {
    let name = QueueName::parse(queue).filter(|name| name.kind == QueueKind::Own(ALL_QUEUES))?;
    let type_name = outlines.get(name.flow)?.processors.get(name.from)?;
    let actor = format!("{}/{}", name.flow, name.from);
    let count = memory.state_value(&actor, format!("{type_name}/{OPEN_BINS}").as_bytes())?;
    str::from_utf8(count).ok()?.parse().ok()
}

fn role(queue: &str, outlines: &BTreeMap<String, Outline>) -> Option<QueueRole> {
    let name = QueueName::parse(queue)?;
    if name.kind == QueueKind::DeadLetters {
        return Some(QueueRole::DeadLetters);
    }
    let outline = outlines.get(name.flow)?;
    match outline.lanes.get(queue).map(|lane| lane.standing) {
        Some(Standing::Connected) => Some(QueueRole::Connection),
        Some(Standing::Draining) => Some(QueueRole::Draining),
        None if matches!(name.kind, QueueKind::Own(_)) => Some(QueueRole::Internal),
        _ => None,
    }
}
