//! The control socket. It is in a subfolder of the store that only the engine's user can enter.
//!
//! A connection carries one request, its replies, and a last line that says how it ended.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use serde::{Deserialize, Serialize};

use super::{LiveEngine, Replies, Reply, Request};

const FOLDER: &str = "control";
const NAME: &str = "socket";
const OWNER_ONLY: u32 = 0o700;
const SOCKET_MODE: u32 = 0o600;
const MAX_REQUEST_BYTES: u64 = 16 << 20;
/// How long a client may take to send its request.
const REQUEST_TIME: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    Reply(Reply),
    Done,
    Failed(String),
}

/// No new requests come once this is dropped.
pub(crate) struct Socket(PathBuf);

impl Socket {
    /// The caller holds the store's lock, so an existing socket was left by a dead engine.
    pub fn serve(data_dir: &Path, live: Arc<LiveEngine>) -> io::Result<Self> {
        let folder = std::path::absolute(data_dir.join(FOLDER))?;
        fs::DirBuilder::new().recursive(true).mode(OWNER_ONLY).create(&folder)?;
        fs::set_permissions(&folder, fs::Permissions::from_mode(OWNER_ONLY))?;
        drop(fs::remove_file(folder.join(NAME)));
        let listener = with_address(&folder, UnixListener::bind)?;
        fs::set_permissions(folder.join(NAME), fs::Permissions::from_mode(SOCKET_MODE))?;
        let thread = || std::thread::Builder::new().name("control".into());
        thread().spawn(move || {
            for stream in listener.incoming() {
                let live = live.clone();
                if stream.and_then(|it| thread().spawn(move || answer(&it, &live))).is_err() {
                    // The process is out of files or threads for now.
                    std::thread::sleep(Duration::from_millis(100));
                }
            }
        })?;
        Ok(Self(folder.join(NAME)))
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        drop(fs::remove_file(&self.0));
    }
}

/// A socket's path may have only 107 bytes, so it is reached through its open folder.
fn with_address<T>(folder: &Path, act: impl FnOnce(String) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(folder)?;
    act(format!("/proc/self/fd/{}/{NAME}", folder.as_raw_fd()))
}

fn answer(stream: &UnixStream, live: &LiveEngine) -> io::Result<()> {
    let mut request = String::new();
    let mut out = BufWriter::new(stream);
    stream.set_read_timeout(Some(REQUEST_TIME))?;
    BufReader::new(stream.take(MAX_REQUEST_BYTES)).read_line(&mut request)?;
    let mut reply = |it| Ok(send(&mut out, &Line::Reply(it))?);
    let done = serde_json::from_str(&request)
        .context("the engine does not know this request; it may be another version of flowfile")
        .and_then(|request| live.carry_out(&request, &mut reply));
    send(&mut out, &done.map_or_else(|error| Line::Failed(format!("{error:#}")), |()| Line::Done))?;
    out.flush()
}

fn send(out: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, message)?;
    out.write_all(b"\n")
}

/// `None` if no engine listens.
pub(super) fn connect(data_dir: &Path) -> anyhow::Result<Option<UnixStream>> {
    use ErrorKind::{ConnectionRefused, NotADirectory, NotFound};
    let folder = data_dir.join(FOLDER);
    let stream = match with_address(&folder, UnixStream::connect) {
        Err(it) if matches!(it.kind(), NotFound | NotADirectory | ConnectionRefused) => Ok(None),
        other => other.map(Some),
    };
    stream.with_context(|| format!("cannot reach the engine in {}", folder.display()))
}

pub(super) fn ask(stream: UnixStream, request: &Request, replies: Replies) -> anyhow::Result<()> {
    send(&mut BufWriter::new(&stream), request)?;
    for line in BufReader::new(&stream).lines().map_while(Result::ok) {
        match serde_json::from_str(&line) {
            Ok(Line::Reply(reply)) => replies(reply)?,
            Ok(Line::Done) => return Ok(()),
            Ok(Line::Failed(reason)) => anyhow::bail!(reason),
            Err(error) if error.is_eof() => break,
            Err(error) => anyhow::bail!("the engine may be another version of flowfile: {error}"),
        }
    }
    anyhow::bail!("the engine stopped before it had answered")
}
