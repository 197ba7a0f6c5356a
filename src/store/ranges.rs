//! A set of numbers that mostly come in runs, such as ids or offsets.

use std::collections::BTreeMap;
use std::ops::Range;

/// Each run's end, by its start. No two runs touch.
#[derive(Clone, Default)]
pub(crate) struct Ranges(BTreeMap<u64, u64>);

impl Ranges {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, number: u64) -> bool {
        self.overlaps(number..number.saturating_add(1))
    }

    pub fn overlaps(&self, range: impl Into<Range<u64>>) -> bool {
        let range = range.into();
        let last = self.0.range(..range.end).next_back();
        !range.is_empty() && last.is_some_and(|(_, end)| *end > range.start)
    }

    /// Says whether the number is new.
    pub fn insert(&mut self, number: u64) -> bool {
        self.add(number..number.saturating_add(1))
    }

    /// Says whether any of `range` is new.
    pub fn add(&mut self, range: impl Into<Range<u64>>) -> bool {
        let Range { mut start, mut end } = range.into();
        if start >= end {
            return false;
        }
        while let Some((&from, &to)) = self.0.range(..=end).next_back()
            && to >= start
        {
            if from <= start && end <= to {
                return false;
            }
            self.0.remove(&from);
            start = start.min(from);
            end = end.max(to);
        }
        self.0.insert(start, end);
        true
    }

    pub fn remove(&mut self, number: u64) {
        if let Some((&start, &end)) = self.0.range(..=number).next_back()
            && number < end
        {
            self.0.remove(&start);
            self.add(start..number);
            self.add(number + 1..end);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().map(|(start, end)| *start..*end)
    }

    /// The parts of `range` that are not in the set.
    pub fn gaps(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let before = self.0.range(..range.start).next_back();
        let mut at = before.map_or(range.start, |(_, end)| range.start.max(*end));
        let runs = self.0.range(range.clone()).map(|(start, end)| (*start, *end));
        let gaps = runs.chain([(range.end, range.end)]);
        gaps.map(move |(start, end)| std::mem::replace(&mut at, end)..start)
            .filter(|gap| !gap.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::model::mix;

    #[test]
    fn it_holds_the_same_as_a_plain_set() {
        let (mut ranges, mut plain) = (Ranges::default(), BTreeSet::new());
        for draw in (0..2000).map(mix) {
            let (start, probe) = (draw % 100, (draw >> 8) % 100);
            let (range, probe) = (start..start + (draw >> 16) % 5, probe..probe + (draw >> 24) % 9);
            if (draw >> 32) % 3 == 0 {
                let added = range.clone().filter(|number| plain.insert(*number)).count();
                assert_eq!(ranges.add(range), added > 0);
            } else {
                ranges.remove(start);
                plain.remove(&start);
            }
            assert!(ranges.iter().flatten().eq(plain.iter().copied()));
            assert_eq!(ranges.overlaps(probe.clone()), probe.clone().any(|it| plain.contains(&it)));
            assert!(
                ranges.gaps(probe.clone()).flatten().eq(probe.filter(|it| !plain.contains(it)))
            );
        }
    }
}
