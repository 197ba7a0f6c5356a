//! What GetSFTP remembers.
//!
//! The state maps `sftp://USER@HOST:PORT` to the server's host key. That address plus the real path of a
//! taken file maps to the file's [`Version`]. A *bare* key is only a path, as `directory` spells it, and
//! becomes a key of the present server.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use ssh2::FileStat;

use super::connection::Connection;
use crate::connectors::common::folder::KnownFiles;
use crate::connectors::common::folder::names::{key, path_of};
use crate::processor::state::{from_json, to_json};
use crate::processor::{Result, Session};

const SCHEME: &str = "sftp://";
/// Sorts just after every key that starts with [`SCHEME`].
const PAST_SCHEME: &[u8] = b"sftp:/0";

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
    pub fn load(root: PathBuf, server: &Connection, session: &mut Session) -> Result<Self> {
        let real_root = server.sort(server.realpath(&root).map_err(Into::into))?;
        let real_root = Path::new("/").join(real_root.as_ref().unwrap_or(&root));
        let address = format!("{SCHEME}{}", server.account);
        let host_key = to_json(&server.host_key);
        if session.state(address.as_bytes()).as_ref() != Some(&host_key) {
            session.set_state(address.as_bytes(), host_key.clone())?;
        }
        let mut aliases = addresses_with(&host_key, session)?;
        aliases.retain(|alias| alias != address.as_bytes());
        let state = Self { root, real_root, address, aliases };
        state.convert_bare_keys(session)?;
        Ok(state)
    }

    /// One transaction is enough, since a state with bare keys had 64 MiB at most.
    fn convert_bare_keys(&self, session: &mut Session) -> Result<()> {
        let before = session.state_range(b"", SCHEME.as_bytes());
        // `directory` is UTF-8, so no key below it starts with the byte 0xFF.
        for entry in before.chain(session.state_range(PAST_SCHEME, &[0xFF])) {
            let (key, value) = entry?;
            if path_of(&key).starts_with(&self.root) {
                session.remove_state(&key);
                self.remember(path_of(&key), from_json(&value)?, session)?;
            }
        }
        Ok(())
    }

    pub fn known_files<'a, 's>(&self, session: &'a mut Session<'s>) -> Result<KnownFiles<'a, 's>> {
        KnownFiles::new(&self.root, self.key(&self.root), |_| true, session.keyed())
    }

    pub fn remember(&self, path: &Path, stored: Version, session: &mut Session) -> Result<()> {
        session.set_state(&self.key(path), to_json(&(stored.modified, stored.len, stored.digest)))
    }

    pub fn forget(&self, path: &Path, session: &mut Session) {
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

/// The addresses that have shown `host_key`. It reads none of their files.
fn addresses_with(host_key: &[u8], session: &Session) -> Result<Vec<Vec<u8>>> {
    let mut addresses = Vec::new();
    let mut from = SCHEME.as_bytes().to_vec();
    while let Some((address, value)) = session.state_range(&from, PAST_SCHEME).next().transpose()? {
        // The keys of its files go on with a slash, and `0` is the next byte after the slash.
        from = [&address[..], b"0"].concat();
        if value == host_key {
            addresses.push(address);
        }
    }
    Ok(addresses)
}
