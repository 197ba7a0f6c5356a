//! Takes the FlowFiles of the partitions that this engine owns.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::membership::Membership;
use super::once;
use super::table::{ABSENCE_HELP, Division, View};
use super::watcher::QUICK_LOOK;
use crate::connectors::nats::via::Via;
use crate::connectors::nats::via::receiver::{Receiver, end_if_drained};
use crate::processor::broker::ViaConnection;
use crate::processor::state::{from_json, to_json};
use crate::processor::{Error, Next, Processor, Result, Session};

const DIVISION: &[u8] = b"division";

pub(in crate::connectors::nats::via) struct KeyedReceiver {
    via: Arc<Via>,
    /// By partition. They are dropped before the membership ends.
    receivers: BTreeMap<usize, Receiver>,
    membership: Option<Arc<Membership>>,
    remembered: Option<Remembered>,
    /// What `status` shows.
    description: String,
    ending: Ending,
}

/// How the keys were divided whose state this store has.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Remembered {
    /// The key of the table on the broker.
    table: String,
    by: Vec<String>,
    division: Division,
}

/// How far a `--once` run has come.
#[derive(Clone, Copy, PartialEq)]
enum Ending {
    NotYet,
    /// Every engine has sent all, and the last messages are being taken.
    LastRound,
    Done,
}

impl Processor for KeyedReceiver {
    fn run(&mut self, session: &mut Session) -> Result<Next> {
        let membership = self.membership.take().map_or_else(|| self.join(session), Ok)?;
        let membership = self.membership.insert(membership).clone();
        if session.is_finishing() {
            membership.finish_sending();
        }
        let view = membership.view()?;
        if self.via.connection.is_left {
            return self.drain(&view, session);
        }
        self.remember(&membership, &view, session)?;
        self.describe(&view, session)?;
        for (_, mut lost) in self.receivers.extract_if(.., |it, _| !view.is_ours(*it)) {
            lost.acknowledge()?;
        }
        for partition in (0..view.partitions()).filter(|partition| view.is_ours(*partition)) {
            self.add_receiver(partition);
        }
        if session.is_once() {
            self.run_once(&membership, &view, session)
        } else {
            self.take(session)
        }
    }

    fn blocks(&self) -> bool {
        true
    }
}

impl KeyedReceiver {
    pub fn new(via: Arc<Via>) -> Self {
        let (receivers, membership, remembered, description) = Default::default();
        Self { via, receivers, membership, remembered, description, ending: Ending::NotYet }
    }

    fn join(&mut self, session: &Session) -> Result<Arc<Membership>> {
        let membership = self.via.join(session)?;
        self.remembered = session.state(DIVISION).map(|it| from_json(&it)).transpose()?;
        let same = self.remembered.as_ref().filter(|it| it.table == membership.key);
        membership.follow(session.waker(), same.map(|it| it.division.clone()));
        Ok(membership)
    }

    fn add_receiver(&mut self, partition: usize) {
        let new = || Receiver::new(self.via.queue(Some(partition)));
        self.receivers.entry(partition).or_insert_with(new);
    }

    fn take(&mut self, session: &mut Session) -> Result<Next> {
        let mut next = Next::Idle;
        for receiver in self.receivers.values_mut() {
            next = more_urgent(next, receiver.receive(session)?);
        }
        Ok(next)
    }

    /// Any engine takes all that a removed connection has left. The engine passes those FlowFiles on
    /// by key, if their destination still has a connection with `by`.
    fn drain(&mut self, view: &View, session: &mut Session) -> Result<Next> {
        (0..view.partitions()).for_each(|partition| self.add_receiver(partition));
        let next = self.take(session)?;
        if end_if_drained(self.receivers.values(), session)? {
            session.remove_state(DIVISION);
            session.remove_state(ViaConnection::PARTITIONS_KEY.as_bytes());
        }
        Ok(next)
    }

    fn run_once(
        &mut self,
        membership: &Membership,
        view: &View,
        session: &mut Session,
    ) -> Result<Next> {
        let are_others_sending = once::are_others_sending(&self.via, view);
        let has_all = session.is_finishing() && !are_others_sending;
        if are_others_sending && self.ending != Ending::Done
            || has_all && self.ending == Ending::NotYet
        {
            self.ending = if has_all { Ending::LastRound } else { Ending::NotYet };
            for partition in self.receivers.keys() {
                let queue = self.via.queue(Some(*partition));
                queue.reach(queue.stream(&membership.link).state()?.unwrap_or_default().last_seq);
            }
        }
        let next = self.take(session)?;
        if next != Next::Idle || self.ending == Ending::Done {
            return Ok(next);
        }
        if has_all && once::can_end(&self.via, membership, view, session)? {
            self.ending = Ending::Done;
            return Ok(Next::Idle);
        }
        // Until the steps before the connection have finished, waiting must not hold them up.
        Ok(if session.is_finishing() {
            Next::NotBefore(QUICK_LOOK)
        } else {
            Next::After(QUICK_LOOK)
        })
    }

    /// Stores how the keys are divided, and says so wherever a key has been parted from its state.
    fn remember(
        &mut self,
        membership: &Membership,
        view: &View,
        session: &mut Session,
    ) -> Result<()> {
        let by = self.via.connection.by.clone().unwrap_or_default();
        let now =
            Remembered { table: membership.key.clone(), by, division: view.table.division.clone() };
        if view.partitions() == 0 || self.remembered.as_ref() == Some(&now) {
            return Ok(());
        }
        let name = session.processor();
        match &self.remembered {
            Some(old) if old.table != now.table => tracing::warn!(
                "{name}: the service's `prefix` has changed, so the keys were divided again; a key \
                 that now goes to another engine starts there with no state"
            ),
            Some(old) if old.division.id != now.division.id => {
                return Err(Error::TryAgain(format!(
                    "the broker divides the keys differently than when this store gathered its \
                     state; stop every engine, delete the key {} on the broker, and start this \
                     engine first; or accept the new division with `flowfile state reset {name} division --yes`",
                    now.table
                )));
            }
            Some(old) => {
                if old.by != now.by && view.partitions() > 1 {
                    session.report(format!(
                        "`by` has changed from [{}] to [{}]; a key that now goes to another engine \
                         starts there with no state",
                        old.by.join(", "),
                        now.by.join(", ")
                    ));
                }
                warn_of_moves(name, &old.division, &now.division);
            }
            None => {}
        }
        session.set_state(DIVISION, to_json(&now))?;
        self.remembered = Some(now);
        Ok(())
    }

    fn describe(&mut self, view: &View, session: &mut Session) -> Result<()> {
        let description = view.describe();
        if description != self.description {
            let name = session.processor();
            // Runs with `--once` end one after the other, and report what still waits.
            if view.has_absence() && !session.is_once() {
                tracing::warn!("{name}: {description}; {ABSENCE_HELP}");
            } else if view.is_left_out() {
                tracing::warn!("{name}: {description}");
            } else {
                tracing::info!("{name}: {description}");
            }
            let key = ViaConnection::PARTITIONS_KEY.as_bytes();
            if session.state(key).as_deref() != Some(description.as_bytes()) {
                session.set_state(key, description.clone().into_bytes())?;
            }
            self.description = description;
        }
        Ok(())
    }
}

fn warn_of_moves(processor: &str, old: &Division, new: &Division) {
    for (partition, (from, to)) in old.owners.iter().zip(&new.owners).enumerate() {
        if from != to {
            tracing::warn!(
                "{processor}: partition {partition} has moved from the store {from} to the store \
                 {to}; the state of its keys has not moved"
            );
        }
    }
}

/// When to run again, for two receivers that share a session.
fn more_urgent(one: Next, other: Next) -> Next {
    match (one, other) {
        // A receiver acknowledges at its next run, so that must wait for the sync.
        (Next::WhenDurable, _) | (_, Next::WhenDurable) => Next::WhenDurable,
        (Next::After(one), Next::After(other)) => Next::After(one.min(other)),
        (Next::Idle, next) | (next, Next::Idle) => next,
        (Next::After(_), next) | (next, _) => next,
    }
}
