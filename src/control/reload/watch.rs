//! Noticing that flow files have changed, and waiting until they have settled.
//!
//! An event only says when to read the files. Their content decides whether they have changed, so a
//! save by rename and a swapped symlink count like any edit. Folders are watched, never files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use notify::event::ModifyKind;
use notify::{EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use sha2::{Digest, Sha256};

use crate::check::flow_files;
use crate::flow::{is_stream, read_bounded};

/// How long the files must stay unchanged, and how long a deleted file must stay absent.
const SETTLE: Duration = Duration::from_millis(150);
const SETTLE_ABSENCE: Duration = Duration::from_secs(1);
/// How long a writer that still has a file open may pause.
const SETTLE_OPEN: Duration = Duration::from_secs(5);
/// The least time between two scans, in a folder where other files change all the time.
const MIN_SCAN_GAP: Duration = Duration::from_millis(25);
/// The most time between two scans. Changes from other machines or behind links send no events.
const MAX_SCAN_GAP: Duration = Duration::from_secs(3);

pub(super) enum Event {
    Asked,
    Changed(notify::Event),
}

/// The hash of each file; `None` for one that cannot be read.
type FileHashes = BTreeMap<PathBuf, Option<[u8; 32]>>;

pub(super) struct Watch {
    arguments: Vec<PathBuf>,
    referred: Vec<PathBuf>,
    watches: bool,
    events: Receiver<Event>,
    watcher: Option<RecommendedWatcher>,
    folders: BTreeSet<PathBuf>,
    /// The files as they were when they were last loaded.
    loaded: FileHashes,
    /// The real paths of the files that are still open for writing, each with its last write.
    writing: BTreeMap<PathBuf, Instant>,
    is_asked: bool,
}

impl Watch {
    /// The files count as changed at first, since they may be edited while the store is being opened.
    pub fn new(arguments: Vec<PathBuf>, watches: bool) -> (Self, Sender<Event>) {
        let (sender, events) = channel();
        let to_self = sender.clone();
        let handler = move |event| {
            if let Ok(event) = event {
                let _ = to_self.send(Event::Changed(event));
            }
        };
        let config = notify::Config::default()
            .with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
        let watcher = watches.then(|| RecommendedWatcher::new(handler, config));
        if let Some(Err(error)) = &watcher {
            tracing::warn!(
                "cannot watch the flows, so they are read every {MAX_SCAN_GAP:?}: {error}"
            );
        }
        let watch = Self {
            arguments,
            referred: Vec::new(),
            watches,
            events,
            watcher: watcher.and_then(Result::ok),
            folders: BTreeSet::new(),
            loaded: FileHashes::new(),
            writing: BTreeMap::new(),
            is_asked: false,
        };
        (watch, sender)
    }

    /// Waits until the flows must be reloaded, and returns whether a user asked for the reload.
    pub fn next_change(&mut self) -> Option<bool> {
        let mut seen = self.scan();
        let mut since = Instant::now();
        while !std::mem::take(&mut self.is_asked) {
            if self.watches && seen != self.loaded {
                let is_absent = |(path, was): (&PathBuf, &Option<_>)| {
                    was.is_some() && seen.get(path).copied().flatten().is_none()
                };
                let settle =
                    if self.loaded.iter().any(is_absent) { SETTLE_ABSENCE } else { SETTLE };
                let is_being_written = self.writing.values().any(|it| it.elapsed() < SETTLE_OPEN);
                if since.elapsed() >= settle && !is_being_written {
                    self.loaded = seen;
                    return Some(false);
                }
            } else {
                let timeout = if self.watches { MAX_SCAN_GAP } else { Duration::MAX };
                match self.events.recv_timeout(timeout) {
                    Ok(event) => self.note(event),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return None,
                }
            }
            std::thread::sleep(MIN_SCAN_GAP);
            while let Ok(event) = self.events.try_recv() {
                self.note(event);
            }
            let now = self.scan();
            if now != seen {
                seen = now;
                since = Instant::now();
            }
        }
        self.loaded = seen;
        Some(true)
    }

    /// Watches `referred` too from now on. With `retry`, another reload follows after a pause.
    pub fn after_reload(&mut self, referred: Vec<PathBuf>, retry: bool) {
        if retry {
            std::thread::sleep(MAX_SCAN_GAP);
            self.is_asked = true;
        }
        let is_dropped = |path: &PathBuf| self.referred.contains(path) && !referred.contains(path);
        self.loaded.retain(|path, _| !is_dropped(path));
        self.referred = referred;
    }

    fn note(&mut self, event: Event) {
        let Event::Changed(event) = event else { return self.is_asked = true };
        for path in event.paths {
            // A watch ends with its folder, so a new folder of that name needs a new watch.
            if event.kind.is_remove() {
                self.folders.remove(&path);
            }
            match event.kind {
                EventKind::Modify(ModifyKind::Data(_)) => self.writing.insert(path, Instant::now()),
                EventKind::Modify(ModifyKind::Metadata(_)) => None,
                _ => self.writing.remove(&path),
            };
        }
    }

    /// Reads the files, and watches the folders that hold them or their link targets.
    fn scan(&mut self) -> FileHashes {
        let listed = self.arguments.iter().flat_map(|it| flow_files(it).unwrap_or_default());
        let files: Vec<_> =
            listed.chain(self.referred.iter().cloned()).filter(|it| !is_stream(it)).collect();
        let real: BTreeSet<_> = files.iter().filter_map(|file| file.canonicalize().ok()).collect();
        self.writing.retain(|path, _| real.contains(path));
        if let Some(watcher) = &mut self.watcher {
            let named =
                files.iter().chain(&self.arguments).filter_map(|it| std::path::absolute(it).ok());
            let parents = named.chain(real).filter_map(|path| path.parent()?.canonicalize().ok());
            let given = self.arguments.iter().filter_map(|it| it.canonicalize().ok());
            let mut wanted: BTreeSet<_> = parents.chain(given.filter(|it| it.is_dir())).collect();
            self.folders.difference(&wanted).for_each(|folder| drop(watcher.unwatch(folder)));
            wanted.retain(|it| {
                self.folders.contains(it) || watcher.watch(it, RecursiveMode::NonRecursive).is_ok()
            });
            self.folders = wanted;
        }
        files.iter().map(|file| (file.clone(), hash(file))).collect()
    }
}

fn hash(file: &Path) -> Option<[u8; 32]> {
    Some(Sha256::digest(read_bounded(file).ok()?).into())
}
