//! Folds repeated log entries. The first is logged at once, and its repeats are only counted.

use std::hash::Hash;
use std::time::{Duration, Instant};

use indexmap::IndexMap;

/// How long repeats are counted before the count is logged.
const WINDOW: Duration = Duration::from_secs(30);
/// The most kinds that are remembered.
const MAX_KINDS: usize = 256;

/// For each kind, when its window ends and how often it has come again.
pub(super) struct Repeats<K>(IndexMap<K, (Instant, u64)>);

impl<K> Default for Repeats<K> {
    fn default() -> Self {
        Self(IndexMap::new())
    }
}

impl<K: Clone + Eq + Hash> Repeats<K> {
    /// Returns how often `kind` has been repeated in its window. 0 means that it must be logged.
    pub fn count(&mut self, kind: &K, now: Instant) -> u64 {
        match self.0.get_mut(kind) {
            Some((end, 0)) if *end <= now => *end = now + WINDOW,
            Some((_, count)) => {
                *count += 1;
                return *count;
            }
            None => {
                if self.0.len() == MAX_KINDS {
                    self.0.retain(|_, (_, count)| *count > 0);
                }
                if self.0.len() < MAX_KINDS {
                    self.0.insert(kind.clone(), (now + WINDOW, 0));
                }
            }
        }
        0
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.0.values().filter(|(_, count)| *count > 0).map(|(end, _)| *end).min()
    }

    /// The counts whose window has ended. A new window starts, so a steady repeat logs once in each.
    pub fn take_due(&mut self, now: Instant) -> Vec<(K, u64)> {
        let due = self.0.iter_mut().filter(|(_, (end, count))| *count > 0 && *end <= now);
        due.map(|(kind, seen)| (kind.clone(), std::mem::replace(seen, (now + WINDOW, 0)).1))
            .collect()
    }

    pub fn take_all(&mut self) -> Vec<(K, u64)> {
        self.0.drain(..).map(|(kind, (_, count))| (kind, count)).filter(|it| it.1 > 0).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kinds_that_take_turns_are_each_counted_until_their_window_ends() {
        let (mut repeats, start) = (Repeats::default(), Instant::now());
        assert_eq!(["a", "b", "a", "b", "a"].map(|it| repeats.count(&it, start)), [0, 0, 1, 1, 2]);
        assert_eq!(repeats.take_due(start + WINDOW / 2), []);
        assert_eq!(repeats.next_due(), Some(start + WINDOW));
        assert_eq!(repeats.take_due(start + WINDOW), [("a", 2), ("b", 1)]);
        assert_eq!(repeats.next_due(), None);
        assert_eq!(repeats.count(&"a", start + WINDOW), 1);
        assert_eq!(repeats.count(&"b", start + 2 * WINDOW), 0, "after a quiet window it is news");
        assert_eq!(repeats.take_all(), [("a", 1)]);
    }

    #[test]
    fn a_flood_of_kinds_is_bounded_and_loses_no_count() {
        let (mut repeats, now) = (Repeats::default(), Instant::now());
        assert_eq!([0, 0].map(|it| repeats.count(&it, now)), [0, 1]);
        assert!((1..10 * MAX_KINDS).all(|it| repeats.count(&it, now) == 0));
        assert!(repeats.0.len() <= MAX_KINDS);
        assert_eq!(repeats.take_all(), [(0, 1)]);
    }
}
