//! Session windows. A session runs from its first record until `gap` after its last, and a record that
//! falls between two sessions can join them.

use std::ops::Range;

use foldhash::HashMap;

use super::closing::{CLOSING, Closed};
use super::distinct::{self, Values};
use super::rows::{Measure, Row};
use super::spans::Spans;
use super::step::{Added, Late, OpenWindows};
use super::totals::{MOST_HELD_BYTES, Pane, Totals};
use crate::processor::Result;
use crate::processor::state::{State, Timer, decode, encode};

/// The groups that the records of one FlowFile have gone to.
pub(super) struct OpenSessions<'a> {
    /// In microseconds.
    gap: i64,
    measures: &'a [Measure],
    groups: HashMap<Vec<u8>, Group>,
    bytes: usize,
    key: Vec<u8>,
}

struct Group {
    spans: Spans,
    /// The sessions that have got records, by their starts. Until they are saved, the state has
    /// neither their panes nor their timers.
    changed: HashMap<i64, Totals>,
}

impl<'a> OpenSessions<'a> {
    pub fn new(gap: i64, measures: &'a [Measure]) -> Self {
        Self { gap, measures, groups: HashMap::default(), bytes: 0, key: Vec::new() }
    }
}

impl OpenWindows for OpenSessions<'_> {
    #[inline]
    fn add(&mut self, state: &mut State, row: &Row, closed_until: i64) -> Result<Added> {
        if self.bytes >= MOST_HELD_BYTES {
            self.save(state, closed_until)?;
        }
        let group = match self.groups.get_mut(row.group) {
            Some(group) => group,
            None => {
                let spans = Spans::get(state, row.group)?;
                // A group with very many sessions must not be saved again after each record.
                self.bytes += row.group.len() + spans.bytes().min(MOST_HELD_BYTES / 4);
                let group = Group { spans, changed: HashMap::default() };
                self.groups.entry(row.group.to_vec()).or_insert(group)
            }
        };
        let own = row.time..row.time + self.gap;
        let joined = match group.joined_by(&own, closed_until) {
            Ok(joined) => joined,
            Err(late) => return Ok(Err(late)),
        };
        let mut span = own.clone();
        let mut totals: Option<Totals> = None;
        for session in group.spans.sessions.range(joined.clone()) {
            span = span.start.min(session.start)..span.end.max(session.end);
            let part = match group.changed.remove(&session.start) {
                Some(part) => part,
                None => take(state, row.group, session).inspect(|it| self.bytes += it.bytes())?,
            };
            match &mut totals {
                Some(totals) => totals.merge(&part, self.measures)?,
                None => totals = Some(part),
            }
        }
        let mut totals = totals.unwrap_or_else(|| {
            let new = Totals::new(row);
            self.bytes += new.bytes();
            new
        });
        self.bytes += totals.add(row, self.measures)?;
        // The session may yet start earlier. Its values are then under several starts, all within it.
        distinct::note(state, row, span.start, &mut self.key)?;
        group.changed.insert(span.start, totals);
        if joined.len() == 1 {
            group.spans.sessions[joined.start] = span;
        } else {
            group.spans.sessions.drain(joined.clone());
            group.spans.sessions.insert(joined.start, span);
        }
        Ok(Ok(own.end))
    }

    fn save(&mut self, state: &mut State, closed_until: i64) -> Result<()> {
        self.bytes = 0;
        let mut timers = Vec::new();
        for (key, Group { mut spans, changed }) in self.groups.drain() {
            if changed.is_empty() {
                continue;
            }
            for (start, totals) in changed {
                let at = spans.sessions.partition_point(|session| session.start < start);
                let end = spans.sessions[at].end;
                timers.push(Timer { at: end, key: key.clone(), value: encode(&start) });
                Pane { totals, link: None }.set(state, &Pane::key(&key, start))?;
            }
            spans.forget(closed_until.saturating_sub(self.gap));
            spans.set(state, &key)?;
        }
        CLOSING.set_all(state, timers)
    }
}

impl Group {
    /// The numbers of the sessions that a record joins, if alone it would make the session `own`.
    #[inline]
    fn joined_by(&self, own: &Range<i64>, closed_until: i64) -> Result<Range<usize>, Late> {
        let sessions = &self.spans.sessions;
        let first = sessions.partition_point(|session| session.end <= own.start);
        let after = sessions.partition_point(|session| session.start < own.end);
        let earliest = sessions.get(first).filter(|_| first < after);
        let joins_closed = earliest.is_some_and(|session| session.end <= closed_until);
        // So old a record might join a session that has been forgotten, unless it is inside another.
        let is_too_old =
            own.end <= closed_until && earliest.is_none_or(|session| own.start < session.start);
        if joins_closed || is_too_old {
            return Err(Late::BehindWatermark);
        }
        if self.spans.has_closed(own.clone()) {
            return Err(Late::ClosedEarly);
        }
        Ok(first..after)
    }
}

/// Removes a session's pane and timer from the state.
fn take(state: &mut State, group: &[u8], session: &Range<i64>) -> Result<Totals> {
    CLOSING.remove(state, session.end, group)?;
    Ok(Pane::take(state, group, session.start)?.totals)
}

/// Closes the session that ends at `end`, whose timer had `value`.
pub(super) fn close(state: &mut State, values: &Values, end: i64, value: &[u8]) -> Result<Closed> {
    let window = decode(value)?..end;
    let totals = Pane::take(state, values.group, window.start)?.totals;
    let mut distinct = values.no_counts();
    values.enter(state, window.clone(), &mut distinct)?;
    values.leave(state, window.clone(), &mut distinct.clone())?;
    Ok(Closed { finished: Some(window.clone()), window, totals, distinct })
}
