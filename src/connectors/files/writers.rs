//! Whether some program has a file open for writing.
//!
//! The kernel grants a read lease only on a file that nobody has open for writing, which is exact. But
//! only the file's owner may ask, or a process with `CAP_LEASE`, and it knows nothing of other machines.
//! Where there is no such answer, `/proc` and the events of a watch can still show a writer.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use notify::event::{AccessKind, AccessMode, CreateKind, ModifyKind, RenameMode};
use notify::{Event, EventKind};
use parking_lot::Mutex;

use super::opened::Opened;
use super::version::age;

/// How long a file whose writers cannot be seen must be unchanged, to count as finished.
pub(super) const UNSEEN_WRITER_AGE: Duration = Duration::from_secs(5);
/// A write with no close after it counts for this long, since some calls change a file without opening it.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
/// How long a listing of `/proc` is reused.
const PROC_LIFE: Duration = Duration::from_secs(1);
/// By how much a file's time may lag behind the clock.
const CLOCK_TICK: Duration = Duration::from_millis(20);
/// The types of file system that other machines write to: NFS, CIFS, SMB2, FUSE, 9P and Ceph.
const SHARED: [u32; 6] = [0x6969, 0xFF53_4D42, 0xFE53_4D42, 0x6573_5546, 0x0102_1997, 0x00C3_6400];
/// From `fcntl.h`. The `libc` crate lacks it.
const F_SETSIG: libc::c_int = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Writing {
    Yes,
    No,
    /// No writer was found, but not every writer would be.
    Unknown,
}

#[derive(Default)]
pub(super) struct Writers {
    pub unclosed: Arc<Mutex<Unclosed>>,
    /// The device and inode of each file that `/proc` showed to be open for writing, and when.
    listed: Option<(Instant, HashSet<(u64, u64)>)>,
}

impl Writers {
    pub fn of(&mut self, opened: &Opened) -> Writing {
        let kind = rustix::fs::fstatfs(&opened.file).map(|it| it.f_type as u32);
        // NFS and CIFS refuse a lease for reasons of their own too.
        let is_shared = kind.is_ok_and(|kind| SHARED.contains(&kind));
        match (!is_shared).then(|| try_lease(&opened.file)) {
            Some(Ok(())) => Writing::No,
            Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => Writing::Yes,
            _ if self.unclosed.lock().has(opened) || self.is_in_proc(opened) => Writing::Yes,
            _ => Writing::Unknown,
        }
    }

    fn is_in_proc(&mut self, Opened { metadata, .. }: &Opened) -> bool {
        let serves_for = PROC_LIFE.min(age(metadata).saturating_sub(CLOCK_TICK));
        self.listed.take_if(|(at, _)| at.elapsed() >= serves_for);
        let (_, files) = self.listed.get_or_insert_with(|| (Instant::now(), written_in_proc()));
        files.contains(&(metadata.dev(), metadata.ino()))
    }
}

/// Takes a read lease and gives it back at once, since it would hold up a writer.
fn try_lease(file: &File) -> io::Result<()> {
    #[allow(unsafe_code, reason = "neither std nor rustix has leases")]
    let control = |command, argument: libc::c_int| {
        // SAFETY: the descriptor is open, and these commands take a number and touch no memory.
        let result = unsafe { libc::fcntl(file.as_raw_fd(), command, argument) };
        if result == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
    };
    // A writer that comes meanwhile is announced by a signal. The default one ends the process.
    control(F_SETSIG, libc::SIGURG)?;
    control(libc::F_SETLEASE, libc::F_RDLCK)?;
    control(libc::F_SETLEASE, libc::F_UNLCK)
}

/// The files that are open for writing in the processes that this process may inspect.
fn written_in_proc() -> HashSet<(u64, u64)> {
    let entries = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
    let descriptors = entries("/proc".into()).flat_map(|it| entries(it.path().join("fd")));
    // The link's own mode says how the file was opened.
    let writing = descriptors.filter(|it| it.metadata().is_ok_and(|it| it.mode() & 0o200 != 0));
    writing.filter_map(|it| fs::metadata(it.path()).ok()).map(|it| (it.dev(), it.ino())).collect()
}

/// The files that a watch saw created or written, and not yet closed.
#[derive(Default)]
pub(super) struct Unclosed {
    /// With whether each was written. One that was only created may be a link, which is never closed.
    files: HashMap<PathBuf, bool>,
    /// The last of them that was renamed, until its new name is known.
    renamed: Option<(Option<usize>, bool)>,
}

impl Unclosed {
    pub fn note(&mut self, event: &Event) {
        if event.need_rescan() {
            // Events were lost, and a close may be among them.
            return self.files.clear();
        }
        let [path] = &event.paths[..] else { return };
        let is_written = match event.kind {
            EventKind::Create(CreateKind::File) => Some(false),
            EventKind::Modify(ModifyKind::Data(_)) => Some(true),
            EventKind::Modify(ModifyKind::Name(RenameMode::From)) => {
                self.renamed = self.files.get(path).map(|it| (event.tracker(), *it));
                None
            }
            EventKind::Modify(ModifyKind::Name(RenameMode::To)) => {
                self.renamed.take().filter(|it| it.0 == event.tracker()).map(|it| it.1)
            }
            EventKind::Access(AccessKind::Close(AccessMode::Write)) | EventKind::Remove(_) => None,
            _ => return,
        };
        match is_written {
            Some(is_written) => self.files.insert(path.clone(), is_written),
            None => self.files.remove(path),
        };
    }

    fn has(&self, Opened { path, metadata, .. }: &Opened) -> bool {
        self.files.get(path).is_some_and(|is_written| *is_written || metadata.len() == 0)
            && age(metadata) < LONGEST_PAUSE
    }
}
