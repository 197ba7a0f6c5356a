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
const MAX_PAUSE: Duration = Duration::from_secs(10);
/// The pause between scans is at least this long, and at least this many times the last scan's duration.
const MIN_PAUSE: Duration = Duration::from_millis(50);
const PAUSE_FACTOR: u32 = 4;

/// When a folder is to be scanned. Under `--once` or a schedule, no change wakes the processor.
#[derive(Default)]
pub(super) struct Watch {
    /// With the inode of the folder that it is on. `Some((_, None))` where the system gave none.
    watcher: Option<(u64, Option<RecommendedWatcher>)>,
    /// Whether the folder has changed since the last scan began.
    changed: Arc<AtomicBool>,
    not_before: Option<Instant>,
    is_waking: bool,
    /// Gets the watch's events.
    pub writers: Writers,
    /// Whether `writers` needs those events, so that there is a watch under a schedule too.
    pub is_needed: bool,
}

impl Watch {
    /// How long the next scan must still wait, if it must.
    pub fn pause(&self) -> Option<Duration> {
        self.not_before?.checked_duration_since(Instant::now())
    }

    /// Comes before each scan. From now on, the first change in `folder` wakes the processor.
    pub fn begin_scan(
        &mut self,
        folder: &Path,
        recurse: bool,
        session: &Session,
    ) -> io::Result<()> {
        self.is_waking = !session.is_once() && !session.is_scheduled();
        if !self.is_waking && (session.is_once() || !self.is_needed) {
            return Ok(());
        }
        let inode = folder.metadata()?.ino();
        // A watch ends with its folder, so a folder that was replaced gets a new one.
        if self.watcher.as_ref().is_none_or(|(watched, _)| *watched != inode) {
            let watcher = self.start(folder, recurse, session.waker().clone());
            let watcher = watcher.inspect_err(|error| {
                let folder = folder.display();
                tracing::warn!(
                    "cannot watch {folder}, so it is listed every {MAX_PAUSE:?}: {error}"
                );
            });
            self.watcher = Some((inode, watcher.ok()));
        }
        self.changed.store(false, Ordering::SeqCst);
        Ok(())
    }

    /// Comes after a scan that began at `start`.
    pub fn end_scan(&mut self, start: Instant) {
        let pause = MIN_PAUSE.max(start.elapsed() * PAUSE_FACTOR);
        self.not_before = self.is_waking.then(|| Instant::now() + pause);
    }

    /// What follows a pass. The next one comes after `soonest`, even if nothing changes.
    pub fn next(&self, soonest: Option<Duration>) -> Next {
        if !self.is_waking {
            Next::Idle
        } else if self.changed.load(Ordering::SeqCst) {
            Next::After(Duration::ZERO)
        } else {
            Next::After(soonest.map_or(MAX_PAUSE, |wait| wait.min(MAX_PAUSE)))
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
        // `ACCESS_CLOSE` shows when a writer closes a file. A reader causes none of these events.
        let kinds = EventKindMask::CORE | EventKindMask::ACCESS_CLOSE;
        let mut watcher =
            RecommendedWatcher::new(handler, notify::Config::default().with_event_kinds(kinds))?;
        let mode = if recurse { RecursiveMode::Recursive } else { RecursiveMode::NonRecursive };
        watcher.watch(folder, mode)?;
        Ok(watcher)
    }
}
