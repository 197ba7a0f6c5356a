//! Noticing that flow files have changed, and waiting until they have settled.
//!
//! Events only say when to look. What counts is the content that the configured paths lead to, so a
//! save by rename and a swapped symlink are seen like any edit. Folders are watched, never files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use notify::event::ModifyKind;
use notify::{EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use sha2::{Digest, Sha256};

use crate::check::flow_files;

/// How long the files must stay the same, and how long one must stay away.
const SETTLE: Duration = Duration::from_millis(150);
const SETTLE_ABSENCE: Duration = Duration::from_secs(1);
/// How long a writer that still has a file open may pause.
const SETTLE_OPEN: Duration = Duration::from_secs(5);
/// The least time between two looks, in a folder where other files change all the time.
const GLANCE: Duration = Duration::from_millis(25);
/// The most. Events do not come from other machines, nor from every folder on a chain of links.
const BACKSTOP: Duration = Duration::from_secs(3);
/// How much of a file is compared. A longer one is refused when it is read.
const COMPARED_BYTES: u64 = 64 << 20;

pub(super) enum Event {
    Asked,
    Changed(notify::Event),
}

/// The hash of each file; `None` for one that cannot be read.
type Look = BTreeMap<PathBuf, Option<[u8; 32]>>;

pub(super) struct Watch {
    arguments: Vec<PathBuf>,
    referred: Vec<PathBuf>,
    watches: bool,
    events: Receiver<Event>,
    watcher: Option<RecommendedWatcher>,
    folders: BTreeSet<PathBuf>,
    /// The files as they were when they were last loaded.
    loaded: Look,
    /// The real paths of the files, each with when it was last written if it is still open.
    writing: BTreeMap<PathBuf, Instant>,
    is_asked: bool,
}

impl Watch {
    /// The first change is at once, since the files may have been edited while the store was opened.
    pub fn new(arguments: Vec<PathBuf>, watches: bool) -> (Self, Sender<Event>) {
        let (sender, events) = channel();
        let to_self = sender.clone();
        let handler =
            move |event: notify::Result<_>| drop(event.map(|it| to_self.send(Event::Changed(it))));
        let config = notify::Config::default()
            .with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
        let watcher = watches.then(|| RecommendedWatcher::new(handler, config)).and_then(|made| {
            made.inspect_err(|error| {
                tracing::warn!(
                    "cannot watch the flows, so they are read every {BACKSTOP:?}: {error}"
                )
            })
            .ok()
        });
        let (referred, folders, loaded, writing) = Default::default();
        (
            Self {
                arguments,
                referred,
                watches,
                events,
                watcher,
                folders,
                loaded,
                writing,
                is_asked: false,
            },
            sender,
        )
    }

    /// Waits until the flows are to be loaded, and says whether someone asked for that.
    pub fn next_change(&mut self) -> Option<bool> {
        let mut seen = self.look();
        let mut since = Instant::now();
        while !std::mem::take(&mut self.is_asked) {
            if self.watches && seen != self.loaded {
                let is_absent = |(path, was): (&PathBuf, &Option<_>)| {
                    was.is_some() && seen.get(path).copied().flatten().is_none()
                };
                let settle =
                    if self.loaded.iter().any(is_absent) { SETTLE_ABSENCE } else { SETTLE };
                if since.elapsed() >= settle
                    && self.writing.values().all(|last| last.elapsed() >= SETTLE_OPEN)
                {
                    self.loaded = seen;
                    return Some(false);
                }
            } else {
                self.wait()?;
            }
            std::thread::sleep(GLANCE);
            while let Ok(event) = self.events.try_recv() {
                self.note(event);
            }
            let now = self.look();
            if now != seen {
                seen = now;
                since = Instant::now();
            }
        }
        self.loaded = seen;
        Some(true)
    }

    /// Watches `referred` too from now on. With `again`, the next change comes soon in any case.
    pub fn also(&mut self, referred: Vec<PathBuf>, again: bool) {
        if again {
            std::thread::sleep(BACKSTOP);
            self.is_asked = true;
        }
        let is_dropped = |path: &PathBuf| self.referred.contains(path) && !referred.contains(path);
        self.loaded.retain(|path, _| !is_dropped(path));
        self.referred = referred;
    }

    fn wait(&mut self) -> Option<()> {
        match self.events.recv_timeout(if self.watches { BACKSTOP } else { Duration::MAX }) {
            Ok(event) => self.note(event),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return None,
        }
        Some(())
    }

    fn note(&mut self, event: Event) {
        let Event::Changed(event) = event else { return self.is_asked = true };
        for path in event.paths {
            // A watch ends with its folder, so one of that name is to be watched anew.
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

    /// Reads the files, and watches the folders that they and their links lie in.
    fn look(&mut self) -> Look {
        let listed = self.arguments.iter().flat_map(|it| flow_files(it).unwrap_or_default());
        let files: Vec<_> =
            listed.chain(self.referred.iter().cloned()).filter(|it| !is_stream(it)).collect();
        let real: BTreeSet<_> = files.iter().filter_map(|file| file.canonicalize().ok()).collect();
        self.writing.retain(|path, _| real.contains(path));
        if let Some(watcher) = &mut self.watcher {
            let named =
                files.iter().chain(&self.arguments).filter_map(|it| std::path::absolute(it).ok());
            let parents = named.chain(real).filter_map(|path| path.parent()?.canonicalize().ok());
            let given = self
                .arguments
                .iter()
                .filter(|it| it.is_dir())
                .filter_map(|it| it.canonicalize().ok());
            let mut wanted: BTreeSet<_> = parents.chain(given).collect();
            self.folders.difference(&wanted).for_each(|folder| drop(watcher.unwatch(folder)));
            wanted.retain(|it| {
                self.folders.contains(it) || watcher.watch(it, RecursiveMode::NonRecursive).is_ok()
            });
            self.folders = wanted;
        }
        files.into_iter().map(|file| (hash(&file), file)).map(|(hash, file)| (file, hash)).collect()
    }
}

/// Whether it is a pipe or a device, such as standard input.
pub(super) fn is_stream(path: &Path) -> bool {
    path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir())
}

fn hash(file: &Path) -> Option<[u8; 32]> {
    let mut bytes = Vec::new();
    File::open(file).ok()?.take(COMPARED_BYTES).read_to_end(&mut bytes).ok()?;
    Some(Sha256::digest(bytes).into())
}
