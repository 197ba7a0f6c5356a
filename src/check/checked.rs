//! A flow that has passed the check, with all that the engine needs to run it.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::brokers::CheckedBroker;
use super::facts::Facts;
use super::graph::{Graph, Known};
use super::instances::{self, CheckedInstance};
use super::propagate::Solution;
use super::shape::Shape;
use crate::expr::Mode;
use crate::flow::read::Here;
use crate::flow::services::ServiceName;
use crate::flow::settings::{PlainOrder, WordOr};
use crate::flow::types::Typed;
use crate::flow::{
    BackPressure, Definition, Fingerprint, Frozen, Name, Retry, Schedule, Source, Spanned,
};
use crate::model::{AttrType, Fields, Order};
use crate::processor::{AnyConfig, Requirement, Spec, input_label};

/// How many FlowFiles a queue keeps in memory, unless its connection says otherwise.
const DEFAULT_SWAP_THRESHOLD: u64 = 20_000;

/// A flow with no errors. Only the checker makes one.
#[derive(Clone)]
pub struct CheckedFlow {
    name: String,
    description: Option<String>,
    source: Arc<Source>,
    mode: Mode,
    hash: [u8; 32],
    frozen: Arc<Frozen>,
    processors: Vec<CheckedProcessor>,
    connections: Vec<CheckedConnection>,
    brokers: Vec<CheckedBroker>,
    instances: Vec<CheckedInstance>,
    /// The numbers of the processors that may have had one of several names, with those names.
    earlier_names: Vec<(usize, Vec<String>)>,
}

/// One processor of a [`CheckedFlow`].
#[derive(Clone)]
pub(crate) struct CheckedProcessor {
    /// Its name, which holds no `.` or `:`. In a sub-flow it follows the instance's name and a `/`.
    pub name: String,
    /// Its earlier name.
    pub was: Option<String>,
    /// What the flow says that it is for.
    pub description: Option<String>,
    /// Equal in two versions of a flow if its own settings are. Its `input` can still differ.
    pub fingerprint: Fingerprint,
    /// The name of its type.
    pub type_name: &'static str,
    /// Its properties.
    pub config: Arc<dyn AnyConfig>,
    /// What it declares. Relationships go by their numbers in this.
    pub spec: Spec,
    /// For each relationship, whether `drop` names it. None that is dropped is connected.
    pub dropped: Vec<bool>,
    /// What it promises on each relationship that
    /// [keeps promises](crate::processor::Relationship::keeps_promises). The engine must check this.
    pub provides: Vec<Requirement>,
    /// What it needs of each input. Only a FlowFile that was queued under another version of the
    /// flow can fail these. Empty in a lenient flow.
    pub requires: Vec<Requirement>,
    /// What is known of its input.
    pub input: Facts,
    /// For each named input. A processor that has any has its `requires` here.
    pub named_inputs: Vec<CheckedInput>,
    /// What is known on each relationship, `provides` included. It holds in a strict flow, for a
    /// FlowFile that came in as `input` says.
    pub outputs: Vec<Facts>,
    /// When it runs.
    pub schedule: Option<Schedule>,
    /// How many of its batches may run at once.
    pub concurrency: usize,
    /// The most FlowFiles in one transaction, if the flow says.
    pub batch: Option<usize>,
    /// How a transient error is retried. `max_backoff` is at least `backoff`.
    pub retry: Retry,
    /// The loop that it is in. A connection is part of a loop if both its ends have that number.
    pub in_loop: Option<usize>,
    /// The service by which it runs on one engine at a time.
    pub lease: Option<String>,
    /// For the receiver that the engine makes of a `via`, the number of its sender.
    pub(crate) sender: Option<usize>,
    /// The relationships whose content a record reader gets, sooner or later.
    pub(crate) feeds_reader: Vec<usize>,
    /// Each relationship that writes records to the same processor as an earlier one, with that one.
    pub(crate) shares_table: Vec<(usize, usize)>,
}

/// One named input of a [`CheckedProcessor`].
#[derive(Clone)]
pub(crate) struct CheckedInput {
    pub facts: Facts,
    /// See [`CheckedProcessor::requires`].
    pub requires: Vec<Requirement>,
}

impl CheckedProcessor {
    /// What is known at one named `input`, or with `None` on all its ways in.
    pub fn facts_at(&self, input: Option<usize>) -> &Facts {
        input.map_or(&self.input, |input| &self.named_inputs[input].facts)
    }

    /// What is known of the records at each named input.
    pub fn input_fields(&self) -> Vec<Fields> {
        self.named_inputs.iter().map(|input| input.facts.fields().clone()).collect()
    }

    /// Its name, and that of its named `input`, as a connection's `to` has them.
    pub fn label(&self, input: Option<usize>) -> String {
        input_label(&self.name, self.spec.input_name(input))
    }
}

/// One connection of a [`CheckedFlow`].
#[derive(Clone)]
pub(crate) struct CheckedConnection {
    /// The number of the processor that feeds it.
    pub from: usize,
    /// The number of that processor's relationship.
    pub relationship: usize,
    /// The number of the processor that takes from it.
    pub to: usize,
    /// The number of that processor's named input.
    pub input: Option<usize>,
    /// `FLOW/FROM.RELATIONSHIP:TO`, with `.INPUT` for a named input, which no other queue has.
    pub queue: String,
    /// The label that the flow gives it.
    pub name: Option<String>,
    /// The name of its type, if that is one of the flow's `types`.
    pub type_name: Option<String>,
    /// What is known of its FlowFiles.
    pub facts: Facts,
    /// Its limits, if it has any.
    pub back_pressure: Option<BackPressure>,
    /// Which FlowFile goes first.
    pub order: Order,
    /// How many FlowFiles stay in memory.
    pub swap_threshold: u64,
    /// The age at which a FlowFile is dropped.
    pub expire_after: Option<Duration>,
    /// The service that shares its FlowFiles among engines.
    pub via: Option<String>,
    /// With `via`, the attributes whose equal values go to one engine, sorted and each once.
    pub by: Option<Vec<String>>,
    /// The attributes of its type.
    pub(crate) contract: Vec<Requirement>,
}

impl CheckedFlow {
    /// Its name, which holds no `/` or `:`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it says that it is for.
    pub fn description(&self) -> Option<&str> {
        self.description.as_deref()
    }

    /// Its file, as that was given.
    pub fn file(&self) -> &Path {
        self.source.path()
    }

    /// The rules that its expressions follow.
    pub(crate) fn mode(&self) -> Mode {
        self.mode
    }

    /// The SHA-256 of its definition and of its parameters' values, without secrets. Comments and
    /// layout make no difference.
    pub(crate) fn hash(&self) -> [u8; 32] {
        self.hash
    }

    /// What the store keeps of it.
    pub(crate) fn frozen(&self) -> &Frozen {
        &self.frozen
    }

    /// Its processors, in the order of the file.
    pub(crate) fn processors(&self) -> &[CheckedProcessor] {
        &self.processors
    }

    /// Its connections, in the order of the file.
    pub(crate) fn connections(&self) -> &[CheckedConnection] {
        &self.connections
    }

    /// Its services that `via` and `lease` can name.
    pub(crate) fn brokers(&self) -> &[CheckedBroker] {
        &self.brokers
    }

    /// Its instances of sub-flows, at every depth. Each comes after the one around it.
    pub(crate) fn instances(&self) -> &[CheckedInstance] {
        &self.instances
    }

    /// Where a processor and the instances around it each have a `was`, chooses the name that `existed`.
    pub(crate) fn choose_earlier_names(&mut self, existed: impl Fn(&str) -> bool) {
        for (number, names) in &self.earlier_names {
            if let Some(name) = names.iter().find(|name| existed(name)) {
                self.processors[*number].was = Some(name.clone());
            }
        }
    }

    pub(crate) fn broker(&self, name: &str) -> Option<&CheckedBroker> {
        self.brokers.iter().find(|it| it.name == name)
    }

    /// Keeps a broker of an earlier version, unless this one has its own of that name.
    pub(crate) fn keep_broker(&mut self, broker: &CheckedBroker) {
        if self.broker(&broker.name).is_none() {
            self.brokers.push(broker.clone());
        }
    }

    /// For the engine and for a flow test, which replace some processors and add others.
    pub(crate) fn parts_mut(
        &mut self,
    ) -> (&mut Vec<CheckedProcessor>, &mut Vec<CheckedConnection>) {
        (&mut self.processors, &mut self.connections)
    }

    /// `None` if parameters without values left a part of the graph unknown.
    pub(super) fn new(
        definition: &Definition,
        graph: Graph,
        shape: &Shape,
        solution: Solution,
        requirements: Vec<Vec<Vec<Requirement>>>,
    ) -> Option<Self> {
        let name = definition.flow.name.to_string();
        let connections = solution.wires.into_iter().enumerate();
        let connections = connections.map(|(wire, facts)| connection(&name, &graph, wire, facts));
        let connections: Vec<_> = connections.collect::<Option<_>>()?;
        let instances = instances::of(definition, &graph);
        let earlier = graph.steps.iter().map(|step| step.was.clone()).enumerate();
        let earlier_names = earlier.filter(|(_, names)| names.len() > 1).collect();
        let facts = solution.inputs.into_iter().zip(solution.named_inputs).zip(solution.outputs);
        let steps = graph.steps.into_iter().zip(facts).zip(requirements).zip(&shape.loop_of);
        let processors = steps.map(|(((step, facts), mut requirements), in_loop)| {
            let ((input, named), outputs) = facts;
            let requires = if named.is_empty() { requirements.pop()? } else { Vec::new() };
            let named = named.into_iter().zip(requirements);
            let (Known { type_name, config, spec }, written) = (step.known?, step.written);
            let mut retry = written.retry;
            retry.max_backoff = retry.max_backoff.max(retry.backoff);
            Some(CheckedProcessor {
                name: step.name.to_string(),
                was: step.was.into_iter().next(),
                description: written.description.clone(),
                fingerprint: step
                    .entry
                    .map_or_else(|| Fingerprint::of(type_name), Here::fingerprint),
                type_name,
                config,
                spec,
                dropped: step.dropped,
                provides: written.provides.iter().map(promise).collect(),
                requires,
                input,
                named_inputs: named
                    .map(|(facts, requires)| CheckedInput { facts, requires })
                    .collect(),
                outputs,
                schedule: written.schedule.clone(),
                concurrency: written.concurrency.as_ref().map_or(1, |it| it.get()),
                batch: written.batch.map(NonZeroUsize::get),
                retry,
                in_loop: *in_loop,
                lease: written.lease.as_ref().map(ServiceName::full_name),
                sender: None,
                feeds_reader: Vec::new(),
                shares_table: Vec::new(),
            })
        });
        let mut processors: Vec<_> = processors.collect::<Option<_>>()?;
        super::formulas::choose(&mut processors, &connections);
        super::records::complete(&mut processors, &connections);
        super::scripts::complete(&mut processors, &connections, graph.cx.lenient.get());
        Some(Self {
            name,
            description: definition.flow.description.clone(),
            source: Arc::clone(&graph.cx.source),
            mode: if graph.cx.lenient.get() { Mode::Lenient } else { Mode::Strict },
            hash: definition.hash(),
            frozen: definition.freeze().into(),
            processors,
            connections,
            brokers: graph.brokers,
            instances,
            earlier_names,
        })
    }
}

fn promise((name, typed): (&Name, &Spanned<Typed>)) -> Requirement {
    Requirement { name: name.to_string(), ty: typed.ty.clone(), optional: typed.optional }
}

fn connection(flow: &str, graph: &Graph, index: usize, facts: Facts) -> Option<CheckedConnection> {
    let wire = &graph.wires[index];
    let relationship = &graph.relationship(index)?.name;
    let from = graph.steps[wire.from].name;
    let to = graph.steps[wire.to].label(wire.input);
    Some(CheckedConnection {
        from: wire.from,
        relationship: wire.relationship?,
        to: wire.to,
        input: wire.input,
        queue: format!("{flow}/{from}.{relationship}:{to}"),
        name: wire.setting(|it| it.name.clone()),
        type_name: wire.types.iter().find_map(|it| it.name).map(Name::to_string),
        back_pressure: match wire.setting(|it| it.back_pressure.as_ref()) {
            None => Some(BackPressure::default()),
            Some(WordOr::Map(limits)) => Some(*limits),
            Some(WordOr::Word(_)) => None,
        },
        order: match wire.setting(|it| it.order.as_ref()) {
            None | Some(WordOr::Word(PlainOrder::Fifo)) => Order::Fifo,
            Some(WordOr::Word(PlainOrder::Oldest)) => Order::Oldest,
            Some(WordOr::Word(PlainOrder::Newest)) => Order::Newest,
            Some(WordOr::Map(by)) => Order::Attribute {
                name: by.attribute.to_string(),
                compare_as: match facts.type_of(&by.attribute) {
                    Some(AttrType::Float) => AttrType::Decimal,
                    ty => ty.map_or(AttrType::String, |ty| ty.base().clone()),
                },
                descending: by.descending,
            },
        },
        swap_threshold: wire
            .setting(|it| it.swap_threshold)
            .map_or(DEFAULT_SWAP_THRESHOLD, u64::from),
        expire_after: wire.setting(|it| it.expire_after).map(|age| age.0),
        via: wire.setting(|it| it.via.as_ref()).map(ServiceName::full_name),
        by: super::partitions::by_of(wire),
        contract: wire.types.iter().flat_map(|it| &it.contract.attributes).map(promise).collect(),
        facts,
    })
}
