//! Ensures that no process which a command starts outlives the command or the engine.
//!
//! A command leads a process group of its own. An engine that is killed can kill nothing, so a
//! *watchdog* is told which group is running, and kills it once its pipe from the engine closes.

use std::borrow::BorrowMut;
use std::io::{self, ErrorKind, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use crate::processor::{Error, Result};

/// Each line is the group that is running, or empty.
const WATCH: &str = r#"while read -r line; do group=$line; done
[ -z "$group" ] || kill -s KILL -- "-$group""#;

pub(crate) struct Watchdog(Child);

impl Watchdog {
    pub fn start() -> Result<Self> {
        let mut shell = Command::new("/bin/sh");
        // In a group of its own, so that it outlasts a signal to the engine's.
        shell.args(["-c", WATCH]).env_clear().current_dir("/").process_group(0);
        let started =
            shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        started.map(Self).map_err(|error| Error::TryAgain(format!("cannot start /bin/sh: {error}")))
    }

    fn tell(&mut self, line: &str) -> io::Result<()> {
        self.0.stdin.iter_mut().try_for_each(|pipe| pipe.write_all(line.as_bytes()))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // This closes its pipe first.
        drop(self.0.wait());
    }
}

/// A running command and all that it starts. Dropping this kills them.
pub(crate) struct ProcessGroup<W: BorrowMut<Watchdog>> {
    pub child: Child,
    watchdog: W,
    is_over: bool,
}

impl<W: BorrowMut<Watchdog>> ProcessGroup<W> {
    pub fn spawn(mut command: Command, watchdog: W) -> Result<Self> {
        let child = command.process_group(0).spawn().map_err(|error| {
            let reason = format!("cannot start `{}`: {error}", command.get_program().display());
            match error.kind() {
                // A NUL in an attribute, or one that is too long for the system.
                ErrorKind::InvalidInput | ErrorKind::ArgumentListTooLong => Error::BadData(reason),
                _ => Error::TryAgain(reason),
            }
        })?;
        let line = format!("{}\n", child.id());
        let mut group = Self { child, watchdog, is_over: false };
        group.watchdog.borrow_mut().tell(&line).map_err(system_error)?;
        Ok(group)
    }

    /// Whether the command itself has ended. It is not reaped, so no other group can get its number.
    pub fn has_exited(&self) -> Result<bool> {
        if self.is_over {
            return Ok(true);
        }
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let status = waitid(WaitId::Pid(Pid::from_child(&self.child)), options);
        Ok(status.map_err(system_error)?.is_some())
    }

    /// Kills whatever is left, and tells how the command ended.
    pub fn end(&mut self) -> Result<ExitStatus> {
        if !std::mem::replace(&mut self.is_over, true) {
            // There may be nothing left to kill, and a watchdog that has died is noticed next time.
            _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            drop((self.child.kill(), self.watchdog.borrow_mut().tell("\n")));
        }
        self.child.wait().map_err(system_error)
    }
}

impl<W: BorrowMut<Watchdog>> Drop for ProcessGroup<W> {
    fn drop(&mut self) {
        drop(self.end());
    }
}

/// An error that the FlowFile did not cause.
pub(crate) fn system_error(error: impl Into<io::Error>) -> Error {
    Error::TryAgain(format!("cannot run the program: {}", error.into()))
}
