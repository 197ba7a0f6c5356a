//! What the processors that run another program share.

mod group;
mod pipes;
mod program;
mod stderr;

pub(crate) use self::group::{ProcessGroup, Watchdog, system_error};
pub(crate) use self::pipes::{PIPE_BYTES, drain, moved, prepared, wait_for};
pub(crate) use self::program::{Program, bad_variables, inherit};
pub(crate) use self::stderr::{Secrets, StderrTail};
