//! The running join.

use std::ops::Range;

use super::clock::Clock;
use super::held::Log;
use super::keys::Keys;
use super::pairs::{Pairs, Shape};
use super::types::Types;
use super::{SIDES, unmatched};
use crate::flow::Duration;
use crate::flow::words::counted;
use crate::processor::records::{Records, StatefulStep, Turn, Verdict};
use crate::processor::state::State;
use crate::processor::{Error, Next, Result, Route, Session};
use crate::record::{Record, Schema, Unpacker};

pub(super) struct Join {
    keys: Keys,
    shape: Shape,
    within: Duration,
    clock: Clock,
    /// As the last call found or left them.
    types: Types,
}

/// The records of one chunk.
#[derive(Default)]
struct Prepared {
    bytes: Vec<u8>,
    /// Where each record has its key, unless that can equal no other, and its packed form.
    records: Vec<(Option<Range<usize>>, Range<usize>)>,
}

impl Join {
    pub fn new(keys: Keys, shape: Shape, within: Duration) -> Self {
        Self { keys, shape, within, clock: Clock::new(*within, 0), types: Types::default() }
    }

    /// Lets go of some records that arrived at `until` or before, and sends on the unmatched ones.
    fn expire(&mut self, log: &mut Log, until: i64, turn: &mut Turn) -> Result<()> {
        self.types = Types::load(turn.state)?;
        let mut unpacker = Unpacker::default();
        for (side, packed) in log.expire(turn.state, until)? {
            turn.emit(unmatched(side), unpacker.unpack(&packed)?)?;
        }
        let when = if turn.is_finishing {
            "before the input ended".into()
        } else {
            format!("within {}", self.within)
        };
        for side in [0, 1] {
            let reason = format!("no record of `{}` had the same key {when}", SIDES[1 - side]);
            turn.blame(unmatched(side), &reason);
        }
        if log.count() == 0 {
            Types::forget(turn.state)?;
        }
        Ok(())
    }
}

impl StatefulStep for Join {
    fn load(&mut self, state: &State) -> Result<()> {
        let log = Log::load(state)?;
        let keys = self.keys.describe();
        if log.count() > 0 && log.keys != keys {
            return Err(Error::Denied(format!(
                "the join holds {} by {}, and the flow now joins by {keys}; put the earlier key back \
                 until they have left, which `flowfile run --once` brings about, or discard them with \
                 `flowfile state reset`",
                counted(log.count() as usize, "record"),
                log.keys
            )));
        }
        self.clock = Clock::new(*self.within, log.time);
        Ok(())
    }

    fn observe(&mut self, session: &Session) {
        self.clock.observe(session);
    }

    fn read(&mut self, records: Records, turn: &mut Turn) -> Result<()> {
        let side = records.input();
        let mut log = Log::load(turn.state)?;
        log.time = self.clock.now();
        if log.count() == 0 {
            log.keys = self.keys.describe();
        }
        self.types = Types::load(turn.state)?;
        self.types.add(turn.state, side, records.given_schema()?)?;
        let keys = &self.keys;
        let prepare = |chunk: &mut Prepared, record: &Record| {
            let start = chunk.bytes.len();
            let has_key = keys.push(side, record, &mut chunk.bytes);
            let middle = chunk.bytes.len();
            record.pack(&mut chunk.bytes);
            chunk.records.push((has_key.then_some(start..middle), middle..chunk.bytes.len()));
            Ok(())
        };
        let mut pairs = Pairs::new(&self.shape)?;
        let [mut own, mut other] = <[Unpacker; 2]>::default();
        let no_key =
            format!("these records have no key that one of `{}` could equal", SIDES[1 - side]);
        records.each_prepared(prepare, |chunk: &Prepared, number| {
            let (key, packed) = chunk.records[number].clone();
            let packed = &chunk.bytes[packed];
            let Some(key) = key else {
                turn.blame(unmatched(side), &no_key);
                turn.emit(unmatched(side), own.unpack(packed)?)?;
                return Ok(Verdict::Used);
            };
            let mut partners = log.add(turn.state, side, &chunk.bytes[key], packed)?;
            if !partners.is_empty() {
                let record = own.unpack(packed)?;
                while let Some(partner) = partners.next(turn.state)? {
                    let partner = other.unpack(&partner)?;
                    let sides = if side == 0 { [record, partner] } else { [partner, record] };
                    turn.emit(Route::SUCCESS, pairs.of(sides)?)?;
                }
            }
            Ok(Verdict::Used)
        })?;
        log.save(turn.state)
    }

    fn fire(&mut self, turn: &mut Turn) -> Result<Next> {
        let mut log = Log::load(turn.state)?;
        let until = if turn.is_finishing { Some(i64::MAX) } else { self.clock.expired_until() };
        let is_due = |log: &Log| log.oldest().is_some() && log.oldest() <= until;
        if let Some(until) = until.filter(|_| is_due(&log)) {
            self.expire(&mut log, until, turn)?;
        } else if log.count() == 0 {
            return Ok(Next::Idle);
        } else if !self.clock.needs_saving(log.time) {
            return Ok(Next::After(self.clock.tick()));
        }
        log.time = self.clock.now();
        log.save(turn.state)?;
        Ok(if is_due(&log) { Next::Now } else { Next::After(self.clock.tick()) })
    }

    fn schema(&self, route: Route) -> Schema {
        match route {
            Route::SUCCESS => self.types.of_pairs(&self.shape),
            _ => self.types.of_side(usize::from(route == unmatched(1))),
        }
    }
}
