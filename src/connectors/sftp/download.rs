//! Reading one version of a file on the server.
//!
//! Nothing is asked of a file before it is read: on some servers opening it uses up its only download.
//! Every attribute is optional, so only those that the server gives are compared.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::path::Path;

use ssh2::FileStat;
use xxhash_rust::xxh3::Xxh3Default;

use super::connection::{BUFFER_BYTES, Connection};
use super::state::Version;
use crate::store::ContentWriter;

/// The least that is asked for at once, since a listing may understate a size.
const LEAST_BUFFER_BYTES: u64 = 4 << 10;

/// Copies a file, and returns its version and size. `None` if the file is no longer the `listed` version.
pub(super) fn download(
    server: &Connection,
    path: &Path,
    listed: Version,
    writer: &mut ContentWriter,
) -> io::Result<Option<(Version, u64)>> {
    let file = match server.open(path).map_err(io::Error::from) {
        Err(error) if error.kind() == ErrorKind::NotFound && server.listed(path)?.is_some() => {
            return Err(io::Error::other("the server lists the file, but does not find it"));
        }
        other => other?,
    };
    let capacity = listed.len.unwrap_or(u64::MAX).clamp(LEAST_BUFFER_BYTES, BUFFER_BYTES as u64);
    let mut file = BufReader::with_capacity(capacity as usize, file);
    let mut digest = Xxh3Default::new();
    let mut len = 0;
    while let part @ [_, ..] = file.fill_buf()? {
        let count = part.len();
        digest.update(part);
        writer.write_all(part)?;
        file.consume(count);
        len += count as u64;
    }
    let agrees = |stat: &FileStat| {
        stat.mtime.is_none_or(|it| it == listed.modified || listed.modified == 0)
            && stat.size.zip(listed.len).is_none_or(|(a, b)| a == b)
    };
    let is_as_listed = listed.len.is_none_or(|it| it == len)
        && file.get_mut().stat().ok().is_none_or(|stat| agrees(&stat));
    // Where they differ, a second listing tells a file that changed from a server that is inexact.
    if !is_as_listed && server.listed(path)?.is_some_and(|now| !listed.is_listed_as(&now)) {
        return Ok(None);
    }
    match listed.len {
        Some(expected) if len < expected => {
            Err(io::Error::other(format!("the download ended after {len} of {expected} bytes")))
        }
        _ => Ok(Some((Version { digest: Some(digest.digest()), ..listed }, len))),
    }
}
