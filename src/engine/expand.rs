//! Turns `via` and `lease` into ordinary processors, so that the rest of the engine knows neither.
//!
//! A connection with `via` becomes a queue, a sender, a receiver and another queue. The two ends
//! are named `SERVICE/send/...` and `SERVICE/receive/...`. With `by`, the broker has other queues, and
//! so the receiver has another name: `SERVICE/receive-by/...`.
//!
//! A broker may still hold FlowFiles when an edit removes their connection. So the store keeps a
//! [`ViaRecord`] of each `via` connection, and the receiver stays in the flow until it finds the
//! broker empty. Each engine checks after its own last send, so the last engine to reload leaves
//! nothing behind.

use std::borrow::Cow;
use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::outline::save_state;
use super::queue_name::{QueueKind, QueueName};
use crate::check::{CheckedBroker, CheckedConnection, CheckedFlow, CheckedProcessor, Facts};
use crate::expr::Mode;
use crate::flow::{BackPressure, Retry, Size};
use crate::model::Order;
use crate::processor::broker::{Builder, SourceLease, ViaConnection};
use crate::processor::state::{from_json, to_json};
use crate::processor::wiring::{Common, DEFAULT_SWAP_THRESHOLD};
use crate::processor::{Made, Relationship, Requirement, Role, Setup, Spec, input_label};
use crate::store::{self, Memory};

const SENDER: &str = "ViaSender";
const RECEIVER: &str = "ViaReceiver";
/// An engine takes this fraction of a connection's limits from the broker. Other engines cannot get
/// the FlowFiles that it has taken, even while it is down.
const SHARE_DIVISOR: u64 = 10;
/// The longest wait between two tries to reach a broker.
const MAX_BACKOFF: Duration = Duration::from_secs(2);

/// A flow as the engine runs it.
pub(crate) struct Expanded {
    pub flow: Arc<CheckedFlow>,
    /// The flow's `via` connections.
    pub current: Vec<ViaRecord>,
    /// Removed `via` connections whose receivers still run.
    pub draining: Vec<ViaRecord>,
    /// Removed `via` connections whose service or destination is gone too.
    pub stranded: Vec<ViaRecord>,
}

/// What the store remembers of a `via` connection.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ViaRecord {
    pub service: String,
    from: String,
    relationship: String,
    to: String,
    /// The named input of `to`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    input: Option<String>,
    /// Whether the connection has `by`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_keyed: bool,
    /// What `to` is called now.
    pub into: String,
}

impl Expanded {
    /// `earlier` are the `via` connections that `flow` has had, and `old` is its running version.
    pub fn of(flow: &Arc<CheckedFlow>, earlier: Vec<ViaRecord>, old: Option<&CheckedFlow>) -> Self {
        let [current, draining, stranded] = Default::default();
        let mut expanded = Self { flow: flow.clone(), current, draining, stranded };
        for (number, source) in flow.processors().iter().enumerate() {
            if let Some(broker) = source.lease.as_deref().and_then(|name| flow.broker(name)) {
                lease(Arc::make_mut(&mut expanded.flow), number, broker);
            }
        }
        for (number, connection) in flow.connections().iter().enumerate() {
            if let Some(broker) = connection.via.as_deref().and_then(|name| flow.broker(name)) {
                expanded.split_at_broker(number, broker);
            }
        }
        for record in earlier {
            if expanded.current.iter().all(|it| it.receiver() != record.receiver()) {
                let broker = flow.broker(&record.service).or_else(|| old?.broker(&record.service));
                expanded.drain(record, broker);
            }
        }
        expanded
    }

    /// Ends connection `number` at a new sender, and adds a connection from a new receiver.
    fn split_at_broker(&mut self, number: usize, broker: &CheckedBroker) {
        let flow = Arc::make_mut(&mut self.flow);
        let mut whole = CheckedConnection { via: None, ..flow.connections()[number].clone() };
        let by = whole.by.take();
        let from = &flow.processors()[whole.from];
        let to = &flow.processors()[whole.to];
        let record = ViaRecord {
            service: broker.name.clone(),
            from: from.name.clone(),
            relationship: from.spec.relationships[whole.relationship].name.to_string(),
            to: to.name.clone(),
            input: to.spec.input_name(whole.input).map(Into::into),
            is_keyed: by.is_some(),
            into: to.name.clone(),
        };
        let in_loop = from.in_loop.filter(|_| from.in_loop == to.in_loop);
        let expects = if flow.mode() == Mode::Strict { expectations(&whole) } else { Vec::new() };
        let limit = whole.back_pressure;
        let via = ViaConnection { by, limit, expects, is_left: false, ..record.via(flow) };
        let [sender, receiver] = ends(flow, &record, via, broker, &whole.facts);
        let sends = add(flow, CheckedProcessor { in_loop, ..sender });
        let receives = add(flow, CheckedProcessor { in_loop, sender: Some(sends), ..receiver });
        let back_pressure = match in_loop {
            // In a loop, a full connection stops the inputs to the loop, and not the receiver.
            Some(_) => whole.back_pressure,
            None => Some(share(whole.back_pressure.unwrap_or_default())),
        };
        let outbound = named(flow, CheckedConnection { to: sends, input: None, ..whole.clone() });
        let inbound = CheckedConnection { from: receives, relationship: 0, back_pressure, ..whole };
        let inbound = named(flow, inbound);
        let (_, connections) = flow.parts_mut();
        connections[number] = outbound;
        connections.push(inbound);
        self.current.push(record);
    }

    /// Keeps the receiver of a `via` connection that was removed.
    fn drain(&mut self, record: ViaRecord, broker: Option<&CheckedBroker>) {
        let is_destination = |it: &CheckedProcessor| {
            it.spec.role != Role::Source
                && it.spec.has_input(record.input.as_deref())
                && [Some(&it.name), it.was.as_ref()].contains(&Some(&record.into))
        };
        let to = self.flow.processors().iter().position(is_destination);
        let Some((broker, to)) = broker.zip(to) else { return self.stranded.push(record) };
        let flow = Arc::make_mut(&mut self.flow);
        let destination = &flow.processors()[to];
        let input = record.input.as_deref().and_then(|name| destination.spec.input_named(name));
        let into = destination.name.clone();
        let facts = destination.facts_at(input).clone();
        let [_, receiver] = ends(flow, &record, record.via(flow), broker, &facts);
        let sender = keyed_sender(&self.current, &record, &into)
            .and_then(|name| flow.processors().iter().position(|processor| processor.name == name));
        let (to, input) = sender.map_or((to, input), |sender| (sender, None));
        let inbound = CheckedConnection {
            from: add(flow, receiver),
            relationship: 0,
            to,
            input,
            queue: String::new(),
            name: None,
            type_name: None,
            facts,
            back_pressure: Some(share(BackPressure::default())),
            order: Order::Fifo,
            swap_threshold: DEFAULT_SWAP_THRESHOLD as u64,
            expire_after: None,
            via: None,
            by: None,
            contract: Vec::new(),
        };
        let inbound = named(flow, inbound);
        flow.parts_mut().1.push(inbound);
        flow.keep_broker(broker);
        self.draining.push(ViaRecord { into, ..record });
    }

    /// Records the `via` connections in the store. No receiver that has changed may be running.
    pub fn save(&self, common: &Common) -> store::Result<()> {
        let flow = self.flow.name();
        for record in &self.stranded {
            tracing::warn!(
                "`{}` may still hold FlowFiles of {}; to receive them, put that service and the \
                 processor `{}` back in the flow; to forget them, run `flowfile state reset {flow}/{}`",
                record.service,
                record.queue(flow),
                record.into,
                record.receiver()
            );
        }
        for record in self.current.iter().chain(&self.draining) {
            let actor = &format!("{flow}/{}", record.receiver());
            save_state(common, actor, vec![(ViaRecord::key(), Some(to_json(record)))])?;
        }
        Ok(())
    }
}

impl ViaRecord {
    /// The `via` connections of the flow called `flow` whose brokers may hold FlowFiles.
    pub fn all(memory: &Memory, flow: &str) -> Vec<Self> {
        let key = Self::key();
        let actors = memory.actors().filter(|actor| actor.split('/').next() == Some(flow));
        actors.filter_map(|actor| from_json(memory.state_value(actor, &key)?).ok()).collect()
    }

    /// The receiver's full name, and what it last said of its partitions.
    pub fn partitions(&self, memory: &Memory, flow: &str) -> Option<(String, String)> {
        let actor = format!("{flow}/{}", self.receiver());
        let key = format!("{RECEIVER}/{}", ViaConnection::PARTITIONS_KEY);
        let text = String::from_utf8_lossy(memory.state_value(&actor, key.as_bytes())?).into();
        Some((actor, text))
    }

    /// What its queue would be called without `via`.
    pub fn queue(&self, flow: &str) -> String {
        let kind = QueueKind::Connection {
            relationship: &self.relationship,
            to: &self.to,
            input: self.input.as_deref(),
        };
        QueueName { flow, from: &self.from, kind }.to_string()
    }

    fn key() -> Vec<u8> {
        format!("{RECEIVER}/{}", ViaConnection::KEY).into_bytes()
    }

    fn receiver(&self) -> String {
        self.end(if self.is_keyed { "receive-by" } else { "receive" })
    }

    /// `SERVICE/VERB/FROM/TO`, with the relationship after `FROM` unless it is `success`, and
    /// a named input after `TO`.
    fn end(&self, verb: &str) -> String {
        let relationship = Some(&*self.relationship).filter(|it| *it != Relationship::SUCCESS);
        let parts = [&*self.service, verb, &*self.from].into_iter().chain(relationship);
        let escaped = |part: &str| {
            part.replace('%', "%25").replace('.', "%2E").replace('/', "%2F").replace(':', "%3A")
        };
        parts.map(|part| escaped(part) + "/").collect::<String>()
            + &self.target().replace('/', "%2F").replace('.', "%2E")
    }

    /// `TO`, or `TO.INPUT`.
    fn target(&self) -> String {
        input_label(&self.to, self.input.as_deref())
    }

    /// The connection as it is after the flow has dropped it.
    fn via(&self, flow: &CheckedFlow) -> ViaConnection {
        let identity =
            [flow.name(), &self.from, &self.relationship, &self.target()].map(String::from);
        let service = self.service.clone();
        let by = self.is_keyed.then(Vec::new);
        ViaConnection { service, identity, by, limit: None, expects: Vec::new(), is_left: true }
    }
}

/// The name of the sender with `by` that now leads where the `removed` connection led. What the broker
/// still holds must go through that sender, to reach the engine that has its key.
fn keyed_sender(current: &[ViaRecord], removed: &ViaRecord, into: &str) -> Option<String> {
    let leads_there = |it: &&ViaRecord| it.is_keyed && it.to == into && it.input == removed.input;
    let has_other_start =
        |it: &&ViaRecord| it.from != removed.from || it.relationship != removed.relationship;
    current.iter().filter(leads_there).min_by_key(has_other_start).map(|it| it.end("send"))
}

/// The processor and named input that FlowFiles are bound for, if the one called `name` is a sender; else `name`.
/// A step of a sub-flow can have the same form of name, so its type decides where that is known.
pub(super) fn destination<'a>(
    name: &'a str,
    type_name: Option<&str>,
) -> (Cow<'a, str>, Option<&'a str>) {
    match name.rsplit_once('/') {
        Some((start, to)) if type_name.map_or(start.contains("/send/"), |it| it == SENDER) => {
            let (to, input) = to.rsplit_once("%2E").map_or((to, None), |(to, it)| (to, Some(it)));
            (to.replace("%2F", "/").into(), input)
        }
        _ => (name.into(), None),
    }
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
    record: &ViaRecord,
    via: ViaConnection,
    broker: &CheckedBroker,
    facts: &Facts,
) -> [CheckedProcessor; 2] {
    let fingerprint = broker.fingerprint.and(&format!("{via:?}"));
    let [sender, receiver] = broker.broker.clone().ends(via);
    let queue = record.queue(flow.name());
    let service = &record.service;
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
        named_inputs: Vec::new(),
        outputs: vec![facts.clone(); spec.relationships.len()],
        spec,
        schedule: None,
        concurrency: 1,
        batch: None,
        retry: Retry { max_backoff: crate::flow::Duration(MAX_BACKOFF), ..Retry::default() },
        in_loop: None,
        lease: None,
        sender: None,
        feeds_reader: Vec::new(),
        shares_table: Vec::new(),
    };
    let sink = Spec::sink(Relationship::success());
    let source = Spec::source([Relationship::success()]);
    let sends = format!("Hands the FlowFiles of {queue} to `{service}`.");
    let receives = format!("Takes this engine's share of {queue} from `{service}`.");
    [
        end(record.end("send"), SENDER, sink, sends, sender),
        end(record.receiver(), RECEIVER, source, receives, receiver),
    ]
}

fn add(flow: &mut CheckedFlow, processor: CheckedProcessor) -> usize {
    flow.parts_mut().0.push(processor);
    flow.processors().len() - 1
}

/// `connection`, with the queue that its ends call for.
fn named(flow: &CheckedFlow, connection: CheckedConnection) -> CheckedConnection {
    let from = &flow.processors()[connection.from];
    let to = &flow.processors()[connection.to];
    let input = to.spec.input_name(connection.input);
    let relationship = from.spec.relationships[connection.relationship].name.as_str();
    let kind = QueueKind::Connection { relationship, to: &to.name, input };
    let queue = QueueName { flow: flow.name(), from: &from.name, kind }.to_string();
    CheckedConnection { queue, ..connection }
}

fn share(limit: BackPressure) -> BackPressure {
    BackPressure {
        count: NonZeroU64::new(limit.count.get() / SHARE_DIVISOR).unwrap_or(NonZeroU64::MIN),
        size: Size(limit.size.bytes() / SHARE_DIVISOR),
    }
}
