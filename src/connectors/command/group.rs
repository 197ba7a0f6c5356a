//! Ensures that no process which a command starts outlives the command or the engine.
//!
//! A command leads a process group of its own. An engine that is killed can kill nothing, so a
//! *watchdog* is told which group is running, and kills it once its pipe from the engine closes.

use std::io::{self, ErrorKind, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use crate::processor::{Error, Result};

/// Each line is the group that is running, or empty.
const WATCH: &str = r#"while read -r line; do group=$line; done
[ -z "$group" ] || kill -s KILL -- "-$group""#;

pub(super) struct Watchdog(Child);

impl Watchdog {
    pub fn start() -> Result<Self> {
        let mut shell = Command::new("/bin/sh");
        // In a group of its own, so that it outlasts a signal to the engine's.
        shell.args(["-c", WATCH]).env_clear().current_dir("/").process_group(0);
        let started =
            shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        started.map(Self).map_err(|error| Error::TryAgain(format!("cannot start /bin/sh: {error}")))
    }

    pub fn spawn(&mut self, mut command: Command, wants_output: bool) -> Result<ProcessGroup<'_>> {
        let output = if wants_output { Stdio::piped() } else { Stdio::null() };
        command.stdin(Stdio::piped()).stdout(output).stderr(Stdio::piped()).process_group(0);
        let child = command.spawn().map_err(|error| {
            let reason = format!("cannot start `{}`: {error}", command.get_program().display());
            match error.kind() {
                // A NUL in an attribute, or one that is too long for the system.
                ErrorKind::InvalidInput | ErrorKind::ArgumentListTooLong => Error::BadData(reason),
                _ => Error::TryAgain(reason),
            }
        })?;
        let group = ProcessGroup { child, watchdog: self, is_over: false };
        group.watchdog.tell(&format!("{}\n", group.child.id())).map_err(system_error)?;
        Ok(group)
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
pub(super) struct ProcessGroup<'w> {
    pub child: Child,
    watchdog: &'w mut Watchdog,
    is_over: bool,
}

impl ProcessGroup<'_> {
    /// Whether the command itself has ended. It is not reaped, so no other group can get its number.
    pub fn has_exited(&self) -> Result<bool> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let status = waitid(WaitId::Pid(Pid::from_child(&self.child)), options);
        Ok(status.map_err(system_error)?.is_some())
    }

    /// Kills whatever is left, and tells how the command ended.
    pub fn end(&mut self) -> Result<ExitStatus> {
        if !std::mem::replace(&mut self.is_over, true) {
            // There may be nothing left to kill, and a watchdog that has died is noticed next time.
            _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            drop((self.child.kill(), self.watchdog.tell("\n")));
        }
        self.child.wait().map_err(system_error)
    }
}

impl Drop for ProcessGroup<'_> {
    fn drop(&mut self) {
        drop(self.end());
    }
}

/// An error that the FlowFile did not cause.
pub(super) fn system_error(error: impl Into<io::Error>) -> Error {
    Error::TryAgain(format!("cannot run the command: {}", error.into()))
}
