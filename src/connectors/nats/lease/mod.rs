//! A source that runs on one engine at a time.
//!
//! The source itself is unchanged, and keeps its state in the local store. Each engine
//! 1. watches the `record` of the lease until that is free, or has not changed for `takeover` by
//!    the watcher's own clock, and claims it;
//! 2. copies the source's state from the broker, unless it wrote that state itself;
//! 3. runs the source, while a `renewer` renews the claim and copies each change to the state.
//!
//! A change goes to the broker only once its transaction is durable here. So the broker's cursor
//! never passes a FlowFile that no store has, and nothing is lost. The source does not run again
//! until the broker has the change, so a successor repeats one transaction at most.

mod name;
mod record;
mod renewer;

use std::sync::Arc;
use std::time::Instant;

use self::record::{Claim, LeaseRecord, State};
use self::renewer::Renewer;
use super::Nats;
use crate::processor::broker::SourceLease;
use crate::processor::{Next, Opening, Processor, Result, Session};

/// How many times in `takeover` an engine that stands by looks at the lease.
const LOOKS: u32 = 5;

pub(super) struct Leased {
    /// It is dropped before `phase` gives up the lease.
    source: Box<dyn Processor>,
    service: Arc<Nats>,
    spec: SourceLease,
    /// `None` until it has connected.
    phase: Option<Phase>,
}

enum Phase {
    /// With the revision that it last saw, and since when.
    Watching(LeaseRecord, Option<(u64, Instant)>),
    /// With the state to copy, if another engine wrote it.
    Adopting(Box<Claim>, Option<State>),
    Holding(Renewer),
    /// Under `--once`, another engine holds the lease and is renewing it.
    Skipped,
}

impl Leased {
    pub fn new(service: Arc<Nats>, spec: SourceLease, source: Box<dyn Processor>) -> Self {
        Self { source, service, spec, phase: None }
    }

    /// Goes on to the next phase, or says how long to stay in this one.
    fn step(&mut self, phase: Phase, session: &mut Session) -> Result<(Phase, Option<Next>)> {
        match phase {
            Phase::Watching(record, seen) => self.watch(record, seen, session),
            Phase::Adopting(claim, Some(state)) if adopt(&state, session)? => {
                Ok((Phase::Adopting(claim, Some(state)), Some(Next::WhenDurable)))
            }
            Phase::Adopting(claim, _) => Ok((Phase::Holding(self.begin(*claim, session)?), None)),
            Phase::Holding(mut renewer) => {
                renewer.confirm()?;
                let next = self.source.run(session)?;
                renewer.follow(session);
                Ok((Phase::Holding(renewer), Some(next)))
            }
            Phase::Skipped => Ok((Phase::Skipped, Some(Next::Idle))),
        }
    }

    fn watch(
        &self,
        mut record: LeaseRecord,
        seen: Option<(u64, Instant)>,
        session: &Session,
    ) -> Result<(Phase, Option<Next>)> {
        let found = record.read()?;
        if found.is_established() {
            name::save(&self.spec.processor, session)?;
        }
        let since = seen.and_then(|(seen, since)| (seen == found.revision).then_some(since));
        let silence = since.map(|since| since.elapsed()).unwrap_or_default();
        if record.is_open_to_us(&found, silence) {
            let Some(mut claim) = record.claim(found)? else {
                return Ok((Phase::Watching(record, None), None));
            };
            let state = claim.previous_state()?;
            return Ok((Phase::Adopting(claim.into(), state), None));
        }
        if seen.is_none() {
            tracing::info!("{}: another engine holds the lease; standing by", session.processor());
        } else if since.is_none() && session.is_once() {
            return Ok((Phase::Skipped, None));
        }
        let pause = *self.service.takeover / LOOKS;
        let next = if session.is_once() { Next::NotBefore(pause) } else { Next::After(pause) };
        let seen = (found.revision, since.unwrap_or_else(Instant::now));
        Ok((Phase::Watching(record, Some(seen)), Some(next)))
    }

    fn begin(&mut self, mut claim: Claim, session: &Session) -> Result<Renewer> {
        // An earlier running part may have committed without seeing that become durable.
        session.storage().sync()?;
        claim.begin(session.state_entries(b"").into_iter().collect())?;
        name::save(&self.spec.processor, session)?;
        let renewer = Renewer::start(claim, session.waker().clone())?;
        let actor = session.processor();
        tracing::info!("{actor}: this engine holds the lease");
        let waker = session.waker();
        let is_once = session.is_once();
        self.source.open(&Opening { waker, is_once, actor, change: &Arc::default() })?;
        self.source.load(session)?;
        Ok(renewer)
    }
}

impl Processor for Leased {
    fn run(&mut self, session: &mut Session) -> Result<Next> {
        let mut phase = match self.phase.take() {
            Some(phase) => phase,
            None => Phase::Watching(LeaseRecord::open(&self.service, &self.spec, session)?, None),
        };
        loop {
            let next;
            (phase, next) = self.step(phase, session)?;
            if let Some(next) = next {
                self.phase = Some(phase);
                return Ok(next);
            }
        }
    }

    fn blocks(&self) -> bool {
        true
    }
}

/// Brings the local state nearer to `wanted`, and says whether there was anything to do. Keys are
/// removed in a transaction of their own, so that the two states need not fit the limit together.
fn adopt(wanted: &State, session: &mut Session) -> Result<bool> {
    let own: State = session.state_entries(b"").into_iter().collect();
    let stale: Vec<_> = own.keys().filter(|key| !wanted.contains_key(*key)).collect();
    stale.iter().for_each(|key| session.remove_state(key));
    if stale.is_empty() {
        for (key, value) in wanted.iter().filter(|(key, value)| own.get(*key) != Some(*value)) {
            session.set_state(key, value.clone())?;
        }
    }
    Ok(own != *wanted)
}
