//! OpenSSH's `posix-rename` extension, which replaces a file in one step.
//!
//! The protocol's own rename does not replace, and the library cannot send an extension. So this is a
//! second SFTP channel, on which nothing else is ever asked.

use std::io::{self, Read, Write};
use std::path::Path;

use ssh2::{Channel, ErrorCode, Session};

use super::connection::named;
use crate::connectors::common::folder::names::key;

const EXTENSION: &[u8] = b"posix-rename@openssh.com";
const PROTOCOL_VERSION: u32 = 3;
/// The types of packet.
const INIT: u8 = 1;
const VERSION: u8 = 2;
const STATUS: u8 = 101;
const EXTENDED: u8 = 200;
/// The longest answer, which is OpenSSH's limit for any packet.
const MAX_PACKET_BYTES: u32 = 256 << 10;

pub(super) struct PosixRename(Channel);

impl PosixRename {
    /// `None` if the server lacks the extension.
    pub fn open(session: &Session) -> io::Result<Option<Self>> {
        let mut channel = session.channel_session()?;
        channel.subsystem("sftp")?;
        let mut this = Self(channel);
        let extensions = this.ask(INIT, PROTOCOL_VERSION, &[], VERSION)?;
        Ok(memchr::memmem::find(&extensions, EXTENSION).map(|_| this))
    }

    pub fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let answer = self.ask(EXTENDED, 0, &[EXTENSION, key(from), key(to)], STATUS)?;
        match answer.first_chunk().map(|status| i32::from_be_bytes(*status)).ok_or_else(garbled)? {
            0 => Ok(()),
            status => Err(named(ssh2::Error::from_errno(ErrorCode::SFTP(status)))),
        }
    }

    /// Sends a packet, and gives what follows the type and the number of the answer.
    fn ask(&mut self, kind: u8, number: u32, strings: &[&[u8]], answer: u8) -> io::Result<Vec<u8>> {
        let counted = |bytes: &[u8]| [&(bytes.len() as u32).to_be_bytes(), bytes].concat();
        let mut packet = [&[kind][..], &number.to_be_bytes()].concat();
        packet.extend(strings.iter().flat_map(|it| counted(it)));
        self.0.write_all(&counted(&packet))?;
        let mut len = [0; 4];
        self.0.read_exact(&mut len)?;
        let len = Some(u32::from_be_bytes(len)).filter(|len| *len <= MAX_PACKET_BYTES);
        let mut packet = vec![0; len.ok_or_else(garbled)? as usize];
        self.0.read_exact(&mut packet)?;
        match &packet[..] {
            [kind, _, _, _, _, rest @ ..] if *kind == answer => Ok(rest.into()),
            _ => Err(garbled()),
        }
    }
}

fn garbled() -> io::Error {
    io::Error::other("the server's answer is not SFTP")
}
