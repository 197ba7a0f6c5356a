//! Runs a flow in isolation. Feeders put FlowFiles in, and taps record the FlowFiles that pass.

use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use super::mock::Mock;
use super::stand_ins::{DrySink, Feeder, Sample, Tap, Tapped};
use crate::check::{CheckedConnection, CheckedFlow, CheckedProcessor};
use crate::engine::{self, Engine, Settings, Summary};
use crate::model::Order;
use crate::processor::notices::NoticeSource;
use crate::processor::wiring::{Clock, DEFAULT_SWAP_THRESHOLD};
use crate::processor::{Made, Processor, Relationship, Role, Setup, Spec, Transform, Unconnected};
use crate::store::disk::Volume;

/// How the name of an added processor starts. No name in a flow has a `/`.
const OWN: &str = "test/";

/// A relationship of a processor, by their numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Outlet {
    pub processor: usize,
    pub relationship: usize,
}

impl Outlet {
    pub fn of(connection: &CheckedConnection) -> Self {
        Self { processor: connection.from, relationship: connection.relationship }
    }
}

/// Where FlowFiles can be watched.
#[derive(Clone, Copy, Debug)]
pub(super) enum Probe {
    From(Outlet),
    /// On all the connections into this processor.
    Into(usize),
}

pub(super) struct Harness {
    flow: CheckedFlow,
    /// Milliseconds since 1970.
    now: i64,
    feeders: Vec<(Outlet, Feeder)>,
    taps: Vec<(Probe, Arc<Tap>)>,
    mocks: Vec<(usize, Arc<Mock>)>,
}

impl Harness {
    pub fn new(flow: CheckedFlow, now: i64) -> Self {
        Self { flow, now, feeders: Vec::new(), taps: Vec::new(), mocks: Vec::new() }
    }

    /// Whether the processor with this name was added by the harness.
    pub fn is_own(name: &str) -> bool {
        name.starts_with(OWN)
    }

    /// Sends `samples` into the connections from `outlet`. A source that is fed creates nothing itself.
    pub fn feed(&mut self, outlet: Outlet, samples: Vec<Sample>) {
        self.feeders.push((outlet, Feeder(samples.into())));
    }

    /// Replaces a processor that calls out with `mock`.
    pub fn mock(&mut self, processor: usize, mock: Arc<Mock>) {
        self.mocks.push((processor, mock));
    }

    /// Adds a tap. A FlowFile that would become a dead letter at `probe` goes to the tap instead.
    pub fn tap(&mut self, probe: Probe, most_kept: usize) {
        self.taps.push((probe, Arc::new(Tap { most_kept, seen: Default::default() })));
    }

    /// Whether FlowFiles pass `probe` in the same order on every run: only one path leads
    /// there, and no FlowFile can overtake another on that path.
    pub fn has_one_order(&self, mut probe: Probe) -> bool {
        let processors = self.flow.processors();
        let connections = self.flow.connections();
        let is_source = |outlet: Outlet| processors[outlet.processor].spec.role == Role::Source;
        // The walk upstream ends, since a loop is entered where two connections meet.
        for _ in 0..=2 * processors.len() {
            probe = match probe {
                Probe::Into(processor) => {
                    let mut inputs = connections.iter().filter(|it| it.to == processor);
                    match (inputs.next(), inputs.next()) {
                        (None, _) => return true,
                        (Some(only), None) if only.order == Order::Fifo => {
                            Probe::From(Outlet::of(only))
                        }
                        _ => return false,
                    }
                }
                Probe::From(from) => match self.feeders.iter().filter(|it| it.0 == from).count() {
                    0 if processors[from.processor].concurrency > 1 => return false,
                    0 => Probe::Into(from.processor),
                    // FlowFiles from upstream could mix with the ones that are fed in here.
                    fed => return fed == 1 && (self.feeders.len() == 1 || is_source(from)),
                },
            };
        }
        false
    }

    /// Runs the flow to its end on a new store in `folder`, and tells what each tap saw.
    pub fn run(
        &self,
        volume: Volume,
        folder: &Path,
        timeout: Duration,
    ) -> Result<(Summary, Vec<Tapped>), engine::Error> {
        let mut settings = Settings {
            data_dir: folder.into(),
            once: true,
            threads: 1,
            give_up_after: Duration::ZERO,
            ..Settings::default()
        };
        settings.store.disk_reserve = 0;
        let engine =
            Engine::open_on([self.test_flow()], &settings, volume, Clock::Fixed(self.now))?;
        let handle = engine.handle();
        let (running, ended) = mpsc::channel::<()>();
        let summary = std::thread::scope(|scope| {
            scope.spawn(move || {
                if ended.recv_timeout(timeout) == Err(mpsc::RecvTimeoutError::Timeout) {
                    handle.stop();
                }
            });
            let _running = running;
            engine.run()
        })?;
        let seen = self.taps.iter().map(|(_, tap)| std::mem::take(&mut *tap.seen.lock()));
        Ok((summary, seen.collect()))
    }

    /// The flow with its stand-ins, taps and feeders.
    fn test_flow(&self) -> CheckedFlow {
        let mut flow = self.flow.clone();
        let (processors, connections) = flow.parts_mut();
        connections.iter_mut().for_each(|connection| connection.via = None);
        for (number, processor) in processors.iter_mut().enumerate() {
            let mock = self.mocks.iter().find(|it| it.0 == number).map(|it| Arc::clone(&it.1));
            let is_fed = self.feeders.iter().any(|(outlet, _)| outlet.processor == number);
            // `on_failure` reaches nothing outside, and the engine knows it by its config.
            if is_fed || NoticeSource::rules_of(&*processor.config).is_none() {
                cut_off(processor, is_fed, mock);
            }
        }
        for (probe, tap) in &self.taps {
            let tap = Arc::clone(tap);
            let spec = Spec::sink(Relationship::success());
            let to = add(processors, spec, move |_| Arc::clone(&tap).into_processor());
            match *probe {
                Probe::From(outlet) => {
                    let spec = &mut processors[outlet.processor].spec;
                    spec.relationships[outlet.relationship].has_tapped_dead_letters =
                        self.leads_to_dead_letters(outlet);
                    connections.push(self.plain(outlet, to));
                }
                Probe::Into(tapped) => {
                    let inputs = self.flow.connections().iter().filter(|it| it.to == tapped);
                    connections.extend(inputs.map(|it| self.plain(Outlet::of(it), to)));
                }
            }
        }
        // After the taps, so that they see what is fed in too.
        for (outlet, feeder) in &self.feeders {
            let feeder = feeder.clone();
            let spec = Spec::source([Relationship::success()]);
            let from = add(processors, spec, move |_| Box::new(feeder.clone()));
            let copy = |it: &CheckedConnection| {
                let queue = format!("{} (given {from})", it.queue);
                CheckedConnection { from, relationship: 0, queue, ..it.clone() }
            };
            let copies = connections.iter().filter(|it| Outlet::of(it) == *outlet).map(copy);
            connections.extend(copies.collect::<Vec<_>>());
        }
        flow
    }

    fn leads_to_dead_letters(&self, outlet: Outlet) -> bool {
        let processor = &self.flow.processors()[outlet.processor];
        processor.spec.unconnected(outlet.relationship) == Unconnected::DeadLetter
            && !processor.dropped[outlet.relationship]
            && self.flow.connections().iter().all(|it| Outlet::of(it) != outlet)
    }

    /// A connection with no back pressure and no expiry.
    fn plain(&self, outlet: Outlet, to: usize) -> CheckedConnection {
        let Outlet { processor: from, relationship } = outlet;
        CheckedConnection {
            from,
            relationship,
            to,
            queue: format!("{}/{from}.{relationship}:{OWN}{to}", self.flow.name()),
            name: None,
            type_name: None,
            facts: self.flow.processors()[from].outputs[relationship].clone(),
            back_pressure: None,
            order: Order::Fifo,
            swap_threshold: DEFAULT_SWAP_THRESHOLD as u64,
            expire_after: None,
            via: None,
            contract: Vec::new(),
        }
    }
}

/// Replaces a processor that would reach the outside world with a stand-in.
fn cut_off(processor: &mut CheckedProcessor, is_fed: bool, mock: Option<Arc<Mock>>) {
    let config = Arc::clone(&processor.config);
    let spec = processor.spec.clone();
    let build = move |setup: &Setup| -> Box<dyn Processor> {
        match (spec.role, Arc::clone(&config).test_processor(setup)) {
            (Role::Source, own) => own.filter(|_| !is_fed).unwrap_or(Box::new(Feeder::default())),
            (_, Some(own)) => own,
            _ if spec.is_caller => {
                mock.clone().unwrap_or_else(|| Mock::silent(&spec).into()).into_processor()
            }
            (Role::Sink, None) => Arc::new(DrySink(spec.clone())).into_processor(),
            (Role::Transform | Role::Hold, None) => Arc::clone(&config).processor(setup),
        }
    };
    processor.config = Arc::new(Made(processor.spec.clone(), build));
    processor.lease = None;
}

/// Adds a processor with default settings, and gives its number.
fn add(
    processors: &mut Vec<CheckedProcessor>,
    spec: Spec,
    build: impl Fn(&Setup) -> Box<dyn Processor> + Send + Sync + 'static,
) -> usize {
    let number = processors.len();
    // The engine ignores the facts of a processor that requires nothing, so any facts will do.
    processors.push(CheckedProcessor {
        name: format!("{OWN}{number}"),
        was: None,
        type_name: "Test",
        config: Arc::new(Made(spec.clone(), build)),
        dropped: vec![false; spec.relationships.len()],
        spec,
        provides: Vec::new(),
        requires: Vec::new(),
        schedule: None,
        concurrency: 1,
        batch: None,
        in_loop: None,
        feeds_reader: Vec::new(),
        shares_table: Vec::new(),
        ..processors[0].clone()
    });
    number
}
