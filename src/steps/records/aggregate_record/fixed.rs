//! Windows of a fixed size, tumbling or sliding.
//!
//! Time is cut into panes wherever a window starts or ends, and a record is added only to its pane. A
//! sliding window keeps its panes in a queue of two stacks, so that closing it takes a fixed number
//! of merges on average, however many panes it has.

use bincode::{Decode, Encode};
use foldhash::HashMap;

use super::closing::{CLOSING, Closed};
use super::distinct::{self, Counts, Values};
use super::rows::{Measure, Row};
use super::spans::Spans;
use super::step::{Added, Late, OpenWindows};
use super::totals::{MOST_HELD_BYTES, Pane, Totals};
use crate::processor::Result;
use crate::processor::state::{State, Timer, decode, encode};

/// In microseconds. Windows start at the multiples of `slide`.
#[derive(Clone, Copy)]
pub(super) struct Fixed {
    pub size: i64,
    pub slide: i64,
}

/// The panes that the records of one FlowFile have gone to.
pub(super) struct OpenPanes<'a> {
    fixed: Fixed,
    measures: &'a [Measure],
    /// No window has closed early that ends after this.
    closed_early_until: i64,
    /// By the start of the pane and then the group. `None` if the pane has closed early.
    panes: HashMap<Vec<u8>, Option<Pane>>,
    /// One for each new pane.
    timers: Vec<Timer>,
    bytes: usize,
    key: Vec<u8>,
}

impl<'a> OpenPanes<'a> {
    pub fn new(fixed: Fixed, measures: &'a [Measure], closed_early_until: i64) -> Self {
        Self {
            fixed,
            measures,
            closed_early_until,
            panes: HashMap::default(),
            timers: Vec::new(),
            bytes: 0,
            key: Vec::new(),
        }
    }

    fn load(&mut self, state: &State, row: &Row, start: i64, end: i64) -> Result<Option<Pane>> {
        if start < self.closed_early_until
            && Spans::get(state, row.group)?.has_closed(start..start + 1)
        {
            return Ok(None);
        }
        if let Some(pane) = Pane::get(state, &Pane::key(row.group, start))? {
            return Ok(Some(pane));
        }
        self.timers.push(Timer { at: end, key: row.group.to_vec(), value: Vec::new() });
        self.bytes += size_of::<Timer>() + row.group.len();
        Ok(Some(Pane { totals: Totals::new(row), link: None }))
    }
}

impl OpenWindows for OpenPanes<'_> {
    #[inline]
    fn add(&mut self, state: &mut State, row: &Row, closed_until: i64) -> Result<Added> {
        let (start, end) = self.fixed.pane_and_first_end(row.time);
        if end <= closed_until {
            return Ok(Err(Late::BehindWatermark));
        }
        self.key.clear();
        self.key.extend_from_slice(&start.to_le_bytes());
        self.key.extend_from_slice(row.group);
        let pane = match self.panes.get_mut(&self.key) {
            Some(pane) => pane,
            None => {
                let pane = self.load(state, row, start, end)?;
                self.bytes += pane.as_ref().map_or(0, |it| it.totals.bytes())
                    + self.key.len()
                    + size_of::<Pane>();
                self.panes.entry(self.key.clone()).or_insert(pane)
            }
        };
        let is_open = pane.is_some();
        if let Some(pane) = pane {
            self.bytes += pane.totals.add(row, self.measures)?;
            distinct::note(state, row, start, &mut self.key)?;
        }
        if self.bytes >= MOST_HELD_BYTES {
            self.save(state, closed_until)?;
        }
        Ok(if is_open { Ok(end) } else { Err(Late::ClosedEarly) })
    }

    fn save(&mut self, state: &mut State, _: i64) -> Result<()> {
        self.bytes = 0;
        for (key, pane) in self.panes.drain() {
            if let (Some((start, group)), Some(pane)) = (key.split_first_chunk(), pane) {
                pane.set(state, &Pane::key(group, i64::from_le_bytes(*start)))?;
            }
        }
        CLOSING.set_all(state, std::mem::take(&mut self.timers))
    }
}

impl Fixed {
    /// The start of the pane of `time`, and the end of the first window that has that pane.
    #[inline]
    fn pane_and_first_end(self, time: i64) -> (i64, i64) {
        let last_start = time - time.rem_euclid(self.slide);
        if self.size == self.slide {
            return (last_start, last_start + self.size);
        }
        let last_end = time - (time - self.size).rem_euclid(self.slide);
        (last_start.max(last_end), last_end + self.slide)
    }

    /// Closes the window that ends at `end`. Those of a group must close in their order.
    pub fn close(self, state: &mut State, values: &Values, end: i64) -> Result<Closed> {
        let window = end - self.size..end;
        if self.size == self.slide {
            let totals = Pane::take(state, values.group, window.start)?.totals;
            let distinct = values.take(state, window.start)?;
            return Ok(Closed { finished: Some(window.clone()), window, totals, distinct });
        }
        let key = [b"sliding/", values.group].concat();
        let mut queue = match state.get(&key)? {
            Some(bytes) => decode(&bytes)?,
            None => {
                Queue { since: window.start, front: None, back: None, distinct: values.no_counts() }
            }
        };
        // Since the last window ended, there has been at most one start of another.
        let last_end = end - self.slide;
        queue.push(state, values, last_end)?;
        if self.size % self.slide != 0 {
            queue.push(state, values, end - self.size % self.slide)?;
        }
        let totals = queue.totals(state, values)?;
        let distinct = queue.distinct.clone();
        queue.pop_before(state, values, window.start + self.slide)?;
        if queue.front.is_none() {
            state.remove(&key)?;
            return Ok(Closed { finished: Some(queue.since..end), window, totals, distinct });
        }
        state.set(&key, encode(&queue))?;
        CLOSING.set(state, end + self.slide, values.group, Vec::new())?;
        Ok(Closed { finished: None, window, totals, distinct })
    }
}

/// The panes of one group's sliding window. None of them takes records any more.
#[derive(Encode, Decode)]
pub(super) struct Queue {
    /// The start of the first window since the queue was last empty.
    since: i64,
    /// The oldest pane. Each pane in front links to the next, and has been merged with all that follow
    /// it in front.
    front: Option<i64>,
    /// The newest pane, and the totals of all that are not in front. Each of those links to the one
    /// before it.
    back: Option<(i64, Totals)>,
    distinct: Counts,
}

impl Queue {
    /// Adds the pane at `start`, if the group has one.
    fn push(&mut self, state: &mut State, values: &Values, start: i64) -> Result<()> {
        let key = Pane::key(values.group, start);
        let Some(mut pane) = Pane::get(state, &key)? else { return Ok(()) };
        values.enter(state, start..start + 1, &mut self.distinct)?;
        match &mut self.back {
            Some((newest, totals)) => {
                pane.link = Some(std::mem::replace(newest, start));
                totals.merge(&pane.totals, values.measures)?;
                pane.set(state, &key)
            }
            None if self.front.is_none() => {
                self.front = Some(start);
                Ok(())
            }
            None => {
                self.back = Some((start, pane.totals));
                Ok(())
            }
        }
    }

    fn totals(&self, state: &State, values: &Values) -> Result<Totals> {
        let front = self.front.unwrap_or_default();
        let mut totals = Pane::known(state, &Pane::key(values.group, front))?.totals;
        if let Some((_, back)) = &self.back {
            totals.merge(back, values.measures)?;
        }
        Ok(totals)
    }

    /// Removes the panes that start before `time`. The front is then empty only if the queue is.
    fn pop_before(&mut self, state: &mut State, values: &Values, time: i64) -> Result<()> {
        while let Some(start) = self.front.filter(|start| *start < time) {
            self.front = Pane::take(state, values.group, start)?.link;
            values.leave(state, start..start + 1, &mut self.distinct)?;
            if self.front.is_none() {
                self.move_back_to_front(state, values)?;
            }
        }
        Ok(())
    }

    fn move_back_to_front(&mut self, state: &mut State, values: &Values) -> Result<()> {
        let mut next = self.back.take().map(|(newest, _)| newest);
        let mut later: Option<Totals> = None;
        while let Some(start) = next {
            let key = Pane::key(values.group, start);
            let mut pane = Pane::known(state, &key)?;
            next = std::mem::replace(&mut pane.link, self.front);
            if let Some(later) = &later {
                pane.totals.merge(later, values.measures)?;
            }
            pane.set(state, &key)?;
            self.front = Some(start);
            later = Some(pane.totals);
        }
        Ok(())
    }
}
