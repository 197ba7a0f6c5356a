//! The operating system's file system.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{CWD, FallocateFlags, RenameFlags};
use rustix::io::Errno;

use super::{Disk, File, Mode, Space, Stat, SyncPoint, private};

#[derive(PartialEq)]
pub(crate) enum OsDisk {
    RealDisk,
    /// New files and folders are private.
    PrivateDisk,
}

pub(super) fn options(mode: Mode) -> fs::OpenOptions {
    let mut options = fs::OpenOptions::new();
    options
        .read(true)
        .write(mode != Mode::Read)
        .create(!matches!(mode, Mode::Read | Mode::Write))
        .truncate(mode == Mode::Replace)
        .append(mode == Mode::Append);
    options
}

impl Disk for OsDisk {
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn File>> {
        Ok(Box::new(match self {
            Self::RealDisk => options(mode).open(path)?,
            Self::PrivateDisk => private::open(path, mode)?,
        }))
    }

    fn private(&self) -> Option<Arc<dyn Disk>> {
        Some(Arc::new(Self::PrivateDisk))
    }

    fn is_private(&self, path: &Path) -> bool {
        *self == Self::RealDisk || private::is_private(path)
    }

    fn restrict(&self, path: &Path) -> io::Result<()> {
        if *self == Self::PrivateDisk { private::restrict(path) } else { Ok(()) }
    }

    fn stat(&self, path: &Path) -> io::Result<Stat> {
        fs::metadata(path).map(stat)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<OsString>> {
        fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect()
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        if *self == Self::PrivateDisk { private::create_folder(path) } else { fs::create_dir(path) }
    }

    fn rename(&self, from: &Path, to: &Path, replace: bool) -> io::Result<()> {
        if replace {
            return fs::rename(from, to);
        }
        match rustix::fs::renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
            // NFS and some FUSE file systems lack the flag, which leaves a short race.
            Err(Errno::INVAL | Errno::NOSYS) if !to.try_exists()? => fs::rename(from, to),
            Err(Errno::INVAL | Errno::NOSYS) => Err(io::ErrorKind::AlreadyExists.into()),
            result => Ok(result?),
        }
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::hard_link(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn sync_folder(&self, path: &Path, _: SyncPoint) -> io::Result<()> {
        fs::File::open(path)?.sync_all()
    }

    fn space(&self, path: &Path) -> io::Result<Space> {
        let stats = rustix::fs::statvfs(path)?;
        Ok(Space { total: stats.f_blocks * stats.f_frsize, free: stats.f_bavail * stats.f_frsize })
    }
}

impl File for fs::File {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.read_exact_at(buffer, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        let mut file = self;
        file.write_all(bytes)
    }

    fn stat(&self) -> io::Result<Stat> {
        self.metadata().map(stat)
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.set_len(len)
    }

    fn allocate(&self, from: u64, to: u64) -> io::Result<()> {
        match rustix::fs::fallocate(self, FallocateFlags::empty(), from, to - from) {
            Err(Errno::OPNOTSUPP) => self.set_len(to),
            result => Ok(result?),
        }
    }

    fn sync(&self, _: SyncPoint) -> io::Result<()> {
        let result = self.sync_data();
        // Linux marks pages clean when their write fails. Dropping them makes the next start
        // read what the disk holds, not what the cache remembers.
        #[cfg(target_os = "linux")]
        if result.is_err() {
            let _ = rustix::fs::fadvise(self, 0, None, rustix::fs::Advice::DontNeed);
        }
        result
    }

    #[cfg(target_os = "linux")]
    fn release(&self, offset: u64, len: u64) {
        let _ =
            rustix::fs::fadvise(self, offset, len.try_into().ok(), rustix::fs::Advice::DontNeed);
    }

    /// The kernel reads too little ahead to keep the disk busy, and `WillNeed` takes five times the
    /// CPU, since it caches page by page. So a thread copies the bytes to `/dev/null`.
    #[cfg(target_os = "linux")]
    fn read_ahead(&self, mut offset: u64, len: u64) {
        let _ = rustix::fs::fadvise(self, 0, None, rustix::fs::Advice::Sequential);
        let Ok(file) = self.try_clone() else { return };
        let _ = std::thread::Builder::new().name("read-ahead".into()).spawn(move || {
            let nowhere = fs::OpenOptions::new().write(true).open("/dev/null")?;
            io::Result::Ok(rustix::fs::sendfile(nowhere, file, Some(&mut offset), len as usize)?)
        });
    }

    fn try_lock(&self) -> io::Result<bool> {
        match fs::File::try_lock(self) {
            Ok(()) => Ok(true),
            Err(fs::TryLockError::WouldBlock) => Ok(false),
            Err(fs::TryLockError::Error(error)) => Err(error),
        }
    }
}

fn stat(metadata: fs::Metadata) -> Stat {
    Stat { len: metadata.len(), inode: metadata.ino(), is_folder: metadata.is_dir() }
}
