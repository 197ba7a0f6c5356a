//! The kinds of error that a processor can meet.

use std::fmt::Display;
use std::io;

use crate::expr::EvalError;
use crate::store;

/// The result of a processor's work.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a processor could not do its work. The kind decides what the engine does next.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Trying again would not help. The FlowFile goes to `failure`, with this as its reason.
    #[error("{0}")]
    BadData(String),
    /// A transient error. The engine retries the work in order, with backoff.
    #[error("{0}")]
    TryAgain(String),
    /// The processor may not go on, and no FlowFile is the cause. For example, a server refuses the
    /// flow's own credentials. The queue waits, with backoff, and `retry.attempts` does not count the tries.
    #[error("{0}")]
    Denied(String),
    /// The store could not do its part. The work is rolled back, and never counts as failed.
    #[error(transparent)]
    Store(store::Error),
}

impl Error {
    /// [`Error::BadData`].
    pub fn bad_data(reason: impl Display) -> Self {
        Self::BadData(reason.to_string())
    }

    /// [`Error::TryAgain`].
    pub fn try_again(reason: impl Display) -> Self {
        Self::TryAgain(reason.to_string())
    }

    /// Runs `work`, and turns a panic into [`Error::BadData`].
    #[inline]
    pub(crate) fn catching<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
            Err(Self::BadData(format!("the processor panicked: {text}")))
        })
    }
}

/// Damaged content fails the FlowFile that points to it, and no other.
impl From<store::Error> for Error {
    fn from(error: store::Error) -> Self {
        match error {
            store::Error::Damaged(damage) => Self::bad_data(damage),
            other => Self::Store(other),
        }
    }
}

impl From<EvalError> for Error {
    fn from(error: EvalError) -> Self {
        Self::bad_data(error)
    }
}

/// For codecs over content streams: an error that is not the store's means bad data, unless a
/// temporary file has no room.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::StorageFull {
            return Self::try_again(error);
        }
        error.downcast::<store::Error>().map_or_else(Self::bad_data, Self::from)
    }
}
