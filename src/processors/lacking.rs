//! What stands in for a processor whose client is not in this build. Its flow validates, and does
//! not start.

#![cfg_attr(feature = "full", allow(dead_code, reason = "this build lacks nothing"))]

use crate::processor::{Error, Next, Opening, Processor, Result, Session};

/// For `Config::build`, in a build without the Cargo feature `feature`.
pub(crate) fn lacking(feature: &'static str) -> Box<dyn Processor> {
    Box::new(Lacking(feature))
}

struct Lacking(&'static str);

impl Lacking {
    fn error(&self) -> Error {
        Error::BadData(format!(
            "this build lacks the feature `{0}`; install with `--features {0}` or `--features full`",
            self.0
        ))
    }
}

impl Processor for Lacking {
    fn open(&mut self, _: &Opening) -> Result<()> {
        Err(self.error())
    }

    fn run(&mut self, _: &mut Session) -> Result<Next> {
        Err(self.error())
    }
}
