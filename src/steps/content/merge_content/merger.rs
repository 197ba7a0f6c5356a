//! The running part of a merge. A transaction either fills bins or emits the closed ones.

use std::time::Duration;

use super::bins::Bins;
use super::join::Joined;
use super::{Binning, Joiner};
use crate::model::{AttrType, FlowFile, Order};
use crate::processor::changes::Origin;
use crate::processor::state::encode;
use crate::processor::{Next, Processor, Result, Session};
use crate::store::{Depth, QueueRef};

/// A transaction emits no further bin once it has this many members.
const MOST_MEMBERS: u32 = 10_000;

pub(crate) struct Merger {
    pub config: Binning,
    pub joiner: Box<dyn Joiner>,
    separator_len: u64,
    bins: Bins,
    /// The attributes that make a bin's key.
    by: Vec<String>,
    /// How every key starts. It identifies the settings that the bin was filled under.
    kind: Vec<u8>,
}

impl Merger {
    /// `joiner` puts `separator_len` bytes between two members.
    pub fn new(config: &Binning, joiner: Box<dyn Joiner>, separator_len: u64) -> Self {
        let mut by: Vec<_> = config.by.iter().map(|name| name.to_string()).collect();
        if config.defragment {
            by.extend(["fragment.identifier".into(), "fragment.count".into()]);
        }
        let kind = encode(&(config.defragment, &by));
        Self { config: config.clone(), joiner, separator_len, bins: Bins::default(), by, kind }
    }
}

impl Processor for Merger {
    fn load(&mut self, session: &Session) -> Result<()> {
        let name = "fragment.index".into();
        let compare_as = AttrType::Int;
        let by_index = Order::Attribute { name, compare_as, descending: false };
        let order = if self.config.defragment { by_index } else { Order::Fifo };
        self.bins = Bins::load(order, &self.kind, session)?;
        Ok(())
    }

    fn run(&mut self, session: &mut Session) -> Result<Next> {
        // Pieces that are waiting may yet complete their set, however long the engine was down.
        let may_age = !self.config.defragment || session.limits.inlet.is_none();
        let is_finishing = session.limits.finishing && session.limits.inlet.is_none();
        while let Some((serial, opened)) = self.bins.oldest()
            && (is_finishing || may_age && self.time_left(opened, session) == Some(Duration::ZERO))
        {
            self.bins.close(serial, session)?;
        }
        if session.limits.inlet.is_none() {
            self.at_minimum()
                .into_iter()
                .try_for_each(|serial| self.bins.close(serial, session))?;
        }
        match self.bins.first_closed() {
            Some(_) => self.emit_closed(session)?,
            None => self.fill(session)?,
        }
        let oldest = self.bins.oldest();
        let is_due = session.limits.finishing && oldest.is_some() || !self.at_minimum().is_empty();
        if self.bins.first_closed().is_some() || is_due {
            return Ok(Next::Now);
        }
        let time_left = oldest.and_then(|(_, opened)| self.time_left(opened, session));
        Ok(time_left.map_or(Next::Idle, Next::After))
    }

    fn is_repeatable(&self) -> bool {
        true
    }
}

impl Merger {
    /// The bins that close once the input pauses.
    fn at_minimum(&self) -> Vec<u64> {
        let Binning { min_count, min_size, defragment, .. } = self.config;
        if defragment || min_count.is_none() && min_size.is_none() {
            return Vec::new();
        }
        let count = min_count.map_or(1, u64::from);
        let bytes = min_size.map_or(0, |it| it.bytes());
        self.bins.holding(Depth { count, bytes })
    }

    fn time_left(&self, opened: i64, session: &Session) -> Option<Duration> {
        let age = Duration::from_millis((session.now() - opened).max(0) as u64);
        self.config.max_age.map(|most| most.saturating_sub(age))
    }

    fn fill(&mut self, session: &mut Session) -> Result<()> {
        let Some((taken, from)) = session.take(session.room())? else { return Ok(()) };
        let mut key = self.kind.clone();
        for at in 0..taken.len() {
            let flowfile = taken.get(at);
            if session.changes.admit(&from, flowfile, at as u32) {
                key.truncate(self.kind.len());
                for value in self.by.iter().map(|name| flowfile.get(name)) {
                    // Neither byte occurs in text, so no two lists of values share a key.
                    key.extend(value.as_deref().map_or(&[0xFE][..], str::as_bytes));
                    key.push(0xFF);
                }
                self.add(flowfile, at as u32, &key, session)?;
            }
        }
        let all = taken.len();
        session.consume_input(taken, all);
        Ok(())
    }

    fn add(&mut self, member: &FlowFile, at: u32, key: &[u8], session: &mut Session) -> Result<()> {
        let config = &self.config;
        let bins = &mut self.bins;
        let len = member.content().len();
        let max_size = config.max_size.map_or(u64::MAX, |size| size.bytes());
        let mut found = bins.find(key);
        if let Some(serial) = found {
            let depth = bins.get(serial).depth;
            if depth.bytes + depth.count * self.separator_len + len > max_size {
                bins.close(serial, session)?;
                found = None;
            }
        }
        while let Some((oldest, _)) = bins.oldest()
            && found.is_none()
            && bins.open.len() >= config.max_bins.get()
        {
            bins.close(oldest, session)?;
        }
        let serial = found.map_or_else(|| bins.start(key, session), Ok)?;
        let bin = bins.get(serial);
        session.changes.keep(&bin.queue, member.clone(), Origin::input(at));
        bin.depth.count += 1;
        bin.depth.bytes += len;
        let pieces = || super::join::number(member, "fragment.count").unwrap_or(0);
        if config.max_count.is_some_and(|most| bin.depth.count >= most.get())
            || config.defragment && bin.depth.count >= pieces()
            || bin.depth.bytes + (bin.depth.count - 1) * self.separator_len >= max_size
        {
            bins.close(serial, session)?;
        }
        Ok(())
    }

    fn emit_closed(&mut self, session: &mut Session) -> Result<()> {
        while let Some(bin) = self.bins.first_closed()
            && !session.is_full()
            && session.next_input() < MOST_MEMBERS
        {
            let queue = bin.queue.clone();
            if let Some(reason) = bin.failure() {
                if fail_some(&queue, reason, session)? {
                    self.bins.remove_first_closed(session);
                }
                break;
            }
            match self.join(&queue, session)? {
                Joined::Done => self.bins.remove_first_closed(session),
                Joined::Failed(reason) => self.bins.fail_first_closed(reason, session)?,
                Joined::TryAgain => break,
            }
            // The history must have the columns that each file was written with.
            if session.wiring.spec.remembers_columns() {
                break;
            }
        }
        Ok(())
    }
}

/// Sends a batch of a bin's members to `failure`, and says whether they were the last.
fn fail_some(queue: &QueueRef, reason: &str, session: &mut Session) -> Result<bool> {
    let taken = session.store().take(queue, session.room())?;
    let first = session.next_input();
    let all = taken.len();
    (0..all).for_each(|at| session.changes.fail(taken.get(at), Some(first + at as u32), reason));
    session.consume(taken, all);
    Ok(queue.waiting() == 0)
}
