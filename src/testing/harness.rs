//! Runs a flow in isolation. Feeders put FlowFiles in, and taps record the FlowFiles that pass.

use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use super::mock::Mock;
use super::places::{Entry, Outlet, Probe};
use super::stand_ins::{DrySink, Feeder, Sample, Tap, Tapped};
use crate::check::port_steps::OUTPUT;
use crate::check::{CheckedConnection, CheckedFlow, CheckedProcessor};
use crate::engine::{self, Engine, Settings, Summary};
use crate::model::Order;
use crate::processor::notices::NoticeSource;
use crate::processor::wiring::{Clock, DEFAULT_SWAP_THRESHOLD};
use crate::processor::{Made, Processor, Relationship, Role, Setup, Spec, Transform, Unconnected};
use crate::store::disk::Volume;

/// How the name of an added processor starts. No name in a flow has two slashes in a row.
const OWN: &str = "test//";

pub(super) struct Harness {
    flow: CheckedFlow,
    /// Milliseconds since 1970.
    now: i64,
    feeders: Vec<(Entry, Feeder)>,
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

    /// Sends `samples` into the connections behind `entry`. A source that is fed creates nothing itself.
    pub fn feed(&mut self, entry: Entry, samples: Vec<Sample>) {
        self.feeders.push((entry, Feeder(samples.into())));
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
        let flow = &self.flow;
        let is_source = |it: &Outlet| flow.processors()[it.processor].spec.role == Role::Source;
        let feeders = || self.feeders.iter().filter(|(_, feeder)| !feeder.0.is_empty());
        // The walk upstream ends, since a loop is entered where two connections meet.
        for _ in 0..=flow.processors().len() {
            let is_watched = |it: &&CheckedConnection| match probe {
                Probe::Input(inlet) => (it.to, it.input) == (inlet.processor, Some(inlet.input)),
                _ => probe == Probe::Into(it.to),
            };
            let mut inputs = flow.connections().iter().filter(is_watched);
            let senders = probe.senders(flow);
            if senders.len() > 1 || inputs.any(|it| it.order != Order::Fifo) {
                return false;
            }
            let Some(sender) = senders.first() else { return true };
            match feeders().filter(|(entry, _)| entry.leads_to(probe, flow)).count() {
                0 if flow.processors()[sender.processor].concurrency > 1 => return false,
                0 => probe = Probe::Into(sender.processor),
                // FlowFiles from upstream could mix with the ones that are fed in here.
                fed => return fed == 1 && (feeders().count() == 1 || is_source(sender)),
            }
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
            let is_fed = self.feeders.iter().any(|(entry, _)| entry.replaces(number, &self.flow));
            // `on_failure` reaches nothing outside, and the engine knows it by its config.
            if is_fed || NoticeSource::rules_of(&*processor.config).is_none() {
                cut_off(processor, is_fed, mock);
            }
        }
        connections.retain(|connection| !self.hides_dead_letters(connection));
        let first_tap = processors.len();
        for (probe, tap) in &self.taps {
            let tap = Arc::clone(tap);
            let spec = Spec::sink(Relationship::success());
            let to = add(processors, spec, move |_| Arc::clone(&tap).into_processor());
            for outlet in probe.senders(&self.flow) {
                let spec = &mut processors[outlet.processor].spec;
                spec.relationships[outlet.relationship].has_tapped_dead_letters =
                    self.leads_to_dead_letters(outlet);
                connections.push(self.plain(outlet, to));
            }
        }
        for (entry, feeder) in &self.feeders {
            let feeder = feeder.clone();
            let spec = Spec::source([Relationship::success()]);
            let from = add(processors, spec, move |_| Box::new(feeder.clone()));
            let mut behind: Vec<_> = entry.connections(&self.flow).into_iter().cloned().collect();
            for (to, (probe, _)) in (first_tap..).zip(&self.taps) {
                let Some(&sender) = entry.senders(&self.flow).first() else { continue };
                if entry.leads_to(*probe, &self.flow) {
                    // One source can feed several inputs of a processor.
                    let ways = behind.iter().filter(|it| *probe == Probe::Into(it.to)).count();
                    behind.extend(vec![self.plain(sender, to); ways.max(1)]);
                }
            }
            for connection in behind {
                let queue = format!("{} (given {from})", connection.queue);
                let via = None;
                connections.push(CheckedConnection {
                    from,
                    relationship: 0,
                    queue,
                    via,
                    ..connection
                });
            }
        }
        flow
    }

    /// Whether `connection` takes failures to an output that the test does not watch. A flow that
    /// left this output unconnected would get dead letters, and so does the test.
    fn hides_dead_letters(&self, connection: &CheckedConnection) -> bool {
        let from = &self.flow.processors()[connection.from];
        let to = &self.flow.processors()[connection.to];
        to.type_name == OUTPUT
            && [Relationship::FAILURE, Relationship::INVALID].contains(&to.name.as_str())
            && from.spec.unconnected(connection.relationship) == Unconnected::DeadLetter
            && self.taps.iter().all(|(probe, _)| *probe != Probe::Into(connection.to))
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
            input: None,
            queue: format!("{}/{from}.{relationship}:{OWN}{to}", self.flow.name()),
            name: None,
            type_name: None,
            facts: self.flow.processors()[from].outputs[relationship].clone(),
            back_pressure: None,
            order: Order::Fifo,
            swap_threshold: DEFAULT_SWAP_THRESHOLD as u64,
            expire_after: None,
            via: None,
            by: None,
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
                let mock = mock.clone().unwrap_or_else(|| Mock::silent(&spec).into());
                let own = Arc::clone(&config).mocked_processor(setup, mock.clone().contents());
                own.unwrap_or_else(|| mock.into_processor())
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
        named_inputs: Vec::new(),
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
