//! A connection with `via` and `by`, which sends equal keys to one engine.
//!
//! Before the first FlowFile is sent, the keys are *divided*: each engine that is running becomes the
//! owner of one partition. A hash of a key decides its partition. All the connections of a flow share
//! one division, so a key meets itself across connections too.
//!
//! What the steps remember of a key is in its owner's store. So the number of partitions never
//! changes, and a partition gets another owner only by the service's `move_keys_after`.

mod keyed_receiver;
mod membership;
mod once;
mod table;
mod watcher;

use sha2::{Digest, Sha256};

pub(super) use self::keyed_receiver::KeyedReceiver;
pub(super) use self::membership::Membership;
pub(super) use self::table::{ABSENCE_HELP, View};
use crate::model::FlowFile;
use crate::model::time::{Moment, time_of_day};

/// The partition of `flowfile` among `count`. Engines of all releases must agree on it.
///
/// Neither the names in `by` nor their order count, so that two connections can differ in those.
pub(super) fn partition_of(flowfile: &FlowFile, by: &[String], count: usize) -> usize {
    let value_of = |name: &String| common_spelling(&flowfile.get(name).unwrap_or_default());
    let mut values: Vec<_> = by.iter().map(value_of).collect();
    values.sort_unstable();
    let mut hash = Sha256::new();
    for value in values {
        hash.update(value.as_bytes());
        // No text has this byte.
        hash.update([0xFF]);
    }
    let digest = hash.finalize();
    (u64::from_be_bytes(std::array::from_fn(|at| digest[at])) % count as u64) as usize
}

/// A step that compares typed fields takes `7` and `7.0` for one key, and likewise two spellings of a
/// time or a UUID. It does no harm that some different keys get the same text too.
fn common_spelling(text: &str) -> String {
    if let Ok(number) = text.parse::<f64>() {
        // Adding zero turns -0 into 0.
        (number + 0.0).to_bits().to_string()
    } else if let Some(moment) = Moment::read(text) {
        moment.nanos.to_string()
    } else if let Some(time) = time_of_day(text) {
        time.to_string()
    } else {
        text.to_ascii_lowercase()
    }
}
