//! Reading a store's files without its lock, while an engine may be deleting them as it checkpoints.

use std::path::Path;

use super::disk::Volume;
use super::error::{Error, Result};
use super::folder::SNAPSHOT;
use super::format::Kind;
use super::recovery::{Recovered, header_at, read};

/// How often a reader tries before it gives up on an engine that keeps changing the files.
const ATTEMPTS: usize = 50;

/// Gives all that was committed before the call, and changes nothing.
pub(super) fn read_live(volume: &Volume, root: &Path) -> Result<Recovered> {
    let snapshot = || Some(header_at(volume, &root.join(SNAPSHOT), Kind::Snapshot).ok()?.number);
    let mut suspected = None;
    for _ in 0..ATTEMPTS {
        match read(volume.clone(), root.to_owned()) {
            // A file that a checkpoint deleted looks like one that a crash lost, so read again.
            Ok(read) if read.log.cut.is_some() && snapshot() != Some(read.snapshot) => {}
            // Real damage is the same each time.
            Err(Error::Damaged(damage)) if suspected.as_ref() != Some(&damage) => {
                suspected = Some(damage);
            }
            settled => return settled.map_err(Error::in_recovery),
        }
    }
    Err(Error::Busy(root.to_owned()))
}
