//! Reporting the error of a file once, although every pass tries the file again.

use std::io;
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use crate::processor::Session;

#[derive(Default)]
pub(crate) struct Reported {
    last_pass: HashSet<PathBuf>,
    this_pass: HashSet<PathBuf>,
}

impl Reported {
    pub fn begin_pass(&mut self) {
        self.last_pass = std::mem::take(&mut self.this_pass);
    }

    pub fn report(&mut self, action: &str, path: &Path, error: &io::Error, session: &mut Session) {
        if self.this_pass.insert(path.into()) && !self.last_pass.contains(path) {
            session.report(format!("cannot {action} {path:?}: {error}"));
        }
    }
}
