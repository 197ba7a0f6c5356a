//! Files on an SFTP server.

#![cfg_attr(not(feature = "sftp"), allow(dead_code, reason = "only the client reads the settings"))]

#[cfg(feature = "sftp")]
mod connection;
#[cfg(feature = "sftp")]
mod download;
#[cfg(feature = "sftp")]
mod file_system;
#[cfg(feature = "sftp")]
mod folder;
mod get_sftp;
#[cfg(feature = "sftp")]
mod login;
#[cfg(feature = "sftp")]
mod posix_rename;
mod put_sftp;
#[cfg(feature = "sftp")]
mod putter;
#[cfg(feature = "sftp")]
mod scan;
#[cfg(feature = "sftp")]
mod state;

use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use schemars::JsonSchema;
use serde::Deserialize;
use sha2::{Digest, Sha256};

pub(crate) use self::get_sftp::GetSftp;
pub(crate) use self::put_sftp::PutSftp;
use crate::flow::words::quoted;
use crate::flow::{Code, Diagnostic, Duration, FlowPath, Name, Secret, defaults};
use crate::processor::ServiceConfig;

/// An SFTP server, and an account on it.
///
/// The engine checks the server's identity against `host_key` or `known_hosts` before it sends any
/// credential. You cannot turn that check off. No file in `~/.ssh` is read unless you name it here. The
/// service needs the Cargo feature `sftp`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Sftp {
    /// The server's name or IP address.
    host: Name,
    /// The server's port.
    #[serde(default = "defaults::number::<NonZeroU16, 22>")]
    port: NonZeroU16,
    /// The account's name.
    user: String,
    /// The account's password. If `key` is set too, the password is used when the key is not enough.
    password: Option<Secret>,
    /// The file of a private key, in OpenSSH's format or PEM.
    key: Option<FlowPath>,
    /// The passphrase of `key`.
    passphrase: Option<Secret>,
    /// One of the server's public keys, such as `ssh-ed25519 AAAA...`, or its fingerprint,
    /// `SHA256:...`.
    host_key: Option<Name>,
    /// A file in OpenSSH's format that lists the server.
    known_hosts: Option<FlowPath>,
    /// How long to wait for each answer.
    #[serde(default = "defaults::seconds::<30>")]
    timeout: Duration,
}

impl ServiceConfig for Sftp {
    const TYPE: &str = "Sftp";
    const EXAMPLE: &str = "
host: files.example.com
user: shop
key: keys/id_ed25519
known_hosts: keys/known_hosts
";

    fn mistakes(&self) -> Vec<Diagnostic> {
        let missing = |message| Diagnostic::error(Code::MissingKey, message);
        let is_host = |host: &String| {
            let has_port = host.matches(':').count() == 1;
            !host.is_empty() && !has_port && !host.contains(['/', '@', ' ', '\0', '['])
        };
        let mut mistakes = Vec::new();
        if self.host.sure().is_some_and(|host| !is_host(host)) {
            let message = "`host` must be only a name or an IP address";
            let finding = Diagnostic::error(Code::BadValue, message).at(self.host.span());
            mistakes.push(finding.help("`port` and `user` are properties of their own"));
        }
        if self.password.is_none() && self.key.is_none() {
            mistakes.push(missing("an SFTP account needs `password` or `key`"));
        }
        if self.passphrase.is_some() && self.key.is_none() {
            mistakes.push(missing("`passphrase` is for a `key`, and there is none"));
        }
        if self.host_key.is_none() && self.known_hosts.is_none() {
            let message = "an SFTP server needs `host_key` or `known_hosts` to prove its identity";
            let help = "ask the server's operator for the key, or check what `ssh-keyscan` prints";
            mistakes.push(missing(message).help(help));
        }
        let key = self.host_key.as_ref().filter(|it| it.sure().is_some());
        if let (Some(key), None) = (key, self.pinned()) {
            let message = format!("{} is not a host key", quoted(key));
            let finding = Diagnostic::error(Code::BadValue, message).at(key.span());
            mistakes.push(finding.help("write `ssh-ed25519 AAAA...`, or `SHA256:...`"));
        }
        mistakes
    }
}

impl Sftp {
    /// The fingerprint of `host_key`, which may be a whole line as OpenSSH's tools print it.
    fn pinned(&self) -> Option<String> {
        self.host_key.as_ref()?.split_whitespace().find_map(|word| {
            if let Some(digest) = word.strip_prefix("SHA256:") {
                let bytes = STANDARD_NO_PAD.decode(digest.trim_end_matches('=')).ok()?;
                return (bytes.len() == 32).then(|| word.trim_end_matches('=').into());
            }
            // A key starts with the length of its type's name, in four bytes.
            let key = STANDARD.decode(word).ok()?;
            word.starts_with("AAAA").then(|| fingerprint(&key))
        })
    }
}

fn fingerprint(key: &[u8]) -> String {
    format!("SHA256:{}", STANDARD_NO_PAD.encode(Sha256::digest(key)))
}

/// A folder on the server, in one spelling. SFTP has no `~`, but relative paths start at the home folder.
fn remote_folder(text: &str) -> PathBuf {
    let path = Path::new(text);
    let path: PathBuf = path.strip_prefix("~").unwrap_or(path).components().collect();
    if path.as_os_str().is_empty() { ".".into() } else { path }
}
