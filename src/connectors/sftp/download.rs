//! Reading one version of a file on the server.
//!
//! Nothing is asked of a file before it is read: on some servers opening it uses up its only download.
//! Every attribute is optional, so only those that the server gives are compared.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::path::Path;

use xxhash_rust::xxh3::Xxh3Default;

use super::connection::{BUFFER_BYTES, Connection};
use super::memory::Taken;
use super::scan::Version;
use crate::store::ContentWriter;

/// The least that is asked for at once, for a listing may understate a size.
const LEAST_BUFFER_BYTES: u64 = 4 << 10;

/// Copies a file. `None` if it is no longer the `listed` version.
pub(super) fn download(
    server: &Connection,
    path: &Path,
    listed: Version,
    writer: &mut ContentWriter,
) -> io::Result<Option<Taken>> {
    let file = match server.open(path).map_err(io::Error::from) {
        Err(error) if error.kind() == ErrorKind::NotFound && server.listed(path)?.is_some() => {
            return Err(io::Error::other("it is listed, but the server says that it is not there"));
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
    let is_as_listed = listed.len.is_none_or(|it| it == len)
        && file.get_mut().stat().ok().is_none_or(|stat| listed.agrees_with(&stat));
    // Where they differ, a second listing tells a file that changed from a server that is inexact.
    if !is_as_listed && server.listed(path)?.is_some_and(|now| Version::of(&now) != listed) {
        return Ok(None);
    }
    match listed.len {
        Some(expected) if len < expected => {
            Err(io::Error::other(format!("it ended after {len} of its {expected} bytes")))
        }
        _ => Ok(Some(Taken::new(listed, digest.digest()))),
    }
}
