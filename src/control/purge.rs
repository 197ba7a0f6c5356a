//! Deleting FlowFiles for good: from their queue, and then from every file of the store.

use anyhow::{Context, Result};

use super::{Reply, Target};
use crate::engine::erasure::REDACTION;
use crate::flow::words::counted;

impl Target<'_> {
    /// Runs `purge`, and erases the FlowFiles that it deleted.
    pub(super) fn erasing(&self, purge: impl FnOnce() -> Result<Reply>) -> Result<Reply> {
        let store = self.writable()?;
        let was_due = store.is_erasure_due()?;
        let erasure = store.begin_erasure()?;
        match purge() {
            Ok(reply @ Reply::Changed { count, .. }) if count > 0 || was_due => {
                erasure.finish(REDACTION).map(|()| reply).with_context(|| {
                    format!(
                        "purged {}, but the store's files may hold purged data until the next purge or start",
                        counted(count as usize, "FlowFile")
                    )
                })
            }
            other => {
                let cancelled = erasure.cancel();
                other.and_then(|reply| Ok(cancelled.map(|()| reply)?))
            }
        }
    }
}
