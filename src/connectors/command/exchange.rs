//! Feeds a command and reads its output, on one thread. No pipe is ever waited on alone, so a
//! command may read and write in any order, or not at all.

use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, ioctl_fionbio};

use super::group::{ProcessGroup, system_error};
use crate::flow::{self, Size};
use crate::processor::{Error, Item, Result};

/// How much of the end of standard error is kept, in bytes.
const KEPT_BYTES: usize = 1024;
const PIPE_BYTES: usize = 64 << 10;
/// No pipe tells that a command or the engine has ended. That is looked at after a pause, which
/// doubles from the first of these to the second while nothing happens.
const LEAST_PAUSE: Duration = Duration::from_micros(50);
const MOST_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Exchange<'a, 't> {
    pub output: &'a mut dyn Write,
    pub tail: &'a mut StderrTail<'t>,
    pub timeout: flow::Duration,
    pub max_size: Option<Size>,
}

impl Exchange<'_, '_> {
    /// Goes on until the command has exited and its output is closed, or says why it was cut off.
    pub fn run(self, item: &Item, group: &mut ProcessGroup) -> Result<Option<String>> {
        let child = &mut group.child;
        let mut stdin = prepared(child.stdin.take())?;
        let mut stdout = prepared(child.stdout.take())?;
        let mut stderr = prepared(child.stderr.take())?;
        let mut input = item.stream();
        let mut buffer = vec![0; PIPE_BYTES];
        let mut size = 0;
        let deadline = Instant::now() + *self.timeout;
        let mut pause = LEAST_PAUSE;
        loop {
            // Asked first, so that what it wrote before it exited is still read below.
            let has_exited = stdout.is_none() && group.has_exited()?;
            let fed = feed(&mut stdin, &mut input)?;
            let read = drain(&mut stdout, &mut buffer)?;
            self.output.write_all(read)?;
            let got = read.len();
            let errors = drain(&mut stderr, &mut buffer)?;
            self.tail.push(errors);
            size += got as u64;
            if let Some(limit) = self.max_size.filter(|limit| size > limit.bytes()) {
                return Ok(Some(format!("wrote more than `max_size`, {limit}")));
            } else if has_exited && errors.len() < PIPE_BYTES {
                return Ok(None);
            } else if item.is_abandoned() {
                return Err(Error::try_again("the engine has ended"));
            } else if Instant::now() >= deadline {
                let what = if group.has_exited()? {
                    "left a process that held its output open"
                } else {
                    "was still running"
                };
                return Ok(Some(format!("{what} after its `timeout` of {}", self.timeout)));
            } else if fed + got + errors.len() > 0 {
                pause = LEAST_PAUSE;
                continue;
            }
            let pipes = [
                stdin.as_ref().map(|pipe| PollFd::new(pipe, PollFlags::OUT)),
                stdout.as_ref().map(|pipe| PollFd::new(pipe, PollFlags::IN)),
                stderr.as_ref().map(|pipe| PollFd::new(pipe, PollFlags::IN)),
            ];
            let wait = if stdout.is_some() { MOST_PAUSE } else { pause };
            let wait = wait.min(deadline.saturating_duration_since(Instant::now()));
            let wait = Timespec { tv_sec: 0, tv_nsec: wait.subsec_nanos().into() };
            match poll(&mut Vec::from_iter(pipes.into_iter().flatten()), Some(&wait)) {
                Ok(0) => pause = (pause * 2).min(MOST_PAUSE),
                Ok(_) | Err(Errno::INTR) => pause = LEAST_PAUSE,
                Err(error) => return Err(system_error(error)),
            }
        }
    }
}

fn prepared<P: AsFd>(pipe: Option<P>) -> Result<Option<P>> {
    pipe.iter().try_for_each(|pipe| ioctl_fionbio(pipe, true)).map_err(system_error)?;
    Ok(pipe)
}

/// Writes as much as the pipe takes, and closes it at the end of the input.
fn feed(pipe: &mut Option<impl Write>, input: &mut impl BufRead) -> Result<usize> {
    let Some(open) = pipe else { return Ok(0) };
    let fed = match input.fill_buf()? {
        [] => Some(0),
        bytes => moved(open.write(bytes))?,
    };
    pipe.take_if(|_| fed == Some(0));
    input.consume(fed.unwrap_or(0));
    Ok(fed.unwrap_or(0))
}

/// Reads as much as the pipe has, and closes it at its end.
fn drain<'b>(pipe: &mut Option<impl Read>, buffer: &'b mut [u8]) -> Result<&'b [u8]> {
    let read = pipe.as_mut().map_or(Ok(None), |open| moved(open.read(buffer)))?;
    pipe.take_if(|_| read == Some(0));
    Ok(&buffer[..read.unwrap_or(0)])
}

/// How many bytes went through a pipe: 0 if the command has closed it, `None` if it is not ready.
fn moved(result: io::Result<usize>) -> Result<Option<usize>> {
    result.map(Some).or_else(|error| match error.kind() {
        ErrorKind::WouldBlock | ErrorKind::Interrupted => Ok(None),
        ErrorKind::BrokenPipe => Ok(Some(0)),
        _ => Err(system_error(error)),
    })
}

/// The end of standard error.
pub(super) struct StderrTail<'a> {
    secrets: Vec<&'a str>,
    bytes: Vec<u8>,
    /// More than is shown, so that a secret that reaches into that part is found whole.
    most: usize,
}

impl<'a> StderrTail<'a> {
    pub fn new(secrets: Vec<&'a str>) -> Self {
        let most = KEPT_BYTES + secrets.iter().map(|secret| secret.len()).max().unwrap_or(0);
        Self { secrets, bytes: Vec::new(), most }
    }

    fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend(&bytes[bytes.len().saturating_sub(self.most)..]);
        self.bytes.drain(..self.bytes.len().saturating_sub(self.most));
    }

    pub fn into_text(self) -> String {
        let mut starred = self.bytes.clone();
        for secret in self.secrets {
            let places = memchr::memmem::find_iter(&self.bytes, secret);
            places.for_each(|at| starred[at..at + secret.len()].fill(b'*'));
        }
        let cut = starred.len().saturating_sub(KEPT_BYTES);
        String::from_utf8_lossy(&starred[cut..]).trim().into()
    }
}
