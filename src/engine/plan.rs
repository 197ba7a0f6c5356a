//! From a checked flow to what each of its processors needs to run: queues, limits and neighbours.

use std::sync::Arc;
use std::task::Waker;

use foldhash::{HashMap, HashSet};

use super::moves::Moves;
use super::notices::{self, NoticePlan};
use super::pressure::{Limit, Pressure};
use super::queue_name::{QueueKind, QueueName};
use crate::check::{CheckedConnection, CheckedFlow, CheckedProcessor};
use crate::model::Order;
use crate::processor::attempts::Attempts;
use crate::processor::backlog::Upstream;
use crate::processor::wiring::{Common, DEFAULT_SWAP_THRESHOLD, Inlet, Outlet, Wiring};
use crate::processor::{Requirement, Role, Unconnected};
use crate::store::{self, Note, QueueRef};

/// A loop is out of control once one of its queues holds this many times its limit.
const HARD_LIMIT_FACTOR: u64 = 10;
/// The fewest FlowFiles at which that happens.
const LEAST_HARD_LIMIT: u64 = 100_000;

/// The number of a processor among all that an engine has run.
pub(super) type NodeId = usize;

/// The fixed part of a running processor.
pub(super) struct Plan {
    pub flow: Arc<CheckedFlow>,
    /// The processor's number in `flow`.
    pub number: usize,
    pub wiring: Arc<Wiring>,
    /// For the sessions that take from each named input.
    input_wirings: Vec<Arc<Wiring>>,
    pub pressure: Pressure,
    /// The processors that may get input or room from its work.
    pub neighbours: Vec<NodeId>,
    /// Whether it takes from the queue of a connection that was removed.
    pub drains: bool,
    /// Outside loops, this is greater than that of every processor upstream.
    pub rank: usize,
    pub notices: NoticePlan,
}

/// The connections of one processor.
#[derive(Default)]
struct Ports {
    inlets: Vec<Inlet>,
    /// A relationship's number and a queue.
    outputs: Vec<(usize, QueueRef)>,
    exits: Vec<Limit>,
    ahead: Vec<Limit>,
    neighbours: Vec<usize>,
}

/// One loop of a flow.
#[derive(Default)]
struct Loop {
    limits: Vec<Limit>,
    /// Its processors that also take input from outside it.
    entrances: Vec<usize>,
}

impl Plan {
    pub fn processor(&self) -> &CheckedProcessor {
        &self.flow.processors()[self.number]
    }

    /// The wiring for a session that takes from this inlet.
    pub fn wiring_for(&self, inlet: Option<usize>) -> &Arc<Wiring> {
        let input = inlet.and_then(|inlet| self.wiring.inlets[inlet].input);
        input.map_or(&self.wiring, |input| &self.input_wirings[input])
    }

    pub fn holds(&self) -> bool {
        self.wiring.spec.role == Role::Hold
    }

    /// Claims the queues of `flow`, and plans its processors, which have these ids.
    pub fn all(
        flow: &Arc<CheckedFlow>,
        moves: &Moves,
        common: &Arc<Common>,
        ids: &[NodeId],
        waker: impl Fn(NodeId) -> Waker,
    ) -> store::Result<Vec<Self>> {
        let processors = flow.processors();
        let mut ports: Vec<Ports> = processors.iter().map(|_| Ports::default()).collect();
        let mut loops: HashMap<usize, Loop> = HashMap::default();
        let mut queues = vec![Vec::new(); processors.len()];
        for (name, to, order) in &moves.drains {
            let queue = common.queue(name, order, DEFAULT_SWAP_THRESHOLD)?;
            queues[*to].push((None, Upstream { queue: queue.clone(), limit: None }));
            let input = QueueName::parse(name).and_then(QueueName::input);
            let input = input.and_then(|input| processors[*to].spec.input_named(input));
            let inlet =
                Inlet { queue, input, expire_after: None, goes_first: true, hard_limit: None };
            ports[*to].inlets.push(inlet);
        }
        let mut limits = Vec::new();
        for connection in flow.connections() {
            let CheckedConnection { from, to, input, expire_after, .. } = *connection;
            let threshold = connection.swap_threshold as usize;
            let queue = common.queue(&connection.queue, &connection.order, threshold)?;
            let limit = connection.back_pressure.map(|limit| Limit::new(&queue, limit));
            limits.push(limit.clone());
            let upstream = Upstream { queue: queue.clone(), limit: connection.back_pressure };
            queues[to].push((Some(from), upstream));
            let entered = processors[to].in_loop.map(|number| loops.entry(number).or_default());
            let goes_round =
                entered.is_some() && processors[from].in_loop == processors[to].in_loop;
            let hard_limit = limit
                .as_ref()
                .filter(|_| goes_round)
                .map(|limit| limit.count.saturating_mul(HARD_LIMIT_FACTOR).max(LEAST_HARD_LIMIT));
            match entered {
                Some(entered) if goes_round => entered.limits.extend(limit),
                Some(entered) => {
                    entered.entrances.push(to);
                    ports[from].exits.extend(limit);
                }
                None => ports[from].exits.extend(limit),
            }
            ports[from].outputs.push((connection.relationship, queue.clone()));
            ports[from].neighbours.push(to);
            let inlet = Inlet { queue, input, expire_after, goes_first: goes_round, hard_limit };
            ports[to].inlets.push(inlet);
            ports[to].neighbours.push(from);
        }
        for (head, ahead) in super::ahead::connections(flow).into_iter().enumerate() {
            for number in ahead {
                ports[head].ahead.extend(limits[number].clone());
                ports[flow.connections()[number].to].neighbours.push(head);
            }
        }
        for (listener, number) in super::request_path::connections(flow) {
            ports[listener].exits.extend(limits[number].clone());
            ports[flow.connections()[number].to].neighbours.push(listener);
        }
        let loops = loops.into_iter().map(|(at, it)| (at, (Arc::from(it.limits), it.entrances)));
        let loops: HashMap<usize, (Arc<[Limit]>, Vec<usize>)> = loops.collect();
        let ranks = ranks(flow);
        let mut notices = notices::plan(flow, common, ids)?;
        let plan = |(number, mut ports): (usize, Ports)| {
            let in_loop = processors[number].in_loop.and_then(|at| loops.get(&at));
            ports.neighbours.extend(in_loop.into_iter().flat_map(|(_, entrances)| entrances));
            ports.neighbours.sort_unstable();
            ports.neighbours.dedup();
            let waker = waker(ids[number]);
            let in_loop = in_loop.map(|(limits, _)| limits.clone());
            let (notices, reporting) = std::mem::take(&mut notices[number]);
            let wiring = wiring(flow, number, ports.inlets, &ports.outputs, common, waker)?;
            let upstream = upstream(flow, number, &queues);
            let wiring = Wiring { reporting: reporting.map(Arc::new), upstream, ..wiring };
            Ok(Self {
                flow: flow.clone(),
                number,
                input_wirings: input_wirings(&wiring, &processors[number]),
                wiring: wiring.into(),
                pressure: Pressure { exits: ports.exits, in_loop, ahead: ports.ahead },
                neighbours: ports.neighbours.into_iter().map(|at| ids[at]).collect(),
                drains: moves.drains.iter().any(|(_, to, _)| *to == number),
                rank: ranks[number],
                notices,
            })
        };
        ports.into_iter().enumerate().map(plan).collect()
    }
}

pub(super) fn wiring(
    flow: &CheckedFlow,
    number: usize,
    inlets: Vec<Inlet>,
    outputs: &[(usize, QueueRef)],
    common: &Arc<Common>,
    waker: Waker,
) -> store::Result<Wiring> {
    let checked = &flow.processors()[number];
    let name = QueueName { flow: flow.name(), from: &checked.name, kind: QueueKind::DeadLetters };
    let dead_letters = common.queue(&name.to_string(), &Order::Fifo, DEFAULT_SWAP_THRESHOLD)?;
    let mut queues = vec![Vec::new(); checked.spec.relationships.len()];
    outputs.iter().for_each(|(relationship, queue)| queues[*relationship].push(queue.clone()));
    let outlets = queues.into_iter().enumerate().map(|(at, mut queues)| {
        let kept = checked.spec.unconnected(at) == Unconnected::DeadLetter && !checked.dropped[at];
        if queues.is_empty() && kept {
            queues.push(dead_letters.clone());
        }
        let relationship = &checked.spec.relationships[at];
        let dropped = Note::Dropped(relationship.name.to_string());
        Outlet {
            queues,
            dropped,
            keeps_promises: relationship.keeps_promises(),
            feeds_reader: checked.feeds_reader.contains(&at),
            table: checked.shares_table.iter().find(|it| it.0 == at).map_or(at, |it| it.1),
        }
    });
    Ok(Wiring {
        common: common.clone(),
        actor: format!("{}/{}", flow.name(), checked.name),
        name: checked.name.clone(),
        type_name: checked.type_name,
        version: super::version::of(flow),
        mode: flow.mode(),
        spec: checked.spec.clone(),
        input: None,
        batch: checked.batch,
        concurrency: checked.concurrency,
        attempts: Attempts::new(checked.retry.attempts).into(),
        is_scheduled: checked.schedule.is_some(),
        inlets,
        upstream: Vec::new(),
        outlets: outlets.collect(),
        dead_letters,
        reporting: None,
        requires: worth_checking(&checked.requires),
        provides: worth_checking(&checked.provides),
        waker,
        columns: Default::default(),
    })
}

/// The queues from which FlowFiles can get to processor `number`, if it has named inputs. `queues`
/// has those of each processor, each with the processor that feeds it.
fn upstream(
    flow: &CheckedFlow,
    number: usize,
    queues: &[Vec<(Option<usize>, Upstream)>],
) -> Vec<Upstream> {
    let mut all = Vec::new();
    if flow.processors()[number].named_inputs.is_empty() {
        return all;
    }
    let mut seen = HashSet::default();
    let mut waiting = vec![number];
    while let Some(at) = waiting.pop() {
        if seen.insert(at) {
            all.extend(queues[at].iter().map(|(_, queue)| queue.clone()));
            waiting.extend(queues[at].iter().filter_map(|(from, _)| *from));
            waiting.extend(flow.processors()[at].sender);
        }
    }
    all
}

fn input_wirings(wiring: &Wiring, checked: &CheckedProcessor) -> Vec<Arc<Wiring>> {
    let mut all = Vec::new();
    for (number, input) in checked.named_inputs.iter().enumerate() {
        all.push(Arc::new(Wiring {
            input: Some(number),
            spec: wiring.spec.at(Some(number)).into_owned(),
            requires: worth_checking(&input.requires),
            ..wiring.clone()
        }));
    }
    all
}

fn worth_checking(all: &[Requirement]) -> Vec<Requirement> {
    all.iter().filter(|it| !it.is_trivial()).cloned().collect()
}

/// For each processor, those that get its output, through a connection or a broker.
pub(super) fn successors(flow: &CheckedFlow) -> Vec<Vec<usize>> {
    let mut next = vec![Vec::new(); flow.processors().len()];
    flow.connections().iter().for_each(|connection| next[connection.from].push(connection.to));
    for (receiver, processor) in flow.processors().iter().enumerate() {
        processor.sender.into_iter().for_each(|sender| next[sender].push(receiver));
    }
    next
}

/// Each processor's place in reverse postorder.
fn ranks(flow: &CheckedFlow) -> Vec<usize> {
    let mut next = successors(flow);
    let count = next.len();
    let mut ranks = vec![0; count];
    let mut seen = vec![false; count];
    let mut rank = count;
    for start in 0..count {
        if seen[start] {
            continue;
        }
        let mut path = vec![start];
        while let Some(&at) = path.last() {
            seen[at] = true;
            match next[at].pop() {
                Some(to) if seen[to] => {}
                Some(to) => path.push(to),
                None => {
                    rank -= 1;
                    ranks[at] = rank;
                    path.pop();
                }
            }
        }
    }
    ranks
}
