//! One Python process, and the frames that it exchanges with the engine.
//!
//! `worker/flowfile_channel.py` is the other end.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ChildStderr, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};

use crate::connectors::common::child::{
    PIPE_BYTES, ProcessGroup, Secrets, StderrTail, Watchdog, drain, inherit, moved, prepared,
    system_error, wait_for,
};
use crate::processor::{Error, Result};

/// Each module's name and source. The last one has `main`.
type Modules = &'static [(&'static str, &'static str)];

const CHANNEL: (&str, &str) = ("flowfile_channel", include_str!("worker/flowfile_channel.py"));
pub(super) const CHECKER: Modules = &[
    CHANNEL,
    ("flowfile_purity", include_str!("worker/flowfile_purity.py")),
    ("flowfile_check", include_str!("worker/flowfile_check.py")),
];
pub(super) const WORKER: Modules = &[
    CHANNEL,
    ("flowfile_reading", include_str!("worker/flowfile_reading.py")),
    ("flowfile_writing", include_str!("worker/flowfile_writing.py")),
    ("flowfile_worker", include_str!("worker/flowfile_worker.py")),
];
/// The variables that say where Python and its packages are.
const INHERITED: [&str; 4] = ["PYTHONPATH", "PYTHONHOME", "PYENV_VERSION", "LD_LIBRARY_PATH"];
const HEAD_BYTES: usize = 2 * size_of::<u64>();
/// How often the progress of a process is looked at, and whether it has ended.
const LOOK_EVERY: Duration = Duration::from_millis(20);
/// How long a process gets to run its exit handlers and to flush its files.
const EXIT_TIME: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Frame {
    pub text: Vec<u8>,
    pub data: Vec<u8>,
}

/// How a process ended that gave no reply.
pub(super) struct End {
    /// The number of the call that was running, from 0.
    pub call: Option<usize>,
    /// `None` if the process ran out of time, and was killed.
    pub status: Option<ExitStatus>,
    last_words: String,
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(status) = self.status else { return f.write_str("did not answer in time") };
        match status.signal() {
            Some(libc::SIGKILL) => {
                f.write_str("was killed by signal 9, perhaps for lack of memory")
            }
            Some(signal) => write!(f, "was killed by signal {signal}"),
            None => write!(f, "exited with status {}", status.code().unwrap_or_default()),
        }?;
        if self.last_words.is_empty() { Ok(()) } else { write!(f, ": {}", self.last_words) }
    }
}

/// The command that has the interpreter `python` run `modules` in `folder`.
pub(super) fn command(python: &Path, folder: &Path, options: &[&str], modules: Modules) -> Command {
    let mut command = Command::new(python);
    inherit(command.current_dir(folder), &INHERITED);
    command.env("FLOWFILE_MODULES", serde_json::json!(modules).to_string());
    command.args(options).args(["-c", include_str!("worker/bootstrap.py")]);
    command
}

pub(super) struct Process {
    group: ProcessGroup<Watchdog>,
    socket: UnixStream,
    progress: File,
    stderr: Option<ChildStderr>,
    /// What it has printed during the latest exchange.
    tail: StderrTail,
    buffer: Vec<u8>,
}

impl Process {
    pub fn start(mut command: Command, secrets: Secrets) -> Result<Self> {
        let (socket, theirs) = UnixStream::pair().map_err(system_error)?;
        socket.set_nonblocking(true).map_err(system_error)?;
        let progress = progress_file().map_err(system_error)?;
        command.stdin(OwnedFd::from(theirs)).stderr(Stdio::piped());
        command.stdout(progress.try_clone().map_err(system_error)?);
        let mut group = ProcessGroup::spawn(command, Watchdog::start()?)?;
        let stderr = prepared(group.child.stderr.take())?;
        let tail = StderrTail::new(secrets);
        Ok(Self { group, socket, progress, stderr, tail, buffer: vec![0; PIPE_BYTES] })
    }

    /// Sends `request`, and waits for the reply. Each call in the request may take `timeout`.
    pub fn exchange(
        &mut self,
        request: &Frame,
        timeout: Duration,
        is_stopped: &dyn Fn() -> bool,
        print: &mut dyn FnMut(&[u8]),
    ) -> Result<Result<Frame, End>> {
        let head = [&request.text, &request.data].map(|part| (part.len() as u64).to_le_bytes());
        let mut unsent = [head.as_flattened(), &request.text, &request.data];
        let mut received = Vec::new();
        let mut looked = Instant::now();
        let (mut call, mut call_start) = (None, looked);
        self.tail.clear();
        loop {
            let before = (unsent.map(<[u8]>::len), received.len());
            let is_open = self.send(&mut unsent)? && self.receive(&mut received)?;
            self.read_prints(print)?;
            if let Some(reply) = whole_frame(&mut received) {
                return Ok(Ok(reply));
            } else if !is_open {
                return self.end(true, print).map(Err);
            }
            let now = Instant::now();
            // The process is not to blame for time in which it waited for the engine.
            if before != (unsent.map(<[u8]>::len), received.len()) {
                call_start = now;
            }
            if now - looked >= LOOK_EVERY {
                looked = now;
                let running = self.running_call()?;
                if running != call {
                    (call, call_start) = (running, now);
                }
                if is_stopped() {
                    self.group.end()?;
                    return Err(Error::try_again("the step has stopped"));
                } else if self.group.has_exited()? {
                    return self.end(true, print).map(Err);
                } else if now - call_start >= timeout {
                    return self.end(false, print).map(|end| Err(End { call, ..end }));
                }
            }
            let has_more = unsent.iter().any(|part| !part.is_empty());
            let events = if has_more { PollFlags::IN | PollFlags::OUT } else { PollFlags::IN };
            let stderr = self.stderr.as_ref().map(|pipe| PollFd::new(pipe, PollFlags::IN));
            wait_for([Some(PollFd::new(&self.socket, events)), stderr], LOOK_EVERY)?;
        }
    }

    /// Sends as much as the socket takes. Tells whether it is still open.
    fn send(&mut self, parts: &mut [&[u8]]) -> Result<bool> {
        for part in parts {
            while !part.is_empty() {
                match moved(self.socket.write(part))? {
                    None => return Ok(true),
                    Some(0) => return Ok(false),
                    Some(count) => *part = &part[count..],
                }
            }
        }
        Ok(true)
    }

    /// Appends what the socket has. Tells whether it is still open.
    fn receive(&mut self, received: &mut Vec<u8>) -> Result<bool> {
        Ok(moved(self.socket.read_to_end(received))?.is_none())
    }

    fn read_prints(&mut self, print: &mut dyn FnMut(&[u8])) -> Result<()> {
        let printed = drain(&mut self.stderr, &mut self.buffer)?;
        self.tail.push(printed);
        print(printed);
        Ok(())
    }

    fn running_call(&self) -> Result<Option<usize>> {
        let mut bytes = [0; size_of::<u64>()];
        self.progress.read_exact_at(&mut bytes, 0).map_err(system_error)?;
        Ok(u64::from_ne_bytes(bytes).checked_sub(1).map(|call| call as usize))
    }

    /// Kills what is left of a process that has `died`, or else has run out of time.
    fn end(&mut self, died: bool, print: &mut dyn FnMut(&[u8])) -> Result<End> {
        if died {
            self.wait_for_exit(print)?;
        }
        let status = self.group.end()?;
        self.read_prints(print)?;
        let (call, last_words) = (self.running_call()?, self.tail.take());
        Ok(End { call, status: died.then_some(status), last_words })
    }

    /// Tells the process that there is no more work, and lets it exit in its own way.
    pub fn finish(mut self, print: &mut dyn FnMut(&[u8])) {
        drop(self.socket.shutdown(Shutdown::Both));
        drop(self.wait_for_exit(print).and_then(|()| self.read_prints(print)));
    }

    fn wait_for_exit(&mut self, print: &mut dyn FnMut(&[u8])) -> Result<()> {
        let start = Instant::now();
        while !self.group.has_exited()? && start.elapsed() < EXIT_TIME {
            let stderr = self.stderr.as_ref().map(|pipe| PollFd::new(pipe, PollFlags::IN));
            wait_for([stderr], Duration::from_millis(1))?;
            self.read_prints(print)?;
        }
        Ok(())
    }
}

/// The frame that `bytes` are, once they are all there.
fn whole_frame(bytes: &mut Vec<u8>) -> Option<Frame> {
    let (head, body) = bytes.split_first_chunk::<HEAD_BYTES>()?;
    let sizes = head.as_chunks().0;
    let (text, data) = (u64::from_le_bytes(sizes[0]), u64::from_le_bytes(sizes[1]));
    if text.checked_add(data)? != body.len() as u64 {
        return None;
    }
    let text = body[..text as usize].to_vec();
    bytes.drain(..HEAD_BYTES + text.len());
    Some(Frame { text, data: std::mem::take(bytes) })
}

/// Eight bytes that a process maps into its memory, so that it can count calls with no system call.
fn progress_file() -> io::Result<File> {
    #[cfg(target_os = "linux")]
    let file = File::from(rustix::fs::memfd_create("progress", rustix::fs::MemfdFlags::CLOEXEC)?);
    #[cfg(not(target_os = "linux"))]
    let file = tempfile::tempfile()?;
    file.set_len(size_of::<u64>() as u64)?;
    Ok(file)
}
