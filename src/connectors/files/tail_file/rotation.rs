//! Which log each file in the folder belongs to, going by its name.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashSet;

use super::TailFile;
use super::reader::{Codec, LogReader, moved};
use super::scan::LogScan;
use crate::connectors::common::folder::Walk;
use crate::connectors::common::folder::names::escaped;
use crate::connectors::files::listing::list_folder;
use crate::connectors::files::version::Version;

const CODECS: [(&str, Codec); 2] = [(".gz", Codec::Gzip), (".zst", Codec::Zstd)];
/// The endings of compressed files that cannot be read.
const OPAQUE: [&str; 5] = [".bz2", ".xz", ".lz4", ".zip", ".Z"];

/// A file as one listing saw it.
#[derive(Clone)]
pub(super) struct LogFile {
    pub path: PathBuf,
    /// The path below `directory`.
    pub name: String,
    pub version: Version,
    /// `None` if its name shows no log. It may still be a file that is followed.
    pub log: Option<String>,
    pub codec: Codec,
    /// Whether `glob` asks for it.
    pub is_wanted: bool,
    pub is_link: bool,
    device: u64,
}

impl LogFile {
    pub fn is_live(&self) -> bool {
        self.codec == Codec::Plain && self.log.as_ref() == Some(&self.name)
    }

    /// Opens it, unless another file has taken its name.
    pub fn open(&self) -> io::Result<Arc<File>> {
        let file = File::open(&self.path)?;
        let now = Version::of(&file.metadata()?);
        if now.is_same_file(&self.version) { Ok(file.into()) } else { Err(moved()) }
    }

    pub fn stream(&self, offset: u64) -> io::Result<LogReader> {
        LogReader::open(self.open()?, self.codec, offset)
    }
}

impl TailFile {
    /// Each file once, the oldest first, and a scan with no matches yet. `known` are the logs that have
    /// cursors.
    pub(super) fn list(&self, known: &HashSet<&str>) -> io::Result<(Vec<LogFile>, LogScan)> {
        let relative = |path: &Path| escaped(path.strip_prefix(&self.directory).unwrap_or(path));
        let mut files = Vec::new();
        let enters = |folder: &Path| self.recurse && !self.ignores(&relative(folder));
        let walk = Walk::new(&self.directory, list_folder, enters)?;
        let mut scan = LogScan { is_blind: walk.is_empty, ..LogScan::default() };
        for (path, entry) in walk {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    scan.unreadable.push((path, error));
                    continue;
                }
            };
            let name = relative(&path);
            let is_wanted = self.wants(&name);
            match fs::metadata(&path) {
                Ok(metadata) if metadata.is_file() => files.push(LogFile {
                    path,
                    version: Version::of(&metadata),
                    log: None,
                    codec: unpacked(&name).1,
                    name,
                    is_wanted,
                    is_link: entry.is_link,
                    device: metadata.dev(),
                }),
                Err(error) if is_wanted && error.kind() != ErrorKind::NotFound => {
                    scan.unreadable.push((path, error));
                }
                _ => {}
            }
        }
        scan.is_blind |= !scan.unreadable.is_empty();
        let wanted = files.iter().filter(|file| file.is_wanted && !self.is_rotated(&file.name));
        let logs = wanted.map(|file| &*file.name).chain(known.iter().copied()).collect();
        let owners: Vec<_> = files.iter().map(|file| self.log_of(file, &logs)).collect();
        files.iter_mut().zip(owners).for_each(|(file, log)| file.log = log);
        // Of several names for one file, the one that shows its log stays.
        files.sort_by_cached_key(|it| {
            (it.device, it.version.inode, it.log.is_none(), it.is_link, it.name.clone())
        });
        files.dedup_by_key(|file| (file.device, file.version.inode));
        files.sort_by_cached_key(|it| (it.version.modified, Reverse(it.name.clone())));
        Ok((files, scan))
    }

    pub(super) fn wants(&self, name: &str) -> bool {
        self.glob.matches(name.as_ref()) && !self.ignores(name)
    }

    fn ignores(&self, name: &str) -> bool {
        self.ignore.iter().any(|glob| glob.matches(name.as_ref()))
    }

    /// Whether `rotated` names it, compressed or not.
    fn is_rotated(&self, name: &str) -> bool {
        let names = [name, unpacked(name).0];
        self.rotated.iter().any(|glob| names.iter().any(|name| glob.matches(name.as_ref())))
    }

    fn log_of(&self, file: &LogFile, logs: &HashSet<&str>) -> Option<String> {
        let name = &*file.name;
        if self.ignores(name) || OPAQUE.iter().any(|ending| name.ends_with(ending)) {
            return None;
        }
        let is_log = |base: &&str| logs.contains(base) || !file.is_wanted && self.wants(base);
        let log = self.is_rotated(name).then(|| nearest(name, logs)).flatten();
        let log = log.or_else(|| bases(name).find(is_log));
        log.or(file.is_wanted.then_some(name)).map(Into::into)
    }
}

/// The name that a file had before it was compressed, and how it was.
pub(super) fn unpacked(name: &str) -> (&str, Codec) {
    let packed = CODECS.iter().find_map(|(end, how)| Some((name.strip_suffix(end)?, *how)));
    packed.unwrap_or((name, Codec::Plain))
}

/// The names that `name` could be made of by adding a number or a date, or by compressing.
fn bases(name: &str) -> impl Iterator<Item = &str> {
    let (plain, codec) = unpacked(name);
    let stem = plain.trim_end_matches(|c: char| c.is_ascii_digit() || ".-_:T".contains(c)).len();
    let starts_number =
        move |at: &usize| matches!(plain.as_bytes()[*at..], [b'.' | b'-' | b'_', b'0'..=b'9', ..]);
    let numbered = (stem..plain.len()).filter(starts_number).map(move |at| &plain[..at]);
    numbered.chain((codec != Codec::Plain).then_some(plain))
}

/// The log with the longest name, less its ending, that the file's name starts with.
fn nearest<'a>(name: &str, logs: &HashSet<&'a str>) -> Option<&'a str> {
    let own = Path::new(name).file_name()?.to_str()?;
    let likeness = |log: &&'a str| {
        let stem = Path::new(log).file_stem()?.to_str().filter(|stem| own.starts_with(stem))?;
        let shared = name.bytes().zip(log.bytes()).take_while(|(a, b)| a == b).count();
        Some((stem.len(), shared, *log))
    };
    logs.iter().filter_map(likeness).max().map(|(_, _, log)| log)
}
