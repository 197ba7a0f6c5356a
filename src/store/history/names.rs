//! The names of the files in `history/`.

use std::path::PathBuf;
use std::time::Duration;

use crate::store::error::Result;
use crate::store::folder::{Folder, HISTORY};
use crate::store::format::{IdRange, Reach};

/// A file of the history. They sort oldest first, with a snapshot before the files that follow it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Kept {
    /// The first frame after a snapshot or in a segment, or the last that may need a data file.
    pub frame: u64,
    pub what: What,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum What {
    Snapshot,
    Segment {
        salt: u64,
        /// When, in milliseconds since 1970.
        retired: u64,
        reach: Reach,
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

impl Kept {
    fn name(self) -> String {
        let frame = self.frame;
        match self.what {
            What::Snapshot => format!("{frame:016}.snapshot"),
            What::Segment { salt, retired, reach } => {
                let [inputs, others] = [reach.inputs, reach.others]
                    .map(|IdRange { start, end }| format!("{start}-{end}"));
                format!("{frame:016}-{salt:016x}-{retired}-{inputs}-{others}.log")
            }
            What::Swap(number) => format!("{frame:016}-{number:012}.swap"),
            What::Content(number) => format!("{frame:016}-{number:012}.data"),
        }
    }

    fn parse(name: &str) -> Option<Self> {
        let (stem, extension) = name.split_once('.')?;
        let mut parts = stem.split('-');
        let mut number = |radix| u64::from_str_radix(parts.next()?, radix).ok();
        let frame = number(10)?;
        let what = match extension {
            "snapshot" => What::Snapshot,
            "log" => What::Segment {
                salt: number(16)?,
                retired: number(10)?,
                reach: Reach {
                    inputs: IdRange { start: number(10)?, end: number(10)? },
                    others: IdRange { start: number(10)?, end: number(10)? },
                },
            },
            "swap" => What::Swap(number(10)?),
            "data" => What::Content(number(10)?),
            _ => return None,
        };
        Some(Self { frame, what }).filter(|kept| kept.name() == name)
    }

    pub fn path(self, folder: &Folder) -> PathBuf {
        folder.root.join(HISTORY).join(self.name())
    }

    /// When a segment was retired.
    pub fn retired(self) -> Option<u64> {
        if let What::Segment { retired, .. } = self.what { Some(retired) } else { None }
    }

    pub fn is_content(self) -> bool {
        matches!(self.what, What::Content(_))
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
pub(super) fn list(folder: &Folder) -> Result<(Vec<Kept>, Vec<Budget>)> {
    let names = folder.volume.list(&folder.root.join(HISTORY))?;
    let names = || names.iter().filter_map(|name| name.to_str());
    let mut kept: Vec<_> = names().filter_map(Kept::parse).collect();
    kept.sort_unstable();
    Ok((kept, names().filter_map(Budget::parse).collect()))
}
