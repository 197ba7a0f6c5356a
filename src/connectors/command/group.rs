//! Sees to it that nothing a command starts outlives it, or the engine.
//!
//! A command leads a process group of its own. An engine that is killed can kill nothing, so a
//! *warden* is told which group is running, and kills it once its pipe from the engine closes.

use std::io::{self, ErrorKind, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use crate::processor::{Error, Result};

/// Each line is the group that is running, or empty.
const WATCH: &str = r#"while read -r line; do group=$line; done
[ -z "$group" ] || kill -s KILL -- "-$group""#;

pub(super) struct Warden(Child);

impl Warden {
    pub fn start() -> Result<Self> {
        let mut shell = Command::new("/bin/sh");
        // In a group of its own, so that it outlasts a signal to the engine's.
        shell.args(["-c", WATCH]).env_clear().current_dir("/").process_group(0);
        let started =
            shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        started.map(Self).map_err(|error| Error::TryAgain(format!("cannot start /bin/sh: {error}")))
    }

    pub fn spawn(&mut self, mut command: Command, wants_output: bool) -> Result<Group<'_>> {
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
        let group = Group { child, warden: self, is_over: false };
        group.warden.tell(&format!("{}\n", group.child.id())).map_err(trouble)?;
        Ok(group)
    }

    fn tell(&mut self, line: &str) -> io::Result<()> {
        self.0.stdin.iter_mut().try_for_each(|pipe| pipe.write_all(line.as_bytes()))
    }
}

impl Drop for Warden {
    fn drop(&mut self) {
        // This closes its pipe first.
        drop(self.0.wait());
    }
}

/// A running command and all that it starts. Dropping this kills them.
pub(super) struct Group<'w> {
    pub child: Child,
    warden: &'w mut Warden,
    is_over: bool,
}

impl Group<'_> {
    /// Whether the command itself has ended. It is not reaped, so no other group can get its number.
    pub fn has_exited(&self) -> Result<bool> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        Ok(waitid(WaitId::Pid(Pid::from_child(&self.child)), options).map_err(trouble)?.is_some())
    }

    /// Kills whatever is left, and tells how the command ended.
    pub fn end(&mut self) -> Result<ExitStatus> {
        if !std::mem::replace(&mut self.is_over, true) {
            // There may be nothing left to kill, and a warden that has died is noticed next time.
            _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            drop((self.child.kill(), self.warden.tell("\n")));
        }
        self.child.wait().map_err(trouble)
    }
}

impl Drop for Group<'_> {
    fn drop(&mut self) {
        drop(self.end());
    }
}

/// A fault of the system, and not of the FlowFile.
pub(super) fn trouble(error: impl Into<io::Error>) -> Error {
    Error::TryAgain(format!("cannot run the command: {}", error.into()))
}
