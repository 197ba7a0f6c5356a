//! Finding the processor that is to run a recorded step again.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use crate::check::{self, CheckedFlow};
use crate::engine::{DryRun, Expanded, version};
use crate::processor::wiring::{Clock, Common};
use crate::processor::{Registry, Role};
use crate::store::history::Recorded;
use crate::store::{Memory, Result, Store};

/// How many versions of flows stay checked and built.
const MOST_VERSIONS: usize = 32;

pub(super) struct Runners<'r> {
    common: Arc<Common>,
    registry: &'r Registry,
    /// The flows to run under, if not the recorded ones.
    given: Vec<Arc<CheckedFlow>>,
    /// By their versions.
    recorded: HashMap<u64, Option<Arc<CheckedFlow>>>,
    runners: HashMap<(String, u64), Rc<Runner>>,
}

/// One processor of one version of a flow.
pub(super) struct Runner {
    pub store: Arc<Store>,
    pub mode: Mode,
    /// The flow that was given, and the processor's number in it.
    pub given: Option<(Arc<CheckedFlow>, usize)>,
}

pub(super) enum Mode {
    Ready(DryRun),
    /// Why it is not run.
    Skipped(&'static str),
    /// The flow that was given has no processor of that name.
    Missing,
}

impl<'r> Runners<'r> {
    pub fn new(scratch: Store, given: Vec<CheckedFlow>, registry: &'r Registry) -> Self {
        let common = Common::new(scratch.into(), Clock::System, false, Duration::ZERO).into();
        let given = given.into_iter().map(as_run).collect();
        Self { common, registry, given, recorded: HashMap::default(), runners: HashMap::default() }
    }

    pub fn runner(&mut self, recorded: &Recorded, states: &Memory) -> Result<Rc<Runner>> {
        let key = (recorded.actor.clone(), recorded.version);
        if let Some(runner) = self.runners.get(&key) {
            return Ok(runner.clone());
        }
        let (flow, name) = recorded.actor.split_once('/').unwrap_or_default();
        let (flow, absent) = if self.given.is_empty() {
            (self.thaw(flow, recorded.version, states), "its version of the flow is not kept")
        } else {
            (self.given.iter().find(|it| it.name() == flow).cloned(), "its flow was not given")
        };
        let all = || flow.iter().flat_map(|flow| flow.processors());
        let renamed = || all().position(|it| it.was.as_deref() == Some(name));
        let number = all().position(|it| it.name == name).or_else(renamed);
        let mode = match (&flow, number) {
            (None, _) => Mode::Skipped(absent),
            (Some(_), None) => Mode::Missing,
            (Some(flow), Some(number)) if DryRun::is_possible(flow, number) => {
                Mode::Ready(DryRun::new(flow, number, &self.common)?)
            }
            (Some(flow), Some(number)) => {
                Mode::Skipped(match flow.processors()[number].spec.role {
                    Role::Source => "a source",
                    Role::Sink | Role::Hold => "a sink",
                    Role::Transform => "it calls out or keeps state",
                })
            }
        };
        let is_found = flow.is_some();
        let given = flow.zip(number).filter(|_| !self.given.is_empty());
        let runner = Rc::new(Runner { store: self.common.store.clone(), mode, given });
        // A missing version is not cached: after a gap in the history, a later snapshot may hold
        // it.
        if is_found {
            self.runners.insert(key, runner.clone());
        }
        Ok(runner)
    }

    fn thaw(&mut self, flow: &str, version: u64, states: &Memory) -> Option<Arc<CheckedFlow>> {
        if !self.recorded.contains_key(&version) {
            let (source, options) = version::recorded(states, flow, version)?.thaw();
            if self.recorded.len() >= MOST_VERSIONS {
                (self.recorded, self.runners) = Default::default();
            }
            let checked = check::check(source, &options, self.registry).into_flow();
            self.recorded.insert(version, checked.map(as_run));
        }
        self.recorded.get(&version)?.clone()
    }
}

/// With the processors that the engine adds.
fn as_run(flow: CheckedFlow) -> Arc<CheckedFlow> {
    Expanded::of(&Arc::new(flow), Vec::new(), None).flow
}
