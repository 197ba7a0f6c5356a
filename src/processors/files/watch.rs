//! Waking the processor when its folder changes, but not too often.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;
use std::time::{Duration, Instant};

use notify::{RecommendedWatcher, RecursiveMode, Watcher};

use crate::processor::{Next, Session};

/// The longest time between scans. A watch sees nothing of what other machines do to a share.
const BACKSTOP: Duration = Duration::from_secs(10);
/// Between scans lie at least this long, and this many times what the last one took.
const LEAST_PAUSE: Duration = Duration::from_millis(50);
const PAUSE_FACTOR: u32 = 4;

/// When a folder is to be scanned. Under `--once` or a schedule it watches nothing.
#[derive(Default)]
pub(super) struct Watch {
    /// With the inode of the folder that it is on. `Some((_, None))` where the system gave none.
    watcher: Option<(u64, Option<RecommendedWatcher>)>,
    /// Since the last scan began. Only the first change wakes.
    changed: Arc<AtomicBool>,
    not_before: Option<Instant>,
}

impl Watch {
    /// How long the next scan must still wait, if it must.
    pub fn pause(&self) -> Option<Duration> {
        self.not_before?.checked_duration_since(Instant::now())
    }

    /// Runs `scan`, and wakes the processor at the first change from its start on.
    pub fn scan<T>(
        &mut self,
        folder: &Path,
        recurse: bool,
        session: &Session,
        scan: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        if session.is_once() || session.is_scheduled() {
            return scan();
        }
        let (start, inode) = (Instant::now(), folder.metadata()?.ino());
        // A watch ends with its folder, so a folder that was replaced gets a new one.
        if self.watcher.as_ref().is_none_or(|(watched, _)| *watched != inode) {
            let watcher = self.start(folder, recurse, session.waker().clone());
            let watcher = watcher.inspect_err(|error| {
                let folder = folder.display();
                tracing::warn!(
                    "cannot watch {folder}, so it is listed every {BACKSTOP:?}: {error}"
                );
            });
            self.watcher = Some((inode, watcher.ok()));
        }
        self.changed.store(false, Ordering::SeqCst);
        let found = scan()?;
        self.not_before = Some(Instant::now() + LEAST_PAUSE.max(start.elapsed() * PAUSE_FACTOR));
        Ok(found)
    }

    /// What follows a finished pass, which wants another after `soonest` even if nothing changes.
    pub fn next(&self, soonest: Option<Duration>) -> Next {
        match self.watcher {
            None => Next::Idle,
            _ if self.changed.load(Ordering::SeqCst) => Next::After(Duration::ZERO),
            _ => Next::After(soonest.map_or(BACKSTOP, |wait| wait.min(BACKSTOP))),
        }
    }

    fn start(
        &self,
        folder: &Path,
        recurse: bool,
        waker: Waker,
    ) -> notify::Result<RecommendedWatcher> {
        let flag = self.changed.clone();
        let mut watcher =
            notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
                // Reading the folder makes events too.
                if !event.is_ok_and(|it| it.kind.is_access()) && !flag.swap(true, Ordering::SeqCst)
                {
                    waker.wake_by_ref();
                }
            })?;
        let mode = if recurse { RecursiveMode::Recursive } else { RecursiveMode::NonRecursive };
        watcher.watch(folder, mode)?;
        Ok(watcher)
    }
}
