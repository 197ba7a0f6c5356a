//! The names of the files in `history/`.

use std::path::PathBuf;
use std::time::Duration;

use crate::store::error::Result;
use crate::store::folder::{Folder, HISTORY};
use crate::store::format::{IdRange, TouchedIds};

/// A file of the history. They sort oldest first, with a snapshot before the files that follow it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RetiredFile {
    /// The first frame after a snapshot or in a segment, or the last that may need a data file.
    pub frame: u64,
    pub kind: RetiredKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum RetiredKind {
    Snapshot,
    Segment {
        salt: u64,
        /// When, in milliseconds since 1970.
        retired: u64,
        touched: TouchedIds,
    },
    Swap(u64),
    Content(u64),
}

/// How much history is kept. The name of an empty file records it, for commands on a stopped store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Budget {
    pub bytes: u64,
    pub age: Duration,
}

impl RetiredFile {
    fn name(self) -> String {
        let frame = self.frame;
        match self.kind {
            RetiredKind::Snapshot => format!("{frame:016}.snapshot"),
            RetiredKind::Segment { salt, retired, touched } => {
                let [inputs, others] = [touched.inputs, touched.others]
                    .map(|IdRange { start, end }| format!("{start}-{end}"));
                format!("{frame:016}-{salt:016x}-{retired}-{inputs}-{others}.log")
            }
            RetiredKind::Swap(number) => format!("{frame:016}-{number:012}.swap"),
            RetiredKind::Content(number) => format!("{frame:016}-{number:012}.data"),
        }
    }

    fn parse(name: &str) -> Option<Self> {
        let (stem, extension) = name.split_once('.')?;
        let mut parts = stem.split('-');
        let mut number = |radix| u64::from_str_radix(parts.next()?, radix).ok();
        let frame = number(10)?;
        let kind = match extension {
            "snapshot" => RetiredKind::Snapshot,
            "log" => RetiredKind::Segment {
                salt: number(16)?,
                retired: number(10)?,
                touched: TouchedIds {
                    inputs: IdRange { start: number(10)?, end: number(10)? },
                    others: IdRange { start: number(10)?, end: number(10)? },
                },
            },
            "swap" => RetiredKind::Swap(number(10)?),
            "data" => RetiredKind::Content(number(10)?),
            _ => return None,
        };
        Some(Self { frame, kind }).filter(|kept| kept.name() == name)
    }

    pub fn path(self, folder: &Folder) -> PathBuf {
        folder.root.join(HISTORY).join(self.name())
    }

    /// When a segment was retired.
    pub fn retired(self) -> Option<u64> {
        if let RetiredKind::Segment { retired, .. } = self.kind { Some(retired) } else { None }
    }

    pub fn is_content(self) -> bool {
        matches!(self.kind, RetiredKind::Content(_))
    }
}

impl Budget {
    pub fn is_off(self) -> bool {
        self.bytes == 0 || self.age.is_zero()
    }

    pub fn path(self, folder: &Folder) -> PathBuf {
        folder.root.join(HISTORY).join(format!("{}-{}.budget", self.bytes, self.age.as_millis()))
    }

    fn parse(name: &str) -> Option<Self> {
        let (bytes, age) = name.strip_suffix(".budget")?.split_once('-')?;
        Some(Self { bytes: bytes.parse().ok()?, age: Duration::from_millis(age.parse().ok()?) })
    }
}

/// What is in the history's folder, oldest first. Other names are not ours, and are left.
pub(super) fn list(folder: &Folder) -> Result<(Vec<RetiredFile>, Vec<Budget>)> {
    let names = folder.volume.list(&folder.root.join(HISTORY))?;
    let names = || names.iter().filter_map(|name| name.to_str());
    let mut kept: Vec<_> = names().filter_map(RetiredFile::parse).collect();
    kept.sort_unstable();
    Ok((kept, names().filter_map(Budget::parse).collect()))
}
