//! The last guard against a FlowFile that takes the whole process down at every start.
//!
//! A crash is an abort, as from a failed allocation or a stack overflow, or a kill by the system
//! for lack of memory. A `kill -9` or a power cut is no crash, and counts against no FlowFile.
//!
//! Until a crash the guard costs nothing. After a crash, the engine records each FlowFile while a
//! processor works on it. The FlowFiles that are recorded at the next crash are suspects. Suspects are
//! tried one at a time, so that a slow neighbour is not blamed. A suspect that crashes again fails.
//!
//! The file needs no sync: what was written outlives the process.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bincode::{Decode, Encode};
use parking_lot::Mutex;
use signal_hook::consts::SIGABRT;

use super::state::{decode, encode};
use super::{Error, Result};
use crate::model::FlowFile;

/// In the data folder, from an engine's start to its orderly end. The first byte is zero until an
/// abort, and a [`GuardState`] follows.
const FILE: &str = "running";
/// A FlowFile fails once it was in flight in this many crashes.
const MOST_CRASHES: u32 = 2;
/// The guard stops recording FlowFiles once the engine has run this long.
const WATCH_TIME: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(crate) struct CrashGuard {
    is_watching: AtomicBool,
    journal: Mutex<Option<Journal>>,
}

struct Journal {
    path: PathBuf,
    file: File,
    opened: Instant,
    state: GuardState,
}

/// A FlowFile at one step: its id, and how many steps it has behind it. A requeue starts afresh.
type Attempt = (u64, u64);

#[derive(Default, Encode, Decode)]
struct GuardState {
    /// [`memory_kills`] when the engine started.
    memory_kills: u64,
    is_watching: bool,
    in_flight: Vec<Attempt>,
    /// Each with how many crashes it was in flight in.
    suspects: Vec<(Attempt, u32)>,
}

impl CrashGuard {
    /// Finds out how the last engine on this store ended. The store must be locked.
    pub fn open(&self, data_dir: &Path) -> io::Result<()> {
        let path = data_dir.join(FILE);
        let state = GuardState::after(&fs::read(&path).unwrap_or_default(), memory_kills());
        let file =
            File::options().write(true).create(true).truncate(false).mode(0o600).open(&path)?;
        file.write_all_at(&[vec![0], encode(&state)].concat(), 0)?;
        self.is_watching.store(state.is_watching, Relaxed);
        *self.journal.lock() = Some(Journal { path, file, opened: Instant::now(), state });
        Ok(())
    }

    /// Has an abort leave its mark in the file. Signals are the process's, so call this only once.
    pub fn mark_aborts(&self) -> io::Result<()> {
        if let Some(journal) = &*self.journal.lock() {
            signal_hook::low_level::pipe::register(SIGABRT, journal.file.try_clone()?)?;
            signal_hook::flag::register_conditional_default(SIGABRT, Arc::new(true.into()))?;
        }
        Ok(())
    }

    /// The engine ends in good order.
    pub fn close(&self) {
        if let Some(journal) = self.journal.lock().take() {
            drop(fs::remove_file(journal.path));
        }
    }

    /// Does `work` on `flowfile`, unless that has crashed the engine too often. A panic counts
    /// as bad data.
    #[inline]
    pub fn run<T>(&self, flowfile: &FlowFile, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let watched = self.is_watching.load(Relaxed).then_some((flowfile.id.0, flowfile.steps));
        if let Some(watched) = watched {
            self.update(|state| state.begin(watched))?;
        }
        let result = Error::catching(work);
        if let Some(watched) = watched {
            self.update(|state| {
                state.end(watched);
                Ok(())
            })?;
        }
        result
    }

    #[cold]
    fn update(&self, change: impl FnOnce(&mut GuardState) -> Result<()>) -> Result<()> {
        let mut journal = self.journal.lock();
        let Some(Journal { file, opened, state, .. }) = &mut *journal else { return Ok(()) };
        change(state)?;
        state.is_watching &= opened.elapsed() < WATCH_TIME || state.has_open_case();
        self.is_watching.store(state.is_watching, Relaxed);
        // The work matters more than the guard, so it goes on if this fails.
        drop(file.write_all_at(&encode(state), 1));
        Ok(())
    }
}

impl GuardState {
    /// The record to start with, where the last engine left `file`.
    fn after(file: &[u8], memory_kills: u64) -> Self {
        let Some((mark, Ok(mut last))) = file.split_first().map(|it| (it.0, decode::<Self>(it.1)))
        else {
            return Self { memory_kills, ..Self::default() };
        };
        let in_flight = std::mem::take(&mut last.in_flight);
        if *mark != 0 || memory_kills > last.memory_kills {
            tracing::warn!(
                "the last run crashed; a FlowFile that causes further crashes will fail"
            );
            last.is_watching = true;
            for work in in_flight {
                let crashes = last.crashes(work) + 1;
                last.suspects.retain(|(suspect, _)| *suspect != work);
                last.suspects.push((work, crashes));
            }
        }
        Self { memory_kills, ..last }
    }

    fn crashes(&self, work: Attempt) -> u32 {
        self.suspects.iter().find(|(suspect, _)| *suspect == work).map_or(0, |(_, count)| *count)
    }

    /// Whether a suspect has yet to be tried again.
    fn has_open_case(&self) -> bool {
        self.suspects.iter().any(|(_, crashes)| *crashes < MOST_CRASHES)
    }

    fn begin(&mut self, work: Attempt) -> Result<()> {
        let crashes = self.crashes(work);
        if crashes >= MOST_CRASHES {
            return Err(Error::bad_data(
                "the engine crashed repeatedly while it worked on this FlowFile, which may need \
                 more memory than there is",
            ));
        }
        if crashes > 0 && self.in_flight.iter().any(|other| self.crashes(*other) > 0) {
            let why = "the FlowFiles that were in flight in the last crash are tried one at a time";
            return Err(Error::Denied(why.into()));
        }
        self.in_flight.push(work);
        Ok(())
    }

    fn end(&mut self, work: Attempt) {
        self.in_flight.retain(|other| *other != work);
        self.suspects.retain(|(suspect, _)| *suspect != work);
    }
}

/// How many processes the system has killed for lack of memory. To its victim such a kill is the
/// same as `kill -9`, and only this count tells them apart.
fn memory_kills() -> u64 {
    let counters = fs::read_to_string("/proc/vmstat").unwrap_or_default();
    counters.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok()).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kill_counts_only_if_the_system_ran_out_of_memory() {
        let left = GuardState { memory_kills: 4, in_flight: vec![(7, 1)], ..GuardState::default() };
        let file = [vec![0], encode(&left)].concat();
        let [outside, for_memory] = [4, 5].map(|kills| GuardState::after(&file, kills));
        assert_eq!((outside.is_watching, outside.crashes((7, 1))), (false, 0));
        assert_eq!((for_memory.is_watching, for_memory.crashes((7, 1))), (true, 1));
    }
}
