//! What GetSFTP remembers.
//!
//! The state maps `sftp://USER@HOST:PORT` to the server's host key. That address plus the real path of a
//! taken file maps to the file's [`Version`]. A *bare* key is only a path, as `directory` spells it, and
//! counts for the present server.

use std::path::{Path, PathBuf};

use foldhash::HashMap;
use serde::Deserialize;
use ssh2::FileStat;

use super::connection::Connection;
use crate::connectors::common::folder::names::{key, path_of};
use crate::processor::state::{from_json, to_json};
use crate::processor::{Result, Session};

const SCHEME: &str = "sftp://";
/// The most bare keys that one pass converts. Until the pass commits, both forms of a key count towards
/// the limit of the state.
const MAX_CONVERTED: usize = 50_000;

/// All that SFTP tells of one version of a file. The state holds the fields as a list, which is
/// short, or by their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub(super) struct Version {
    /// In seconds since 1970, and 0 if the server does not give it.
    pub modified: u64,
    pub len: Option<u64>,
    /// The XXH3 of the file's bytes, if they were read.
    #[serde(default)]
    pub digest: Option<u64>,
}

impl Version {
    pub fn of(stat: &FileStat) -> Self {
        Self { modified: stat.mtime.unwrap_or(0), len: stat.size, digest: None }
    }

    pub fn is_listed_as(&self, stat: &FileStat) -> bool {
        Self { digest: None, ..*self } == Self::of(stat)
    }
}

/// The part of the state that is about one folder of one server.
#[derive(Default)]
pub(super) struct FolderState {
    /// The folder as the flow spells it, and as the server does.
    root: PathBuf,
    real_root: PathBuf,
    address: String,
    /// The other addresses that have shown this server's host key.
    aliases: Vec<Vec<u8>>,
}

impl FolderState {
    /// Also returns the files below `root` that were taken.
    pub fn load(
        root: PathBuf,
        server: &Connection,
        session: &mut Session,
    ) -> Result<(Self, HashMap<PathBuf, Version>)> {
        let real_root = server.sort(server.realpath(&root).map_err(Into::into))?;
        let real_root = Path::new("/").join(real_root.as_ref().unwrap_or(&root));
        let address = format!("{SCHEME}{}", server.account);
        let host_key = to_json(&server.host_key);
        if session.state(address.as_bytes()).as_ref() != Some(&host_key) {
            session.set_state(address.as_bytes(), host_key.clone())?;
        }
        let mut state = Self { root, real_root, address, aliases: Vec::new() };
        let own = state.key(&state.root);
        let mut known = HashMap::default();
        let mut converted = 0..MAX_CONVERTED;
        for (key, value) in session.state_entries(b"") {
            if let Some(below) = key.strip_prefix(&own[..]) {
                known.insert(state.root.join(path_of(below)), from_json(&value)?);
            } else if value == host_key && key != state.address.as_bytes() {
                state.aliases.push(key);
            } else if !key.starts_with(SCHEME.as_bytes()) && path_of(&key).starts_with(&state.root)
            {
                let path = path_of(&key);
                let stored = from_json(&value)?;
                if converted.next().is_some() {
                    state.remember(path, stored, session)?;
                }
                known.insert(path.into(), stored);
            }
        }
        Ok((state, known))
    }

    pub fn remember(&self, path: &Path, stored: Version, session: &mut Session) -> Result<()> {
        forget_bare(path, session);
        session.set_state(&self.key(path), to_json(&(stored.modified, stored.len, stored.digest)))
    }

    pub fn forget(&self, path: &Path, session: &mut Session) {
        forget_bare(path, session);
        session.remove_state(&self.key(path));
    }

    /// Whether these bytes were taken from `path` before, or this same version under another address.
    pub fn has(&self, path: &Path, now: Version, session: &Session) -> bool {
        let recall = |address: &[u8]| {
            from_json::<Version>(&session.state(&self.key_at(address, path))?).ok()
        };
        let is_same = |then: Version| now == Version { digest: then.digest.or(now.digest), ..then };
        recall(self.address.as_bytes()).is_some_and(|then| then.digest == now.digest)
            || self.aliases.iter().filter_map(|alias| recall(alias)).any(is_same)
    }

    fn key(&self, path: &Path) -> Vec<u8> {
        self.key_at(self.address.as_bytes(), path)
    }

    /// The key of the folder itself ends in a slash.
    fn key_at(&self, address: &[u8], path: &Path) -> Vec<u8> {
        [address, key(&self.real_root.join(path.strip_prefix(&self.root).unwrap_or(path)))].concat()
    }
}

fn forget_bare(path: &Path, session: &mut Session) {
    if session.state(key(path)).is_some() {
        session.remove_state(key(path));
    }
}
