//! The store's limits.

use std::time::Duration;

/// How much memory, log and disk a store may use. The defaults need no tuning.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StoreSettings {
    /// The size of the log, in bytes, at which a checkpoint starts. Commits wait at twice that.
    pub checkpoint_size: u64,
    /// The longest that a change waits for a checkpoint, and released content for its deletion.
    pub checkpoint_interval: Duration,
    /// Bytes of disk reserved for the log and a checkpoint, up to an eighth of the disk. Sources
    /// stop when the free space outside the reserve is smaller than the reserve.
    pub disk_reserve: u64,
    /// Bytes of memory for the FlowFiles of all queues; the rest is swapped.
    pub queue_memory: u64,
    /// Bytes of memory for the state of all processors; the rest is on disk.
    pub state_memory: u64,
    /// Bytes of disk for the history that `lineage` and `replay` read. With 0, none is kept.
    pub history_size: u64,
    /// How long history is kept.
    pub history_age: Duration,
    /// Whether to use the history budget of the last engine instead, as a command does.
    pub(crate) history_as_found: bool,
    /// Content up to this size travels with its FlowFile instead of in a content file.
    pub(crate) inline_bytes: usize,
    /// The most FlowFiles in a new swap file.
    pub(crate) swap_file_count: usize,
    /// How many swap files of one size may overlap before they are merged.
    pub(crate) fan_in: usize,
    /// A transaction that has written this many files syncs them itself, so that it can close them.
    pub(crate) open_files: usize,
    /// A content file smaller than this is not worth compacting.
    pub(crate) compact_from_bytes: u64,
}

impl Default for StoreSettings {
    fn default() -> Self {
        Self {
            checkpoint_size: 16 << 20,
            checkpoint_interval: Duration::from_secs(10),
            disk_reserve: 64 << 20,
            queue_memory: 32 << 20,
            state_memory: 128 << 20,
            history_size: 256 << 20,
            history_age: Duration::from_secs(7 * 24 * 3600),
            history_as_found: false,
            inline_bytes: 1024,
            swap_file_count: 10_000,
            fan_in: 128,
            open_files: 32,
            compact_from_bytes: 256 << 10,
        }
    }
}

/// How `state_memory` is shared.
impl StoreSettings {
    /// For the indexes and filters of state files. They take about 1.2 bytes for each small entry.
    pub(super) fn state_cache_bytes(&self) -> u64 {
        self.state_memory / 2
    }

    /// For committed changes. A checkpoint starts at half of this, and commits wait at all of it.
    pub(super) fn unwritten_state_bytes(&self) -> u64 {
        self.state_memory / 3
    }

    /// For the changes of each open transaction. They must also fit a frame.
    pub(super) fn staged_state_bytes(&self) -> usize {
        (self.state_memory / 16).min(32 << 20) as usize
    }
}
