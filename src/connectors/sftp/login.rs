//! Reaching a server, making sure that it is the right one, and logging in.
//!
//! An error that no retry would fix, such as a wrong password, is [`Error::BadData`]. No FlowFile
//! must fail for it: see [`denied`].

use std::fmt::Display;
use std::io;
use std::net::{TcpStream, ToSocketAddrs};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ssh2::{
    CheckResult, ErrorCode, KeyboardInteractivePrompt, KnownHostFileKind, MethodType, Prompt,
    Session,
};

use super::{Sftp, fingerprint};
use crate::flow::words::{listed, quoted};
use crate::flow::{Address, Secret};
use crate::processor::{Error, Result};

/// Each type of host key, best first, with the algorithms that sign with it.
const KEY_TYPES: [(&str, &str); 5] = [
    ("ssh-ed25519", "ssh-ed25519"),
    ("ecdsa-sha2-nistp256", "ecdsa-sha2-nistp256"),
    ("ecdsa-sha2-nistp384", "ecdsa-sha2-nistp384"),
    ("ecdsa-sha2-nistp521", "ecdsa-sha2-nistp521"),
    ("ssh-rsa", "rsa-sha2-512,rsa-sha2-256,ssh-rsa"),
];
/// The codes of libssh2 for a credential that the server turned down, or that has expired.
const REFUSALS: [i32; 3] = [-15, -18, -19];
/// Its codes for a private key that it cannot use.
const BAD_KEYS: [i32; 2] = [-16, -48];
/// Its codes for two sides that have no algorithm in common.
const NO_AGREEMENT: [i32; 2] = [-5, -8];

impl Sftp {
    pub(super) fn log_in(&self) -> Result<(Session, TcpStream)> {
        let (session, socket) = self.verified()?;
        let offered = match session.auth_methods(&self.user) {
            Err(_) if session.authenticated() => String::new(),
            offered => offered.map_err(|error| self.unreachable(error.message()))?.into(),
        };
        let mut refused = Vec::new();
        if let Some(key) = self.key.as_ref().filter(|_| !session.authenticated()) {
            let unusable = |why: &dyn Display| {
                Error::BadData(format!("cannot use the key {}: {why}", key.display()))
            };
            std::fs::File::open(key).map_err(|error| unusable(&error))?;
            let passphrase = self.passphrase.as_ref().map(Secret::expose);
            match session.userauth_pubkey_file(&self.user, None, key, passphrase) {
                Err(error) if has_code(&error, &BAD_KEYS) => {
                    return Err(unusable(&"it is no private key, or `passphrase` is not its own"));
                }
                Err(error) if has_code(&error, &REFUSALS) => refused.push("key"),
                other => other.map_err(|error| self.unreachable(error.message()))?,
            }
        }
        if let Some(password) = self.password.as_ref().filter(|_| !session.authenticated()) {
            let tried = if offered.contains("interactive") && !offered.contains("password") {
                session.userauth_keyboard_interactive(&self.user, &mut Prompter(password))
            } else {
                session.userauth_password(&self.user, password.expose())
            };
            match tried {
                Err(error) if has_code(&error, &REFUSALS) => refused.push("password"),
                other => other.map_err(|error| self.unreachable(error.message()))?,
            }
        }
        if !session.authenticated() {
            let what = refused.join(" and the ");
            let user = quoted(&self.user);
            let place = self.place();
            let methods = listed(offered.split(',').map(str::escape_debug), "or");
            let reason = format!(
                "{place} refused the {what} of the user {user}; the server accepts {methods}"
            );
            return Err(Error::BadData(reason));
        }
        Ok((session, socket))
    }

    /// `HOST:PORT`.
    pub(super) fn place(&self) -> String {
        Address { host: self.host.to_string(), port: self.port.get() }.to_string()
    }

    pub(super) fn unreachable(&self, why: impl Display) -> Error {
        Error::TryAgain(format!("cannot connect to {}: {why}", self.place()))
    }

    /// A server has keys of several types and shows one at a time, so each is asked for in turn.
    fn verified(&self) -> Result<(Session, TcpStream)> {
        let mut types = KEY_TYPES.to_vec();
        let mut shown = Vec::new();
        while !types.is_empty() {
            let socket = self.socket().map_err(|error| self.unreachable(error))?;
            let copy = socket.try_clone().map_err(|error| self.unreachable(error))?;
            let algorithms = Vec::from_iter(types.iter().map(|it| it.1)).join(",");
            let session = match self.handshake(copy, &algorithms) {
                Err(error) if !shown.is_empty() && has_code(&error, &NO_AGREEMENT) => break,
                other => other.map_err(|error| self.unreachable(error.message()))?,
            };
            let (key, _) = session
                .host_key()
                .ok_or_else(|| self.unreachable("the server sent no host key"))?;
            if self.trusts(key, &session)? {
                return Ok((session, socket));
            }
            shown.push(fingerprint(key));
            let name = key.get(4..).unwrap_or_default();
            let at = types.iter().position(|it| name.starts_with(it.0.as_bytes()));
            types.drain(..=at.unwrap_or(0));
        }
        let place = self.place();
        let shown = listed(shown, "and");
        Err(Error::BadData(format!(
            "{place} has no host key that `host_key` or `known_hosts` lists: it showed {shown}; \
             the server may be an impostor, so ask its operator to confirm a key before you trust it"
        )))
    }

    fn socket(&self) -> io::Result<TcpStream> {
        let mut connected = Err(io::ErrorKind::AddrNotAvailable.into());
        for address in (self.host.as_str(), self.port.get()).to_socket_addrs()? {
            connected = connected.or_else(|_| TcpStream::connect_timeout(&address, *self.timeout));
        }
        connected.and_then(|socket| socket.set_nodelay(true).map(|()| socket))
    }

    fn handshake(&self, socket: TcpStream, algorithms: &str) -> Result<Session, ssh2::Error> {
        let mut session = Session::new()?;
        session.set_timeout(self.timeout.as_millis().clamp(1, u32::MAX.into()) as u32);
        session.method_pref(MethodType::HostKey, algorithms)?;
        session.set_tcp_stream(socket);
        session.handshake().map(|()| session)
    }

    fn trusts(&self, key: &[u8], session: &Session) -> Result<bool> {
        let is_pinned = self.pinned() == Some(fingerprint(key));
        let Some(file) = &self.known_hosts else { return Ok(is_pinned) };
        let text = std::fs::read_to_string(file)
            .map_err(|error| Error::BadData(format!("cannot read {}: {error}", file.display())))?;
        let mut known = session.known_hosts().map_err(|error| self.unreachable(error.message()))?;
        let written = STANDARD.encode(key);
        for line in text.trim_start_matches('\u{feff}').lines().map(str::trim) {
            if line.starts_with("@revoked") && line.split_whitespace().any(|it| it == written) {
                return Ok(false);
            } else if !line.starts_with('@') {
                // A line of a kind that the library does not know is skipped.
                drop(known.read_str(line, KnownHostFileKind::OpenSSH));
            }
        }
        let found = known.check_port(&self.host.to_lowercase(), self.port.get(), key);
        Ok(is_pinned || matches!(found, CheckResult::Match))
    }
}

/// An error of logging in, for a processor that has FlowFiles waiting.
pub(super) fn denied(error: Error) -> Error {
    match error {
        Error::BadData(reason) => Error::Denied(reason),
        other => other,
    }
}

fn has_code(error: &ssh2::Error, codes: &[i32]) -> bool {
    matches!(error.code(), ErrorCode::Session(code) if codes.contains(&code))
}

/// Types the password at each prompt that hides what is typed.
struct Prompter<'a>(&'a Secret);

impl KeyboardInteractivePrompt for Prompter<'_> {
    fn prompt(&mut self, _: &str, _: &str, prompts: &[Prompt]) -> Vec<String> {
        prompts.iter().map(|it| if it.echo { "" } else { self.0.expose() }.into()).collect()
    }
}
