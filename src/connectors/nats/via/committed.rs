//! The messages of a partition that are in the store, but may not be acknowledged.
//!
//! After a crash the broker delivers those again. One engine reads a partition, so that engine can
//! recognise them, and a sum or a count does not get them twice.

use serde::{Deserialize, Serialize};

use crate::connectors::nats::consumer::Stamp;
use crate::processor::state::{from_json, to_json};
use crate::processor::{Result, Session};

pub(super) struct Committed {
    key: Vec<u8>,
    /// The transactions from before the receiver attached. Each later one is acknowledged before the
    /// next starts.
    earlier: Vec<Messages>,
}

/// The messages of one transaction.
#[derive(Default, Serialize, Deserialize)]
struct Messages {
    /// The first and last number of each run.
    runs: Vec<(u64, u64)>,
    /// When the broker stored the latest of them. A stream that starts again repeats its numbers, but
    /// with later times.
    time: u64,
}

impl Committed {
    pub fn key(prefix: &str) -> Vec<u8> {
        format!("{prefix}committed").into_bytes()
    }

    pub fn load(prefix: &str, session: &Session) -> Result<Self> {
        let key = Self::key(prefix);
        let earlier = session.state(&key).map_or(Ok(Vec::new()), |it| from_json(&it))?;
        Ok(Self { key, earlier })
    }

    pub fn contains(&self, stamp: Stamp) -> bool {
        let holds = |(first, last): &(u64, u64)| (*first..=*last).contains(&stamp.sequence);
        self.earlier.iter().any(|it| stamp.time <= it.time && it.runs.iter().any(holds))
    }

    /// Forgets the transactions whose messages have left the stream, as all up to `sequence` have.
    pub fn forget_until(&mut self, sequence: u64) {
        self.earlier.retain(|it| it.runs.iter().any(|(_, last)| *last > sequence));
    }

    /// Records the messages of the transaction that is open.
    pub fn save(&self, stamps: &[Stamp], session: &mut Session) -> Result<()> {
        let mut latest = Messages::default();
        for stamp in stamps {
            latest.time = latest.time.max(stamp.time);
            match latest.runs.last_mut() {
                Some((_, last)) if *last + 1 == stamp.sequence => *last += 1,
                _ => latest.runs.push((stamp.sequence, stamp.sequence)),
            }
        }
        let all: Vec<_> = self.earlier.iter().chain([&latest]).collect();
        session.set_state(&self.key, to_json(&all))
    }
}
