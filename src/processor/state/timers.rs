//! Timers, as keys of the state that sort by their time.
//!
//! A scan walks over removed keys until their files are merged. So each set of timers also stores
//! a *floor*, below which it has no timer, and scans start there.

use super::State;
use crate::processor::Result;

/// [`Timers::take_due`] ends at this many bytes of values.
const MOST_TAKEN_BYTES: usize = 4 << 20;

/// A set of timers. A timer's key is `NAME/`, its time and its own key. The floor's is `NAME`.
#[derive(Clone, Copy)]
pub(crate) struct Timers(&'static str);

pub(crate) struct Timer {
    /// In the unit and on the clock that the processor chose.
    pub at: i64,
    pub key: Vec<u8>,
    pub value: Vec<u8>,
}

impl Timers {
    pub const fn new(name: &'static str) -> Self {
        Self(name)
    }

    /// Sets the timer that `at` and `key` name together.
    pub fn set(self, state: &mut State, at: i64, key: &[u8], value: Vec<u8>) -> Result<()> {
        let name = self.name(at, key);
        self.lower_floor(state, &name)?;
        state.set(&name, value)
    }

    /// Faster than [`Self::set`] for each, since the floor may have to be read from disk.
    pub fn set_all(self, state: &mut State, mut timers: Vec<Timer>) -> Result<()> {
        timers.sort_by(|a, b| (a.at, &a.key).cmp(&(b.at, &b.key)));
        if let Some(first) = timers.first() {
            self.lower_floor(state, &self.name(first.at, &first.key))?;
        }
        for Timer { at, key, value } in timers {
            state.set(&self.name(at, &key), value)?;
        }
        Ok(())
    }

    pub fn remove(self, state: &mut State, at: i64, key: &[u8]) -> Result<()> {
        state.remove(&self.name(at, key))
    }

    /// The time of the earliest timer.
    pub fn next(self, state: &mut State) -> Result<Option<i64>> {
        Ok(self.take(state, i64::MIN, 0)?.1)
    }

    /// Removes and returns the earliest timers up to and including `until`, `limit` at most.
    pub fn take_due(self, state: &mut State, until: i64, limit: usize) -> Result<Vec<Timer>> {
        Ok(self.take(state, until, limit)?.0)
    }

    /// Also returns the time of the first timer that is left, to which it raises the floor.
    fn take(
        self,
        state: &mut State,
        until: i64,
        limit: usize,
    ) -> Result<(Vec<Timer>, Option<i64>)> {
        let Some(floor) = self.floor(state)? else { return Ok((Vec::new(), None)) };
        let mut due = Vec::new();
        let mut bytes = 0;
        let mut first_left = None;
        // The byte after the slash is the digit zero.
        for entry in state.range(&floor, &[self.0.as_bytes(), b"0"].concat()) {
            let (name, value) = entry?;
            let Some((at, key)) = name[self.0.len() + 1..].split_first_chunk() else { continue };
            let at = from_ordered(*at);
            if at > until || due.len() == limit || bytes >= MOST_TAKEN_BYTES {
                first_left = Some((at, name));
                break;
            }
            bytes += name.len() + value.len();
            due.push(Timer { at, key: key.to_vec(), value });
        }
        due.iter().try_for_each(|timer| self.remove(state, timer.at, &timer.key))?;
        match &first_left {
            Some((_, name)) if *name == floor => {}
            Some((_, name)) => state.set(self.0.as_bytes(), name.clone())?,
            None => state.remove(self.0.as_bytes())?,
        }
        Ok((due, first_left.map(|(at, _)| at)))
    }

    /// `None` if there are no timers.
    fn floor(self, state: &State) -> Result<Option<Vec<u8>>> {
        state.get(self.0.as_bytes())
    }

    fn lower_floor(self, state: &mut State, name: &[u8]) -> Result<()> {
        if self.floor(state)?.is_none_or(|floor| *name < *floor) {
            state.set(self.0.as_bytes(), name.to_vec())?;
        }
        Ok(())
    }

    fn name(self, at: i64, key: &[u8]) -> Vec<u8> {
        [self.0.as_bytes(), b"/", &ordered(at), key].concat()
    }
}

/// Bytes that sort as `number` does.
pub(crate) fn ordered(number: i64) -> [u8; 8] {
    (number ^ i64::MIN).to_be_bytes()
}

pub(crate) fn from_ordered(bytes: [u8; 8]) -> i64 {
    i64::from_be_bytes(bytes) ^ i64::MIN
}
