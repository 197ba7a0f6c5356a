//! What stands in for a processor whose client is not in this build. Its flow validates, and does
//! not start.

#![cfg_attr(feature = "full", allow(dead_code, reason = "this build lacks nothing"))]

use crate::processor::{Error, Next, Opening, Processor, Result, Session};

/// For `Config::build`, in a build without the Cargo feature `feature`.
pub(crate) fn lacking(feature: &'static str) -> Box<dyn Processor> {
    Box::new(Lacking(feature))
}

/// Why what needs `feature` cannot run.
pub(crate) fn lack_of(feature: &str) -> Error {
    let help = format!("install with `--features {feature}` or `--features full`");
    Error::BadData(format!("this build lacks the feature `{feature}`; {help}"))
}

struct Lacking(&'static str);

impl Processor for Lacking {
    fn open(&mut self, _: &Opening) -> Result<()> {
        Err(lack_of(self.0))
    }

    fn run(&mut self, _: &mut Session) -> Result<Next> {
        Err(lack_of(self.0))
    }

    /// This build cannot tell, so it refuses nothing.
    fn uses_concurrency(&self) -> bool {
        true
    }
}
