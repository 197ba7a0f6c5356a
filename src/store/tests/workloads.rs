//! Short histories that between them reach every kind of frame and every sync of the store.

use super::harness::Harness;
use super::model::by_rank;
use crate::model::Order;
use crate::store::Result;

/// One call of the harness, so that it can be retried after a full disk.
pub type Operation = fn(&mut Harness) -> Result<()>;

pub struct Workload {
    pub order: fn() -> Order,
    pub steps: &'static [Operation],
}

/// From an empty disk, through commits, state, checkpoints, a kill and a clean stop.
pub const CHECKPOINT: Workload = Workload {
    order: Order::default,
    steps: &[
        Harness::reopen,
        |harness| harness.create("a", &[3, 40]),
        Harness::acknowledge,
        |harness| harness.set_state("cursor", Some("1")),
        |harness| harness.pass("a", &["b", "a"], 2, 1),
        Harness::checkpoint,
        |harness| harness.create("a", &[50]),
        |harness| harness.discard("b", 1),
        Harness::reopen,
        |harness| harness.discard("a", 2),
        |harness| harness.set_state("cursor", None),
        |harness| harness.store().mark(),
        Harness::close,
    ],
};

/// Swapping out and in, and merging swap files that overlap.
pub const SWAP: Workload = Workload {
    order: || by_rank(false),
    steps: &[
        Harness::reopen,
        |harness| harness.create("a", &[2, 2, 2, 2, 2, 2, 2, 2, 30]),
        Harness::acknowledge,
        |harness| harness.create("a", &[2; 5]),
        |harness| harness.create("a", &[2; 5]),
        |harness| harness.pass("a", &["b"], 6, 5),
        Harness::checkpoint,
        |harness| harness.discard("a", 14),
        Harness::acknowledge,
        Harness::checkpoint,
    ],
};

/// FlowFiles are taken by their sort keys: out of swap files, and from the front of the queue.
pub const PICK: Workload = Workload {
    order: || by_rank(false),
    steps: &[
        Harness::reopen,
        |harness| harness.create("a", &[2, 2, 2, 30, 2, 2, 2, 2, 2, 30, 2, 2, 2, 2, 2, 2]),
        Harness::acknowledge,
        |harness| harness.pick("a", "b", &[6, 12]),
        Harness::acknowledge,
        |harness| harness.discard("a", 3),
        |harness| harness.pick("a", "b", &[1]),
        Harness::checkpoint,
    ],
};

/// A split that spills, and the merge of a queue that is partly swapped.
pub const SPLIT_AND_MERGE: Workload = Workload {
    order: Order::default,
    steps: &[
        Harness::reopen,
        |harness| harness.create("a", &[300]),
        |harness| harness.split("a", "b", 13),
        Harness::acknowledge,
        |harness| harness.discard("b", 6),
        |harness| harness.merge("b", "a"),
        Harness::acknowledge,
        Harness::checkpoint,
    ],
};

/// One transaction that writes more files than it may keep open, and then more to one of them.
pub const SPILL: Workload = Workload {
    order: Order::default,
    steps: &[
        |harness| {
            harness.settings.open_files = 2;
            harness.reopen()
        },
        |harness| harness.create("a", &[262_145]),
        Harness::acknowledge,
        |harness| harness.create("b", &[262_145, 20]),
        |harness| harness.discard("a", 1),
        |harness| harness.create("a", &[262_145, 20, 30]),
        Harness::acknowledge,
    ],
};

/// Survivors in memory and in a swap file are copied out of a sparse content file.
pub const COMPACTION: Workload = Workload {
    order: Order::default,
    steps: &[
        |harness| {
            harness.settings.compact_from_bytes = 1000;
            harness.reopen()
        },
        |harness| harness.create("a", &[2000]),
        |harness| harness.create("b", &[20, 1, 1, 1, 1, 1, 1, 1, 30]),
        |harness| harness.discard("a", 1),
        Harness::close,
    ],
};

/// Swap files are sorted again for a new order, and a queue is renamed.
pub const REORDER: Workload = Workload {
    order: Order::default,
    steps: &[
        Harness::reopen,
        |harness| harness.create("a", &[2; 9]),
        |harness| harness.create("b", &[2; 2]),
        |harness| {
            harness.orders.insert("a".into(), Order::Newest);
            harness.reopen()
        },
        |harness| harness.rename("a", "b"),
        Harness::acknowledge,
    ],
};

/// State goes to files from a checkpoint and from large transactions, and the files are merged.
pub const STATE: Workload = Workload {
    order: Order::default,
    steps: &[
        Harness::reopen,
        |harness| harness.create("a", &[2; 4]),
        |harness| harness.edit_state(0..2, Some(5)),
        |harness| harness.edit_state(1..4, Some(1000)),
        Harness::acknowledge,
        Harness::checkpoint,
        |harness| harness.edit_state(0..2, None),
        |harness| harness.edit_state(2..6, Some(2100)),
        Harness::acknowledge,
        |harness| harness.store().merge_states(),
        Harness::checkpoint,
        Harness::clear_state,
        Harness::close,
    ],
};
