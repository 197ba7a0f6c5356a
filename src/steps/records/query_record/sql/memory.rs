//! The memory of one query.
//!
//! DataFusion's own pools have one budget for all. A sort that has filled its share then finds no
//! room to merge its rows, and fails where it should have used a temporary file.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::common::{Result, resources_err};
use datafusion::execution::DiskManager;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};

use super::spill::UnnamedFiles;

/// The steps that can use temporary files share this much equally, but each gets at least the second.
const SHARED_BYTES: usize = 48 << 20;
const LEAST_SHARE_BYTES: usize = 8 << 20;
/// The most for all the steps that cannot.
pub(super) const MOST_HELD_BYTES: usize = 64 << 20;
/// How many temporary files a sort merges at once. Without a limit, one sort would take all the memory.
const MOST_MERGED_FILES: usize = 8;

pub(super) fn limits() -> Result<Arc<RuntimeEnv>> {
    RuntimeEnvBuilder::new()
        .with_memory_pool(Arc::new(Pool::default()))
        .with_disk_manager_builder(
            DiskManager::builder().with_temp_file_factory(Arc::new(UnnamedFiles)),
        )
        .with_max_spill_merge_fan_in(MOST_MERGED_FILES)
        .with_max_temp_directory_size(u64::MAX)
        .build_arc()
}

#[derive(Debug, Default)]
struct Pool {
    /// How many steps can use temporary files, and their bytes.
    sharers: AtomicUsize,
    shared: AtomicUsize,
    /// The bytes of the other steps.
    held: AtomicUsize,
}

impl Pool {
    fn bytes_of(&self, reservation: &MemoryReservation) -> &AtomicUsize {
        if reservation.consumer().can_spill() { &self.shared } else { &self.held }
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "query"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.sharers.fetch_add(usize::from(consumer.can_spill()), Relaxed);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.sharers.fetch_sub(usize::from(consumer.can_spill()), Relaxed);
    }

    fn grow(&self, reservation: &MemoryReservation, more: usize) {
        self.bytes_of(reservation).fetch_add(more, Relaxed);
    }

    fn shrink(&self, reservation: &MemoryReservation, less: usize) {
        self.bytes_of(reservation).fetch_sub(less, Relaxed);
    }

    fn try_grow(&self, reservation: &MemoryReservation, more: usize) -> Result<()> {
        let has_room = if reservation.consumer().can_spill() {
            let share = SHARED_BYTES / self.sharers.load(Relaxed).max(1);
            reservation.size() + more <= share.max(LEAST_SHARE_BYTES)
        } else {
            self.held.load(Relaxed) + more <= MOST_HELD_BYTES
        };
        if !has_room {
            return resources_err!(
                "{} has no room for {more} more bytes",
                reservation.consumer().name()
            );
        }
        self.grow(reservation, more);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.shared.load(Relaxed) + self.held.load(Relaxed)
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.reserved())
    }
}
