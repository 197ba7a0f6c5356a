//! This engine's entry in the table. A thread renews it, however long the ends of the connection wait.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;

use super::table::{Activity, Division, Member, View};
use super::watcher::{QUICK_LOOK, Watcher};
use crate::connectors::nats::bucket::Bucket;
use crate::connectors::nats::link::NatsLink;
use crate::connectors::nats::service::token_for;
use crate::connectors::nats::via::Via;
use crate::processor::{Error, Result, Session};

/// How long an engine that stops waits for its entry to be removed.
const CLOSE_TIME: Duration = Duration::from_secs(2);

pub(in crate::connectors::nats::via) struct Membership {
    pub(super) link: Arc<NatsLink>,
    /// The table's key.
    pub(super) key: String,
    shared: Arc<Mutex<Shared>>,
    /// The thread removes the entry when this is dropped, and then closes `ended`.
    running: Option<Sender<()>>,
    ended: Mutex<Receiver<()>>,
}

struct Shared {
    watcher: Watcher,
    /// Once a look has failed, the link is of no more use.
    failure: Option<Error>,
    /// It is woken when an owner changes, starts or stops.
    receiver: Option<Waker>,
}

impl Membership {
    pub fn join(via: &Via, session: &Session) -> Result<Self> {
        let bucket = Bucket::open(&via.service, &via.connection.service, session.waker())?;
        let [flow, ..] = &via.connection.identity;
        let key = bucket.key(&token_for(&[flow, "partitions"]));
        let link = bucket.stream.link.clone();
        // A connection that was removed has no sender.
        let activity = match (session.is_once(), via.connection.is_left) {
            (false, _) => Activity::Running,
            (true, false) => Activity::Sending,
            (true, true) => Activity::Sent,
        };
        let store = format!("{:016x}", session.storage().id().0);
        let member = Member { store, connection: via.token.clone(), activity, renewal: 0 };
        let mut watcher = Watcher::new(via.service.clone(), bucket, key.clone(), member);
        watcher.look()?;

        let shared = Arc::new(Mutex::new(Shared { watcher, failure: None, receiver: None }));
        let (running, stopped) = channel();
        let (ends, ended) = channel();
        let same = shared.clone();
        let work = move || {
            keep_looking(&same, &stopped);
            drop(ends);
        };
        let thread = std::thread::Builder::new().name("partitions".into());
        thread.spawn(work).map_err(Error::try_again)?;
        Ok(Self { link, key, shared, running: Some(running), ended: ended.into() })
    }

    /// The table. No other engine can have taken a partition that it gives to this one.
    pub fn view(&self) -> Result<View> {
        let mut shared = self.shared.lock();
        // The process may have been paused.
        if !shared.watcher.is_safe() || self.link.check().is_err() {
            shared.look();
        }
        shared.failure.clone().map_or_else(|| Ok(shared.watcher.view()), Err)
    }

    /// Has the keys divided, as soon as no more engines are starting.
    pub fn divide(&self) {
        self.shared.lock().watcher.has_flowfiles = true;
    }

    /// Has `receiver` woken at each change, and puts the division that it remembers back on a broker
    /// that has lost it.
    pub(super) fn follow(&self, receiver: &Waker, remembered: Option<Division>) {
        let mut shared = self.shared.lock();
        shared.receiver = Some(receiver.clone());
        shared.watcher.remembered = remembered;
        shared.look();
    }

    /// Tells the other engines that this one sends no more.
    pub(super) fn finish_sending(&self) {
        let mut shared = self.shared.lock();
        if shared.watcher.member.activity == Activity::Sending {
            shared.watcher.member.activity = Activity::Sent;
            shared.look();
        }
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.running = None;
        _ = self.ended.get_mut().recv_timeout(CLOSE_TIME);
    }
}

impl Shared {
    fn look(&mut self) {
        if self.failure.is_some() {
            return;
        }
        let before = self.watcher.view().describe();
        self.failure = self.watcher.look().err();
        if let Some(receiver) = &self.receiver
            && (self.failure.is_some() || self.watcher.view().describe() != before)
        {
            receiver.wake_by_ref();
        }
    }
}

fn keep_looking(shared: &Mutex<Shared>, stopped: &Receiver<()>) {
    let mut pause = QUICK_LOOK;
    while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
        let mut shared = shared.lock();
        shared.look();
        pause = shared.watcher.pause();
    }
    let shared = shared.lock();
    if shared.failure.is_none() {
        // If this fails, the others remove the entry after `takeover`.
        drop(shared.watcher.leave());
    }
}
