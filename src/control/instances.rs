//! The instances of sub-flows in a store, whether or not an engine is running.
//!
//! A connection belongs to the instance of the step that it leads to, since its FlowFiles wait for
//! that step. Any other queue belongs to the instance of the step that fills it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::diagram::groups::{instance_of, is_inside, levels};
use crate::engine::{Outline, QueueName, QueueRole, Status};
use crate::store::Memory;

/// Finds the instance of a step or a queue. Every name starts with `FLOW/`.
pub(super) struct Instances(BTreeMap<String, Outline>);

/// One instance in `status`. Its lists and its sums include the instances inside it.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct InstanceStatus {
    /// `FLOW/INSTANCE`.
    pub name: String,
    pub steps: Vec<String>,
    pub queues: Vec<String>,
    /// How many FlowFiles its queues hold that are not dead letters.
    pub queued: u64,
    pub dead_letters: u64,
    /// How many of the queued FlowFiles are in parked queues.
    pub parked: u64,
    pub bytes: u64,
    pub swapped: u64,
    pub set_aside: u64,
    /// How many of its steps are retrying after a transient error.
    pub waiting: u64,
}

impl Instances {
    pub fn of(memory: &Memory) -> Self {
        Self(Outline::all(memory))
    }

    pub fn of_step(&self, name: &str) -> Option<String> {
        let (flow, step) = name.split_once('/')?;
        let type_name = self.0.get(flow).and_then(|it| it.processors.get(step));
        instance_of(flow, step, type_name.map(String::as_str))
    }

    pub fn of_queue(&self, name: &str) -> Option<String> {
        let queue = QueueName::parse(name)?;
        self.of_step(&format!("{}/{}", queue.flow, queue.to().unwrap_or(queue.from)))
    }

    /// Every instance of the flows as they last ran, and any other that holds anything, by name.
    pub fn sum_up(&self, status: &Status) -> Vec<InstanceStatus> {
        let mut all: BTreeMap<String, InstanceStatus> = BTreeMap::new();
        let mut add = |home: Option<String>, change: &dyn Fn(&mut InstanceStatus)| {
            for name in home.iter().flat_map(|home| levels(home)) {
                let new = || InstanceStatus { name: name.into(), ..InstanceStatus::default() };
                change(all.entry(name.into()).or_insert_with(new));
            }
        };
        let connections = status.queues.iter().filter(|it| it.role == QueueRole::Connection);
        let flows = connections.filter_map(|it| Some(QueueName::parse(&it.held.name)?.flow));
        let flows: BTreeSet<_> = flows.collect();
        for (flow, outline) in self.0.iter().filter(|(flow, _)| flows.contains(flow.as_str())) {
            for step in outline.processors.keys().map(|step| format!("{flow}/{step}")) {
                add(self.of_step(&step), &|it| it.steps.push(step.clone()));
            }
        }
        for queue in &status.queues {
            let held = &queue.held;
            add(self.of_queue(&held.name), &|it| {
                it.queues.push(held.name.clone());
                match queue.role {
                    QueueRole::DeadLetters => it.dead_letters += held.count,
                    _ => it.queued += held.count,
                }
                if queue.role == QueueRole::Parked {
                    it.parked += held.count;
                }
                it.bytes += held.bytes;
                it.swapped += held.swapped;
                it.set_aside += held.set_aside;
            });
        }
        for waiting in &status.waiting {
            add(self.of_step(&waiting.processor), &|it| it.waiting += 1);
        }
        all.into_values().collect()
    }
}

/// Whether what belongs to `home` is in `instance`, at any depth.
pub(super) fn is_in(home: Option<&str>, instance: &str) -> bool {
    home.is_some_and(|home| home == instance || is_inside(home, instance))
}
