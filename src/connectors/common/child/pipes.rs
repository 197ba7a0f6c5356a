//! Pipes to and from a program, none of which is ever waited on alone.

use std::io::{self, ErrorKind, Read};
use std::os::fd::AsFd;
use std::time::Duration;

use rustix::event::{PollFd, Timespec, poll};
use rustix::io::{Errno, ioctl_fionbio};

use super::system_error;
use crate::processor::Result;

pub(crate) const PIPE_BYTES: usize = 64 << 10;

/// The same pipe, on which no call blocks.
pub(crate) fn prepared<P: AsFd>(pipe: Option<P>) -> Result<Option<P>> {
    pipe.iter().try_for_each(|pipe| ioctl_fionbio(pipe, true)).map_err(system_error)?;
    Ok(pipe)
}

/// Reads as much as the pipe has, and closes it at its end.
pub(crate) fn drain<'b>(pipe: &mut Option<impl Read>, buffer: &'b mut [u8]) -> Result<&'b [u8]> {
    let read = pipe.as_mut().map_or(Ok(None), |open| moved(open.read(buffer)))?;
    pipe.take_if(|_| read == Some(0));
    Ok(&buffer[..read.unwrap_or(0)])
}

/// How many bytes went through a pipe: 0 if the command has closed it, `None` if it is not ready.
pub(crate) fn moved(result: io::Result<usize>) -> Result<Option<usize>> {
    result.map(Some).or_else(|error| match error.kind() {
        ErrorKind::WouldBlock | ErrorKind::Interrupted => Ok(None),
        ErrorKind::BrokenPipe | ErrorKind::ConnectionReset => Ok(Some(0)),
        _ => Err(system_error(error)),
    })
}

/// Waits until one of the pipes is ready, and tells whether that was before the `time` ran out.
pub(crate) fn wait_for<const N: usize>(pipes: [Option<PollFd>; N], time: Duration) -> Result<bool> {
    let time = Timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos().into() };
    match poll(&mut Vec::from_iter(pipes.into_iter().flatten()), Some(&time)) {
        Ok(ready) => Ok(ready > 0),
        Err(Errno::INTR) => Ok(true),
        Err(error) => Err(system_error(error)),
    }
}
