//! How the content of a bin's members becomes one. The bins themselves serve any way of doing that.

use crate::model::FlowFile;
use crate::processor::changes::Changes;
use crate::processor::{Result, Session};
use crate::store::Taken;

pub(crate) trait Joiner: Send + Sync {
    /// Starts on the bin whose members are in `taken`.
    fn begin<'a>(&'a self, taken: &Taken, session: &'a Session) -> Result<Box<dyn Joining + 'a>>;
}

/// One bin being joined.
pub(crate) trait Joining {
    /// Whether there will be a merged FlowFile. If not, the members have nothing to put in one.
    fn has_result(&self) -> bool {
        true
    }

    /// Bad data if `member` cannot be added, in which case nothing of it has been written.
    fn check(&mut self, member: &FlowFile) -> Result<()>;

    /// Adds a member that has passed the check, and is input number `index` if it has a number.
    fn add(&mut self, member: &FlowFile, index: Option<u32>, step: &mut Changes) -> Result<()>;

    /// Gives `merged` its content.
    fn finish(self: Box<Self>, merged: &mut FlowFile, step: &mut Changes) -> Result<()>;
}
