//! Holds FlowFiles back to a rate.
//!
//! Recent FlowFiles are counted in a few time slots. All those in a slot count as having passed at
//! its latest moment. So the limit holds in any sliding window of one period.

use std::num::NonZeroU64;
use std::sync::Arc;

use bincode::{Decode, Encode};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::flow::{Code, Diagnostic, Duration, Size, defaults};
use crate::processor::state::{decode, encode};
use crate::processor::{
    Config, Next, Processor, Relationship, Result, Route, Session, Setup, Spec,
};

const RECENT: &[u8] = b"recent";
/// How many slots a period has. The rate falls short of the limit by one slot's share at most.
const SLOTS: i64 = 64;

/// Lets FlowFiles through in order, up to a count or a size in any one period.
///
/// The other FlowFiles wait in the input queue, and use no thread. The rate is kept across a restart,
/// and `--once` waits until all FlowFiles have passed. A FlowFile that is larger than `max_size` passes
/// alone, and the wait after it grows in proportion to its size. In a flow test, nothing waits.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ControlRate {
    /// The most FlowFiles in a period.
    max_count: Option<NonZeroU64>,
    /// The most content in a period. If `max_count` is also set, both limits apply.
    max_size: Option<Size>,
    /// The length of a period.
    #[serde(default = "defaults::seconds::<1>")]
    period: Duration,
}

impl Config for ControlRate {
    const TYPE: &str = "ControlRate";
    const EXAMPLE: &str = "
max_count: 100
period: 1m
";

    fn describe(&self) -> Spec {
        Spec::transform([Relationship::success()])
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        Box::new(Rate {
            count: self.max_count.map_or(u64::MAX, NonZeroU64::get),
            bytes: self.max_size.map_or(u64::MAX, Size::bytes),
            period: self.period.as_millis() as i64,
        })
    }

    /// A test's clock stands still, so no wait would end.
    fn build_for_test(self: Arc<Self>, _: &Setup) -> Option<Box<dyn Processor>> {
        Some(Box::new(Rate { count: u64::MAX, bytes: u64::MAX, period: 1 }))
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let (code, message) = match (self.max_count, self.max_size) {
            (None, None) => (Code::MissingKey, "ControlRate needs `max_count` or `max_size`"),
            (_, Some(Size(0))) => (Code::BadValue, "with a `max_size` of 0, nothing could pass"),
            _ if self.period.is_zero() => (Code::BadValue, "`period` must be at least `1ms`"),
            _ => return Vec::new(),
        };
        vec![Diagnostic::error(code, message)]
    }
}

#[derive(Clone, Copy)]
struct Rate {
    count: u64,
    bytes: u64,
    /// In milliseconds, as all times here are.
    period: i64,
}

#[derive(Clone, Copy, PartialEq, Encode, Decode)]
struct Slot {
    first: i64,
    last: i64,
    count: u64,
    bytes: u64,
}

/// What still counts against the rate at one moment.
struct Window {
    rate: Rate,
    now: i64,
    slots: Vec<Slot>,
}

impl Window {
    fn new(rate: Rate, now: i64, mut slots: Vec<Slot>) -> Self {
        // A clock that is set back must not hold everything up until it has caught up.
        for slot in &mut slots {
            slot.first = slot.first.min(now);
            slot.last = slot.last.min(now);
        }
        slots.retain(|slot| slot.end(rate) > now);
        Self { rate, now, slots }
    }

    /// How many FlowFiles and bytes have passed.
    fn used(&self) -> (u64, u64) {
        self.slots.iter().fold((0, 0), |sum, slot| (sum.0 + slot.count, sum.1 + slot.bytes))
    }

    /// Whether a FlowFile of `bytes` may pass now, in which case it is counted.
    fn admits(&mut self, bytes: u64) -> bool {
        let used = self.used();
        let now = self.now;
        if used.0 > 0 && (used.0 >= self.rate.count || used.1 + bytes > self.rate.bytes) {
            return false;
        }
        match self.slots.last_mut().filter(|it| now - it.first <= self.rate.period / SLOTS) {
            Some(it) => (it.last, it.count, it.bytes) = (now, it.count + 1, it.bytes + bytes),
            None => self.slots.push(Slot { first: now, last: now, count: 1, bytes }),
        }
        true
    }

    /// How long it is until more may pass.
    fn wait(&self) -> i64 {
        self.slots.iter().map(|slot| slot.end(self.rate) - self.now).min().unwrap_or(0)
    }
}

impl Slot {
    /// When it stops counting.
    fn end(&self, rate: Rate) -> i64 {
        let periods = (self.bytes as f64 / rate.bytes as f64).max(1.0);
        // The bound is far beyond any period, and keeps a clock from overflowing.
        self.last + (rate.period as f64 * periods).ceil().min(1e15) as i64
    }
}

impl Processor for Rate {
    fn run(&mut self, session: &mut Session) -> Result<Next> {
        let before: Vec<Slot> = session.state(RECENT).map_or(Ok(Vec::new()), |it| decode(&it))?;
        let mut window = Window::new(*self, session.now(), before.clone());
        let mut is_limited = false;
        // One more than can pass, to learn whether there is anything to wait for.
        let limit = self.count.saturating_sub(window.used().0).saturating_add(1);
        session.pass_each(usize::try_from(limit).unwrap_or(usize::MAX), |flowfile, _, _| {
            is_limited = !window.admits(flowfile.content().len());
            Ok((!is_limited).then_some(Route::SUCCESS))
        })?;
        if window.slots != before {
            session.set_state(RECENT, encode(&window.slots))?;
        }
        let wait = Duration::from_millis(window.wait().unsigned_abs());
        Ok(if is_limited { Next::NotBefore(*wait) } else { Next::Idle })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// When each FlowFile passes, given the pause before it comes and its size.
    fn passing(rate: Rate, arrivals: &[(i64, u64)]) -> Vec<i64> {
        let mut window = Window::new(rate, 0, Vec::new());
        let pass = |&(pause, bytes): &(i64, u64)| {
            window = Window::new(rate, window.now + pause, window.slots.clone());
            while !window.admits(bytes) {
                assert!(window.wait() > 0);
                window = Window::new(rate, window.now + window.wait(), window.slots.clone());
            }
            assert!(window.slots.len() <= SLOTS as usize + 2);
            window.now
        };
        arrivals.iter().map(pass).collect()
    }

    #[test]
    fn a_backlog_passes_at_the_full_rate_and_a_large_flowfile_pays_for_its_size() {
        let rate = Rate { count: 2, bytes: 100, period: 1000 };
        assert_eq!(passing(rate, &[(0, 1); 5]), [0, 0, 1000, 1000, 2000]);
        assert_eq!(passing(rate, &[(0, 1), (0, 350), (0, 1)]), [0, 1000, 4500]);
        assert_eq!(passing(rate, &[(9000, 1), (0, 1), (-9000, 1)]), [9000, 9000, 1000]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_stretch_of_one_period_is_over_the_limit(
            count in 1..100_u64,
            arrivals in prop::collection::vec((0..30_i64, 0..=50_u64), 1..150),
        ) {
            let rate = Rate { count, bytes: 900, period: 640 };
            let times = passing(rate, &arrivals);
            for (at, start) in times.iter().enumerate() {
                let within = times[at..].partition_point(|time| *time < start + rate.period);
                prop_assert!(within as u64 <= count);
                prop_assert!(arrivals[at..at + within].iter().map(|it| it.1).sum::<u64>() <= 900);
            }
        }
    }
}
