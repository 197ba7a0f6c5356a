//! The socket in the data folder. It lies in a folder that only the engine's owner can enter.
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

use super::{Live, Replies, Reply, Request};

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
    /// The caller holds the store's lock, so any socket that is there is a dead engine's.
    pub fn serve(data_dir: &Path, live: Arc<Live>) -> io::Result<Self> {
        let folder = std::path::absolute(data_dir.join(FOLDER))?;
        fs::DirBuilder::new().recursive(true).mode(OWNER_ONLY).create(&folder)?;
        fs::set_permissions(&folder, fs::Permissions::from_mode(OWNER_ONLY))?;
        drop(fs::remove_file(folder.join(NAME)));
        let listener = with_address(&folder, UnixListener::bind)?;
        fs::set_permissions(folder.join(NAME), fs::Permissions::from_mode(SOCKET_MODE))?;
        let named = || std::thread::Builder::new().name("control".into());
        named().spawn(move || {
            for stream in listener.incoming() {
                let live = live.clone();
                if stream.and_then(|stream| named().spawn(move || answer(&stream, &live))).is_err()
                {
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

fn answer(stream: &UnixStream, live: &Live) -> io::Result<()> {
    let mut request = String::new();
    let mut out = BufWriter::new(stream);
    stream.set_read_timeout(Some(REQUEST_TIME))?;
    BufReader::new(stream.take(MAX_REQUEST_BYTES)).read_line(&mut request)?;
    let done = serde_json::from_str(&request)
        .context("the engine does not know this request; it may be another version of flowfile")
        .and_then(|request| {
            live.carry_out(&request, &mut |it| Ok(send(&mut out, &Line::Reply(it))?))
        });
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
    match with_address(&folder, UnixStream::connect) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory | ConnectionRefused) => {
            Ok(None)
        }
        other => other
            .map(Some)
            .with_context(|| format!("cannot reach the engine in {}", folder.display())),
    }
}

pub(super) fn ask(stream: UnixStream, request: &Request, replies: Replies) -> anyhow::Result<()> {
    send(&mut BufWriter::new(&stream), request)?;
    for line in BufReader::new(&stream).lines().map_while(Result::ok) {
        match serde_json::from_str(&line) {
            Ok(Line::Reply(reply)) => replies(reply)?,
            Ok(Line::Done) => return Ok(()),
            Ok(Line::Failed(reason)) => anyhow::bail!(reason),
            Err(error) if error.is_eof() => break,
            Err(error) => {
                return Err(error).context("the engine may be another version of flowfile");
            }
        }
    }
    anyhow::bail!("the engine stopped before it had answered")
}
