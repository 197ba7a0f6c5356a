//! The source step `on_failure`, which turns drafts into notices and limits their rate.
//!
//! Each step has its own limit for each kind of notice, so a flood at one step hides no other's
//! failure. The first draft that is over its limit, or that the connection has no room for, waits in
//! the queue [`HELD`]. Later ones only add to its count. The state holds nothing but numbers, because
//! a purge erases FlowFiles and leaves state.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::notice::{self, key_of};
use super::{Notice, PENDING};
use crate::flow::Diagnostic;
use crate::flow::on_failure::NoticeRules;
use crate::model::{FlowFile, Order};
use crate::processor::state::{from_json, to_json};
use crate::processor::{AnyConfig, Next, Processor, Result, Route, Session, Setup, Spec, conform};
use crate::store::{Note, Origin, Put, QueueRef, Transaction};

/// The step's own queue for the drafts that wait: at most one for each kind and step.
const HELD: &str = "held";
/// The most drafts in one transaction.
const BATCH: usize = 10_000;
/// How often the end of `--once` releases held drafts. Only a loop needs more, such as one in which
/// notices are written to a folder that the flow reads, and fail there as data.
const MOST_FLUSHES: u32 = 50;

/// The config of the step.
pub(crate) struct NoticeSource(pub NoticeRules);

impl NoticeSource {
    /// `None` if `config` is that of another step.
    pub fn rules_of(config: &dyn AnyConfig) -> Option<NoticeRules> {
        Some((config as &dyn Any).downcast_ref::<Self>()?.0)
    }
}

impl AnyConfig for NoticeSource {
    fn spec(&self) -> Spec {
        Spec::source([notice::relationship()])
    }

    fn findings(&self) -> Vec<Diagnostic> {
        Vec::new()
    }

    fn processor(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        let (periods, changed) = Default::default();
        Box::new(Notifier { rules: self.0, periods, changed, flushes: 0 })
    }

    fn test_processor(self: Arc<Self>, setup: &Setup) -> Option<Box<dyn Processor>> {
        Some(self.processor(setup))
    }
}

struct Notifier {
    rules: NoticeRules,
    /// The state, by [`key_of`]. A restart does not reset a limit.
    periods: BTreeMap<String, Period>,
    /// The keys that this transaction has changed.
    changed: BTreeSet<String>,
    flushes: u32,
}

/// The current period of one step's notices of one kind.
#[derive(Default, Serialize, Deserialize)]
struct Period {
    /// When its first notice was sent, in milliseconds since 1970.
    start: i64,
    sent: u32,
    /// How many failures the held draft stands for, besides its own.
    counted: u64,
    /// Whether a draft is held. Each run reads that from the queue, which a user can purge.
    #[serde(skip)]
    is_holding: bool,
}

impl Period {
    /// Zero once the period is over, or if the clock was set back to before its start.
    fn time_left(&self, rules: &NoticeRules, now: i64) -> Duration {
        match u64::try_from(now.saturating_sub(self.start)) {
            Ok(age) if self.sent > 0 => rules.per.saturating_sub(Duration::from_millis(age)),
            _ => Duration::ZERO,
        }
    }

    /// How long the next notice must wait.
    fn wait(&self, rules: &NoticeRules, now: i64) -> Duration {
        if self.sent < rules.limit { Duration::ZERO } else { self.time_left(rules, now) }
    }

    fn count_sent(&mut self, rules: &NoticeRules, now: i64) {
        if self.time_left(rules, now).is_zero() {
            self.start = now;
            self.sent = 0;
        }
        self.sent += 1;
    }
}

impl Processor for Notifier {
    fn load(&mut self, session: &Session) -> Result<()> {
        for (key, value) in session.state_entries(b"") {
            self.periods.insert(String::from_utf8_lossy(&key).into(), from_json(&value)?);
        }
        Ok(())
    }

    fn run(&mut self, session: &mut Session) -> Result<Next> {
        let pending = session.own_queue(PENDING, &Order::Fifo)?;
        let held = session.own_queue(HELD, &Order::Fifo)?;
        let flushes = session.limits.finishing && self.flushes < MOST_FLUSHES;
        if flushes {
            self.flushes += 1;
        } else if session.limits.finishing {
            session.report(
                "notices keep causing dead letters, so the rest wait for the next run".into(),
            );
        }
        queue_stuck_notices(&pending, session)?;
        self.release_held(&held, flushes, session)?;
        self.take_drafts(&pending, &held, session)?;
        if pending.waiting() > 0 {
            // `Next::Now` would wait for room.
            session.waker().wake_by_ref();
        }
        self.save(session)?;

        let holding = self.periods.values().filter(|period| period.is_holding);
        Ok(match holding.map(|period| period.wait(&self.rules, session.now())).min() {
            None => Next::Idle,
            Some(wait) if flushes || wait.is_zero() => Next::Now,
            Some(wait) => Next::After(wait),
        })
    }

    /// It must run even while steps that hang hold every thread of the pool.
    fn blocks(&self) -> bool {
        true
    }
}

impl Notifier {
    /// Sends the held drafts that their limits now allow, or all of them, the oldest first.
    fn release_held(
        &mut self,
        held: &QueueRef,
        ignores_limit: bool,
        session: &mut Session,
    ) -> Result<()> {
        let now = session.now();
        self.periods.values_mut().for_each(|period| period.is_holding = false);
        let mut drafts = session.store().take_where(held, |_| true)?;
        let mut released = Vec::new();
        for at in 0..drafts.len() {
            let draft = drafts.get(at);
            let key = key_of(draft);
            let period = self.periods.entry(key.clone()).or_default();
            let is_due = ignores_limit || period.wait(&self.rules, now).is_zero();
            if !is_due || !has_room(session) {
                period.is_holding = true;
                continue;
            }
            let index = session.next_input() + released.len() as u32;
            send(draft, index, std::mem::take(&mut period.counted), session)?;
            period.count_sent(&self.rules, now);
            self.changed.insert(key);
            released.push(at);
        }
        drafts.keep_only(&released);
        session.consume(drafts, released.len());
        Ok(())
    }

    /// Sends, holds or counts each new draft.
    fn take_drafts(
        &mut self,
        pending: &QueueRef,
        held: &QueueRef,
        session: &mut Session,
    ) -> Result<()> {
        let now = session.now();
        let counted = Note::Dropped("counted".into());
        let drafts = session.store().take(pending, BATCH)?;
        let count = drafts.len();
        for (at, index) in (0..count).zip(session.next_input()..) {
            let draft = drafts.get(at);
            let key = key_of(draft);
            let period = self.periods.entry(key.clone()).or_default();
            if period.is_holding {
                period.counted += notice::count_of(draft);
                session.changes.note(&counted, draft.id);
            } else if period.wait(&self.rules, now).is_zero() && has_room(session) {
                send(draft, index, 0, session)?;
                period.count_sent(&self.rules, now);
            } else {
                period.is_holding = true;
                period.counted = 0;
                session.changes.keep(held, draft.clone(), Origin::input(index));
            }
            self.changed.insert(key);
        }
        session.consume(drafts, count);
        Ok(())
    }

    /// Stores the periods that have changed, and forgets those that are over.
    fn save(&mut self, session: &mut Session) -> Result<()> {
        for key in std::mem::take(&mut self.changed) {
            session.set_state(key.as_bytes(), to_json(&self.periods[&key]))?;
        }
        let now = session.now();
        let is_over = |_: &String, period: &mut Period| {
            !period.is_holding && period.time_left(&self.rules, now).is_zero()
        };
        for (key, _) in self.periods.extract_if(.., is_over) {
            session.remove_state(key.as_bytes());
        }
        Ok(())
    }
}

/// Sends on `draft`, the input at `index`, as a notice that stands for `counted` more failures.
fn send(draft: &FlowFile, index: u32, counted: u64, session: &mut Session) -> Result<()> {
    let mut notice = Notice::from_draft(draft);
    notice.count += counted;
    // The time that it was held must not count towards an `expire_after`.
    let mut flowfile = FlowFile { entry_date: session.now(), ..draft.clone() };
    notice.complete(&mut flowfile, session)?;
    conform::assert_declared(session.wiring, None, &flowfile, Route::SUCCESS);
    session.changes.send(flowfile, Route::SUCCESS, Origin::input(index));
    Ok(())
}

fn has_room(session: &Session) -> bool {
    session.changes.count < session.room_downstream()
}

/// Makes drafts of the scheduler's notices, in a transaction of their own that no rollback undoes.
fn queue_stuck_notices(pending: &QueueRef, session: &Session) -> Result<()> {
    let wiring = session.wiring;
    let common = &wiring.common;
    let (flow, _) = wiring.actor.split_once('/').unwrap_or_default();
    let notices = common.stuck.take(flow);
    if notices.is_empty() {
        return Ok(());
    }
    let committed = common.store.commit(Transaction {
        actor: &wiring.actor,
        version: wiring.version,
        time: session.now(),
        puts: vec![Put::of(pending.clone(), notices.iter().map(|notice| notice.draft(common)))],
        ..Transaction::default()
    });
    if committed.is_err() {
        notices.into_iter().for_each(|notice| common.stuck.add(notice));
    }
    Ok(committed?)
}
