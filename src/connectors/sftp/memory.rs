//! What GetSFTP remembers.
//!
//! The state maps `sftp://USER@HOST:PORT` to the server's host key, and that with the real path of each
//! taken file to its [`Taken`]. A key that is only a path, as `directory` spells it, is taken to be of
//! the present server.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use serde::Deserialize;

use super::connection::Connection;
use super::scan::Version;
use crate::connectors::files::listing::key;
use crate::processor::state::{from_json, to_json};
use crate::processor::{Result, Session};

const SCHEME: &str = "sftp://";
/// The most keys that one pass gives their address. Until it commits, both forms count towards the
/// limit of the state.
const MOST_CONVERTED: usize = 50_000;

/// The state holds its fields as a list, which is short, or by their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub(super) struct Taken {
    modified: u64,
    len: Option<u64>,
    /// The XXH3 of its bytes.
    #[serde(default)]
    pub digest: Option<u64>,
}

impl Taken {
    pub fn new(Version { modified, len }: Version, digest: u64) -> Self {
        Self { modified, len, digest: Some(digest) }
    }

    pub fn version(&self) -> Version {
        Version { modified: self.modified, len: self.len }
    }
}

/// The part of the state that is about one folder of one server.
pub(super) struct Memory {
    /// The folder as the flow spells it, and as the server does.
    root: PathBuf,
    real_root: PathBuf,
    address: String,
    /// The other addresses that have shown this server's host key.
    aliases: Vec<Vec<u8>>,
}

impl Memory {
    /// With the files below `root` that were taken.
    pub fn load(
        root: PathBuf,
        server: &Connection,
        session: &mut Session,
    ) -> Result<(Self, HashMap<PathBuf, Taken>)> {
        let real_root = server.sort(server.realpath(&root).map_err(Into::into))?;
        let real_root = Path::new("/").join(real_root.as_ref().unwrap_or(&root));
        let address = format!("{SCHEME}{}", server.account);
        let host_key = to_json(&server.host_key);
        if session.state(address.as_bytes()).as_ref() != Some(&host_key) {
            session.set_state(address.as_bytes(), host_key.clone())?;
        }
        let mut memory = Self { root, real_root, address, aliases: Vec::new() };
        let own = memory.key(&memory.root);
        let mut known = HashMap::default();
        let mut converted = 0..MOST_CONVERTED;
        for (key, value) in session.state_entries(b"") {
            if let Some(below) = key.strip_prefix(&own[..]) {
                known.insert(memory.root.join(as_path(below)), from_json(&value)?);
            } else if value == host_key && key != memory.address.as_bytes() {
                memory.aliases.push(key);
            } else if !key.starts_with(SCHEME.as_bytes()) && as_path(&key).starts_with(&memory.root)
            {
                let path = as_path(&key);
                let taken = from_json(&value)?;
                if converted.next().is_some() {
                    memory.remember(path, taken, session)?;
                }
                known.insert(path.into(), taken);
            }
        }
        Ok((memory, known))
    }

    pub fn remember(&self, path: &Path, taken: Taken, session: &mut Session) -> Result<()> {
        forget_bare(path, session);
        session.set_state(&self.key(path), to_json(&(taken.modified, taken.len, taken.digest)))
    }

    pub fn forget(&self, path: &Path, session: &mut Session) {
        forget_bare(path, session);
        session.remove_state(&self.key(path));
    }

    /// Whether these bytes were taken from `path` before, or this very version under another address.
    pub fn has(&self, path: &Path, now: Taken, session: &Session) -> bool {
        let recall =
            |address: &[u8]| from_json::<Taken>(&session.state(&self.key_at(address, path))?).ok();
        let is_same = |then: Taken| {
            then.version() == now.version() && then.digest.is_none_or(|_| then == now)
        };
        recall(self.address.as_bytes()).is_some_and(|then| then.digest == now.digest)
            || self.aliases.iter().filter_map(|alias| recall(alias)).any(is_same)
    }

    fn key(&self, path: &Path) -> Vec<u8> {
        self.key_at(self.address.as_bytes(), path)
    }

    /// That of the folder itself ends in a slash.
    fn key_at(&self, address: &[u8], path: &Path) -> Vec<u8> {
        [address, key(&self.real_root.join(path.strip_prefix(&self.root).unwrap_or(path)))].concat()
    }
}

fn forget_bare(path: &Path, session: &mut Session) {
    if session.state(key(path)).is_some() {
        session.remove_state(key(path));
    }
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
