//! What becomes of queues and state when a flow is edited. No edit destroys either.
//!
//! First they follow the processors that say what they `was`. Then the queue of a removed connection
//! 1. moves to the new connection, if its relationship gained exactly one, or one that differs only
//!    in `via`;
//! 2. else drains into its old destination, if that still exists and has the same input;
//! 3. else is parked, until the connection returns.
//!
//! The open bins of a removed merger go to the same processor as its input queue, and go first.

use foldhash::{HashMap, HashSet};

use super::Error;
use super::expand::destination;
use super::outline::{Outline, Standing};
use super::queue_name::{QueueKind, QueueName};
use crate::check::CheckedFlow;
use crate::model::Order;
use crate::processor::sink::OUTBOX;
use crate::processor::wiring::Common;
use crate::processor::{HOLDS_RECORDS, Role};
use crate::store::{self, Memory};

/// What is said of a removed processor whose state holds records.
pub(super) const LEFT_BEHIND: &str = "has left the flow, but its state still holds records; to go on \
    with them, put the processor back, or name it in the `was` of its successor";

#[derive(Default)]
pub(crate) struct Moves {
    /// `(from, to)`.
    pub queues: Vec<(String, String)>,
    pub states: Vec<(String, String)>,
    /// A queue, the number of the processor that empties it, and the order that it had.
    pub drains: Vec<(String, usize, Order)>,
    pub parked: Vec<(String, Order)>,
    /// The processors whose state nothing takes over, each as `FLOW/PROCESSOR` and with its type.
    removed: Vec<(String, String)>,
}

impl Moves {
    /// What happens to the queues called `held` when `flow` replaces the version `before`.
    pub fn plan<'a>(
        flow: &CheckedFlow,
        before: &Outline,
        held: impl Iterator<Item = &'a str>,
    ) -> Self {
        let processors = flow.processors();
        let numbers: HashMap<_, _> =
            processors.iter().map(|it| it.name.as_str()).zip(0..).collect();
        let renames = renames_of(flow);

        let now: HashSet<_> = flow.connections().iter().map(|it| it.queue.as_str()).collect();
        let had = before.connections().filter_map(|name| follow(name, flow.name(), &renames));
        let had: HashSet<_> = had.map(|name| name.to_string()).collect();
        let mut gained: HashMap<_, Vec<&str>> = HashMap::default();
        for name in now.iter().filter(|name| !had.contains(**name)) {
            gained.entry(QueueName::parse(name).and_then(outlet)).or_default().push(name);
        }

        // The processor that a connection's FlowFiles are bound for, and its named input.
        let end_of = |queue: QueueName| {
            let to = queue.to()?;
            let now = numbers.get(to).map(|at| processors[*at].type_name);
            let (end, input) = destination(to, now.or(before.processors.get(to).map(|it| &**it)));
            let end = renames.get(&*end).map_or(end.to_string(), |name| name.to_string());
            Some((end, input.or(queue.input()).map(str::to_owned)))
        };
        let new_queue = |name: QueueName| {
            let end = Some(end_of(name)?);
            let kept = now.get(name.to_string().as_str()).copied();
            kept.or_else(|| successor(gained.get(&outlet(name))?, |it| end_of(it) == end))
        };
        // The one processor, and named input, that now gets all that went to the processor called `name`.
        let replacement = |name: &str| {
            let inputs = before.connections().filter_map(|it| follow(it, flow.name(), &renames));
            let inputs = inputs.filter(|it| it.to() == Some(name));
            let new_end = |old| {
                let new = QueueName::parse(new_queue(old)?)?;
                Some((new.to()?, new.input()))
            };
            let ends: HashSet<_> = inputs.map(new_end).collect();
            ends.iter().next().copied().flatten().filter(|_| ends.len() == 1)
        };
        let has_gone = |name: &str| {
            let was = before.processors.get(name).map(String::as_str);
            numbers.get(name).is_none_or(|at| was.is_some_and(|it| it != processors[*at].type_name))
        };

        let actor = |name: &str| format!("{}/{name}", flow.name());
        let states = renames.iter().map(|(was, name)| (actor(was), actor(name))).collect();
        let mut moves = Self { states, ..Self::default() };
        for (name, type_name) in &before.processors {
            if has_gone(name) && !renames.contains_key(name.as_str()) {
                moves.removed.push((actor(name), type_name.clone()));
            }
        }
        for old in held {
            let Some(name) = follow(old, flow.name(), &renames) else { continue };
            let mut new = name.to_string();
            let order = before.order_of(old);
            match name.kind {
                QueueKind::Connection { to, input, .. } if !now.contains(new.as_str()) => {
                    let takes = |at: &&usize| {
                        let spec = &processors[**at].spec;
                        spec.role != Role::Source && spec.has_input(input)
                    };
                    match (new_queue(name), numbers.get(to).filter(takes)) {
                        (Some(successor), _) => new = successor.to_owned(),
                        (_, Some(at)) => moves.drains.push((new.clone(), *at, order)),
                        _ => moves.parked.push((new.clone(), order)),
                    }
                }
                // Part of an outbox may have been delivered, and only its sink can tell which.
                QueueKind::Own(own) if has_gone(name.from) => {
                    match replacement(name.from).filter(|_| own != OUTBOX) {
                        Some((to, input)) => {
                            let kind = QueueKind::Connection { relationship: own, to, input };
                            new = QueueName { kind, ..name }.to_string();
                            moves.drains.push((new.clone(), numbers[to], order));
                        }
                        None => moves.parked.push((new.clone(), order)),
                    }
                }
                _ => {}
            }
            if old != new {
                moves.queues.push((old.into(), new));
            }
        }
        moves
    }

    /// What `flow` does with what a store holds.
    pub fn in_store(flow: &CheckedFlow, memory: &Memory) -> Self {
        let queues = memory.statuses();
        let held = queues.iter().filter(|queue| queue.depth.count > 0).map(|it| it.name.as_str());
        let mut moves = Self::plan(flow, &Outline::read(memory, flow.name()), held);
        moves.states.retain(|(was, _)| memory.has_state(was));
        moves
    }

    /// Renames the queues and states. None of them may be in use. After an error nothing has
    /// changed.
    pub fn rename(&self, common: &Common) -> store::Result<()> {
        if self.queues.len() + self.states.len() > 0 {
            common.rename(&self.queues, &self.states)?;
        }
        self.queues.iter().for_each(|(from, to)| tracing::info!("the queue {from} is now {to}"));
        for (name, _) in &self.parked {
            tracing::warn!("the queue {name} is parked: nothing in the flow takes from it");
        }
        for (actor, type_name) in &self.removed {
            if common.store.look(|memory| holding_records(memory, actor).any(|it| it == type_name))
            {
                tracing::warn!("{actor} {LEFT_BEHIND}");
            }
        }
        Ok(())
    }

    /// What the store is to remember of `flow` afterwards.
    pub fn outline(&self, flow: &CheckedFlow) -> Outline {
        let mut outline = Outline::of(flow);
        for (name, _, order) in &self.drains {
            outline.add(name.clone(), Standing::Draining, order);
        }
        for (name, order) in &self.parked {
            outline.add(name.clone(), Standing::Parked, order);
        }
        outline
    }
}

/// The types of processor under which the state of `actor` holds records.
pub(super) fn holding_records<'m>(
    memory: &'m Memory,
    actor: &str,
) -> impl Iterator<Item = &'m str> {
    memory.resident_state(actor).filter_map(|(key, _)| {
        str::from_utf8(key.strip_suffix(HOLDS_RECORDS)?.strip_suffix(b"/")?).ok()
    })
}

/// Refuses an edit that moves a connection to another input of a processor which holds records. The
/// records that came through that connection would meet its later ones as partners.
pub(super) fn check_inputs(flow: &CheckedFlow, memory: &Memory) -> Result<(), Error> {
    let before = Outline::read(memory, flow.name());
    let renames = renames_of(flow);
    let had = before.connections().filter_map(|name| follow(name, flow.name(), &renames));
    let had: Vec<_> = had.filter(|name| name.input().is_some()).collect();
    let now = flow.connections().iter().filter_map(|it| QueueName::parse(&it.queue));
    let now: Vec<_> = now.filter(|name| name.input().is_some()).collect();
    for old in &had {
        let same_ends =
            now.iter().filter(|new| outlet(**new) == outlet(*old) && new.to() == old.to());
        let inputs: Vec<_> = same_ends.filter_map(|new| new.input()).collect();
        let (Some(to), Some(old_input), Some(new_input)) = (old.to(), old.input(), inputs.first())
        else {
            continue;
        };
        let was = renames.iter().find(|(_, name)| **name == to).map_or(to, |(was, _)| was);
        let actor = format!("{}/{was}", flow.name());
        if !inputs.contains(&old_input) && holding_records(memory, &actor).next().is_some() {
            let reason = format!(
                "it holds records that came from `{}` to its input `{old_input}`, and that connection \
                 now leads to `{new_input}`; put the connection back until the records have left, or \
                 discard them with `flowfile state reset`",
                old.from
            );
            return Err(Error::Open { processor: actor, reason });
        }
    }
    Ok(())
}

/// The new name of each processor that says what it `was`.
fn renames_of(flow: &CheckedFlow) -> HashMap<&str, &str> {
    let names: HashSet<_> = flow.processors().iter().map(|it| it.name.as_str()).collect();
    let renames = flow.processors().iter().filter_map(|it| Some((it.was.as_deref()?, &*it.name)));
    renames.filter(|(was, _)| !names.contains(was)).collect()
}

/// The name of one of `flow`'s queues, with the new names of its processors.
fn follow<'a>(
    name: &'a str,
    flow: &str,
    renames: &HashMap<&str, &'a str>,
) -> Option<QueueName<'a>> {
    let mut name = QueueName::parse(name).filter(|name| name.flow == flow)?;
    name.from = renames.get(name.from).unwrap_or(&name.from);
    if let QueueKind::Connection { to, .. } = &mut name.kind {
        *to = renames.get(to).unwrap_or(to);
    }
    Some(name)
}

/// The one among the connections that a relationship has `gained`, or else the one that leads to the same end.
fn successor<'a>(gained: &[&'a str], is_end: impl Fn(QueueName) -> bool) -> Option<&'a str> {
    gained
        .iter()
        .copied()
        .find(|name| gained.len() == 1 || QueueName::parse(name).is_some_and(&is_end))
}

/// The processor and the relationship that feed a connection.
fn outlet(name: QueueName<'_>) -> Option<(&str, &str)> {
    match name.kind {
        QueueKind::Connection { relationship, .. } => Some((name.from, relationship)),
        _ => None,
    }
}
