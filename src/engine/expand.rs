//! Turns `via` and `lease` into ordinary processors, so that the rest of the engine knows neither.
//!
//! A connection with `via` becomes a queue, a sender, a receiver and another queue. The two ends
//! have a `/` in their names, which no processor of a flow has.
//!
//! A broker may still hold FlowFiles when an edit takes their connection away. So the store keeps a
//! [`Trail`] of each crossing, whose receiver stays in the flow until it has found the broker empty.
//! Each engine does that after its own last send, so the last to change leaves nothing behind.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::queue_name::{QueueKind, QueueName};
use crate::check::{CheckedBroker, CheckedConnection, CheckedFlow, CheckedProcessor, Facts};
use crate::expr::Mode;
use crate::flow::{BackPressure, Retry, Size};
use crate::model::Order;
use crate::processor::broker::{Builder, SourceLease, ViaConnection};
use crate::processor::state::{from_json, to_json};
use crate::processor::wiring::DEFAULT_SWAP_THRESHOLD;
use crate::processor::{Made, Relationship, Requirement, Role, Setup, Spec};
use crate::store::{self, Memory, Store, Transaction};

const SENDER: &str = "ViaSender";
const RECEIVER: &str = "ViaReceiver";
/// An engine takes this fraction of a connection's limits from the broker. What it has taken is
/// out of the others' reach, even while it is down.
const SHARE_DIVISOR: u64 = 10;
/// The longest wait between two tries to reach a broker.
const MAX_BACKOFF: Duration = Duration::from_secs(2);

/// A flow as the engine runs it.
pub(crate) struct Expanded {
    pub flow: Arc<CheckedFlow>,
    /// The crossings that the flow has.
    pub current: Vec<Trail>,
    /// Earlier ones whose receivers still run.
    pub draining: Vec<Trail>,
    /// Earlier ones that have lost their service or their destination.
    pub stranded: Vec<Trail>,
}

/// What the store remembers of a crossing.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Trail {
    pub service: String,
    from: String,
    relationship: String,
    to: String,
    /// What `to` is called now.
    pub into: String,
}

impl Expanded {
    /// `earlier` are the crossings that `flow` has had, and `old` is its version that is running.
    pub fn of(flow: &Arc<CheckedFlow>, earlier: Vec<Trail>, old: Option<&CheckedFlow>) -> Self {
        let (current, draining, stranded) = Default::default();
        let mut expanded = Self { flow: flow.clone(), current, draining, stranded };
        for (number, source) in flow.processors().iter().enumerate() {
            if let Some(broker) = source.lease.as_deref().and_then(|name| flow.broker(name)) {
                lease(Arc::make_mut(&mut expanded.flow), number, broker);
            }
        }
        for (number, connection) in flow.connections().iter().enumerate() {
            if let Some(broker) = connection.via.as_deref().and_then(|name| flow.broker(name)) {
                expanded.cross(number, broker);
            }
        }
        for trail in earlier {
            if expanded.current.iter().all(|it| it.receiver() != trail.receiver()) {
                let broker = flow.broker(&trail.service).or_else(|| old?.broker(&trail.service));
                expanded.drain(trail, broker);
            }
        }
        expanded
    }

    /// Connection `number` ends at a new sender, and a new one leads on from a receiver.
    fn cross(&mut self, number: usize, broker: &CheckedBroker) {
        let flow = Arc::make_mut(&mut self.flow);
        let whole = CheckedConnection { via: None, ..flow.connections()[number].clone() };
        let from = &flow.processors()[whole.from];
        let to = &flow.processors()[whole.to];
        let trail = Trail {
            service: broker.name.clone(),
            from: from.name.clone(),
            relationship: from.spec.relationships[whole.relationship].name.to_string(),
            to: to.name.clone(),
            into: to.name.clone(),
        };
        let in_loop = from.in_loop.filter(|_| from.in_loop == to.in_loop);
        let expects = if flow.mode() == Mode::Strict { expectations(&whole) } else { Vec::new() };
        let via = ViaConnection {
            limit: whole.back_pressure,
            expects,
            is_left: false,
            ..trail.via(flow)
        };
        let [sender, receiver] = ends(flow, &trail, via, broker, &whole.facts);
        let sends = add(flow, CheckedProcessor { in_loop, ..sender });
        let receives = add(flow, CheckedProcessor { in_loop, sender: Some(sends), ..receiver });
        let back_pressure = match in_loop {
            // There a full connection stops the entrances, and not the receiver.
            Some(_) => whole.back_pressure,
            None => Some(share(whole.back_pressure.unwrap_or_default())),
        };
        let outbound = named(flow, CheckedConnection { to: sends, ..whole.clone() });
        let inbound = CheckedConnection { from: receives, relationship: 0, back_pressure, ..whole };
        let inbound = named(flow, inbound);
        let (_, connections) = flow.parts_mut();
        connections[number] = outbound;
        connections.push(inbound);
        self.current.push(trail);
    }

    /// Keeps the receiver of a crossing that is gone.
    fn drain(&mut self, trail: Trail, broker: Option<&CheckedBroker>) {
        let heir = |it: &CheckedProcessor| {
            it.spec.role != Role::Source
                && [Some(&it.name), it.was.as_ref()].contains(&Some(&trail.into))
        };
        let (Some(broker), Some(to)) = (broker, self.flow.processors().iter().position(heir))
        else {
            return self.stranded.push(trail);
        };
        let flow = Arc::make_mut(&mut self.flow);
        let CheckedProcessor { name: into, input: facts, .. } = flow.processors()[to].clone();
        let [_, receiver] = ends(flow, &trail, trail.via(flow), broker, &facts);
        let inbound = CheckedConnection {
            from: add(flow, receiver),
            relationship: 0,
            to,
            queue: String::new(),
            name: None,
            type_name: None,
            facts,
            back_pressure: Some(share(BackPressure::default())),
            order: Order::Fifo,
            swap_threshold: DEFAULT_SWAP_THRESHOLD as u64,
            expire_after: None,
            via: None,
            contract: Vec::new(),
        };
        let inbound = named(flow, inbound);
        flow.parts_mut().1.push(inbound);
        flow.keep_broker(broker);
        self.draining.push(Trail { into, ..trail });
    }

    /// Has the store remember the crossings. No receiver that has changed may be running.
    pub fn save(&self, store: &Store, now: i64) -> store::Result<()> {
        let flow = self.flow.name();
        for trail in &self.stranded {
            tracing::warn!(
                "`{}` may still hold FlowFiles of {}, which wait there until the flow has that \
                 service and `{}` again; `flowfile state reset {flow}/{}` forgets them",
                trail.service,
                trail.queue(flow),
                trail.into,
                trail.receiver()
            );
        }
        for trail in self.current.iter().chain(&self.draining) {
            let actor = &format!("{flow}/{}", trail.receiver());
            let value = Some(to_json(trail));
            if store.state(actor, &Trail::key()) != value {
                let state = vec![(Trail::key(), value)];
                match store.commit(Transaction { actor, time: now, state, ..Default::default() }) {
                    // Starting needs no room.
                    Err(store::Error::NoRoom(_)) => {}
                    other => other?,
                }
            }
        }
        Ok(())
    }
}

impl Trail {
    /// The crossings of the flow called `flow` whose brokers may hold anything.
    pub fn all(memory: &Memory, flow: &str) -> Vec<Self> {
        let key = Self::key();
        let is_ours = |it: &&str| it.split('/').next() == Some(flow);
        let mut actors: Vec<_> = memory.actors().filter(is_ours).collect();
        actors.sort_unstable();
        let entries = actors.into_iter().flat_map(|actor| memory.state(actor));
        entries.filter(|entry| entry.0 == key).filter_map(|entry| from_json(entry.1).ok()).collect()
    }

    /// What its queue would be called without `via`.
    pub fn queue(&self, flow: &str) -> String {
        let kind = QueueKind::Connection { relationship: &self.relationship, to: &self.to };
        QueueName { flow, from: &self.from, kind }.to_string()
    }

    fn key() -> Vec<u8> {
        format!("{RECEIVER}/{}", ViaConnection::KEY).into_bytes()
    }

    fn receiver(&self) -> String {
        self.end("receive")
    }

    /// `SERVICE/VERB/FROM/TO`, with the relationship after `FROM` unless it is `success`.
    fn end(&self, verb: &str) -> String {
        let relationship = Some(&*self.relationship).filter(|it| *it != Relationship::SUCCESS);
        let parts = [&*self.service, verb, &*self.from].into_iter().chain(relationship);
        let escaped = |part: &str| {
            part.replace('%', "%25").replace('.', "%2E").replace('/', "%2F").replace(':', "%3A")
        };
        parts.map(|part| escaped(part) + "/").collect::<String>() + &self.to
    }

    /// The crossing as it is once the flow no longer has it.
    fn via(&self, flow: &CheckedFlow) -> ViaConnection {
        let identity = [flow.name(), &self.from, &self.relationship, &self.to].map(String::from);
        let service = self.service.clone();
        ViaConnection { service, identity, limit: None, expects: Vec::new(), is_left: true }
    }
}

/// The processor that FlowFiles are bound for, if the one called `name` is a sender; else `name`.
pub(super) fn destination(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

fn lease(flow: &mut CheckedFlow, number: usize, broker: &CheckedBroker) {
    let name = flow.name().to_owned();
    let source = &mut flow.parts_mut().0[number];
    let lease = SourceLease {
        service: broker.name.clone(),
        flow: name,
        processor: source.name.clone(),
        was: source.was.clone(),
        type_name: source.type_name,
    };
    let broker = broker.broker.clone();
    let config = source.config.clone();
    let build =
        move |setup: &Setup| broker.clone().leased(lease.clone(), config.clone().processor(setup));
    source.config = Arc::new(Made(source.spec.clone(), build));
}

/// The connection's own `type`, and the type of every other attribute that the checker knows.
/// Each processor checks for itself that what it needs is there.
fn expectations(connection: &CheckedConnection) -> Vec<Requirement> {
    let known = connection.facts.attributes().filter(|(name, _)| *name != "uuid");
    let typed = known.map(|(name, fact)| Requirement {
        name: name.into(),
        ty: fact.ty.clone(),
        optional: true,
    });
    connection.contract.iter().cloned().chain(typed).filter(|it| !it.is_trivial()).collect()
}

fn ends(
    flow: &CheckedFlow,
    trail: &Trail,
    via: ViaConnection,
    broker: &CheckedBroker,
    facts: &Facts,
) -> [CheckedProcessor; 2] {
    let fingerprint = broker.fingerprint.and(&format!("{via:?}"));
    let [sender, receiver] = broker.broker.clone().ends(via);
    let queue = trail.queue(flow.name());
    let service = &trail.service;
    let end = |name, type_name, spec: Spec, description, build: Builder| CheckedProcessor {
        name,
        was: None,
        description: Some(description),
        fingerprint,
        type_name,
        config: Arc::new(Made(spec.clone(), move |_: &Setup| build())),
        dropped: vec![false; spec.relationships.len()],
        provides: Vec::new(),
        requires: Vec::new(),
        input: facts.clone(),
        outputs: vec![facts.clone(); spec.relationships.len()],
        spec,
        schedule: None,
        concurrency: 1,
        batch: None,
        retry: Retry { max_backoff: crate::flow::Duration(MAX_BACKOFF), ..Retry::default() },
        in_loop: None,
        lease: None,
        sender: None,
    };
    let sink = Spec::sink(Relationship::success());
    let source = Spec::source([Relationship::success()]);
    let sends = format!("Hands the FlowFiles of {queue} to `{service}`.");
    let receives = format!("Takes this engine's share of {queue} from `{service}`.");
    [
        end(trail.end("send"), SENDER, sink, sends, sender),
        end(trail.receiver(), RECEIVER, source, receives, receiver),
    ]
}

fn add(flow: &mut CheckedFlow, processor: CheckedProcessor) -> usize {
    flow.parts_mut().0.push(processor);
    flow.processors().len() - 1
}

/// `connection`, with the queue that its ends call for.
fn named(flow: &CheckedFlow, connection: CheckedConnection) -> CheckedConnection {
    let from = &flow.processors()[connection.from];
    let to = &flow.processors()[connection.to].name;
    let relationship = from.spec.relationships[connection.relationship].name.as_str();
    let kind = QueueKind::Connection { relationship, to };
    let queue = QueueName { flow: flow.name(), from: &from.name, kind }.to_string();
    CheckedConnection { queue, ..connection }
}

fn share(limit: BackPressure) -> BackPressure {
    BackPressure {
        count: NonZeroU64::new(limit.count.get() / SHARE_DIVISOR).unwrap_or(NonZeroU64::MIN),
        size: Size(limit.size.bytes() / SHARE_DIVISOR),
    }
}
