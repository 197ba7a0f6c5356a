//! How many transactions a processor has made, and how long they took.

use std::time::Duration;

/// The upper bounds of the buckets, in seconds. The last takes the rest.
const BOUNDS: [f64; 12] =
    [0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, f64::MAX];

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Meter {
    counts: [u64; BOUNDS.len()],
    /// The time of all transactions that moved a FlowFile.
    pub busy: Duration,
    pub rollbacks: u64,
}

impl Meter {
    pub(super) fn record(&mut self, time: Duration) {
        self.counts[BOUNDS.partition_point(|bound| *bound < time.as_secs_f64())] += 1;
        self.busy += time;
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.counts.iter_mut().zip(other.counts).for_each(|(count, more)| *count += more);
        self.busy += other.busy;
        self.rollbacks += other.rollbacks;
    }

    pub fn transactions(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Each bucket's upper bound, with the transactions that are in it and in no earlier one.
    pub fn buckets(&self) -> Vec<(f64, u64)> {
        BOUNDS.into_iter().zip(self.counts).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_counted_in_the_first_bucket_that_holds_it() {
        let mut meter = Meter::default();
        for millis in [0, 1000, 1001, 3_600_000] {
            meter.record(Duration::from_millis(millis));
        }
        let filled: Vec<_> = meter.buckets().into_iter().filter(|(_, count)| *count > 0).collect();
        assert_eq!(filled, [(0.0001, 1), (1.0, 1), (2.5, 1), (f64::MAX, 1)]);
    }
}
