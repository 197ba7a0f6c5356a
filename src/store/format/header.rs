//! The first 64 bytes of every file. Their layout is the same in all format versions, so that
//! any release can tell that a store is newer than it.

use std::path::Path;

use super::{VERSION, u32_at, u64_at};
use crate::model::StoreId;
use crate::store::error::{Damage, Error, Result};

const MAGIC: &[u8; 8] = b"FLOWFILE";
const CHECKED_BYTES: usize = 32;

/// What a file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::store) enum Kind {
    Log,
    Snapshot,
    Swap,
    Content,
    Mark,
    State,
}

impl Kind {
    fn tag(self) -> &'static [u8; 4] {
        match self {
            Self::Log => b"LOG ",
            Self::Snapshot => b"SNAP",
            Self::Swap => b"SWAP",
            Self::Content => b"DATA",
            Self::Mark => b"MARK",
            Self::State => b"KEYS",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::store) struct Header {
    pub kind: Kind,
    pub store: StoreId,
    /// A segment's first frame, a snapshot's last, the last frame known to be synced in the mark,
    /// or the number of a swap, content or state file.
    pub number: u64,
}

impl Header {
    pub const BYTES: usize = 64;

    pub fn encode(self) -> [u8; Self::BYTES] {
        let mut bytes = [0; Self::BYTES];
        bytes[..8].copy_from_slice(MAGIC);
        bytes[8..12].copy_from_slice(&VERSION.to_le_bytes());
        bytes[12..16].copy_from_slice(self.kind.tag());
        bytes[16..24].copy_from_slice(&self.store.0.to_le_bytes());
        bytes[24..32].copy_from_slice(&self.number.to_le_bytes());
        let crc = crc32fast::hash(&bytes[..CHECKED_BYTES]);
        bytes[32..36].copy_from_slice(&crc.to_le_bytes());
        bytes
    }

    /// Whether the bytes after the checksum are zeros.
    pub fn is_padded(bytes: &[u8; Self::BYTES]) -> bool {
        bytes[CHECKED_BYTES + 4..].iter().all(|byte| *byte == 0)
    }

    pub fn decode(bytes: &[u8], kind: Kind, path: &Path) -> Result<Self> {
        let damaged = |what: &str| Err(Damage::of(path, what));
        let fields = (u32_at(bytes, 8), u64_at(bytes, 16), u64_at(bytes, 24), u32_at(bytes, 32));
        let (Some(found), Some(store), Some(number), Some(crc)) = fields else {
            return damaged("its header is cut short");
        };
        let whole = bytes.starts_with(MAGIC) && crc == crc32fast::hash(&bytes[..CHECKED_BYTES]);
        match (whole, found > VERSION) {
            (true, true) => Err(Error::Newer { path: path.into(), found }),
            (true, false) if &bytes[12..16] == kind.tag() => {
                Ok(Self { kind, store: StoreId(store), number })
            }
            (false, true) if bytes.starts_with(MAGIC) => damaged(&format!(
                "its header fails its checksum, and names format {found}, which is newer than \
                 this release's format {VERSION}"
            )),
            _ => damaged("its header fails its checksum"),
        }
    }
}
