//! Waking the processor when its folder changes, but not too often.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;
use std::time::{Duration, Instant};

use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use super::writers::Writers;
use crate::processor::{Next, Session};

/// The longest time between scans. A watch sees nothing of what other machines do to a share.
const BACKSTOP: Duration = Duration::from_secs(10);
/// Between scans lie at least this long, and this many times what the last one took.
const LEAST_PAUSE: Duration = Duration::from_millis(50);
const PAUSE_FACTOR: u32 = 4;

/// When a folder is to be scanned. Under `--once` or a schedule, no change wakes the processor.
#[derive(Default)]
pub(super) struct Watch {
    /// With the inode of the folder that it is on. `Some((_, None))` where the system gave none.
    watcher: Option<(u64, Option<RecommendedWatcher>)>,
    /// Since the last scan began. Only the first change wakes.
    changed: Arc<AtomicBool>,
    not_before: Option<Instant>,
    is_waking: bool,
    /// It is told of the watch's events.
    pub writers: Writers,
    /// Whether `writers` needs those, so that there is a watch under a schedule too.
    pub is_needed: bool,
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
        self.is_waking = !session.is_once() && !session.is_scheduled();
        if !self.is_waking && (session.is_once() || !self.is_needed) {
            return scan();
        }
        let start = Instant::now();
        let inode = folder.metadata()?.ino();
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
        if !self.is_waking {
            return scan();
        }
        self.changed.store(false, Ordering::SeqCst);
        let found = scan()?;
        self.not_before = Some(Instant::now() + LEAST_PAUSE.max(start.elapsed() * PAUSE_FACTOR));
        Ok(found)
    }

    /// What follows a finished pass, which wants another after `soonest` even if nothing changes.
    pub fn next(&self, soonest: Option<Duration>) -> Next {
        match self.is_waking {
            false => Next::Idle,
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
        let changed = self.changed.clone();
        let unclosed = self.writers.unclosed.clone();
        let is_waking = self.is_waking;
        let handler = move |event: notify::Result<notify::Event>| {
            event.iter().for_each(|event| unclosed.lock().note(event));
            if is_waking && !changed.swap(true, Ordering::SeqCst) {
                waker.wake_by_ref();
            }
        };
        // That is the close of a writer. A reader makes none of these events.
        let kinds = EventKindMask::CORE | EventKindMask::ACCESS_CLOSE;
        let mut watcher =
            RecommendedWatcher::new(handler, notify::Config::default().with_event_kinds(kinds))?;
        let mode = if recurse { RecursiveMode::Recursive } else { RecursiveMode::NonRecursive };
        watcher.watch(folder, mode)?;
        Ok(watcher)
    }
}
