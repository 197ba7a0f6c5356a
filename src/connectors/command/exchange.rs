//! Feeds a command and reads its output, on one thread. No pipe is ever waited on alone, so a
//! command may read and write in any order, or not at all.

use std::io::{BufRead, Write};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};

use crate::connectors::common::child::{
    PIPE_BYTES, ProcessGroup, StderrTail, Watchdog, drain, moved, prepared, wait_for,
};
use crate::flow::{self, Size};
use crate::processor::{Error, Item, Result};

/// No pipe tells that a command or the engine has ended. That is looked at after a pause, which
/// doubles from the first of these to the second while nothing happens.
const LEAST_PAUSE: Duration = Duration::from_micros(50);
const MOST_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Exchange<'a> {
    pub output: &'a mut dyn Write,
    pub tail: &'a mut StderrTail,
    pub timeout: flow::Duration,
    pub max_size: Option<Size>,
}

impl Exchange<'_> {
    /// Goes on until the command has exited and its output is closed, or says why it was cut off.
    pub fn run(
        self,
        item: &Item,
        group: &mut ProcessGroup<&mut Watchdog>,
    ) -> Result<Option<String>> {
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
            pause = if wait_for(pipes, wait)? { LEAST_PAUSE } else { (pause * 2).min(MOST_PAUSE) };
        }
    }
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
